"""A few wrong dates in a log neither page nor hide what follows."""

import numpy as np
import pandas as pd
import pytest
from fixtures.make import LOG_MONITOR, log_lines, told_in, with_error
from monitoring import watch_once

import amiss
from amiss.io import reading
from amiss.io.options import ReadOptions
from amiss.logs import clock


def times_of(tmp_path, lines):
    (tmp_path / "app.log").write_text("\n".join(lines))
    return list(reading.read(tmp_path / "app.log", ReadOptions(content="log")).frame["time"].dt.strftime("%d %T"))


@pytest.mark.parametrize("prefix", ["", "INFO ", "web-1 | "])
@pytest.mark.parametrize(
    "quote", ["Next run at: 2026-03-02 22:00:00", "DETAIL: the key (at)=(2019-03-01 10:00:00) exists"]
)
def test_a_date_that_a_line_quotes_is_not_its_time(tmp_path, prefix, quote):
    lines = [f"{prefix}2026-03-02 10:00:0{second} job done" for second in range(3)]
    assert times_of(tmp_path, [lines[0], quote, *lines[1:], quote]) == [f"02 10:00:0{each}" for each in (0, 0, 1, 2, 2)]


def test_a_time_at_another_place_counts_if_it_fits_between_its_neighbours(tmp_path):
    lines = [f"{'[worker 2] ' * (second == 4)}2026-03-02 10:00:0{second} job done" for second in range(9)]
    assert times_of(tmp_path, lines) == [f"02 10:00:0{second}" for second in range(9)]


@pytest.mark.parametrize(("ahead", "count"), [("3min", 1), ("1h", 1), ("12h", 1), ("3min", 3), ("1h", 2), ("24h", 5)])
@pytest.mark.parametrize("message", ["INFO order 50 stored", "ERROR clock is odd"])
def test_a_few_events_stamped_ahead_neither_page_nor_blind_the_monitor(rng, tmp_path, ahead, count, message):
    lines = log_lines(rng, 0, 4400)
    odd = [f"{pd.Timestamp(each[:26]) + pd.Timedelta(ahead):%F %T.%f} {message}\n" for each in lines[3100:][:count]]
    flood = [f"{lines[4300][:26]} WARN retrying delivery {20 + at % 70}\n" for at in range(300)]
    rest = with_error([*lines[3100:4300], *flood, *lines[4300:]], 1100, "disk full")
    for part in (lines[:3000], [*lines[3000:3100], *odd], rest):
        with (tmp_path / "app.log").open("a") as file:
            file.writelines(part)
        assert watch_once(tmp_path, LOG_MONITOR) == 0
    reasons = [each["reason"] for each in told_in(tmp_path) if each["event"] == "opened"]
    expected = ["clock is odd"] * message.startswith("ERROR") + ["disk full", "retrying delivery"]
    assert len(reasons) == len(expected)
    assert all(words in reason for words, reason in zip(expected, reasons, strict=True))


@pytest.mark.parametrize(
    ("seconds", "counted_at"),
    [
        ([10, 900, 901, 11, 12], [10, 10, 10, 11, 12]),
        ([10, *range(900, 907)], [10, 10, 10, 10, 10, 10, 905, 906]),
        ([10, 200, 400, 600], [10, 10, 200, 400]),
        ([100, 50, 120], [100, 50, 120]),
    ],
    ids=["wrong dates", "a real pause", "a sparse log", "a straggler"],
)
@pytest.mark.parametrize("batches", [1, 3])
def test_the_clock_follows_a_jump_once_it_is_borne_out(seconds, counted_at, batches):
    memory = np.zeros(3)
    leads = [clock.leads(each, 60.0, 60.0, memory) for each in np.array_split(np.array(seconds, float), batches)]
    assert list(seconds - np.concatenate(leads)) == counted_at


def test_an_error_stamped_ahead_does_not_stay_open_until_then(rng, tmp_path):
    lines = log_lines(rng, 0, 4400)
    for part in (lines[:3000], [*lines[3000:3100], "2026-03-03 02:00:00.000000 ERROR clock is odd\n"], lines[3100:]):
        with (tmp_path / "app.log").open("a") as file:
            file.writelines(part)
        assert watch_once(tmp_path, LOG_MONITOR) == 0
    assert [each["event"] for each in told_in(tmp_path)] == ["opened", "resolved"]


def test_an_error_that_ends_a_real_pause_is_told_at_once(rng):
    lines = log_lines(rng, 0, 3000)
    stream = amiss.fit(lines).stream()
    stream.push("2026-03-02 01:40:01.000000 INFO order 50 stored")
    assert stream.push("2026-03-02 03:00:00.000000 ERROR disk full").incident == 1


def test_digits_of_another_script_make_no_time(tmp_path):
    (tmp_path / "app.log").write_text("٢٠٢٦-٠٣-٠٢ ١٠:٠٠:٠٠ INFO job done\n" * 3, "utf-8")
    assert list(reading.read(tmp_path / "app.log", ReadOptions(content="log")).frame) == ["text"]
