"""Accuracy and false alarms at 1% on labelled servers and pumps, beside PyOD.

Usage: metrics_accuracy.py FOLDER, which holds SET/SERIES/train.csv.gz and test.csv.gz (with `label`).
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import one_thread, print_table
from pyod.models.iforest import IForest
from pyod.models.knn import KNN
from pyod.models.lof import LOF
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

import amiss

SETS = ("asd", "smd", "skab")
RATE = 0.01


def own(method, train, test):
    model = amiss.fit(train, ordered=True, method=method)
    result = model.check(test, RATE)
    return model.check(test, frozen=True)["score"], result["alarm"].to_numpy(), result["shifted"].to_numpy()


def peer(make, train, test):
    scale = StandardScaler().fit(train).transform
    detector = make(contamination=RATE).fit(scale(train))
    scores = detector.decision_function(scale(test))
    return scores, scores > detector.threshold_, np.zeros(len(test), dtype=bool)


METHODS = {
    "amiss `birch`": partial(own, "birch"),
    "amiss `radius`": partial(own, "radius"),
    "PyOD KNN": partial(peer, KNN),
    "PyOD LOF": partial(peer, LOF),
    "PyOD IForest": partial(peer, partial(IForest, random_state=0)),
}


def series(folder):
    for place in sorted(folder.iterdir()):
        train, test = (pd.read_csv(place / f"{part}.csv.gz") for part in ("train", "test"))
        yield train, test.drop(columns="label"), test["label"].to_numpy(dtype=bool)


def figures(method, folder):
    rows = []
    for train, test, faulty in series(folder):
        scores, alarms, shifted = method(train, test)
        rows.append((roc_auc_score(faulty, scores), alarms[~faulty].mean(), shifted[~faulty].mean()))
    area, alarms, shifted = np.mean(rows, axis=0)
    return f"{area:.3f}", f"{alarms:.1%}" + (f" ({shifted:.1%})" if shifted else "")


def scans(folder):
    """Each whole run on its own: how many faults are amiss on a quarter of their rows, and how many normal rows."""
    found, wrong = [], []
    for train, test, faulty in series(folder):
        flagged = amiss.scan(pd.concat([train, test]), ordered=True)["amiss"].to_numpy()
        faulty = np.r_[np.zeros(len(train), dtype=bool), faulty]
        found.append(flagged[faulty].mean() >= 0.25)
        wrong.extend(flagged[~faulty])
    return f"scan finds {sum(found)} of {len(found)} faults, with {np.mean(wrong):.1%} of normal rows amiss"


if __name__ == "__main__":
    one_thread()
    data, rows = Path(sys.argv[1]), []
    for name, method in METHODS.items():
        areas, alarms = zip(*(figures(method, data / each) for each in SETS), strict=True)
        rows.append((name, *areas, *alarms))
    print_table(["Method", *(f"AUROC {each}" for each in SETS), *(f"False alarms {each}" for each in SETS)], rows)
    print("\nskab:", scans(data / "skab"))
