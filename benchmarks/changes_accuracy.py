"""Score change points against annotated series, beside ruptures' PELT, claspy and the answer "no change".

FOLDER holds `<set>/<series>.csv.gz` and `<set>/annotations.json`, which maps each series to
`{"changes": {annotator: [first row of a new segment, ...]}}`. Series run shortest first, and each one's
scores go to standard error as it ends.
"""

import argparse
import json
import sys
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from common import one_thread, print_table

SETS = ("tcpd", "tssb", "utsa")


def with_amiss(values):
    import amiss

    return amiss.changes(values)["row"]


def with_pelt(values):
    """PELT on squared error, in ruptures' compiled form, with a penalty of 3 ln n."""
    import ruptures

    standard = (values - values.mean(axis=0)) / values.std(axis=0)
    return ruptures.KernelCPD("linear").fit_predict(standard, pen=3 * np.log(len(values)))[:-1]


def with_claspy(values):
    from claspy.segmentation import BinaryClaSPSegmentation

    return BinaryClaSPSegmentation(n_jobs=1).fit_predict(values.squeeze())


METHODS = {"amiss": with_amiss, "pelt": with_pelt, "claspy": with_claspy, "none": lambda values: []}


def matched(marks, found, margin):
    """How many marks, taken from the left, can each claim a found row of their own."""
    free = sorted(found)
    for mark in sorted(marks):
        gaps = [abs(row - mark) for row in free]
        if gaps and min(gaps) <= margin:
            del free[gaps.index(min(gaps))]
    return len(found) - len(free)


def f1(opinions, found, margin):
    """The F1 of van den Burg and Williams (2020). Every set of rows includes row 0."""
    precision = matched(set().union(*opinions), found, margin) / len(found)
    recall = np.mean([matched(marks, found, margin) / len(marks) for marks in opinions])
    return 2 / (1 / precision + 1 / recall)


def covering(marks, found, length):
    """The mean, over samples, of the best Jaccard index between their marked segment and a found one."""
    segments = list(pairwise(sorted(found | {length})))
    return sum(
        (b - a) / length * max((min(b, d) - max(a, c)) / (max(b, d) - min(a, c)) for c, d in segments)
        for a, b in pairwise(sorted(marks | {length}))
    )


def annotated(folder):
    for group in SETS:
        for name, entry in json.loads((folder / group / "annotations.json").read_text()).items():
            values = pd.read_csv(folder / group / f"{name}.csv.gz").to_numpy(float)
            yield group, name, values, [{0, *marks} for marks in entry["changes"].values()]


def score(method, series):
    scores, start = {group: [] for group in SETS}, time.process_time()
    for group, name, values, opinions in series:
        found, length = {0, *map(int, METHODS[method](values))}, len(values)
        pair = (
            f1(opinions, found, 5 if group == "tcpd" else length // 100),
            np.mean([covering(marks, found, length) for marks in opinions]),
        )
        scores[group].append(pair)
        print(method, group, name, length, *pair, file=sys.stderr)
    means = ["{:.3f} / {:.3f}".format(*np.mean(pairs, axis=0)) for pairs in scores.values()]
    return method, *means, f"{time.process_time() - start:.0f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=["amiss", "pelt", "none"])
    options = parser.parse_args()
    one_thread()
    series = sorted(annotated(options.folder), key=lambda item: len(item[2]))
    print_table(["F1 / covering", *SETS, "Seconds"], (score(method, series) for method in options.methods))
