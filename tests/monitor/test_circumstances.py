"""The monitor's calendar and context, groups that move together, and a silent suspect."""

import numpy as np
from weeks import Weeks


def test_a_holiday_in_a_file_beside_the_settings_pages_nobody(tmp_path):
    pages = {}
    for settings in ("", 'calendar = "days.txt"'):
        (folder := tmp_path / str(len(settings))).mkdir()
        weeks = Weeks(folder, days=7, learnt=21)
        holiday = next(day for day in range(1, 7) if weeks.stamps[weeks.row(day)].day_of_week < 5)
        (folder / "days.txt").write_text(weeks.time(holiday)[:10])
        weeks.frames["cart"]["queue"] -= 30 * (weeks.stamps.day_of_week > 4)
        weeks.plant("queue", holiday, 288, -30)
        weeks.settings = settings
        pages[settings] = [day for day, _ in weeks.until(7)]
    assert list(pages.values()) == [[holiday], []]


def test_a_context_explains_a_metric_and_never_pages(tmp_path):
    weeks = Weeks(tmp_path, days=3)
    frame = weeks.frames["cart"]
    frame["queue"] = np.repeat(weeks.rng.uniform(20, 80, len(frame) // 12), 12)
    weeks.plant("queue", 1, 24, 60)
    frame["latency"] += 2 * frame["queue"]
    weeks.plant("latency", 2, 12, 40)
    weeks.settings = 'context = ["queue"]'
    assert weeks.until(1.5) == []
    assert weeks.until(3) == [(2.0, "latency")]


def test_all_services_a_little_slower_is_one_page_across_restarts(tmp_path):
    weeks = Weeks(tmp_path, days=2, services=[f"s{n}" for n in range(25)], learnt=4)
    for service in weeks.frames:
        weeks.plant("latency", 1, 24, 3.5, service)
    assert weeks.until(1.05) == [(1.0, "latency")]
    assert weeks.until(2) == []
    opened, resolved = weeks.notices("opened", "resolved")
    assert opened["group"] == resolved["group"] == {"service": "(all)"}
    assert "25 services together" in opened["reason"]


def test_a_page_of_all_services_can_be_dismissed(tmp_path, capsys):
    weeks = Weeks(tmp_path, days=3, services=[f"s{n}" for n in range(25)], learnt=4)
    for service in weeks.frames:
        weeks.plant("latency", 1, 12, 4.5, service)
        weeks.plant("latency", 2.3, 12, 4, service)
    assert weeks.until(1.5) == [(1.0, "latency")]
    assert weeks.do("accept", "--incident", 1) == 2
    assert "dismiss it" in capsys.readouterr().err
    weeks.answer("dismiss")
    assert weeks.until(3) == []


def test_a_service_that_went_silent_is_the_first_suspect(tmp_path):
    weeks = Weeks(tmp_path, days=2, services=("db", "cart", "web"), learnt=4)
    (tmp_path / "calls.csv").write_text("caller,callee\nweb,cart\ncart,db\n")
    weeks.settings = 'calls = "calls.csv"'
    weeks.frames["db"] = weeks.frames["db"][: weeks.row(1)]
    for service in ("cart", "web"):
        weeks.plant("latency", 1, 24, 300, service)
    weeks.until(1.05)
    assert {each["suspect"] for each in weeks.notices("opened") if each["cause"] == "latency"} == {"db"}
