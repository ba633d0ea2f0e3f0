"""Name the words of a text that are most to blame. Only the text's own words are ever quoted."""

import re
import string
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from amiss.core.arrays import Floats, Ints, owners_of
from amiss.detector import Explanation, Parts
from amiss.search.units import UnitVectors
from amiss.text.corpus import Weighted
from amiss.text.masking import words_of
from amiss.text.terms import IDEOGRAPHS, UNSPACED_LETTERS, Cut, spans_of

EMPTY = "(empty)"
MAX_NAMED = 3
LONGEST_WORD = 40
UNSPACED = re.compile(f"[{UNSPACED_LETTERS}{IDEOGRAPHS}]")
PHRASE = 4  # characters: what stands for a word in a script without spaces


def explain(
    texts: Sequence[str], masked: Sequence[str], weighted: Weighted, usual: UnitVectors, cut: Cut
) -> Explanation:
    """Blame each term by how far its weight passes the one in `usual`, the direction it was compared with."""
    terms = weighted.terms
    blame = _blame_of_terms(weighted, usual) / terms.counts
    causes, reasons, all_named = [], [], []
    items: list[int] = []
    parts: list[str] = []
    shares: list[float] = []
    for row, (text, form) in enumerate(zip(texts, masked, strict=True)):
        own = slice(terms.starts[row], terms.starts[row + 1])
        found = _blame_of_words(text, form, _blame_of_characters(form, cut, terms.keys[own], blame[own]))
        ranked = sorted(found.items(), key=lambda pair: -pair[1]) or [(EMPTY, 1)]
        named = [word for word, amount in ranked[:MAX_NAMED] if amount > ranked[0][1] / 3]
        all_named.append(named)
        causes.append(ranked[0][0])
        reasons.append(f"unusual: {', '.join(named)}" if found else "an empty text")

        total = sum(amount for _, amount in ranked)
        items += [row] * len(ranked)
        parts += [word for word, _ in ranked]
        shares += [amount / total for _, amount in ranked]
    blamed = Parts(np.array(items), parts, parts, [None] * len(parts), np.array(shares))
    return Explanation(causes, reasons, blamed, named=all_named)


def _blame_of_terms(weighted: Weighted, usual: UnitVectors) -> Floats:
    owners = owners_of(weighted.terms.starts)
    expected = usual.matrix[owners, weighted.columns] if len(owners) else np.empty(0)
    excess = (weighted.weights * (weighted.weights - expected)).clip(min=0)
    is_unseen = weighted.columns < 0
    return np.asarray(excess + is_unseen / np.diff(weighted.terms.starts)[owners])


def _blame_of_characters(form: str, cut: Cut, keys: Ints, blame: Floats) -> Floats:
    """Spread the `blame` for each occurrence of a term evenly over its characters."""
    found_keys, starts, stops = spans_of(form, cut)
    order = np.argsort(keys)
    each = blame[order[np.searchsorted(keys[order], found_keys)]] / np.maximum(stops - starts, 1)
    steps = np.bincount(starts, each, len(form) + 1) - np.bincount(stops, each, len(form) + 1)
    return np.cumsum(steps).clip(min=0)


def _blame_of_words(text: str, form: str, blame: Floats) -> dict[str, float]:
    """For each word as it was written, the blame on the characters of its masked form. None is quite 0."""
    found: dict[str, float] = defaultdict(lambda: 1e-12)
    before = [0.0, *np.cumsum(blame).tolist()]
    start = 0
    for word, masked in zip(words_of(text), form.split(" "), strict=False):
        stop = start + len(masked)
        if len(masked) > PHRASE and UNSPACED.search(masked):
            for phrase, amount in _phrases(word if len(word) == len(masked) else masked, blame[start:stop]):
                found[phrase] += amount
        else:
            found[(word.strip(string.punctuation) or word)[:LONGEST_WORD]] += before[stop] - before[start]
        start = stop + 1
    return found


def _phrases(word: str, blame: Floats) -> Iterator[tuple[str, float]]:
    """The most blamed stretches that do not overlap."""
    sums = np.convolve(blame, np.ones(PHRASE), mode="valid")
    while sums[best := int(sums.argmax())] >= 0:
        yield word[best : best + PHRASE], float(sums[best])
        sums[max(0, best - PHRASE + 1) : best + PHRASE] = -1
