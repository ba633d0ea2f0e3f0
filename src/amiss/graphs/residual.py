"""The default for graphs: the part of a graph's features that lies outside the span of the normal ones'."""

from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy.linalg import cholesky, lapack, solve_triangular

from amiss.core.arrays import Floats
from amiss.errors import AmissError
from amiss.graphs.detector import MinMaxDetector
from amiss.graphs.index import GraphIndex, query_of
from amiss.graphs.neighbors import GraphNeighbors
from amiss.graphs.normal import Normal
from amiss.items.duplicates import NEIGHBORS
from amiss.items.graphs import GraphBatch, Shapes

RIDGE = 0.1  # λ: directions in which the normal graphs vary less than this count as new
LARGE = 2000  # graphs, above which the default is `neighbors`: it is as accurate there, and its time is not cubic
MAX_GRAPHS = 15_000  # distinct graphs: the kernel matrix then takes 1.8 GB


class Residual(MinMaxDetector):
    """Scores `1 − kᵀ(K + λI)⁻¹k`: a soft kernel-PCA residual, with no dimension to choose."""

    method: ClassVar[str] = "residual"

    @classmethod
    def is_large(cls, batch: GraphBatch) -> bool:
        return len(batch) > LARGE

    def update(self, batch: GraphBatch) -> MinMaxDetector:
        normal = self.normal.added(batch)
        if len(self.index) <= LARGE < len(normal.index) or len(normal.index) > MAX_GRAPHS:
            return GraphNeighbors.of(normal)
        return self.of(normal)

    def measure(self, shapes: Shapes) -> Floats:
        similarities = self.index.similarities(*query_of(shapes))
        parts = solve_triangular(self._factor, similarities.T, lower=True, check_finite=False)
        return np.asarray(1 - (parts**2).sum(axis=0))

    @cached_property
    def _factor(self) -> Floats:
        return _factor(self.index)

    @classmethod
    def of(cls, normal: Normal) -> Self:
        """The score is a Gaussian process's variance, to which each copy of a graph adds the precision 1/λ.

        With all copies it is `λᵢ − λᵢ²·(K + Λ)⁻¹ᵢᵢ`, so leaving one out is a subtraction of precisions.
        """
        index = normal.index
        if len(index) > MAX_GRAPHS:
            raise AmissError(
                f"the method residual takes up to {MAX_GRAPHS:,} distinct graphs; use the method neighbors"
            )
        duplicates = index.duplicates
        factor = _factor(index)
        inverse_factor = lapack.dtrtri(factor, lower=1)[0]
        inverse_diagonal = np.einsum("ij,ij->j", inverse_factor, inverse_factor)
        copies = np.minimum(duplicates.multiplicities, NEIGHBORS)
        copies_left = np.minimum(duplicates.counts - 1, NEIGHBORS)
        ridges = RIDGE / copies
        variances = ridges - ridges**2 * inverse_diagonal
        scores = 1 / (1 / variances - (copies - copies_left) / RIDGE)
        held = duplicates.held_out(MAX_GRAPHS)
        detector = cls.calibrated(normal, held, scores[held])
        detector.__dict__["_factor"] = factor  # fills the cached property, which would factor the matrix again
        return detector


def _factor(index: GraphIndex) -> Floats:
    """The lower Cholesky factor of K + Λ, where a graph's ridge is λ over its copies, up to three."""
    gram = index.similarities(*index.tokens(np.arange(len(index))))
    gram[np.diag_indices_from(gram)] += RIDGE / np.minimum(index.duplicates.multiplicities, NEIGHBORS)
    return np.asarray(cholesky(gram.T, lower=True, overwrite_a=True, check_finite=False))
