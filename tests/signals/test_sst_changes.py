import numpy as np
import pytest
from scipy.signal import lfilter

from amiss.errors import AmissError
from amiss.signals.changepoints.sst_changes import find

ROWS = np.arange(2000)


def standardised(*channels):
    values = np.column_stack(channels)
    return (values - values.mean(axis=0)) / values.std(axis=0)


def wave(rng, speed=1.0, harmonic=0.0, noise=0.1, row=1000):
    phase = 2 * np.pi * np.cumsum(np.where(row > ROWS, 1, speed)) / rng.uniform(20, 60)
    return np.sin(phase) + harmonic * (row <= ROWS) * np.sin(2 * phase) + rng.normal(0, noise, len(ROWS))


@pytest.mark.parametrize("change", [{"speed": 1.5}, {"speed": 0.6}, {"harmonic": 0.5}])
@pytest.mark.parametrize("seed", range(3))
def test_a_change_is_found_in_its_place(change, seed):
    (found,) = find(standardised(wave(np.random.default_rng(seed), **change)))
    assert abs(found.row - 1000) <= 30
    assert found.sort == "shape"
    assert found.strength >= 1


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.normal(size=2000),
        lambda rng: lfilter([1], [1, -0.9], rng.normal(size=2000)),
        lambda rng: wave(rng, noise=rng.uniform(0, 0.6)),
    ],
    ids=["white noise", "AR(0.9)", "a noisy sine"],
)
def test_steady_series_rarely_give_a_change(draw):
    rng = np.random.default_rng(0)
    assert sum(bool(find(standardised(draw(rng)))) for _ in range(10)) <= 1


def test_each_change_is_given_once_with_its_channel():
    rng = np.random.default_rng(0)
    late, early = wave(rng, speed=2, row=1400), wave(rng, speed=2, row=600)
    changes = find(standardised(late, early, late), window=50)
    assert [(round(change.row, -2), change.channel) for change in changes] == [(600, 1), (1400, 0)]


def test_lenient_lowers_the_bar():
    values = standardised(wave(np.random.default_rng(0), speed=1.5))
    assert find(values, lenient=True)[0].strength > find(values)[0].strength


def test_a_short_series_or_window_is_refused():
    values = standardised(np.sin(ROWS[:300]))
    with pytest.raises(AmissError, match="needs 500 samples"):
        find(values, window=50)
    with pytest.raises(AmissError, match="at least 6"):
        find(values, window=3)
