"""What each function of `lanes` does, in plain NumPy. With `NUMBA_DISABLE_JIT=1` these run in their place.

A row of lanes is an array of `BYTES` bytes, which nothing changes once it is made. `first - second` is NumPy's.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from amiss.search.lane_width import BYTES

Array = NDArray[Any]


def load(array: Array, index: tuple[int, ...]) -> Array:
    """The numbers from `array[index]` on, along its last axis.

    Lanes beyond the end of that axis must not be used. Here they are NaN; compiled, they are what follows in memory.
    """
    lanes = spread(np.nan, array)
    numbers = _from(array, index)[: len(lanes)]
    lanes[: len(numbers)] = numbers
    return lanes


def store(array: Array, index: tuple[int, ...], lanes: Array) -> None:
    """Write from `array[index]` on, along its last axis, which must have room for every lane."""
    room = _from(array, index)
    if len(room) < len(lanes):
        raise IndexError(f"{len(lanes)} lanes do not fit at {index} in an array of shape {array.shape}")
    room[: len(lanes)] = lanes


def spread(number: float, array: Array) -> Array:
    """A number in every lane, in the precision of an array."""
    return np.full(BYTES // array.itemsize, number, array.dtype)


def multiply_add(first: Array, second: Array, total: Array) -> Array:
    """In each lane. A processor may skip the rounding of the product, so the last digit can differ."""
    result: Array = first * second + total
    return result


def minimum(first: Array, second: Array) -> Array:
    """In each lane. A NaN in the second is passed over."""
    return np.where(second < first, second, first)


def lowest(lanes: Array, used: int) -> tuple[int, Any]:
    """Of the first `used` lanes, none negative: the first that holds their least number, and that number.

    NaN counts as more than infinity. `used` is at least 1, and may be more than there are lanes.
    """
    place = int(np.argsort(lanes[:used], kind="stable")[0])
    return place, lanes[place]


def _from(array: Array, index: tuple[int, ...]) -> Array:
    """A view from `array[index]` to the end of its last axis. No index counts from the end."""
    if not all(0 <= place < size for place, size in zip(index, array.shape, strict=True)):
        raise IndexError(f"{index} is outside an array of shape {array.shape}")
    row: Array = array[index[:-1]]
    return row[index[-1] :]
