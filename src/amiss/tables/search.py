"""The search for a row's nearest stored rows, and for the nearest that share each of its levels."""

import math

import numpy as np

from amiss._utils import lanes
from amiss._utils.arrays import Floats, Ints, Singles
from amiss._utils.compiled import inlined, kernel
from amiss._utils.nearest import BLOCK_ROWS, squares_to, tiles_of

NO_CODES = np.empty((0, 0), np.int32)
INFINITY = 0x7F800000  # its bits


def nearest_rows(points: Singles, stored: Singles, count: int) -> Ints:
    return neighbors(np.ascontiguousarray(points), tiles_of(stored), len(stored), count, NO_CODES, NO_CODES)[0]


@kernel
def neighbors(
    points: Singles, tiles: Singles, size: int, count: int, codes: np.ndarray, stored_codes: np.ndarray
) -> tuple[Ints, Floats, Floats]:
    """The `count` nearest of the `size` rows in `tiles`, in order, and their distances. Of fewer, the last repeats.

    Also (points, categories): how many stored rows are nearer than the nearest of the point's own level; or 0.
    """
    which, distances = np.empty((len(points), count), np.int64), np.empty((len(points), count))
    width, ranks = tiles.shape[2], np.empty((len(points), len(stored_codes)))
    squares = np.empty((min(BLOCK_ROWS, len(points) + 1), (len(tiles) + 1) * width), np.float32)
    for start in range(0, len(points), BLOCK_ROWS):
        rows = min(BLOCK_ROWS, len(points) - start)
        for tile in range(len(tiles)):
            for at in range(0, rows, 2):
                first, second = squares_to(points, start + at, start + min(at + 1, rows - 1), tiles[tile], 0)
                lanes.store(squares, (at, tile * width), first)
                lanes.store(squares, (at + 1, tile * width), second)
        for at in range(rows):
            for j in range(len(stored_codes)):
                ranks[start + at, j] = _rank_of_level(squares[at], stored_codes[j], codes[start + at, j])
            _take_least(squares[at], size, width, which[start + at], distances[start + at])
    return which, distances, ranks


@inlined
def _take_least(squares: Singles, size: int, width: int, which: Ints, distances: Floats) -> None:
    """Take the least one out, again and again. The spare tile at the end holds the least of each lane."""
    spare, least = len(squares) - width, lanes.spread(np.inf, squares)
    for first in range(0, spare, width):
        least = lanes.minimum(least, lanes.load(squares, (first,)))
    lanes.store(squares, (spare,), least)
    for place in range(min(size, len(which))):
        lane, _ = lanes.lowest(lanes.load(squares, (spare,)), size)
        best = runner_up = np.int64(INFINITY) << 32 | lane  # a square's bits, and then its place
        for other in range(lane, size, width):
            key = np.int64(np.float32(squares[np.uint64(other)]).view(np.uint32)) << 32 | other
            best, runner_up = min(best, key), min(runner_up, max(best, key))
        which[place], distances[place] = best & 0xFFFFFFFF, math.sqrt(squares[best & 0xFFFFFFFF])
        squares[which[place]], squares[spare + lane] = np.inf, np.int32(runner_up >> 32).view(np.float32)
    for place in range(size, len(which)):
        which[place], distances[place] = which[size - 1], distances[size - 1]


@inlined
def _rank_of_level(squares: Singles, codes: np.ndarray, code: int) -> int:
    """Squares sort as their bits do, and a minimum of integers runs in SIMD lanes."""
    least = none = np.int32(2**31 - 1)
    for at in range(len(codes)):
        least = min(least, np.float32(squares[at]).view(np.int32) if codes[at] == code else none)
    nearer = 0
    for at in range(len(codes) if least < none else 0):
        nearer += 1 if np.float32(squares[at]).view(np.int32) < least else 0
    return nearer
