"""Build a CF-tree of 200,000 × 16 generated rows with amiss, betulars and scikit-learn.

Run: .peers/bin/python benchmarks/tree.py
"""

from functools import partial

import numpy as np
from betulars import Betula
from common import best_time, best_times, one_thread, print_table
from sklearn.cluster import Birch
from sklearn.metrics import pairwise_distances_argmin_min

from amiss.metrics.tree import CFTree

ROWS, COLUMNS, CAP = 200_000, 16, 1000


def tables():
    """Rows in 100 separate blobs, and rows near a curved sheet, as metrics that follow three loads are."""
    random = np.random.default_rng(0)
    noise = random.normal(size=(ROWS, COLUMNS))
    yield "Blobs", random.normal(0, 5, (100, COLUMNS))[random.integers(100, size=ROWS)] + noise
    yield ("Sheet", 5 * np.tanh(random.normal(size=(ROWS, 3)) @ random.normal(0, 0.5, (3, COLUMNS))) + noise / 4)


def amiss_centers(rows):
    return CFTree(max_clusters=CAP).partial_fit(rows).centers


def betulars_centers(rows, cap):
    return np.array([cluster.centroid for cluster in Betula(rows, maxleaves=cap).leaf_clusters])


def sklearn_centers(rows, threshold):
    return bare_birch(threshold).fit(rows).subcluster_centers_


def bare_birch(threshold):
    """The tree alone, without the final clustering or the labelling of rows."""
    return Birch(threshold=threshold, n_clusters=None, compute_labels=False)


def matching_cap(rows, clusters):
    """Rebuilds leave betulars at another share of its cap, so find the cap that gives as many clusters."""
    caps = range(clusters, 2 * clusters, clusters // 10)
    return min(caps, key=lambda cap: abs(len(betulars_centers(rows, cap)) - clusters))


def matching_threshold(rows, clusters):
    """scikit-learn has no cap, so bisect for a threshold that gives about as many clusters."""
    low, high = 0.0, np.sqrt(rows.var(axis=0).sum())
    for _ in range(12):
        birch = bare_birch((low + high) / 2)
        pieces = np.array_split(rows, 100)
        if any(len(birch.partial_fit(piece).subcluster_centers_) > 1.15 * clusters for piece in pieces):
            low = birch.threshold
        elif len(birch.subcluster_centers_) < 0.85 * clusters:
            high = birch.threshold
        else:
            return birch.threshold
    return high


def compare(name, rows):
    clusters = len(amiss_centers(rows))
    builders = {
        "amiss": partial(amiss_centers, rows),
        "betulars": partial(betulars_centers, rows, matching_cap(rows, clusters)),
        "scikit-learn": partial(sklearn_centers, rows, matching_threshold(rows, clusters)),
    }
    *quick, slow = builders.values()
    times = [*best_times(quick, repeats=15), best_time(slow, repeats=2)]
    for (library, build), seconds in zip(builders.items(), times, strict=True):
        centers = build()
        error = np.mean(pairwise_distances_argmin_min(rows, centers)[1] ** 2)
        yield name, library, f"{seconds:.3f}", f"{seconds / times[0]:.2f}", len(centers), f"{error:.2f}"


if __name__ == "__main__":
    one_thread()
    print_table(
        ["Rows", "Library", "Seconds", "Times amiss's", "Clusters", "Quantisation error"],
        [line for name, rows in tables() for line in compare(name, rows)],
    )
