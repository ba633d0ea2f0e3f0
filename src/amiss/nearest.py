"""The search for the nearest of a few hundred centres."""

import math

import numpy as np

from amiss.arrays import Floats
from amiss.compiled import vector_kernel


@vector_kernel
def nearest_centre(point: Floats, centres: Floats, used: int, squares: Floats) -> tuple[int, float]:
    """The nearest of the first `used` columns of `centres`, and its distance: infinite if there is none.

    Centres are columns so that the inner loop runs across them, in SIMD lanes. `squares` is scratch space.
    """
    for cluster in range(used):
        squares[cluster] = 0.0
    for axis in range(len(point)):
        along, value = centres[axis], point[axis]
        for cluster in range(used):
            squares[cluster] += (value - along[cluster]) ** 2
    best, least = 0, np.inf
    for cluster in range(used):
        if squares[cluster] < least:
            best, least = cluster, squares[cluster]
    return best, math.sqrt(least)
