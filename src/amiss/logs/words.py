"""Split a shape into words, and say what a word suggests. The learners of parameters share these."""

import re
from collections.abc import Collection, Hashable, Iterable
from typing import NamedTuple, TypeVar

from amiss.items import levels
from amiss.logs.shapes import DELIMITERS

STAR = "*"
# `split` gives a shape's *pieces*: its words at the even positions, and what separates them at the odd ones.
SEPARATOR = re.compile(rf"([\s:{re.escape(DELIMITERS)}]+)")

# Numbers of distinct values at one position of a shape.
FEW = 3  # may be states, such as `paid` and `sent`
MANY = 10  # are a parameter's if there is some other sign of it
PLENTY = 30  # are a parameter's even if they all came early
MIN_LATECOMERS = 2  # values that first came in the second half show that new ones keep coming

NOUN = re.compile(r"(?i:user(name)?|host(name)?|name|account|client|file|table|queue|topic)")
NAMING = re.compile(rf"{NOUN.pattern}|for|from|by|as|of|to|on")  # words that a name tends to follow
TROUBLE = re.compile(  # words that are never taken for parameters, since a star would hide them
    rf"(?i)(?:{levels.ANY})|\w*(?:error|exception)|fail\w*|denied|refused|declined|rejected|time(?:d|out)|abort\w*|lost"
    r"|killed|crash\w*|corrupt\w*|invalid|missing|unavailable|unreachable|expired|down|null|none|not"
)

Key = TypeVar("Key", bound=Hashable)


class Seen(NamedTuple):
    """How often, and when, training showed a shape or a word."""

    events: int
    first: int  # the position of its first event
    last: int  # and of its last

    def joined(self, other: "Seen") -> "Seen":
        return Seen(self.events + other.events, min(self.first, other.first), max(self.last, other.last))


def words_of(template: str) -> list[str]:
    """The words of a template, without its stars."""
    return [word for word in SEPARATOR.split(template)[::2] if word and word != STAR]


def join_equal(pairs: Iterable[tuple[Key, Seen]]) -> dict[Key, Seen]:
    """Join what was seen of equal keys."""
    joined: dict[Key, Seen] = {}
    for key, seen in pairs:
        joined[key] = joined[key].joined(seen) if key in joined else seen
    return joined


def count_events(values: Iterable[Seen]) -> int:
    return sum(seen.events for seen in values)


def count_latecomers(values: Collection[Seen]) -> int:
    """How many values first came in the second half of the time that they span together."""
    start = min(seen.first for seen in values)
    end = max(seen.last for seen in values)
    return sum(seen.first > (start + end) / 2 for seen in values)
