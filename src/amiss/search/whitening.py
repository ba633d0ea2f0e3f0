"""A symmetric matrix that evens out residuals. It is stored by its few special directions, so wide rows cost little."""

from functools import cached_property
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from amiss.core.arrays import Floats, Real
from amiss.core.storage.records import Record, Shape
from amiss.search.tiles import product, tiles_of

NEGLIGIBLE = 1e-12  # an axis with a smaller share of the variance is rounding error


class Spectrum(NamedTuple):
    """The principal axes of the covariance of some residuals."""

    axes: Floats  # (dimensions, axes), the widest last
    variances: Floats  # along each
    total: float  # the variance of all directions, even those that are not among the axes

    @classmethod
    def of(cls, residuals: Floats, most: int) -> Self:
        """At `most` so many axes of (rows, dimensions) residuals, whose mean is taken to be 0."""
        is_tall = len(residuals) >= residuals.shape[1]
        # With fewer rows than dimensions, the rows' Gram matrix has the same eigenvalues, and is smaller.
        gram = residuals.T @ residuals if is_tall else residuals @ residuals.T
        squares, vectors = np.linalg.eigh(gram)
        total = max(float(squares.sum()), 0.0)
        negligible_count = int(squares.searchsorted(NEGLIGIBLE * total or np.inf, "right"))
        first = max(negligible_count, len(squares) - most)
        squares = squares[first:]
        axes = vectors[:, first:]
        if not is_tall:
            axes = residuals.T @ (axes / squares**0.5)
        return cls(np.ascontiguousarray(axes), squares / len(residuals), total / len(residuals))

    def whitener(self, varying: int, shrinkage: float, least: float) -> "Whitener":
        """Whiten by these variances, each shrunk towards their mean over the `varying` dimensions, or to `least`."""
        floor = shrinkage * max(self.total / max(1, varying), least)
        rest = max(0.0, self.total - self.variances.sum()) / max(1, varying - len(self.variances))
        along_axes = (1 - shrinkage) * self.variances + floor
        elsewhere = (1 - shrinkage) * rest + floor
        return Whitener(self.axes, np.sqrt(elsewhere / along_axes) - 1, float(elsewhere**-0.5))


class Whitener(Record):
    """The matrix `scale · (I + axes · diag(gains) · axesᵀ)`, where the axes are orthonormal."""

    axes: Annotated[Floats, Shape("dimensions", "axes")]
    gains: Annotated[Floats, Shape("axes")]
    scale: float

    @classmethod
    def of_covariance(cls, covariance: Floats) -> Self:
        """The inverse square root of a positive definite matrix."""
        variances, axes = np.linalg.eigh(covariance)
        return cls(np.ascontiguousarray(axes), np.sqrt(variances[0] / variances) - 1, float(variances[0] ** -0.5))

    def __len__(self) -> int:
        return len(self.axes)

    def __call__(self, points: NDArray[Real]) -> NDArray[Real]:
        """Whiten (rows, dimensions), in their own precision."""
        tiles = self._tiles.get(points.dtype)
        if tiles is None:
            factors = [self.matrix] if self._is_small else [(self.axes * self.gains).T, self.axes]
            tiles = [tiles_of(factor.astype(points.dtype, copy=False)) for factor in factors]
            self._tiles[points.dtype] = tiles
        if len(tiles) == 1:
            return product(points, tiles[0], len(self))
        along_axes = product(points, tiles[0], len(self.gains))
        correction = product(along_axes, tiles[1], len(self))
        return np.asarray(self.scale * (points + correction))

    def power(self, exponent: float) -> Self:
        """The matrix to this power. That of −1 undoes it, and that of −2 is the covariance."""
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
        """Whether one product with the full matrix costs no more than two with the axes."""
        return len(self) <= 2 * len(self.gains)

    @cached_property
    def _tiles(self) -> dict[np.dtype, list[NDArray[Any]]]:
        """A cache of the matrix's factors, laid out for `product`, by precision."""
        return {}
