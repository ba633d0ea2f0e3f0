"""A symmetric matrix that evens out residuals. It is stored by its few special directions, so wide rows cost little."""

from functools import cached_property
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from amiss.core.arrays import Floats, Real
from amiss.core.storage.records import Record, Shape
from amiss.search.tiles import product, tiles_of


class Spectrum(NamedTuple):
    """Of the covariance of some residuals."""

    axes: Floats  # (dimensions, axes), the widest last
    variances: Floats
    total: float  # of all directions

    @classmethod
    def of(cls, residuals: Floats, most: int) -> Self:
        """With fewer rows than dimensions, the rows' Gram matrix has the same eigenvalues, and is smaller."""
        is_tall = len(residuals) >= residuals.shape[1]
        squares, axes = np.linalg.eigh(residuals.T @ residuals if is_tall else residuals @ residuals.T)
        total = max(float(squares.sum()), 0.0)
        kept = slice(max(int(squares.searchsorted(1e-12 * total or np.inf, "right")), len(squares) - most), None)
        axes = axes[:, kept] if is_tall else residuals.T @ (axes[:, kept] / squares[kept] ** 0.5)
        return cls(np.ascontiguousarray(axes), squares[kept] / len(residuals), total / len(residuals))

    def whitener(self, varying: int, shrinkage: float, least: float) -> "Whitener":
        """Each variance is shrunk towards their mean over the `varying` dimensions, or towards `least`."""
        rest = max(0.0, self.total - self.variances.sum()) / max(1, varying - len(self.variances))
        floor = shrinkage * max(self.total / max(1, varying), least)
        shrunk, others = (1 - shrinkage) * self.variances + floor, (1 - shrinkage) * rest + floor
        return Whitener(self.axes, np.sqrt(others / shrunk) - 1, float(others**-0.5))


class Whitener(Record):
    """The matrix `scale · (I + axes · diag(gains) · axesᵀ)`, where the axes are orthonormal."""

    axes: Annotated[Floats, Shape("dimensions", "axes")]
    gains: Annotated[Floats, Shape("axes")]
    scale: float

    @classmethod
    def of_covariance(cls, covariance: Floats) -> Self:
        variances, axes = np.linalg.eigh(covariance)
        return cls(np.ascontiguousarray(axes), np.sqrt(variances[0] / variances) - 1, float(variances[0] ** -0.5))

    def __len__(self) -> int:
        return len(self.axes)

    def __call__(self, points: NDArray[Real]) -> NDArray[Real]:
        """(rows, dimensions), in their own precision."""
        if (tiles := self._tiles.get(points.dtype)) is None:
            factors = [self.matrix] if self._is_small else [(self.axes * self.gains).T, self.axes]
            tiles = self._tiles[points.dtype] = [tiles_of(each.astype(points.dtype, copy=False)) for each in factors]
        if len(tiles) == 1:
            return product(points, tiles[0], len(self))
        return np.asarray(
            self.scale * (points + product(product(points, tiles[0], len(self.gains)), tiles[1], len(self)))
        )

    def power(self, exponent: float) -> Self:
        """That of −1 undoes it, and that of −2 is the covariance."""
        return type(self)(self.axes, (1 + self.gains) ** exponent - 1, self.scale**exponent)

    @property
    def matrix(self) -> Floats:
        matrix = self.axes * (self.scale * self.gains) @ self.axes.T
        matrix.flat[:: len(self) + 1] += self.scale
        return np.asarray(matrix)

    @property
    def diagonal(self) -> Floats:
        return np.asarray(self.scale * (1 + self.axes**2 @ self.gains))

    @property
    def _is_small(self) -> bool:
        return len(self) <= 2 * len(self.gains)

    @cached_property
    def _tiles(self) -> dict[np.dtype, list[NDArray[Any]]]:
        return {}
