"""BIRCH's CF-tree: a summary of any number of rows in a bounded number of micro-clusters."""

import math
from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from amiss.core.arrays import Floats
from amiss.core.formatting import counted
from amiss.errors import AmissError, check_count
from amiss.metrics.tree_kernels import CLUSTER, CLUSTERS, ENTRIES, Tree, empty_tree, insert

_LARGEST = 1e300  # beyond this, a radius might not fit in a float
_INITIAL_CAPACITY = 1024  # clusters; the arrays double as they fill
_MIN_BRANCHING = 3  # a split must leave two entries in each half
_NO_TREE = empty_tree(0, 0, _MIN_BRANCHING)  # until the first row tells the columns


class CFTree:
    """A height-balanced tree of micro-clusters, which stores no rows.

    A row walks down by nearest centres. The nearest cluster of its leaf absorbs it if their distance is at
    most `threshold`; otherwise it starts a cluster.

    Zhang, Ramakrishnan and Livny, "BIRCH: An Efficient Data Clustering Method for Very Large Databases"
    (SIGMOD 1996), phase 1.

    Args:
        max_clusters: One cluster more than this raises the threshold, and rebuilds the tree from its own clusters.
        threshold: The initial distance within which a cluster absorbs a row.
        branching: The most entries that a node holds: 3 or more.

    Examples:
        >>> tree = CFTree(threshold=3.0).partial_fit([[0.0], [2.0], [10.0]])
        >>> tree.centers.tolist(), tree.radii.tolist(), tree.weights.tolist()
        ([[1.0], [10.0]], [1.0, 0.0], [2.0, 1.0])
    """

    def __init__(self, max_clusters: int = 1000, threshold: float = 0.0, branching: int = 50) -> None:
        self.max_clusters = check_count("max_clusters", max_clusters)
        self.branching = check_count("branching", branching, least=_MIN_BRANCHING)
        self.threshold = _length("threshold", threshold)
        self._capacity = min(self.max_clusters + 1, _INITIAL_CAPACITY)
        self._tree = _NO_TREE

    @property
    def centers(self) -> Floats:
        """Each cluster's mean, (clusters, columns)."""
        return self._of_clusters(self._tree.means)

    @property
    def radii(self) -> Floats:
        """The root-mean-square distance from each cluster's rows to its centre, (clusters,)."""
        return self._of_clusters(self._tree.radii)

    @property
    def weights(self) -> Floats:
        """How many rows each cluster stands for, (clusters,)."""
        return self._of_clusters(self._tree.weights)

    def partial_fit(self, X: ArrayLike) -> Self:
        """Insert rows in order. How they are cut into calls makes no difference.

        Args:
            X: Finite numbers, (rows, columns), with the same columns in every call.

        Returns:
            This tree.

        Examples:
            >>> CFTree(threshold=3.0).partial_fit([[0.0, 0.0]]).partial_fit([[2.0, 0.0]]).centers.tolist()
            [[1.0, 0.0]]
        """
        rows = self._table("X", X)
        self._insert(rows, np.zeros(len(rows)), np.ones(len(rows)))
        return self

    def add_clusters(self, centers: ArrayLike, radii: ArrayLike, weights: ArrayLike) -> Self:
        """Insert clusters in order. Like a row, each is absorbed if a centre is within the threshold.

        Args:
            centers: Their means, (clusters, columns).
            radii: Their root-mean-square radii, (clusters,).
            weights: How many rows each stands for, (clusters,): more than 0.

        Returns:
            This tree.

        Examples:
            >>> tree = CFTree(threshold=5.0).add_clusters([[0.0], [4.0]], radii=[1, 1], weights=[3, 1])
            >>> tree.centers.tolist(), tree.weights.tolist()
            ([[1.0]], [4.0])
        """
        centers = self._table("centers", centers)
        radii = _numbers("radii", radii)
        weights = _numbers("weights", weights)
        if not radii.shape == weights.shape == (len(centers),):
            raise AmissError(
                f"radii and weights need one value for each of {counted(len(centers), 'center')}, "
                f"but their shapes are {radii.shape} and {weights.shape}"
            )
        if (radii < 0).any() or (weights <= 0).any():
            raise AmissError("radii must be 0 or more, and weights more than 0")
        self._insert(centers, radii.copy(), weights.copy())  # copies are writable, as the kernel expects
        return self

    def merge(self, other: "CFTree") -> Self:
        """Insert another tree's clusters, heaviest first, under the larger of the two thresholds.

        Args:
            other: A tree of the same columns. It is not changed.

        Returns:
            This tree.

        Examples:
            >>> CFTree().partial_fit([[0.0]]).merge(CFTree(threshold=3.0).partial_fit([[2.0]]))
            <CFTree of 1 cluster, threshold 3>
        """
        if not isinstance(other, CFTree):
            raise AmissError(f"merge takes a CFTree, not {type(other).__name__}; add rows with partial_fit")
        if other._size:
            self._check_width("the other tree", other._columns)
            self.threshold = max(self.threshold, other.threshold)
            self._insert(*other._heaviest_first())
        return self

    def __repr__(self) -> str:
        return f"<CFTree of {counted(self._size, 'cluster')}, threshold {self.threshold:.3g}>"

    @property
    def _size(self) -> int:
        return int(self._tree.counts[CLUSTERS])

    @property
    def _columns(self) -> int:
        return int(self._tree.means.shape[1])

    def _empty(self, columns: int) -> Tree:
        branching = min(self.branching, self.max_clusters + 1)  # no node can hold more anyway
        return empty_tree(self._capacity, columns, branching)

    def _of_clusters(self, values: Floats) -> Floats:
        """Of an array with a row for each entry, a copy of the micro-clusters' rows."""
        is_cluster = self._tree.below[: self._tree.counts[ENTRIES]] == CLUSTER
        return np.asarray(values[is_cluster.nonzero()[0]])

    def _heaviest_first(self) -> tuple[Floats, Floats, Floats]:
        weights = self.weights
        order = np.argsort(-weights, kind="stable")
        return self.centers[order], self.radii[order], weights[order]

    def _insert(self, centers: Floats, radii: Floats, weights: Floats) -> None:
        if len(centers) and not self._size:
            self._tree = self._empty(centers.shape[1])
        if not centers.flags.writeable:
            centers = centers.copy()  # or numba would compile a second time
        while len(centers):
            if self._size == self._capacity:
                self._grow()
            limits = float(self.threshold), self._capacity, self.max_clusters
            done, self.threshold = insert(self._tree, centers, radii, weights, *limits)
            centers = centers[done:]
            radii = radii[done:]
            weights = weights[done:]

    def _grow(self) -> None:
        self._capacity = min(self.max_clusters + 1, 2 * self._capacity)
        larger = self._empty(self._columns)
        for old, new in zip(self._tree, larger, strict=True):
            new[: len(old)] = old
        self._tree = larger

    def _table(self, name: str, values: ArrayLike) -> Floats:
        table = _numbers(name, values)
        if table.ndim != 2 or table.shape[1] == 0:
            raise AmissError(f"{name} must have the shape (rows, columns) with at least one column, not {table.shape}")
        self._check_width(name, table.shape[1])
        return table

    def _check_width(self, name: str, columns: int) -> None:
        if self._size and columns != self._columns:
            raise AmissError(
                f"{name} has {counted(columns, 'column')}, but this tree has {self._columns}; "
                "give the same columns every time"
            )


def _length(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise AmissError(f"{name} must be a finite distance of 0 or more, not {value!r}")
    return float(value)


def _numbers(name: str, values: ArrayLike) -> Floats:
    """`values` as contiguous floats, if all are real and finite."""
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"its type is {array.dtype}")
        numbers = np.asarray(array, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise AmissError(f"{name} must be a rectangular array of real numbers: {error}") from error
    if numbers.size and not -_LARGEST <= numbers.min() <= numbers.max() <= _LARGEST:
        place = np.argwhere(~(np.abs(np.atleast_1d(numbers)) <= _LARGEST))[0]
        raise AmissError(
            f"{name}{place.tolist()} is {np.atleast_1d(numbers)[tuple(place)]}; "
            f"drop or replace values that are missing, infinite or beyond ±{_LARGEST:g}"
        )
    return numbers
