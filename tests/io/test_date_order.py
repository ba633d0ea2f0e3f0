"""The order of day, month and year is settled at fit, and holds afterwards."""

import numpy as np
import pandas as pd
import pytest

import amiss
from amiss.io import reading
from amiss.io.options import ReadOptions
from amiss.io.values import times

FORMS = {"dmy": "%d/%m/%y %H:%M", "mdy": "%m/%d/%y %H:%M", "ymd": "%y/%m/%d %H:%M"}
GIVEN = {"dmy": {"day_first": True}, "mdy": {"day_first": False}, "ymd": {"year_first": True}}


def hours(start, count=60, step="h"):
    return pd.date_range(start, periods=count, freq=step)


def rows(stamps, form):
    return pd.DataFrame({"time": stamps.strftime(form), "cpu": np.random.default_rng(0).normal(30, 3, len(stamps))})


def guessed(frame):
    return times.read(reading.read(frame, ReadOptions()), "time", times.Style("UTC"), np.zeros(len(frame), np.int64))


@pytest.mark.parametrize("order", FORMS)
@pytest.mark.parametrize("mark", "/-.")
@pytest.mark.parametrize(
    "stamps",
    [
        hours("2026-03-04 22:00", 5),
        hours("2026-03-04 22:00", 5)[::-1],
        hours("2026-03-25"),
        hours("2025-12-31"),
        hours("2024-01-01", 900, "D"),
        hours("2026-01-05", 50, "7D"),
    ],
)
def test_other_dates_settle_a_year_of_two_digits(order, mark, stamps):
    found = guessed(rows(stamps, FORMS[order].replace("/", mark)))
    assert (list(found.shown), found.date_order) == (list(stamps), order)


@pytest.mark.parametrize(
    ("written", "options"),
    [
        (["26/03/04 10:00", "26/03/04 11:00"], "--day-first or --year-first"),
        (["26.03.04 10:00", "26.03.04 11:00"], "--day-first or --year-first"),
        (["04/03/26 10:00", "04/03/26 11:00"], "--day-first or --month-first or --year-first"),
        (["15/11/25", "15/12/25", "15/01/26"], "--day-first or --year-first"),
        (["04/03/2026 10:00", "04/03/2026 11:00"], "--day-first or --month-first"),
    ],
)
def test_dates_that_settle_nothing_are_asked_about(written, options):
    with pytest.raises(amiss.AmissError, match=f"row 0: .*; give {options}$"):
        guessed(pd.DataFrame({"time": written}))


def test_a_mistyped_date_does_not_turn_the_order():
    with pytest.raises(amiss.AmissError, match="row 2: '30/02/26' in column 'time' is not a time"):
        guessed(pd.DataFrame({"time": ["27/02/26", "28/02/26", "30/02/26"]}))


@pytest.mark.parametrize("order", FORMS)
@pytest.mark.parametrize("is_given", [True, False])
def test_no_guess_overrides_the_model(tmp_path, either_way, order, is_given):
    rows(hours("2026-01-13"), "%Y-%m-%d %H:%M" if is_given else FORMS[order]).to_csv(tmp_path / "normal")
    amiss.fit(tmp_path / "normal", **GIVEN[order] if is_given else {}).save(tmp_path / "model")
    later = hours("2026-02-01", 3).append(hours("2026-03-01", 3))  # or 2 and 3 January
    rows(later, FORMS[order]).to_csv(tmp_path / "later")
    assert list(amiss.load(tmp_path / "model").check(tmp_path / "later")["time"]) == list(later)


def test_dates_in_another_order_are_refused_until_it_is_given():
    model, later = amiss.fit(rows(hours("2026-01-13"), "%d/%m/%Y %H:%M")), hours("2026-03-12")
    with pytest.raises(amiss.AmissError, match=r"row 24: '03/13/2026 00:00'.*the model's.*give --month-first$"):
        model.check(rows(later, "%m/%d/%Y %H:%M"))
    for form, given in (("%m/%d/%Y %H:%M", GIVEN["mdy"]), (FORMS["ymd"], GIVEN["ymd"]), ("%Y/%m/%d %H:%M", {})):
        assert list(model.check(rows(later, form), **given)["time"]) == list(later)


def test_the_long_form_is_aligned_in_any_order():
    stamps = hours("2026-03-12")
    parts = [rows(stamps + pd.Timedelta(minutes=late), FORMS["mdy"]).assign(metric=f"m{late}") for late in (0, 1)]
    table = reading.read(pd.concat(parts).rename(columns={"cpu": "value"}), ReadOptions())
    assert table.frame.dropna().shape == (60, 3)


def test_the_command_takes_the_year_first(tmp_path, command):
    rows(hours("2026-03-04", step="min"), FORMS["ymd"]).to_csv(tmp_path / "normal")
    assert "--year-first" in command("fit", "normal", "-o", "model", status=2).stderr
    command("fit", "normal", "-o", "model", "--year-first")
    assert amiss.load(tmp_path / "model").check(tmp_path / "normal")["time"][0] == pd.Timestamp("2026-03-04")
    with pytest.raises(amiss.AmissError, match="both the day and the year"):
        amiss.fit(tmp_path / "normal", day_first=True, year_first=True)


def test_one_day_with_dots_has_the_day_first_unless_that_makes_it_older():
    def read(day):
        table = reading.read(pd.DataFrame({"time": [f"{day} 00:00", f"{day} 00:05"]}), ReadOptions())
        return times.read(table, "time", times.Style("UTC"), np.zeros(2, np.int64)).shown[0]

    assert read("14.03.26") == pd.Timestamp("2026-03-14")
    with pytest.raises(amiss.AmissError, match="--year-first"):
        read("26.03.04")
