"""From bytes to text whose lines end in a line feed."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, TextIO

from charset_normalizer import from_bytes

from amiss import limits
from amiss.errors import AmissError

ENCODINGS = ["ascii", "utf_8", "utf_16", "cp1252", "cp932", "gb18030"]  # with more to choose from, £ is read as Ł
BYTE_ORDER_MARK = "\ufeff"


def encoding_of(sample: bytes, name: str) -> str:
    """The encoding of a file, given all of it or its first lines. ASCII is UTF-8 with no other letter yet."""
    # Without preemptive_behaviour, a log that quotes `charset=windows-1252` is not taken at its word.
    if (found := from_bytes(sample, cp_isolation=ENCODINGS, preemptive_behaviour=False).best()) is None:
        raise AmissError(f"{name} is in no format or encoding that amiss knows; if it is text, give its --encoding")
    return "utf_8" if found.encoding == "ascii" else found.encoding


@contextmanager
def as_text(file: BinaryIO, name: str, encoding: str) -> Iterator[TextIO]:
    try:
        with io.TextIOWrapper(file, encoding) as text:
            yield text
    except UnicodeError as error:
        raise AmissError(f"{name} is not all {encoding} text; give its --encoding, such as cp1252") from error


def whole_text(content: bytes | str, name: str, encoding: str | None) -> str:
    if isinstance(content, str):
        text = io.StringIO(content, newline=None).read()
    else:
        with as_text(io.BytesIO(content), name, encoding or encoding_of(content, name)) as file:
            text = file.read()
    check_line_lengths(text, name)
    return text.removeprefix(BYTE_ORDER_MARK)


def check_line_lengths(text: str, name: str, first_line: int = 1) -> None:
    at = 0
    while len(text) - at > limits.LINE_BYTES:
        if (end := text.rfind("\n", at, at + limits.LINE_BYTES)) < 0:
            line = first_line + text.count("\n", 0, at)
            raise AmissError(f"{name}, line {line} is over the limit of {limits.LINE_BYTES >> 20} MB; split it")
        at = end + 1
