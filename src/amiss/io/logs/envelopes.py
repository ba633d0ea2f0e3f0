"""What platforms wrap a program's lines in. Any may hold any other, and a line without one is left as it is."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from amiss.io.logs import records
from amiss.io.logs.lines import Lines
from amiss.items import levels

ISO = r"\d{4}-\d\d-\d\dT[\d:.]{8,18}(?:Z|[+-]\d\d:?\d\d)"
TAG = r"(?P<program>[^\s:\[]{1,64})(?:\[\d+\])?:(?: |$)"
HOST = "host"
SEVERITY_COUNT = 8  # syslog's priority is its facility times this, plus the severity


class Prefix(NamedTuple):
    """An envelope that is a pattern at the start of a line.

    Its groups become fields, but for `time`, `priority`, and `cut`, which marks a line that goes on in the next.
    """

    pattern: re.Pattern[str]
    needs_record: bool = False  # it is so plain that it counts only around lines with times or records of their own
    follows: tuple[str, ...] = ()  # it comes only within one of these

    def count_wrapped(self, texts: Sequence[str]) -> int:
        return sum(map(bool, map(self.pattern.match, texts)))

    def peel(self, lines: Lines) -> None:
        no_groups = (None,) * self.pattern.groups
        matches = map(self.pattern.match, lines.texts)
        rows: list[tuple[Any, ...]] = [
            (*match.groups(), text[match.end() :]) if match else (*no_groups, text)
            for match, text in zip(matches, lines.texts, strict=True)
        ]
        *groups, texts = ([row[at] for row in rows] for at in range(self.pattern.groups + 1))
        if texts == lines.texts:
            return
        lines.texts = texts
        fields: dict[str, list[Any]] = {name: groups[number - 1] for name, number in self.pattern.groupindex.items()}
        stamps = fields.pop("time", None)
        priorities = fields.pop("priority", None)
        is_cut = fields.pop("cut", [])
        lines.stamps = lines.stamps or stamps
        if priorities:
            lines.priorities = [number and int(number) % SEVERITY_COUNT for number in priorities]
        lines.fields |= fields
        if any(is_cut):
            lines.join_pieces(list(map(bool, is_cut)))


class Wrapper(NamedTuple):
    """An envelope that is a JSON record with the line under one key. Its last two fields are as in `Prefix`."""

    key: str
    beside: str | None = None  # a key that it always has too
    kept: dict[str, str] | None = None  # if not all its other keys are fields: these, under better names
    ends_lines: bool = False  # with a line feed, unless they are cut
    needs_record: bool = False
    follows: tuple[str, ...] = ()

    def count_wrapped(self, texts: Sequence[str]) -> int:
        return sum(map(bool, self._records(texts)))

    def peel(self, lines: Lines) -> None:
        wrappers = self._records(lines.texts)
        if not any(wrappers):
            return
        inner = [_text_of(record.pop(self.key)) if record else None for record in wrappers]
        lines.texts = [old if new is None else new.rstrip("\r\n") for old, new in zip(lines.texts, inner, strict=True)]
        time = records.key_among(next(filter(None, wrappers), ()), (*records.TIMES, "__realtime_timestamp"))
        if time is not None:
            stamps = [str(record.pop(time, "")) if record else None for record in wrappers]
            lines.stamps = lines.stamps or stamps
        if self.kept is None:
            lines.fields |= records.columns_of(wrappers)
        else:
            for key, name in self.kept.items():
                lines.fields[name] = [record and record.get(key) for record in wrappers]
        numbers = lines.fields.pop("priority", None)
        if numbers:
            lines.priorities = [int(number) % SEVERITY_COUNT if str(number).isdecimal() else None for number in numbers]
        if self.ends_lines:
            is_cut = [text is not None and not text.endswith("\n") for text in inner]
            if any(is_cut):
                lines.join_pieces(is_cut)

    def _records(self, texts: Sequence[str]) -> list[records.Fields | None]:
        """Decode the lines that have this envelope, and give None for the others."""
        needed = {self.key, self.beside or self.key}
        wrappers = [record if record and needed <= record.keys() else None for record in records.decoded(texts)]
        if self.ends_lines and len(wrappers) > 1:
            has_line_end = any(str(record[self.key]).endswith("\n") for record in wrappers if record)
            if not has_line_end:  # a shipper has rewritten them
                return [None] * len(wrappers)
        return wrappers


def _text_of(value: Any) -> str:
    """journald writes a message that is not plain text as a list of bytes."""
    if isinstance(value, list) and all(isinstance(byte, int) and 0 <= byte < 256 for byte in value):
        return bytes(value).decode(errors="replace")
    return "" if value is None else str(value)


JOURNAL = {"PRIORITY": "priority", "_HOSTNAME": HOST, "SYSLOG_IDENTIFIER": "program"}

# A model stores these names. They are tried in this order.
ENVELOPES: dict[str, Prefix | Wrapper] = {
    "CRI": Prefix(re.compile(rf"^(?P<time>{ISO}) (?P<stream>stdout|stderr) (?:F|(?P<cut>P))(?: |$)")),
    "Docker": Wrapper("log", beside="stream", ends_lines=True),
    "journald": Wrapper("MESSAGE", beside="__REALTIME_TIMESTAMP", kept=JOURNAL),
    "a priority": Prefix(re.compile(r"^<(?P<priority>[0-9]{1,3})>")),
    "RFC 5424": Prefix(
        re.compile(
            rf"^1 (?P<time>{ISO}|-) (?P<host>\S+) (?P<program>\S+) "
            r"\S+ \S+ "  # the ids of the process and of the message
            r"(?:-|(?:\[(?:[^\]\\]|\\.)*+\])++)"  # structured data, in brackets
            r" ?\ufeff?"
        )
    ),
    "syslog": Prefix(re.compile(r"^(?:<[0-9]+>)?(?P<time>[A-Z][a-z]{2} +\d\d? \d\d:[\d:.]{5,15}) (?P<host>\S+) ")),
    "rsyslog": Prefix(re.compile(rf"^(?P<time>{ISO}) (?!(?i:{'|'.join(levels.WORDS)}) )(?P<host>[\w.-]+) {TAG}")),
    "a program's tag": Prefix(re.compile(f"^{TAG}"), follows=("syslog",)),
    "a source's name": Prefix(re.compile(r"^(?:[\w.-]{1,64} {1,64}\||\[pod/[^\s\]]+\]) "), needs_record=True),
    "a time": Prefix(re.compile(rf"^(?P<time>{ISO})(?: |$)"), needs_record=True),
    "a shipper's `log`": Wrapper("log", needs_record=True),
    "a shipper's `message`": Wrapper("message", needs_record=True),
}
