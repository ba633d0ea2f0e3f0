"""Stored rows laid out for SIMD lanes, and the distances and products of points with them.

A *tile* holds as many rows as there are lanes, axis by axis. Each sum runs over the axes in order, whatever the batch,
so a point's result is the same alone as among others. BLAS does not promise that.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from amiss.core.arrays import Bools, Floats, Ints, Real, Reals
from amiss.core.compiled import inlined, kernel
from amiss.search import lanes
from amiss.search.lanes import DOUBLES, Lanes

BLOCK_ROWS = 32  # that meet one tile while it is in the first cache
CACHE_LINE = 64  # bytes
MIN_ALIGNED = 2048  # numbers: for fewer, aligning takes longer than it saves


def aligned(shape: tuple[int, ...], dtype: Any = float) -> NDArray[Any]:
    """Zeros that begin at a cache line, since lanes that straddle two load at half the speed."""
    size = math.prod(shape)
    if size < MIN_ALIGNED:
        return np.zeros(shape, dtype)
    room = np.zeros(size + CACHE_LINE, dtype)
    address = room.__array_interface__["data"][0]
    first = -address % CACHE_LINE // room.itemsize
    return room[first : first - CACHE_LINE].reshape(shape)


def tiles_of(vectors: NDArray[Real]) -> NDArray[Real]:
    """(vectors, axes) as (tiles, axes, lanes), for the kernels here. Spare lanes are infinite."""
    count, axes = vectors.shape
    width = lanes.BYTES // vectors.itemsize
    whole, rest = divmod(count, width)
    tiles = aligned((whole + bool(rest), axes, width), vectors.dtype)
    if whole:
        tiles[:whole] = vectors[: count - rest].reshape(whole, width, axes).transpose(0, 2, 1)
    tiles[whole:, :, :rest] = vectors[count - rest :].T
    tiles[whole:, :, rest:] = np.inf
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
def products_with(points: Reals, row: int, other: int, tile: Reals) -> tuple[Lanes, Lanes]:
    """The dot products of each of two points with the rows of one tile. They take half as long as `squares_to`."""
    products = others = lanes.spread(0.0, tile)
    for axis in range(points.shape[1]):
        along = lanes.load(tile, (axis, 0))
        products = lanes.multiply_add(along, lanes.spread(points[np.uint64(row), axis], tile), products)
        others = lanes.multiply_add(along, lanes.spread(points[np.uint64(other), axis], tile), others)
    return products, others


@inlined
def fill_squares(points: Reals, rows: Ints, tiles: Reals, squares: Reals) -> None:
    """Write to (rows, columns) the squared distances from the points at `rows` to all that the tiles hold.

    `squares` needs an even number of rows.
    """
    width = tiles.shape[2]
    for tile in range(len(tiles)):
        for at in range(0, len(rows), 2):
            first, second = squares_to(points, rows[at], rows[min(at + 1, len(rows) - 1)], tiles[tile], 0)
            lanes.store(squares, (at, tile * width), first)
            lanes.store(squares, (at + 1, tile * width), second)


@inlined
def fill_products(points: Reals, rows: Ints, tiles: Reals, products: Reals) -> None:
    """Like `fill_squares`, for dot products."""
    width = tiles.shape[2]
    for tile in range(len(tiles)):
        for at in range(0, len(rows), 2):
            first, second = products_with(points, rows[at], rows[min(at + 1, len(rows) - 1)], tiles[tile])
            lanes.store(products, (at, tile * width), first)
            lanes.store(products, (at + 1, tile * width), second)


@kernel
def product(points: Reals, tiles: NDArray[Real], count: int) -> NDArray[Real]:
    """`points @ vectors.T`, for the `count` vectors whose `tiles_of` are given, in the precision of those."""
    result = np.empty((len(points), count), tiles.dtype)
    products = np.empty((BLOCK_ROWS, len(tiles) * tiles.shape[2]), tiles.dtype)
    all_rows = np.arange(len(points))
    for start in range(0, len(points), BLOCK_ROWS):
        rows = all_rows[start : start + BLOCK_ROWS]
        fill_products(points, rows, tiles, products)
        for at in range(len(rows)):
            target = result[start + at]
            source = products[at]
            for column in range(count):
                target[column] = source[column]
    return result


@kernel
def squared_distances(points: Floats, tiles: Floats, allowed: Bools, is_used: Bools) -> Floats:
    """(points, rows): the squared distances over each point's used axes; infinite where a row is not `allowed`."""
    squares = np.empty(allowed.shape)
    sums = np.empty(len(tiles) * DOUBLES)
    for row in range(len(points)):
        for tile in range(len(tiles)):
            total = lanes.spread(0.0, tiles)
            for axis in range(points.shape[1]):
                if is_used[row, axis]:
                    apart = lanes.load(tiles, (tile, axis, 0)) - lanes.spread(points[row, axis], tiles)
                    total = lanes.multiply_add(apart, apart, total)
            lanes.store(sums, (tile * DOUBLES,), total)
        for other in range(allowed.shape[1]):
            squares[row, other] = sums[other] if allowed[row, other] else np.inf
    return squares
