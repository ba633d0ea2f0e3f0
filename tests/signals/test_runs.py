"""Faults at other time scales than the window's, and channels that stop moving together."""

import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter

import amiss
from amiss.signals import pacing, runs


def pulses(rng, beats, period):
    """Sharp beats at uneven intervals, so that no period is found."""
    gaps = (period * rng.normal(1, 0.08, beats)).astype(int)
    beat = np.concatenate([np.exp(-(((np.arange(gap) - 20) / 3) ** 2)) for gap in gaps])
    return beat + rng.normal(0, 0.02, len(beat))


def slow_noise(rng, count, pole=0.8):
    return lfilter([np.sqrt(1 - pole**2)], [1, -pole], rng.normal(size=count))


def linked(rng, count, names="ab", lag=0, broken=slice(0)):
    """Every channel follows one source, the last `lag` samples late; but it goes its own way where it is `broken`."""
    source = slow_noise(rng, count + lag)
    values = np.column_stack([source[lag:]] * (len(names) - 1) + [source[:count]])
    values[broken, -1] = slow_noise(rng, count)[broken]
    return pd.DataFrame(values + rng.normal(0, 0.2, values.shape), columns=list(names))


def evenly(values):
    return pacing.resample(values, np.arange(len(values), dtype=float), 1.0, 4, pacing.start())


def naive_sides(values, window, floors):
    windows, steps = sliding_window_view(values, window), sliding_window_view(np.diff(values), runs.ROUGHNESS_SPAN)
    roughness = np.sqrt((steps**2).mean(axis=1))[-len(windows) :]
    above = np.c_[windows.mean(axis=1), np.log(np.c_[windows.std(axis=1), roughness] + floors[1:])]
    return np.c_[above, -above]


def naive_areas(sides, levels):
    areas = [np.zeros(levels.shape)]
    for row in sides:
        areas.append(np.where(row[:, None] > levels, areas[-1] + row[:, None] - levels, 0))
    return np.array(areas[1:])


def test_runs_match_a_naive_version(rng):
    normal, new = (
        rng.normal(size=600),
        rng.normal(size=400) * np.repeat([1, 0.1, 1, 1], 100) + np.repeat([0, 0, 0, 3], 100),
    )
    model = runs.Runs.fit(evenly(normal), 12, noise=1.0)
    areas = naive_areas(naive_sides(normal, 12, model.floors), model.levels)
    ended = np.sort(np.where(np.r_[areas[1:], 0 * areas[:1]] == 0, areas, 0), axis=0)
    scale = ended[-runs.TAIL :].mean(axis=0) - ended[-runs.TAIL - 1]
    limits = np.maximum(runs.PARAMS.margin * ended[-1], ended[-1] + runs.PARAMS.tail_margin * scale)
    limits[np.isinf(model.limits)] = np.inf
    assert model.limits == pytest.approx(limits, abs=1e-9)
    limits += model.tolerances * np.tile([12, 12, runs.ROUGHNESS_SPAN], 2)[:, None]
    ratios = (naive_areas(naive_sides(new, 12, model.floors), model.levels + model.tolerances) / limits).max(
        axis=(1, 2)
    )
    found = model.advance(evenly(new), model.start())
    assert len(found.rows) > 100
    assert list(found.rows) == list(11 + np.flatnonzero(ratios > 1))
    assert found.ratios == pytest.approx(ratios[ratios > 1])


@pytest.mark.parametrize("period", [140, 200, 450])
def test_beats_that_stop_are_one_incident_which_ends_with_the_pause(rng, period):
    model, before = amiss.fit(pulses(rng, 40, period), kind="signal"), pulses(rng, 20, period)
    result = model.check(np.r_[before, rng.normal(0, 0.02, 6 * period), pulses(rng, 20, period)])
    pause = result[len(before) : len(before) + 6 * period]
    assert pause["amiss"].mean() > 0.6
    assert "less than" in pause["reason"].iloc[-1]
    assert result["incident"].nunique() == 1
    assert result["amiss"][len(before) + 8 * period :].mean() < 0.03


@pytest.mark.parametrize(("step", "side"), [(2, "more"), (-2, "less")])
@pytest.mark.parametrize("amplitude", [0, 4])
def test_a_lasting_step_of_two_deviations_opens_an_incident(rng, step, side, amplitude):
    values = amplitude * np.sin(np.arange(4000) * 2 * np.pi / 30) + rng.normal(size=4000)
    values[3000:] += step
    result = amiss.fit(values[:2000], kind="signal").check(values[2000:])
    assert 1000 <= result["incident"].first_valid_index() < 1100
    assert result["reason"][1100:].str.startswith(f"x0 has averaged {side} than").mean() > 0.9


@pytest.mark.parametrize("pole", [0, 0.9, 0.95])
def test_a_long_clean_recording_has_no_run(rng, pole):
    result = amiss.fit(slow_noise(rng, 3000, pole), kind="signal").check(slow_noise(rng, 30_000, pole))
    assert not result["reason"].str.contains(" than ").any()


def test_a_bridged_gap_is_not_too_smooth(rng):
    values = np.sin(np.arange(12_000) * 2 * np.pi / 400) + rng.normal(0, 0.2, 12_000)
    values[10_180:10_230] = np.nan
    assert amiss.fit(values[:9000], kind="signal").check(values[9000:])["incident"].isna().all()


def test_an_update_accepts_a_new_level_for_good_and_keeps_the_old(rng):
    model = amiss.fit(rng.normal(size=2000), kind="signal")
    model.update(rng.normal(size=2000) + 2 * (np.arange(2000) >= 1700))
    assert model.check(rng.normal(size=8000) + np.repeat([2, 0], 4000))["incident"].isna().all()
    assert model.check(rng.normal(size=500) - 2)["incident"].notna().any()


@pytest.mark.parametrize(("names", "lag"), [("ab", 0), ("ab", 7), ("abcde", 0)])
def test_a_channel_that_stops_moving_with_the_others(rng, names, lag):
    model = amiss.fit(linked(rng, 3000, names, lag), kind="signal")
    result = model.check(linked(rng, 3000, names, lag, broken=slice(1000, 2000)))
    assert result["incident"].nunique() == 1
    assert result["reason"][1000:2000].str.contains("has not moved with").mean() > 0.8
    assert result["amiss"].drop(range(1000, 2100)).mean() < 0.03
    assert len(names) == 2 or result["cause"][1000:2000].mode().item() == "e"


def test_a_channel_with_a_fault_of_its_own_takes_the_blame(rng):
    model, later = amiss.fit(linked(rng, 3000), kind="signal"), linked(rng, 1000)
    later.loc[500:, "b"] += 6
    assert (model.check(later)["cause"][520:] == "b").all()


def test_channels_that_only_wander_are_not_linked(rng):
    assert "move together" not in str(amiss.fit(rng.normal(size=(2000, 6)).cumsum(axis=0), kind="signal"))
    assert "2 channels that move together" in str(amiss.fit(linked(rng, 1000), kind="signal"))


def test_gaps_break_no_link(rng):
    frame = linked(rng, 6000, lag=12).set_index(pd.date_range("2026-03-02", periods=6000, freq="s"))
    later = frame[3000:].mask(rng.random((3000, 2)) < 0.02)[np.arange(3000) % 100 < 85]
    assert not amiss.fit(frame[:3000], kind="signal").check(later)["reason"].str.contains("moved with").any()


def test_an_update_accepts_a_broken_link(rng):
    model = amiss.fit(linked(rng, 2000), kind="signal")
    model.update(linked(rng, 1000, broken=slice(None)))
    assert model.check(linked(rng, 4000, broken=slice(None)))["incident"].isna().all()


def test_a_saved_link_gives_the_same_in_pieces_and_row_by_row(rng, tmp_path):
    amiss.fit(linked(rng, 1500, lag=5), kind="signal").save(tmp_path / "model")
    model, new = amiss.load(tmp_path / "model"), linked(rng, 600, lag=5, broken=slice(200, 500))
    whole, stream = model.check(new), model.stream()
    assert whole["reason"].str.contains("moved with").any()
    pieces = pd.concat([model.check(new[at : at + 50], state=tmp_path / "state") for at in range(0, 600, 50)])
    pushed = pd.DataFrame([stream.push(row) for row in new.to_dict("records")])
    for other in pieces, pushed:
        assert other["score"].to_numpy() == pytest.approx(whole["score"], abs=1e-4)
        assert list(other["reason"].fillna("")) == list(whole["reason"].fillna(""))


def test_scan_finds_a_pause_and_a_broken_link(rng):
    beats = pulses(rng, 60, 150)
    beats[4000:4900] = rng.normal(0, 0.02, 900)
    assert amiss.scan(beats, kind="signal")["amiss"][4000:4900].mean() > 0.5
    assert amiss.scan(linked(rng, 5000, broken=slice(2200, 2700)), kind="signal")["amiss"][2200:2700].mean() > 0.7


def vibration(rng, count, period=33.9, noise=0.1):
    phase = np.arange(count) * 2 * np.pi / period
    return np.sin(phase) + 0.3 * np.sin(3 * phase + 1) + rng.normal(0, noise, count)


@pytest.mark.parametrize(("period", "noise", "limit"), [(33.9, 0.1, 0.6), (33.9, 0.1, 0.65), (60, 0.15, 0.55)])
def test_lasting_clipping_is_one_incident_which_ends_with_it(rng, period, noise, limit):
    model, later = amiss.fit(vibration(rng, 8000, period, noise), kind="signal"), vibration(rng, 7000, period, noise)
    later[1000:5000] = later[1000:5000].clip(-limit, limit)
    [incident] = amiss.incidents(result := model.check(later)).itertuples()
    assert incident.reason.replace("-", "").startswith(f"x0 goes flat at {limit}, as if clipped or stuck")
    assert result["incident"].last_valid_index() < 5000 + 3 * period


def test_a_far_plainer_fault_during_clipping_is_a_second_incident(rng):
    model, later = amiss.fit(vibration(rng, 8000), kind="signal"), vibration(rng, 4000).clip(-0.6, 0.6)
    later[3000:3100] += 3
    assert list(amiss.incidents(model.check(later))["first_row"] // 100)[1:] == [30]


def test_a_wave_that_loses_its_noise_is_too_smooth_but_not_flat(rng):
    model = amiss.fit(vibration(rng, 8000, 200), kind="signal")
    [incident] = amiss.incidents(model.check(vibration(rng, 2000, 200, noise=0.001))).itertuples()
    assert incident.reason.startswith("x0 has been too smooth, with steps of less than")
