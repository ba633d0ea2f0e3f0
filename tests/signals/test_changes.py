"""`amiss.changes` and its command, on recordings as they come."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import amiss


def step(rng, count=1000):
    return rng.normal(size=count) + 10 + 3 * (np.arange(count) >= 600)


@pytest.mark.parametrize("method", ["auto", "cusum"])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-9, 0), (1, 1e9)])
def test_a_step_is_told_in_the_users_rows_times_and_units(rng, method, scale, offset):
    stamps = pd.date_range("2026-03-02", periods=1000, freq="min")
    frame = pd.DataFrame({"flat": 1, "kpi": step(rng) * scale + offset}, index=stamps)
    frame.iloc[rng.choice(590, 30), 1] = np.nan
    frame = frame.drop(stamps[100:250])[::-1]
    [change] = amiss.changes(frame, method).itertuples()
    assert abs(change.time - stamps[600]) <= pd.Timedelta("4min")
    assert (frame.index[change.row], change.change, change.channel) == (change.time, "level", "kpi")
    assert [(value - offset) / scale for value in (change.before, change.after)] == pytest.approx([10, 13], abs=0.2)


@pytest.mark.parametrize("method", ["auto", "sst"])
def test_a_change_of_period(rng, method):
    values = np.sin(2 * np.pi * np.cumsum(np.repeat([1 / 50, 1 / 30], 1500))) + rng.normal(0, 0.1, 3000)
    [change] = amiss.changes(values, method).itertuples()
    assert (change.change, change.before, change.after) == ("shape", 50, 30)
    assert abs(change.row - 1500) < 60


def test_a_long_gap_in_one_channel_is_no_change(rng):
    values = rng.normal(size=(2000, 2))
    values[700:1200, 0] = np.nan
    assert amiss.changes(values).empty


@pytest.mark.parametrize("pole", [0, 0.9])
def test_cusum_rarely_finds_a_change_in_noise(rng, pole):
    assert (
        np.mean([len(amiss.changes(lfilter([1], [1, -pole], rng.normal(size=2000)), "cusum")) > 0 for _ in range(60)])
        < 0.1
    )


@pytest.mark.parametrize("method", ["auto", "sst", "cusum"])
def test_a_constant_has_no_changes_but_all_the_columns(method):
    result = amiss.changes([7] * 500, method)
    assert result.empty
    assert list(result.columns) == ["row", "time", "change", "channel", "before", "after", "strength"]


def test_several_series_in_one_table_are_searched_apart(rng):
    stamps = pd.date_range("2026-03-02", periods=1000, freq="min")
    frame = pd.DataFrame({"time": stamps.append(stamps), "site": np.repeat(["a", "b"], 1000)})
    frame["x"] = np.r_[rng.normal(size=1000), step(rng)]
    assert list(amiss.changes(frame)["site"]) == list(amiss.changes(frame, by="site")["site"]) == ["b"]


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([1.0, 2.0, 5.0], {}, "at least 10 samples"),
        ([0.5, 1, np.inf] * 9, {}, "row 2: 'inf'"),
        ([0.5, 1] * 20, {"method": "pelt"}, "auto, sst, cusum"),
        ([0.5, 1] * 20, {"window": 5}, "drop the window"),
    ],
)
def test_what_cannot_be_answered_is_refused(values, options, message):
    with pytest.raises(amiss.AmissError, match=message):
        amiss.changes(values, **options)


def test_the_demo_watches_and_finds_the_change(command):
    said = command("demo", "signal", "--folder", "demo").stdout
    assert "pulse has an unfamiliar shape" in said
    assert "period 60 samples, then 42" in said


def test_a_wave_that_goes_flat_changes_its_spread_not_its_level(rng):
    wave = np.sin(np.arange(2000) * np.pi / 25)
    wave[1000:1100] = 0
    found = amiss.changes(wave + rng.normal(0, 0.02, 2000))
    assert len(found) == 2
    assert "level" not in set(found["change"])


def test_one_smooth_day_has_less_than_one_change_on_average(rng):
    def day():
        phases = np.arange(288)[:, None] * 2 * np.pi / 288 + rng.uniform(0, 6.3, 2)
        return rng.uniform(2, 10, 2) * np.sin(phases) + rng.normal(size=(288, 2))

    assert sum(len(amiss.changes(day())) for _ in range(40)) < 30


def test_a_rare_count_or_a_slow_wave_beside_a_real_change_seldom_adds_one(rng):
    rows, others = np.arange(600), 0
    for _ in range(8):
        latency, wave = (
            rng.normal(100, 3, 600) + 200 * (rows // 30 == 4),
            rng.normal(40, 2, 600) + 10 * np.sin(rows / 46),
        )
        found = amiss.changes({"latency": latency, "errors": rng.poisson(0.05, 600), "cpu": wave})
        assert found["row"][found["channel"] == "latency"].tolist() == [120, 150]
        others += len(found) - 2
    assert others <= 6


def test_a_small_step_in_one_of_many_channels_is_found(rng):
    values = rng.normal(size=(600, 40))
    values[400:, 7] += 1
    [change] = amiss.changes(values).itertuples()
    assert change.channel == "x7"
    assert abs(change.row - 400) < 15


def test_small_steps_of_a_noiseless_series_count_beside_a_large_one():
    assert amiss.changes(np.repeat([3, 4, 3, 8.0], 60))["row"].tolist() == [60, 120, 180]


def test_cusum_refuses_a_window_that_leaves_nothing_to_search(rng):
    with pytest.raises(amiss.AmissError, match="window of 1000 needs more samples"):
        amiss.changes(step(rng), "cusum", window=1000)


def test_a_group_that_is_too_short_is_named(rng):
    frame = pd.DataFrame({"site": ["old"] * 995 + ["new"] * 5, "x": step(rng)})
    with pytest.raises(amiss.AmissError, match=r"in the group new, .* there are 5"):
        amiss.changes(frame, by="site")
