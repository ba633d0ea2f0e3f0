"""The published method: a graph kernel, kernel PCA to a few dimensions, then a one-class SVM.

Ye and Zhang, "An anomaly detection algorithm for complex data" (2015), doi:10.13274/j.cnki.hdzj.2015.05.047.
"""

from collections.abc import Callable
from typing import Annotated, ClassVar, Self

import numpy as np
from scipy.linalg import eigh

from amiss.core.arrays import Bools, Floats
from amiss.core.calibration.conformal import Conformal, folds
from amiss.core.calibration.crossfit import cross_fit
from amiss.core.formatting import suggestion
from amiss.core.storage.records import Record, Shape
from amiss.errors import AmissError, check_count, log
from amiss.graphs import kernels
from amiss.graphs.detector import GraphDetector
from amiss.graphs.index import GraphIndex
from amiss.graphs.random_walk import random_walk_kernel
from amiss.graphs.view import View
from amiss.items.graphs import GraphBatch, Shapes

KERNELS: dict[str, Callable[..., Floats]] = {
    "wl": kernels.wl_kernel,
    "minmax": kernels.minmax_kernel,
    "shortest-path": kernels.shortest_path_kernel,
    "random-walk": random_walk_kernel,
}
MIN_GRAPHS = 5  # distinct graphs: one for each fold
MAX_GRAPHS = 10_000  # distinct graphs: the kernel matrix is held whole
ROUNDING = 1e-10  # of the largest similarity: a smaller eigenvalue is no direction


class Projection(Record):
    """Centred kernel PCA."""

    means: Annotated[Floats, Shape("graphs")]  # of the training kernel's columns
    axes: Annotated[Floats, Shape("graphs", "dimensions")]

    @classmethod
    def fit(cls, gram: Floats, dimensions: int) -> Self:
        """Find the leading axes of a training kernel. There are fewer than `dimensions` if its rank is lower."""
        means = gram.mean(axis=0)
        centred = gram - means - means[:, None] + means.mean()
        leading = max(0, len(gram) - dimensions), len(gram) - 1
        values, vectors = eigh(centred, subset_by_index=leading)
        is_real = values > ROUNDING * max(gram.max(), 1e-300)
        return cls(means, vectors[:, is_real] / np.sqrt(values[is_real]))

    def __call__(self, similarities: Floats) -> Floats:
        """The points (graphs, dimensions) of graphs with these similarities to the training ones."""
        centred = similarities - self.means - similarities.mean(axis=1, keepdims=True) + self.means.mean()
        return np.asarray(centred @ self.axes)


class Boundary(Record):
    """A one-class SVM with a Gaussian kernel, as plain arrays."""

    supports: Annotated[Floats, Shape("supports", "dimensions")]
    weights: Annotated[Floats, Shape("supports")]  # scaled so that the kernel sums to 1 on the boundary
    gamma: float

    @classmethod
    def fit(cls, points: Floats, nu: float) -> Self:
        from sklearn.svm import OneClassSVM

        if not points.shape[1]:  # the graphs are all alike
            return cls(points[:1], np.ones(1), 1.0)
        gamma = float(1 / (points.shape[1] * points.var()))
        svm = OneClassSVM(nu=nu, gamma=gamma).fit(points)
        return cls(svm.support_vectors_, svm.dual_coef_[0] / svm.offset_[0], gamma)

    def __call__(self, points: Floats) -> Floats:
        """`−ln(Σ αk / ρ)`: it ranks as the SVM does and is positive outside, but does not level off far away."""
        exponents = np.log(self.weights) - self.gamma * ((points[:, None] - self.supports) ** 2).sum(axis=2)
        return np.asarray(-np.logaddexp.reduce(exponents, axis=1))


class KpcaSvm(GraphDetector):
    """Scores how far a graph's projection lies outside the boundary around the normal ones'."""

    method: ClassVar[str] = "kpca-svm"
    shapes: Shapes  # the indexed graphs
    kernel: str
    dimensions: int
    nu: float
    projection: Projection
    boundary: Boundary
    calibration: Conformal

    @classmethod
    def fit(cls, batch: GraphBatch, kernel: str = "wl", dimensions: int = 10, nu: float = 0.1) -> Self:
        name = str(kernel).replace("_", "-")
        if name not in KERNELS:
            raise AmissError(f"there is no kernel {kernel!r}; {suggestion(name, KERNELS)}")
        if not isinstance(nu, float) or not 0 < nu < 1:
            raise AmissError(f"nu must lie between 0 and 1, not {nu!r}")
        if batch.shapes.is_directed:
            log.info("The method kpca-svm does not use the direction of edges.")
        if batch.weights:
            log.info("The method kpca-svm does not use the weights of edges.")
        index, new = _added(GraphIndex.empty(), batch)
        return cls._calibrated(index, new, name, check_count("dimensions", dimensions), nu)

    def is_consistent(self) -> bool:
        shape = len(self.shapes), self.boundary.supports.shape[1]
        return self.kernel in KERNELS and len(self.shapes) == len(self.index) and self.projection.axes.shape == shape

    def update(self, batch: GraphBatch) -> Self:
        index, new = _added(self.index, batch)
        return self._calibrated(index, Shapes.joined([self.shapes, new]), self.kernel, self.dimensions, self.nu)

    def measure(self, shapes: Shapes) -> Floats:
        return self.boundary(self.projection(KERNELS[self.kernel](shapes, self.shapes)))

    def facts(self) -> list[str]:
        return [*super().facts(), f"{self.kernel} kernel, {self.projection.axes.shape[1]} dimensions"]

    @classmethod
    def _calibrated(cls, index: GraphIndex, shapes: Shapes, kernel: str, dimensions: int, nu: float) -> Self:
        """ν is no false-alarm rate, so the scores are calibrated in five folds."""
        if not MIN_GRAPHS <= len(index) <= MAX_GRAPHS:
            raise AmissError(
                f"kpca-svm takes {MIN_GRAPHS} to {MAX_GRAPHS:,} distinct graphs, not {len(index):,}; "
                "use the default method"
            )

        gram = KERNELS[kernel](shapes)

        def learn(gram: Floats) -> tuple[Projection, Boundary]:
            projection = Projection.fit(gram, dimensions)
            return projection, Boundary.fit(projection(gram), nu)

        def score(model: tuple[Projection, Boundary], held_out: Bools) -> Floats:
            projection, boundary = model
            return boundary(projection(gram[np.ix_(held_out, ~held_out)]))

        _, scores = cross_fit(folds(len(index), ordered=False), lambda rows: learn(gram[np.ix_(rows, rows)]), score)
        calibration = Conformal.of(scores[index.duplicates.held_out(MAX_GRAPHS)])
        return cls(index, shapes, kernel, dimensions, nu, *learn(gram), calibration)


def _added(earlier: GraphIndex, batch: GraphBatch) -> tuple[GraphIndex, Shapes]:
    """The index with more graphs, and those that are new to it."""
    shapes = View().of(batch).shapes
    index, places = earlier.added(shapes, batch.ids)
    distinct, firsts = np.unique(places, return_index=True)
    return index, shapes.take(firsts[distinct >= len(earlier)])
