"""Explain an event's score: name its new words beside the nearest known template, or name its odd number."""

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

MAX_NAMED = 5  # new words in a reason
LONGEST_QUOTE = 120  # characters of a template in a reason
QUOTE_HEAD = 30  # characters kept of a longer one's start, which is mostly its level and source
MAX_POSTINGS = 2000  # templates that are searched for one word, so that a common word costs little
NEAREST = "; nearest known: "
NEW_WORDS = "new words "


class Finding(NamedTuple):
    """What is to blame for one event."""

    words: list[str]
    reason: str
    value: object = None  # if a number is to blame
    expected: object = None


NOTHING_NEW = Finding(["(known)"], "a known template")


class TemplateIndex:
    """An inverted index from words to the known templates."""

    def __init__(self, templates: tuple[str, ...]) -> None:
        self.templates = templates

    def nearest(self, template: str) -> str | None:
        """The known template with the largest Jaccard similarity in known words, or None if none shares a word."""
        postings, sizes = self._postings_and_sizes
        matches = [postings[word] for word in _index_words(template) if word in postings]
        if not matches:
            return None
        candidates, shared = np.unique(np.concatenate(matches), return_counts=True)
        similarities = shared / (sizes[candidates] + len(matches) - shared)
        return self.templates[int(candidates[similarities.argmax()])]

    @cached_property
    def _postings_and_sizes(self) -> tuple[dict[str, Ints], Ints]:
        """The templates that hold each word, and each template's number of words."""
        postings = defaultdict(list)
        sizes = []
        for at, template in enumerate(self.templates):
            words = _index_words(template)
            sizes.append(len(words))
            for word in words:
                postings[word].append(at)
        return {word: np.array(holders[:MAX_POSTINGS]) for word, holders in postings.items()}, np.array(sizes)


def explain(
    index: TemplateIndex, places: Places, parts: events.Parts, matched: Matched, which: Ints, _: Floats | None
) -> Explanation:
    """Explain the events at the positions `which`, each by its part with the highest score."""
    findings = []
    by_template: dict[str, Finding] = {}
    for event in which.tolist():
        if not matched.scores[event]:
            findings.append(NOTHING_NEW)
            continue
        first, stop = parts.starts[event : event + 2]
        part = first + int(matched.part_scores[first:stop].argmax())
        shape = parts.codes[part]
        if matched.traits[shape]["is_known"]:
            findings.append(_blame_number(places, parts, matched, part))
            continue
        template = matched.templates[shape]
        if template not in by_template:
            by_template[template] = _blame_template(index, template)
        findings.append(by_template[template])

    causes = [finding.words[0] for finding in findings]
    reasons = [finding.reason for finding in findings]
    named = Deferred(lambda: [_named_words(finding) for finding in findings])
    return Explanation(causes, reasons, _blamed_parts(findings), named=named)


def _blamed_parts(findings: list[Finding]) -> Parts:
    """A row for each blamed word. The words of one event have equal shares."""
    word_counts = np.array([len(finding.words) for finding in findings])
    items = np.repeat(np.arange(len(findings)), word_counts)
    pairs = [(finding, word) for finding in findings for word in finding.words]
    words = [word for _, word in pairs]
    values = [word if finding.value is None else finding.value for finding, word in pairs]
    expected = [finding.expected for finding, _ in pairs]
    return Parts(items, words, values, expected, 1 / word_counts[items])


def _named_words(finding: Finding) -> list[str]:
    """The words of an event that a report marks."""
    if isinstance(finding.value, float):
        return [*finding.words, f"{finding.value:g}"]
    return list(finding.words)


def _blame_template(index: TemplateIndex, template: str) -> Finding:
    nearest = index.nearest(template)
    beside = f'{NEAREST}"{_quote(nearest)}"' if nearest else ""
    first_word = words_of(template)[:1] or ["(empty)"]
    if template.startswith(FIELD):
        return Finding(first_word, f"new {_quote(template)}{beside}")
    new_words = _new_words(template, nearest or "")[:MAX_NAMED]
    if not new_words:
        return Finding(first_word, f"a new form{beside}")
    if len(new_words) == 1 and new_words[0].lower() in levels.WORDS:
        return Finding(new_words, f"new level {new_words[0]}{beside}")
    return Finding(new_words, f"{NEW_WORDS}{listing(new_words)}{beside}")


def _new_words(template: str, nearest: str) -> list[str]:
    """The words of a template that the nearest lacks. Those that fill its stars count only if there are no others."""
    tokens = SEPARATOR.split(template)[::2]
    known_tokens = SEPARATOR.split(nearest)[::2]
    new_words = [word for word in dict.fromkeys(words_of(template)) if word not in known_tokens]
    if len(tokens) != len(known_tokens):
        return new_words
    fillers = {token for token, known in zip(tokens, known_tokens, strict=True) if known == STAR}
    return [word for word in new_words if word not in fillers] or new_words


def _blame_number(places: Places, parts: events.Parts, matched: Matched, part: int) -> Finding:
    """Name the oddest number of a part, and say what its place usually holds."""
    first, stop = parts.number_starts[part : part + 2]
    number = first + int(matched.numbers["score"][first:stop].argmax())
    value = float(parts.values[number])
    slot = int(parts.slots[number])
    place = matched.numbers["place"][number]
    facts = places.facts[place]
    template = matched.templates[parts.codes[part]]
    word = _word_before(slot, template)

    if not is_duration(slot) and _precedes_credential(word, template):
        return Finding([word], f"{word} {credentials.MASK}, a number unlike those before")
    if holds_codes(slot, facts, places.roles[place]):
        codes = sorted(code for code in facts[CODES:] if not math.isnan(code))
        known = listing(f"{code:.0f}" for code in codes)
        return Finding([f"{value:g}"], f"{word} {value:g}, never seen before; known: {known}", value, known)

    unit = " ms" if is_duration(slot) else ""
    low = math.sinh(facts[LOW])
    high = math.sinh(facts[HIGH])
    usual = figure(high) if figure(low) == figure(high) else f"{figure(low)} to {figure(high)}"
    passed_bound = high if value > high else low
    return Finding([word], f"{word} {figure(value)}{unit}, expected {usual}{unit}", value, passed_bound)


@lru_cache(maxsize=1024)
def _word_before(slot: int, template: str) -> str:
    return next((word for word in words_of(template) if follows(slot, word)), "a number")


@lru_cache(maxsize=1024)
def _precedes_credential(word: str, template: str) -> bool:
    """Whether a number after this word of a template would be masked."""
    pieces = SEPARATOR.split(template)
    if word not in pieces:
        return False
    start = "".join(pieces[: pieces.index(word) + 2])
    return not credentials.masked_template(f"{start}0").endswith("0")


def _index_words(template: str) -> set[str]:
    """The words of a template. A field's are prefixed with its name, so that it matches only its own other values."""
    prefix = template.partition("=")[0] if template.startswith(FIELD) else ""
    return {prefix + word for word in words_of(template)}


def _quote(template: str) -> str:
    """A template without its credentials, and without its middle if it is long."""
    text = credentials.masked_template(template)
    if len(text) <= LONGEST_QUOTE:
        return text
    tail = LONGEST_QUOTE - QUOTE_HEAD - 1
    return f"{text[:QUOTE_HEAD]}…{text[-tail:]}"
