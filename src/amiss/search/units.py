"""Rows scaled to unit length, dense or sparse, in a form that a model file can hold."""

import math
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from amiss.core.arrays import Bools, Floats, Ints, Reals, owners_of
from amiss.core.compiled import vector_kernel
from amiss.core.storage.records import Record, Shape, are_indices, are_offsets

Indices = NDArray[np.integer]  # SciPy chooses 32 or 64 bits

NARROW = 64  # up to this many dimensions, neighbours can lie too close for single precision
HASH_BLOCK = 2**22  # numbers that are hashed at a time, since the product widens each to 64 bits
# A sum of squares outside these bounds has lost digits, or may overflow.
MIN_SQUARE = 1e-280
MAX_SQUARE = 1e280
TINY = 1e-300  # stands in for the largest entry of a zero row


class UnitVectors(Record):
    """Dense `values` of shape (rows, width), or the three arrays of a CSR matrix. A zero row stays zero."""

    values: Annotated[NDArray[np.floating[Any]], Shape()]
    columns: Annotated[NDArray[np.int32], Shape("values")] | None
    starts: Annotated[Ints, Shape("starts")] | None
    width: int

    @classmethod
    def of(cls, matrix: Any) -> Self:
        """Wrap rows that are already scaled."""
        if not sparse.issparse(matrix):
            return cls(matrix, None, None, matrix.shape[1])
        rows = sparse.csr_array(matrix)
        values = rows.data.astype(np.float32, copy=False)
        columns = rows.indices.astype(np.int32, copy=False)
        return cls(values, columns, rows.indptr.astype(np.int64, copy=False), rows.shape[1])

    @classmethod
    def scaled(cls, matrix: Any) -> tuple[Self, Floats]:
        """Scale any rows, dense or sparse. Also returns their lengths: NaN for a row that is not finite."""
        if sparse.issparse(matrix):
            rows, lengths = _scale_sparse(matrix)
            return cls.of(rows), lengths
        matrix = np.ascontiguousarray(matrix, np.float32 if matrix.dtype == np.float32 else float)
        units = np.empty(matrix.shape, float if matrix.shape[1] <= NARROW else np.float32)
        return cls.of(units), _scale(matrix, units)

    def is_consistent(self) -> bool:
        if self.columns is None or self.starts is None:
            return self.columns is None and self.starts is None and self.values.shape[1:] == (self.width,)
        return (
            self.values.shape == self.columns.shape
            and are_offsets(self.starts, len(self.values))
            and are_indices(self.columns, self.width)
        )

    @property
    def is_sparse(self) -> bool:
        return self.starts is not None

    @cached_property
    def matrix(self) -> Any:
        if self.starts is None:
            return self.values
        return sparse.csr_array((self.values, self.columns, self.starts), shape=(len(self), self.width))

    def __len__(self) -> int:
        return len(self.values) if self.starts is None else len(self.starts) - 1

    def __getitem__(self, rows: Ints | slice) -> Self:
        return self.of(self.matrix[rows])

    def like(self, other: "UnitVectors") -> Self:
        """These rows, dense or sparse as the others are."""
        if self.is_sparse == other.is_sparse:
            return self
        if other.is_sparse:
            return self.of(sparse.csr_array(self.values))
        dense, _ = self.scaled(self.matrix.toarray())
        return dense

    def joined(self, other: "UnitVectors") -> Self:
        """These rows, and then the others."""
        both = [self.matrix, other.like(self).matrix]
        return self.of(sparse.vstack(both, format="csr") if self.is_sparse else np.vstack(both))

    def sums(self, groups: Ints, count: int) -> Any:
        """(count, width): the sum of the rows in each group."""
        members = sparse.csr_array((np.ones(len(self)), (groups, np.arange(len(self)))), shape=(count, len(self)))
        return members @ self.matrix

    def total(self) -> Any:
        """(1, width): the sum of all the rows."""
        return self.sums(np.zeros(len(self), np.int64), 1)

    def squares(self) -> Floats:
        """Each row's squared length."""
        if self.is_sparse:
            return np.asarray(self.matrix.power(2).sum(axis=1), dtype=float)
        return np.asarray(np.einsum("ij,ij->i", self.values, self.values), dtype=float)

    def is_zero(self) -> Bools:
        return np.asarray(self.squares() == 0)

    def hashes(self) -> Ints:
        """A number for each row, which equal rows share."""
        bits = (self.values.astype(np.float32) + np.float32(0)).view(np.uint32)  # adding 0 turns −0 into 0
        if self.starts is None or self.columns is None:
            factors = _hash_factors(np.arange(self.width))
            blocks = np.array_split(bits, 1 + bits.size // HASH_BLOCK)
            return np.concatenate([block @ factors for block in blocks]).view(np.int64)
        totals = np.r_[np.uint64(0), np.cumsum(bits * _hash_factors(self.columns), dtype=np.uint64)]
        return np.asarray(np.diff(totals[self.starts]).view(np.int64))


def _hash_factors(numbers: Indices) -> NDArray[np.uint64]:
    """An odd pseudo-random factor for each column."""
    spread = (numbers.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return np.asarray((spread ^ (spread >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9) | np.uint64(1))


def _scale_sparse(matrix: Any) -> tuple[sparse.csr_array, Floats]:
    """A copy with rows of unit length, and their lengths. Each is first divided by its largest entry."""
    rows = sparse.csr_array(matrix, dtype=float, copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    owners = owners_of(rows.indptr)
    largest = np.zeros(rows.shape[0])
    with np.errstate(invalid="ignore"):
        np.maximum.at(largest, owners, np.abs(rows.data))
        rows.data /= largest[owners]
        lengths = np.sqrt(np.bincount(owners, rows.data**2, rows.shape[0]))
        rows.data /= lengths[owners]
    return rows, lengths * largest


@vector_kernel
def _scale(rows: Reals, units: Reals) -> Floats:
    """Fill `units`, and return the lengths. A row whose squares overflow or vanish is first brought near 1."""
    lengths = np.empty(len(rows))
    for row in range(len(rows)):
        given = rows[row]
        unit = units[row]
        divisor = 1.0
        square = 0.0
        for axis in range(len(given)):
            square += np.float64(given[axis]) ** 2
        if not MIN_SQUARE < square < MAX_SQUARE and not math.isnan(square):
            divisor = TINY
            for axis in range(len(given)):
                divisor = max(divisor, abs(given[axis]))
            square = 0.0
            for axis in range(len(given)):
                square += (given[axis] / divisor) ** 2

        lengths[row] = divisor * math.sqrt(square)
        factor = 1 / math.sqrt(square) if square > 0 else 0.0
        if divisor == 1:
            for axis in range(len(given)):
                unit[axis] = given[axis] * factor
        else:  # in two steps, since one factor might overflow
            for axis in range(len(given)):
                unit[axis] = given[axis] / divisor
            for axis in range(len(given)):
                unit[axis] *= factor
    return lengths
