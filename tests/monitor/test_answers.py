"""Dismissing, confirming, accepting, and taking those back. Every run of the monitor here is a restart."""

import numpy as np
import pandas as pd
import pytest
from weeks import DAY, Weeks

from amiss.core.storage.migrations import to_3
from amiss.monitor.answers import Answer


@pytest.fixture
def weeks(tmp_path):
    return Weeks(tmp_path, 12)


def test_a_dismissal_quiets_its_like_and_nothing_else(weeks):
    for column, day, rows, change in [
        ("queue", 0.5, 3, 40),
        ("queue", 1.2, 3, 44),
        ("queue", 2.4, 2, 25),
        ("queue", 3.1, 3, 120),
        ("queue", 4.7, 25, 40),
        ("queue", 6.3, 3, -40),
        ("latency", 7.8, 3, 40),
    ]:
        weeks.plant(column, day, rows, change)
    assert weeks.until(1) == [(0.5, "queue")]
    weeks.answer("dismiss")
    assert weeks.until(9) == [(3.1, "queue"), (4.7, "queue"), (6.3, "queue"), (7.8, "latency")]


def test_an_early_dismissal_is_for_the_whole_incident_and_an_undo_opens_it_again(weeks):
    weeks.plant("queue", 0.5, 20, 40)
    weeks.plant("queue", 2.2, 20, 40)
    weeks.until(0.51)
    weeks.answer("dismiss")
    assert [(each["event"], each["note"]) for each in weeks.notices()][-1] == ("resolved", "dismissed")
    assert weeks.do("undo") == 0
    assert [each["incident"] for each in weeks.notices("opened")] == ["1", "1"]
    weeks.answer("dismiss")
    assert weeks.until(3) == []


def test_a_dismissed_incident_that_grows_pages_again_and_can_be_answered_again(weeks):
    weeks.plant("queue", 0.5, 12, 30)
    weeks.plant("queue", 0.52, 6, 60)
    weeks.until(0.51)
    weeks.answer("dismiss")
    assert weeks.until(1) == [(0.5, "queue")]
    weeks.answer("confirm")


@pytest.mark.parametrize(("is_confirmed", "pages"), [(False, 1), (True, 6)])
def test_a_confirmed_fault_becomes_no_habit_and_is_not_missed_when_it_stops(weeks, is_confirmed, pages):
    for day in range(7):
        weeks.plant("queue", day + 0.3, 3, 40)
    weeks.until(1)
    if is_confirmed:
        weeks.answer("confirm")
    assert len(weeks.until(7)) == pages
    assert bool(weeks.until(12)) != is_confirmed


def test_a_missed_fault_that_is_confirmed_pages_the_next_time(weeks, capsys):
    for day in (0.5, 2.2, 4.7):
        weeks.frames["cart"].loc[weeks.row(day), "queue"] = 58.6
    assert weeks.until(3) == []
    assert weeks.do("confirm", "--group", "cart", "--from", weeks.time(0.49), "--to", weeks.time(0.51)) == 0
    assert "Confirmed a fault in queue, 8." in capsys.readouterr().out
    assert (4.7, "queue") in weeks.until(5)


def test_confirming_a_range_in_which_nothing_stands_out_says_so(weeks, capsys):
    weeks.until(1)
    assert weeks.do("confirm", "--group", "cart", "--from", weeks.time(0.4), "--to", weeks.time(0.9)) == 0
    assert "will not page" in capsys.readouterr().out


def test_a_confirmed_fault_pages_whatever_the_direction_and_is_not_accepted_with_its_day(weeks):
    weeks.plant("queue", 0.5, 3, -30)
    weeks.plant("queue", 2.2, 3, -30)
    weeks.until(1)
    weeks.answer("confirm")
    assert weeks.do("accept", "--group", "cart", "--from", weeks.time(0), "--to", weeks.time(1)) == 0
    weeks.settings = 'metrics.queue.direction = "up"'
    assert weeks.until(3) == [(2.2, "queue")]


def test_accepting_one_metric_leaves_the_other_amiss(weeks):
    weeks.plant("queue", 0.5, 12 * DAY, 30)
    weeks.plant("latency", 0.5, DAY, 60)
    weeks.plant("latency", 3.2, DAY // 2, 60)
    weeks.until(1)
    weeks.answer("accept", "--metric", "queue")
    assert weeks.until(5) == [(1.0, "latency"), (3.2, "latency")]
    assert weeks.notices()[-1]["event"] == "resolved"


def test_accepting_an_incident_leaves_another_of_its_group_open(weeks, capsys):
    weeks.plant("queue", 0.5, 12 * DAY, 30)
    weeks.plant("latency", 1.5, 12 * DAY, 50)
    weeks.until(2)
    weeks.answer("accept")
    assert weeks.until(3) == []
    assert [(each["cause"], each["note"]) for each in weeks.notices("resolved")] == [("latency", "accepted as normal")]
    assert "1 open incident" in capsys.readouterr().err.splitlines()[-1]


def test_undoing_an_earlier_accept_keeps_a_later_one(weeks):
    weeks.plant("queue", 0.5, 12 * DAY, 30)
    weeks.plant("latency", 2.5, 12 * DAY, 50)
    for day, metric in ((1, "queue"), (3, "latency")):
        assert len(weeks.until(day)) == 1
        weeks.answer("accept", "--metric", metric)
    assert weeks.until(4) == []
    assert weeks.do("undo", 1) == 0
    assert weeks.until(5) == [(4.0, "queue")]
    assert weeks.do("undo", 2) == 0
    assert weeks.until(6) == [(5.0, "latency")]
    assert not list((weeks.folder / "state" / "answers").iterdir())


def test_answers_outlast_a_refit_and_a_new_metric_and_can_be_undone_after_them(tmp_path):
    weeks = Weeks(tmp_path, 12, learnt=2)
    weeks.frames["cart"]["heap"] = weeks.rng.normal(500, 5, len(weeks.stamps))
    weeks.columns = "timestamp, service, latency, queue"
    for day in (0.5, 9.2):
        weeks.plant("latency", day, 3, 60)
    weeks.plant("queue", 1.0, 12 * DAY, 30)
    weeks.plant("heap", 11.5, 3, 300)
    weeks.until(0.9)
    weeks.answer("dismiss")
    weeks.until(1.3)
    weeks.answer("accept")
    weeks.columns = "*"
    assert [page for day in (2.5, 5, 7, 10) for page in weeks.until(day)] == []
    assert weeks.do("undo") == 0
    assert weeks.until(11) + weeks.until(12) == [(10.0, "queue"), (11.5, "heap")]


def test_a_dismissal_holds_for_a_sibling_and_for_no_stranger(tmp_path):
    weeks = Weeks(tmp_path, 4, ("cart-7d9f8b6c5-x2x4z", "cart-7d9f8b6c5-b8k2w", "search"))
    for day, service in enumerate(weeks.frames):
        weeks.plant("queue", day + 0.5, 3, 40, service)
    weeks.until(1)
    weeks.answer("dismiss")
    assert weeks.until(4) == [(2.5, "queue")]


def test_a_silence_may_be_dismissed_or_accepted_and_either_undone(tmp_path):
    weeks = Weeks(tmp_path, 6, ("cart", "search"))
    gaps = [*range(weeks.row(0.5), weeks.row(0.6)), *range(weeks.row(1.5), weeks.row(1.6))]
    weeks.frames["cart"] = weeks.frames["cart"].drop(gaps).loc[: weeks.row(3)]
    assert weeks.until(1) == [(0.5, "silent")]
    weeks.answer("dismiss")
    assert weeks.until(4) == [(3.0, "silent")]
    weeks.answer("accept")
    assert weeks.until(5) == []
    assert weeks.do("undo") == 0
    assert weeks.until(6) == [(3.0, "silent")]


def test_a_window_recurs_for_its_metric_until_it_is_cancelled(weeks, capsys):
    weeks.plant("queue", 1.11, 3, 40)
    weeks.plant("latency", 2.11, 3, 60)
    weeks.plant("queue", 3.6, 3, 80)
    weeks.plant("queue", 5.11, 3, 160)
    weeks.until(0.5)
    window = "--from", weeks.time(0.1), "--to", weeks.time(0.15), "--every", "1d", "--metric", "queue"
    assert weeks.do("accept", *window) == 0
    assert weeks.until(4) == [(2.1, "latency"), (3.6, "queue")]
    capsys.readouterr()
    weeks.do("status")
    assert "answer 1: deploy window in all groups" in capsys.readouterr().out
    assert weeks.do("undo", 1) == 0
    assert weeks.until(6) == [(5.1, "queue")]


def test_a_window_keeps_its_local_hour_through_daylight_saving():
    def at(text):
        return pd.Timestamp(text, tz="Europe/Paris").timestamp()

    window = Answer(1, "accept", 0, None, at("2026-03-20 04:00"), at("2026-03-20 04:30"), is_window=True, every=86400)
    times = "2026-03-19 04:10", "2026-04-02 04:10", "2026-04-02 05:10"
    assert [window.holds_back("cpu", at(each), "Europe/Paris") for each in times] == [False, True, False]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["dismiss", "--incident", "9"], "no open or recent incident '9'"),
        (["confirm", "--incident", "1"], "already dismissed; to change that, undo answer 1"),
        (["confirm", "--from", "2h"], "name the group by its service"),
        (["confirm", "--group", "cart", "--from", "2020-01-01", "--to", "2020-01-02"], "no rows"),
        (["accept", "--group", "cart", "--from", "2h", "--metric", "queu"], "did you mean 'queue'"),
        (["accept", "--from", "now", "--to", "+2h", "--every", "1h"], "--every must be longer"),
        (["undo", "7"], "no answer 7"),
    ],
)
def test_a_wrong_answer_is_refused_with_the_way_out(tmp_path, capsys, arguments, message):
    weeks = Weeks(tmp_path, 1, learnt=3)
    weeks.plant("queue", 0.5, 3, 40)
    weeks.until(1)
    weeks.answer("dismiss")
    assert weeks.do(*arguments) == 2
    assert message in capsys.readouterr().err
    weeks.do("status")
    assert capsys.readouterr().out.count("answer ") == 1


def test_a_window_of_format_2_becomes_an_answer():
    progress = {"books": {"windows": [{"family": ["cart"], "start": 10.0, "end": 20.0}]}, "groups": []}
    to_3._give_answers(progress)
    [window] = [Answer(**each) for each in progress["books"]["answers"]]
    assert (window.family, window.holds_back(None, 15, "UTC"), progress["books"]["answered"]) == (["cart"], True, 1)


def test_a_dismissed_incident_does_not_page_as_it_recovers(weeks):
    weeks.plant("latency", 0.5, 80, 60)
    weeks.plant("latency", 3.2, 80, 60)
    weeks.until(0.65)
    weeks.answer("dismiss")
    assert weeks.until(5) == []


def test_a_dismissed_incident_that_creeps_up_pages_once_and_stays_open(weeks):
    rows = weeks.frames["cart"].index.to_numpy() - weeks.row(0.5)
    weeks.frames["cart"]["queue"] += (rows >= 0) * (20 + (rows / DAY * 8).clip(max=15))
    weeks.until(0.6)
    weeks.answer("dismiss")
    assert len(weeks.until(6)) == 1
    assert len(weeks.notices("resolved")) == 1


def test_a_dismissed_fall_by_half_does_not_hide_a_smaller_fall_to_nothing(weeks):
    frame = weeks.frames["cart"]
    frame["queue"] = weeks.rng.normal(1000 - 400 * np.cos(2 * np.pi * frame.index / DAY), 10)
    weeks.plant("queue", 0.5, 5, -700)
    frame.loc[weeks.row(2) : weeks.row(2) + 4, "queue"] = 0
    weeks.until(1)
    weeks.answer("dismiss")
    assert weeks.until(3) == [(2.0, "queue")]


def test_a_mild_lasting_fault_that_was_missed_pages_each_time_and_noise_does_not(weeks):
    days = [2.2, 4.7, 6.4, 8.9, 10.1]
    for day in (0.5, *days):
        weeks.plant("latency", day, 9, 8)
    assert weeks.until(1) == []
    assert weeks.do("confirm", "--group", "cart", "--from", weeks.time(0.48), "--to", weeks.time(0.55)) == 0
    pages = [day for day, _ in weeks.until(12)]
    assert len(pages) >= 4
    assert set(pages) <= set(days)


def test_undoing_a_window_brings_back_the_one_that_it_replaced(weeks, capsys):
    weeks.until(0.5)
    weeks.do("accept", "--from", "+1h", "--to", "+3h")
    weeks.do("accept", "--from", "+70m", "--to", "+80m")
    assert "replaces the window of answer 1" in capsys.readouterr().out
    weeks.do("undo")
    assert weeks.do("accept", "--from", "23:00", "--to", "01:00", "--every", "1d") == 0
    weeks.do("status")
    assert "answer 1: deploy window" in capsys.readouterr().out
