"""The default for graphs: how much of a graph the normal ones cannot account for."""

from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy.linalg import cholesky, lapack, solve_triangular

from amiss._utils.arrays import Floats
from amiss.calibration.bounded import Bounded
from amiss.errors import AmissError
from amiss.graphs.blame import GraphDetector
from amiss.graphs.library import Library, query_of
from amiss.graphs.neighbors import GraphNeighbors
from amiss.items.duplicates import NEIGHBORS
from amiss.items.graphs import GraphBatch, Shapes

RIDGE = 0.1
LARGE = 5000
MOST = 15_000  # distinct graphs: the kernel matrix then takes 1.8 GB


class Residual(GraphDetector):
    """Scores `1 − kᵀ(K + λI)⁻¹k`: a soft kernel-PCA residual, with no dimension to choose."""

    method: ClassVar[str] = "residual"
    calibration: Bounded

    @classmethod
    def is_large(cls, batch: GraphBatch) -> bool:
        return len(batch) > LARGE

    @classmethod
    def fit(cls, batch: GraphBatch) -> Self:
        library = Library.empty().added(batch)[0]
        if len(library) > MOST:
            raise AmissError(f"the method residual takes up to {MOST:,} distinct graphs; use the method neighbors")
        return cls._calibrated(library)

    def updated(self, batch: GraphBatch) -> GraphDetector:
        library = self.library.added(batch)[0]
        return (
            GraphNeighbors.of(library)
            if len(self.library) <= LARGE < len(library) or len(library) > MOST
            else self._calibrated(library)
        )

    def measure(self, shapes: Shapes) -> Floats:
        similarities = self.library.similarities(*query_of(shapes))
        parts = solve_triangular(self._factor, similarities.T, lower=True, check_finite=False)
        return np.asarray(1 - (parts**2).sum(axis=0))

    @cached_property
    def _factor(self) -> Floats:
        return _factor(self.library)

    @classmethod
    def _calibrated(cls, library: Library) -> Self:
        """The score is a Gaussian process's variance, to which each copy of a graph adds the precision 1/λ.

        With all copies it is `λᵢ − λᵢ²·(K + Λ)⁻¹ᵢᵢ`, so leaving one out is a subtraction of precisions.
        """
        tally, factor = library.tally, _factor(library)
        inverse = lapack.dtrtri(factor, lower=1)[0]
        copies, left = np.minimum(tally.votes, NEIGHBORS), np.minimum(tally.counts - 1, NEIGHBORS)
        variances = RIDGE / copies - (RIDGE / copies) ** 2 * np.einsum("ij,ij->j", inverse, inverse)
        scores, held = 1 / (1 / variances - (copies - left) / RIDGE), tally.held_out(MOST)
        detector = cls(library, Bounded.of(scores[held], tally.counts[held]))
        detector.__dict__["_factor"] = factor
        return detector


def _factor(library: Library) -> Floats:
    """The lower Cholesky factor of K + Λ, where a graph's ridge is λ over its copies, up to three."""
    gram = library.similarities(*library.tokens(np.arange(len(library))))
    gram[np.diag_indices_from(gram)] += RIDGE / np.minimum(library.tally.votes, NEIGHBORS)
    return np.asarray(cholesky(gram.T, lower=True, overwrite_a=True, check_finite=False))
