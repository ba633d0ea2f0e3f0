"""What is kept of a table's normal rows, and the five views of a new row that it gives."""

import math
from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints, Singles
from amiss.core.calibration.crossfit import FOLDS
from amiss.core.compiled import kernel
from amiss.core.statistics import last_not_above
from amiss.core.storage.records import Record, Shape, are_indices
from amiss.items.duplicates import NEIGHBORS
from amiss.metrics.encoding_kernels import LARGEST
from amiss.search import exact
from amiss.search.tiles import product, tiles_of
from amiss.search.whitening import Spectrum, Whitener
from amiss.tables.cells import Cells
from amiss.tables.levels import Pairs, Rarities
from amiss.tables.scales import ColumnShapes, Scales

# The views: the distance to the nearest rows; a number beyond its column's range; a number that the others do not
# predict; a rare level or a gap; and a level that is rare beside the row's numbers or its other levels.
DISTANCE, RANGE, RELATION, RARITY, CONTEXT = range(5)
VIEWS = CONTEXT + 1

SHRINKAGE = 0.65  # of the residuals' covariance, towards its mean variance
MAX_AXES, RESIDUAL_ROWS, RESIDUAL_NEIGHBORS = 64, 500, 5
MAX_RELATED, ROWS_PER_RELATED = 200, 5  # columns, and the rows that each needs, for a regression on the others
CACHED_CELLS = 2**15
RIDGE = 1e-3  # of a column's variance
MIN_INFLATION = 2.0  # times its residuals' variance, for a column to count as predicted


class Evidence(NamedTuple):
    """What is measured of each row, column by column. A view is the largest of its entries."""

    points: Singles
    nearest: Ints  # (rows, NEIGHBORS)
    distances: Floats
    reach: Floats  # (rows, numeric columns), where 1 is the edge of the range
    misfit: Floats  # likewise, of each number's distance from what the others predict
    rarity: Floats  # (rows, numeric columns and categories)
    lifts: Floats  # (rows, categories and their pairs)


class Reference(Record):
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
        rows = np.flatnonzero(training)
        scales = Scales.fit(shapes, np.bincount(fold[rows], minlength=FOLDS))
        sample = cells.take(np.sort(np.random.default_rng(0).choice(rows, min(most, len(rows)), replace=False)))
        points = scales.read(sample.numbers)[0]
        is_tame = shapes.are_tame(sample.numbers)
        is_finite = (np.abs(points) < LARGEST / 2).all(axis=1)
        is_kept = is_finite | ~is_finite.any()
        points, codes, is_tame = points[is_kept], sample.codes[is_kept], is_tame[is_kept]
        tame = points[is_tame] if is_tame.mean() > 0.5 else points.clip(-6, 6)
        stored = points, codes, np.zeros(len(points), bool)
        has_relations = 1 < points.shape[1] <= min(MAX_RELATED, min(len(training), most) / ROWS_PER_RELATED)
        mean = tame.mean(axis=0, dtype=float)
        relations = _regressions(tame - mean) if has_relations else np.empty((points.shape[1], 0))
        return cls(scales, Rarities.fit(cells.codes[training]), *stored, _whitener(tame), relations, mean)

    def is_consistent(self) -> bool:
        columns, categories = len(self.scales.unit), len(self.rarities.starts) - 1
        shapes = self.points.shape[1], self.codes.shape[1], self.relations.shape[1] or columns
        return (
            shapes == (columns, categories, columns)
            and len(self.whitener) == columns
            and len(self.points) > 0
            and are_indices(self.codes, 2**31)
        )

    def accepting(self, cells: Cells) -> Self:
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
        views, step = np.empty((len(cells.codes), VIEWS)), max(64, CACHED_CELLS // max(1, self.points.shape[1]))
        for rows in (slice(start, start + step) for start in range(0, len(views), step)):
            _take_largest(*self.evidence(cells.take(rows))[2:], views[rows])
        return views

    def evidence(self, cells: Cells) -> Evidence:
        points, reach, rarity = self.scales.read(cells.numbers)
        codes, misfit, lifts = cells.codes, self._misfit(points), np.empty((len(points), 0))
        nearest, distances, ranks = exact.neighbors(
            self.whitener(points),
            self._white_tiles,
            len(self.points),
            NEIGHBORS + 1,
            codes.astype(np.int32),
            self._code_rows,
        )
        is_itself = (distances[:, :1] == 0) & ~self.is_accepted[nearest[:, :1]]  # a fitted row cannot vouch for itself
        nearest = np.where(is_itself, nearest[:, 1:], nearest[:, :-1])
        distances = np.where(is_itself, distances[:, 1:], distances[:, :-1])
        if codes.shape[1]:
            shares, rarity = self.pairs.shares(codes), np.hstack([rarity, self.rarities.of_codes(codes)])
            lifts = np.hstack([1 + ranks * shares, self.pairs.lifts(codes, shares)])
        if self.is_accepted[-1]:  # such a row counts as all the neighbours, and allows what it shows itself
            for place in range(1, NEIGHBORS):
                has_enough = self.is_accepted[nearest[:, :place]].any(axis=1)
                distances[has_enough, place] = distances[has_enough, place - 1]
            reach, misfit = reach / self._allowances[0][nearest[:, 0]], misfit / self._allowances[1][nearest[:, 0]]
        return Evidence(points, nearest, np.einsum("ij->i", distances) / NEIGHBORS, reach, misfit, rarity, lifts)

    def nearest_known(self, points: Floats) -> Floats:
        """Points in the user's units, with each number moved to the nearest that a stored row has in its column.

        A mean or a regression may give what cannot be, such as a negative price or 3.4 items. The rows are stored in
        single precision, so each number is then rounded as far as that allows, which gives it as it was written.
        """
        known = _nearest_values(self._sorted_columns, points)
        values = self.scales.in_units(known)
        errors = np.abs(self.scales.in_units(known + np.abs(np.spacing(known.astype(np.float32)))) - values)
        return _shortest_within(values, errors)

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
    def _allowances(self) -> list[Floats]:
        own = self.scales.read(self.scales.in_units(self.points.astype(float)))[1], self._misfit(self.points)
        return [np.where(self.is_accepted[:, None], each.clip(min=1), 1) for each in own]


@kernel
def _take_largest(
    distances: Floats, reach: Floats, misfit: Floats, rarity: Floats, lifts: Floats, views: Floats
) -> None:
    """Numbers that are not negative sort as their bits do, and a maximum of integers runs in SIMD lanes."""
    for view, (values, floor) in enumerate(((reach, 1.0), (misfit, 1.0), (rarity, 0.0), (lifts, 1.0)), RANGE):
        for row in range(len(views)):
            largest = np.float64(floor).view(np.int64)
            for j in range(values.shape[1]):
                largest = max(largest, np.float64(values[row, j]).view(np.int64))
            views[row, DISTANCE], views[row, view] = distances[row], np.int64(largest).view(np.float64)


def _whitener(points: Singles) -> Whitener:
    """It evens out the rows' residuals from their neighbours, and leaves the narrowest directions as they are."""
    some = points[:: 1 + len(points) // RESIDUAL_ROWS]
    nearest = exact.nearest_rows(some, tiles_of(points), len(points), RESIDUAL_NEIGHBORS + 1)
    spectrum = Spectrum.of((some - points[nearest[:, 1:]].mean(axis=1)).astype(float), MAX_AXES)
    return spectrum.whitener(int(np.count_nonzero(np.ptp(points, axis=0))), SHRINKAGE, 1e-9).replace(scale=1.0)


def _regressions(centred: Floats) -> Floats:
    """Of each column on all the others, as the columns of the precision matrix; 0 for one that they do not predict."""
    covariance = centred.T @ centred / len(centred)
    variances = np.diag(covariance)
    precision = np.linalg.inv(covariance + np.diag(np.where(variances > 0, RIDGE * variances, 1)))
    own = np.diag(precision)
    largest = np.maximum(np.abs(centred @ precision).max(axis=0), 2 * np.sqrt(own))
    return np.ascontiguousarray(precision / largest * (own * variances > MIN_INFLATION))


@kernel
def _nearest_values(sorted_columns: Singles, points: Floats) -> Floats:
    """For each cell of the points, the nearest value in its column."""
    found = np.empty(points.shape)
    for j in range(points.shape[1]):
        own = sorted_columns[j]
        for row in range(len(points)):
            low = last_not_above(own, points[row, j])
            high = min(low + 1, len(own) - 1)
            found[row, j] = own[low] if points[row, j] - own[low] <= own[high] - points[row, j] else own[high]
    return found


@kernel
def _shortest_within(values: Floats, errors: Floats) -> Floats:
    """For each value, the decimal of fewest digits that is no further from it than its error."""
    found = values.copy()
    for place, value in np.ndenumerate(values):
        error = max(float(errors[place]), 1e-14 * abs(float(value)))
        if errors[place] > 0 and 1e-15 < error < 1e15:
            coarse = -math.ceil(math.log10(2 * error))
            for decimals in (coarse + 1, coarse):
                scale = 10.0 ** abs(decimals)
                rounded = np.rint(value * scale) / scale if decimals > 0 else np.rint(value / scale) * scale
                if abs(rounded - value) <= error:
                    found[place] = rounded
    return found
