"""Which lines of a file are rows, and which folders are columns."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import amiss
from amiss.io import reading
from amiss.io.source import Source


@pytest.fixture
def frame(rng):
    return pd.DataFrame(rng.normal(50, 3, (300, 2)).round(2), columns=["cpu", "latency"])


@pytest.mark.parametrize(
    "write",
    [
        lambda frame, path: frame.to_parquet(path),
        lambda frame, path: frame.to_json(path, orient="records", lines=True),
        lambda frame, path: frame.to_csv(path, index=False, na_rep="NA"),
        lambda frame, path: frame.to_csv(path, index=False, na_rep="NaN"),
        lambda frame, path: frame.to_csv(path),
    ],
)
def test_a_row_of_gaps_keeps_its_place(tmp_path, frame, write, read):
    model = amiss.fit(frame)
    frame.loc[[5, 250, 299]] = np.nan
    write(frame, tmp_path / "t")
    np.testing.assert_array_equal(read(tmp_path / "t").frame, frame)
    pd.testing.assert_frame_equal(model.check(tmp_path / "t"), model.check(frame))


@pytest.mark.parametrize("empty", [",", " , ", '"",""'])
@pytest.mark.parametrize("blank_line", ["", "\n"])
def test_a_spreadsheets_empty_row_is_no_row(tmp_path, frame, read, caplog, empty, blank_line):
    lines = frame.to_csv(index=False).splitlines()
    (tmp_path / "t").write_text("\n".join([*lines[:9], empty, *lines[9:], blank_line + empty, empty]))
    np.testing.assert_array_equal(read(tmp_path / "t").frame, frame)
    assert caplog.messages == [f"Left out 1 empty row of {tmp_path / 't'}, from line 10."]


@pytest.mark.parametrize(
    "write", [pd.DataFrame.to_parquet, lambda frame, path: frame.to_json(path, orient="records", lines=True)]
)
def test_records_have_no_totals_and_no_repeated_header(tmp_path, read, write):
    words = pd.DataFrame({"step": ["load", "step", "total"], "state": ["5", "state", "7"]})
    write(words, tmp_path / "t")
    assert read(tmp_path / "t").frame.to_dict("list") == words.to_dict("list")


def test_only_the_files_last_row_can_hold_totals(tmp_path, read):
    for at in range(95, 115):  # one of these ends the first piece
        names = ["Total" if row == at else "abcde" for row in range(300)]
        (tmp_path / "t").write_text("name,count\n" + "".join(f"{name},123\n" for name in names) + "Sum,36900\n")
        assert list(read(tmp_path / "t").frame["name"]) == names


def test_a_saved_index_is_no_column(tmp_path, frame, read):
    table = pa.Table.from_pandas(frame.sample(frac=1, random_state=0))
    for each in (table, table.replace_schema_metadata()):
        pq.write_table(each, tmp_path / "t")
        assert list(read(tmp_path / "t").frame) == ["cpu", "latency"]


@pytest.mark.parametrize(
    ("given", "added"),
    [
        ("run=1/service=api/rows", {}),
        ("run=1/service=api", {}),
        ("run=1/service=api/r*", {}),
        ("run=1", {"service": "api"}),
        ("run=1/*/rows", {"service": "api"}),
        ("run=1/**/rows", {"service": "api"}),
        ("run=*/service=api/rows", {"run": "1", "service": "api"}),
        (".", {"run": "1", "service": "api"}),
    ],
)
@pytest.mark.parametrize("write", [pd.DataFrame.to_csv, pd.DataFrame.to_parquet])
def test_only_folders_below_the_given_one_are_columns(tmp_path, monkeypatch, frame, read, write, given, added):
    (folder := tmp_path / "year=2026" / "run=1" / "service=api").mkdir(parents=True)
    write(frame, folder / "rows")
    monkeypatch.chdir(tmp_path / "year=2026")
    for place in (given, tmp_path / "year=2026" / given):
        assert read(place).frame.to_dict("list") == frame.assign(**added).to_dict("list")


def test_a_part_keeps_its_partitions_when_its_path_is_resolved(tmp_path, frame):
    (tmp_path / "disk=2").mkdir()
    frame.to_csv(tmp_path / "disk=2" / "rows")
    (tmp_path / "data" / "service=api").mkdir(parents=True)
    (tmp_path / "data" / "service=api" / "rows").symlink_to(tmp_path / "disk=2" / "rows")
    source = Source(tmp_path / "data").split()
    [table] = source.chunks(replace(source.partitions[0], path=source.partitions[0].path.resolve()))
    assert list(table.frame) == ["cpu", "latency", "service"]


@pytest.mark.parametrize("error", [MemoryError, pa.ArrowMemoryError])
def test_running_out_of_memory_is_not_the_files_fault(error):
    with pytest.raises(MemoryError), reading.blamed_on("rows.parquet"):
        raise error("malloc failed")


def test_columns_that_differ_in_case_alone_stay_apart_across_files(tmp_path, read):
    (tmp_path / "a.csv").write_text("v,V,cpu\n1.5,10.5,3\n2.5,20.5,4\n")
    (tmp_path / "b.csv").write_text("V,v,CPU\n30.5,3.5,5\n40.5,4.5,6\n")
    expected = {"v": [1.5, 2.5, 3.5, 4.5], "V": [10.5, 20.5, 30.5, 40.5], "cpu": [3, 4, 5, 6]}
    assert read(tmp_path).frame.to_dict("list") == expected


def test_a_folder_gives_the_value_that_arrow_escaped_in_its_name(tmp_path, frame, read):
    pq.write_to_dataset(pa.Table.from_pandas(frame.assign(route="GET /pay")), tmp_path, ["route"])
    assert set(read(tmp_path).frame["route"]) == {"GET /pay"}
