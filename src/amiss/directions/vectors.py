"""The items of the kind `vectors`, and the base class of its detectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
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
        nearest, distances = self.index.nearest(units, 1)
        return distances.ravel(), nearest.ravel(), distances.ravel()

    def score(self, vectors: Vectors) -> Scores:
        scores, nearest, distances = self.measure(vectors.units)
        return Scores(scores, partial(self._explain, vectors, nearest, distances))

    @property
    def outlier_cutoff(self) -> float:
        """A quantile fence on √score, which scales as a Euclidean distance; at least half the circular variance."""
        median, high = (self.calibration.threshold(share) ** 0.5 for share in (0.5, 0.2))
        spread = 1 - UnitVectors.scaled(self.stored.total())[1][0] / len(self.stored)
        return float(max((median + 7 * (high - median)) ** 2, spread / 2))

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
        given, usual = units.matrix, self.stored.matrix[nearest[which]]
        item, axes = _largest(abs(given - usual))
        values, expected = (np.asarray(side[item, axes], dtype=float) for side in (given, usual))
        blame = (values - expected) ** 2 + 1e-100
        parts = [vectors.names[axis] if vectors.names else f"x{axis}" for axis in axes]
        found = zip(self.origins[nearest[which]], distances[which], units.is_zero(), strict=True)
        reasons = [ZERO_VECTOR if is_zero else self._reason(origin, distance) for origin, distance, is_zero in found]
        causes = [parts[first] for first in np.flatnonzero(np.diff(item, prepend=-1))]
        shares = blame / np.bincount(item, blame)[item]
        return Explanation(causes, reasons, Parts(item, parts, values, expected, shares))

    def _reason(self, origin: Ints, distance: float) -> str:
        row, update = origin
        return self.phrase(f"row {row} of update {update}" if update else f"row {row}", figure(1 - distance, beside=1))


def origins_of(rows: Ints, update: int = 0) -> Ints:
    return np.column_stack([rows, np.full(len(rows), update)])


def _largest(differences: Floats) -> tuple[Ints, Ints]:
    """The rows and columns of each row's largest entries, largest first: at least one."""
    if not sparse.issparse(differences):
        most = min(MAX_PARTS, differences.shape[1])
        axes = np.argpartition(-differences, most - 1, axis=1)[:, :most]
        order = np.argsort(-np.take_along_axis(differences, axes, axis=1), axis=1, kind="stable")
        return np.repeat(np.arange(len(axes)), most), np.take_along_axis(axes, order, axis=1).ravel()
    rows = sparse.csr_array(differences)
    chosen = [
        rows.indices[start:stop][np.argsort(-rows.data[start:stop], kind="stable")[:MAX_PARTS]] if stop > start else [0]
        for start, stop in zip(rows.indptr, rows.indptr[1:], strict=False)
    ]
    return np.repeat(np.arange(len(chosen)), list(map(len, chosen))), np.concatenate(chosen)
