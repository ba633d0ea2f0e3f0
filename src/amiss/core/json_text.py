"""Decode JSON with msgspec, and also the NaN and Infinity that Python's `json` writes."""

import math
import re
from typing import Any

import msgspec

from amiss.errors import AmissError

# msgspec takes only standard JSON, so each constant is rewritten as a number that `_float` turns back into it.
NAN = "0e999"
STAND_INS = {"NaN": f" {NAN} ", "Infinity": "1e999 "}
CONTROL_ESCAPES = {code: f"\\u{code:04x}" for code in range(0x20)}
NON_STANDARD = re.compile(
    r'(?:[^"NI]++|"(?:[^"\\\x00-\x1f]++|\\.)*+")++'  # a run of standard JSON, which is skipped in one match
    r'|(NaN|Infinity|"(?:[^"\\\n]++|\\.)*+"?)'  # a constant, or a string with a raw tab or other control character
)


def _float(digits: str) -> float:
    return math.nan if digits == NAN else float(digits)


PLAIN = msgspec.json.Decoder()  # far quicker, and enough for most lines
DECODER = msgspec.json.Decoder(float_hook=_float)  # reads the stand-ins too
SPLITTER = msgspec.json.Decoder(msgspec.Raw)  # only finds where each document ends


def decode(text: str) -> Any:
    """Decode one document. Raises `ValueError` if the text is anything else."""
    try:
        return DECODER.decode(_standardised(text))
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None


def decode_record(line: str) -> dict[str, Any] | None:
    """The object on one line of JSON Lines, or None if the line holds anything else."""
    if line[:1] != "{" and not line.lstrip().startswith("{"):
        return None
    try:
        record: dict[str, Any] = PLAIN.decode(line)
    except (ValueError, RecursionError):
        try:
            record = decode(line)
        except ValueError:
            return None
    return record


def decode_all(text: str, name: str, first_line: int = 1) -> tuple[list[Any], list[int]]:
    """Decode documents that follow each other, as in JSON Lines. Returns them, and the line on which each starts."""
    data = _standardised(text).encode()
    documents = []
    lines = []
    line = first_line
    previous_start = 0
    previous_end = 0
    try:
        for raw in map(bytes, SPLITTER.decode_lines(data)):
            start = data.index(raw, previous_end)
            line += data.count(b"\n", previous_start, start)
            previous_start = start
            previous_end = start + len(raw)
            documents.append(DECODER.decode(raw))
            lines.append(line)
    except (msgspec.DecodeError, RecursionError) as error:
        raise AmissError(
            f"{name}, line {first_line + _lines_before_error(data, error)} is not valid JSON; remove any comment, "
            "code fence or trailing comma there, or the whole line if it was cut short"
        ) from error
    return documents, lines


def _standardised(text: str) -> str:
    """Standard JSON on the same lines: stand-ins for the constants, and control characters in strings escaped."""

    def replacement(match: re.Match[str]) -> str:
        if not match[1]:
            return match[0]
        return STAND_INS.get(match[1]) or match[1].translate(CONTROL_ESCAPES)

    return NON_STANDARD.sub(replacement, text)


def _lines_before_error(data: bytes, error: Exception) -> int:
    """Locate an error of msgspec, which gives a byte offset in its message or, for truncated input, none."""
    lines = [(at, line) for at, line in enumerate(data.decode().split("\n")) if line.strip()]
    if data.lstrip().startswith(b"{") and any(decode_record(line) for _, line in lines[:2]):
        # In JSON Lines, a line that was cut between two tokens fails only on a later line.
        return next((at for at, line in lines if decode_record(line) is None), lines[-1][0])
    offset = re.search(r"\(byte (\d+)\)", str(error))
    before = data[: int(offset[1])] if offset else data.rstrip()
    if "trailing comma" in str(error):  # msgspec points at the bracket after it.
        before = before.rstrip()
    return before.count(b"\n")
