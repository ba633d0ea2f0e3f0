"""Find changes of shape, spread and level with nothing to tune. See docs/methods/auto.md."""

from itertools import pairwise
from typing import NamedTuple

from amiss._utils.arrays import Floats
from amiss.signals.changepoints.blocks import block_edges
from amiss.signals.changepoints.change import Change
from amiss.signals.changepoints.interludes import interlude_changes
from amiss.signals.changepoints.level_changes import MIN_PIECE, level_changes
from amiss.signals.changepoints.shape_changes import ROUGHNESS_LAG, roughness_of, shape_changes

QUERIES = 2400  # windows of each width whose best matches are sought
LONG = 50_000  # a longer series is searched tile by tile
TILE = 12_500
MARGIN = 3000  # what a tile's search sees beyond each of its ends
SAME_EVENT = 400  # two searches of a long series place one change no further apart than this


class _Series(NamedTuple):
    """What each test reads. Each is (samples, channels)."""

    values: Floats
    roughness: Floats
    adjusted: Floats

    def between(self, start: int, stop: int) -> "_Series":
        return _Series(*(each[start:stop] for each in self))

    def averaged(self, factor: int) -> "_Series":
        count = len(self.values) // factor
        return _Series(*(each[: count * factor].reshape(count, factor, -1).mean(axis=1) for each in self))


def find(values: Floats, lenient: bool = False, adjusted: Floats | None = None) -> list[Change]:
    """The changes in finite, standardised (samples, channels), in order of row.

    `lenient` also keeps the changes of level and trend that autocorrelated noise could explain. Those are sought in
    `adjusted`, if it is given: the values less their growth and seasons.
    """
    if len(values) < 2 * MIN_PIECE:
        return []
    series = _Series(values, roughness_of(values), values if adjusted is None else adjusted)
    if len(values) <= LONG:
        return _search(series, lenient, searches=1, queries=QUERIES)
    changes = _in_tiles(series, lenient)
    return sorted(changes + _between(changes, series, lenient))


def _search(series: _Series, lenient: bool, searches: int, queries: int) -> list[Change]:
    """Shape and spread first, then level between them. Where both see one event, it is a change of level."""
    near, edges = 2 * int(block_edges(len(series.values))[1]), interlude_changes(series.roughness)
    # An interlude's edges are placed more exactly than the other tests would place them.
    shapes = _apart(shape_changes(series.values, series.roughness, searches, queries), edges, near)
    cuts = sorted(change.row for change in shapes + edges)
    levels = _apart(level_changes(series.adjusted, cuts, searches, lenient), edges, near)
    shapes = [_as_step(change, series.adjusted, near, near // 2, searches) for change in _apart(shapes, levels, near)]
    edges = [_as_step(change, series.adjusted, near, ROUGHNESS_LAG, searches) for change in edges]
    return sorted(levels + shapes + edges)


def _apart(changes: list[Change], others: list[Change], near: int) -> list[Change]:
    """The changes that are not the same event as one of the others."""
    return [change for change in changes if all(abs(change.row - other.row) > near for other in others)]


def _as_step(change: Change, values: Floats, near: int, within: int, searches: int) -> Change:
    """Relabel a change of spread as one of level if a step lies at it, which a search between cuts misses."""
    if change.sort != "spread":
        return change
    start = max(0, change.row - 3 * near)
    for step in level_changes(values[start : change.row + 3 * near], [], searches, lenient=False):
        if abs(start + step.row - change.row) <= within:
            return step._replace(row=start + step.row)
    return change


def _in_tiles(series: _Series, lenient: bool) -> list[Change]:
    """Search overlapping stretches of a fixed length, so that detail and cost per sample stay the same."""
    length = len(series.values)
    tiles = -(-length // TILE)
    changes: list[Change] = []
    for start, stop in pairwise(length * tile // tiles for tile in range(tiles + 1)):
        seen = slice(max(0, start - MARGIN), stop + MARGIN)
        found = _search(series.between(seen.start, seen.stop), lenient, tiles, QUERIES // 2)
        known = [change.row for change in changes if change.row > seen.start]
        for change in found:
            row = seen.start + change.row
            if start - SAME_EVENT <= row < stop + SAME_EVENT and all(abs(row - x) > SAME_EVENT for x in known):
                changes.append(change._replace(row=row))
    return sorted(changes)


def _between(known: list[Change], series: _Series, lenient: bool) -> list[Change]:
    """Downsample each long segment between changes to one tile, and search it for faint or slow changes."""
    bounds = pairwise([0, *(change.row for change in known), len(series.values)])
    stretches = [(start + SAME_EVENT, stop - SAME_EVENT) for start, stop in bounds if stop - start > 3 * TILE]
    changes = []
    for start, stop in stretches:
        factor = -(-(stop - start) // TILE)
        found = _search(series.between(start, stop).averaged(factor), lenient, len(stretches) + 1, QUERIES // 2)
        changes += [change._replace(row=start + factor * change.row) for change in found]
    return changes
