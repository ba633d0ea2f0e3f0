"""Changes of level and of spread: the squared error of flat or sloping segments, in units of the long-run noise."""

import math
from typing import Self

import numpy as np

from amiss.core.arrays import Floats, Ints
from amiss.core.compiled import inlined, kernel
from amiss.signals.changepoints.change import Sort
from amiss.signals.changepoints.costs.autoregression import break_ratio
from amiss.signals.changepoints.costs.base import Split
from amiss.signals.changepoints.noise import blip_variance, long_run_deviation, without_spikes

MIN_LEVEL_SIZE = 3  # samples in a segment
MIN_SPREAD_SIZE = 32
MAX_POINTS = 512  # a longer interval is averaged down to about this many for the autoregression

# The penalties for n samples, which were chosen on annotated series.
MIN_PENALTY = 30.0  # of a change
PENALTY_GROWTH = 0.6  # times ln² n, if that is more
SLOPE_PENALTY = 1.2  # times ln n, for a side to slope


class LinearCost:
    """Without a change `values` are constant. Each side of one may slope, if that saves over `slope_penalty`."""

    def __init__(
        self, values: Floats, sort: Sort, channel: int, penalty: float, slope_penalty: float, min_size: int
    ) -> None:
        self.sort = sort
        self.channel = channel
        self.penalty = penalty
        self.slope_penalty = slope_penalty
        self.min_size = min_size
        scaled = (values - values.mean()) / long_run_deviation(values)
        self.least_variance = blip_variance(scaled)
        self.sums = np.r_[0, scaled.cumsum()]
        self.moments = np.r_[0, (scaled * np.arange(len(scaled))).cumsum()]

    @classmethod
    def of_level(cls, values: Floats, channel: int) -> Self:
        slope_penalty = SLOPE_PENALTY * math.log(len(values))
        return cls(without_spikes(values), "level", channel, _penalty(len(values)), slope_penalty, MIN_LEVEL_SIZE)

    @classmethod
    def of_spread(cls, roughness: Floats, channel: int) -> Self:
        """A change of spread is a step in the `log_roughness`."""
        return cls(roughness, "spread", channel, _penalty(len(roughness)), math.inf, MIN_SPREAD_SIZE)

    def best_splits(self, intervals: Ints, least_gain: float) -> list[Split]:
        rows, gains = _best_splits(self.sums, self.moments, intervals, self.min_size, self.slope_penalty)
        passing = np.column_stack([intervals[:, 0], rows, intervals[:, 1]])[gains >= least_gain]
        return [Split(*bounds) for bounds in passing.tolist()]

    def gain(self, split: Split) -> float:
        start, row, stop = split
        if min(row - start, stop - row) < self.min_size:
            return 0.0
        return _gain(self.sums, self.moments, start, row, stop, self.slope_penalty)

    def gain_beyond_drift(self, split: Split) -> float:
        start, row, stop = split
        factor = min(math.ceil((stop - start) / MAX_POINTS), row - start, stop - row)
        before = min((row - start) // factor, MAX_POINTS)
        after = min((stop - row) // factor, MAX_POINTS)
        means = np.diff(self.sums[row - before * factor : row + after * factor + 1 : factor]) / factor
        return break_ratio(means, before, self.least_variance / factor)


def log_roughness(values: Floats) -> Floats:
    """The logarithm of each step's size, for (samples, channels): a spread that level and trend hardly touch."""
    steps = np.abs(np.diff(values, axis=0))
    steps = np.vstack([steps[:1], steps])
    floor = steps.mean(axis=0) / 2 + 1e-9  # or the smallest steps would count the most
    return np.asarray(np.log(steps + floor))


def _penalty(length: int) -> float:
    """It grows faster than the Bayesian information criterion's, since long recordings hold rare beats and bumps."""
    return max(MIN_PENALTY, PENALTY_GROWTH * math.log(length) ** 2)


@kernel
def _best_splits(
    sums: Floats, moments: Floats, intervals: Ints, min_size: int, slope_penalty: float
) -> tuple[Ints, Floats]:
    """Each interval's best row and its gain; both 0 if no split gains."""
    rows = np.zeros(len(intervals), np.int64)
    gains = np.zeros(len(intervals))
    for at in range(len(intervals)):
        start = intervals[at, 0]
        stop = intervals[at, 1]
        for row in range(start + min_size, stop - min_size + 1):
            gain = _gain(sums, moments, start, row, stop, slope_penalty)
            if gain > gains[at]:
                gains[at] = gain
                rows[at] = row
    return rows, gains


@inlined
def _gain(sums: Floats, moments: Floats, start: int, row: int, stop: int, slope_penalty: float) -> float:
    left = _explained(sums, moments, start, row, slope_penalty)
    right = _explained(sums, moments, row, stop, slope_penalty)
    constant = (sums[stop] - sums[start]) ** 2 / (stop - start)
    return float(left + right - constant)


@inlined
def _explained(sums: Floats, moments: Floats, start: int, stop: int, slope_penalty: float) -> float:
    """The sum of squares that one segment explains, from the prefix sums of x(t) and of t·x(t)."""
    size = float(stop - start)
    total = sums[stop] - sums[start]
    tilt = moments[stop] - moments[start] - total * (start + stop - 1) / 2
    by_slope = tilt * tilt / (size * (size * size - 1) / 12)
    return float(total * total / size + max(0.0, by_slope - slope_penalty))
