"""Learn which words of a log are parameters, as users and hosts are: those at whose place new words keep coming."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise
from typing import Self

from amiss.core.storage.records import Record
from amiss.items import levels
from amiss.logs.shapes import FIELD
from amiss.logs.spans import Span, spans_among
from amiss.logs.words import FEW, MANY, NAMING, NOUN, SEPARATOR, STAR, TROUBLE, Seen, late_among

MAX_WORDS, ROUNDS = 60, 3  # of a shape that are looked at; and parameters that can be found in one
VARIOUS_SHARE = 0.05  # of a field's events bring a new phrase: it is free text, and is not judged

Pieces = tuple[str, ...]  # a shape's words, at the even places, and what separates them


class Parameters(Record):
    """A template is a shape with stars for these words too."""

    keys: tuple[str, ...]  # whose values, as in `user=ann`, are parameters wherever they stand
    fields: tuple[str, ...]  # whose whole values are
    patterns: tuple[str, ...]  # templates with a learnt star
    spans: tuple[Span, ...] = ()

    @classmethod
    def fit(cls, shapes: dict[str, Seen]) -> Self:
        keyed = cls(*_open_keys(shapes), ())
        for _ in range(ROUNDS):
            known = _merged((keyed._keyed(shape), seen) for shape, seen in shapes.items())
            spans = spans_among({"".join(pieces): seen for pieces, seen in known.items()})
            if not (new := [each for each in spans if each not in keyed.spans]):
                break
            keyed = keyed.replace(spans=(*keyed.spans, *new))
        else:
            known = _merged((keyed._keyed(shape), seen) for shape, seen in shapes.items())
        patterns = dict[Pieces, None]()
        for _ in range(ROUNDS):
            if not (general := _generalised(known)):
                break
            patterns |= dict.fromkeys(general.values())
            known = _merged((general.get(pieces, pieces), seen) for pieces, seen in known.items())
        return keyed.replace(patterns=tuple("".join(each) for each in patterns if each in known))

    def template_of(self, shape: str) -> str:
        """A word of trouble, such as `failed`, is never taken for a parameter."""
        pieces = self._keyed(shape)
        for stars, patterns in self._by_length.get(len(pieces), {}).items():
            starred = tuple(STAR if at in stars else piece for at, piece in enumerate(pieces))
            if starred in patterns and not any(TROUBLE.fullmatch(pieces[at]) for at in stars):
                return "".join(starred)
        return "".join(pieces)

    def widened(self, template: str) -> str:
        """A new template, with a star after each word such as `user` that has a learnt one elsewhere."""
        pieces = SEPARATOR.split(template)
        for at in range(2, len(pieces), 2):
            if pieces[at - 2] in self._naming and pieces[at - 1] == " " and not TROUBLE.fullmatch(pieces[at]):
                pieces[at] = STAR
        return "".join(pieces)

    @cached_property
    def _naming(self) -> set[str]:
        pairs = (pair for each in self.patterns for pair in pairwise(SEPARATOR.split(each)[::2]))
        return {word for word, following in pairs if following == STAR and NOUN.fullmatch(word)}

    def _keyed(self, shape: str) -> Pieces:
        if shape.startswith(FIELD) and (name := shape.partition("=")[0])[1:] in self.fields:
            shape = f"{name}={STAR}"
        pieces = SEPARATOR.split(shape)
        for at in range(2, len(pieces), 2) if self.keys and "=" in shape else ():
            if pieces[at - 1].startswith("=") and pieces[at - 2] in self._keys and not TROUBLE.fullmatch(pieces[at]):
                pieces[at] = STAR
        return tuple(SEPARATOR.split(self._spanned("".join(pieces))) if self.spans else pieces)

    def _spanned(self, shape: str) -> str:
        for span in self.spans:
            if shape.startswith(span.start):
                shape = span.starred(shape) or shape
        return shape

    @cached_property
    def _keys(self) -> set[str]:
        return set(self.keys)

    @cached_property
    def _by_length(self) -> dict[int, dict[frozenset[int], set[Pieces]]]:
        found: dict[int, dict[frozenset[int], set[Pieces]]] = defaultdict(lambda: defaultdict(set))
        for pieces in (tuple(SEPARATOR.split(each)) for each in self.patterns):
            found[len(pieces)][frozenset(at for at, piece in enumerate(pieces) if piece == STAR)].add(pieces)
        return dict(found)


def _merged(shapes: Iterable[tuple[Pieces, Seen]]) -> dict[Pieces, Seen]:
    found: dict[Pieces, Seen] = {}
    for pieces, seen in shapes:
        found[pieces] = found[pieces].joined(seen) if pieces in found else seen
    return found


def _open_keys(shapes: dict[str, Seen]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    words, phrases = defaultdict(list), defaultdict(list)
    for shape, seen in shapes.items():
        pieces = SEPARATOR.split(shape) if "=" in shape else []
        if shape.startswith(FIELD):
            phrases[shape.partition("=")[0][1:]].append(seen)
            pieces = pieces if len(pieces) == 5 else []  # else its value is a phrase
        for at in range(2, len(pieces), 2):
            if pieces[at - 1].startswith("=") and pieces[at]:
                words[pieces[at - 2]].append(((pieces[at],), seen))
    keys = [key for key, own in words.items() if _is_open({w: s for (w,), s in _merged(own).items()}, key)]
    fields = [
        name
        for name, own in phrases.items()
        if len(own) >= MANY and 2 * late_among(own) > VARIOUS_SHARE * sum(each.events for each in own)
    ]
    return tuple(keys), tuple(fields)


def _generalised(known: dict[Pieces, Seen]) -> dict[Pieces, Pieces]:
    """For each shape that differs from others in one open place alone, the pattern of them all."""
    alike: dict[tuple[int, int], list[Pieces]] = defaultdict(list)
    for pieces in known:
        if pieces[:2] != ("", FIELD) and sum(word not in ("", STAR) for word in pieces[::2]) > 1:
            for at in range(0, min(len(pieces), 2 * MAX_WORDS), 2):
                if pieces[at] and not TROUBLE.fullmatch(pieces[at]):
                    alike[at, hash((pieces[:at], pieces[at + 1 :]))].append(pieces)
    general: dict[Pieces, Pieces] = {}
    for (at, _), own in sorted(alike.items(), key=lambda each: -len(each[1])):
        own = [pieces for pieces in own if pieces not in general] if own[1:] else []
        is_whole_message = own and own[0][at - 1] == ": " and at == len(own[0]) - 1 <= 4  # after a level and a source
        if not own[1:] or is_whole_message:
            continue
        words = {pieces[at]: known[pieces] for pieces in own}
        is_error = levels.severity_of("".join(own[0])) == levels.ERROR
        if _is_open(words, own[0][at - 2] if at else "", is_error):
            general |= dict.fromkeys(own, (*own[0][:at], STAR, *own[0][at + 1 :]))
    return general


def _is_open(words: dict[str, Seen], before: str, is_error: bool = False) -> bool:
    """Whether a place is a parameter's, given the word before it. A few states, such as `paid` and `sent`, are not.

    An error needs more words there, since a wrong parameter would hide new errors.
    """
    seen, names = list(words.values()), bool(NAMING.fullmatch(before))
    if STAR in words and len(words) > 1 and (names or len(words) > FEW):
        return True
    if names and len(words) >= FEW:
        return True
    if is_error:
        return len(words) >= 3 * MANY
    is_dominated = sum(sorted(each.events for each in seen)[-FEW:]) > 0.9 * sum(each.events for each in seen)
    return len(words) >= 3 * MANY or (len(words) >= (MANY if is_dominated else FEW + 1) and late_among(seen) >= 2)
