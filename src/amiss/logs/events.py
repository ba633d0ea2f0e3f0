"""The items of the kind `log`. An event has *parts*: its message, each other field, and each exception."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from amiss._utils.arrays import Floats, Ints, Objects, owners_of
from amiss.items import levels
from amiss.items.rows import Column, Rows
from amiss.logs.shapes import Shaped, shaped

FIELD = "\t"  # begins the shape of a part that is no message
MESSAGES = ("message", "msg", "log", "event")  # the names of a record's message
STAMPS = ("time", "ts", "t", "timestamp", "@timestamp")
COLUMNS = (Column("event"),)

PAIR = re.compile(r'(?<![\w.@-])([\w.@-]+)=("(?:[^"\\]|\\.)*"|\S*)')
# A first line of three pairs or more. It is for Arrow's engine alone: a value such as "a" fits both of its forms,
# and on a line that is cut short, `re` would try every combination of them.
KEY, VALUE = r"[\w.@\x{c0}-\x{10ffff}-]+", r'(?:"(?:[^"\\\n]|\\.)*"|[^\s\pZ]*)'
LOGFMT = rf"^[\w.@-]+={VALUE}(?: +{KEY}={VALUE}){{2,}} *(?:\n|$)"
EXCEPTION = re.compile(r"(?m)^(?:Caused by: )?([\w.$]+(?:Error|Exception)\b|(?:\w+\.)+[A-Z]\w+(?=:|$))")
CRASH = re.compile(rf"{FIELD}(exception=|then=(?i:.*(panic|fatal|fault|error|abort|killed|traceback)))")
# An access log's status, size and last field get names, and its referrer and browser are parameters.
ACCESS = r'(HTTP/[\d.]+") (\d{3}) (\S+)(?: "[^"]*" "[^"]*")?', r"\1 status \2 bytes \3 last_field"
# The host of a syslog line is a parameter, and glog's level is a letter before the time.
SYSLOG, GLOG = r"^(?:<\d+>)?[A-Z][a-z]{2} +\d\d? [\d:.]{8,} \S+ ", r"^([IWEF])\d{4} "


class Parts(NamedTuple):
    """Each event's come together, with its message first."""

    shapes: list[str]
    codes: Ints  # each part's shape
    starts: Ints  # event i has the parts from starts[i] to starts[i + 1],
    number_starts: Ints  # and part i these numbers
    slots: Ints
    values: Floats

    def take(self, events: Ints) -> "Parts":
        starts, parts = _ranges(self.starts, events)
        number_starts, numbers = _ranges(self.number_starts, parts)
        return Parts(self.shapes, self.codes[parts], starts, number_starts, self.slots[numbers], self.values[numbers])

    @property
    def events(self) -> Ints:
        """Of each part."""
        return owners_of(self.starts)

    @property
    def owners(self) -> Ints:
        """The part of each number."""
        return owners_of(self.number_starts)


@dataclass(slots=True, kw_only=True)
class Events(Rows):
    """As rows, each has one value: a hash by which a stream knows an event that is sent again."""

    parts: Parts
    messages: Objects

    @classmethod
    def of(
        cls, messages: Objects, written_levels: Objects | None, fields: dict[str, Objects],
        ordered: bool, seconds: Floats, clock: Floats,
    ) -> "Events":  # fmt: skip
        """`fields` hold the other cells of each record, with "" where it has none."""
        heads, others, owners = _split(messages)
        if written_levels is not None:
            codes, names = pd.factorize(written_levels)
            prefixes = pa.array([levels.BY_NUMBER.get(each, each.upper()) for each in names], pa.large_string())
            heads = pc.binary_join_element_wise(prefixes.take(codes), heads, pa.scalar(" ", pa.large_string()))
        for name, cells in fields.items():
            owners.append(present := np.flatnonzero(cells != ""))
            others += [f"{name}={cell}" for cell in cells[present]]
        parts = _parts(shaped(heads), shaped(pa.array(others, pa.large_string())), np.concatenate(owners))
        hashes = np.zeros(len(messages), np.uint64)
        for cells in (messages, *fields.values()) if ordered else ():
            hashes = hashes * np.uint64(31) + pd.util.hash_array(cells, categorize=False)
        values = (hashes >> np.uint64(12)).astype(float)[:, None]
        return cls(values, COLUMNS, ordered, seconds, clock, parts=parts, messages=messages)

    def __getitem__(self, rows: Ints | slice) -> "Events":
        rows = np.arange(len(self))[rows] if isinstance(rows, slice) else rows
        plain = self.values[rows], self.columns, self.ordered, self.seconds[rows], self.clock[rows]
        return Events(*plain, parts=self.parts.take(rows), messages=self.messages[rows])


def _split(messages: Objects) -> tuple[pa.Array, list[str], list[Ints]]:
    """Each message's first line; and the further parts that some have, with the event of each."""
    texts, others, owners = pa.array(messages, pa.large_string()), list[str](), list[int]()
    is_logfmt = np.asarray(pc.match_substring_regex(texts, LOGFMT)) if len(texts) else np.zeros(0, bool)
    if len(special := np.flatnonzero(is_logfmt | np.asarray(pc.match_substring(texts, "\n"), bool))):
        heads = messages.copy()
        for row in special.tolist():
            heads[row], _, rest = messages[row].partition("\n")
            own = [f"exception={name}" for name in dict.fromkeys(EXCEPTION.findall(rest))]
            own = own or [f"then={line}" for line in rest.split("\n") if line[:1].strip()][:1]
            if is_logfmt[row]:
                pairs = {key: value.strip('"') for key, value in PAIR.findall(heads[row]) if key not in STAMPS}
                level, message = (
                    next((pairs.pop(k) for k in keys if k in pairs), "") for keys in (levels.NAMES, MESSAGES)
                )
                heads[row], own = f"{level.upper()} {message}", [*own, *map("=".join, pairs.items())]
            others += own
            owners += [row] * len(own)
        texts = pa.array(heads, pa.large_string())
    texts = pc.replace_substring_regex(texts, f"{SYSLOG}|{GLOG}", r"\1 ", max_replacements=1)
    if pc.any(pc.match_substring(texts, "HTTP/")).as_py():
        texts = pc.replace_substring_regex(texts, *ACCESS, max_replacements=1)
        texts = pc.replace_substring_regex(texts, " last_field$", "")
    return texts, others, [np.array(owners, np.int64)]


def _parts(messages: Shaped, others: Shaped, owners: Ints) -> Parts:
    count = len(messages.codes)
    if not len(owners):
        return Parts(messages.shapes, messages.codes, np.arange(count + 1), *messages[2:])
    events = np.r_[np.arange(count), owners]
    order = np.argsort(events, kind="stable")
    number_starts, numbers = _ranges(np.r_[messages.starts, messages.starts[-1] + others.starts[1:]], order)
    return Parts(
        [*messages.shapes, *(FIELD + each for each in others.shapes)],
        np.r_[messages.codes, len(messages.shapes) + others.codes][order],
        np.r_[0, np.cumsum(np.bincount(events))],
        number_starts,
        np.r_[messages.slots, others.slots][numbers],
        np.r_[messages.values, others.values][numbers],
    )


def _ranges(starts: Ints, chosen: Ints) -> tuple[Ints, Ints]:
    """Of some of the slices that `starts` cuts: where each begins once they are joined, and their entries."""
    sizes = starts[chosen + 1] - starts[chosen]
    joined = np.concatenate([[0], np.cumsum(sizes)])
    return joined, np.arange(joined[-1]) + np.repeat(starts[chosen] - joined[:-1], sizes)
