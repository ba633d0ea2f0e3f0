"""Keep the few least of many keys, such as squared distances, each with the label of its row."""

import numpy as np

from amiss.core.arrays import Ints, Reals
from amiss.core.compiled import inlined
from amiss.search import lanes


@inlined
def insert(key: float, label: int, least: Reals, chosen: Ints) -> None:
    """Put a key that is under the last of the ascending `least` in its place. Of equal keys the earlier is first."""
    place = len(least) - 1
    while place > 0 and key < least[place - 1]:
        least[place] = least[place - 1]
        chosen[place] = chosen[place - 1]
        place -= 1
    least[place] = key
    chosen[place] = label


@inlined
def keep_least(keys: Reals, size: int, first_label: int, least: Reals, chosen: Ints) -> None:
    """`insert` those of the first `size` keys that belong among the `least`. Key i has the label `first_label + i`.

    It notes the least key of each lane, and then searches only the lanes that hold a winner. So `keys`, none of which
    is negative, needs room for `size` in whole rows of lanes and for one row more. It is overwritten.
    """
    width = lanes.BYTES // keys.itemsize
    minima_at = len(keys) - width
    padded_size = (size + width - 1) // width * width
    for spare in range(size, padded_size):
        keys[spare] = np.inf
    minima = lanes.spread(np.inf, keys)
    for first in range(0, size, width):
        minima = lanes.minimum(minima, lanes.load(keys, (first,)))
    lanes.store(keys, (minima_at,), minima)

    for _ in range(len(least)):
        lane, key = lanes.lowest(lanes.load(keys, (minima_at,)), width)
        if not key < least[len(least) - 1]:
            break
        place = lane
        while keys[np.uint64(place)] != key:
            place += width
        insert(key, first_label + place, least, chosen)
        keys[place] = np.inf
        runner_up = keys[place]
        for other in range(lane, size, width):
            if keys[np.uint64(other)] < runner_up:
                runner_up = keys[np.uint64(other)]
        keys[minima_at + lane] = runner_up


@inlined
def cosines_to_keys(cosines: Reals, size: int) -> None:
    """Turn the first `size` into `2 − cosine`: it is least for the nearest, and rounding never makes it negative."""
    for first in range(0, size, lanes.BYTES // cosines.itemsize):
        lanes.store(cosines, (first,), lanes.spread(2.0, cosines) - lanes.load(cosines, (first,)))
