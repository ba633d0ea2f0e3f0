"""A history whose faults are marked teaches what to tell."""

import numpy as np
import pandas as pd
import pytest

import amiss

DAY = 288


def rows(first, days, bumps, seed):
    """`bumps` are of three rows: the day, the column, the change, and whether it is marked."""
    rng, count = np.random.default_rng(seed), days * DAY
    stamps = pd.date_range(pd.Timestamp("2026-03-02") + pd.Timedelta(days=first), periods=count, freq="5min")
    frame = pd.DataFrame({"time": stamps, "cpu": rng.normal(50, 2, count), "lag": rng.normal(90, 3, count), "bad": 0})
    for day, column, change, is_marked in bumps:
        frame.loc[round(day * DAY) : round(day * DAY) + 2, [column, "bad"]] += np.array([change, is_marked])
    return frame


def told(model, later):
    found = amiss.incidents(model.check(later.drop(columns="bad"), budget="1/year"))
    return [(round(row / DAY, 1), cause) for row, cause in zip(found["first_row"], found["cause"], strict=True)]


def test_the_like_of_an_unmarked_incident_stays_quiet_also_after_saving(tmp_path):
    history = rows(0, 14, [(5.2, "cpu", 40, 0), (8.6, "lag", 60, 1)], 0)
    later = rows(14, 5, [(0.7, "cpu", 40, 0), (1.9, "lag", 60, 1), (3.4, "cpu", 150, 1)], 1)
    assert told(amiss.fit(history.drop(columns="bad")), later) == [(0.7, "cpu"), (1.9, "lag"), (3.4, "cpu")]
    amiss.fit(history, label="bad").save(tmp_path / "model")
    assert told(amiss.load(tmp_path / "model"), later) == [(1.9, "lag"), (3.4, "cpu")]


@pytest.mark.parametrize("when", ["fit", "update"])
def test_the_like_of_a_marked_fault_never_becomes_a_habit(when):
    marked = rows(14, 7, [(3.6, "cpu", 40, 1)], 2)
    model = amiss.fit(rows(0, 14, [], 0).drop(columns="bad"))
    nightly = rows(21, 7, [(day + 0.1, "cpu", 40, 1) for day in range(7)], 1)
    assert len(told(model, nightly)) == 2
    if when == "fit":
        model = amiss.fit(marked, label="bad")
    else:
        model.update(marked, label="bad")
    assert len(told(model, nightly)) == 7
