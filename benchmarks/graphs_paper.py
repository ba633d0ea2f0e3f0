"""The three experiments of Ye and Zhang (2015), each drawn as a figure.

Usage: graphs_paper.py FOLDER OUTPUT. FOLDER holds the TU sets MUTAG, NCI1 and NCI109, as folders or zips.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from common import best_time, one_thread, print_table
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC

import amiss
from amiss.graphs.kpca_svm import KERNELS, Boundary, Projection

DIMENSIONS = (2, 5, 10, 20, 40)


def read(folder, name):
    batch = amiss.read_graphs(folder / name if (folder / name).is_dir() else folder / f"{name}.zip")
    return batch[np.random.default_rng(0).permutation(len(batch))[:500]]


def times(batch):
    counts = (25, 50, 100, 200)
    return pd.DataFrame(
        {
            name: [best_time(lambda n=n, k=kernel: k(batch[:n]), repeats=2) for n in counts]
            for name, kernel in KERNELS.items()
        },
        index=pd.Index(counts, name="graphs"),
    )


def folds(batch):
    return StratifiedKFold(10, shuffle=True, random_state=0).split(batch.labels, batch.labels)


def one_class(batch, dimensions):
    """Accuracy by the SVM's own boundary, and AUROC: means over the folds, and over each class as the normal one."""
    gram, found = amiss.graphs.wl_kernel(batch), []
    for normal in (batch.labels == label for label in np.unique(batch.labels)):
        for train, test in folds(batch):
            known = train[normal[train]]
            project = Projection.fit(gram[np.ix_(known, known)], dimensions)
            scores = Boundary.fit(project(gram[np.ix_(known, known)]), 0.1)(project(gram[np.ix_(test, known)]))
            found.append((np.mean((scores <= 0) == normal[test]), roc_auc_score(~normal[test], scores)))
    return np.mean(found, axis=0)


def two_class(batch):
    gram = amiss.graphs.wl_kernel(batch)
    svm, labels = SVC(kernel="precomputed"), batch.labels
    return np.mean(
        [svm.fit(gram[np.ix_(a, a)], labels[a]).score(gram[np.ix_(b, a)], labels[b]) for a, b in folds(batch)]
    )


def draw(table, path, title, **style):
    table.plot(title=title, figsize=(5.5, 3.4), rot=0, **style)
    plt.savefig(path, dpi=90, bbox_inches="tight")
    print_table(
        [table.index.name or "", *table], [(name, *(f"{v:.3g}" for v in row)) for name, row in table.iterrows()]
    )


if __name__ == "__main__":
    one_thread()
    folder, output = Path(sys.argv[1]), Path(sys.argv[2])
    sets = {name: read(folder, name) for name in ("MUTAG", "NCI1", "NCI109")}
    draw(
        times(sets["NCI1"]),
        output / "graph-kernel-times.png",
        "Seconds for a Gram matrix of NCI1",
        logy=True,
        marker="o",
    )
    sweep = {name: [one_class(batch, each) for each in DIMENSIONS] for name, batch in sets.items()}
    accuracy = pd.DataFrame(
        {name: np.array(found)[:, 0] for name, found in sweep.items()}, pd.Index(DIMENSIONS, name="dimensions")
    )
    draw(accuracy, output / "graph-pca-dimensions.png", "One-class accuracy", marker="o", ylim=(0.4, 1))
    both = pd.DataFrame(
        {"one-class": accuracy.loc[10], "two-class": {name: two_class(batch) for name, batch in sets.items()}}
    )
    draw(both, output / "graph-one-or-two-classes.png", "Accuracy of the SVMs", kind="bar", ylim=(0, 1))
    print("One-class AUROC at 10 dimensions:", {name: round(float(found[2][1]), 2) for name, found in sweep.items()})
