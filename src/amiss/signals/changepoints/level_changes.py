"""Changes of level and trend: a piecewise linear fit, keeping the breaks that autocorrelation cannot explain."""

from functools import cache
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from amiss._utils.arrays import Floats, Ints
from amiss._utils.compiled import kernel
from amiss.signals.changepoints.change import Change
from amiss.signals.changepoints.noise import MAD_TO_SIGMA, MEDIAN_SQUARE, block_contrasts

MIN_PIECE = 3  # samples
GRID = 700  # rows that the coarse search tries as breakpoints
SLOPE_COST = 0.3  # of a piece's cost
MAX_LAGS = 24  # of the autoregression that tests a break
CURVE_DEGREE = 5
MIN_CURVE = 100  # samples


def level_changes(values: Floats, cuts: list[int], searches: int, lenient: bool) -> list[Change]:
    """The changes in (samples, channels), in order, sought between the rows `cuts` where the shape changes."""
    length, channels = values.shape
    clipped = np.column_stack([without_spikes(channel) for channel in values.T])
    scaled = clipped / [_noise(channel) for channel in clipped.T]
    cost, floors = 4 * np.log(length), list(map(_least_variance, scaled.T))
    threshold = max(24, 4.5 * np.log(length)) + 2 * np.log(channels * searches)
    changes = []
    for start, stop in pairwise([0, *cuts, length]):
        segment = scaled[start:stop] - scaled[start:stop].mean(axis=0)
        if len(segment) < 2 * MIN_PIECE:
            continue
        breakpoints = _candidates(segment, cost)
        found = _significant_breaks(segment, breakpoints, threshold, floors)
        found = found or _significant_breaks(segment, _best_step(segment), threshold, floors)
        if lenient and breakpoints:
            found = _all_breaks(segment, breakpoints, cost)
        changes += [change._replace(row=start + change.row) for change in found]
    return changes


def without_spikes(channel: Floats) -> Floats:
    """Each sample clipped to within 2.5 standard deviations of the running median."""
    steps = np.abs(np.diff(channel))
    sigma = (MAD_TO_SIGMA * np.median(steps) or np.sqrt(np.mean(steps**2))) / np.sqrt(2)
    middle = _running_median(channel)
    return np.asarray(channel.clip(middle - 2.5 * sigma, middle + 2.5 * sigma))


def _noise(channel: Floats) -> float:
    """The long-run standard deviation, estimated robustly at several block sizes: the largest counts."""
    sums, variance, size = np.r_[0, channel.cumsum()], 0.0, 1
    while size <= max(1, len(channel) / 48):
        contrasts = block_contrasts(sums, size)
        typical = np.median((contrasts - np.median(contrasts)) ** 2) / MEDIAN_SQUARE
        variance, size = max(variance, float(typical) / (2 * size)), max(size + 1, size * 3 // 2)
    return float(np.sqrt(np.clip(variance, 0.1 * channel.var(), 5 * channel.var()))) or 1.0


def _least_variance(channel: Floats) -> float:
    """A channel that mostly stands still, as a rare count does, is fitted perfectly between any two of its blips."""
    is_still = np.count_nonzero(np.diff(channel)) < len(channel) / 2
    return float(np.mean((channel - _running_median(channel)) ** 2)) if is_still else 0.0


def _running_median(channel: Floats) -> Floats:
    return np.asarray(np.sort(sliding_window_view(np.pad(channel, 3, mode="reflect"), 7))[:, 3])


def _candidates(values: Floats, cost: float) -> list[int]:
    """The breakpoints that the channels share, and then those that one shows alone.

    Each further channel adds a degree of freedom to what a break saves by chance, so a shared one must save more.
    """
    others = values.shape[1] - 1
    found = partition(values, cost, others + np.sqrt(others * cost))
    for row in (row for j in range(values.shape[1] if others else 0) for row in partition(values[:, [j]], cost)):
        found += [row] if all(abs(row - known) >= max(MIN_PIECE, len(values) / 100) for known in found) else []
    return sorted(found)


def partition(values: Floats, cost: float, surcharge: float = 0.0) -> list[int]:
    """The breakpoints of the flat or sloping pieces with the least squared error plus `cost` and `surcharge` for each.

    A coarse grid is searched first, and then every sample near what it gave.
    """
    length = len(values)
    sums, moments = np.zeros((2, length + 1, values.shape[1]))
    sums[1:], moments[1:] = values.cumsum(axis=0), (values * np.arange(length)[:, None]).cumsum(axis=0)

    def search(rows: Ints) -> list[int]:
        points = np.unique(np.r_[0, rows.clip(0, length), length])
        previous = np.zeros(len(points), np.int64)
        costs = float(cost + surcharge), float(SLOPE_COST * cost)
        _best_pieces(points, sums[points], moments[points], *costs, np.zeros(len(points)), previous)
        breakpoints, point = [], previous[-1]
        while point:
            breakpoints.append(int(points[point]))
            point = previous[point]
        return breakpoints[::-1]

    step = -(-length // GRID)
    coarse = np.array(search(np.arange(0, length, step)), np.int64)
    return search((coarse[:, None] + np.arange(-step, step + 1)).ravel())


@kernel
def _best_pieces(
    points: Ints, sums: Floats, moments: Floats, cost: float, slope_cost: float, totals: Floats, previous: Ints
) -> None:
    """Optimal partitioning: for each point, the cheapest way to end a piece there, and where that piece starts."""
    for end in range(1, len(points)):
        totals[end] = np.inf
        for start in range(end):
            size = float(points[end] - points[start])
            if size < MIN_PIECE:
                break
            middle, spread = (points[start] + points[end] - 1) / 2, size * (size * size - 1) / 12
            total = totals[start] + cost
            for channel in range(sums.shape[1]):
                level = sums[end, channel] - sums[start, channel]
                tilt = moments[end, channel] - moments[start, channel] - middle * level
                total -= level * level / size + max(0.0, tilt * tilt / spread - slope_cost)
            if total < totals[end]:
                totals[end], previous[end] = total, start


def _best_step(values: Floats) -> list[int]:
    """The best single step, if any: the fallback for when a periodic part inflates the noise and hides a step.

    The outer tenths are left out, where a few odd samples would pass for a step. And a step must last: its CUSUM must
    stay above a tenth of its peak for half the way to each end, whereas a square wave's returns to zero.
    """
    edge, left = max(MIN_PIECE, len(values) // 10), np.arange(1, len(values))[:, None]
    sums = (values - values.mean(axis=0)).cumsum(axis=0)
    gains = (sums[:-1] ** 2 * len(values) / (left * (len(values) - left))).sum(axis=1)  # in squared error
    row = edge + int(gains[edge - 1 : len(values) - edge].argmax())
    along = sums @ sums[row - 1]
    return [row] if along[row // 2 : (row + len(values)) // 2].min() > 0.1 * along[row - 1] else []


def _significant_breaks(values: Floats, breakpoints: list[int], threshold: float, floors: list[float]) -> list[Change]:
    """Test each breakpoint between its neighbours, and drop the weakest until all pass."""

    @cache
    def test(start: int, row: int, stop: int) -> Change:
        orders = {1, max(1, min(MAX_LAGS, (stop - start) // 40, (row - start) // 3))}
        ratios = [
            max(break_ratio(x, row - start, lags, floor) for lags in orders)
            for x, floor in zip(values[start:stop].T, floors, strict=True)
        ]
        return Change(row, "level", int(np.argmax(ratios)), float(max(ratios) / threshold))

    bounds = [0, *breakpoints, len(values)]
    while changes := [test(*bounds[i : i + 3]) for i in range(len(bounds) - 2)]:
        weakest = min(changes, key=lambda change: change.strength)
        if weakest.strength >= 1:
            break
        bounds.remove(weakest.row)
    found = []
    for channel in {change.channel for change in changes}:  # another's break must not cut a curve short
        own, x = [change for change in changes if change.channel == channel], values[:, channel]
        edges = [0, *(change.row for change in own), len(values)]
        for start, change, stop in zip(edges, own, edges[2:], strict=False):
            is_curve = _is_curve(x[start:stop], change.row - start, threshold)
            found += [] if is_curve or _is_one_curve(x, edges[1:-1], change.row, threshold) else [change]
    return sorted(found)


def _is_curve(channel: Floats, row: int, threshold: float) -> bool:
    """Whether, at some scale, a smooth curve fits far better than a break at `row`, and leaves it nothing to add.

    Straight pieces need breakpoints to follow a slow wave, though nothing happens there.
    """
    for zoom in (1, 2, 4, 8):
        left, right = row // zoom, (len(channel) - row) // zoom
        if left + right < MIN_CURVE:
            break
        near = channel[row - left : row + right]
        _, broken = _regression_errors(near, left, lags=1, degree=1)
        curved, both = _regression_errors(near, left, lags=1, degree=CURVE_DEGREE)
        if len(near) * np.log(broken / curved) > threshold / 2 and len(near) * np.log(curved / both) < threshold:
            return True
    return False


def _is_one_curve(channel: Floats, breakpoints: list[int], row: int, threshold: float) -> bool:
    """Whether one smooth curve fits the whole stretch better than all its straight pieces, and needs no break.

    In a short series, such as one day, the pieces are too short for `_is_curve`.
    """
    if len(channel) < MIN_CURVE or len(breakpoints) > CURVE_DEGREE:
        return False
    time = np.linspace(-1, 1, len(channel))
    curved = np.sum((channel - np.polynomial.Legendre.fit(time, channel, CURVE_DEGREE)(time)) ** 2)
    straight = sum(_squared_error(piece[:, None], 0.0)[0] for piece in np.split(channel, breakpoints))
    plain, broken = _regression_errors(channel, row, lags=0, degree=CURVE_DEGREE)
    return bool(curved < straight and len(channel) * np.log(plain / broken) < threshold)


def _all_breaks(values: Floats, breakpoints: list[int], cost: float) -> list[Change]:
    """Every breakpoint, with the squared error that it saves over the penalty `cost`."""
    bounds, changes = [0, *breakpoints, len(values)], []
    for start, row, stop in zip(bounds, breakpoints, bounds[2:], strict=False):
        whole, left, right = (_squared_error(values[a:b], cost) for a, b in ((start, stop), (start, row), (row, stop)))
        saved = whole - left - right
        changes.append(Change(row, "level", int(saved.argmax()), float(saved.sum() / cost)))
    return changes


def _squared_error(piece: Floats, cost: float) -> Floats:
    """Each channel's squared error in one piece, which slopes where that pays."""
    time = np.arange(len(piece)) - (len(piece) - 1) / 2
    saved = np.maximum(0, (time @ piece) ** 2 / (time @ time) - SLOPE_COST * cost)
    return np.asarray(len(piece) * piece.var(axis=0) - saved)


def break_ratio(channel: Floats, row: int, lags: int, least_variance: float = 0.0) -> float:
    """The likelihood ratio for a step, a bend and a pulse at `row`, in an autoregression with a trend."""
    count = len(channel) - lags
    if count < 9:
        return 0.0
    plain, broken = _regression_errors(channel, row, lags, degree=1)
    return float((count - 5 - lags) * np.log1p((plain - broken) / max(broken, count * least_variance)))


def _regression_errors(channel: Floats, row: int, lags: int, degree: int) -> tuple[float, float]:
    """The squared error of an autoregression with a polynomial trend, without and with a break at `row`."""
    time = np.arange(lags, len(channel)) - row
    history, after = sliding_window_view(channel - channel.mean(), lags + 1).T, time >= 0
    trend = np.polynomial.legendre.legvander(np.linspace(-1, 1, len(time)), degree).T
    terms = np.vstack([trend, history[:-1], after, after * time / len(time), time == 0, history[-1]])
    products = terms @ terms.T
    products += 1e-11 * np.trace(products) * np.eye(len(terms))  # or a perfect fit would compare rounding errors
    # The last row of the Cholesky factor splits the target's sum of squares among the terms, then the residual.
    shares = np.linalg.cholesky(products)[-1] ** 2
    return float(shares[-4:].sum()), float(shares[-1])
