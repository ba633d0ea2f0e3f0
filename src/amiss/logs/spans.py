"""Learn the parameters of several words, such as names and titles: what varies between a fixed start and one word."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from amiss.core.storage.records import Record
from amiss.items import levels
from amiss.logs.shapes import FIELD
from amiss.logs.words import MANY, NAMING, SEPARATOR, STAR, TROUBLE, Seen, late_among, words_of

LONGEST = 12  # words of a span
MAX_START = 40  # words before one
MAX_SPANS = 500
WITHIN = re.compile(r"[ ']+|, ")  # what may separate its words, unless it is quoted
QUOTES = '"', "'"
CAPITALISED = 0.8  # of a span's values must be, for it to be a name
NEW_PHRASES = 0.5  # of its events must bring a new value, for plain words to be free text

Pieces = list[str]  # a shape's words, at the even places, and what separates them


class Span(Record):
    start: str  # all of a template before it
    end: str  # the separator and the word that follow it; or "" at the end of a line
    is_name: bool  # it begins with a capital

    def starred(self, shape: str) -> str | None:
        """A shape that has its start, with a star in its place; or None if it does not fit."""
        pieces = SEPARATOR.split(shape[len(self.start) :])
        for value, end in _values(pieces, self.start):
            if end == self.end:
                is_fine = value[:1].isupper() or value[:1] == STAR or not self.is_name
                return self.start + STAR + shape[len(self.start) + len(value) :] if is_fine else None
        return None


def spans_among(shapes: Mapping[str, Seen]) -> list[Span]:
    """Of each line, at most its first. Call again with those starred."""
    by_start = defaultdict(list)
    for shape in _at_forks(shapes):
        by_start[shape[0]].append(shape[1])
    found = []
    taken: set[str] = set()
    for start, own in sorted(by_start.items(), key=lambda each: len(each[0])):
        for span, members in _spans_after(start, {each: shapes[each] for each in own if each not in taken}):
            found.append(span)
            taken.update(members)
    return found[:MAX_SPANS]


def _at_forks(shapes: Mapping[str, Seen]) -> Iterator[tuple[str, str]]:
    """Each start after which many different words come, with each shape that has it."""
    groups = [(0, [SEPARATOR.split(each) for each in shapes if not each.startswith(FIELD)])]
    while groups:
        at, own = groups.pop()
        following = defaultdict(list)
        for pieces in own:
            if at < len(pieces):
                following[tuple(pieces[at : at + 2])].append(pieces)
        if len({each[0] for each in following}) >= MANY / 2:
            start = "".join(own[0][:at])
            yield from ((start, "".join(pieces)) for pieces in own)
        groups += [(at + 2, each) for each in following.values() if len(each) >= MANY and at < 2 * MAX_START]


def _spans_after(start: str, shapes: dict[str, Seen]) -> Iterator[tuple[Span, list[str]]]:
    """Each shape's span ends at the first word that many others have there too."""
    words = [each for each in words_of(start) if each.lower() not in levels.WORDS]
    is_quoted = start[-1:] in QUOTES
    is_whole_message = len(words) < 2 and not (words and start.endswith(f"{words[-1]} "))  # after a level and a source
    is_naming = bool(words and NAMING.fullmatch(words[-1]))
    choices = {shape: list(_values(SEPARATOR.split(shape[len(start) :]), start)) for shape in shapes}
    counts = Counter(end for own in choices.values() for end in {end for _, end in own})
    members: dict[str, dict[str, str]] = defaultdict(dict)
    for shape, own in choices.items():
        best = max((counts[end] for _, end in own if end), default=0)
        enough = max(MANY, best / 2, counts[""] / 10)
        value, end = next((each for each in own if counts[each[1]] >= enough), (None, ""))
        if value is not None:
            members[end][shape] = value
    for end, values in members.items():
        seen: dict[str, Seen] = {}
        for shape, value in values.items():
            seen[value] = seen[value].joined(shapes[shape]) if value in seen else shapes[shape]
        has_rest = len({shape[len(start) + len(value) :] for shape, value in values.items()}) >= MANY
        is_long = sum(" " in value for value in seen) >= 2 or (has_rest and is_naming)
        if len(seen) < MANY or not is_long or (len(seen) < 3 * MANY and late_among(list(seen.values())) < 2):
            continue
        is_name = sum(_is_capitalised(value) for value in seen) >= CAPITALISED * len(seen)
        is_various = len(seen) >= max(3 * MANY, NEW_PHRASES * sum(each.events for each in seen.values()))
        is_framed = bool(is_naming and end) or (is_various and len(words) > 1)
        if (
            (is_quoted and words)
            or ((is_name or is_framed) and not is_whole_message)
            or (is_name and end[-1:].islower())
        ):
            yield Span(start, end, is_name and not is_quoted), list(values)


def _values(pieces: Pieces, start: str) -> Iterator[tuple[str, str]]:
    """Each value that a span may have at the beginning of these pieces, the shortest first, with its `end`."""
    quote = start[-1] if start[-1:] in QUOTES else None
    for at in range(0, min(len(pieces), 2 * LONGEST), 2):
        word = pieces[at]
        separator = pieces[at + 1] if at + 1 < len(pieces) else ""
        following = "".join(pieces[at + 2 : at + 3])
        if quote is not None:
            if quote in separator and not (separator == "'" and following):  # or it is an apostrophe
                inner, _, outer = separator.partition(quote)
                yield "".join(pieces[: at + 1]) + inner, quote + outer + following
                return
            continue
        if not word or (TROUBLE.fullmatch(word) and not word.istitle()):
            return
        if not following[:1].isupper() or not WITHIN.fullmatch(separator):
            yield "".join(pieces[: at + 1]), separator + following
        if not WITHIN.fullmatch(separator):
            return


def _is_capitalised(value: str) -> bool:
    """As names and titles are: its first word and its last."""
    words = value.split() or [""]
    return words[0][:1].isupper() and (words[-1][:1].isupper() or words[-1] == STAR)
