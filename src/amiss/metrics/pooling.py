"""Fit on more rows than memory holds: a sample sets the units, and CF-trees of all the pieces are merged."""

import numpy as np

from amiss.calibration import Conformal
from amiss.items.rows import Rows
from amiss.metrics.clusters import MAX_CLUSTERS, ClusterDetector, Clusters
from amiss.metrics.encoding_kernels import LARGEST
from amiss.metrics.tree import CFTree

DETAIL = 4  # pieces keep this many times as many clusters, since each merge loses some detail


def clusters_of(detector: ClusterDetector, rows: Rows, most: int = MAX_CLUSTERS) -> Clusters:
    """One piece's micro-clusters, in the detector's units."""
    points = detector.encoder.encode_training(rows)
    return Clusters.none(points.shape[1]).grown(points[~detector.encoder.is_out_of_range(points)], DETAIL * most)


def merged(first: Clusters, second: Clusters, most: int = MAX_CLUSTERS) -> Clusters:
    return _rebuilt(DETAIL * most, first, second)


def with_clusters(
    detector: ClusterDetector, pooled: Clusters, sample: Rows, most: int = MAX_CLUSTERS
) -> ClusterDetector:
    """The detector of a sample, with the clusters of all the rows.

    A cluster then holds so many rows that none can flatter itself, so the sample's own scores calibrate.
    """
    new = detector.replace(fitted=_rebuilt(most, pooled).without_lightest(detector.light_share))
    points = detector.encoder.encode_training(sample)
    unfit = detector.encoder.is_out_of_range(points) if sample.ordered else np.abs(points).max(axis=1) >= LARGEST
    return new.replace(calibration=Conformal.of(new.scores_of(points if unfit.all() else points[~unfit])))


def _rebuilt(most: int, *parts: Clusters) -> Clusters:
    """At most `most` clusters. The heaviest half stay as they are, and a CF-tree merges the others.

    Noise averages out of a heavy cluster's centre, so those lie close together: a threshold wide enough for
    the light clusters would merge them all into one.
    """
    centres, radii, weights = (
        np.concatenate([getattr(part, name) for part in parts]) for name in ("centres", "radii", "weights")
    )
    if len(weights) <= most:
        return Clusters(centres, radii, weights, max(part.threshold for part in parts))
    heavy, light = np.split(np.argsort(-weights, kind="stable"), [most // 2])
    tree = CFTree(most - len(heavy)).add_clusters(centres[light], radii[light], weights[light])
    return Clusters(
        np.r_[centres[heavy], tree.centers],
        np.r_[radii[heavy], tree.radii],
        np.r_[weights[heavy], tree.weights],
        tree.threshold,
    )
