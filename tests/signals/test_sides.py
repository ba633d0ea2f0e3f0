"""What `changes` says of a change: its sort, and its figures before and after."""

import numpy as np
import pandas as pd
import pytest

import amiss

TIME = np.arange(6000)
IS_LATE = TIME >= 3000


def only_change(values):
    (found,) = amiss.changes(values).itertuples()
    return found.change, found.before, found.after


@pytest.mark.parametrize("sentinel", [1000, 9999, -3.4e38])
def test_a_wild_sample_neither_makes_a_change_nor_hides_one(rng, sentinel):
    values = rng.normal(size=6000)
    values[100] = sentinel
    assert amiss.changes(values).empty
    assert only_change(values + 3 * IS_LATE) == ("level", pytest.approx(0, abs=0.2), pytest.approx(3, abs=0.2))


def test_a_counter_that_speeds_up_bends(rng):
    assert only_change(np.cumsum(rng.poisson(5 + 5 * IS_LATE)))[0] == "level"


def test_a_rare_count_changes_its_level(rng):
    counts = rng.poisson(np.where(IS_LATE, 0.5, 0.05))
    assert only_change(counts) == ("level", pytest.approx(0.05, abs=0.03), pytest.approx(0.5, abs=0.1))


def test_each_step_of_a_staircase_has_its_own_levels(rng):
    found = amiss.changes(TIME // 300 + rng.normal(0, 0.02, 6000))
    assert len(found) > 5
    assert found["after"].tolist() == pytest.approx((found["row"] / 300).tolist(), abs=0.05)
    assert (found["after"] - found["before"]).tolist() == pytest.approx([1] * len(found), abs=0.05)


@pytest.mark.parametrize(("before", "after"), [(4.5, 6.5), (5.5, 11)])
def test_a_period_need_not_be_whole(rng, before, after):
    values = np.sin(2 * np.pi * TIME / np.where(IS_LATE, after, before)) + rng.normal(0, 0.1, 6000)
    assert only_change(values) == ("shape", pytest.approx(before, abs=0.15), pytest.approx(after, abs=0.15))


def test_more_noise_on_the_same_wave_is_a_change_of_spread(rng):
    values = np.sin(2 * np.pi * TIME / 7.5) + rng.normal(0, 0.1 + 0.7 * IS_LATE)
    assert only_change(values)[0] == "spread"


def test_an_outage_in_a_daily_pattern_reads_as_zero(rng):
    hours = np.arange(672)
    orders = 100 + 40 * np.sin(hours * np.pi / 12) + rng.normal(0, 5, 672)
    orders[400:430] = 0
    found = amiss.changes(pd.DataFrame({"time": pd.date_range("2026-01-05", periods=672, freq="h"), "orders": orders}))
    assert found["row"].tolist() == [400, 430]
    assert found["after"][0] == found["before"][1] == 0
