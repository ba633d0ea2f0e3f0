"""The units that make a table's numbers comparable, and what each column alone says of a value."""

import math
from typing import Annotated, NamedTuple, Self

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints, Singles, transposed
from amiss.core.calibration.crossfit import FOLDS
from amiss.core.columns import ranges
from amiss.core.columns.levels import NEVER_SEEN
from amiss.core.columns.scales import on_scale, pseudocount_of
from amiss.core.compiled import inlined, kernel
from amiss.core.storage.records import Record, Shape
from amiss.metrics.encoding_kernels import LARGEST
from amiss.tables.shared_scale import shared_scale_of

# What is tallied of each column in each fold: the ends of its bulk, and two counts.
LEAST, MOST, GAPS, NEGATIVES, TALLIES = range(5)


class ColumnShapes(NamedTuple):
    """What is decided of each column once, for all folds."""

    pseudocount: Floats  # x is taken as arcsinh(x / pseudocount); or as it is, if this is 0
    median: Floats
    bulk: Floats  # (2, columns): the least and the most that are not cut off from the rest, as a wild value is
    tallies: Floats  # (folds, TALLIES, columns)
    shared_range: Floats  # the width of the scale that the column shares with others, or 0

    @classmethod
    def of(cls, numbers: Floats, fold: Ints) -> "ColumnShapes":
        """Rows of the fold −1 are copies."""
        (pseudocount, median), bulk = np.zeros((2, numbers.shape[1])), np.full((2, numbers.shape[1]), np.nan)
        for j, values in enumerate(transposed(numbers)):
            values.sort()
            if len(known := values[np.searchsorted(values, -np.inf, "right") : np.searchsorted(values, np.inf)]):
                pseudocount[j], median[j] = pseudocount_of(known), known[len(known) // 2]
                bulk[:, j] = known[list(ranges.bulk_of(on_scale(known, pseudocount[j])))]
        shared_range = np.zeros(numbers.shape[1])
        if (shared := shared_scale_of(numbers, bulk)) is not None:
            pseudocount[shared.columns] = 0
            bulk[:, shared.columns] = [[shared.low], [shared.high]]
            shared_range[shared.columns] = shared.high - shared.low
        tallies = np.zeros((FOLDS, TALLIES, numbers.shape[1]))
        tallies[:, LEAST], tallies[:, MOST] = np.inf, -np.inf
        _tally(numbers, fold, bulk[0], bulk[1], tallies)
        return cls(pseudocount, median, bulk, tallies, shared_range)

    def are_tame(self, numbers: Floats) -> Bools:
        """Whether each row has no wild value."""
        return np.asarray((((numbers >= self.bulk[0]) & (numbers <= self.bulk[1])) | np.isnan(numbers)).all(axis=1))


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
    def fit(cls, shapes: ColumnShapes, rows: Ints) -> Self:
        """`rows` says how many each fold gives: all of its own, or none."""
        pseudocount, tallies = shapes.pseudocount, shapes.tallies[rows > 0]
        low, high = tallies[:, LEAST].min(axis=0), tallies[:, MOST].max(axis=0)
        varies = (low < high) & ~np.isclose(low, high, rtol=1e-12, atol=0)
        ends = [on_scale(np.where(varies, each, 0), pseudocount) / ranges.UNITS_IN_RANGE for each in (low, high)]
        unit = np.maximum(ends[1] - ends[0], varies * shapes.shared_range / ranges.UNITS_IN_RANGE)
        shares = tallies[:, [GAPS, NEGATIVES]].sum(axis=0) / rows.sum()
        rarities = (np.where(each > 0, -np.log(each.clip(min=1e-300)), NEVER_SEEN) for each in shares)
        return cls(pseudocount, shapes.median, low, high, unit, *rarities)

    def read(self, numbers: Floats) -> tuple[Singles, Floats, Floats]:
        """(rows, columns) each: the points; how far out each value lies, where 1 is the edge; and its rarity."""
        return _read(
            numbers, self.pseudocount, self.median, self.low, self.high, self.unit, self.gap_rarity, self.sign_rarity
        )

    def in_units(self, points: Floats) -> Floats:
        """Points back in the user's units. A constant column has its own value, or NaN if it had none."""
        scaled, is_log = on_scale(self.median, self.pseudocount) + self.unit * points, self.pseudocount > 0
        values = np.where(is_log, self.pseudocount * np.sinh(np.where(is_log, scaled, 0).clip(-700, 700)), scaled)
        values = np.where(np.abs(values) < 1e-6 * self.unit * np.where(is_log, self.pseudocount, 1), 0.0, values)
        return np.where(self.unit > 0, values, np.where(self.low <= self.high, self.low, np.nan))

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
    for row in range(len(numbers)):
        if fold[row] >= 0:
            values, own = numbers[row], tallies[fold[row]]
            least, most, gaps, negatives = own[LEAST], own[MOST], own[GAPS], own[NEGATIVES]
            for j in range(len(values)):
                least[j] = (
                    values[j] if (low[j] <= values[j]) & (values[j] < least[j]) & (values[j] <= high[j]) else least[j]
                )
                most[j] = (
                    values[j] if (low[j] <= values[j]) & (values[j] > most[j]) & (values[j] <= high[j]) else most[j]
                )
            for j in range(len(values)):
                gaps[j] += 1.0 if math.isnan(values[j]) else 0.0
                negatives[j] += 1.0 if values[j] < 0 else 0.0


@kernel
def _read(
    numbers: Floats, pseudocount: Floats, median: Floats, low: Floats, high: Floats,
    unit: Floats, gap_rarity: Floats, sign_rarity: Floats,
) -> tuple[Singles, Floats, Floats]:  # fmt: skip
    """A gap stands at the median. A constant that moves is a whole range away, as it would be had it moved once."""
    points, reach, rarity = np.empty(numbers.shape, np.float32), np.empty(numbers.shape), np.empty(numbers.shape)
    centre, inverse, below, above = np.empty(len(unit)), np.empty(len(unit)), np.empty(len(unit)), np.empty(len(unit))
    for j in range(len(unit)):
        centre[j], inverse[j] = _scaled(median[j], pseudocount[j]), 1 / unit[j]
        to_low = (centre[j] - _scaled(low[j], pseudocount[j])) / unit[j]
        to_high = (_scaled(high[j], pseudocount[j]) - centre[j]) / unit[j]
        own_unit = min((to_low + to_high) / ranges.UNITS_IN_RANGE, 1.0)  # less than 1 only on a shared scale
        below[j] = -1 / max(to_low, own_unit)
        above[j] = 1 / max(to_high, own_unit)
    for row in range(len(numbers)):
        for j in range(len(unit)):
            value, point, out, rare = numbers[row, j], 0.0, 0.0, 0.0
            if math.isnan(value):
                rare = gap_rarity[j]
            elif unit[j] or math.isinf(value):
                point = min(max((_scaled(value, pseudocount[j]) - centre[j]) * inverse[j], -LARGEST), LARGEST)
                out = max(point * above[j], point * below[j]) if unit[j] else LARGEST
                rare = sign_rarity[j] if value < 0 else 0.0
            elif not low[j] - 1e-9 * abs(value) <= value <= high[j] + 1e-9 * abs(value):
                point, rare = ranges.UNITS_IN_RANGE, NEVER_SEEN
            points[row, j], reach[row, j], rarity[row, j] = point, out, rare
    return points, reach, rarity


@inlined
def _scaled(value: float, pseudocount: float) -> float:
    return math.asinh(value / pseudocount) if pseudocount else value
