"""Time fast SST beside changepoynt's `ika` and `rsvd` on an ECG, and measure its error against the definition.

Usage: sst.py FOLDER, which holds utsa/TiltECG.csv.gz (one column, with a header).
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from changepoynt.algorithms.sst import SST
from common import best_time, best_times, one_thread, print_table

from amiss.signals.spectrum import sst

RANK = 5
SAMPLES = 10_000
PEER_SAMPLES = 100
CHECKED = {50: 1000, 200: 300, 1000: 25}  # samples for each window, as an SVD is slow


def error(x, scores, window):
    """The mean error over the mean exact score, at evenly spaced samples."""
    lag = window // 2
    rows = np.linspace(2 * window + lag, len(x) - 1, CHECKED[window]).astype(int)
    cosines = [subspace(x[: row + 1 - lag], window).T @ subspace(x[: row + 1], window) for row in rows]
    exact = 1 - np.linalg.norm(cosines, 2, axis=(1, 2)) ** 2
    return np.abs(scores[rows] - exact).mean() / exact.mean()


def subspace(x, window):
    """The leading vectors of the square matrix that ends with x. It is symmetric, so `eigh` gives its SVD."""
    values, vectors = np.linalg.eigh(np.lib.stride_tricks.sliding_window_view(x[1 - 2 * window :], window))
    return vectors[:, np.argsort(-np.abs(values))[:RANK]]


def peer(x, window, method):
    """A call that scores PEER_SAMPLES samples, with or without FFT products, whichever is faster."""
    options = {"n_windows": window, "lag": window // 2, "rank": RANK, "scale": False, "method": method}
    forms = [SST(window, use_fast_hankel=fast, **options).transform for fast in (False, True)]
    needed = SST(window, **options).covered_regions()[0]
    faster = min(forms, key=lambda form: best_time(partial(form, x[: needed + 5]), repeats=3))
    return partial(faster, x[: needed + PEER_SAMPLES])


def compare(x, window):
    own = partial(sst, x, window, window, window // 2, RANK)
    ours, *theirs = best_times([own, peer(x, window, "ika"), peer(x, window, "rsvd")], repeats=3)
    ours, theirs = 1e6 * ours / len(x), [1e6 * seconds / PEER_SAMPLES for seconds in theirs]
    cells = [f"{time:,.0f} ({time / ours:.1f} times)" for time in theirs]
    return window, f"{error(x, own(), window):.2%}", f"{ours:.1f}", *cells


if __name__ == "__main__":
    one_thread()
    ecg = np.loadtxt(Path(sys.argv[1]) / "utsa" / "TiltECG.csv.gz", skiprows=1)[:SAMPLES]
    ecg = (ecg - ecg.mean()) / ecg.std()
    header = "Window", "Error", "amiss, µs", "`ika`, µs", "`rsvd`, µs"
    print_table(header, (compare(ecg, window) for window in CHECKED))
