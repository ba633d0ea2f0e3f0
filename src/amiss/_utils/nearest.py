"""The search for the nearest of a few hundred centres."""

import math

import numpy as np

from amiss._utils.arrays import Floats
from amiss._utils.compiled import vector_kernel


@vector_kernel
def nearest_centre(point: Floats, centres: Floats, used: int, squares: Floats) -> tuple[int, float]:
    """The nearest of the first `used` columns of `centres`, and its distance: infinite if there is none.

    Centres are columns so that the inner loop runs across them, in SIMD lanes. `squares` is scratch space.
    """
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
    best, least = 0, np.inf
    for cluster in range(used):
        if squares[cluster] < least:
            best, least = cluster, squares[cluster]
    return best, math.sqrt(least)
