"""Clusters of items as directions, which show a change in their make-up that no single column does."""

from typing import Annotated, NamedTuple, Self

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints, Singles
from amiss.core.storage.records import Record, Shape
from amiss.drift.traits import Points

MAX_CLUSTERS, ITEMS_PER_CLUSTER, ROUNDS = 32, 8, 4  # of k-means


class Placed(NamedTuple):
    """Each item's nearest cluster."""

    cluster: Ints
    nearness: Floats  # the cosine with its centre


class Space(Record):
    """Clusters of directions. An item is asked which it is in, if it is far from all, and where it lies high."""

    median: Annotated[Floats, Shape("axes")]
    scale: Annotated[Floats, Shape("axes")]
    origin: Annotated[Floats, Shape("axes")]
    lift: float  # one more axis, on which all are equal, so that a direction also tells how far from the origin
    centres: Annotated[Singles, Shape("clusters", "lifted")]
    far: float  # an item whose nearness is under this is far from all clusters

    @classmethod
    def fit(cls, points: Points, is_seed: Bools) -> Self:
        seeds = np.sort(np.nan_to_num(points.matrix[is_seed]).astype(float), axis=0)
        median, spread = seeds[len(seeds) // 2], seeds[-1 - len(seeds) // 10] - seeds[len(seeds) // 10]
        scale = 1 / np.where(spread > 0, spread, np.inf) if points.needs_scaling else np.ones(len(median))
        origin, lift = (median, len(median) ** 0.5 / 2) if points.needs_scaling else (seeds.mean(axis=0), 0.0)
        space = cls(median, scale, origin, lift, np.empty(0, np.float32), 0)
        space = space.replace(centres=_centres(space._directions(points.matrix[is_seed])))
        return space.replace(far=float(np.quantile(space.placed(points.matrix[~is_seed]).nearness, 0.05)) - 1e-3)

    def is_consistent(self) -> bool:
        return len(self.centres) > 0 and self.centres.shape[1] == len(self.median) + 1

    @property
    def size(self) -> int:
        """How many questions it asks."""
        return len(self.centres) + 1 + len(self.median)

    def placed(self, matrix: Singles) -> Placed:
        cosines = self._directions(matrix) @ self.centres.T
        return Placed(cosines.argmax(axis=1), cosines.max(axis=1).astype(float))

    def members(self, placed: Placed) -> Bools:
        """(items, clusters + 1): the last is of those that are far from all."""
        return np.column_stack([placed.cluster[:, None] == np.arange(len(self.centres)), placed.nearness < self.far])

    def _directions(self, matrix: Singles) -> Singles:
        scaled = np.nan_to_num((matrix - self.origin).clip(-1e150, 1e150) * self.scale).clip(-5, 5)
        return _unit(np.column_stack([scaled, np.full(len(scaled), self.lift)]))


def _unit(matrix: Floats) -> Singles:
    return np.asarray(matrix / np.linalg.norm(matrix, axis=1, keepdims=True).clip(min=1e-30), np.float32)


def _centres(units: Singles) -> Singles:
    """Spherical k-means, from starts that are spread out as k-means++ spreads them."""
    rng, gaps, starts = np.random.default_rng(0), np.ones(len(units)), list[int]()
    while len(starts) < min(MAX_CLUSTERS, max(1, len(units) // ITEMS_PER_CLUSTER)) and gaps.max() > 1e-4:
        starts.append(int(np.argmax(gaps**2 / rng.exponential(size=len(units)))))
        gaps = np.minimum(gaps, (1 - units @ units[starts[-1]]).clip(min=0))
    centres = units[starts]
    for _ in range(ROUNDS):
        nearest = (units @ centres.T).argmax(axis=1)
        centres = _unit((nearest == np.unique(nearest)[:, None]).astype(np.float32) @ units)
    return centres
