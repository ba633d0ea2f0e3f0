"""Long ids keep every digit, with or without gaps."""

import csv
import io
import json

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import amiss
from amiss.io import reading
from amiss.io.options import ReadOptions
from amiss.io.values import cells
from amiss.io.write import write as write_result

ROWS = 120


@pytest.fixture(params=[1234567890123456789, 2**63 - 10**6, 2**64 - 10**9, -1234567890123456789])
def records(request, rng):
    ids = [None if row == 5 else request.param + row * row * 7919 for row in range(ROWS)]
    return [{"cpu": round(rng.normal(30, 3), 2), "trace_id": each} for each in ids]


def digits(records):
    return [str(record["trace_id"] or "") for record in records]


def spelt(column):
    codes, spellings = cells.words(column)
    return [spellings[code] for code in codes]


def arrow(records):
    ids = [record["trace_id"] for record in records]
    kind = pa.uint64() if max(each or 0 for each in ids) >= 2**63 else pa.int64()
    return pa.table({"cpu": [record["cpu"] for record in records], "trace_id": pa.array(ids, kind)})


def as_csv(records, path, gap=""):
    path.write_text("cpu,trace_id\n" + "".join(f"{each['cpu']},{each['trace_id'] or gap}\n" for each in records))


def as_json(records, path):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def as_parquet(records, path):
    pq.write_table(arrow(records), path)


def as_workbook(records, path):
    with path.open("wb") as file:
        pd.DataFrame(records).assign(trace_id=digits(records)).to_excel(file, index=False, engine="openpyxl")


@pytest.mark.parametrize("write", [as_csv, lambda *given: as_csv(*given, gap="NA"), as_json, as_parquet, as_workbook])
@pytest.mark.parametrize("cuts", [[], [5, 6, 10]])
def test_in_files(tmp_path, records, read, write, cuts):
    for number, (start, end) in enumerate(zip([0, *cuts], [*cuts, ROWS], strict=True)):
        write(records[start:end], tmp_path / str(number))
    found = spelt(read(tmp_path).frame["trace_id"])
    assert [each.replace("NA", "") for each in found] == digits(records)


def test_in_memory(records):
    table = arrow(records)
    for source in (table, pl.from_arrow(table), pl.from_arrow(table).lazy(), records, table.to_pydict()):
        assert spelt(reading.read(source, ReadOptions()).frame["trace_id"]) == digits(records)


def test_in_nested_records(tmp_path, records, read):
    as_json([{"span": record} for record in records], tmp_path / "json")
    pq.write_table(pa.table({"span": arrow(records).to_struct_array()}), tmp_path / "parquet")
    for name in ("json", "parquet"):
        assert spelt(read(tmp_path / name).frame["span.trace_id"]) == digits(records)


def test_in_a_log_with_a_plain_line(records):
    lines = [json.dumps({"msg": "served a page", "trace_id": each["trace_id"]}) for each in records]
    lines[5] = "Traceback (most recent call last):"
    assert spelt(reading.read(io.StringIO("\n".join(lines)), ReadOptions(content="lines")).frame["trace_id"]) == digits(
        records
    )


@pytest.mark.parametrize("write", [as_csv, as_json])
def test_signed_beside_unsigned(tmp_path, read, write):
    records = [{"cpu": 1.5, "trace_id": each} for each in (-(2**62) - 1, None, 2**63 + 1)]
    write(records, tmp_path / "one")
    (tmp_path / "two").mkdir()
    write(records[:2], tmp_path / "two" / "a")
    write(records[2:], tmp_path / "two" / "b")
    for name in ("one", "two"):
        assert spelt(read(tmp_path / name).frame["trace_id"]) == digits(records)


@pytest.mark.parametrize("write", [as_csv, as_json, as_parquet])
def test_a_result_gives_them_back(tmp_path, records, either_way, write):
    write(records, tmp_path / "rows")
    model = amiss.fit(records)
    assert spelt(model.check(tmp_path / "rows")["trace_id"]) == digits(records)
    model.check_into(tmp_path / "rows", tmp_path / "r.csv")
    assert [row["trace_id"] for row in csv.DictReader(io.StringIO((tmp_path / "r.csv").read_text()))] == digits(records)


def test_a_gap_among_objects_stays_a_gap_in_parquet(tmp_path):
    ids = pd.Series([str(2**64), None, float("nan"), 7], dtype=object)
    write_result(pd.DataFrame({"trace_id": ids}), tmp_path / "r.parquet")
    assert pq.read_table(tmp_path / "r.parquet")["trace_id"].to_pylist() == [str(2**64), None, None, "7"]
