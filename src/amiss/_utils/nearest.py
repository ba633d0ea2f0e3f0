"""The search for the nearest of some centres, and the product that whitens points for it."""

import math

import numpy as np

from amiss._utils.arrays import Floats, Reals
from amiss._utils.compiled import vector_kernel


@vector_kernel
def nearest_centre(point: Floats, centres: Floats, used: int, squares: Floats) -> tuple[int, float]:
    """The nearest of the first `used` columns of `centres`, and its distance: infinite if there is none.

    Centres are columns so that the inner loop runs across them, in SIMD lanes. `squares` is scratch space.
    """
    fill_squares(point, centres, used, squares)
    best, least = 0, np.inf
    for cluster in range(used):
        if squares[cluster] < least:
            best, least = cluster, squares[cluster]
    return best, math.sqrt(least)


@vector_kernel
def fill_squares(point: Reals, centres: Reals, used: int, squares: Reals) -> None:
    """The squared distances to the first `used` columns of `centres`, in single or double precision."""
    for cluster in range(used):
        squares[cluster] = 0.0
    whole = len(point) - len(point) % 4
    for axis in range(0, whole, 4):  # four axes at a time save three passes over `squares`
        a, b, c, d = centres[axis], centres[axis + 1], centres[axis + 2], centres[axis + 3]
        w, x, y, z = point[axis], point[axis + 1], point[axis + 2], point[axis + 3]
        for k in range(used):
            squares[k] += (w - a[k]) ** 2 + (x - b[k]) ** 2 + (y - c[k]) ** 2 + (z - d[k]) ** 2
    for axis in range(whole, len(point)):
        a, w = centres[axis], point[axis]
        for k in range(used):
            squares[k] += (w - a[k]) ** 2


@vector_kernel
def product(points: Floats, matrix: Floats) -> Floats:
    """`points @ matrix`, summed in one order whatever the batch, so that a row's score is its own."""
    found = np.zeros((len(points), matrix.shape[1]))
    for row in range(len(points)):
        result = found[row]
        for axis in range(len(matrix)):
            value, along = points[row, axis], matrix[axis]
            for other in range(len(along)):
                result[other] += value * along[other]
    return found
