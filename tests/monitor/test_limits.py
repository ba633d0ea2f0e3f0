"""Time to exhaustion."""

import numpy as np
import pandas as pd
import pytest
from weeks import DAY, Weeks

DAYS = np.arange(-14 * DAY, 8 * DAY) / DAY
CYCLE = np.sin(2 * np.pi * DAYS)


def watched(folder, name, values, settings=""):
    weeks = Weeks(folder, 8)
    weeks.frames["cart"][name] = values + weeks.rng.normal(0, 0.05, len(DAYS))
    weeks.settings = settings
    return weeks


def limits(weeks, *events):
    return [each for each in weeks.notices(*events) if each["incident"].startswith("limit")]


@pytest.mark.parametrize(
    ("name", "values", "settings"),
    [
        ("disk_free", 5 * (6 - DAYS), ""),
        ("space_gb", 5 * (6 - DAYS), ""),
        ("disk_used_percent", 100 + 3 * (DAYS - 6), ""),
        ("disk_used_percent", 96.7 + 3 * (DAYS - 6) + 4 * np.cos(2 * np.pi * DAYS), ""),
        ("disk_used_percent", 101 + 3 * (np.floor(DAYS) - 6), ""),
        ("disk_free", 24 - 8 * np.floor(DAYS / 2) - 1, ""),
        ("disk_free", -1 - 25 * np.floor((DAYS - 6) / 7), ""),
        ("tables", 500 + 9 * (DAYS - 6) + 3 * CYCLE, "metrics.tables.ceiling = 500"),
    ],
    ids=[
        "free",
        "falling",
        "used",
        "with a daily cycle",
        "in nightly steps",
        "every second night",
        "weekly",
        "by the file",
    ],
)
def test_a_limit_is_told_once_a_day_or_more_ahead_with_its_time(tmp_path, name, values, settings):
    weeks = watched(tmp_path, name, values, settings)
    weeks.until(3)
    weeks.until(5.9)
    [told] = limits(weeks, "opened")
    assert 3.5 < weeks.day_of(told["start"]) < 5
    assert weeks.day_of(told["reason"].rpartition(" ")[2]) == pytest.approx(6, abs=0.3)
    assert [each["level"] for each in limits(weeks)] == ["warning", "critical"]


@pytest.mark.parametrize(
    ("values", "settings"),
    [
        (70 + 28 * CYCLE, ""),
        (30 + 68 * (DAYS % 1), ""),
        (50 + 45 * (DAYS > 2), ""),
        (80 + 15 * (DAYS % 7 < 5) + 3 * CYCLE, ""),
        (55 + 40 * np.sin(2 * np.pi * DAYS / 7), ""),
        (20 + 25 * (DAYS % 3), ""),
        (10 + 12 * (DAYS % 7), ""),
        (60 + 0.5 * DAYS, ""),
        (100 + 3 * (DAYS - 6), "metrics.disk_used_percent.ceiling = false"),
    ],
    ids=[
        "a cycle",
        "a daily sawtooth",
        "a step",
        "weekdays",
        "a weekly cycle",
        "3 days' sawtooth",
        "a weekly sawtooth",
        "slow growth",
        "turned off",
    ],
)
def test_what_will_not_soon_be_full_is_not_told(tmp_path, values, settings):
    weeks = watched(tmp_path, "disk_used_percent", values, settings)
    weeks.until(8)
    assert limits(weeks) == []


def test_a_sudden_filling_is_told_within_hours_and_resolved_when_it_is_cleaned_up(tmp_path):
    weeks = watched(tmp_path, "disk_used_percent", 40 + 40 * (DAYS - 2).clip(min=0) * (DAYS < 3))
    weeks.until(4)
    opened, resolved = limits(weeks)
    assert pd.Timestamp(opened["start"]) - pd.Timestamp(weeks.time(2)) <= pd.Timedelta(hours=7)
    assert (resolved["event"], weeks.day_of(resolved["end"])) == ("resolved", 3.0)


def test_a_dismissed_limit_comes_back_when_hours_are_left(tmp_path):
    weeks = watched(tmp_path, "disk_free", 5 * (6 - DAYS))
    weeks.until(4.5)
    weeks.answer("dismiss")
    weeks.until(5.9)
    told = [(each["event"], each["level"]) for each in limits(weeks)]
    assert told == [("opened", "warning"), ("resolved", "warning"), ("opened", "critical")]


def test_what_fills_unforeseen_is_told_and_stays_open_while_it_is_full(tmp_path):
    weeks = watched(tmp_path, "disk_free", np.where((DAYS > 2) & (DAYS < 6), 0.2, 76))
    weeks.until(8)
    assert [(each["event"], weeks.day_of(each["end"])) for each in limits(weeks)] == [
        ("opened", 2.0),
        ("resolved", 6.0),
    ]
