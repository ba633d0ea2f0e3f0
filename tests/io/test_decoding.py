"""Bytes become the text that was written, or an error that names the way out."""

import io

import pytest

import amiss
from amiss.io import decoding, reading
from amiss.io.options import ReadOptions
from amiss.io.source import Source

LINES = [f"served page {n} with the header charset=windows-1252" for n in range(100)]


@pytest.mark.parametrize("last", ["the end", "the café in 東京 is closed"])
def test_ascii_that_goes_on_as_utf8(tmp_path, read, caplog, monkeypatch, last):
    calls, detect = [], decoding.from_bytes
    monkeypatch.setattr(decoding, "from_bytes", lambda data, **how: calls.append(data) or detect(data, **how))
    (tmp_path / "log").write_bytes("\n".join([*LINES, last]).encode())
    assert list(read(tmp_path / "log", "text").frame["text"]) == [*LINES, last]
    assert (len(calls), caplog.messages) == (1, [])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_encodings_and_line_endings(tmp_path, read, encoding, ending):
    lines = [f"the café has served order {n} to the table" for n in range(100)]
    (tmp_path / "log").write_bytes(ending.join(lines).encode(encoding))
    for given in (None, encoding.removesuffix("-sig")):
        table = read(Source.of(tmp_path / "log", {"encoding": given}), "text")
        assert (list(table.frame["text"]), list(table.lines)) == (lines, list(range(1, 101)))
    assert list(reading.read(io.StringIO(ending.join(lines), newline=""), ReadOptions()).frame["text"]) == lines


def test_bytes_that_do_not_decode_are_refused(tmp_path, read):
    (tmp_path / "log").write_bytes("\n".join(LINES * 5).encode() + b"\nan order \x81\x7f\xff")
    for given in (None, "utf-8"):
        with pytest.raises(amiss.AmissError, match=r"log is .*--encoding"):
            read(Source.of(tmp_path / "log", {"encoding": given}), "text")
