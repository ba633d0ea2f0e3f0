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


class Prefix(NamedTuple):
    """Its groups are fields, but for `time`, `priority`, and `cut`, which marks a line that goes on in the next."""

    pattern: re.Pattern[str]
    needs_record: bool = False  # it is so plain that it counts only around lines with times or records of their own
    follows: tuple[str, ...] = ()  # it comes only within one of these

    def wraps(self, texts: Sequence[str]) -> int:
        return sum(map(bool, map(self.pattern.match, texts)))

    def peel(self, lines: Lines) -> None:
        match = self.pattern.match
        unwrapped = (None,) * self.pattern.groups
        found: list[tuple[Any, ...]] = [
            (*each.groups(), text[each.end() :]) if (each := match(text)) else (*unwrapped, text)
            for text in lines.texts
        ]
        *groups, texts = ([each[at] for each in found] for at in range(len(unwrapped) + 1))
        if texts == lines.texts:
            return
        lines.texts = texts
        own: dict[str, list[Any]] = dict(zip(self.pattern.groupindex, groups, strict=True))
        stamps = own.pop("time", None)
        lines.stamps = lines.stamps or stamps
        if priorities := own.pop("priority", None):
            lines.priorities = [each and int(each) % 8 for each in priorities]  # the rest is the facility
        is_cut = own.pop("cut", [])
        lines.fields |= own
        if any(is_cut):
            lines.join_pieces(list(map(bool, is_cut)))


class Wrapper(NamedTuple):
    """A JSON record that has the line under one key."""

    key: str
    beside: str | None = None  # a key that it always has too
    kept: dict[str, str] | None = None  # if not all its other keys are fields: these, under better names
    ends_lines: bool = False  # with a line feed, unless they are cut
    needs_record: bool = False
    follows: tuple[str, ...] = ()

    def wraps(self, texts: Sequence[str]) -> int:
        return sum(map(bool, self._records(texts)))

    def peel(self, lines: Lines) -> None:
        found = self._records(lines.texts)
        if not any(found):
            return
        held = [_text_of(each.pop(self.key)) if each else None for each in found]
        lines.texts = [text if own is None else own.rstrip("\r\n") for text, own in zip(lines.texts, held, strict=True)]
        time = records.key_among(next(filter(None, found), ()), (*records.TIMES, "__realtime_timestamp"))
        if time is not None:
            stamps = [str(each.pop(time, "")) if each else None for each in found]
            lines.stamps = lines.stamps or stamps
        if self.kept is None:
            lines.fields |= records.columns_of(found)
        else:
            lines.fields |= {name: [each and each.get(key) for each in found] for key, name in self.kept.items()}
        if priorities := lines.fields.pop("priority", None):
            lines.priorities = [int(each) % 8 if str(each).isdecimal() else None for each in priorities]
        if self.ends_lines and any(is_cut := [own is not None and not own.endswith("\n") for own in held]):
            lines.join_pieces(is_cut)

    def _records(self, texts: Sequence[str]) -> list[records.Fields | None]:
        needed = {self.key, self.beside or self.key}
        found = [each if each and needed <= each.keys() else None for each in records.decoded(texts)]
        if self.ends_lines and len(found) > 1 and not any(str(each[self.key]).endswith("\n") for each in found if each):
            return [None] * len(found)
        return found


def _text_of(value: Any) -> str:
    """journald writes a message that is not plain text as a list of bytes."""
    if isinstance(value, list) and all(isinstance(each, int) and 0 <= each < 256 for each in value):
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
            rf"^1 (?P<time>{ISO}|-) (?P<host>\S+) (?P<program>\S+) \S+ \S+ (?:-|(?:\[(?:[^\]\\]|\\.)*+\])++) ?\ufeff?"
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
