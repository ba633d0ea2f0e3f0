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


class Vmf(VectorDetector):
    """Scores `1 − μᵀx`, where μ is the mean direction."""

    method: ClassVar[str] = "vmf"
    count: int
    length: float  # of the sum of the normal vectors
    calibration: ChiSquared

    @classmethod
    def fit(cls, vectors: Vectors) -> Self:
        return cls.learn(vectors.with_direction())

    @classmethod
    def learn(cls, vectors: Vectors) -> Self:
        """Like `fit`, but keeps zero vectors."""
        units = vectors.units
        mean, length = _direction(units.total())
        distances = Index(mean).nearest(units, 1)[1].ravel()
        # With S the sum, leaving x out gives the cosine (xᵀS − ‖x‖²) / ‖S − x‖. Short text vectors need that.
        along, squares = length * (1 - distances), units.squares()
        rest = np.sqrt(np.maximum(length**2 - 2 * along + squares, 1e-12))
        scores = distances if units.width < len(units) / 100 else (1 - (along - squares) / rest).clip(distances, 2)
        calibration = ChiSquared.of(scores.mean(), scores.var())
        return cls(mean, origins_of(vectors.rows[[distances.argmin()]]), len(units), length, calibration)

    def update(self, vectors: Vectors) -> Self:
        return self.with_more(vectors.with_direction())

    def with_more(self, vectors: Vectors) -> Self:
        """Like `update`, but keeps zero vectors.

        The old rows are not stored. The moments of their scores about the new mean follow from the old moments,
        assuming that the rows were symmetric about the old mean.
        """
        units, old = vectors.units.like(self.stored), self.calibration
        mean, length = _direction(self.length * self.stored.matrix + units.total())
        index = Index(mean)
        distances, cosine = index.nearest(units, 1)[1].ravel(), 1 - index.nearest(self.stored, 1)[1].item()
        orthogonal_variance = max(0.0, 1 - (1 - old.mean) ** 2 - old.variance) / max(1, units.width - 1)
        old_mean = 1 - (1 - old.mean) * cosine
        old_square = old_mean**2 + old.variance * cosine**2 + orthogonal_variance * (1 - cosine**2)
        count = self.count + len(units)
        first = (self.count * old_mean + distances.sum()) / count
        second = (self.count * old_square + distances @ distances) / count
        return type(self)(mean, self.origins, count, length, ChiSquared.of(first, second - first**2))

    def phrase(self, row: str, cosine: str) -> str:
        return f"a cosine of {cosine} with the mean direction, whose nearest normal is {row}"

    def facts(self) -> list[str]:
        fitted = self.calibration
        return [f"χ² with {figure(fitted.degrees)} degrees of freedom and scale {figure(fitted.scale)}"]


def _direction(total: Floats) -> tuple[UnitVectors, float]:
    mean, lengths = UnitVectors.scaled(total)
    if lengths[0] < 1e-9:
        raise AmissError("the normal items cancel out, so they have no mean direction; use the method neighbors")
    return mean, float(lengths[0])
