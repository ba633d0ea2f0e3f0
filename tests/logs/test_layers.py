"""Any program's lines on any platform: envelopes, records, prefixes, levels and damage."""

import datetime as dt
import json
import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
from cases import shrink
from cpu import cpu_limit
from fixtures.make import LOG_MONITOR, told_in
from hypothesis import given
from hypothesis import strategies as st
from monitoring import watch_once

import amiss
from amiss.errors import AmissError
from amiss.io import reading
from amiss.io.logs import stamps
from amiss.io.logs.envelopes import Prefix
from amiss.io.logs.events import unwrapped
from amiss.io.options import ReadOptions
from amiss.items import levels

START = dt.datetime(2026, 3, 17, 11, 20)


def utc(time):
    return f"{time:%FT%T.%f}Z"


PROGRAMS = {
    "Python": lambda t, level, text: f"{t:%F %T},000 - shop.cart - {level} - {text}",
    "Serilog": lambda t, level, text: f"[{t:%T} {level[:3]}] {text}",
    "Java": lambda t, level, text: f"{t:%B %d, %Y %I:%M:%S}\u202f{t:%p} shop.Cart {level.title()}: {text}",
    "env_logger": lambda t, level, text: f"[{t:%FT%T}Z {level:5} shop::cart] {text}",
    "pino": lambda t, level, text: json.dumps(
        {"level": 30 + 20 * (level == "ERROR"), "time": int(pd.Timestamp(t).timestamp() * 1000), "msg": text}
    ),
    "logrus": lambda t, level, text: f'time="{utc(t)}" level={level.lower()} msg="{text}" port=80',
    "a level alone": lambda t, level, text: f"{level}:root:{text}",
}
PLATFORMS = {
    "a file": lambda t, line: line,
    "CRI": lambda t, line: f"{utc(t)} stderr P {line[:9]}\n{utc(t)} stderr F {line[9:]}",
    "Docker": lambda t, line: json.dumps({"log": f"{line}\n", "stream": "stderr", "time": utc(t)}),
    "journald": lambda t, line: json.dumps(
        {
            "__REALTIME_TIMESTAMP": str(pd.Timestamp(t).value // 1000),
            "PRIORITY": "3" if line[0] == "E" else "6",
            "MESSAGE": line,
        }
    ),
    "syslog": lambda t, line: f"<30>{t:%b %e %T} web shop[7]: {line}",
    "CRI in rsyslog": lambda t, line: f"{t:%FT%T}+00:00 node kubelet[7]: {utc(t)} stdout F {line}",
    "Compose": lambda t, line: f"shop-1  | {utc(t)} {line}",
}
TRACE = ["Traceback (most recent call last):", '  File "cart.py", line 3, in total', "    add()", "KeyError: 'price'"]


def events(first, count):
    texts = "cart {} saved", "served page {} from the cache", "sent {} mails"
    return [
        (START + dt.timedelta(seconds=5 * n), "INFO", texts[n % 3].format(n % 17 + 1))
        for n in range(first, first + count)
    ]


def written(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return path


def wrapped(own, program="Python", platform="a file"):
    return [PLATFORMS[platform](each[0], PROGRAMS[program](*each)) for each in own]


@pytest.mark.parametrize(
    ("program", "platform"),
    [
        each
        for each in product(PROGRAMS, PLATFORMS)
        if each[0] != "a level alone" or each[1] not in ("a file", "Compose")
    ],
)
def test_a_new_error_and_a_traceback_are_each_one_incident(tmp_path, program, platform):
    model = amiss.fit(written(tmp_path / "normal", wrapped(events(0, 600), program, platform)))
    later = events(600, 600)
    later[30] = later[30][0], "ERROR", "the ledger is gone"
    lines = wrapped(later, program, platform)
    lines[500:500] = [PLATFORMS[platform](later[499][0], each) for each in TRACE]
    result = model.check(written(tmp_path / "later", lines))
    assert len(result) == 600
    assert list(result.index[result["amiss"]]) == [30, 499]
    assert list(result["incident"].dropna()) == [1, 2]
    assert "KeyError" in result["reason"][499]
    assert list(result["time"].dt.time) == [each[0].time() for each in later]


@pytest.mark.parametrize(("program", "platform"), [("pino", "a file"), ("Serilog", "Docker"), ("Java", "syslog")])
def test_push_and_chunks_see_what_one_check_sees(tmp_path, monkeypatch, program, platform):
    model = amiss.fit(written(tmp_path / "normal", wrapped(events(0, 900), program, platform)))
    later = events(900, 400)
    later[30] = later[30][0], "ERROR", "the ledger is gone"
    lines = wrapped(later, program, platform)
    whole = model.check(written(tmp_path / "later", lines))
    pushed = pd.DataFrame(map(model.stream().push, lines))
    pd.testing.assert_frame_equal(pushed.astype(whole.dtypes)[whole.columns], whole, check_like=True)
    shrink(monkeypatch, 5000, fits=False)
    pd.testing.assert_frame_equal(model.check(tmp_path / "later"), whole)
    assert amiss.fit(tmp_path / "normal").baselines.schema == model.baselines.schema


def test_fit_prints_the_layers(tmp_path):
    model = amiss.fit(written(tmp_path / "normal", wrapped(events(0, 99), "pino", "CRI in rsyslog")))
    assert "each line: rsyslog, then CRI, then a record in JSON" in repr(model)


def test_a_monitor_peels_what_it_learns_as_it_comes(tmp_path):
    later = events(0, 900)
    later[800] = later[800][0], "ERROR", "the ledger is gone"
    for part in (later[:1], later[1:700], later[700:]):
        with (tmp_path / "app.log").open("a") as file:
            file.writelines(f"{line}\n" for line in wrapped(part, "pino", "CRI"))
        assert watch_once(tmp_path, LOG_MONITOR) == 0
    [notice] = told_in(tmp_path)
    assert notice["reason"].startswith('a new error, "the ledger is gone"')


def test_a_go_panic_is_a_new_error(tmp_path):
    model = amiss.fit(written(tmp_path / "normal", wrapped(events(0, 600), "logrus", "CRI")))
    panic = ["panic: runtime error: index out of range [3]", "", "goroutine 1 [running]:", "main.main()", "\t/a.go:8"]
    lines = [
        *wrapped(events(600, 9), "logrus", "CRI"),
        *(f"{utc(events(609, 1)[0][0])} stderr F {each}" for each in panic),
    ]
    result = model.check(written(tmp_path / "later", lines))
    assert list(result["incident"].notna()) == [False] * 9 + [True]


def test_a_priority_is_the_level_of_a_line_that_has_none(tmp_path):
    def line(n, priority, text):
        return f'<{priority}>1 {utc(START + dt.timedelta(seconds=n))} web shop 7 - [meta id="{n}"] {text}'

    model = amiss.fit([line(n, 14, f"cart {n} saved") for n in range(99)])
    result = model.check([line(100, 11, "the disk is gone"), line(101, 11, "INFO starting again")])
    assert list(result["incident"].notna()) == [True, False]


@pytest.mark.parametrize(
    ("line", "time"),
    [
        ("17.03.2026 21:05:09 up", "2026-03-17 21:05:09"),
        ("3/17/2026 9:05:09 PM up", "2026-03-17 21:05:09"),
        ("2026-03-17 12:05:09 AM up", "2026-03-17 00:05:09"),
        ("1:M 17 Mar 2026 21:05:09.123 * up", "2026-03-17 21:05:09.123"),
        ("[17-Mar-26 21:05:09 UTC] up", "2026-03-17 21:05:09"),
        ("Tue Mar 17 21:05:09 CET 2026 up", "2026-03-17 21:05:09"),
        ("2026-03-17 21:05:09.5+02 [7] LOG:  up", "2026-03-17 19:05:09.5+00:00"),
        ("20260317-21:05:09:606|Step|up", "2026-03-17 21:05:09.606"),
        ("260317 210509 148 INFO up", "2026-03-17 21:05:09"),
        ("2026年3月17日 21:05:09 INFO up", "2026-03-17 21:05:09"),
        ("[1773781509] SERVICE ALERT: up", "2026-03-17 21:05:09+00:00"),
        ("2026-03-17 21:05 INFO up", "2026-03-17 21:05:00"),
    ],
)
def test_a_time_is_found_in_any_form(line, time):
    assert reading.read([line] * 3, ReadOptions(content="log")).frame["time"][0] == pd.Timestamp(time)


@given(st.datetimes(dt.datetime(1971, 1, 1), dt.datetime(2199, 1, 1)), st.sampled_from(
    ["%FT%T.%f", "%d/%b/%Y:%T.%f", "%A, %B %d, %Y %I:%M:%S.%f %p", "%d.%m.%Y %T,%f", "%a %b %d %T.%f %Y"]
))  # fmt: skip
def test_a_stamp_agrees_with_strftime(moment, form):
    [found] = stamps.find_times([f"INFO [{moment.strftime(form)}] up"], stamps.DAY_FIRST)
    assert found["micros"] == pd.Timestamp(moment).as_unit("us").asm8.astype(int)


@pytest.mark.parametrize("line", ["mac 00:11:22:33:44:55 is up", "from 10.1.12.25 port 2210", "version 1.22.13 is out"])
def test_other_numbers_are_no_time(line):
    assert stamps.find_times([line], stamps.YEAR_FIRST)["form"] == stamps.NO_TIME


def test_the_order_of_dates_is_learnt_and_kept():
    days = pd.date_range("2026-02-26", "2026-03-02", freq="h")
    model = amiss.fit(list(days.strftime("%d/%m/%Y %T INFO cart 7 saved")))
    assert model.check(["04/03/2026 10:00:00 INFO cart 7 saved"])["time"][0] == pd.Timestamp("2026-03-04 10:00")


def test_a_clock_without_a_date_passes_midnight():
    lines = [f"{each} INFO up" for each in ("23:59:58", "00:00:01", "23:59:59", "00:00:02", "13:00:00")]
    times = reading.read(lines, ReadOptions(content="log")).frame["time"]
    assert list((times - times[0]).dt.total_seconds()) == [0, 3, 1, 4, 46_802]


def test_two_formats_share_a_file(tmp_path):
    access = [f'10.0.0.1 - - [{time:%d/%b/%Y:%T} +0100] "GET /a HTTP/1.1" 200 17' for time, _, _ in events(0, 300)]
    model = amiss.fit(written(tmp_path / "normal", access[:200]))
    error = f"{events(250, 1)[0][0]:%Y/%m/%d %T} [emerg] 7#7: bind() to 0.0.0.0:80 failed"
    result = model.check(written(tmp_path / "later", [*access[200:251], error, *access[251:]]))
    assert list(result.index[result["incident"].notna()]) == [51]
    assert result["time"][51] == result["time"][50]


@pytest.mark.parametrize(
    ("text", "severity"),
    [
        *(
            (each, levels.ERROR)
            for each in ("error * gone", "[Error] gone", "fail: Shop.Cart", "E * gone", "FTL] gone")
        ),
        *((each, levels.WARNING) for each in ("* WRN slow", "shop: warning: slow", "a=* level=warn slow")),
        *((each, levels.PLAIN) for each in ("INFO an ERROR was mended", "finished with no error", "errors *")),
        ("dbug: Shop.Cart", levels.DEBUG),
    ],
)
def test_a_level_is_known_by_its_word(text, severity):
    assert levels.severity_of(text) == severity


@pytest.mark.parametrize(
    ("key", "usual", "worst"), [("level", 6, 2), ("severityNumber", 9, 17), ("levelno", 20, 40), ("s", "I", "F")]
)
def test_a_level_is_known_by_its_number_or_its_field(tmp_path, key, usual, worst):
    def lines(own, level):
        return [json.dumps({"@t": utc(time), key: level, "msg": text}) for time, _, text in own]

    model = amiss.fit(written(tmp_path / "normal", lines(events(0, 99), usual)))
    assert model.check(written(tmp_path / "later", lines(events(99, 1), worst)))["incident"].notna().all()


def test_fields_come_and_go_and_a_record_without_a_time_takes_the_one_before(tmp_path):
    lines = wrapped(events(0, 300), "pino")
    (tmp_path / "logs").mkdir()
    written(tmp_path / "logs" / "app.log.1", lines[:200])
    written(tmp_path / "logs" / "app.log", [lines[200].replace("{", '{"retry": "once", ')])
    later = [
        *lines[201:205],
        '{"level": 60, "message": "out of memory"}',
        lines[205].replace("{", '{"retry": "once", '),
    ]
    result = amiss.fit(tmp_path / "logs").check(written(tmp_path / "later", later))
    assert list(result["amiss"]) == [False] * 4 + [True, False]
    assert result["time"][4] == result["time"][3]


def test_ids_as_keys_cost_linear_time(tmp_path):
    lines = [each.replace("{", f'{{"order_{n}": "paid", ') for n, each in enumerate(wrapped(events(0, 30_000), "pino"))]
    model = amiss.fit(written(tmp_path / "normal", lines[:500]))
    model.check(tmp_path / "normal")
    with cpu_limit(20):
        assert not model.check(written(tmp_path / "later", lines[500:]))["alarm"].any()


@pytest.mark.parametrize("damage", [b"Jos\xc3", b"\x16\x03\x01\x81\x8d\xfc\x00"])
@pytest.mark.parametrize("options", [{}, {"encoding": "utf-8"}])
def test_damage_stays_in_its_line(tmp_path, damage, options):
    lines = [each.replace("cart ", "café ").encode() for each in wrapped(events(0, 200))]
    lines[7] += damage
    lines[150] += b" and " + damage
    for name, own in (("normal", lines[:100]), ("later", lines[100:])):
        (tmp_path / name).write_bytes(b"\n".join(own))
    result = amiss.fit(tmp_path / "normal", **options).check(tmp_path / "later", **options)
    assert list(np.flatnonzero(result["alarm"])) == [50]
    assert "café" in result["text"][2]


@pytest.mark.parametrize("encoding", ["cp932", "utf-16", "cp1252"])
def test_a_log_in_another_encoding_is_read_by_what_fit_found(tmp_path, encoding):
    word = "café" if encoding == "cp1252" else "買い物かごを保存しました"
    lines = [each.replace("saved", word) for each in wrapped(events(0, 200))]
    (tmp_path / "normal").write_bytes("\n".join(lines[:198]).encode(encoding))
    (tmp_path / "later").write_bytes(lines[198].encode(encoding))
    assert list(amiss.fit(tmp_path / "normal").check(tmp_path / "later")["text"]) == [lines[198]]


def test_an_envelope_of_a_later_release_is_named():
    with pytest.raises(AmissError, match=r"wrapped in 'Acme'.*upgrade"):
        unwrapped(["a line"], ["Acme"])


def test_a_prefix_may_have_groups_without_names():
    lines = unwrapped(["@acme west >> started"], [])
    Prefix(re.compile(r"^@(acme|corp) (?P<zone>\w+) >> ")).peel(lines)
    assert (lines.texts, lines.fields) == (["started"], {"zone": ["west"]})
