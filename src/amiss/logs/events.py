"""The items of the kind `log`. An event has *parts*: its message, each other field, and each exception."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Floats, Ints, Objects, owners_of
from amiss.io.logs import prefixes
from amiss.io.logs.records import RARE_FIELDS
from amiss.io.options import Quirk
from amiss.items.rows import Column, Rows
from amiss.logs.assembly import assembled
from amiss.logs.shapes import shaped_parts

COLUMNS = (Column("event"),)

EXCEPTION = re.compile(r"(?m)^(?:Caused by: )?([\w.$]+(?:Error|Exception)\b|(?:\w+\.)+[A-Z]\w+(?=:|$))")
DIGITS = re.compile(r"\d")
# An access log's status, size and last field get names, and its referrer and browser are parameters.
ACCESS = re.compile(r'(HTTP/[\d.]+") (\d{3}) (\S+)(?: "[^"]*" "[^"]*")?')
NO_BREAK_SPACES = re.compile("[\xa0\u2007\u202f]")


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
        used, codes = np.unique(self.codes[parts], return_inverse=True)
        shapes = [self.shapes[code] for code in used.tolist()]
        return Parts(shapes, codes, starts, number_starts, self.slots[numbers], self.values[numbers])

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
    is_counted: bool = False  # already: it was pushed before, and comes again with a further line

    @classmethod
    def of(
        cls, messages: Sequence[str], written_levels: Sequence[str], fields: Mapping[str, Sequence[str]],
        seconds: Floats, clock: Floats, ordered: bool, quirks: Sequence[Quirk],
    ) -> "Events":  # fmt: skip
        """`fields` hold the other cells of each record, with "" where it has none, as do any levels."""
        heads, others = _split(messages, quirks)
        if RARE_FIELDS in fields:
            others += [(row, pair) for row, cell in enumerate(fields[RARE_FIELDS]) for pair in cell.split("\n") if pair]
            others.sort(key=itemgetter(0))
            fields = {name: cells for name, cells in fields.items() if name != RARE_FIELDS}
        fields = {name: _spelt_alike(cells) for name, cells in fields.items()}
        owners, texts = zip(*others, strict=True) if others else ((), ())
        text, text_starts, starts, hashes = assembled(heads, _spelt_alike(written_levels), fields, texts, owners)
        found = shaped_parts(text, text_starts, starts)
        parts = Parts(found.shapes, found.codes, starts, found.starts, found.slots, found.values)
        return cls(
            hashes.reshape(-1, 1), COLUMNS, ordered, seconds, clock, parts=parts, messages=np.array(messages, object)
        )

    @property
    def has_times(self) -> bool:
        return not math.isnan(self.seconds[0] if len(self.seconds) == 1 else self.seconds.sum())

    def __getitem__(self, rows: Ints | slice) -> "Events":
        rows = np.arange(len(self))[rows] if isinstance(rows, slice) else rows
        plain = self.values[rows], self.columns, self.ordered, self.seconds[rows], self.clock[rows]
        return Events(*plain, parts=self.parts.take(rows), messages=self.messages[rows])


def _split(messages: Sequence[str], quirks: Sequence[Quirk]) -> tuple[list[str], list[tuple[int, str]]]:
    """Each message's first line, made plain; and the further parts that some have, each with its event."""
    heads = _spelt_alike(messages)
    whole = "".join(heads)
    others = []
    for row in [row for row, each in enumerate(heads) if "\n" in each] if "\n" in whole else ():
        heads[row], _, rest = heads[row].partition("\n")
        others += [(row, part) for part in _parts_of_trace(rest)]
    heads = prefixes.rewritten(heads, quirks)
    if "HTTP/" in whole:
        heads = list(map(_with_access_fields, heads))
    return heads, others


def _spelt_alike(texts: Sequence[str]) -> list[str]:
    """With plain spaces, and each accent joined to its letter."""
    if "".join(texts).isascii():
        return list(texts)
    return [each if each.isascii() else NO_BREAK_SPACES.sub(" ", unicodedata.normalize("NFC", each)) for each in texts]


def _parts_of_trace(lines: str) -> list[str]:
    """The names of its exceptions, or else its first line that is not indented."""
    names = (DIGITS.sub("", each) for each in EXCEPTION.findall(lines))  # or `sqlite3.Error` would pass for an id
    exceptions = [f"exception={name}" for name in dict.fromkeys(names)]
    return exceptions or [f"then={line}" for line in lines.split("\n") if line[:1].strip()][:1]


def _with_access_fields(line: str) -> str:
    found = ACCESS.search(line)
    if found is None:
        return line
    rest = line[found.end() :]
    return f"{line[: found.start()]}{found[1]} status {found[2]} bytes {found[3]}{rest and ' last_field'}{rest}"


def _ranges(starts: Ints, chosen: Ints) -> tuple[Ints, Ints]:
    """Of some of the slices that `starts` cuts: where each begins once they are joined, and their entries."""
    sizes = starts[chosen + 1] - starts[chosen]
    joined = np.concatenate([[0], np.cumsum(sizes)])
    return joined, np.arange(joined[-1]) + np.repeat(starts[chosen] - joined[:-1], sizes)
