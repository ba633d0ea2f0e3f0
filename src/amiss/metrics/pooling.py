"""Fit on more rows than memory holds: a sample sets the units, and CF-trees of all the pieces are merged."""

from dataclasses import replace

import numpy as np

from amiss.calibration import Conformal
from amiss.metrics.clusters import MAX_CLUSTERS, ClusterDetector, Clusters
from amiss.metrics.encoding import LARGEST
from amiss.metrics.tree import CFTree
from amiss.rows import Rows

DETAIL = 4  # pieces keep this many times as many clusters, since each merge loses some detail


def clusters_of(detector: ClusterDetector, rows: Rows, most: int = MAX_CLUSTERS) -> Clusters:
    """One piece's micro-clusters, in the detector's units."""
    points = detector.encoder.encode_training(rows)
    return Clusters.none(points.shape[1]).grown(points[~detector.encoder.is_wild(points)], DETAIL * most)


def merged(first: Clusters, second: Clusters, most: int = MAX_CLUSTERS) -> Clusters:
    return _rebuilt(DETAIL * most, first, second)


def with_clusters(
    detector: ClusterDetector, pooled: Clusters, sample: Rows, most: int = MAX_CLUSTERS
) -> ClusterDetector:
    """The detector of a sample, with the clusters of all the rows.

    A cluster then holds so many rows that none can flatter itself, so the sample's own scores calibrate.
    """
    new = replace(detector, fitted=_rebuilt(most, pooled).without_lightest(detector.light_share))
    points = detector.encoder.encode_training(sample)
    unfit = detector.encoder.is_wild(points) if sample.ordered else np.abs(points).max(axis=1) >= LARGEST
    return replace(new, calibration=Conformal.of(new.scores_of(points if unfit.all() else points[~unfit])))


def _rebuilt(most: int, *parts: Clusters) -> Clusters:
    tree = CFTree(most)
    for part in parts:
        order = np.argsort(-part.weights, kind="stable")
        tree.add_clusters(part.centres[order], part.radii[order], part.weights[order])
    return Clusters(tree.centers, tree.radii, tree.weights, tree.threshold)
