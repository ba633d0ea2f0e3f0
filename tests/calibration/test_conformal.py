import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from amiss.core.calibration.conformal import Conformal

SCORES = st.lists(st.integers(-20, 50).map(lambda tenths: tenths / 10), min_size=1, max_size=200).map(np.array)


@given(SCORES, SCORES)
def test_p_values_are_ranks(known, new):
    new = new[new <= known.max()]
    naive = [(1 + np.sum(known >= score)) / (len(known) + 1) for score in new]
    assert Conformal.of(known).p_values(new) == pytest.approx(naive)


@given(SCORES, st.floats(1e-4, 0.99))
def test_the_threshold_is_where_alarms_begin(known, rate):
    calibration = Conformal.of(known)
    below, above = calibration.p_values(calibration.threshold(rate) + np.array([-1e-7, 1e-7]))
    assert above <= rate < below


def test_the_tail_follows_a_power_law(rng):
    calibration = Conformal.of(rng.pareto(4, 20_000) + 1)
    assert calibration.tail == pytest.approx(0.25, rel=0.1)
    assert 1e-9 < calibration.p_values(np.array([100.0]))[0] < 1e-7


@pytest.mark.parametrize("tied", [0.0, 3.0])
def test_tied_scores_alarm_on_anything_higher_and_nothing_else(tied):
    same, higher = Conformal.of(np.full(50, tied)).p_values(np.array([tied + 1e-12, tied + 1]))
    assert same == 1
    assert higher < 1e-6


def test_a_large_calibration_stays_small_and_errs_on_the_safe_side(rng):
    known, new = np.sort(rng.normal(size=500_000)), rng.normal(size=1000)
    calibration = Conformal.of(known)
    exact = (1 + len(known) - np.searchsorted(known, new)) / (len(known) + 1)
    assert len(calibration.scores) < 5000
    assert (calibration.p_values(new) / exact).min() >= 1
    assert (calibration.p_values(new) / exact).max() < 1.003
