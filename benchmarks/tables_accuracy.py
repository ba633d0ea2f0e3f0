"""Accuracy on tables of independent rows, beside PyOD's untuned detectors on standardised columns.

Usage: tables_accuracy.py FOLDER, which holds SET.npz with three arrays: normal rows, test rows, and their labels.
"""

import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from common import one_thread, print_table
from pyod.models.ecod import ECOD
from pyod.models.iforest import IForest
from pyod.models.knn import KNN
from pyod.models.lof import LOF
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.preprocessing import StandardScaler

import amiss


def own(method, train, test):
    return amiss.fit(train, kind="metrics", method=method).check(test)["score"].to_numpy()


def peer(make, train, test):
    scale = StandardScaler().fit(train).transform
    return make().fit(scale(train)).decision_function(scale(test))


METHODS = {
    "amiss": partial(own, None),
    "amiss `birch`": partial(own, "birch"),
    "PyOD KNN": partial(peer, KNN),
    "PyOD LOF": partial(peer, LOF),
    "PyOD IForest": partial(peer, partial(IForest, random_state=0)),
    "PyOD ECOD": partial(peer, ECOD),
}


def figures(method, file):
    train, test, labels = np.load(file).values()
    scores, faulty = method(train, test), labels.astype(bool)
    caught = np.mean(scores[faulty] > np.quantile(scores[~faulty], 0.99))
    return roc_auc_score(faulty, scores), average_precision_score(faulty, scores), caught


if __name__ == "__main__":
    one_thread()
    warnings.simplefilter("ignore", RuntimeWarning)  # ECOD's, on constant columns
    files = sorted(Path(sys.argv[1]).glob("*.npz"))
    found = {name: np.array([figures(method, file) for file in files]) for name, method in METHODS.items()}
    rows = [
        (name, *(f"{mean:.3f}" for mean in each.mean(axis=0)), np.sum(each[:, 0] > found["amiss"][:, 0] + 0.005))
        for name, each in found.items()
    ]
    print_table(["Method", "AUROC", "Average precision", "Caught at 1%", f"Sets of {len(files)} where it leads"], rows)
