"""For a scan: find the shapes that occur in only a few places. Equal faults would be each other's nearest windows."""

from itertools import pairwise

import numpy as np
from scipy.ndimage import maximum_filter1d

from amiss.core.arrays import Bools, Floats
from amiss.signals import profile
from amiss.signals.profile import Terms

LENGTHS = 24, 72
STRETCHES, MAX_STRETCH = 16, 1000  # into which the recording is cut; and the samples of each that are compared with
MIN_WINDOWS = 2  # end to end, in a stretch
COPIES = 4  # other stretches may hold a shape, and it is still rare
USUAL, FAR = 0.9, 2.0  # a rare shape is so many times as far from the next as that quantile of windows
MOST = 0.2  # of the samples. More are a state that the signal is sometimes in.


def rare_shapes(values: Floats) -> Bools:
    """Which samples of one standardised channel lie in a window that few stretches have the like of."""
    series, is_rare = np.nan_to_num(values), np.zeros(len(values), bool)
    edges = np.arange(STRETCHES + 1) * len(series) // STRETCHES
    for length in LENGTHS:
        if MIN_WINDOWS * length > edges[1]:
            break
        terms, distances = Terms.of(series, length, "centred"), []
        for start, stop in pairwise(edges.tolist()):
            stretch = series[start : stop + length - 1][:MAX_STRETCH]  # every window that begins in it
            distances.append(profile.nearest(series, terms, stretch, Terms.of(stretch, length, "centred")).distances)
        apart = np.sort(distances, axis=0)[1 + COPIES]  # the nearest is its own
        is_far = np.pad(apart > FAR * np.quantile(apart, USUAL) + 1e-3, (length // 2, length - 1 - length // 2))
        is_rare |= maximum_filter1d(is_far, length)
    return is_rare if is_rare.mean() <= MOST else np.zeros(len(values), bool)
