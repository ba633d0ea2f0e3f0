"""Fit on more rows than memory holds: a sample sets the units, and CF-trees of all the pieces are merged."""

from dataclasses import replace

import numpy as np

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

    The sample is too small a part of those to flatter itself, so it calibrates independent rows. A stream's
    calibration must keep what its far-apart folds showed, and is stretched as the sample's scores are.
    """
    new = replace(detector, fitted=_rebuilt(most, pooled).without_lightest(detector.light_share))
    points, calibration = detector.encoder.encode_training(sample), detector.calibration
    if not sample.ordered:
        return replace(
            new, calibration=calibration.of(new.scores_of(points[np.abs(points).max(axis=1) < LARGEST]))
        )
    (low, high), (new_low, new_high) = (
        np.quantile(each.scores_of(points), [0.5, 0.98]) for each in (detector, new)
    )
    stretch = (new_high - new_low) / (high - low) if min(high - low, new_high - new_low) > 1e-3 else 1.0
    scores = new_low + stretch * (calibration.scores - low)
    return replace(
        new, calibration=calibration.of(np.maximum(scores, 2 * calibration.origin), calibration.counts)
    )


def _rebuilt(most: int, *parts: Clusters) -> Clusters:
    tree = CFTree(most)
    for part in parts:
        order = np.argsort(-part.weights, kind="stable")
        tree.add_clusters(part.centres[order], part.radii[order], part.weights[order])
    return Clusters(tree.centers, tree.radii, tree.weights, tree.threshold)
