"""The normal texts as counts of terms, and the TF-IDF vectors that they give to any text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from amiss._utils.arrays import Bools, Floats, Ints
from amiss.directions.units import UnitVectors
from amiss.items.duplicates import DuplicateCounts
from amiss.storage.records import Record, Shape, are_indices, are_offsets
from amiss.text.masking import Masking, hashes_of, tidy
from amiss.text.terms import Terms, terms_of

MAX_TEXTS = 20_000  # calibrating is quadratic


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

    @classmethod
    def fit(cls, texts: Texts, words: bool, log: bool | None) -> tuple[Self, list[str]]:
        """The corpus, and the masked texts that it stores."""
        masking = Masking.fit([tidy(text) for text in texts.texts], log)
        none = np.empty(0, np.int64), np.zeros(1, np.int64), np.empty(0, np.int32), np.empty(0, np.int16)
        return cls(masking, bool(words), DuplicateCounts.empty(), *none).added(texts)

    def is_consistent(self) -> bool:
        return (
            len(self.starts) == len(self.duplicates) + 1
            and are_offsets(self.starts, len(self.columns))
            and are_indices(self.columns, len(self.vocabulary))
        )

    def added(self, texts: Texts) -> tuple[Self, list[str]]:
        """The corpus with more texts, and the masked forms of those that are new to it."""
        tidied = [tidy(text) for text in texts.texts]
        masked = self.masking.apply(tidied)
        duplicates, rows = self.duplicates.added(hashes_of(masked), hashes_of(tidied), MAX_TEXTS)
        new = [masked[row] for row in rows]
        terms = terms_of(new, self.words)
        vocabulary, columns = np.unique(np.r_[self.vocabulary[self.columns], terms.keys], return_inverse=True)
        starts, counts = np.r_[self.starts, self.starts[-1] + terms.starts[1:]], np.r_[self.counts, terms.counts]
        order = np.argsort(_owners(starts) * len(vocabulary) + columns)  # in order, n-grams would reveal the text
        bags = starts, columns[order].astype(np.int32), counts[order]
        return type(self)(self.masking, self.words, duplicates, vocabulary, *bags), new

    def masked(self, texts: Texts) -> list[str]:
        return self.masking.apply([tidy(text) for text in texts.texts])

    def weigh(self, masked: Sequence[str]) -> Weighted:
        terms = terms_of(masked, self.words)
        places, distinct = pd.factorize(terms.keys)
        found = np.searchsorted(self.vocabulary, distinct)
        columns = np.where(np.r_[self.vocabulary, 0][found] == distinct, found, -1)[places]
        return self._weigh(terms, columns, self._frequencies[columns], len(self.duplicates))

    def stored(self, left_out: Bools | None = None) -> Weighted:
        """The corpus's own texts. One that is left out is weighted as if the corpus had never held it."""
        terms = Terms(self.starts, self.vocabulary[self.columns], self.counts)
        lost = 0 if left_out is None else left_out[_owners(self.starts)]
        frequencies = self._frequencies[self.columns] - lost
        return self._weigh(terms, np.where(frequencies > 0, self.columns, -1), frequencies, len(self.duplicates) - lost)

    def _weigh(self, terms: Terms, columns: Ints, frequencies: Ints, texts: int | Ints) -> Weighted:
        """Sublinear TF-IDF. Unseen terms count in the norm, or a text of them would look like its few known ones."""
        owners, count, seen = _owners(terms.starts), len(terms.starts) - 1, columns >= 0
        weights = (1 + np.log(terms.counts, dtype=float)) * (1 + np.log((1 + texts) / (1 + frequencies)))
        weights /= np.sqrt(np.bincount(owners, weights**2, count))[owners]
        known, sizes = np.bincount(owners[seen], minlength=count), np.diff(terms.starts)
        starts, width = np.r_[0, np.cumsum(known)], len(self.vocabulary) + 1
        units = UnitVectors(weights[seen].astype(np.float32), columns[seen].astype(np.int32), starts, width)
        return Weighted(terms, columns, weights, units, (sizes - known) / np.maximum(sizes, 1))

    @cached_property
    def _frequencies(self) -> Ints:
        """How many distinct texts hold each term; and last, 0 for a term never seen."""
        return np.bincount(self.columns, minlength=len(self.vocabulary) + 1)


def _owners(starts: Ints) -> Ints:
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))
