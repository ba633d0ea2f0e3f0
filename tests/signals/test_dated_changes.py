"""Changes among growth and seasons, and the figures for their two sides."""

import numpy as np
import pandas as pd
import pytest

import amiss
from amiss.signals.changepoints import trend

WEEK = np.array([1.1, 1.1, 1.05, 1.05, 1.1, 0.85, 0.75])
SPANS = [("D", 900), ("D", 400), ("7D", 220), ("MS", 100), ("h", 1200)]


def sales(rng, interval, count, growth=0.3, noise=0.02):
    """With a yearly, a weekly and a daily cycle; and its level on an average day."""
    times = pd.date_range("2020-06-01", periods=count, freq=interval)
    years = (times - times[0]).total_seconds().to_numpy() / trend.YEAR
    level = 500 * np.exp(growth * years) * (1 + 0.2 * np.cos(2 * np.pi * years + 1))
    week = WEEK[times.day_of_week] if interval in ("D", "h") else 1
    day = 1 + 0.4 * np.sin(2 * np.pi * times.hour.to_numpy() / 24)
    return pd.Series(level * week * day * rng.normal(1, noise, count), times, name="sales"), level


@pytest.mark.parametrize(("interval", "count"), SPANS)
def test_growth_and_seasons_are_no_change(rng, interval, count):
    assert sum(len(amiss.changes(sales(rng, interval, count)[0])) for _ in range(10)) <= 1


@pytest.mark.parametrize(("interval", "count"), SPANS)
@pytest.mark.parametrize("factor", [0.9, 1.1])
def test_a_step_among_them_is_told_by_its_two_sides(rng, interval, count, factor):
    (series, level), row = sales(rng, interval, count), int(0.62 * count)
    series.iloc[row:] *= factor
    [change] = amiss.changes(series).itertuples()
    assert (change.change, change.row) == ("level", pytest.approx(row, abs=3))
    assert [change.before, change.after] == pytest.approx([level[row], factor * level[row]], rel=0.025)


def test_a_step_in_one_of_several_channels_with_gaps(rng):
    frame = pd.DataFrame({name: sales(rng, "D", 730)[0] for name in "abc"}).assign(flat=1.0)
    frame.iloc[450:, 1] *= 0.9
    frame = frame.mask(rng.random(frame.shape) < 0.03).drop(frame.index[100:130])
    [change] = amiss.changes(frame).itertuples()
    assert change.channel == "b"
    assert abs(change.time - pd.Timestamp("2021-08-25")) <= pd.Timedelta("3D")


@pytest.mark.parametrize("method", ["auto", "cusum"])
def test_a_fall_during_growth_reads_as_a_fall_without_dates(rng, method):
    values = 100 + 0.1 * np.arange(800) - 25 * (np.arange(800) >= 500) + rng.normal(0, 2, 800)
    [change] = amiss.changes(values, method).query("497 <= row <= 503").itertuples()
    assert [change.before, change.after] == pytest.approx([150, 125], abs=3)


def test_growth_that_begins_is_a_change(rng):
    values = 100 + 0.2 * np.maximum(np.arange(700) - 400, 0) + rng.normal(0, 2, 700)
    [change] = amiss.changes(pd.Series(values, pd.date_range("2024-01-01", periods=700))).itertuples()
    assert abs(change.row - 400) < 40
    assert change.after > change.before


def test_a_new_daily_pattern_is_still_a_change_of_shape(rng):
    hours = np.arange(700)
    values = 10 + np.sin(2 * np.pi * hours / np.where(hours < 400, 24, 12)) + rng.normal(0, 0.1, 700)
    [change] = amiss.changes(pd.Series(values, pd.date_range("2026-03-02", periods=700, freq="h"))).itertuples()
    assert (change.change, change.before, change.after) == ("shape", 24, 12)


@pytest.mark.parametrize(
    ("interval", "draw"),
    [
        ("D", lambda rng: rng.normal(size=730).cumsum()),
        ("h", lambda rng: rng.poisson(0.1, 1000)),
        ("D", lambda rng: (900 + 2 * np.arange(728)) * np.tile(WEEK, 104) + rng.normal(0, 30, 728)),
        ("D", lambda rng: 10 * np.exp(np.arange(728) / 900) * np.tile(WEEK, 104)),
        ("5min", lambda rng: 50 + 50 * (abs(np.arange(2016) % 288 - 155) < 54) + rng.normal(0, 2, 2016)),
    ],
    ids=["a random walk", "sparse counts", "even noise under a growing week", "no noise", "office hours"],
)
def test_dates_invent_no_changes(rng, interval, draw):
    draws = [draw(rng) for _ in range(10)]
    times = pd.date_range("2024-01-01", periods=len(draws[0]), freq=interval)
    assert sum(len(amiss.changes(pd.Series(values, times))) for values in draws) <= 1


def test_products_with_steps_and_bends_match_a_naive_version(rng):
    column, times = rng.normal(size=30), np.sort(rng.random(30))
    steps = np.triu(np.ones((30, 30)))
    assert trend._products(column, times) == pytest.approx(np.r_[steps, steps * (times - times[:, None])] @ column)
