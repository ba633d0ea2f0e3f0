"""Nearest neighbours by cosine among dense rows, which are filed in cells around centres.

A query is compared with the rows of the cells whose centres are nearest. Sivic and Zisserman, "Video Google" (2003).
"""

from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np

from amiss.core.arrays import Floats, Ints, Reals
from amiss.core.compiled import inlined, kernel, vector_kernel
from amiss.core.storage.records import Record, Shape, are_indices
from amiss.search import lanes
from amiss.search.least import cosines_to_keys, keep_least
from amiss.search.tiles import BLOCK_ROWS, aligned, fill_products

STRIP_TILES = 64  # that a block of queries meets before its best are noted: their cosines fit the second cache
SPARE_PROBES = 2  # times as many cells as an effort would fill on average are lined up, since the nearest may be small


class Cells(Record):
    """How the rows are filed."""

    centres: Annotated[Reals, Shape("cells", "axes")]
    members: Annotated[Ints, Shape("rows")]  # the cell of each row

    def is_consistent(self) -> bool:
        return are_indices(self.members, len(self.centres))


class Layout(NamedTuple):
    """The rows cell by cell. Each cell begins a new tile."""

    tiles: Reals
    first_tiles: Ints  # of each cell
    sizes: Ints  # of each cell, in rows
    rows: Ints  # the row in each lane of each tile, end to end; −1 in a spare lane, and in one more at the end


class InvertedFile:
    """Unit rows, (rows, axes). Without `cells` they are all in one, and every search is exact."""

    def __init__(self, rows: Reals, cells: Cells | None = None) -> None:
        self.rows = np.ascontiguousarray(rows)
        self.cells = cells
        if cells is None:
            self.layout = _laid_out(self.rows, np.zeros(len(rows), np.int64), 1)
        else:
            self.layout = _laid_out(self.rows, cells.members, len(cells.centres))

    @property
    def exact_effort(self) -> int:
        """What an exact search costs, in comparisons with a row."""
        return len(self.rows)

    def nearest(self, queries: Reals, count: int, effort: int) -> tuple[Ints, Floats]:
        """(queries, count): the nearest of about `effort` rows, or −1 where there are too few; and `1 − cosine`."""
        queries = np.ascontiguousarray(queries)
        which = self._best(queries, count, effort)
        return which, _distances(queries, self.rows, which)

    def _best(self, queries: Reals, count: int, effort: int) -> Ints:
        """(queries, count): the rows with the largest cosines in the cells that this effort probes."""
        probes = self._probes(queries, effort)
        return _search(queries.astype(self.rows.dtype, copy=False), probes, *self.layout, count)

    def _probes(self, queries: Reals, effort: int) -> Ints:
        """(queries, probes): the cells to search for each query, and then −1."""
        sizes = self.layout.sizes
        if self.cells is None or effort >= self.exact_effort:
            return np.arange(len(sizes))[None].repeat(len(queries), axis=0)
        probe_count = min(len(sizes), 1 + SPARE_PROBES * effort * len(sizes) // len(self.rows))
        probes = self._centres._best(queries, probe_count, len(sizes))
        rows_before = np.cumsum(sizes[probes], axis=1) - sizes[probes]
        return np.where(rows_before < effort, probes, -1)

    @cached_property
    def _centres(self) -> "InvertedFile":
        assert self.cells is not None
        return InvertedFile(self.cells.centres)


def _laid_out(rows: Reals, members: Ints, cell_count: int) -> Layout:
    """Copy the rows into tiles, cell by cell. `members` gives the cell of each."""
    width = lanes.BYTES // rows.itemsize
    sizes = np.bincount(members, minlength=cell_count)
    tile_counts = (sizes + width - 1) // width
    first_tiles = np.cumsum(tile_counts) - tile_counts
    tiles = aligned((tile_counts.sum(), rows.shape[1], width), rows.dtype)
    return Layout(tiles, first_tiles, sizes, _file(rows, members, first_tiles * width, tiles))


@kernel
def _file(rows: Reals, members: Ints, next_lanes: Ints, tiles: Reals) -> Ints:
    """Copy each row to the next free lane of its cell. Returns `Layout.rows`."""
    width = tiles.shape[2]
    filed = np.full(len(tiles) * width + 1, -1)
    for row, cell in enumerate(members):
        filed[next_lanes[cell]] = row
        next_lanes[cell] += 1
    for place in range(len(tiles) * width):  # tile by tile, so that each is written while it is in the cache
        if filed[place] >= 0:
            values = rows[filed[place]]
            tile = tiles[place // width]
            for axis in range(len(values)):
                tile[axis, place % width] = values[axis]
    return filed


@kernel
def _search(queries: Reals, probes: Ints, tiles: Reals, first_tiles: Ints, sizes: Ints, rows: Ints, count: int) -> Ints:
    """(queries, count): the nearest rows in each query's `probes`. The arguments between are those of a `Layout`.

    It goes cell by cell, so that a cell is fetched from memory once for all the queries that probe it.
    """
    width = tiles.shape[2]
    least = np.full((len(queries), count), np.inf)
    chosen = np.full((len(queries), count), len(rows) - 1)
    starts = np.zeros(len(sizes) + 2, np.int64)
    visitors = np.empty(probes.size, np.int64)
    _sort_by_cell(probes, starts, visitors)
    block_rows = min(BLOCK_ROWS, len(queries) + 1)  # queries go in pairs
    strip_lanes = (min(STRIP_TILES, len(tiles)) + 1) * width  # `keep_least` needs one more row of lanes
    keys = np.empty((block_rows, strip_lanes), tiles.dtype)
    for cell in range(len(sizes)):
        for done in range(0, sizes[cell], STRIP_TILES * width):
            size = min(sizes[cell] - done, STRIP_TILES * width)
            first_tile = first_tiles[cell] + done // width
            strip = tiles[first_tile : first_tile + (size + width - 1) // width]
            for start in range(starts[cell], starts[cell + 1], BLOCK_ROWS):
                block = visitors[start : min(start + BLOCK_ROWS, starts[cell + 1])]
                fill_products(queries, block, strip, keys)
                for at, query in enumerate(block):
                    cosines_to_keys(keys[at], size)
                    keep_least(keys[at], size, first_tile * width, least[query], chosen[query])
    for query in range(len(queries)):
        for place in range(count):
            chosen[query, place] = rows[chosen[query, place]]
    return chosen


@inlined
def _sort_by_cell(probes: Ints, starts: Ints, visitors: Ints) -> None:
    """A counting sort, after which the queries `visitors[starts[cell]:starts[cell + 1]]` probe that cell."""
    for query in range(len(probes)):
        for cell in probes[query]:
            if cell >= 0:
                starts[cell + 2] += 1
    for at in range(2, len(starts)):
        starts[at] += starts[at - 1]
    for query in range(len(probes)):
        for cell in probes[query]:
            if cell >= 0:
                visitors[starts[cell + 1]] = query
                starts[cell + 1] += 1


@vector_kernel
def _distances(queries: Reals, rows: Reals, which: Ints) -> Floats:
    """`1 − cosine` as half the squared distance, which stays exact for close neighbours; 1 for a zero query."""
    distances = np.empty(which.shape)
    for at in range(len(queries)):
        for place in range(which.shape[1]):
            query = queries[at]
            other = rows[which[at, place]]
            square = length = 0.0
            for axis in range(len(query)):
                square += (np.float64(query[axis]) - other[axis]) ** 2
                length += abs(query[axis])
            distances[at, place] = square / 2 if length else 1.0
    return distances
