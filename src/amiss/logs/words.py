"""The words of a shape, and what some of them suggest."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from amiss.items import levels
from amiss.logs.shapes import DELIMITERS

STAR = "*"
SEPARATOR = re.compile(rf"([\s:{re.escape(DELIMITERS)}]+)")
FEW, MANY = 3, 10  # distinct words at one place
NOUN = re.compile(r"(?i:user(name)?|host(name)?|name|account|client|file|table|queue|topic)")
NAMING = re.compile(rf"{NOUN.pattern}|for|from|by|as|of|to|on")
TROUBLE = re.compile(
    rf"(?i)(?:{levels.ANY})|\w*(?:error|exception)|fail\w*|denied|refused|declined|rejected|time(?:d|out)|abort\w*|lost"
    r"|killed|crash\w*|corrupt\w*|invalid|missing|unavailable|unreachable|expired|down|null|none|not"
)


class Seen(NamedTuple):
    """Of a shape in training."""

    events: int
    first: int  # the positions of its first event and of its last
    last: int

    def joined(self, other: "Seen") -> "Seen":
        return Seen(self.events + other.events, min(self.first, other.first), max(self.last, other.last))


def words_of(template: str) -> list[str]:
    return [word for word in SEPARATOR.split(template)[::2] if word and word != STAR]


def late_among(seen: Sequence[Seen]) -> int:
    """How many first came in the second half of the time that they span together."""
    middle = (min(each.first for each in seen) + max(each.last for each in seen)) / 2
    return sum(each.first > middle for each in seen)
