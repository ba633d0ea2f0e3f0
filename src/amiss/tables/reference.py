"""What is kept of a table's normal rows, and the five views of a new row that it gives."""

from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints, Singles
from amiss.core.calibration.crossfit import FOLDS
from amiss.core.columns.levels import Rarities
from amiss.core.columns.ranges import LARGEST, UNITS_IN_RANGE
from amiss.core.compiled import kernel
from amiss.core.storage.records import Record, Shape, are_indices
from amiss.items.duplicates import NEIGHBORS
from amiss.search import exact
from amiss.search.tiles import product, tiles_of
from amiss.search.whitening import Spectrum, Whitener
from amiss.tables.cells import Cells
from amiss.tables.pairs import Pairs
from amiss.tables.scales import ColumnShapes, Scales
from amiss.tables.snapping import nearest_values, shortest_within

# The views.
DISTANCE = 0  # from the nearest stored rows
RANGE = 1  # a number beyond its column's range
RELATION = 2  # a number that the others do not predict
RARITY = 3  # a rare level, gap or sign
CONTEXT = 4  # a level that is rare beside the row's numbers or its other levels
VIEWS = 5

# The whitener.
SHRINKAGE = 0.65  # of the residuals' covariance, towards its mean variance
MIN_VARIANCE = 1e-9  # rows of few values can sit exactly on their neighbours
MAX_AXES = 64  # directions that it tells apart, which bounds the cost of each row
RESIDUAL_ROWS = 500  # about so many rows give the covariance, each at the cost of a search
RESIDUAL_NEIGHBORS = 5  # a row's residual is from the mean of so many

# The relations.
MAX_RELATED = 200  # columns, since the cost of each row grows with their square
ROWS_PER_RELATED = 5  # with fewer rows for each column, a regression would overfit
RIDGE = 1e-3  # of a column's variance
MIN_INFLATION = 2.0  # a column counts as predicted if its variance is this many times its residuals'

CACHED_CELLS = 2**15  # whose evidence fits the processor's cache
MIN_BLOCK_ROWS = 64  # however wide the table, so that the calls' overhead stays small


class Evidence(NamedTuple):
    """What is measured of each row, column by column. A view is the largest of its entries."""

    points: Singles  # (rows, numeric columns), in units from the median
    nearest: Ints  # (rows, NEIGHBORS) among the stored rows
    distances: Floats  # (rows,): the mean to those, whitened
    reach: Floats  # (rows, numeric columns), where 1 is the edge of the range
    misfit: Floats  # likewise, of each number's distance from what the others predict
    rarity: Floats  # (rows, numeric columns and categories)
    lifts: Floats  # (rows, categories and their pairs): how many times rarer than by independence


class Reference(Record):
    """A sample of normal rows, with what was learnt of their columns."""

    scales: Scales
    rarities: Rarities
    points: Annotated[Singles, Shape("rows", "columns")]  # a sample, and then the rows that were accepted
    codes: Annotated[Ints, Shape("rows", "categories")]
    is_accepted: Annotated[Bools, Shape("rows")]
    whitener: Whitener
    relations: Annotated[Floats, Shape("columns", "related")]  # turn a point into its regressions' residuals
    mean: Annotated[Floats, Shape("columns")]

    @classmethod
    def fit(cls, cells: Cells, shapes: ColumnShapes, fold: Ints, training: Bools, most: int) -> Self:
        """Learn from the `training` rows, which are whole folds, and store at most `most` of them."""
        rows = np.flatnonzero(training)
        scales = Scales.fit(shapes, np.bincount(fold[rows], minlength=FOLDS))
        drawn = np.random.default_rng(0).choice(rows, min(most, len(rows)), replace=False)
        sample = cells.take(np.sort(drawn))
        points = scales.read(sample.numbers)[0]
        is_finite = np.asarray((np.abs(points) < LARGEST / 2).all(axis=1))  # single precision has rounded LARGEST
        if is_finite.any():
            sample = sample.take(is_finite)
            points = points[is_finite]

        # A wild row is stored, but it must not shape a covariance.
        is_tame = shapes.are_tame(sample.numbers)
        tame = points[is_tame] if is_tame.mean() > 0.5 else points.clip(-UNITS_IN_RANGE, UNITS_IN_RANGE)
        mean = tame.mean(axis=0, dtype=float)
        columns = points.shape[1]
        has_relations = 1 < columns <= min(MAX_RELATED, min(len(training), most) / ROWS_PER_RELATED)
        return cls(
            scales=scales,
            rarities=Rarities.fit(cells.codes[training]),
            points=points,
            codes=sample.codes,
            is_accepted=np.zeros(len(points), bool),
            whitener=_whitener(tame),
            relations=_regressions(tame - mean) if has_relations else np.empty((columns, 0)),
            mean=mean,
        )

    def is_consistent(self) -> bool:
        columns = len(self.scales.unit)
        return (
            self.points.shape[1] == columns
            and self.codes.shape[1] == len(self.rarities.starts) - 1
            and self.relations.shape[1] in (0, columns)
            and len(self.whitener) == columns
            and len(self.points) > 0
            and are_indices(self.codes, 2**31)  # the search takes them as int32
        )

    def accepting(self, cells: Cells) -> Self:
        """A copy that also stores these rows, and for which their levels, gaps and signs are common."""
        scales = self.scales.accepting(cells.numbers)
        return self.replace(
            scales=scales,
            rarities=self.rarities.accepting(cells.codes),
            points=np.r_[self.points, scales.read(cells.numbers)[0]],
            codes=np.r_[self.codes, cells.codes],
            is_accepted=np.r_[self.is_accepted, np.ones(len(cells.codes), bool)],
        )

    def views(self, cells: Cells) -> Floats:
        """(rows, VIEWS). It takes a few rows at a time, whose evidence stays in the processor's cache."""
        views = np.empty((len(cells.codes), VIEWS))
        step = max(MIN_BLOCK_ROWS, CACHED_CELLS // max(1, self.points.shape[1]))
        for start in range(0, len(views), step):
            rows = slice(start, start + step)
            evidence = self.evidence(cells.take(rows))
            _take_largest(
                evidence.distances, evidence.reach, evidence.misfit, evidence.rarity, evidence.lifts, views[rows]
            )
        return views

    def evidence(self, cells: Cells) -> Evidence:
        """Measure these rows against the stored ones."""
        points, reach, rarity = self.scales.read(cells.numbers)
        misfit = self._misfit(points)
        nearest, distances, ranks = self._neighbors(points, cells.codes)

        lifts = np.empty((len(points), 0))
        if cells.codes.shape[1]:
            rarity = np.hstack([rarity, self.rarities.of_codes(cells.codes)])
            shares = self.pairs.shares(cells.codes)
            among_nearest = 1 + ranks * shares  # so many of the nearer rows would have had the level by chance
            lifts = np.hstack([among_nearest, self.pairs.lifts(cells.codes, shares)])

        if self.is_accepted[-1]:  # such a row counts as all the neighbours, and allows what it shows itself
            for place in range(1, NEIGHBORS):
                follows_accepted = self.is_accepted[nearest[:, :place]].any(axis=1)
                distances[follows_accepted, place] = distances[follows_accepted, place - 1]
            allowed_reach, allowed_misfit = self._allowances
            reach = reach / allowed_reach[nearest[:, 0]]
            misfit = misfit / allowed_misfit[nearest[:, 0]]
        mean_distances = np.einsum("ij->i", distances) / NEIGHBORS  # faster than `mean` over so short an axis
        return Evidence(points, nearest, mean_distances, reach, misfit, rarity, lifts)

    def _neighbors(self, points: Singles, codes: Ints) -> tuple[Ints, Floats, Floats]:
        """Each point's nearest stored rows, their distances, and how many are nearer than one with each of its levels.

        A fitted row cannot vouch for itself, so an exact match is passed over unless `update` accepted it.
        """
        white = self.whitener(points)
        nearest, distances, ranks = exact.neighbors(
            white, self._white_tiles, len(self.points), NEIGHBORS + 1, codes.astype(np.int32), self._code_rows
        )
        is_itself = (distances[:, :1] == 0) & ~self.is_accepted[nearest[:, :1]]
        nearest = np.where(is_itself, nearest[:, 1:], nearest[:, :-1])
        distances = np.where(is_itself, distances[:, 1:], distances[:, :-1])
        return nearest, distances, ranks

    def nearest_stored(self, points: Floats) -> Floats:
        """Points in the user's units, with each number moved to the nearest that a stored row has in its column.

        A mean or a regression may give what cannot be, such as a negative price or 3.4 items. The rows are stored in
        single precision, so each number is then rounded as far as that allows, which gives it as it was written.
        """
        stored = nearest_values(self._sorted_columns, points)
        values = self.scales.in_units(stored)
        next_singles = stored + np.abs(np.spacing(stored.astype(np.float32)))
        return shortest_within(values, np.abs(self.scales.in_units(next_singles) - values))

    def _misfit(self, points: Singles) -> Floats:
        """The size of each column's residual from the others, where 1 is the largest that the stored rows have."""
        residuals = product(points - self.mean, self._relation_tiles, self.relations.shape[1])
        return np.abs(residuals, out=residuals)

    @cached_property
    def pairs(self) -> Pairs:
        return Pairs(self.codes, self.is_accepted)

    @cached_property
    def medians(self) -> Singles:
        """(columns,), of the stored rows."""
        count = len(self.points)
        return np.asarray(self._sorted_columns[:, [(count - 1) // 2, count // 2]].mean(axis=1))

    @cached_property
    def _sorted_columns(self) -> Singles:
        return np.sort(np.ascontiguousarray(self.points.T))

    @cached_property
    def _relation_tiles(self) -> Floats:
        return tiles_of(self.relations.T)

    @cached_property
    def _white_tiles(self) -> Singles:
        return tiles_of(self.whitener(self.points))

    @cached_property
    def _code_rows(self) -> np.ndarray:
        return np.ascontiguousarray(self.codes.T, np.int32)

    @cached_property
    def _allowances(self) -> tuple[Floats, Floats]:
        """(stored rows, columns): the reach and the misfit that are normal beside each. An accepted row allows more."""
        _, reach, _ = self.scales.read(self.scales.in_units(self.points.astype(float)))
        misfit = self._misfit(self.points)
        is_accepted = self.is_accepted[:, None]
        return np.where(is_accepted, reach.clip(min=1), 1), np.where(is_accepted, misfit.clip(min=1), 1)


@kernel
def _take_largest(
    distances: Floats, reach: Floats, misfit: Floats, rarity: Floats, lifts: Floats, views: Floats
) -> None:
    """Fill `views` with the largest entry of each row's evidence, or with the view's floor if that is more.

    Numbers that are not negative sort as their bits do, and a maximum of integers runs in SIMD lanes.
    """
    for view, (values, floor) in enumerate(((reach, 1.0), (misfit, 1.0), (rarity, 0.0), (lifts, 1.0)), RANGE):
        for row in range(len(views)):
            largest = np.float64(floor).view(np.int64)
            for j in range(values.shape[1]):
                largest = max(largest, np.float64(values[row, j]).view(np.int64))
            views[row, DISTANCE] = distances[row]
            views[row, view] = np.int64(largest).view(np.float64)


def _whitener(points: Singles) -> Whitener:
    """It evens out the rows' residuals from their neighbours, and leaves the narrowest directions as they are."""
    sample = points[:: 1 + len(points) // RESIDUAL_ROWS]
    nearest = exact.nearest_rows(sample, tiles_of(points), len(points), RESIDUAL_NEIGHBORS + 1)
    residuals = sample - points[nearest[:, 1:]].mean(axis=1)  # the nearest of all is the row itself
    varying = int(np.count_nonzero(np.ptp(points, axis=0)))
    whitener = Spectrum.of(residuals.astype(float), MAX_AXES).whitener(varying, SHRINKAGE, MIN_VARIANCE)
    return whitener.replace(scale=1.0)


def _regressions(centred: Floats) -> Floats:
    """(columns, columns): column j turns a centred point into the residual of j's regression on the others.

    Those are the columns of the precision matrix. Each is scaled so that the largest residual of these rows is 1, or
    two standard deviations are if that is more. It is 0 for a column that the others do not predict.
    """
    covariance = centred.T @ centred / len(centred)
    variances = np.diag(covariance)
    ridge = np.where(variances > 0, RIDGE * variances, 1)
    precision = np.linalg.inv(covariance + np.diag(ridge))
    diagonal = np.diag(precision)
    largest = np.maximum(np.abs(centred @ precision).max(axis=0), 2 * np.sqrt(diagonal))
    is_predicted = diagonal * variances > MIN_INFLATION
    return np.ascontiguousarray(precision / largest * is_predicted)
