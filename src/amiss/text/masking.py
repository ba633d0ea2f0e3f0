"""Tidy text; and in a log, mask the ids, times and addresses that would make every later line new."""

import hashlib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Annotated, Self

import numpy as np

from amiss.core.arrays import Ints
from amiss.core.storage.records import Record, Shape

LONGEST = 20_000  # characters that are read of a text: a long article. It keeps the count of a term within 16 bits.
LOG_SHARE = 0.75  # texts are taken for a log if more than this share of the distinct ones hold a digit
OPENING = 100  # characters in which that digit must be, since any long text has one somewhere
MAX_CODE_VALUES = 8  # a slot with more distinct values holds no codes
MIN_LINES_PER_VALUE = 20  # with fewer, a further code may just not have come yet
MAX_SLOTS_PER_WORD = 3  # only the first so many numbers after a word may be codes
SAMPLED_LINES = 50_000  # in which codes are looked for

CALENDAR = (
    "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun|january|february|march|april|june"
    "|july|august|september|october|november|december|monday|tuesday|wednesday|thursday|friday|saturday|sunday"
)
UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
WITH_DIGIT = r"[a-z]*[0-9][a-z0-9]*"
# Every digit falls in some match, even one that trails a UUID. So each `0` of a masked line stands for one variable.
VARIABLE = re.compile(rf"(?<![a-z0-9])(?:{UUID}(?:{WITH_DIGIT})?|{WITH_DIGIT}|(?:{CALENDAR})(?![a-z0-9]))")
# In a masked line: a word, or variables joined into a number, an address or a time.
PIECE = re.compile(r"(?P<word>[^\W\d_]+)|(?P<dated>0(?:[.,]0)*[:/-]0(?:[.,:/+-]0)*|\[0\])|(?P<number>0(?:[.,]0)*)")
BEFORE_CLOCK = re.compile(r" 0 0[:/-]0| 0[:/-]0")  # what follows a number that is part of a date
CODE = re.compile(r"(?!(?:19|20)\d\d$)\d{1,4}")  # short enough to be a code, and no year
PROCESS = {"pid", "ppid", "tid", "process", "thread"}  # steady only until the next restart


def words_of(text: str, longest: int = LONGEST) -> list[str]:
    """The words as the user wrote them. Tidying and masking keep their number."""
    return unicodedata.normalize("NFKC", text[:longest].replace("\0", " ")).split()


def tidy(text: str, longest: int = LONGEST) -> str:
    """The text in NFKC, with case folded and one space between words."""
    return " ".join(words_of(text, longest)).casefold()


def template(text: str) -> str:
    """The text with every variable part masked, so that repeats of one message are equal."""
    return VARIABLE.sub("0", tidy(text))


def hash_of(text: str) -> int:
    """A 64-bit hash that is the same in every process."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), signed=True)


def hashes_of(texts: Sequence[str]) -> Ints:
    return np.array([hash_of(text) for text in texts], dtype=np.int64)


class Masking(Record):
    """Replaces each variable part of a log line by `0`, except in slots that hold codes.

    A slot is a word and which number after it: `status 1` is the first number after `status`.
    """

    is_log: bool
    # Hashes of the slots whose numbers are kept: `status 500` must not hide among `status 200`.
    steady: Annotated[Ints, Shape("slots")]

    @classmethod
    def fit(cls, tidied: Sequence[str], is_log: bool | None) -> Self:
        """Find the slots that hold codes. If `is_log` is None, the texts decide."""
        if is_log is None:
            distinct = set(tidied)
            with_digit = sum(bool(re.search("[0-9]", text[:OPENING])) for text in distinct)
            is_log = with_digit > LOG_SHARE * len(distinct)
        if not is_log:
            return cls(False, hashes_of([]))
        values: dict[str, Counter[str]] = defaultdict(Counter)
        for text in tidied[:: 1 + len(tidied) // SAMPLED_LINES]:
            variables = VARIABLE.findall(text)
            for slot, position in _slots(VARIABLE.sub("0", text)):
                values[slot][variables[position]] += 1
        return cls(True, hashes_of([slot for slot, seen in values.items() if _is_code(seen)]))

    def apply(self, tidied: Sequence[str]) -> list[str]:
        """The masked form of each tidied text."""
        if not self.is_log:
            return list(tidied)
        kept: dict[str, list[int]] = {}  # lines of one pattern keep the same variables
        masked = []
        for text in tidied:
            pattern = VARIABLE.sub("0", text)
            if pattern not in kept:
                kept[pattern] = [position for slot, position in _slots(pattern) if hash_of(slot) in self._steady]
            if kept[pattern]:
                masked.append(_unmasked(pattern, VARIABLE.findall(text), kept[pattern]))
            else:
                masked.append(pattern)
        return masked

    @cached_property
    def _steady(self) -> set[int]:
        return set(self.steady.tolist())


def _slots(pattern: str) -> Iterator[tuple[str, int]]:
    """The slot of each lone number that follows a word, with its position among the line's variables."""
    word = None  # the last one, while the numbers after it may be codes
    rank = 0  # of a number after that word
    position = 0
    for piece in PIECE.finditer(pattern):
        if piece["word"]:
            word = None if piece[0] in PROCESS else piece[0]
            rank = 0
        elif piece["dated"] or BEFORE_CLOCK.match(pattern, piece.end()):
            word = None
        elif word is not None:
            rank += 1
            if rank <= MAX_SLOTS_PER_WORD and piece[0] == "0":
                yield f"{word} {rank}", position
        position += piece[0].count("0")


def _is_code(seen: Counter[str]) -> bool:
    """Whether a slot holds a few short numbers that each recur, as status codes do."""
    is_steady = len(seen) <= MAX_CODE_VALUES and seen.total() >= MIN_LINES_PER_VALUE * len(seen)
    return is_steady and all(map(CODE.fullmatch, seen))


def _unmasked(pattern: str, variables: list[str], kept: list[int]) -> str:
    """A masked line with the variables at the positions `kept` put back."""
    line, *gaps = pattern.split("0")
    for position, gap in enumerate(gaps):
        line += variables[position] if position in kept else "0"
        line += gap
    return line
