"""Rewrite what some prefixes have that would spoil a template. A log gets only those that `fit` found it to need."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from amiss.io.options import Quirk
from amiss.items import levels

REACH = 120  # characters of a line in which they are looked for
_LEVEL = "|".join(levels.WORDS).upper()


class Rewrite(NamedTuple):
    pattern: re.Pattern[str]
    replacement: str


REWRITES: dict[Quirk, Rewrite] = {
    "words after the clock": Rewrite(
        re.compile(
            r":\d\d(?:[.,]\d{1,9})?\s?(?:[AaPp][Mm]|[A-Z][SD]T|A[ECW][SD]T|NZ[SD]T|[CEW]ES?T|UTC|GMT|MSK|HKT|SGT)\b"
        ),
        "0",
    ),
    "long names in the date": Rewrite(
        re.compile(
            r"\b(?:[A-Z][a-z]{2,5}day|January|February|March|April|June|July|August|Sept|October|[A-Z][a-z]{2,3}ember)"
            r"\b(?=,? (?:\d|[A-Z][a-z]{2,8} \d))"
        ),
        "0",
    ),
    "a boxed level": Rewrite(  # as in `[09:10:11 ERR]`, which would else pass for a thread's name
        re.compile(rf"^([^\]]{{0,60}}\] ?)??([^\[\]]{{0,60}})\[[^\[\]]{{0,60}}?\b({_LEVEL})\b([^\[\]]{{0,80}})\]"),
        r"\1\2 \3\4 ",
    ),
}
PLAINLY_BOXED = re.compile(rf"[\[:](?i:{levels.ANY}) *\]")


def quirks_of(texts: Sequence[str]) -> tuple[Quirk, ...]:
    """Those that most lines have."""
    starts = [each[:REACH] for each in texts]
    found = [name for name, own in REWRITES.items() if sum(map(bool, map(own.pattern.search, starts))) > len(texts) / 2]
    is_plain = sum(map(bool, map(PLAINLY_BOXED.search, starts))) > len(texts) / 2
    return tuple(name for name in found if not (is_plain and name == "a boxed level"))


def rewritten(texts: list[str], quirks: Sequence[Quirk]) -> list[str]:
    for name in quirks:
        pattern, replacement = REWRITES[name]
        texts = [pattern.sub(replacement, each) for each in texts]
    return texts
