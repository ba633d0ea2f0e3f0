"""Say what is new about an event: which words, beside which known template; or which number."""

import math
from collections import defaultdict
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Floats, Ints
from amiss.core.formatting import figure, listing
from amiss.detector import Deferred, Explanation, Parts
from amiss.items import levels
from amiss.logs import credentials, events
from amiss.logs.matching import Matched
from amiss.logs.numbers import CODES, HIGH, LOW, Places, holds_codes
from amiss.logs.shapes import FIELD, follows, is_duration
from amiss.logs.words import SEPARATOR, STAR, words_of

MAX_NAMED, LONGEST_QUOTE = 5, 120
NEAREST = "; nearest known: "
NEW_WORDS = "new words "
KNOWN = "(known)"


class Finding(NamedTuple):
    words: list[str]  # that are to blame
    reason: str
    value: object = None
    expected: object = None


IS_KNOWN = Finding([KNOWN], "a known template")


class Index:
    """Finds the known template that shares most words with a new one."""

    def __init__(self, templates: tuple[str, ...]) -> None:
        self.templates = templates

    def nearest(self, template: str) -> str | None:
        postings, sizes = self._postings
        if not (lists := [postings[word] for word in _marked_words(template) if word in postings]):
            return None
        candidates, shared = np.unique(np.concatenate(lists), return_counts=True)
        return self.templates[int(candidates[np.argmax(shared / (sizes[candidates] + len(lists) - shared))])]

    @cached_property
    def _postings(self) -> tuple[dict[str, Ints], Ints]:
        postings, words = defaultdict(list), list(map(_marked_words, self.templates))
        for at, own in enumerate(words):
            for word in own:
                postings[word].append(at)
        return {word: np.array(each[:2000]) for word, each in postings.items()}, np.array(list(map(len, words)))


def explain(
    index: Index, places: Places, events_parts: events.Parts, found: Matched, which: Ints, _: Floats | None
) -> Explanation:
    starts, findings, novelties = events_parts.starts, [], dict[str, Finding]()
    for event in which.tolist():
        if not found.scores[event]:
            findings.append(IS_KNOWN)
            continue
        part = starts[event] + int(found.part_scores[starts[event] : starts[event + 1]].argmax())
        template = found.templates[events_parts.codes[part]]
        if found.traits[events_parts.codes[part]]["is_known"]:
            findings.append(_number(places, events_parts, found, part))
        else:
            findings.append(novelties.get(template) or novelties.setdefault(template, _novelty(index, template)))
    sizes, words = np.array([len(each.words) for each in findings]), [word for each in findings for word in each.words]
    item = np.repeat(np.arange(len(findings)), sizes)
    values = [word if each.value is None else each.value for each in findings for word in each.words]
    parts = Parts(item, words, values, [each.expected for each in findings for _ in each.words], 1 / sizes[item])
    named = Deferred(
        lambda: [each.words + ([f"{each.value:g}"] if isinstance(each.value, float) else []) for each in findings]
    )
    return Explanation([each.words[0] for each in findings], [each.reason for each in findings], parts, named=named)


def _novelty(index: Index, template: str) -> Finding:
    nearest, words = index.nearest(template), list(dict.fromkeys(words_of(template)))
    own, theirs = (SEPARATOR.split(each)[::2] for each in (template, nearest or ""))
    filling = {word for word, other in zip(own, theirs, strict=False) if other == STAR and len(own) == len(theirs)}
    new = [word for word in words if word not in theirs]
    new = ([word for word in new if word not in filling] or new)[:MAX_NAMED]
    beside = f'{NEAREST}"{_shortened(nearest)}"' if nearest else ""
    if template.startswith(FIELD):
        return Finding(words[:1] or ["(empty)"], f"new {_shortened(template)}{beside}")
    if len(new) == 1 and new[0].lower() in levels.WORDS:
        return Finding(new, f"new level {new[0]}{beside}")
    return Finding(
        new or words[:1] or ["(empty)"], f"{NEW_WORDS}{listing(new)}{beside}" if new else f"a new form{beside}"
    )


def _number(places: Places, parts: events.Parts, found: Matched, part: int) -> Finding:
    first, stop = parts.number_starts[part : part + 2]
    at = first + int(found.numbers["score"][first:stop].argmax())
    place = found.numbers["place"][at]
    value, facts, slot = float(parts.values[at]), places.facts[place], int(parts.slots[at])
    template = found.templates[parts.codes[part]]
    word = _word_before(slot, template)
    if not is_duration(slot) and _precedes_credential(word, template):
        return Finding([word], f"{word} {credentials.MASK}, a number unlike those before")
    if holds_codes(slot, facts, places.roles[place]):
        known = listing(f"{code:.0f}" for code in sorted(facts[CODES:][~np.isnan(facts[CODES:])]))
        return Finding([f"{value:g}"], f"{word} {value:g}, never seen before; known: {known}", value, known)
    unit = " ms" if is_duration(slot) else ""
    low, high = math.sinh(facts[LOW]), math.sinh(facts[HIGH])
    usual = figure(high) if figure(low) == figure(high) else f"{figure(low)} to {figure(high)}"
    return Finding(
        [word], f"{word} {figure(value)}{unit}, expected {usual}{unit}", value, high if value > high else low
    )


@lru_cache(maxsize=1024)
def _word_before(slot: int, template: str) -> str:
    return next((each for each in words_of(template) if follows(slot, each)), "a number")


@lru_cache(maxsize=1024)
def _precedes_credential(word: str, template: str) -> bool:
    """Whether a number after this word of a template would be masked."""
    pieces = SEPARATOR.split(template)
    if word not in pieces:
        return False
    start = "".join(pieces[: pieces.index(word) + 2])
    return not credentials.masked_template(f"{start}0").endswith("0")


def _marked_words(template: str) -> set[str]:
    """A field is compared with its own other values alone."""
    name = template.partition("=")[0] if template.startswith(FIELD) else ""
    return {name + word for word in words_of(template)}


def _shortened(template: str) -> str:
    text = credentials.masked_template(template)
    return text if len(text) <= LONGEST_QUOTE else f"{text[:30]}…{text[31 - LONGEST_QUOTE :]}"
