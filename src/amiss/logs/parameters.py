"""Learn which words of a log are parameters, such as users and hosts: those at whose position new words keep coming."""

from collections import defaultdict
from functools import cached_property
from itertools import pairwise
from typing import Self

from amiss.core.storage.records import Record
from amiss.items import levels
from amiss.logs.shapes import FIELD
from amiss.logs.spans import Span, find_spans
from amiss.logs.trouble import field_of
from amiss.logs.words import (
    FEW,
    MANY,
    MIN_LATECOMERS,
    NAMING,
    NOUN,
    PLENTY,
    SEPARATOR,
    STAR,
    TROUBLE,
    Seen,
    count_events,
    count_latecomers,
    join_equal,
)

MAX_WORDS = 60  # of a shape are tried as parameters, which bounds the time that long lines take
ROUNDS = 3  # each finds one more parameter of a shape
FREE_TEXT_SHARE = 0.05  # if more of a field's events bring a new value, it is free text, and is not judged
DOMINANT_SHARE = 0.9  # if a `FEW` words make more of the events, they look like states, and it takes `MANY`
ONE_WORD_FIELD = 5  # pieces in the shape of a field whose value is one word: "", FIELD, its name, "=" and the word
MESSAGE_START = 4  # the piece at which a message begins at the latest, after a level and a source

Pieces = tuple[str, ...]  # a shape, split at `SEPARATOR`


class Parameters(Record):
    """The learnt parameters. A *template* is a shape with stars for these too."""

    keys: tuple[str, ...]  # the word after one of these, as in `user=ann`, is a parameter in any template
    fields: tuple[str, ...]  # the whole value of one of these is a parameter
    patterns: tuple[str, ...]  # the templates that have a learnt star for a single word
    spans: tuple[Span, ...] = ()  # the parameters of several words

    @classmethod
    def fit(cls, shapes: dict[str, Seen]) -> Self:
        """Learn keys and fields, then spans, and then patterns. Each step sees the stars of those before it."""
        parameters = cls(_variable_keys(shapes), _free_text_fields(shapes), ())
        starred = parameters._star_all(shapes)
        for _ in range(ROUNDS):
            spans = find_spans({"".join(pieces): seen for pieces, seen in starred.items()})
            new_spans = [span for span in spans if span not in parameters.spans]
            if not new_spans:
                break
            parameters = parameters.replace(spans=(*parameters.spans, *new_spans))
            starred = parameters._star_all(shapes)
        return parameters.replace(patterns=_learn_patterns(starred))

    def template_of(self, shape: str) -> str:
        """The shape with a star for each learnt parameter. A word of trouble, such as `failed`, always stays."""
        pieces = self._star_keys_and_spans(shape)
        for stars, patterns in self._pattern_index.get(len(pieces), {}).items():
            starred = tuple(STAR if at in stars else piece for at, piece in enumerate(pieces))
            if starred in patterns and not any(TROUBLE.fullmatch(pieces[at]) for at in stars):
                return "".join(starred)
        return "".join(pieces)

    def widened(self, template: str) -> str:
        """A new template, with a star after each noun such as `user` that a parameter follows in some pattern."""
        pieces = SEPARATOR.split(template)
        for at in range(2, len(pieces), 2):
            if pieces[at - 2] in self._nouns and pieces[at - 1] == " " and not TROUBLE.fullmatch(pieces[at]):
                pieces[at] = STAR
        return "".join(pieces)

    def _star_all(self, shapes: dict[str, Seen]) -> dict[Pieces, Seen]:
        return join_equal((self._star_keys_and_spans(shape), seen) for shape, seen in shapes.items())

    def _star_keys_and_spans(self, shape: str) -> Pieces:
        """A shape with stars for every learnt parameter but those of the patterns."""
        field = field_of(shape)
        if field in self.fields:
            shape = f"{FIELD}{field}={STAR}"
        pieces = SEPARATOR.split(shape)
        if self.keys and "=" in shape:
            for at in range(2, len(pieces), 2):
                follows_key = pieces[at - 1].startswith("=") and pieces[at - 2] in self._key_set
                if follows_key and not TROUBLE.fullmatch(pieces[at]):
                    pieces[at] = STAR
        if not self.spans:
            return tuple(pieces)
        shape = "".join(pieces)
        for span in self.spans:
            if shape.startswith(span.start):
                shape = span.starred(shape) or shape
        return tuple(SEPARATOR.split(shape))

    @cached_property
    def _key_set(self) -> set[str]:
        return set(self.keys)

    @cached_property
    def _nouns(self) -> set[str]:
        """The nouns that a star follows in some pattern."""
        nouns = set()
        for pattern in self.patterns:
            for word, next_word in pairwise(SEPARATOR.split(pattern)[::2]):
                if next_word == STAR and NOUN.fullmatch(word):
                    nouns.add(word)
        return nouns

    @cached_property
    def _pattern_index(self) -> dict[int, dict[frozenset[int], set[Pieces]]]:
        """The patterns by their number of pieces, and then by the positions of their stars."""
        index: dict[int, dict[frozenset[int], set[Pieces]]] = defaultdict(lambda: defaultdict(set))
        for pattern in self.patterns:
            pieces = tuple(SEPARATOR.split(pattern))
            stars = frozenset(at for at, piece in enumerate(pieces) if piece == STAR)
            index[len(pieces)][stars].add(pieces)
        return dict(index)


def _variable_keys(shapes: dict[str, Seen]) -> tuple[str, ...]:
    """The keys of `key=word` whose words, over all shapes together, are a parameter's."""
    words_by_key = defaultdict(list)
    for shape, seen in shapes.items():
        if "=" not in shape:
            continue
        pieces = SEPARATOR.split(shape)
        if shape.startswith(FIELD) and len(pieces) != ONE_WORD_FIELD:
            continue
        for at in range(2, len(pieces), 2):
            if pieces[at - 1].startswith("=") and pieces[at]:
                words_by_key[pieces[at - 2]].append((pieces[at], seen))
    return tuple(key for key, words in words_by_key.items() if _is_parameter(join_equal(words), key))


def _free_text_fields(shapes: dict[str, Seen]) -> tuple[str, ...]:
    """The fields that were still bringing many new values in the second half of training."""
    values_by_field = defaultdict(list)
    for shape, seen in shapes.items():
        field = field_of(shape)
        if field is not None:
            values_by_field[field].append(seen)
    return tuple(
        field
        for field, values in values_by_field.items()
        if len(values) >= MANY and 2 * count_latecomers(values) > FREE_TEXT_SHARE * count_events(values)
    )


def _learn_patterns(shapes: dict[Pieces, Seen]) -> tuple[str, ...]:
    """Merge shapes into patterns, a star a round. A pattern that a later round merges further is dropped."""
    patterns = dict[Pieces, None]()  # an ordered set
    for _ in range(ROUNDS):
        pattern_of = _star_one_word(shapes)
        if not pattern_of:
            break
        patterns |= dict.fromkeys(pattern_of.values())
        shapes = join_equal((pattern_of.get(pieces, pieces), seen) for pieces, seen in shapes.items())
    return tuple("".join(pattern) for pattern in patterns if pattern in shapes)


def _star_one_word(shapes: dict[Pieces, Seen]) -> dict[Pieces, Pieces]:
    """For each shape that differs from others in one parameter alone, the pattern that they share."""
    pattern_of: dict[Pieces, Pieces] = {}
    for at, siblings in _siblings(shapes):
        remaining = [pieces for pieces in siblings if pieces not in pattern_of]
        if len(remaining) < 2:
            continue
        example = remaining[0]
        is_whole_message = example[at - 1] == ": " and at == len(example) - 1 and at <= MESSAGE_START
        if is_whole_message:
            continue
        words = {pieces[at]: shapes[pieces] for pieces in remaining}
        word_before = example[at - 2] if at else ""
        is_error = levels.severity_of("".join(example)) == levels.ERROR
        if _is_parameter(words, word_before, is_error):
            pattern = (*example[:at], STAR, *example[at + 1 :])
            pattern_of |= dict.fromkeys(remaining, pattern)
    return pattern_of


def _siblings(shapes: dict[Pieces, Seen]) -> list[tuple[int, list[Pieces]]]:
    """Groups of messages that differ in one word alone, each with the position of that word. The largest is first."""
    groups: dict[tuple[int, int], list[Pieces]] = defaultdict(list)
    for pieces in shapes:
        is_field = pieces[:2] == ("", FIELD)
        if is_field or sum(word not in ("", STAR) for word in pieces[::2]) < 2:
            continue
        for at in range(0, min(len(pieces), 2 * MAX_WORDS), 2):
            if pieces[at] and not TROUBLE.fullmatch(pieces[at]):
                surroundings = hash((pieces[:at], pieces[at + 1 :]))
                groups[at, surroundings].append(pieces)
    siblings = [(at, group) for (at, _), group in groups.items() if len(group) > 1]
    return sorted(siblings, key=lambda pair: -len(pair[1]))


def _is_parameter(words: dict[str, Seen], word_before: str, is_error: bool = False) -> bool:
    """Whether the distinct words at one position are a parameter's, and not a few states such as `paid` and `sent`."""
    follows_naming = bool(NAMING.fullmatch(word_before))
    if len(words) >= PLENTY or (follows_naming and len(words) >= FEW):
        return True
    # Where some values are plainly parameters, as `web1` is beside `web`, less evidence will do.
    if STAR in words and len(words) > 1 and (follows_naming or len(words) > FEW):
        return True
    if is_error:  # a wrong parameter would hide new errors
        return False
    counts = sorted(seen.events for seen in words.values())
    is_dominated = sum(counts[-FEW:]) > DOMINANT_SHARE * sum(counts)
    enough = MANY if is_dominated else FEW + 1
    return len(words) >= enough and count_latecomers(words.values()) >= MIN_LATECOMERS
