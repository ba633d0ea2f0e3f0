"""The items of the kind `vectors`, and the base class of its detectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Annotated

import numpy as np
from scipy import sparse

from amiss.core.arrays import Floats, Ints
from amiss.core.formatting import figure
from amiss.core.storage.records import Shape
from amiss.detector import Detector, Explanation, Parts, Scores
from amiss.errors import AmissError
from amiss.items.rows import Column
from amiss.search.index import Index
from amiss.search.units import UnitVectors

MAX_PARTS = 10  # dimensions that share a vector's blame
SLACK = 1e-12  # scores this close are tied
FENCE = 7  # an outlier lies so many times as far above the median as the 80th percentile does
LEAST_BLAME = 1e-100  # of a dimension, so that the shares of a vector always add up to 1
ZERO_VECTOR = "a zero vector, which has no direction"


@dataclass(frozen=True)
class Vectors:
    """A batch of vectors, scaled to unit length."""

    units: UnitVectors
    rows: Ints  # each one's position in the user's input
    names: tuple[str, ...] = ()  # of the dimensions, if they have any

    def __len__(self) -> int:
        return len(self.units)

    def __getitem__(self, rows: Ints) -> "Vectors":
        return Vectors(self.units[rows], self.rows[rows], self.names)

    def with_direction(self) -> "Vectors":
        """Without the zero vectors, from which there is nothing to learn."""
        zero = self.units.is_zero()
        if zero.all():
            raise AmissError("every vector is zero, and so has no direction; check what made them")
        return self[np.flatnonzero(~zero)] if zero.any() else self


class VectorDetector(Detector[Vectors]):
    """Scores a vector by its distances, `1 − cosine`, to the nearest of some stored directions."""

    stored: UnitVectors
    origins: Annotated[Ints, Shape("stored", 2)]  # the input row that each stands for, and its update's number or 0

    def is_consistent(self) -> bool:
        return len(self.origins) == len(self.stored) > 0

    def takes(self, columns: Sequence[Column], width: int) -> bool:
        return width == self.stored.width

    def measure(self, units: UnitVectors) -> tuple[Floats, Ints, Floats]:
        """The scores; and the nearest stored direction, with its distance. By default that is the score."""
        nearest, distances = self.index.closest(units)
        return distances, nearest, distances

    def score(self, vectors: Vectors) -> Scores:
        scores, nearest, distances = self.measure(vectors.units)
        return Scores(scores, partial(self._explain, vectors, nearest, distances))

    @property
    def outlier_cutoff(self) -> float:
        """A quantile fence on √score, which scales as a Euclidean distance; at least half the circular variance."""
        median = self.calibration.threshold(0.5) ** 0.5
        high = self.calibration.threshold(0.2) ** 0.5
        fence = (median + FENCE * (high - median)) ** 2
        _, (total_length,) = UnitVectors.scaled(self.stored.total())
        circular_variance = 1 - total_length / len(self.stored)
        return float(max(fence, circular_variance / 2))

    @cached_property
    def index(self) -> Index:
        return Index(self.stored)

    def origins_with(self, rows: Ints) -> Ints:
        """`origins`, with these rows as the next update's."""
        return np.vstack([self.origins, origins_of(rows, self.origins[:, 1].max() + 1)])

    def phrase(self, row: str, cosine: str) -> str:
        """The reason for an alarm, given the name of the nearest normal row and the cosine with it."""
        return f"nearest normal {row}, at a cosine of {cosine}"

    def _explain(
        self, vectors: Vectors, nearest: Ints, distances: Floats, which: Ints, _: Floats | None
    ) -> Explanation:
        """Blame the dimensions in which a vector differs most from its nearest direction."""
        units = vectors.units[which].like(self.stored)
        given = units.matrix
        usual = self.stored.matrix[nearest[which]]
        items, axes = _largest_entries(abs(given - usual))
        values = np.asarray(given[items, axes], dtype=float)
        expected = np.asarray(usual[items, axes], dtype=float)
        blame = (values - expected) ** 2 + LEAST_BLAME
        shares = blame / np.bincount(items, blame)[items]
        names = [vectors.names[axis] if vectors.names else f"x{axis}" for axis in axes]

        firsts = np.flatnonzero(np.diff(items, prepend=-1))  # each item's most blamed dimension
        causes = [names[first] for first in firsts]
        matches = zip(self.origins[nearest[which]], distances[which], units.is_zero(), strict=True)
        reasons = [ZERO_VECTOR if is_zero else self._reason(origin, distance) for origin, distance, is_zero in matches]
        return Explanation(causes, reasons, Parts(items, names, values, expected, shares))

    def _reason(self, origin: Ints, distance: float) -> str:
        row, update = origin
        name = f"row {row} of update {update}" if update else f"row {row}"
        return self.phrase(name, figure(1 - distance, beside=1))


def origins_of(rows: Ints, update: int = 0) -> Ints:
    """`VectorDetector.origins` for these rows of one input."""
    return np.column_stack([rows, np.full(len(rows), update)])


def _largest_entries(differences: Floats) -> tuple[Ints, Ints]:
    """The rows and the columns of each row's largest entries, largest first. A row has from 1 to `MAX_PARTS`."""
    if not sparse.issparse(differences):
        count = min(MAX_PARTS, differences.shape[1])
        axes = np.argpartition(-differences, count - 1, axis=1)[:, :count]
        order = np.argsort(-np.take_along_axis(differences, axes, axis=1), axis=1, kind="stable")
        axes = np.take_along_axis(axes, order, axis=1)
        return np.repeat(np.arange(len(axes)), count), axes.ravel()
    rows = sparse.csr_array(differences)
    chosen = []
    for start, stop in pairwise(rows.indptr):
        order = np.argsort(-rows.data[start:stop], kind="stable")[:MAX_PARTS]
        chosen.append(rows.indices[start + order] if stop > start else [0])
    return np.repeat(np.arange(len(chosen)), list(map(len, chosen))), np.concatenate(chosen)
