"""Numbers reach a model in the unit that it was fitted in, or are refused."""

import io

import numpy as np
import pandas as pd
import pytest
from cases import batch_of

import amiss
from amiss.io import reading
from amiss.io.options import ReadOptions
from amiss.io.values import cells
from amiss.schema.columns import feature


def table_of(written, name="x"):
    return reading.read(
        io.StringIO(f"host;{name}\n" + "".join(f"a;{cell}\n" for cell in written)), ReadOptions(content="series")
    )


def fitted_then_read(normal, later, name="x"):
    column = feature(table_of(normal, name), name, is_category=False)
    assert column.levels is None
    return column.unit, list(cells.numbers(table_of(later, name), name, column.unit))


@pytest.mark.parametrize(
    ("small", "large", "unit", "values"),
    [
        ("980 MiB", "1.17 GiB", "MiB", [980, 1198.08]),
        ("980 kB/s", "1.19 MB/s", "kB/s", [980, 1190]),
        ("980 B", "1.50 KiB", "B", [980, 1536]),
        ("980 Kib/s", "1.50 Mib/s", "Kib/s", [980, 1536]),
        ("980 Mb/s", "1.19 Gbps", "Mb/s", [980, 1190]),
        ("980 kB", "16 Mb", "kB", [980, 2000]),
        ("980 p/s", "1.19 kp/s", "p/s", [980, 1190]),
        ("980 mW", "1.19 W", "mW", [980, 1190]),
        ("980 µs", "1.19 ms", "μs", [980, 1190]),
        ("6.5 days", "1.5 weeks", "days", [6.5, 10.5]),
        ("980,5 MiB", "1,5 GiB", "MiB", [980.5, 1536]),
        ("980 req/s", "1.19K req/s", "req/s", [980, 1190]),
        ("980 ops/s", "1.19M ops/s", "ops/s", [980, 1.19e6]),
        ("980 io/s", "1.19B io/s", "io/s", [980, 1.19e9]),
        ("980 rd/m", "1,19K rd/m", "rd/m", [980, 1190]),
        ("98.5 reqps", "1.19K reqps", "reqps", [98.5, 1190]),
        ("$980", "$1.19K", "$", [980, 1190]),
        ("980€", "1.19B€", "€", [980, 1.19e9]),
        ("980", "1.19 K", "", [980, 1190]),
        ("-980", "-1.19k", "", [-980, -1190]),
        ("980", "1.19 Mil", "", [980, 1.19e6]),
        ("1.19 Mil", "2.5 Bil", "", [1.19e6, 2.5e9]),
        ("980 k", "2.5M", "", [980e3, 2.5e6]),
    ],
)
def test_either_unit_reads_the_other(small, large, unit, values):
    for normal in ([small] * 3, [small, large, small]):
        assert fitted_then_read(normal, [small, large]) == (unit, pytest.approx(values))
        assert fitted_then_read(normal, [large] * 2) == (unit, pytest.approx([values[1]] * 2))
    usual, dip = (fitted_then_read([large] * 3, [later] * 2)[1][0] for later in (large, small))
    assert dip / usual == pytest.approx(values[0] / values[1])


@pytest.mark.parametrize(
    ("name", "cell", "value"), [("probe", "293.1 K", 293.1), ("coil_temp", "4.2 K", 4.2), ("x", "0.02 K", 0.02)]
)
def test_kelvins_stay_kelvins(name, cell, value):
    for later in (cell, value):
        assert fitted_then_read([cell] * 3, [later] * 2, name) == ("K", [value] * 2)


def test_the_name_tells_kelvins_from_thousands():
    assert fitted_then_read(["293"] * 3, ["295 K"] * 2, "Temperature") == ("", [295] * 2)
    assert fitted_then_read(["293"] * 3, ["295 K"] * 2, "attempts") == ("", [295_000] * 2)
    assert fitted_then_read(["900 K"] * 3, ["1.2 Mil", "900 K", "500"]) == ("K", [1200, 900, 0.5])


def test_the_name_gives_the_unit_of_plain_numbers():
    assert fitted_then_read(["980"] * 3, ["1.5 KiB"] * 2, "heap_bytes") == ("", [1536] * 2)
    assert fitted_then_read(["1.5 s"] * 3, ["980"] * 2, "latency_ms") == ("ms", [980] * 2)


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        ("980 MiB", "5 ms"), ("980 MiB", "5 MiB/s"), ("980 MiB", "5"), ("980 req/s", "1.2K ops/s"), ("20 °C", "68 °F"),
        ("20 °C", "293 K"), ("$5", "€5"), ("293 K", "1.2 Mil"), ("293 K", "295"),
    ],
)  # fmt: skip
def test_mixed_dimensions_are_refused(usual, odd):
    for normal in ([usual] * 3, [usual, usual, odd]):
        with pytest.raises(amiss.AmissError, match=r"line 4: .*use one unit"):
            fitted_then_read(normal, [usual, usual, odd], "temp")


@pytest.mark.parametrize("codes", [["3G", "4G", "5G"], ["1M", "3M"], ["1d", "7d"], ["info", "infra"]])
def test_codes_that_end_like_units_stay_categories(codes):
    assert feature(table_of(codes * 3), "x", is_category=False).levels is not None


def test_the_lenient_reading_makes_gaps():
    table = table_of(["980 MiB", "1.5 GiB", "busy", "5 ms", "0"])
    np.testing.assert_array_equal(cells.numbers_and_flaws(table, "x", "MiB")[0], [980, 1536, np.nan, np.nan, 0])


@pytest.fixture
def frame(rng):
    times = pd.date_range("2026-03-02", periods=200, freq="5min")
    return pd.DataFrame(
        {"time": times, "cpu": rng.normal(30, 3, 200).round(1), "wait": rng.normal(900, 50, 200).round()}
    )


def write(frame, path, unit, scale=1):
    header, *lines = frame.assign(wait=frame["wait"] / scale).to_csv(index=False).splitlines()
    path.write_text("\n".join([header, *([f"UTC,%,{unit}"] if unit else []), *lines]), "utf-8")
    return path


@pytest.mark.parametrize(
    ("unit", "scale"), [("ms", 1), ("s", 1000), ("[s]", 1000), ("Seconds", 1000), ("µs", 1e-3), ("", 1)]
)
def test_a_row_of_units_is_heeded(tmp_path, frame, either_way, unit, scale):
    model = amiss.fit(write(frame, tmp_path / "normal", "ms"))
    assert [column.unit for column in model.baselines.schema.columns] == ["%", "ms"]
    np.testing.assert_allclose(
        model.check(write(frame, tmp_path / "later", unit, scale))["score"], model.check(frame)["score"]
    )


@pytest.mark.parametrize(("fitted", "later"), [("ms", "MB"), ("psi", "bar"), ("K", "°C")])
def test_a_row_of_other_units_is_refused(tmp_path, frame, either_way, fitted, later):
    model = amiss.fit(write(frame, tmp_path / "normal", fitted))
    with pytest.raises(amiss.AmissError, match=f"later, line 3: .* is given in {later}, and so is not in {fitted}"):
        model.check(write(frame, tmp_path / "later", later))


@pytest.mark.parametrize("unit", ["ms", "K", "psi"])
def test_a_model_without_units_takes_a_row_of_them_as_it_is(tmp_path, frame, unit):
    found = batch_of(write(frame, tmp_path / "later", unit), amiss.fit(frame).baselines.schema)
    np.testing.assert_array_equal(found.items.values, frame[["cpu", "wait"]])


def test_files_with_different_rows_of_units(tmp_path, frame, read):
    write(frame[:100], tmp_path / "a", "ms")
    write(frame[100:150].rename(columns={"cpu": "CPU"}), tmp_path / "b", "s", 1000)
    write(frame[150:], tmp_path / "c", "")
    schema = amiss.fit(tmp_path).baselines.schema
    np.testing.assert_allclose(batch_of(read(tmp_path), schema).items.values, frame[["cpu", "wait"]])


def test_the_long_forms_column_of_units(frame):
    def long(unit, scale):
        melted = frame.assign(wait=frame["wait"] / scale).melt("time", var_name="metric")
        return melted.assign(unit=melted["metric"].map({"cpu": "%", "wait": unit}))

    found = batch_of(long("s", 1000), amiss.fit(long("ms", 1)).baselines.schema)
    np.testing.assert_allclose(found.items.values, frame[["cpu", "wait"]])


def test_thousands_under_a_name_like_a_temperature_and_sizes_as_kubernetes_writes_them():
    assert list(cells.numbers(table_of(["965", "1.02 K"], "temp_files"), "temp_files")) == [965, 1020]
    assert list(cells.numbers(table_of(["512Mi", "2Gi"], "x"), "x", "Mi")) == [512, 2048]
