"""The default for vectors: the mean cosine distance to the three nearest normal ones."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

from amiss.core.arrays import Floats, Ints
from amiss.core.calibration.conformal import Conformal
from amiss.core.formatting import counted
from amiss.directions.vectors import SLACK, VectorDetector, Vectors, origins_of
from amiss.items.duplicates import NEIGHBORS, DuplicateCounts
from amiss.search.index import Index
from amiss.search.plan import MAX_HELD_OUT, Found, Plan, index_of
from amiss.search.units import UnitVectors


@dataclass(frozen=True)
class MeanDistance:
    """A `Measure`: each query's mean distance to its three nearest stored items, counting their copies."""

    index: Index
    duplicates: DuplicateCounts
    queries: UnitVectors
    own: Ints | None = None  # each query's position among the stored items, if it is held out
    surcharges: Floats | None = None  # are added to the scores

    def __call__(self, rows: Ints | None, effort: int | None) -> Found:
        queries = self.queries if rows is None else self.queries[rows]
        chosen = slice(None) if rows is None else rows
        own = None if self.own is None else self.own[chosen]
        count = NEIGHBORS if own is None else NEIGHBORS + 1  # a held-out query also finds itself
        nearest, distances = self.index.nearest(queries, count, effort)
        scores = self.duplicates.mean_distance(nearest, distances, own)
        if self.surcharges is not None:
            scores += self.surcharges[chosen]
        return Found(scores, nearest[:, 0], distances[:, 0])

    def planned(self) -> tuple[Plan, Floats]:
        """A plan of search that suits these held-out queries, and their scores by it."""
        return Plan.fit(self, self.index.exact_effort, self.index.cells)


class Neighbors(VectorDetector):
    """Scores `1 − mean of the 3 best cosines`, and calibrates by leaving one out."""

    method: ClassVar[str] = "neighbors"
    duplicates: DuplicateCounts
    calibration: Conformal
    plan: Plan

    @classmethod
    def fit(cls, vectors: Vectors) -> Self:
        vectors = vectors.with_direction()
        hashes = vectors.units.hashes()
        duplicates, new = DuplicateCounts.empty().added(hashes, hashes)
        return cls._calibrated(vectors.units[new], origins_of(vectors.rows[new]), duplicates)

    def is_consistent(self) -> bool:
        return super().is_consistent() and len(self.duplicates) == len(self.stored) and self.plan.suits(self.stored)

    def update(self, vectors: Vectors) -> Self:
        vectors = vectors.with_direction()
        units = vectors.units.like(self.stored)
        hashes = units.hashes()
        duplicates, new = self.duplicates.added(hashes, hashes)
        return self._calibrated(self.stored.joined(units[new]), self.origins_with(vectors.rows[new]), duplicates)

    def measure(self, units: UnitVectors) -> Found:
        return self.plan.run(MeanDistance(self.index, self.duplicates, units))

    @cached_property
    def index(self) -> Index:
        return Index(self.stored, self.plan.cells)

    def facts(self) -> list[str]:
        return [counted(len(self.duplicates), "distinct vector")]

    @classmethod
    def _calibrated(cls, stored: UnitVectors, origins: Ints, duplicates: DuplicateCounts) -> Self:
        """Plan the search and calibrate, by scoring stored vectors against all the others."""
        index = index_of(stored)
        held = duplicates.held_out(MAX_HELD_OUT)
        plan, scores = MeanDistance(index, duplicates, stored[held], own=held).planned()
        calibration = Conformal.of(scores, duplicates.counts[held], SLACK)
        return cls(stored, origins, duplicates, calibration, plan).with_cached(index=index)
