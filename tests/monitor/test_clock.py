"""The times on standard input cannot be trusted one by one."""

import numpy as np
import pandas as pd
import pytest
from fixtures.make import services, watch

import amiss


def lines(frame):
    return frame.to_json(orient="records", lines=True, date_format="iso")


def quiet(told):
    return [each for each in told if each["cause"] == "silent"]


@pytest.mark.parametrize("wrong", ["2098-12-21", "2026-11-01"])
@pytest.mark.parametrize("rows", [[600], [599, 600], [0], [150], np.arange(450, 600, 3)])
def test_wrong_dates_cost_no_other_group_its_baseline_or_a_page(rng, tmp_path, wrong, rows):
    frame = services(rng, 201, "min")[:601]
    frame.loc[rows, "timestamp"] += pd.Timestamp(wrong) - frame["timestamp"][0]
    assert quiet(watch(tmp_path, lines(frame))) == []
    described = repr(amiss.load(tmp_path / "state" / "model.amiss"))
    assert "search: 120 rows" in described
    assert "Zürich: 120 rows" in described


def test_a_long_pause_of_the_whole_input_forgets_nothing(rng, tmp_path):
    frame = services(rng, 200, "min")
    watch(tmp_path, lines(frame))
    assert quiet(watch(tmp_path, lines(frame[:1].assign(timestamp=pd.Timestamp("2026-04-01"))))) == []
    assert "groups: 3" in repr(amiss.load(tmp_path / "state" / "model.amiss"))


def test_a_group_that_stops_while_the_others_go_on_is_silent_and_then_forgotten(rng, tmp_path):
    frame = services(rng, 8 * 1440, "min")
    frame = frame[(frame["service"] != "cart") | (frame.index < 600)]
    [silence] = quiet(watch(tmp_path, lines(frame[:700])))
    assert (silence["group"], silence["reason"]) == ({"service": "cart"}, "no rows since 2026-03-02T03:19:00Z")
    assert quiet(watch(tmp_path, lines(frame[700:])))[0]["note"] == "the group is forgotten"


def test_a_first_row_of_1970_does_not_cut_learning_short(rng, tmp_path):
    frame = services(rng, 200, "min")
    frame.loc[0, "timestamp"] = pd.Timestamp("1970-01-01")
    watch(tmp_path, lines(frame[:180]))
    watch(tmp_path, lines(frame[180:]))
    assert "cart: 120 rows" in repr(amiss.load(tmp_path / "state" / "model.amiss"))
