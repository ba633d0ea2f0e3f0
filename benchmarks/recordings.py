"""Real recordings with one anomaly each, beside STUMPY's matrix profile: accuracy, and speed at the same lengths.

Usage: recordings.py FOLDER, which holds NAME.npz with `train`, `test`, and `anomaly`: its first and last sample.
"""

import sys
import time
import warnings
from pathlib import Path

import numba
import numpy as np
import stumpy
from common import one_thread, print_table

import amiss

ONE_LENGTH = 100


def own(train, test):
    model = amiss.fit(train, kind="signal")
    lengths = {view.length for view in model.baselines.groups[0].detector.submodels[0].views[:-1]}
    return model.check(test), sorted(lengths)


def profile(train, test, length):
    """Each window's distance from the nearest normal one, at its last sample, over the largest in training."""
    usual = stumpy.stump(train, length)[:, 0].astype(float)
    found = stumpy.stump(test, length, train, ignore_trivial=False)[:, 0].astype(float)
    return np.r_[np.zeros(length - 1), found / usual.max()]


def timed(work, *arguments):
    start = time.process_time()
    return work(*arguments), time.process_time() - start


def figures(train, test, anomaly):
    """As the archive asks, a hit is a highest score within the anomaly, give or take its length or 100 samples."""
    first, last = anomaly
    slack = max(100, last - first)
    (result, lengths), ours = timed(own, train, test)
    several, theirs = timed(lambda: np.max([profile(train, test, length) for length in lengths], axis=0))
    scores = result["score"].to_numpy(), several, profile(train, test, ONE_LENGTH)
    near = result["incident"][max(0, first - slack) : last + slack].nunique()
    hits = [first - slack <= each.argmax() <= last + slack for each in scores]
    return *hits, near > 0, result["incident"].nunique() - near, ours, theirs


if __name__ == "__main__":
    one_thread()
    numba.set_num_threads(1)
    warnings.simplefilter("ignore")
    files = [np.load(path) for path in sorted(Path(sys.argv[1]).glob("*.npz"))]
    recordings = [(each["train"].astype(float), each["test"].astype(float), each["anomaly"]) for each in files]
    figures(*min(recordings, key=lambda each: len(each[1])))  # compiles
    hit, several, single, told, false, ours, theirs = np.mean([figures(*each) for each in recordings], axis=0)
    rows = [
        ["amiss", f"{hit:.0%}", f"{told:.0%}", f"{false:.2f}", f"{ours:.2f}"],
        ["STUMPY at the same lengths", f"{several:.0%}", "", "", f"{theirs:.2f}"],
        [f"STUMPY at {ONE_LENGTH} samples", f"{single:.0%}", "", "", ""],
    ]
    print_table([f"Of {len(recordings)}", "Scores highest", "Is an incident", "False incidents", "Seconds each"], rows)
