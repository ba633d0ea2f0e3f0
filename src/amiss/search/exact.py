"""Exact nearest neighbours by Euclidean distance, among a few thousand rows at most."""

import math

import numpy as np

from amiss.core.arrays import Floats, Ints, Singles
from amiss.core.compiled import inlined, kernel
from amiss.search import lanes
from amiss.search.lanes import DOUBLES
from amiss.search.least import keep_least
from amiss.search.tiles import BLOCK_ROWS, fill_squares, squares_to


@inlined
def nearest_column(points: Floats, row: int, columns: Floats, used: int) -> tuple[int, float]:
    """The nearest of the first `used` of (axes, columns), and its squared distance: infinite if none.

    It reads whole rows of lanes, so the array must not end before the last does.
    """
    best = 0
    least = np.inf
    for first in range(0, used, DOUBLES):
        squares, _ = squares_to(points, row, row, columns, first)
        lane, square = lanes.lowest(squares, used - first)
        if square < least:
            best = first + lane
            least = square
    return best, least


@kernel
def nearest(points: Floats, tiles: Floats) -> tuple[Ints, Floats]:
    """For each point, the nearest of the centres whose `tiles_of` are given, and its distance."""
    which = np.empty(len(points), np.int64)
    distances = np.empty(len(points))  # squared, until the end
    for start in range(0, len(points), BLOCK_ROWS):
        for tile in range(len(tiles)):
            for first in range(start, min(start + BLOCK_ROWS, len(points)), 2):
                second = min(first + 1, len(points) - 1)
                squares, others = squares_to(points, first, second, tiles[tile], 0)
                for row, (lane, square) in (
                    (first, lanes.lowest(squares, DOUBLES)),
                    (second, lanes.lowest(others, DOUBLES)),
                ):
                    if tile == 0 or square < distances[row]:
                        which[row] = tile * DOUBLES + lane
                        distances[row] = square
    for row in range(len(points)):
        distances[row] = math.sqrt(distances[row])
    return which, distances


@kernel
def neighbors(
    points: Singles, tiles: Singles, size: int, count: int, codes: np.ndarray, stored_codes: np.ndarray
) -> tuple[Ints, Floats, Floats]:
    """(points, count): the nearest of the `size` rows in `tiles`, in order, and their distances.

    Of too few rows, the last repeats. The points may have (points, categories) `codes`, and the rows (categories, rows)
    `stored_codes`. The third result then says how many rows are nearer than the nearest with the point's own code.
    """
    which = np.zeros((len(points), count), np.int64)
    distances = np.full((len(points), count), np.inf)
    ranks = np.empty((len(points), len(stored_codes)))
    squares = np.empty((min(BLOCK_ROWS, len(points) + 1), (len(tiles) + 1) * tiles.shape[2]), tiles.dtype)
    all_rows = np.arange(len(points))
    for start in range(0, len(points), BLOCK_ROWS):
        rows = all_rows[start : start + BLOCK_ROWS]
        fill_squares(points, rows, tiles, squares)
        for at, row in enumerate(rows):
            for category in range(len(stored_codes)):
                ranks[row, category] = _rank_of_code(squares[at], stored_codes[category], codes[row, category])
            keep_least(squares[at], size, 0, distances[row], which[row])
            for place in range(count):
                if place < size:
                    distances[row, place] = np.float32(math.sqrt(distances[row, place]))
                else:
                    distances[row, place] = distances[row, size - 1]
                    which[row, place] = which[row, size - 1]
    return which, distances, ranks


def nearest_rows(points: Singles, tiles: Singles, size: int, count: int) -> Ints:
    """The `neighbors` of points that have no categories."""
    no_codes = np.empty((0, 0), np.int32)
    return neighbors(np.ascontiguousarray(points), tiles, size, count, no_codes, no_codes)[0]


@inlined
def _rank_of_code(squares: Singles, codes: np.ndarray, code: int) -> int:
    """How many rows are nearer than the nearest that has this code, or 0 if none has it.

    Squares sort as their bits do, and a minimum of integers runs in SIMD lanes.
    """
    never = np.int32(2**31 - 1)
    least = never
    for at in range(len(codes)):
        least = min(least, np.float32(squares[at]).view(np.int32) if codes[at] == code else never)
    if least == never:
        return 0
    nearer = 0
    for at in range(len(codes)):
        nearer += 1 if np.float32(squares[at]).view(np.int32) < least else 0
    return nearer
