"""The units that make a table's numbers comparable, and what each column alone says of a value."""

import math
from typing import Annotated, NamedTuple, Self

import numpy as np

from amiss._utils.arrays import Bools, Floats, Singles
from amiss._utils.compiled import inlined, kernel
from amiss.metrics import ranges
from amiss.metrics.encoding_kernels import LARGEST
from amiss.storage.records import Record, Shape

NEVER_SEEN = 100.0  # the rarity of what training neither showed nor hinted at. That of a share s is −ln s.
MIN_SKEW = 1.5  # for a log scale, which must halve it
MIN_DISTINCT = 20  # values, likewise
SHAPE_ROWS = 5000  # enough to tell a column's shape


class Shapes(NamedTuple):
    """What is decided of each column once, for all folds."""

    pseudocount: Floats  # x is taken as arcsinh(x / pseudocount); or as it is, if this is 0
    median: Floats
    is_bulk: Bools  # (rows, columns): finite, and not cut off from the rest as a wild value is

    @classmethod
    def of(cls, numbers: Floats) -> "Shapes":
        (pseudocount, median), is_bulk = np.zeros((2, numbers.shape[1])), np.isfinite(numbers)
        for j, values in enumerate(np.ascontiguousarray(numbers.T)):
            if len(known := np.sort(values[is_bulk[:, j]])):
                pseudocount[j], median[j] = _pseudocount(known), known[len(known) // 2]
                scaled = np.arcsinh(known / pseudocount[j]) if pseudocount[j] else known
                first, last = ranges.bulk_of(scaled)
                is_bulk[:, j] &= (values >= known[first]) & (values <= known[last])
        return cls(pseudocount, median, is_bulk)


class Scales(Record):
    """A column's unit is a sixth of its range, so that the harmless moves of a nearly constant one stay small."""

    pseudocount: Annotated[Floats, Shape("columns")]
    median: Annotated[Floats, Shape("columns")]
    low: Annotated[Floats, Shape("columns")]  # in the user's units, as the median is
    high: Annotated[Floats, Shape("columns")]
    unit: Annotated[Floats, Shape("columns")]  # on the column's scale; 0 for a constant
    gap_rarity: Annotated[Floats, Shape("columns")]
    sign_rarity: Annotated[Floats, Shape("columns")]  # of a negative value

    @classmethod
    def fit(cls, numbers: Floats, shapes: Shapes, training: Bools) -> Self:
        pseudocount, is_used = shapes.pseudocount, shapes.is_bulk & training[:, None]
        low = numbers.min(axis=0, where=is_used, initial=np.inf)
        high = numbers.max(axis=0, where=is_used, initial=-np.inf)
        varies = (low < high) & ~np.isclose(low, high, rtol=1e-12, atol=0)
        ends = [_on_scale(np.where(varies, each, 0), pseudocount) / ranges.UNITS_IN_RANGE for each in (low, high)]
        shares = (each.mean(axis=0, where=training[:, None]) for each in (np.isnan(numbers), numbers < 0))
        rarities = (np.where(each > 0, -np.log(each.clip(min=1e-300)), NEVER_SEEN) for each in shares)
        return cls(pseudocount, shapes.median, low, high, ends[1] - ends[0], *rarities)

    def read(self, numbers: Floats) -> tuple[Singles, Floats, Floats]:
        """(rows, columns) each: the points; how far out each value lies, where 1 is the edge; and its rarity."""
        return _read(
            numbers, self.pseudocount, self.median, self.low, self.high, self.unit, self.gap_rarity, self.sign_rarity
        )

    def in_units(self, points: Floats) -> Floats:
        """A constant has its own value, or NaN if it had none."""
        scaled, is_log = _on_scale(self.median, self.pseudocount) + self.unit * points, self.pseudocount > 0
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


def _on_scale(values: Floats, pseudocount: Floats) -> Floats:
    return np.where(pseudocount > 0, np.arcsinh(values / np.where(pseudocount > 0, pseudocount, 1)), values)


def _pseudocount(ordered: Floats) -> float:
    """Of a plainly skewed amount, and else 0. With zeros, the scale is a log only above the usual positive value."""
    if ordered[len(ordered) // 200] < 0 or np.count_nonzero(np.diff(ordered)) < MIN_DISTINCT:
        return 0.0
    ordered = ordered[ordered >= 0]  # a few refunds make no shape
    sample = ordered[:: 1 + len(ordered) // SHAPE_ROWS]
    sample = sample[: len(sample) - 1 - len(sample) // 1000]  # nor do a few wild values
    if sample[0] == sample[-1]:
        return 0.0
    pseudocount = float(ordered[0] / 100 if ordered[0] else np.median(sample[sample > 0]))
    skew = _skew(sample)
    return pseudocount if skew > MIN_SKEW and abs(_skew(np.arcsinh(sample / pseudocount))) < skew / 2 else 0.0


def _skew(ordered: Floats) -> float:
    centred = (ordered - ordered[0]) / (ordered[-1] - ordered[0])
    centred -= centred.mean()
    return float(np.mean(centred * centred * centred) / np.mean(centred * centred) ** 1.5)


@kernel
def _read(
    numbers: Floats, pseudocount: Floats, median: Floats, low: Floats, high: Floats,
    unit: Floats, gap_rarity: Floats, sign_rarity: Floats,
) -> tuple[Singles, Floats, Floats]:  # fmt: skip
    """A gap stands at the median. A constant that moves is a whole range away, as it would be had it moved once."""
    points, reach, rarity = np.zeros(numbers.shape, np.float32), np.zeros(numbers.shape), np.zeros(numbers.shape)
    for j in range(numbers.shape[1]):
        centre = _scaled(median[j], pseudocount[j])
        below = max((centre - _scaled(low[j], pseudocount[j])) / unit[j], 1.0)
        above = max((_scaled(high[j], pseudocount[j]) - centre) / unit[j], 1.0)
        for row in range(len(numbers)):
            value = numbers[row, j]
            if math.isnan(value):
                rarity[row, j] = gap_rarity[j]
            elif unit[j] or math.isinf(value):
                point = min(max((_scaled(value, pseudocount[j]) - centre) / unit[j], -LARGEST), LARGEST)
                points[row, j], reach[row, j] = point, max(point / above, -point / below) if unit[j] else LARGEST
                rarity[row, j] = sign_rarity[j] if value < 0 else 0.0
            elif not low[j] - 1e-9 * abs(value) <= value <= high[j] + 1e-9 * abs(value):
                points[row, j], rarity[row, j] = ranges.UNITS_IN_RANGE, NEVER_SEEN
    return points, reach, rarity


@inlined
def _scaled(value: float, pseudocount: float) -> float:
    return math.asinh(value / pseudocount) if pseudocount else value
