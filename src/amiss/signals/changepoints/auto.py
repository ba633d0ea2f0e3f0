"""Find changes of level, spread and shape with nothing to tune. See docs/methods/auto.md."""

import math
from itertools import pairwise
from typing import NamedTuple

from amiss.core import parallel
from amiss.core.arrays import Floats
from amiss.signals.changepoints.binseg import BinarySegmentation
from amiss.signals.changepoints.change import Change
from amiss.signals.changepoints.costs.base import Cost
from amiss.signals.changepoints.costs.linear import LinearCost, log_roughness
from amiss.signals.changepoints.costs.shape import ShapeCost
from amiss.signals.changepoints.significance import Significance

MIN_PATTERN = 200  # samples: fewer are searched only for changes of level
QUERIES = 2400  # windows of each width whose best matches are sought; half as many in a tile
LONG = 50_000  # a longer series is searched tile by tile
TILE = 12_500  # samples
MARGIN = 3000  # what a tile's search sees beyond each of its ends
SAME_EVENT = 400  # two searches of a long series place one change no further apart than this


class _Series(NamedTuple):
    """What the cost of each sort reads. Each is (samples, channels)."""

    level: Floats
    spread: Floats
    shape: Floats

    def between(self, start: int, stop: int) -> "_Series":
        return _Series(*(values[start:stop] for values in self))

    def averaged(self, factor: int) -> "_Series":
        count = len(self.level) // factor
        return _Series(*(values[: count * factor].reshape(count, factor, -1).mean(axis=1) for values in self))


def find(values: Floats, lenient: bool = False, adjusted: Floats | None = None) -> list[Change]:
    """The changes in finite, standardised (samples, channels), in order of row.

    `lenient` also keeps the changes that a gradual drift could nearly explain. Changes of level are sought in
    `adjusted`, if it is given: the values less their growth and seasons.
    """
    series = _Series(values if adjusted is None else adjusted, log_roughness(values), values)
    if len(values) <= LONG:
        return _search(series, lenient, searches=1, queries=QUERIES)
    changes = _in_tiles(series, lenient)
    return sorted(changes + _between(changes, series, lenient))


def _search(series: _Series, lenient: bool, searches: int, queries: int) -> list[Change]:
    """One of so many `searches`, which share the risk of a false change."""
    length, channels = series.level.shape

    def costs_of(channel: int) -> list[Cost]:
        costs: list[Cost] = [LinearCost.of_level(series.level[:, channel], channel)]
        if length >= MIN_PATTERN:
            costs.append(LinearCost.of_spread(series.spread[:, channel], channel))
            costs.append(ShapeCost(series.shape[:, channel], channel, queries))
        return costs

    by_channel = parallel.each(costs_of, range(channels), channels * 100 * min(queries, length))
    costs = [cost for of_channel in by_channel for cost in of_channel]
    return BinarySegmentation(costs, Significance(channels * searches, lenient)).changes(length)


def _in_tiles(series: _Series, lenient: bool) -> list[Change]:
    """Search overlapping stretches of a fixed length, so that detail and cost per sample stay the same."""
    length = len(series.level)
    tiles = math.ceil(length / TILE)
    changes: list[Change] = []
    for start, stop in pairwise(length * tile // tiles for tile in range(tiles + 1)):
        offset = max(0, start - MARGIN)
        rows_so_far = [change.row for change in changes if change.row > offset]
        for change in _search(series.between(offset, stop + MARGIN), lenient, tiles, QUERIES // 2):
            row = offset + change.row
            is_new = all(abs(row - other) > SAME_EVENT for other in rows_so_far)
            if is_new and start - SAME_EVENT <= row < stop + SAME_EVENT:
                changes.append(change._replace(row=row))
    return sorted(changes)


def _between(in_tiles: list[Change], series: _Series, lenient: bool) -> list[Change]:
    """Downsample each long segment between changes to one tile, and search it for faint or slow changes."""
    bounds = pairwise([0, *(change.row for change in in_tiles), len(series.level)])
    stretches = [(start + SAME_EVENT, stop - SAME_EVENT) for start, stop in bounds if stop - start > 3 * TILE]
    changes = []
    for start, stop in stretches:
        factor = math.ceil((stop - start) / TILE)
        coarse = _search(series.between(start, stop).averaged(factor), lenient, len(stretches) + 1, QUERIES // 2)
        changes += [change._replace(row=start + factor * change.row) for change in coarse]
    return changes
