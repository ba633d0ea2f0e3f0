"""The search for a row's nearest stored rows, and for the nearest that share each of its levels."""

import math

import numpy as np

from amiss._utils.arrays import Floats, Ints, Singles
from amiss._utils.compiled import vector_kernel
from amiss._utils.nearest import fill_squares

NO_CODES = np.empty((0, 0), np.int32)
STRIDE = 32  # stored rows that are passed over at once, if none is near enough


@vector_kernel
def neighbors(
    points: Singles, stored: Singles, count: int, codes: np.ndarray, stored_codes: np.ndarray
) -> tuple[Ints, Floats, Floats]:
    """The `count` nearest columns of `stored`, nearest first, and their distances. Of fewer, the last repeats.

    Also (points, categories): how many stored rows are nearer than the nearest of the point's own level; or 0.
    """
    which, distances = np.zeros((len(points), count), np.int64), np.empty((len(points), count))
    size, ranks = stored.shape[1], np.zeros((len(points), len(stored_codes)))
    squares, best = np.empty(size, np.float32), np.empty(count, np.float32)
    for row in range(len(points)):
        fill_squares(points[row], stored, size, squares)
        _keep_least(squares, best, which[row])
        for place in range(count):
            last = min(place, size - 1)
            which[row, place], distances[row, place] = which[row, last], math.sqrt(best[last])
        for j in range(len(stored_codes)):
            ranks[row, j] = _rank_of_level(squares.view(np.int32), stored_codes[j], codes[row, j])
    return which, distances, ranks


@vector_kernel
def _keep_least(squares: Singles, best: Singles, which: Ints) -> None:
    best[:] = np.inf
    for start in range(0, len(squares), STRIDE):
        part, cutoff, any_nearer = squares[start : start + STRIDE], best[-1], False
        for at in range(len(part)):
            any_nearer |= part[at] < cutoff
        for at in range(len(part) if any_nearer else 0):
            if part[at] < best[-1]:
                place = len(best) - 1
                while place > 0 and best[place - 1] > part[at]:
                    best[place], which[place] = best[place - 1], which[place - 1]
                    place -= 1
                best[place], which[place] = part[at], start + at


@vector_kernel
def _rank_of_level(squares: np.ndarray, codes: np.ndarray, code: int) -> int:
    """The squares come as their bits, which sort as they do, since a minimum of integers runs in SIMD lanes."""
    least = none = np.int32(2**31 - 1)
    for at in range(len(codes)):
        least = min(least, squares[at] if codes[at] == code else none)
    nearer = 0
    for at in range(len(codes) if least < none else 0):
        nearer += squares[at] < least
    return nearer
