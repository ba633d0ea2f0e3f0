"""Whatever a parser is given, it ends with a result or an `AmissError`."""

import json

import fuzzing
import pytest
from cpu import cpu_limit

import amiss
from amiss.io import reading
from amiss.io.options import ReadOptions
from amiss.io.values import times, units
from amiss.monitor import config_file

SEEDS = range(25)


@pytest.mark.parametrize("parser", fuzzing.PARSERS)
def test_damaged_input_gives_a_result_or_a_clear_error(parser, tmp_path):
    assert fuzzing.faults(parser, SEEDS, tmp_path) == {}


def saved(folder, records):
    file = folder / "records.jsonl"
    file.write_text("\n".join(map(json.dumps, records)))
    return file


def test_a_list_among_numbers_is_refused_by_its_line(tmp_path):
    records = [{"load": at % 7} for at in range(60)]
    records[30]["load"] = [1]
    with pytest.raises(amiss.AmissError, match=r"line 31.*not a number"):
        amiss.fit(saved(tmp_path, records))


def test_edges_may_have_a_column_of_lists(tmp_path):
    records = [{"graph": at % 2, "source": at, "target": "b", "tags": ["a", at]} for at in range(4)]
    assert len(reading.read(saved(tmp_path, records), ReadOptions()).graphs) == 2


def test_an_integer_beyond_any_float_is_refused_in_a_vector(tmp_path):
    records = [{"vector": [at, 0.5, 2]} for at in range(60)]
    records[4]["vector"][0] = 10**400
    with pytest.raises(amiss.AmissError, match=r"line 5.*too large"):
        amiss.fit(saved(tmp_path, records))


def test_an_integer_beyond_any_float_is_refused_in_a_saved_query(tmp_path):
    answer = {"data": {"resultType": "vector", "result": [{"metric": {}, "value": [1772460000, 10**400]}]}}
    with pytest.raises(amiss.AmissError, match="not plain samples"):
        reading.read(saved(tmp_path, [answer]), ReadOptions())


def test_a_zip_member_without_a_name_is_passed_over(tmp_path):
    (tmp_path / "a.zip").write_bytes(fuzzing.zipped({".": "x", "a.csv": fuzzing.TEXTS["csv"]}))
    assert len(reading.read(tmp_path / "a.zip", ReadOptions())) == 12


def test_a_workbook_that_skips_billions_of_rows_is_refused(tmp_path):
    members, sheet = fuzzing.workbook(), "xl/worksheets/sheet1.xml"
    damaged = members[sheet].replace('<row r="6"', '<row r="4294967295"')
    (tmp_path / "a.xlsx").write_bytes(fuzzing.zipped(members | {sheet: damaged}))
    with cpu_limit(fuzzing.CAP), pytest.raises(amiss.AmissError, match="damaged workbook"):
        reading.read(tmp_path / "a.xlsx", ReadOptions())


def test_an_endless_unit_is_a_dimension_of_its_own():
    assert units.unit_of("s/" * 3000) == units.Unit("s/" * 3000, 1.0)


def test_an_endless_timezone_is_unknown():
    with pytest.raises(amiss.AmissError, match="unknown timezone"):
        times.zone("a/" * 1500 + "a")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("by = " + "[" * 3000, "too deeply"),
        ("interval = " + "9" * 400, "expected a duration"),
        ('state = "~no-such-user/state"', "unknown home folder"),
    ],
    ids=["brackets", "digits", "home"],
)
def test_outlandish_settings_are_refused(tmp_path, line, message):
    (tmp_path / "watch.toml").write_text(line)
    with pytest.raises(amiss.AmissError, match=message):
        config_file.load(str(tmp_path / "watch.toml"))
