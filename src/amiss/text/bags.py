"""Texts as bags of terms, which are numbered in a vocabulary."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from amiss.core.arrays import Ints
from amiss.text.terms import Terms


class Bags(NamedTuple):
    """Text i has the terms `vocabulary[columns[starts[i]:starts[i + 1]]]`, each `counts` times. Both ascend."""

    vocabulary: Ints
    starts: Ints
    columns: NDArray[np.int32]
    counts: NDArray[np.int16]

    @classmethod
    def empty(cls) -> "Bags":
        return cls(np.empty(0, np.int64), np.zeros(1, np.int64), np.empty(0, np.int32), np.empty(0, np.int16))

    @classmethod
    def of(cls, terms: Terms) -> "Bags":
        """Number the terms, and sort each text's: in the order in which they came, they would spell the text out."""
        columns, vocabulary = pd.factorize(terms.keys, sort=True)
        shape = len(terms.starts) - 1, len(vocabulary)
        unsorted = sparse.csr_array((terms.counts, columns, terms.starts), shape)
        rows = unsorted.tocsc().tocsr()  # sorts each row in linear time
        return cls(vocabulary, terms.starts, rows.indices.astype(np.int32), rows.data)

    @classmethod
    def joined(cls, parts: Sequence["Bags"]) -> "Bags":
        """The texts of all the parts, numbered in one vocabulary."""
        vocabulary = np.sort(pd.unique(np.concatenate([part.vocabulary for part in parts])))
        columns = [np.searchsorted(vocabulary, part.vocabulary).astype(np.int32)[part.columns] for part in parts]
        sizes = np.concatenate([np.diff(part.starts) for part in parts])
        counts = np.concatenate([part.counts for part in parts])
        return cls(vocabulary, np.r_[0, np.cumsum(sizes)], np.concatenate(columns), counts)
