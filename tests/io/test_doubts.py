"""Input that could pass for something else is read as it was meant, or refused."""

import gzip
import io
import json

import numpy as np
import pandas as pd
import pytest
from cases import batch_of

import amiss
from amiss.io import reading
from amiss.io.options import ReadOptions
from amiss.io.source import Source
from amiss.schema.columns import ColumnChoices
from amiss.schema.infer import infer

ROWS = 120


@pytest.fixture
def frame(rng):
    return pd.DataFrame({
        "time": pd.date_range("2026-03-10", periods=ROWS, freq="30min"),
        "cpu": rng.normal(40, 3, ROWS).round(2),
        "lat": rng.integers(1100, 1300, ROWS),
    })  # fmt: skip


@pytest.fixture(scope="module")
def text_model():
    return amiss.fit([f"served request {n} in time" for n in range(60)])


def schema_of(source, **choices):
    return infer(*Source.of(source).chunks(), ColumnChoices(**choices))


def values(source, schema=None):
    table = source if schema else next(Source.of(source).chunks())
    return batch_of(table, schema or schema_of(table)).items.values


@pytest.mark.parametrize("unit", [" reqps", "rps", " io/s", " ppm", "psi", " seconds", " day", " m³/h"])
def test_any_unit_that_a_column_shares(frame, unit):
    written = frame.assign(cpu=frame["cpu"].astype(str) + unit)
    np.testing.assert_allclose(values(io.StringIO(written.to_csv())), frame[["cpu", "lat"]])
    assert values(written[:1].assign(cpu=f"41{unit}"), schema_of(written))[0, 0] == 41
    with pytest.raises(amiss.AmissError, match="'41 knots'"):
        values(written[:2].assign(cpu="41 knots"), schema_of(written))


def test_brackets_are_a_minus(frame):
    owed = frame.assign(cpu=np.resize(["(12.50)", "1,200.25", "(1,000.00)"], ROWS))
    assert list(values(owed)[:3, 0]) == [-12.5, 1200.25, -1000]


@pytest.mark.parametrize(
    "codes", [["2xx", "4xx", "5xx"], ["1st", "2nd"], ["200 OK", "200 OK", "404 Not Found"], ["info"]]
)
def test_codes_stay_categories(frame, codes):
    assert schema_of(frame.assign(code=np.resize(codes, ROWS))).columns[-1].levels is not None


@pytest.mark.parametrize(
    "form",
    ["%a %b %d %Y %H:%M:%S GMT+0000 (Coordinated Universal Time)", "%a %b %d %H:%M:%S %Y", "%a %b %d %H:%M:%S UTC %Y"],
)
def test_dates_as_javascript_and_c_write_them(frame, form):
    written = frame.assign(time=frame["time"].dt.strftime(form))
    assert list(batch_of(written, schema_of(written)).times.seconds) == [t.timestamp() for t in frame["time"]]


@pytest.mark.parametrize("form", ["%H:%M", "%H:%M:%S", "%b %d %H:%M:%S"])
def test_a_time_that_cannot_be_placed_is_refused(frame, form):
    written = frame.assign(time=frame["time"].dt.strftime(form))
    with pytest.raises(amiss.AmissError, match=r"column 'time'.*--ignore"):
        amiss.fit(written)
    assert schema_of(written, ignore="time", ordered=True).ordered


def test_the_times_of_one_day_are_seconds(frame):
    written = frame.assign(time=frame["time"].dt.strftime("%I:%M %p"))[:48]
    assert list(amiss.fit(written).check(written)["time"]) == list(1800 * np.arange(48))


def test_the_model_remembers_the_decimal_mark(frame, tmp_path):
    german = frame.assign(lat=[f"{n:,}".replace(",", ".") for n in frame["lat"]])
    amiss.fit(io.StringIO(german.to_csv(sep=";", decimal=",", index=False))).save(tmp_path / "model")
    schema = amiss.load(tmp_path / "model").baselines.schema
    for row, expected in (("40;1.200", [40, 1200]), ("40.5;1.200", [40.5, 1.2])):
        assert list(values(io.StringIO(f"time;cpu;lat\n2026-04-01 00:00;{row}\n"), schema)[0]) == expected


def test_one_column_of_decimal_commas(caplog):
    assert list(values(io.StringIO("40,38\n41,05\n39,50\n"))[:, 0]) == [40.38, 41.05, 39.5]
    unclear = "40,3\n41,7\n45,2\n"
    assert list(values(Source(io.StringIO(unclear), ReadOptions(decimal=",")))[:, 0]) == [40.3, 41.7, 45.2]
    assert values(io.StringIO(unclear)).shape == (3, 2)
    assert "--decimal ," in caplog.text


@pytest.mark.parametrize("names", [["Time", "200", "404"], ["time", "50%", "99%"], ["", "200", "404"]])
def test_numbers_can_be_names(frame, names):
    table = reading.read(io.StringIO(frame.set_axis(names, axis=1).to_csv(index=False)), ReadOptions())
    assert (list(table.frame)[1:], len(table)) == (names[1:], ROWS)


def test_the_long_form_is_aligned(frame):
    long = frame.melt("time", var_name="metric")
    is_cpu = long["metric"] == "cpu"
    late = long.assign(time=long["time"] + pd.to_timedelta(30 * is_cpu, unit="ms"))
    tagged = long.assign(mode=np.where(is_cpu, "idle", ""))
    for each in (late, tagged, long.assign(job=np.where(is_cpu, "node", "app"))):
        np.testing.assert_allclose(values(each), frame[["cpu", "lat"]])
    table = reading.read(pd.concat([tagged, tagged[is_cpu].assign(mode="user")]), ReadOptions())
    assert list(table.frame) == ["time", "cpu{mode=idle}", "cpu{mode=user}", "lat"]
    assert len(table.frame.dropna()) == len(table) == ROWS


def test_an_answer_from_prometheus(frame):
    result = [
        {
            "metric": {"__name__": name, "job": "a"},
            "values": [[t.timestamp(), str(x)] for t, x in zip(frame["time"], frame[name], strict=True)],
        }
        for name in ("cpu", "lat")
    ]
    answer = json.dumps({"status": "success", "data": {"resultType": "matrix", "result": result}})
    np.testing.assert_allclose(values(io.StringIO(answer), schema_of(frame)), frame[["cpu", "lat"]])


@pytest.mark.parametrize(
    "lines",
    [
        ["Hi, call me"],
        ["ERROR | db | down"],
        ["ERROR | db | down", "WARN | api | slow"],
        ["Hi, how are you", "Fine, thanks"],
        ["404", "500"],
        ["2024-03-01 10:00:00,123 ERROR"],
        ['{"a": 1}', "login ok"],
    ],
)
def test_a_few_lines_are_no_table_to_a_text_model(text_model, lines):
    assert list(text_model.check(io.StringIO("\n".join(lines)))["text"]) == lines


def test_a_text_model_finds_the_text_of_a_table_or_refuses_it(text_model, frame):
    assert list(text_model.check(io.StringIO("user,text\nal,hello\n"))["text"]) == ["hello"]
    for metrics in (frame, frame.assign(service="api")):
        with pytest.raises(amiss.AmissError, match="no column 'text'"):
            text_model.check(io.StringIO(metrics.to_csv(index=False)))


@pytest.mark.parametrize("at", [0, 30, 60])
def test_a_plain_line_in_a_json_log_continues_an_event_or_is_a_text(at):
    lines = [json.dumps({"ts": 1.7e9 + n, "level": "info", "msg": f"served request ok {n}"}) for n in range(60)]
    model, log = (amiss.fit(io.StringIO("\n".join(lines)), kind=kind) for kind in ("text", None))
    lines.insert(at, "Traceback (most recent call last):")
    assert list(np.flatnonzero(log.check(io.StringIO("\n".join(lines)))["alarm"])) == [max(0, at - 1)]
    for result in (model.check(io.StringIO("\n".join(lines))), amiss.scan(io.StringIO("\n".join(lines)), kind="text")):
        assert (len(result), result.iloc[at, -1], result["score"].argmax()) == (61, lines[at], at)


def test_open_files_and_single_rows(frame):
    schema, text, expected = schema_of(frame), frame.to_csv(index=False), frame[["cpu", "lat"]].to_numpy()
    for file in (io.StringIO(text), io.BytesIO(gzip.compress(text.encode()))):
        np.testing.assert_allclose(values(file), expected)
    for row in (frame.iloc[50], frame.set_index("time").iloc[50], frame.iloc[50].to_dict()):
        np.testing.assert_allclose(values(row, schema), expected[50:51])
    head, first, second, *_ = text.split("\n")
    for note in ("# note", "# note, with a comma"):
        np.testing.assert_allclose(values(io.StringIO(f"{head}\n{first}\n{note}\n{second}\n"), schema), expected[:2])


@pytest.mark.parametrize("words", [["créé", "été", "réglé"], ["Größe", "Müller"], ["£5", "µs", "°C"], ["東京", "障害"]])
@pytest.mark.parametrize("rows", [40, 400])
def test_utf_8_that_is_dense_with_accents_is_read_as_that(tmp_path, rng, words, rows):
    frame = pd.DataFrame({"name": rng.choice(words, rows), "x": rng.random(rows).round(2)})
    frame.to_csv(tmp_path / "t.csv", index=False)
    assert list(
        amiss.fit(frame, by=[], categories="name").explain(tmp_path / "t.csv").query("part == 'name'")["value"]
    ) == list(frame["name"])


def test_a_channels_unit_is_kept(tmp_path, rng):
    volts = np.sin(np.arange(500) / 3) + rng.normal(0, 0.05, 500)
    for unit, values in {"V": volts, "mV": 1000 * volts}.items():
        rows = "".join(f"{row},{value}\n" for row, value in enumerate(values))
        (tmp_path / unit).write_text(f"time,probe\ns,{unit}\n{rows}")
    model = amiss.fit(tmp_path / "V", kind="signal")
    assert list(model.check(tmp_path / "mV")["score"]) == pytest.approx(
        list(model.check(tmp_path / "V")["score"]), abs=1e-3
    )
