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
MAX_NAMED = 3  # words in a reason
NAMED_RATIO = 3  # a word is not named if the worst has so many times its blame
LONGEST_WORD = 40  # characters that are quoted
LEAST_BLAME = 1e-12  # of a word, so that the shares of a text's words always add up to 1
UNSPACED = re.compile(f"[{UNSPACED_LETTERS}{IDEOGRAPHS}]")
PHRASE = 4  # characters: what stands for a word in a script without spaces


def explain(
    texts: Sequence[str], masked: Sequence[str], weighted: Weighted, usual: UnitVectors, cut: Cut
) -> Explanation:
    """Blame each term by how far its weight passes the one in `usual`, the direction it was compared with."""
    terms = weighted.terms
    blame = _blame_of_terms(weighted, usual) / terms.counts
    causes = []
    reasons = []
    all_named = []
    items: list[int] = []
    parts: list[str] = []
    shares: list[float] = []
    for row, (text, form) in enumerate(zip(texts, masked, strict=True)):
        entries = slice(terms.starts[row], terms.starts[row + 1])
        by_character = _blame_of_characters(form, cut, terms.keys[entries], blame[entries])
        by_word = _blame_of_words(text, form, by_character)
        ranked = sorted(by_word.items(), key=lambda pair: -pair[1]) or [(EMPTY, 1)]
        worst_word, worst_amount = ranked[0]
        named = [word for word, amount in ranked[:MAX_NAMED] if amount > worst_amount / NAMED_RATIO]
        all_named.append(named)
        causes.append(worst_word)
        reasons.append(f"unusual: {', '.join(named)}" if by_word else "an empty text")

        total = sum(amount for _, amount in ranked)
        items += [row] * len(ranked)
        parts += [word for word, _ in ranked]
        shares += [amount / total for _, amount in ranked]
    blamed = Parts(np.array(items), parts, parts, [None] * len(parts), np.array(shares))
    return Explanation(causes, reasons, blamed, named=all_named)


def _blame_of_terms(weighted: Weighted, usual: UnitVectors) -> Floats:
    """Each term's part of the cosine distance, and of the share of terms never seen."""
    owners = owners_of(weighted.terms.starts)
    expected = usual.matrix[owners, weighted.columns] if len(owners) else np.empty(0)
    excess = (weighted.weights * (weighted.weights - expected)).clip(min=0)
    is_unseen = weighted.columns < 0
    return np.asarray(excess + is_unseen / np.diff(weighted.terms.starts)[owners])


def _blame_of_characters(form: str, cut: Cut, keys: Ints, blame: Floats) -> Floats:
    """Spread the `blame` for each occurrence of a term evenly over its characters."""
    occurrences, starts, stops = spans_of(form, cut)
    order = np.argsort(keys)
    terms = order[np.searchsorted(keys[order], occurrences)]
    per_character = blame[terms] / np.maximum(stops - starts, 1)
    rises = np.bincount(starts, per_character, len(form) + 1)
    falls = np.bincount(stops, per_character, len(form) + 1)
    return np.cumsum(rises - falls).clip(min=0)


def _blame_of_words(text: str, form: str, blame: Floats) -> dict[str, float]:
    """For each word as it was written, the sum of the `blame` on the characters of its masked form."""
    by_word: dict[str, float] = defaultdict(lambda: LEAST_BLAME)
    cumulative = [0.0, *np.cumsum(blame).tolist()]
    start = 0
    for word, masked in zip(words_of(text), form.split(" "), strict=False):
        stop = start + len(masked)
        if len(masked) > PHRASE and UNSPACED.search(masked):
            quotable = word if len(word) == len(masked) else masked
            for phrase, amount in _phrases(quotable, blame[start:stop]):
                by_word[phrase] += amount
        else:
            bare = word.strip(string.punctuation) or word
            by_word[bare[:LONGEST_WORD]] += cumulative[stop] - cumulative[start]
        start = stop + 1
    return by_word


def _phrases(word: str, blame: Floats) -> Iterator[tuple[str, float]]:
    """The most blamed stretches of `PHRASE` characters that do not overlap, each with its blame."""
    sums = np.convolve(blame, np.ones(PHRASE), mode="valid")
    best = int(sums.argmax())
    while sums[best] >= 0:
        yield word[best : best + PHRASE], float(sums[best])
        sums[max(0, best - PHRASE + 1) : best + PHRASE] = -1
        best = int(sums.argmax())
