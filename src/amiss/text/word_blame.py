"""Name the words of a text that are most to blame. Only the text's own words are ever quoted."""

import re
import string
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from amiss._utils.arrays import Floats, owners_of
from amiss.base import Explanation, Parts
from amiss.directions.units import UnitVectors
from amiss.text.corpus import Weighted
from amiss.text.masking import words_of
from amiss.text.terms import spans_of

EMPTY = "(empty)"
MAX_NAMED = 3
LONGEST_WORD = 40
UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
PHRASE = 4  # characters: what stands for a word in a script without spaces


def explain(
    texts: Sequence[str], masked: Sequence[str], weighted: Weighted, usual: UnitVectors, words: bool
) -> Explanation:
    """Blame each term by how far its weight passes the one in `usual`, the direction it was compared with."""
    terms, sizes = weighted.terms, np.diff(weighted.terms.starts)
    owners, unseen = owners_of(terms.starts), weighted.columns < 0
    expected = usual.matrix[owners, weighted.columns] if len(owners) else np.empty(0)
    blame = (weighted.weights * (weighted.weights - expected)).clip(min=0) + unseen / sizes[owners]

    causes, reasons, item, parts, shares, all_named = [], [], [], [], [], []
    for row, (text, form) in enumerate(zip(texts, masked, strict=True)):
        own = slice(terms.starts[row], terms.starts[row + 1])
        keys, starts, stops = spans_of(form, words)
        order = np.argsort(terms.keys[own])
        each = (blame[own] / terms.counts[own])[order[np.searchsorted(terms.keys[own], keys, sorter=order)]]
        each /= np.maximum(stops - starts, 1)
        edges = np.bincount(starts, each, len(form) + 1) - np.bincount(stops, each, len(form) + 1)
        found: Counter[str] = Counter()
        for word, amount in _words(text, form, np.cumsum(edges).clip(min=0)):
            found[word] += amount + 1e-12  # type: ignore[assignment]
        ranked = found.most_common() or [(EMPTY, 1)]
        named = [word for word, amount in ranked[:MAX_NAMED] if amount > ranked[0][1] / 3]
        all_named.append(named)
        causes.append(ranked[0][0])
        reasons.append(f"unusual: {', '.join(named)}" if found else "an empty text")
        item += [row] * len(ranked)
        parts += [word for word, _ in ranked]
        shares += [amount / (found.total() or 1) for _, amount in ranked]
    blamed = Parts(np.array(item), parts, parts, [None] * len(parts), np.array(shares))
    return Explanation(causes, reasons, blamed, named=all_named)


def _words(text: str, form: str, blame: Floats) -> Iterator[tuple[str, float]]:
    """Each word as it was written, with the blame on the characters of its masked form."""
    start = 0
    for word, masked in zip(words_of(text), form.split(" "), strict=False):
        own = blame[start : start + len(masked)]
        start += len(masked) + 1
        if len(masked) > PHRASE and UNSPACED.search(masked):
            yield from _phrases(word if len(word) == len(masked) else masked, own)
        else:
            yield (word.strip(string.punctuation) or word)[:LONGEST_WORD], float(own.sum())


def _phrases(word: str, blame: Floats) -> Iterator[tuple[str, float]]:
    """The most blamed stretches that do not overlap."""
    sums = np.convolve(blame, np.ones(PHRASE), mode="valid")
    while sums[best := int(sums.argmax())] >= 0:
        yield word[best : best + PHRASE], float(sums[best])
        sums[max(0, best - PHRASE + 1) : best + PHRASE] = -1
