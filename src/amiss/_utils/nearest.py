"""The search for the nearest of some centres, and the product that whitens points for it.

Each sum runs over the axes in order, whatever the batch, so that a row's score is its own.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from amiss._utils import lanes
from amiss._utils.arrays import Floats, Ints, Real, Reals
from amiss._utils.compiled import inlined, kernel
from amiss._utils.lanes import DOUBLES, Lanes

BLOCK_ROWS = 32  # that meet one tile while it is in the first cache
CACHE_LINE = 64  # bytes
MIN_ALIGNED = 2048  # numbers: for fewer, aligning takes longer than it saves


def aligned(shape: tuple[int, ...], dtype: Any = float) -> NDArray[Any]:
    """Zeros that begin at a cache line, since lanes that straddle two load at half the speed."""
    if (size := math.prod(shape)) < MIN_ALIGNED:
        return np.zeros(shape, dtype)
    room = np.zeros(size + CACHE_LINE, dtype)
    first = -room.__array_interface__["data"][0] % CACHE_LINE // room.itemsize
    return room[first : first - CACHE_LINE].reshape(shape)


def tiles_of(vectors: NDArray[Real]) -> NDArray[Real]:
    """(vectors, axes) as (tiles, axes, lanes), for the kernels here. Spare lanes are infinite."""
    (count, axes), width = vectors.shape, lanes.BYTES // vectors.itemsize
    whole, rest = divmod(count, width)
    tiles = aligned((whole + bool(rest), axes, width), vectors.dtype)
    if whole:
        tiles[:whole] = vectors[: count - rest].reshape(whole, width, axes).transpose(0, 2, 1)
    tiles[whole:, :, :rest], tiles[whole:, :, rest:] = vectors[count - rest :].T, np.inf
    return tiles


@inlined
def squares_to(points: Reals, row: int, other: int, columns: Reals, first: int) -> tuple[Lanes, Lanes]:
    """The squared distances from each of two points to the lanes of (axes, columns) that begin at `first`.

    The two share each load. Where only one is wanted, give it twice: the compiler drops the rest.
    """
    squares = others = lanes.spread(0.0, columns)
    for axis in range(points.shape[1]):
        along = lanes.load(columns, (axis, first))
        apart = along - lanes.spread(points[np.uint64(row), axis], columns)
        squares = lanes.multiply_add(apart, apart, squares)
        apart = along - lanes.spread(points[np.uint64(other), axis], columns)
        others = lanes.multiply_add(apart, apart, others)
    return squares, others


@inlined
def nearest_column(points: Floats, row: int, columns: Floats, used: int) -> tuple[int, float]:
    """The nearest of the first `used` of (axes, columns), and its squared distance: infinite if none.

    It reads whole rows of lanes, so the array must not end before the last does.
    """
    best, least = 0, np.inf
    for first in range(0, used, DOUBLES):
        place, square = lanes.lowest(squares_to(points, row, row, columns, first)[0], used - first)
        if square < least:
            best, least = first + place, square
    return best, least


@kernel
def nearest(points: Floats, tiles: Floats) -> tuple[Ints, Floats]:
    """For each point, the nearest of the centres whose `tiles_of` are given, and its distance."""
    which, distances = np.empty(len(points), np.int64), np.empty(len(points))
    for start in range(0, len(points), BLOCK_ROWS):
        for tile in range(len(tiles)):
            for first in range(start, min(start + BLOCK_ROWS, len(points)), 2):
                second = min(first + 1, len(points) - 1)
                squares, others = squares_to(points, first, second, tiles[tile], 0)
                for row, (place, square) in (
                    (first, lanes.lowest(squares, DOUBLES)),
                    (second, lanes.lowest(others, DOUBLES)),
                ):
                    if not tile or square < distances[row]:
                        which[row], distances[row] = tile * DOUBLES + place, square
    for row in range(len(points)):
        distances[row] = math.sqrt(distances[row])
    return which, distances


@kernel
def product(points: Reals, tiles: NDArray[Real], count: int) -> NDArray[Real]:
    """`points @ vectors.T`, for the `count` vectors whose `tiles_of` are given, in the precision of those."""
    width = tiles.shape[2]
    found, sums = np.empty((len(points), count), tiles.dtype), np.empty((BLOCK_ROWS, len(tiles) * width), tiles.dtype)
    for start in range(0, len(points), BLOCK_ROWS):
        rows = min(BLOCK_ROWS, len(points) - start)
        for tile in range(len(tiles)):
            for at in range(0, rows, 2):
                first, second = points[start + at], points[start + min(at + 1, rows - 1)]
                total = other = lanes.spread(0.0, tiles)
                for axis in range(points.shape[1]):
                    along = lanes.load(tiles, (tile, axis, 0))
                    total = lanes.multiply_add(along, lanes.spread(first[axis], tiles), total)
                    other = lanes.multiply_add(along, lanes.spread(second[axis], tiles), other)
                lanes.store(sums, (at, tile * width), total)
                lanes.store(sums, (at + 1, tile * width), other)
        for at in range(rows):
            result, own = found[start + at], sums[at]
            for column in range(count):
                result[column] = own[column]
    return found
