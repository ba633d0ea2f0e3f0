"""A group that should have had rows is amiss."""

import numpy as np
import pandas as pd
import pytest
from cases import shrink

import amiss
from amiss.cli import main
from amiss.fitting import sample


def shop(rng, start, days, names=("cart", "search"), step="5min"):
    stamps = pd.date_range(start, pd.Timestamp(start) + pd.Timedelta(days=days), freq=step, inclusive="left")
    frame = pd.DataFrame({"timestamp": stamps.repeat(len(names)), "service": names * len(stamps)})
    return frame.assign(cpu=rng.normal(30, 3, len(frame)))


def without(frame, start, end, names=("cart",)):
    return frame[~(frame["service"].isin(names) & frame["timestamp"].between(start, end, inclusive="left"))]


def silences(model, data, **options):
    return [each.describe() for each in model.check_into(data, None, **options).silences]


@pytest.fixture
def model(rng):
    return amiss.fit(shop(rng, "2026-03-02", 2))


@pytest.fixture
def today(rng):
    return shop(rng, "2026-03-09", 1)


@pytest.mark.parametrize(
    ("start", "end", "told"),
    [
        ("10:00", "23:59", "cart stopped after 2026-03-09 09:55:00 while the others went on"),
        ("00:00", "08:00", "cart was silent until 2026-03-09 08:00:00 while the others went on"),
        ("10:00", "13:00", "cart was silent from 2026-03-09 09:55:00 to 2026-03-09 13:00:00 (3.1 h)"),
    ],
)
def test_a_silence_leads_the_summary_and_fails_the_check(model, today, tmp_path, capsys, start, end, told):
    model.save(tmp_path / "m")
    without(today, f"2026-03-09 {start}", f"2026-03-09 {end}").to_csv(path := tmp_path / "t.csv", index=False)
    for command in (["check", str(tmp_path / "m")], ["scan"]):
        assert main([*command, str(path), "--fail-if-amiss"]) == 1
        assert capsys.readouterr().out.startswith(f"Something is amiss in {path}: {told}")


def test_an_absent_group_is_only_named_and_a_few_lost_rows_are_nothing(model, today):
    summary = model.check_into(without(today[today["service"] == "cart"], "2026-03-09 10:00", "2026-03-09 10:30"), None)
    assert (summary.silences, summary.not_judged()) == ([], ["No rows at all: search"])


def test_all_groups_may_be_silent_at_once(model, today):
    assert len(silences(model, without(today, "2026-03-09 10:00", "2026-03-09 13:00", ("cart", "search")))) == 2


def test_a_wrong_date_makes_nobody_seem_silent(model, today):
    wrong = pd.concat([today, today[:1].assign(timestamp=pd.Timestamp("2098-01-01"))])
    assert silences(model, wrong) == []


def test_coarser_rows_than_training_had_are_no_silence(model, rng):
    assert silences(model, shop(rng, "2026-03-09", 3, step="2h")) == []


def office_hours(rng, start, days):
    frame = shop(rng, start, days)
    clock = frame["timestamp"].dt
    return frame[(frame["service"] == "search") | (clock.hour.between(9, 17) & (clock.day_of_week < 5))]


@pytest.mark.parametrize("is_large", [False, True])
def test_nights_and_weekends_that_training_shows_are_no_silence(rng, tmp_path, monkeypatch, is_large):
    normal, later = office_hours(rng, "2026-03-02", 10), office_hours(rng, "2026-03-16", 12)
    for day, rows in normal.groupby(normal["timestamp"].dt.date):
        rows.to_csv(tmp_path / f"{day}.csv", index=False)
    if is_large:
        shrink(monkeypatch)
        monkeypatch.setattr(sample, "GROUP_SAMPLE_ROWS", 300)
    model = amiss.fit(tmp_path)
    assert silences(model, later) == []
    assert len(silences(model, without(later, "2026-03-18", "2026-03-19"))) == 1
    assert len(silences(model, without(later, "2026-03-18 10:00", "2026-03-18 12:00", ["search"]))) == 1


def test_one_outage_in_training_hides_no_shorter_one_and_update_accepts_a_pause(rng, today):
    model = amiss.fit(without(shop(rng, "2026-03-02", 4), "2026-03-03", "2026-03-04"))
    paused = without(today, "2026-03-09 10:00", "2026-03-09 13:00")
    assert len(silences(model, paused)) == 1
    model.update(paused)
    assert silences(model, paused) == []


def test_rows_that_come_at_random_are_rarely_silent(rng):
    def events(count):
        return pd.DataFrame({"timestamp": 1.7e9 + rng.exponential(60, count).cumsum(), "size": rng.normal(size=count)})

    assert np.mean([bool(silences(amiss.fit(events(1000)), events(1000))) for _ in range(100)]) <= 0.03


def test_a_silence_between_pieces_or_checks_is_told_once(model, today, tmp_path, monkeypatch):
    paused = without(today, "2026-03-09 10:00", "2026-03-09 13:00")
    expected, state = silences(model, paused), tmp_path / "state"
    told = [silences(model, paused[max(0, row - 8) : row + 4], state=state) for row in range(0, len(paused), 4)]
    assert [each for each in told if each] == [expected]
    paused.to_csv(tmp_path / "t.csv", index=False)
    shrink(monkeypatch, 1000)
    assert silences(model, tmp_path / "t.csv") == expected


def test_long_pauses_in_training_excuse_none_at_hours_that_were_always_busy(rng, today):
    mondays = amiss.fit(pd.concat(shop(rng, f"2026-02-{day:02}", 1) for day in (2, 9, 16)))
    assert silences(mondays, without(today, "2026-03-09 01:00", "2026-03-10"))[0].startswith("cart stopped")
    office, later = amiss.fit(office_hours(rng, "2026-03-02", 21)), office_hours(rng, "2026-03-23", 5)
    assert silences(office, later) == []
    for end in ("2026-03-23 16:00", "2026-03-30"):
        assert len(silences(office, without(later, "2026-03-23 10:00", end))) == 1


def test_a_group_that_is_missing_from_an_input_of_most_groups_is_silent(rng, tmp_path):
    names = "auth", "cart", "search"
    model, today = amiss.fit(shop(rng, "2026-03-02", 2, names)), shop(rng, "2026-03-09", 1, names)
    assert silences(model, today[today["service"] != "auth"]) == ["auth had no rows while the others went on"]
    assert silences(model, today[today["service"] == "auth"]) == []
    today = without(today, "2026-03-09 01:00", "2026-03-09 02:30", ["auth"])
    told = [silences(model, rows, state=tmp_path / "s") for _, rows in today.resample("30min", on="timestamp")]
    stopped = ["auth stopped after 2026-03-09 00:55:00 while the others went on"]
    assert told[:5] == [[], [], [], stopped, stopped]
    assert told[6:] == [[]] * 42
