"""Whether a column is taken as it is, or on a log scale."""

import numpy as np

from amiss.core.arrays import Floats

MIN_SKEW = 1.5  # that a column needs for a log scale, which must also halve its skew
MIN_DISTINCT = 20  # distinct values that it needs for that
SHAPE_ROWS = 5000  # enough to tell a column's shape


def pseudocount_of(ordered: Floats) -> float:
    """The pseudocount of a plainly skewed amount, from its sorted values; and 0 for any other column.

    If it has zeros, the scale is a log only above the usual positive value.
    """
    if ordered[len(ordered) // 200] < 0 or np.count_nonzero(ordered[1:] != ordered[:-1]) < MIN_DISTINCT:
        return 0.0
    ordered = ordered[np.searchsorted(ordered, 0) :]  # a few refunds make no shape
    sample = ordered[:: 1 + len(ordered) // SHAPE_ROWS]
    sample = sample[: len(sample) - 1 - len(sample) // 1000]  # nor do a few wild values
    if sample[0] == sample[-1]:
        return 0.0
    pseudocount = float(ordered[0] / 100 if ordered[0] else np.median(sample[sample > 0]))
    skew = _skew(sample)
    return pseudocount if skew > MIN_SKEW and abs(_skew(np.arcsinh(sample / pseudocount))) < skew / 2 else 0.0


def on_scale(values: Floats, pseudocount: Floats | float) -> Floats:
    """arcsinh(x / pseudocount), which is a logarithm that takes 0; or x itself, where the pseudocount is 0."""
    if not np.any(pseudocount):
        return values
    return np.where(pseudocount > 0, np.arcsinh(values / np.where(pseudocount > 0, pseudocount, 1)), values)


def fits_better_in_logs(log_error: float, plain_error: float, logarithms: Floats) -> bool:
    """Compare two fits of one amount. An error in logarithms is relative, so it is taken at the geometric mean."""
    return bool(log_error * np.exp(logarithms[np.isfinite(logarithms)].mean()) <= plain_error)


def _skew(ordered: Floats) -> float:
    centred = (ordered - ordered[0]) / (ordered[-1] - ordered[0])
    centred -= centred.mean()
    return float(np.mean(centred * centred * centred) / np.mean(centred * centred) ** 1.5)
