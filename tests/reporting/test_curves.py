"""What a report keeps of a long stream."""

import numpy as np
import pandas as pd
import pytest
from pages import charts_in

import amiss
from amiss.reporting.charts.figures import numbers, wrapped
from amiss.reporting.curves import GAPS, VALUE, Curve


def test_thinning_loses_no_spike_and_no_gap(rng):
    values, spikes = rng.normal(size=100_003), np.arange(17, 100_003, 997)
    values[spikes], values[5000:5500] = rng.choice([-1, 1], len(spikes)) * rng.uniform(9, 10, len(spikes)), np.nan
    times = np.arange(len(values)) + 10.0 * (np.arange(len(values)) > 70_000)
    kept = Curve.of("", times, values).thinned(1000).points
    assert len(kept) <= 1002
    assert set(values[spikes][~np.isnan(values[spikes])]) <= set(kept[:, VALUE])
    assert set(kept[:, GAPS]) == {0, 1}


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1.7e9, 1), (0, 1e-20), (5, 1e-4), (0, 1e200)])
def test_short_numbers_keep_what_tells_them_apart(rng, offset, scale):
    values = np.r_[offset + scale * rng.normal(size=100), 1e6 * scale]
    assert np.abs(np.array(numbers(values)) - values).max() <= scale / 500
    assert numbers([np.nan, np.inf, 2]) == [None, None, 2]


def test_wrapping_loses_nothing(rng):
    for _ in range(200):
        text = "".join(rng.choice(list("abc _-/.W日"), rng.integers(120)))
        assert wrapped(text, 18).replace("<br>", "") == text
        assert max(len(each.rstrip()) for each in wrapped(text, 18).split("<br>")) <= 18


@pytest.mark.parametrize(("groups", "rows", "columns"), [(1, 1_000_000, ["a"]), (1000, 150, list("abcdef"))])
def test_a_large_report_is_small(rng, groups, rows, columns):
    def fleet(rows, start):
        frame = pd.DataFrame(rng.normal(100, 2, (groups * rows, len(columns))), columns=columns)
        stamps = pd.date_range(start, periods=rows, freq="s")
        return frame.assign(host=np.repeat(np.arange(groups), rows), time=np.tile(stamps, groups))

    later = fleet(rows, "2026-03-02")
    later.loc[np.arange(len(later)) % (len(later) // 1000) // 10 == 8, columns] += 500
    report = amiss.report(amiss.fit(fleet(60 if groups > 1 else 5000, "2026-03-01"), by="host"), later)
    assert len(charts_in(report.html, "episode")) > (900 if groups > 1 else 0)
    assert len(report.html.encode()) < 10e6
