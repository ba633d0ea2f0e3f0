"""Each SIMD instruction against its specification in plain NumPy."""

import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from amiss.search import lanes, plain_lanes

pytestmark = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def operations_of(module):
    """A function that uses every operation of a module, on three rows of numbers."""

    def operate(rows, start, used, results):
        first = module.load(rows, (0, start))
        second = module.load(rows, (1, start))
        third = module.load(rows, (2, start))
        module.store(results, (0, start), first)
        module.store(results, (1, start), module.spread(0.1, rows))
        module.store(results, (2, start), first - second)
        module.store(results, (3, start), module.minimum(first, second))
        module.store(results, (4, start), module.multiply_add(first, second, third))
        return module.lowest(first, used)

    return operate


PLAIN = np.errstate(invalid="ignore")(operations_of(plain_lanes))
COMPILED = numba.njit(operations_of(lanes))


@pytest.mark.parametrize("numbers", [range(1000), [0, 1, 2, np.inf, np.nan], [np.inf, np.nan], [np.nan]], ids=str)
def test_each_operation_does_as_its_plain_twin(rng, dtype, numbers):
    """The products of small whole numbers are exact, so that fusing them with a sum changes nothing."""
    width = lanes.BYTES // np.dtype(dtype).itemsize
    for used in range(1, width + 3):
        rows = rng.choice(numbers, (3, width + 5)).astype(dtype)
        start = used % 6
        found = np.full((5, width + 5), -1, dtype)
        expected = found.copy()
        assert_array_equal(COMPILED(rows, start, used, found), PLAIN(rows, start, used, expected))
        assert_array_equal(found, expected)


def test_with_bounds_checks_both_refuse_the_same_places(dtype):
    script = f"""
import numba, numpy as np
from amiss.search import lanes
from amiss.search import plain_lanes

def refusals(module, wrap):
    load = wrap(lambda array, index: module.lowest(module.load(array, index), 1))
    store = wrap(lambda array, index: module.store(array, index, module.spread(1.0, array)))
    width = lanes.BYTES // np.{dtype.__name__}().itemsize
    array = np.zeros((6, width + 1), np.{dtype.__name__})[1:3]
    for operation in load, store:
        for index in (1, 1), (1, 2), (1, width + 1), (2, 0), (1, -1):
            try:
                operation(array, index)
                yield "."
            except IndexError:
                yield "x"

print("".join(refusals(lanes, numba.njit)), "".join(refusals(plain_lanes, lambda function: function)))
"""
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    compiled, plain = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).split()
    assert compiled == plain == "..xxx" + ".xxxx"
