"""The published method: one von Mises-Fisher distribution, with a χ² for its scores.

Idé and Sugiyama, *Anomaly Detection and Change Detection* (2015), chapter 7.
"""

from typing import ClassVar, Self

import numpy as np

from amiss.core.arrays import Floats
from amiss.core.calibration.chi_squared import ChiSquared
from amiss.core.formatting import figure
from amiss.directions.vectors import VectorDetector, Vectors, origins_of
from amiss.errors import AmissError
from amiss.search.index import Index
from amiss.search.units import UnitVectors

ROWS_PER_DIMENSION = 100  # with more, no row pulls the mean enough to need leaving out
MIN_LENGTH = 1e-9  # a shorter sum of unit vectors is rounding error
MIN_SQUARE = 1e-12  # of the sum of all rows but one, so that it can be divided by


class Vmf(VectorDetector):
    """Scores `1 − μᵀx`, where μ is the mean direction."""

    method: ClassVar[str] = "vmf"
    count: int  # of the normal vectors
    length: float  # of their sum
    calibration: ChiSquared

    @classmethod
    def fit(cls, vectors: Vectors) -> Self:
        return cls.learn(vectors.with_direction())

    @classmethod
    def learn(cls, vectors: Vectors) -> Self:
        """Like `fit`, but keeps zero vectors."""
        units = vectors.units
        mean, length = _direction(units.total())
        _, distances = Index(mean).closest(units)
        scores = distances
        if units.width >= len(units) / ROWS_PER_DIMENSION:
            scores = _leave_one_out(distances, length, units.squares())
        calibration = ChiSquared.of(scores.mean(), scores.var())
        origins = origins_of(vectors.rows[[distances.argmin()]])
        return cls(mean, origins, len(units), length, calibration)

    def update(self, vectors: Vectors) -> Self:
        return self.with_more(vectors.with_direction())

    def with_more(self, vectors: Vectors) -> Self:
        """Like `update`, but keeps zero vectors.

        The old rows are not stored. The moments of their scores about the new mean follow from the old moments,
        assuming that the rows were symmetric about the old mean.
        """
        units = vectors.units.like(self.stored)
        mean, length = _direction(self.length * self.stored.matrix + units.total())
        index = Index(mean)
        _, distances = index.closest(units)
        _, turn = index.closest(self.stored)
        cosine = 1 - turn.item()  # between the old mean and the new

        old = self.calibration
        orthogonal_variance = max(0.0, 1 - (1 - old.mean) ** 2 - old.variance) / max(1, units.width - 1)
        old_mean = 1 - (1 - old.mean) * cosine
        old_square = old_mean**2 + old.variance * cosine**2 + orthogonal_variance * (1 - cosine**2)

        count = self.count + len(units)
        mean_score = (self.count * old_mean + distances.sum()) / count
        mean_square = (self.count * old_square + distances @ distances) / count
        calibration = ChiSquared.of(mean_score, mean_square - mean_score**2)
        return type(self)(mean, self.origins, count, length, calibration)

    def phrase(self, row: str, cosine: str) -> str:
        return f"a cosine of {cosine} with the mean direction, whose nearest normal is {row}"

    def facts(self) -> list[str]:
        fitted = self.calibration
        return [f"χ² with {figure(fitted.degrees)} degrees of freedom and scale {figure(fitted.scale)}"]


def _leave_one_out(distances: Floats, length: float, squares: Floats) -> Floats:
    """Each row's score against the mean of the others.

    With S the sum of all rows, of this `length`, the cosine is (xᵀS − ‖x‖²) / ‖S − x‖. `squares` are the ‖x‖², which
    for a text can be under 1.
    """
    products = length * (1 - distances)
    rest_lengths = np.sqrt(np.maximum(length**2 - 2 * products + squares, MIN_SQUARE))
    cosines = (products - squares) / rest_lengths
    return np.asarray((1 - cosines).clip(distances, 2))


def _direction(total: Floats) -> tuple[UnitVectors, float]:
    """The direction and the length of a sum of rows, (1, width)."""
    mean, lengths = UnitVectors.scaled(total)
    if lengths[0] < MIN_LENGTH:
        raise AmissError("the normal items cancel out, so they have no mean direction; use the method neighbors")
    return mean, float(lengths[0])
