import numpy as np
import pandas as pd
import pytest
from cases import wave
from numpy.lib.stride_tricks import sliding_window_view
from scipy.io import wavfile

import amiss
from amiss.signals import cusum, pacing, period
from amiss.signals.windows import Windows

METHODS = ["neighbors", "sst", "cusum"]


@pytest.fixture
def model(rng):
    return amiss.fit(wave(rng, 3000), kind="signal")


def naive_distances(queries, known):
    def shapes(windows):
        return (windows - windows.mean(axis=1, keepdims=True)) / windows.std(axis=1, keepdims=True).clip(min=0.01)

    return [np.sqrt(((form(queries)[:, None] - form(known)) ** 2).mean(axis=2)) for form in (shapes, np.asarray)]


def test_window_distances_match_a_naive_version(rng):
    pieces, new = [wave(rng, 120), wave(rng, 90)], wave(rng, 80)
    pieces[0][30:60] = new[20:50] = 0.5
    model, held_out = Windows.fit(pieces, 12)
    known = np.vstack([sliding_window_view(piece, 12) for piece in pieces])
    starts = np.r_[np.arange(109), 120 + np.arange(79)]
    overlap = np.where(np.abs(starts[:, None] - starts) < 12, np.inf, 0)
    for found, windows, bar in (
        (held_out, known, overlap),
        (model.scores_of([new]), sliding_window_view(new, 12), 0),
    ):
        shape, raw = ((distances + bar).min(axis=1) for distances in naive_distances(windows, known))
        naive = np.maximum(shape / model.scales[0], raw / model.scales[1] / 2)
        assert found[~np.isnan(found)] == pytest.approx(naive, abs=1e-4)


def test_sums_match_a_naive_version(rng):
    values, up, down, naive = rng.normal(size=300) + np.repeat([0, 2, -2], 100), 0, 0, []
    for value in values:
        up, down = np.clip([up + value - 1, down - value - 1], 0, 20)
        naive.append(max(up, down) / 10)
    assert cusum.Sums(8, 0.0, 0.0, 10.0).scores_of([values]) == pytest.approx(naive)


def test_gaps_are_bridged_or_restart_the_window():
    values, seconds = np.array([0, np.nan, 2, 5, 9, 8]), np.array([0, 1.1, 1.9, 5, 50, 51])
    even = pacing.resample(values, seconds, 1.0, 3, pacing.start())
    assert [list(piece) for piece in even.pieces()] == [[0, 1, 2, 3, 4, 5], [9, 8]]
    assert list(even.places) == [0, -1, 2, 5, 6, 7]


def test_the_window_is_the_period(rng):
    assert period.window_for(wave(rng, 2000)[:, None]) == 25
    assert period.window_for(rng.normal(size=(2000, 1))) == 32


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda x: x + 1, "x0 averages"),
        (lambda x: x * 2, "x0 varies by"),
        (lambda x: x[::-1], "x0 has an unfamiliar shape"),
    ],
)
def test_a_lasting_change_stays_amiss_with_its_reason(model, rng, change, reason):
    values = wave(rng, 2000)
    values[1000:] = change(values[1000:].copy())
    result = model.check(values)
    assert result["amiss"][:1000].mean() < 0.04
    assert result["amiss"][1030:].all()
    assert result["reason"][1030:].str.startswith(reason).mean() > 0.9
    assert result["incident"][1030:].nunique() == 1


def test_a_fault_that_enters_a_long_window_slowly_is_not_chased(rng):
    values = np.sin(2 * np.pi * np.arange(9000) / 200) + rng.normal(0, 0.1, 9000)
    values[7000:7200] += rng.normal(0, 0.25, 200)
    assert amiss.fit(values[:6000], kind="signal").check(values[6000:])["p_value"][1000:1400].min() < 1e-8


def test_the_first_window_is_not_judged(model, rng):
    result = model.check(wave(rng, 100) + 5)
    assert (result["p_value"][:24] == 1).all()
    assert result["alarm"][24:].all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1, 1e9), (1e200, 0)])
def test_units_do_not_matter(rng, method, scale, offset):
    normal, new = wave(rng, 1500), wave(rng, 500)
    found = amiss.fit(normal * scale + offset, kind="signal", method=method).check(new * scale + offset)
    expected = amiss.fit(normal, kind="signal", method=method).check(new)
    assert found["score"].to_numpy() == pytest.approx(expected["score"], abs=0.02)


@pytest.mark.parametrize("method", METHODS)
def test_a_wave_without_noise_and_a_constant_channel(method):
    frame = pd.DataFrame({"wave": np.sin(np.arange(4000) * 2 * np.pi / 40), "flat": 7})
    model, later = amiss.fit(frame[:2000], kind="signal", method=method), frame[2000:].copy()
    later.loc[3500:, "flat"] = 9
    result = model.check(later)
    assert result["amiss"][:1500].mean() <= 0.02
    assert "flat" in set(result["cause"][1500:])


def test_missing_samples_and_uneven_times_raise_no_alarms_but_silence_does(rng):
    times = pd.Timestamp("2026-03-02") + pd.to_timedelta(np.arange(6000) + rng.uniform(-0.2, 0.2, 6000), unit="s")
    frame = pd.DataFrame({"when": times, "x": wave(rng, 6000)})
    model, later = (amiss.fit(frame[:3000], kind="signal"), frame[3000:].drop([*range(3500, 3503), *range(4000, 4211)]))
    later.loc[[3300, 3700, 3701], "x"] = np.nan
    later.loc[5000:5199, "x"], later.loc[5600, "x"] = np.nan, np.inf
    result = model.check(later)
    assert result["amiss"].loc[:4999].mean() < 0.03
    assert result["reason"].loc[[5100, 5600]].tolist() == ["x has gone missing", "x is infinite"]
    assert result["when"].equals(later["when"])
    with pytest.raises(amiss.AmissError, match="resample"):
        model.check(frame[3000::4])


@pytest.mark.parametrize("method", METHODS)
def test_small_checks_with_a_state_equal_one(rng, tmp_path, method):
    model, new = amiss.fit(wave(rng, 1500), kind="signal", method=method), wave(rng, 600)
    new[300:] += 2
    pieces = pd.concat([model.check(piece, state=tmp_path / "state") for piece in np.split(new, 30)], ignore_index=True)
    pd.testing.assert_frame_equal(pieces.drop(columns="row"), model.check(new).drop(columns="row"), atol=1e-4)


def test_scan_finds_a_bad_cycle_at_the_edge_of_a_fold(rng):
    values = wave(rng, 5000)
    values[2000:2012] = 0
    result = amiss.scan(values, kind="signal")
    assert 2000 <= result["score"].idxmax() < 2040
    assert result["amiss"].mean() < 0.03


def test_wav_files_of_any_depth(rng, tmp_path):
    stereo = np.c_[wave(rng, 4000), wave(rng, 4000)] / 3
    stereo[3500:, 1] = 0
    wavfile.write(tmp_path / "normal", 8000, (stereo[:3000] * 2**15).astype(np.int16))
    wavfile.write(tmp_path / "later", 8000, stereo[3000:].astype(np.float32))
    result = amiss.fit(tmp_path / "normal").check(tmp_path / "later")
    assert result["amiss"][:500].mean() < 0.06
    assert (result["cause"][600], result["time"][600]) == ("x1", 0.075)
    (tmp_path / "later").write_bytes((tmp_path / "later").read_bytes()[:3002])
    with pytest.raises(amiss.AmissError, match="cannot read"):
        amiss.changes(tmp_path / "later")
