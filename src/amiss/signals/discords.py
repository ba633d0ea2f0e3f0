"""For a scan: find the shapes that occur in only a few places. Equal faults would be each other's nearest windows."""

from itertools import pairwise

import numpy as np
from scipy.ndimage import maximum_filter1d

from amiss.core.arrays import Bools, Floats
from amiss.signals import profile
from amiss.signals.profile import Terms

LENGTHS = 24, 72  # of the windows, in samples
STRETCHES = 16  # into which the recording is cut
MAX_STRETCH = 1000  # samples of each stretch that are compared with, which bounds the time
MIN_WINDOWS = 2  # end to end, in a stretch
COPIES = 4  # other stretches may hold a shape, and it is still rare
USUAL = 0.9  # the quantile of the windows' distances that counts as usual
FAR = 2.0  # times the usual distance, for a shape to be rare
ROUNDING = 1e-3  # the distances of a noiseless wave stay under this
MAX_SHARE = 0.2  # of the samples. More are a state that the signal is sometimes in.


def rare_shapes(values: Floats) -> Bools:
    """Which samples of one standardised channel lie in a window that few stretches have the like of."""
    series = np.nan_to_num(values)
    is_rare = np.zeros(len(values), bool)
    for length in LENGTHS:
        if MIN_WINDOWS * length > len(series) // STRETCHES:
            break
        distances = np.sort(_distances_to_stretches(series, length), axis=0)
        beyond_copies = distances[1 + COPIES]  # the nearest stretch is the window's own
        is_far = beyond_copies > FAR * np.quantile(beyond_copies, USUAL) + ROUNDING
        is_centre = np.pad(is_far, (length // 2, length - 1 - length // 2))
        is_rare |= maximum_filter1d(is_centre, length)
    if is_rare.mean() > MAX_SHARE:
        return np.zeros(len(values), bool)
    return is_rare


def _distances_to_stretches(series: Floats, length: int) -> Floats:
    """(stretches, windows): each window's distance from the nearest one that begins in each stretch."""
    terms = Terms.of(series, length, "centred")
    edges = np.arange(STRETCHES + 1) * len(series) // STRETCHES
    distances = []
    for start, stop in pairwise(edges.tolist()):
        stretch = series[start : stop + length - 1][:MAX_STRETCH]
        matches = profile.nearest(series, terms, stretch, Terms.of(stretch, length, "centred"))
        distances.append(matches.distances)
    return np.array(distances)
