"""The units that make a table's numbers comparable, and what each column alone says of a value."""

import math
from typing import Annotated, NamedTuple, Self

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints, Singles, transposed
from amiss.core.calibration.crossfit import FOLDS
from amiss.core.columns.levels import NEVER_SEEN, rarity_of
from amiss.core.columns.ranges import FLAT_TOLERANCE, LARGEST, UNITS_IN_RANGE, bulk_of, is_accepted_constant
from amiss.core.columns.scales import off_scale, on_scale, pseudocount_of, value_on_scale
from amiss.core.columns.shared_scale import shared_scale_of
from amiss.core.compiled import kernel
from amiss.core.storage.records import Record, Shape

# What is tallied of each column in each fold: the ends of its bulk, and two counts.
LEAST, MOST, GAPS, NEGATIVES, TALLIES = range(5)
ROUNDING = 1e-6  # units: points have single precision, so a value that is closer to 0 is 0


class ColumnShapes(NamedTuple):
    """What is decided of each column once, for all folds."""

    pseudocount: Floats  # x is taken as arcsinh(x / pseudocount); or as it is, if this is 0
    median: Floats
    bulk: Floats  # (2, columns): the least and the most that are not cut off from the rest, as a wild value is
    tallies: Floats  # (folds, TALLIES, columns)
    shared_range: Floats  # the width of the scale that the column shares with others, or 0

    @classmethod
    def of(cls, numbers: Floats, fold: Ints) -> "ColumnShapes":
        """Study (rows, columns) of numbers. Rows of the fold −1 are copies, and are not tallied."""
        pseudocount = np.zeros(numbers.shape[1])
        median = np.zeros(numbers.shape[1])
        bulk = np.full((2, numbers.shape[1]), np.nan)
        for j, values in enumerate(transposed(numbers)):
            values.sort()
            finite = values[np.searchsorted(values, -np.inf, "right") : np.searchsorted(values, np.inf)]
            if len(finite):
                pseudocount[j] = pseudocount_of(finite)
                median[j] = finite[len(finite) // 2]
                first, last = bulk_of(on_scale(finite, pseudocount[j]))
                bulk[:, j] = finite[[first, last]]

        shared_range = np.zeros(numbers.shape[1])
        shared = shared_scale_of(numbers, bulk)
        if shared is not None:
            pseudocount[shared.columns] = 0
            bulk[:, shared.columns] = [[shared.low], [shared.high]]
            shared_range[shared.columns] = shared.high - shared.low

        tallies = np.zeros((FOLDS, TALLIES, numbers.shape[1]))
        tallies[:, LEAST] = np.inf
        tallies[:, MOST] = -np.inf
        _tally(numbers, fold, bulk[0], bulk[1], tallies)
        return cls(pseudocount, median, bulk, tallies, shared_range)

    def are_tame(self, numbers: Floats) -> Bools:
        """Whether each row has no wild value."""
        low, high = self.bulk
        is_in_bulk = (low <= numbers) & (numbers <= high)
        return np.asarray((is_in_bulk | np.isnan(numbers)).all(axis=1))


class Scales(Record):
    """A column's unit is a sixth of its range, so that the harmless moves of a nearly constant one stay small.

    Columns that share a scale, as pixels do, all take a sixth of that scale's range.
    """

    pseudocount: Annotated[Floats, Shape("columns")]
    median: Annotated[Floats, Shape("columns")]
    low: Annotated[Floats, Shape("columns")]  # in the user's units, as the median is
    high: Annotated[Floats, Shape("columns")]
    unit: Annotated[Floats, Shape("columns")]  # on the column's scale; 0 for a constant
    gap_rarity: Annotated[Floats, Shape("columns")]
    sign_rarity: Annotated[Floats, Shape("columns")]  # of a negative value

    @classmethod
    def fit(cls, shapes: ColumnShapes, fold_rows: Ints) -> Self:
        """The scales of some folds. `fold_rows` says how many rows each fold gives: all of its own, or none."""
        tallies = shapes.tallies[fold_rows > 0]
        low = tallies[:, LEAST].min(axis=0)
        high = tallies[:, MOST].max(axis=0)
        varies = (low < high) & ~np.isclose(low, high, rtol=FLAT_TOLERANCE, atol=0)
        # Each end is divided first, since their difference could overflow.
        bottom = on_scale(np.where(varies, low, 0), shapes.pseudocount) / UNITS_IN_RANGE
        top = on_scale(np.where(varies, high, 0), shapes.pseudocount) / UNITS_IN_RANGE
        return cls(
            pseudocount=shapes.pseudocount,
            median=shapes.median,
            low=low,
            high=high,
            unit=np.maximum(top - bottom, varies * shapes.shared_range / UNITS_IN_RANGE),
            gap_rarity=rarity_of(tallies[:, GAPS].sum(axis=0) / fold_rows.sum()),
            sign_rarity=rarity_of(tallies[:, NEGATIVES].sum(axis=0) / fold_rows.sum()),
        )

    def read(self, numbers: Floats) -> tuple[Singles, Floats, Floats]:
        """(rows, columns) each: the points; how far out each value lies, where 1 is the edge; and its rarity."""
        return _read(
            numbers, self.pseudocount, self.median, self.low, self.high, self.unit, self.gap_rarity, self.sign_rarity
        )

    def in_units(self, points: Floats) -> Floats:
        """Points back in the user's units. A constant column has its own value, or NaN if it had none."""
        scaled = on_scale(self.median, self.pseudocount) + self.unit * points
        values = off_scale(scaled, self.pseudocount)
        slope_at_zero = np.where(self.pseudocount > 0, self.pseudocount, 1)
        values = np.where(np.abs(values) < ROUNDING * self.unit * slope_at_zero, 0.0, values)
        constants = np.where(self.low <= self.high, self.low, np.nan)
        return np.where(self.unit > 0, values, constants)

    def accepting(self, numbers: Floats) -> Self:
        """With the gaps, the signs and the values of constants that these rows show. The units stay."""
        is_new = np.isfinite(numbers) & (self.unit == 0)
        return self.replace(
            low=np.minimum(self.low, numbers.min(axis=0, where=is_new, initial=np.inf)),
            high=np.maximum(self.high, numbers.max(axis=0, where=is_new, initial=-np.inf)),
            gap_rarity=np.where(np.isnan(numbers).any(axis=0), 0.0, self.gap_rarity),
            sign_rarity=np.where((numbers < 0).any(axis=0), 0.0, self.sign_rarity),
        )


@kernel
def _tally(numbers: Floats, fold: Ints, low: Floats, high: Floats, tallies: Floats) -> None:
    """Add each row to its fold's tallies. The inner loops have no branch, so that they run in SIMD lanes."""
    for row in range(len(numbers)):
        if fold[row] < 0:
            continue
        values = numbers[row]
        least = tallies[fold[row], LEAST]
        most = tallies[fold[row], MOST]
        gaps = tallies[fold[row], GAPS]
        negatives = tallies[fold[row], NEGATIVES]
        for j in range(len(values)):
            value = values[j]
            is_in_bulk = (low[j] <= value) & (value <= high[j])
            least[j] = value if is_in_bulk & (value < least[j]) else least[j]
            most[j] = value if is_in_bulk & (value > most[j]) else most[j]
        for j in range(len(values)):
            gaps[j] += 1.0 if math.isnan(values[j]) else 0.0
            negatives[j] += 1.0 if values[j] < 0 else 0.0


@kernel
def _read(
    numbers: Floats, pseudocount: Floats, median: Floats, low: Floats, high: Floats,
    unit: Floats, gap_rarity: Floats, sign_rarity: Floats,
) -> tuple[Singles, Floats, Floats]:  # fmt: skip
    """A gap stands at the median. A constant that moves is a whole range away, as it would be had it moved once."""
    centre = np.empty(len(unit))
    per_unit = np.empty(len(unit))
    reach_below = np.empty(len(unit))  # of a point at +1, so this one is negative
    reach_above = np.empty(len(unit))
    for j in range(len(unit)):
        centre[j] = value_on_scale(median[j], pseudocount[j])
        per_unit[j] = 1 / unit[j]
        to_low = (centre[j] - value_on_scale(low[j], pseudocount[j])) / unit[j]
        to_high = (value_on_scale(high[j], pseudocount[j]) - centre[j]) / unit[j]
        own_unit = min((to_low + to_high) / UNITS_IN_RANGE, 1.0)  # less than 1 only on a shared scale
        reach_below[j] = -1 / max(to_low, own_unit)
        reach_above[j] = 1 / max(to_high, own_unit)

    points = np.empty(numbers.shape, np.float32)
    reaches = np.empty(numbers.shape)
    rarities = np.empty(numbers.shape)
    for row in range(len(numbers)):
        for j in range(len(unit)):
            value = numbers[row, j]
            point = 0.0
            reach = 0.0
            rarity = 0.0
            if math.isnan(value):
                rarity = gap_rarity[j]
            elif unit[j] or math.isinf(value):
                point = (value_on_scale(value, pseudocount[j]) - centre[j]) * per_unit[j]
                point = min(max(point, -LARGEST), LARGEST)
                reach = max(point * reach_above[j], point * reach_below[j]) if unit[j] else LARGEST
                rarity = sign_rarity[j] if value < 0 else 0.0
            elif not is_accepted_constant(value, low[j], high[j]):
                point = UNITS_IN_RANGE
                rarity = NEVER_SEEN
            points[row, j] = point
            reaches[row, j] = reach
            rarities[row, j] = rarity
    return points, reaches, rarities
