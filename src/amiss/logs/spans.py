"""Learn the parameters of several words, such as names and titles.

In "Order for Ann Lee shipped", a *span* is what varies between the fixed start "Order for " and the end " shipped".
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from amiss.core.storage.records import Record
from amiss.items import levels
from amiss.logs.shapes import FIELD
from amiss.logs.words import (
    MANY,
    MIN_LATECOMERS,
    NAMING,
    PLENTY,
    SEPARATOR,
    STAR,
    TROUBLE,
    Seen,
    count_events,
    count_latecomers,
    join_equal,
    words_of,
)

MAX_WORDS = 12  # of a span
MAX_START_WORDS = 40  # before a span. It bounds the depth of the search.
MAX_SPANS = 500  # from one round, since each new shape is tried against them all
CAPITALISED_SHARE = 0.8  # of a span's values must be capitalised for it to be a name
DISTINCT_SHARE = 0.5  # of its events must bring a new value for plain words to be free text
LINE_END_RATIO = 10  # an end is passed over if so many times as many spans could run to the end of the line
INNER_SEPARATOR = re.compile(r"[ ']+|, ")  # what may separate a span's words, unless it is quoted
QUOTES = '"', "'"


class Candidate(NamedTuple):
    """One way to read a span at the beginning of some text."""

    value: str
    end: str  # as in `Span`


class Span(Record):
    """A parameter of several words, known by what surrounds it."""

    start: str  # all of the template before it
    end: str  # the separator and the word that follow it, or "" at the end of a line
    is_name: bool  # its values begin with a capital

    def starred(self, shape: str) -> str | None:
        """The shape, which begins with `start`, with a star in place of the span. None if the span does not fit."""
        for value, end in _candidates(shape, self.start):
            if end != self.end:
                continue
            if self.is_name and not (value[:1].isupper() or value[:1] == STAR):
                return None
            return self.start + STAR + shape[len(self.start) + len(value) :]
        return None


def find_spans(shapes: Mapping[str, Seen]) -> list[Span]:
    """The first span of each shape that has one. To find further ones, star these and call again."""
    shapes_by_start = defaultdict(list)
    for start, shape in _forks(shapes):
        shapes_by_start[start].append(shape)
    spans = []
    covered: set[str] = set()
    for start in sorted(shapes_by_start, key=len):
        remaining = {shape: shapes[shape] for shape in shapes_by_start[start] if shape not in covered}
        for end, values in _values_by_end(start, remaining).items():
            span = _span_of(start, end, values, shapes)
            if span is not None:
                spans.append(span)
                covered.update(values)
    return spans[:MAX_SPANS]


def _forks(shapes: Mapping[str, Seen]) -> Iterator[tuple[str, str]]:
    """Walk the messages' prefix tree. Yields each start that many different words follow, with each of its shapes."""
    messages = [SEPARATOR.split(shape) for shape in shapes if not shape.startswith(FIELD)]
    stack = [(0, messages)]  # shapes, in pieces, that agree before some position
    while stack:
        at, group = stack.pop()
        branches = defaultdict(list)  # by the next word and its separator
        for pieces in group:
            if at < len(pieces):
                branches[tuple(pieces[at : at + 2])].append(pieces)
        next_words = {key[0] for key in branches}
        if len(next_words) >= MANY / 2:
            start = "".join(group[0][:at])
            for pieces in group:
                yield start, "".join(pieces)
        if at < 2 * MAX_START_WORDS:
            stack += [(at + 2, branch) for branch in branches.values() if len(branch) >= MANY]


def _values_by_end(start: str, shapes: Mapping[str, Seen]) -> dict[str, dict[str, str]]:
    """Cut each shape's span at the first end that many other shapes share. Returns {end: {shape: value}}."""
    candidates = {shape: list(_candidates(shape, start)) for shape in shapes}
    shapes_with_end: Counter[str] = Counter()
    for readings in candidates.values():
        shapes_with_end.update({reading.end for reading in readings})

    values: dict[str, dict[str, str]] = defaultdict(dict)
    for shape, readings in candidates.items():
        commonest = max((shapes_with_end[end] for _, end in readings if end), default=0)
        enough = max(MANY, commonest / 2, shapes_with_end[""] / LINE_END_RATIO)
        for value, end in readings:
            if shapes_with_end[end] >= enough:
                values[end][shape] = value
                break
    return values


def _span_of(start: str, end: str, values: Mapping[str, str], shapes: Mapping[str, Seen]) -> Span | None:
    """The span between a start and an end, or None if the `values` there, by shape, are no parameter's."""
    seen = join_equal((value, shapes[shape]) for shape, value in values.items())
    if len(seen) < MANY or (len(seen) < PLENTY and count_latecomers(seen.values()) < MIN_LATECOMERS):
        return None

    start_words = [word for word in words_of(start) if word.lower() not in levels.WORDS]
    follows_naming = bool(start_words and NAMING.fullmatch(start_words[-1]))
    # Single words are left to the patterns, unless the rest of the line varies too, which would defeat those.
    has_phrases = sum(" " in value for value in seen) >= 2
    rests = {shape[len(start) + len(value) :] for shape, value in values.items()}
    if not (has_phrases or (follows_naming and len(rests) >= MANY)):
        return None

    is_quoted = start[-1:] in QUOTES
    is_name = sum(map(_is_capitalised, seen)) >= CAPITALISED_SHARE * len(seen)
    span = Span(start, end, is_name and not is_quoted)
    if (is_quoted and start_words) or (is_name and end[-1:].islower()):
        return span

    # After only a level and a source, the span would swallow the whole message.
    is_within_message = len(start_words) > 1 or (bool(start_words) and start.endswith(f"{start_words[-1]} "))
    is_framed = follows_naming and bool(end)
    is_free_text = len(start_words) > 1 and len(seen) >= max(PLENTY, DISTINCT_SHARE * count_events(seen.values()))
    return span if is_within_message and (is_name or is_framed or is_free_text) else None


def _candidates(shape: str, start: str) -> Iterator[Candidate]:
    """Each way to read a span after this start of a shape, the shortest first."""
    pieces = SEPARATOR.split(shape[len(start) :])
    quote = start[-1:]
    for at in range(0, min(len(pieces), 2 * MAX_WORDS), 2):
        word, separator, next_word = (*pieces[at : at + 3], "", "")[:3]
        value = "".join(pieces[: at + 1])
        if quote in QUOTES:
            is_apostrophe = separator == "'" and next_word
            if quote in separator and not is_apostrophe:
                inner, _, outer = separator.partition(quote)
                yield Candidate(value + inner, quote + outer + next_word)
                return
            continue
        if not word or (TROUBLE.fullmatch(word) and not word.istitle()):
            return
        may_go_on = INNER_SEPARATOR.fullmatch(separator)
        if not (may_go_on and next_word[:1].isupper()):  # a name never ends before a capital
            yield Candidate(value, separator + next_word)
        if not may_go_on:
            return


def _is_capitalised(value: str) -> bool:
    """Whether the first word and the last begin with capitals, as those of names and titles do."""
    words = value.split() or [""]
    return words[0][:1].isupper() and (words[-1][:1].isupper() or words[-1] == STAR)
