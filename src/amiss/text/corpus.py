"""The normal texts as counts of terms, and the TF-IDF vectors that they give to any text."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from amiss._utils.arrays import Bools, Floats, Ints, owners_of
from amiss._utils.compiled import kernel
from amiss._utils.options import check_flag
from amiss._utils.statistics import last_not_above
from amiss.directions.units import UnitVectors
from amiss.items.duplicates import DuplicateCounts
from amiss.storage.records import Record, Shape, are_indices, are_offsets
from amiss.text.masking import LONGEST, Masking, hashes_of, tidy
from amiss.text.terms import Terms, terms_of

MAX_TEXTS, MAX_CHARACTERS = 20_000, 40_000_000  # that one fit or update stores: calibrating is quadratic


@dataclass(frozen=True)
class Texts:
    """The items of the kind `text`. `embed` gives their embeddings, if the user chose a model for that."""

    texts: NDArray[np.object_]
    embed: Callable[[Sequence[str]], NDArray[np.float32]] | None = None

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, rows: Ints) -> "Texts":
        return Texts(self.texts[rows], self.embed)


class Weighted(NamedTuple):
    """Terms with their weights, which have unit length in each text. A term never seen has the column −1."""

    terms: Terms
    columns: Ints
    weights: Floats
    units: UnitVectors  # without the terms never seen, so these may be shorter than 1
    unseen: Floats  # the share of each text's terms that were never seen


class Corpus(Record):
    """Each distinct text is a bag of terms, in no order: text i has `columns[starts[i]:starts[i + 1]]`."""

    masking: Masking
    words: bool
    duplicates: DuplicateCounts
    vocabulary: Annotated[Ints, Shape("terms")]
    starts: Annotated[Ints, Shape("starts")]
    columns: Annotated[NDArray[np.int32], Shape("entries")]
    counts: Annotated[NDArray[np.int16], Shape("entries")]
    longest: int  # characters that it reads of a text

    @classmethod
    def fit(cls, texts: Texts, words: bool, log: bool | None) -> tuple[Self, list[str]]:
        """The corpus, and the masked texts that it stores."""
        words, log = check_flag("words", words), None if log is None else check_flag("log", log)
        masking = Masking.fit([tidy(text) for text in texts.texts], log)
        none = np.empty(0, np.int64), np.zeros(1, np.int64), np.empty(0, np.int32), np.empty(0, np.int16)
        return cls(masking, words, DuplicateCounts.empty(), *none, LONGEST).added(texts)

    def is_consistent(self) -> bool:
        return (
            0 < self.longest <= LONGEST
            and len(self.starts) == len(self.duplicates) + 1
            and are_offsets(self.starts, len(self.columns))
            and are_indices(self.columns, len(self.vocabulary))
        )

    def added(self, texts: Texts) -> tuple[Self, list[str]]:
        """The corpus with more texts, and the masked forms of those that are new to it."""
        tidied = [tidy(text, self.longest) for text in texts.texts]
        masked = self.masking.apply(tidied)
        most = min(MAX_TEXTS, MAX_CHARACTERS * len(masked) // max(1, sum(map(len, masked))))
        duplicates, rows = self.duplicates.added(hashes_of(masked), hashes_of(tidied), most)
        new = [masked[row] for row in rows]
        terms = terms_of(new, self.words)
        vocabulary, columns = np.unique(np.r_[self.vocabulary[self.columns], terms.keys], return_inverse=True)
        starts, counts = np.r_[self.starts, self.starts[-1] + terms.starts[1:]], np.r_[self.counts, terms.counts]
        order = np.argsort(owners_of(starts) * len(vocabulary) + columns)  # as they came, they would spell the text out
        bags = starts, columns[order].astype(np.int32), counts[order]
        return type(self)(self.masking, self.words, duplicates, vocabulary, *bags, self.longest), new

    def masked(self, texts: Texts) -> list[str]:
        return self.masking.apply([tidy(text, self.longest) for text in texts.texts])

    def weigh(self, masked: Sequence[str]) -> Weighted:
        terms = terms_of(masked, self.words)
        columns = _places(self.vocabulary, terms.keys)
        return self._weigh(terms, columns, self._frequencies[columns], len(self.duplicates))

    def stored(self, left_out: Bools | None = None) -> Weighted:
        """The corpus's own texts. One that is left out is weighted as if the corpus had never held it."""
        terms = Terms(self.starts, self.vocabulary[self.columns], self.counts)
        lost = 0 if left_out is None else left_out[owners_of(self.starts)]
        frequencies = self._frequencies[self.columns] - lost
        return self._weigh(terms, np.where(frequencies > 0, self.columns, -1), frequencies, len(self.duplicates) - lost)

    def _weigh(self, terms: Terms, columns: Ints, frequencies: Ints, texts: int | Ints) -> Weighted:
        """Sublinear TF-IDF. Unseen terms count in the norm, or a text of them would look like its few known ones."""
        idf = 1 + np.log((1 + texts) / (1 + frequencies))
        weights, starts, unseen = _unit_weights(terms.starts, terms.counts, idf, columns)
        seen = columns >= 0
        units = UnitVectors(
            weights[seen].astype(np.float32), columns[seen].astype(np.int32), starts, len(self.vocabulary) + 1
        )
        return Weighted(terms, columns, weights, units, unseen)

    @cached_property
    def _frequencies(self) -> Ints:
        """How many distinct texts hold each term; and last, 0 for a term never seen."""
        return np.bincount(self.columns, minlength=len(self.vocabulary) + 1)


@kernel
def _places(vocabulary: Ints, keys: Ints) -> Ints:
    """The position of each key in the sorted vocabulary, or −1."""
    places = np.empty(len(keys), np.int64)
    for at in range(len(keys)):
        low = last_not_above(vocabulary, keys[at])
        places[at] = low if len(vocabulary) and vocabulary[low] == keys[at] else -1
    return places


@kernel
def _unit_weights(starts: Ints, counts: NDArray[np.int16], idf: Floats, columns: Ints) -> tuple[Floats, Ints, Floats]:
    """The terms' weights, of unit length in each text; where its known terms start; and its share of unknown ones."""
    weights, known_starts, unseen = np.empty(len(idf)), np.zeros(len(starts), np.int64), np.empty(len(starts) - 1)
    for text in range(len(unseen)):
        first, stop, square, known = starts[text], starts[text + 1], 0.0, 0
        for at in range(first, stop):
            weights[at] = idf[at] * (1 + math.log(counts[at]) if counts[at] > 1 else 1.0)
            square, known = square + weights[at] ** 2, known + (columns[at] >= 0)
        for at in range(first, stop):
            weights[at] /= math.sqrt(square)
        known_starts[text + 1], unseen[text] = known_starts[text] + known, (stop - first - known) / max(stop - first, 1)
    return weights, known_starts, unseen
