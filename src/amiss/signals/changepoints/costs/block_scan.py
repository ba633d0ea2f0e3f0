"""Score the splits of a sequence of blocks, given their similarity matrix.

The statistic is the similarity within the first k blocks, standardised over all orders of the blocks, as in
the graph-based scan of Chen and Zhang (2015).
"""

import numpy as np

from amiss.core.arrays import Floats

MIN_SIDE = 4  # blocks


def centred(similarity: Floats) -> Floats:
    """A symmetric (m, m) matrix with its diagonal and its row sums brought to 0, and its norm to 1."""
    m = len(similarity)
    result = similarity.astype(np.float64)
    np.fill_diagonal(result, 0)
    sums = result.sum(axis=1)
    result += sums.sum() / ((m - 1) * (m - 2)) - (sums[:, None] + sums) / (m - 2)
    np.fill_diagonal(result, 0)
    norm = np.linalg.norm(result)
    return result / norm if norm > 1e-9 else np.zeros_like(result)


def split_scores(similarity: Floats) -> Floats:
    """For a centred matrix, the z-score of a split before each block; 0 where a side would be too short."""
    m = len(similarity)
    k = np.arange(MIN_SIDE, m - MIN_SIDE + 1)
    within = 2 * np.tril(similarity).sum(axis=1).cumsum()[k - 1]
    variance = 2 * k * (k - 1) * (m - k) * (m - k - 1) / (m * (m - 1) * (m - 2) * (m - 3))
    scores = np.zeros(m)
    scores[k] = within / np.sqrt(variance)
    return scores


def without_drift(similarity: Floats) -> Floats:
    """Under a drift, similarity depends only on how far apart two blocks are. Take that part away."""
    blocks = np.arange(len(similarity))
    apart = np.abs(blocks[:, None] - blocks)
    means = np.bincount(apart.ravel(), similarity.ravel()) / np.bincount(apart.ravel())
    return centred(similarity - means[apart])
