"""Rewrite what some prefixes have that would spoil a template. A log gets only those that `fit` found it to need."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from amiss.io.options import Quirk
from amiss.items import levels

REACH = 120  # characters of a line in which they are looked for
_LEVEL = "|".join(levels.WORDS).upper()


class Rewrite(NamedTuple):
    """A substitution. The replacement `0` makes words a number, which a template masks like the rest of the time."""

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
        re.compile(
            r"^([^\]]{0,60}\] ?)??"  # perhaps an earlier box
            r"([^\[\]]{0,60})"  # what stands before this one
            rf"\[[^\[\]]{{0,60}}?\b({_LEVEL})\b([^\[\]]{{0,80}})\]"  # the level, and the rest of its box
        ),
        r"\1\2 \3\4 ",
    ),
}
PLAINLY_BOXED = re.compile(rf"[\[:](?i:{levels.ANY}) *\]")


def quirks_of(texts: Sequence[str]) -> tuple[Quirk, ...]:
    """Name the quirks that most lines have. A level alone in its box, as in `[ERROR]`, needs no rewriting."""
    starts = [text[:REACH] for text in texts]
    quirks = [name for name, rewrite in REWRITES.items() if _is_in_most(rewrite.pattern, starts)]
    if "a boxed level" in quirks and _is_in_most(PLAINLY_BOXED, starts):
        quirks.remove("a boxed level")
    return tuple(quirks)


def _is_in_most(pattern: re.Pattern[str], texts: list[str]) -> bool:
    return sum(map(bool, map(pattern.search, texts))) > len(texts) / 2


def rewritten(texts: list[str], quirks: Sequence[Quirk]) -> list[str]:
    for name in quirks:
        pattern, replacement = REWRITES[name]
        texts = [pattern.sub(replacement, text) for text in texts]
    return texts
