"""Exact nearest neighbours by cosine, in blocks."""

import numpy as np
from scipy import sparse

from amiss._utils.arrays import Floats, Ints, Reals, owners_of
from amiss._utils.compiled import kernel, vector_kernel
from amiss.directions.units import Indices, UnitVectors

BLOCK = 2**23  # cosines at a time
MAX_DENSE = 1024  # columns of a sparse matrix that go through BLAS
ROUNDING = 1e-6  # a smaller distance between sparse rows is rounding error


class Index:
    """Stored unit rows. Of sparse ones, the common columns go through BLAS, and the rest an inverted index."""

    def __init__(self, stored: UnitVectors) -> None:
        self.stored = stored
        if stored.columns is not None:
            self.used, columns, counts = np.unique(stored.columns, return_inverse=True, return_counts=True)
            self._used_or_none = np.append(self.used, -1)
            shape = len(stored), len(self.used) + 1  # the last column stands for all that no stored row has
            self.rows = sparse.csr_array((stored.values, columns, stored.starts), shape=shape)
            common = np.argsort(-counts, kind="stable")[:MAX_DENSE]
            common = common[counts[common] > max(20, len(stored) / 12)]
            self.places = np.full(shape[1], -1)
            self.places[common] = np.arange(len(common))
            self.dense, self.postings = self.rows[:, common].toarray(), self.rows.tocsc()

    def nearest(self, queries: UnitVectors, count: int) -> tuple[Ints, Floats]:
        """(queries, count): the nearest stored rows, or −1 where there are too few; and `1 − cosine`.

        BLAS only chooses the neighbours. Their distances are recomputed, since its rounding depends on the batch.
        """
        queries, step = queries.like(self.stored), max(1, min(2048, BLOCK // len(self.stored)))
        which, distances = np.empty((len(queries), count), np.int64), np.empty((len(queries), count))
        for start in range(0, len(queries), step):
            block = slice(start, start + step)
            search = self._sparse if self.stored.is_sparse else self._dense
            search(queries[block] if len(queries) > step else queries, which[block], distances[block])
        return which, distances

    def _dense(self, queries: UnitVectors, which: Ints, distances: Floats) -> None:
        _top_k(queries.values @ self.stored.values.T, which)
        _dense_distances(queries.values, self.stored.values, which, distances)

    def _sparse(self, queries: UnitVectors, which: Ints, distances: Floats) -> None:
        assert queries.columns is not None and queries.starts is not None
        columns = np.searchsorted(self.used, queries.columns)
        columns[self._used_or_none[columns] != queries.columns] = len(self.used)
        places, owners = self.places[columns], owners_of(queries.starts)
        common = np.zeros((len(queries), self.dense.shape[1] + 1), np.float32)
        common[owners, places] = queries.values  # the rare ones land in the spare last column
        cosines, rare = common[:, :-1] @ self.dense.T, places < 0
        postings = self.postings.indptr, self.postings.indices, self.postings.data
        _add_rare(cosines, owners[rare], columns[rare], queries.values[rare], *postings)
        _top_k(cosines, which)
        stored = self.rows.indptr, self.rows.indices, self.rows.data
        _sparse_distances(queries.starts, columns, queries.values, *stored, which, distances, len(self.places))


@kernel
def _add_rare(
    cosines: Reals, owners: Ints, columns: Ints, values: Reals, starts: Indices, rows: Indices, weights: Reals
) -> None:
    """Add each of the queries' rare entries to the cosines of the stored rows that hold its column."""
    for entry, column in enumerate(columns):
        sums, value = cosines[owners[entry]], values[entry]
        for at in range(starts[column], starts[column + 1]):
            sums[np.uint32(rows[at])] += value * weights[at]


@kernel
def _top_k(cosines: Reals, which: Ints) -> None:
    """The columns of each row's largest cosines, largest first, by insertion."""
    last = which.shape[1] - 1
    best = np.empty(last + 1, cosines.dtype)
    for row in range(len(cosines)):
        chosen, sums = which[row], cosines[row]
        for place in range(last + 1):
            best[place], chosen[place] = -np.inf, -1
        cutoff = best[last]
        for column in range(len(sums)):
            if sums[column] > cutoff:
                place = last
                while place > 0 and best[place - 1] < sums[column]:
                    best[place], chosen[place] = best[place - 1], chosen[place - 1]
                    place -= 1
                best[place], chosen[place] = sums[column], column
                cutoff = best[last]


@vector_kernel
def _dense_distances(queries: Reals, stored: Reals, which: Ints, distances: Floats) -> None:
    """`1 − cosine` as half the squared distance, which stays exact for close neighbours; 1 for a zero query."""
    for row in range(len(queries)):
        for place in range(which.shape[1]):
            query, other, square, length = queries[row], stored[which[row, place]], 0.0, 0.0
            for axis in range(len(query)):
                square += (np.float64(query[axis]) - other[axis]) ** 2
                length += abs(query[axis])
            distances[row, place] = square / 2 if length else 1.0


@kernel
def _sparse_distances(
    starts: Ints, columns: Ints, values: Reals,
    stored_starts: Indices, stored_columns: Indices, stored_values: Reals,
    which: Ints, distances: Floats, width: int,
) -> None:  # fmt: skip
    """Spread each query over a dense row, and take its dot product with each neighbour."""
    scratch = np.zeros(width)
    for row in range(len(which)):
        for at in range(starts[row], starts[row + 1]):
            scratch[columns[at]] = values[at]
        for place in range(which.shape[1]):
            other, distance = max(which[row, place], 0), 1.0
            for at in range(stored_starts[other], stored_starts[other + 1]):
                distance -= scratch[stored_columns[at]] * stored_values[at]
            distances[row, place] = distance if distance > ROUNDING else 0.0
        for at in range(starts[row], starts[row + 1]):
            scratch[columns[at]] = 0.0
