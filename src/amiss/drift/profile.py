"""The make-up of normal data: many yes-or-no questions about an item, and how many normal items answer yes."""

from typing import Annotated, NamedTuple, Self

import numpy as np

from amiss._utils.arrays import Bools, Floats, Ints, Singles
from amiss.drift.traits import Points, Traits
from amiss.storage.records import Record, Shape, are_indices

UNDER, OVER = (0.02, 0.1, 0.5), (0.5, 0.9, 0.98)  # the quantiles at which each amount is cut
MAX_LEVELS = 100  # of a category that are asked about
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

    def placed(self, matrix: Singles) -> Placed:
        cosines = self._directions(matrix) @ self.centres.T
        return Placed(cosines.argmax(axis=1), cosines.max(axis=1).astype(float))

    def members(self, placed: Placed) -> Bools:
        """(items, clusters + 1): the last is of those that are far from all."""
        return np.column_stack([placed.cluster[:, None] == np.arange(len(self.centres)), placed.nearness < self.far])

    def _directions(self, matrix: Singles) -> Singles:
        scaled = np.nan_to_num((matrix - self.origin).clip(-1e150, 1e150) * self.scale).clip(-5, 5)
        return _unit(np.column_stack([scaled, np.full(len(scaled), self.lift)]))


class Questions(Record):
    cuts: Annotated[Floats, Shape(len(UNDER + OVER), "numeric")]
    levels: Annotated[Ints, Shape("levels", 2)]  # a category, and a level's code or −1 for all others
    spaces: list[Space]

    @classmethod
    def fit(cls, traits: Traits, is_seed: Bools) -> Self:
        """Choose the questions by the items that `is_seed` marks. Only the others can then be counted without bias."""
        ordered = np.sort(traits.amounts[is_seed], axis=0)
        places = np.outer(UNDER + OVER, np.count_nonzero(~np.isnan(ordered), axis=0)).astype(np.int64)
        levels = [
            (j, code)
            for j, counts in enumerate(map(np.bincount, traits.codes[is_seed].T))
            for code in (*np.argsort(-counts, kind="stable")[: min(MAX_LEVELS, np.count_nonzero(counts))], -1)
        ]
        spaces = [Space.fit(each, is_seed) for each in traits.spaces]
        return cls(np.take_along_axis(ordered, places, 0), np.array(levels, np.int64).reshape(-1, 2), spaces)

    def is_consistent(self) -> bool:
        return are_indices(self.levels, 2**31, least=-1)

    @property
    def size(self) -> int:
        of_spaces = sum(len(each.centres) + 1 + len(each.median) for each in self.spaces)
        return int(self.cuts.size + self.cuts.shape[1] + len(self.levels) + of_spaces)

    def counts(self, traits: Traits, chosen: Bools | slice, placed: list[Placed] | None = None) -> Floats:
        """How many of the chosen items answer yes to each: cuts, gaps, levels, and each space's clusters and axes."""
        amounts, codes = traits.amounts[chosen], traits.codes[chosen]
        answers = [amounts < cut if at < len(UNDER) else amounts > cut for at, cut in enumerate(self.cuts)]
        counts = [each.sum(axis=0) for each in (*answers, np.isnan(amounts))]
        for j, column in enumerate(codes.T):
            asked = self.levels[self.levels[:, 0] == j, 1][:-1]
            own = np.bincount(column, minlength=asked.max(initial=0) + 1)[asked]
            counts.append(np.append(own, len(column) - own.sum()))
        for at, (space, points) in enumerate(zip(self.spaces, traits.spaces, strict=True)):
            matrix = points.matrix[chosen]
            members = space.members(placed[at] if placed else space.placed(matrix))
            counts += [members.sum(axis=0), (matrix > space.median).sum(axis=0)]
        return np.concatenate(counts).astype(float)


class Profile(Record):
    """The questions, and for each normal make-up how many of its `totals` items answered yes.

    Training gives the first make-up. An update that had drifted adds one; any other joins the one that it is like.
    """

    questions: Questions
    counts: Annotated[Floats, Shape("make-ups", "questions")]
    totals: Annotated[Floats, Shape("make-ups")]

    def is_consistent(self) -> bool:
        return self.counts.shape[1] == self.questions.size and len(self.totals) > 0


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
