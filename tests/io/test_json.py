"""JSON: what is read beyond the standard, and the line that an error names."""

import io
import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

import amiss
from amiss.core import json_text
from amiss.io import reading
from amiss.io.options import ReadOptions

TEXTS = st.text() | st.sampled_from(["NaN", 'a "Infinity" \\', "0e999"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXTS,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXTS, inner, max_size=4),
    max_leaves=10,
)


@given(st.lists(VALUES, max_size=5), st.sampled_from([None, 2, "\t"]), st.booleans())
def test_whatever_python_writes_is_read_back_with_its_line(documents, indent, ensure_ascii):
    parts = [json.dumps(each, indent=indent, ensure_ascii=ensure_ascii) + "\n\n" for each in documents]
    decoded, lines = json_text.decode_all("".join(parts), "t", 7)
    assert repr(decoded) == repr(documents)
    assert lines == [7 + "".join(parts[:at]).count("\n") for at in range(len(parts))]


def test_documents_may_share_a_line_and_strings_may_hold_raw_tabs():
    assert json_text.decode_all('{"a": "x\ty"}{"a": 1e999}', "t") == ([{"a": "x\ty"}, {"a": math.inf}], [1, 1])


def test_nan_is_a_gap_and_a_later_error_names_its_line(read, tmp_path):
    (tmp_path / "t").write_text(text := '{"a": NaN, "b": -Infinity}\n' + '{"a": 1.5, "b": 2}\n' * 200)
    first = read(tmp_path / "t").frame.iloc[0]
    assert math.isnan(first["a"]) and first["b"] == -math.inf
    (tmp_path / "t").write_text(text + '{"a": 1,}\n')
    with pytest.raises(amiss.AmissError, match="line 202 is not valid JSON"):
        read(tmp_path / "t")


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ('// export\n{"a": 1}\n{"a": 2}\n', 1),
        ('{"a": 1}\n# note\n{"a": 2}\n', 2),
        ('```json\n[{"a": 1}]\n```\n', 1),
        ('{"a": 1}\n{"a": 2,}\n', 2),
        ('{"a": 1},\n{"a": 2},\n{"a": 3}\n', 1),
        ('[\n {"é": NaN},\n {"é": 2},\n\n]\n', 3),
        ('[\n // first\n {"a": 1}\n]\n', 2),
        ('{"rows": [\n {"a": 1},\n {"a": 2 3},\n {"a": 4}\n]}\n', 3),
        ('[\n {"a": 1},\n {"a":\n\n', 3),
    ],
)
@pytest.mark.parametrize("kind", [None, "text"])
def test_what_is_not_json_is_refused_at_its_line(text, line, kind):
    with pytest.raises(amiss.AmissError, match=f"line {line} is not valid JSON; remove any comment"):
        amiss.fit(io.StringIO(text), kind=kind)


@pytest.mark.parametrize(
    "bad", ['{"a":', '{"a": "x', '{"a": "\\ud800 half"}', '{"a": -NaN}', '{"a": ' + "[" * 9999], ids=range(5)
)
@pytest.mark.parametrize("line", [1, 3])
def test_a_broken_line_among_whole_ones_is_named(bad, line):
    with pytest.raises(amiss.AmissError, match=f"line {line} is not valid JSON"):
        json_text.decode_all('{"a": 1}\n' * (line - 1) + bad + '\n{"a": 1}' * 3, "t")
    assert json_text.decode_record(bad) is None


def test_keys_that_differ_in_case_share_a_column_unless_one_record_has_both():
    text = '{"t": 1, "T": 20.5, "cpu": 3}\n{"t": 2, "T": 21.5, "CPU": 4}\n'
    frame = reading.read(io.StringIO(text), ReadOptions()).frame
    assert frame.to_dict("list") == {"t": [1, 2], "T": [20.5, 21.5], "cpu": [3, 4]}
