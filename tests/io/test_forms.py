"""A table written in any ordinary form reads back equal, and a doubtful one is refused by its line."""

import csv
import gzip
import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from cases import batch_of
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import amiss
from amiss.core import limits
from amiss.io import reading
from amiss.io.options import ReadOptions
from amiss.io.values import cells

ROWS = 60


def clean(seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({
        "timestamp": pd.date_range("2026-03-11 22:00", periods=ROWS, freq="97min"),
        "region": np.resize(["NA", "São Paulo", "EU, west"], ROWS),
        "bytes": rng.integers(100, 5_000_000, ROWS),
        "latency_ms": rng.uniform(100, 3000, ROWS).round(2),
        "cpu": rng.uniform(-5, 100, ROWS).round(1),
        "healthy": rng.random(ROWS) < 0.7,
    })  # fmt: skip
    frame.loc[rng.choice(ROWS, 3), "cpu"] = np.nan
    return frame


@pytest.fixture(scope="module")
def model():
    return amiss.fit(clean())


def assert_reads_as(path, expected, model):
    """Both by a model's decisions, and when fitted afresh."""
    wanted = batch_of(expected, model.baselines.schema).items
    for schema in (model.baselines.schema, amiss.fit(path).baselines.schema):
        found = batch_of(path, schema).items
        np.testing.assert_allclose(found.values, wanted.values)
        np.testing.assert_allclose(found.seconds, wanted.seconds, rtol=0, atol=1e-3)


TIMES = [
    *(lambda t, f=f: t.strftime(f) for f in (
        "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.%fZ", "%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%d.%m.%Y %H:%M:%S",
        "%Y/%m/%d %H:%M", "%d %b %Y %H:%M", "%b %d, %Y @ %H:%M:%S.000", "%Y-%m-%d %H:%M UTC", "%Y%m%d%H%M%S",
    )),
    lambda t: t.tz_localize("UTC").tz_convert("Asia/Kolkata").isoformat(),
    lambda t: f"{t.timestamp() / 86400 + 25569:.8f}",
    *(lambda t, k=k: str(t.value // k) for k in (1, 10**6, 10**9)),
]  # fmt: skip
MARKS = [(".", ""), (".", ","), (",", ""), (",", "."), (",", "\xa0"), (".", "'")]


@settings(max_examples=120, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_a_table_in_any_form_reads_back_equal(tmp_path, model, data):
    def pick(*options):
        return data.draw(st.sampled_from(options))

    frame, delimiter, (mark, thousands), gap = (
        clean(),
        pick(*",;\t|"),
        pick(*MARKS),
        pick("", "NA", "null", "#N/A", "-"),
    )
    stamp, truths, case = (
        pick(*TIMES),
        pick(("False", "True"), ("FALSE", "TRUE"), ("no", "yes")),
        pick(str, str.upper),
    )
    percent, units, pad, split = (
        pick("", "%"),
        pick(False, True),
        pick("", " "),
        pick(False, True) and stamp in TIMES[2:5],
    )

    def number(value):
        return gap if np.isnan(value) else f"{value:,}".translate({ord("."): mark, ord(","): thousands})

    def cells(row):
        latency = (
            f"{number(round(row.latency_ms / 1000, 5))} s" if row.latency_ms > 1000 else f"{number(row.latency_ms)} ms"
        )
        cpu = number(row.cpu) + percent * (not np.isnan(row.cpu))
        when = stamp(row.timestamp).split(" ", 1) if split else [stamp(row.timestamp)]
        return [
            *when,
            case(row.region),
            number(row.bytes),
            latency if units else number(row.latency_ms),
            cpu,
            truths[row.healthy],
        ]

    rows = [
        [case(name) + pad for name in ["date", "time"] * split + list(frame)[split:]],
        *map(cells, frame.itertuples()),
    ]
    if pick(False, True):
        rows = [[str(at - 1) if at else "", *row] for at, row in enumerate(rows)]
    if pick(False, True):
        rows = [[*row, ""] for row in rows]
    rows.insert(pick(1, 7, len(rows)), pick([], [""] * len(rows[0]), [" "]))
    text = io.StringIO()
    text.write(
        pick(
            "",
            f"sep={delimiter}\n",
            "Weekly export\n\n",
            "# from the historian\n# site: 4\n",
            f"Report{delimiter * 5}\n",
        )
    )
    csv.writer(
        text, delimiter=delimiter, quoting=pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL), lineterminator="\n"
    ).writerows(rows)
    content = (
        text.getvalue().replace("\n", pick("\n", "\r\n", "\r")).encode(pick("utf-8", "utf-8-sig", "utf-16", "cp1252"))
    )
    (tmp_path / "table").write_bytes(pick(bytes, gzip.compress)(content))
    assert_reads_as(tmp_path / "table", frame, model)


def long_form(frame, path):
    melted = frame.assign(healthy=frame["healthy"] * 1).melt(["timestamp", "region"], var_name="metric")
    melted.assign(unit=melted["metric"].str[:2]).dropna().to_csv(path, index=False)


def workbook(frame, path):
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame([["Read me"]]).to_excel(book, sheet_name="notes", header=False)
        frame.to_excel(book, sheet_name="data", startrow=2, startcol=1)
        book.sheets["data"]["A1"] = "Weekly export"


def folder(frame, path):
    path.mkdir()
    frame[:25].to_csv(path / "a.csv", index=False)
    frame[25:].iloc[:, ::-1].rename(columns=str.upper).to_parquet(path / "b.parquet")
    (path / "_SUCCESS").touch()


@pytest.mark.parametrize(
    "write",
    [
        lambda frame, path: frame.to_json(path, orient="records", lines=True, date_format="iso"),
        lambda frame, path: frame.to_json(path, orient="records", indent=2, date_format="iso"),
        lambda frame, path: frame.to_csv(path, index=False, compression="zip"),
        lambda frame, path: frame.to_csv(path, index=False, header=False),
        lambda frame, path: path.write_text(frame.to_csv(index=False) + "Total,,5,5,5,\n", "utf-8"),
        lambda frame, path: path.write_text(frame.to_csv(index=False).replace("\n", "\n,,B,ms,%,\n", 1), "utf-8"),
        lambda frame, path: path.write_text(frame[:9].to_csv(index=False) + frame[9:].to_csv(index=False), "utf-8"),
        workbook,
        lambda frame, path: frame.assign(bytes=[f"{n:,}".replace(",", ".") for n in frame["bytes"]]).to_excel(path),
        folder,
    ],
)
def test_every_format(tmp_path, model, write):
    write(clean(), tmp_path / "table.xlsx")
    assert_reads_as(tmp_path / "table.xlsx", clean(), model)


def test_points_are_thousands_only_where_the_file_says_so(tmp_path):
    for delimiter, other, expected in (
        (";", "2,5", 1234),
        (";", "2.5", 1.234),
        ("\t", "2,5", 1234),
        (",", "2.5", 1.234),
    ):
        (tmp_path / "t").write_text(f"a{delimiter}b\n" + f"1.234{delimiter}{other}\n" * 5)
        assert cells.numbers(reading.read(tmp_path / "t", ReadOptions()), "a")[0] == expected


def test_the_long_form_is_pivoted(tmp_path, model):
    long_form(clean(), tmp_path / "long.csv")
    assert model.check(tmp_path / "long.csv")["score"].equals(model.check(clean())["score"])
    assert "columns: bytes, cpu, healthy, latency_ms" in repr(amiss.fit(tmp_path / "long.csv"))


def test_a_glob_several_files_and_standard_input(tmp_path, model, command):
    folder(clean(), tmp_path / "parts")
    model.save(tmp_path / "model")
    expected = command("check", "model", "-", "-o", "-", input=clean().to_csv()).stdout
    assert command("check", "model", "parts/a.csv", "parts/b.parquet", "-o", "-").stdout.count("\n") == expected.count(
        "\n"
    )
    assert model.check(str(tmp_path / "parts" / "[ab].*"))["score"].equals(model.check(clean())["score"])
    clean().drop(columns="cpu").to_csv(tmp_path / "parts" / "c.csv")
    with pytest.raises(amiss.AmissError, match=r"c\.csv and .* differ in their columns \(cpu\)"):
        model.check(tmp_path / "parts")


def test_a_header_of_several_rows_is_joined(tmp_path, rng):
    names = pd.MultiIndex.from_product([["api", "db"], ["latency", "requests"]], names=["service", "metric"])
    pd.DataFrame(rng.random((50, 4)), pd.Index(1.7e9 + 300 * np.arange(50), name="unix_time"), names).to_csv(
        tmp_path / "t"
    )
    assert "time: unix_time, in the zone UTC\n  columns: api|latency, api|requests, db|" in repr(
        amiss.fit(tmp_path / "t")
    )


@pytest.mark.parametrize(
    "lines",
    [
        [f"2026-03-02 10:00:{n:02},123 INFO job {n} is done" for n in range(50)],
        [f"2026-03-02 10:00:{n:02} | INFO | job {n} is done" for n in range(50)],
        [f"[INFO] job {n} is done" for n in range(50)],
        [f'"Well, that was number {n} of many!' for n in range(50)],
        [f"hello there, this is message {n}" for n in range(50)],
    ],
)
def test_lines_that_split_evenly_are_still_lines(tmp_path, lines):
    (tmp_path / "lines").write_text("\n".join(lines))
    assert list(reading.read(tmp_path / "lines", ReadOptions()).frame["text"]) == lines


def test_loose_quotes_between_tabs_swallow_no_rows(tmp_path):
    texts = ['"so it began', "and on it went", 'until the end"', '"quite" so']
    (tmp_path / "t").write_text("label\ttext\n" + "".join(f"ham\t{text}\n" for text in texts))
    assert list(reading.read(tmp_path / "t", ReadOptions()).frame["text"]) == texts


@pytest.mark.parametrize("step", ["15min", "1h"])
@pytest.mark.parametrize("order", [1, -1])
def test_the_hour_that_daylight_saving_repeats(rng, step, order):
    stamps = pd.date_range("2026-10-24 20:00", periods=50, freq=step, tz="UTC").repeat(2)[::order]
    local = stamps.tz_convert("Europe/Paris").strftime("%d.%m.%Y %H:%M")
    frame = pd.DataFrame({"time": local, "host": ["a", "b"] * 50, "x": rng.random(100)})
    schema = amiss.fit(frame, by="host", timezone="Europe/Paris").baselines.schema
    assert list(batch_of(frame, schema).times.seconds) == [stamp.timestamp() for stamp in stamps]


def test_an_ambiguous_date_is_asked_about_unless_the_model_knows(model):
    def written(frame):
        return frame.assign(timestamp=frame["timestamp"].dt.strftime("%d/%m/%Y %H:%M"))

    one_day = written(clean()[2:9])
    with pytest.raises(amiss.AmissError, match=r"row 0: '12/03/2026 01:14'.*--day-first"):
        model.check(one_day)
    for result in (model.check(one_day, day_first=True), amiss.fit(written(clean())).check(one_day)):
        assert list(result["timestamp"]) == list(clean()["timestamp"][2:9])


HEAD = "timestamp,region,bytes,latency_ms,cpu,healthy\n" + "2026-03-14 10:00,NA,1,2,3,yes\n" * 5


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEAD + "2026-03-14 10:05,NA,1,2", "line 7 has 4 cells"),
        (HEAD + "\n2026-03-14 10:05,NA,1,2,3,yes,4\n" + HEAD, "line 8 has 7 cells"),
        (HEAD + '2026-03-14 10:05,NA,1,2,3,"ye', "line 7 opens a quote"),
        (HEAD + '2026-03-14 10:05,"N\nA",1,2,3,yes\nsoon,NA,1,2,3,no\n', "line 9: 'soon'"),
        (HEAD + "yesterday,NA,1,2,3,yes\n", "line 7: 'yesterday'"),
        (HEAD + "2026-03-14 10:05 CET,NA,1,2,3,yes\n", "line 7: .* is not a time"),
        (HEAD + '2026-03-14 10:05,NA,"1,234",2,3,yes\n', "line 7: '1,234'.*--decimal"),
        (HEAD.replace(",1,", ",1 MB,") + "2026-03-14 10:05,NA,1 GB,2,3,yes\n", "another unit"),
        (HEAD.replace(",2,", ",2 ms,") + "2026-03-14 10:05,NA,1,2%,3,yes\n", "use one unit"),
        (HEAD.replace("cpu", "cpu_pct"), "no column 'cpu'.*did you mean 'cpu_pct'"),
        (HEAD.replace("cpu", "bytes"), "two columns named 'bytes'"),
        ('{"cpu": 1}\n\n{"cpu": 2}\n{"cpu": ', "line 4 is not valid JSON"),
        ("", "no rows"),
        (gzip.compress(HEAD.encode())[:-12], "cut short"),
        (b"PAR1 and no more", "damaged"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(tmp_path, model, content, message):
    (tmp_path / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(amiss.AmissError, match=message):
        model.check(tmp_path / "t.csv")


def test_a_stray_word_never_makes_a_category():
    frame = clean().astype({"cpu": object})
    frame.loc[0, "cpu"] = "calibrating"
    with pytest.raises(amiss.AmissError, match="row 0: 'calibrating'"):
        amiss.fit(frame)


def test_another_encoding_is_found_and_can_be_overridden(tmp_path):
    (tmp_path / "t").write_bytes(clean().to_csv(index=False).encode("cp1252"))
    assert "São Paulo" in repr(amiss.fit(tmp_path / "t"))
    assert "Sгo Paulo" in repr(amiss.fit(tmp_path / "t", encoding="cp1251"))


def test_limits_are_refused_by_name(tmp_path, model, monkeypatch, rng):
    monkeypatch.setattr(limits, "ANY_UNPACKED", 10_000)
    monkeypatch.setattr(limits, "GROUPS", 100)
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(b"1\n" * 10**6))
    (tmp_path / "line").write_bytes(b"a" * (limits.LINE_BYTES + 1))
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.npy", bytes(10**7))
    wide = pd.DataFrame({"x": rng.random(4000), "url": [f"/page/{n // 2}" for n in range(4000)]})
    for work in (
        *(lambda name=name: model.check(tmp_path / name) for name in ("bomb.gz", "bomb.zip", "line")),
        lambda: amiss.load(tmp_path / "bomb.zip"),
        lambda: amiss.fit(wide, by="url"),
        lambda: amiss.fit(rng.random((40, limits.METRICS + 1))),
    ):
        with pytest.raises(amiss.AmissError, match="limit"):
            work()


def test_users_text_stays_text_in_a_spreadsheet_and_on_the_terminal(tmp_path, command):
    names = ["=cmd()", "+1+1", "-x", "@SUM(A1)", "\x1b[31m[bold]red", "-5"]
    frame = pd.DataFrame({"=host": np.repeat(names, 40), "-cpu": np.random.default_rng(0).normal(size=240)})
    amiss.fit(frame, by="=host").save(tmp_path / "model")
    (tmp_path / "new").write_text(json.dumps(frame.assign(**{"-cpu": -50})[::40].to_dict("records")))
    said = command("check", "model", "new", "-o", "out.csv").stdout
    header, *rows = csv.reader(io.StringIO((tmp_path / "out.csv").read_text()))
    assert [header[1], *(row[1] for row in rows)] == ["'=host", *("'" + name for name in names[:4]), *names[4:]]
    assert rows[0][3] == "'-cpu"
    assert "\\x1b[31m[bold]red" in said
