"""Choose a window from the data."""

import numpy as np

from amiss._utils.arrays import Floats

MIN_CORRELATION = 0.3
DEFAULT_WINDOW = 32
MAX_WINDOW = 1024


def period_of(values: Floats) -> int | None:
    """The first strong peak of the autocorrelation after it turns negative, among lags under n/4."""
    centred = values - values.mean()
    if len(values) < 16 or not centred.any():
        return None
    size = 2 ** int(2 * len(values)).bit_length()
    sums = np.fft.irfft(np.abs(np.fft.rfft(centred / np.abs(centred).max(), size)) ** 2)[: len(values) // 4]
    correlations = np.where(np.minimum.accumulate(sums) < 0, sums / sums[0], -1)
    if correlations.max() < MIN_CORRELATION:
        return None
    first = int(np.argmax(correlations >= 0.8 * correlations.max()))
    return first + int(np.argmax(np.diff(correlations[first:], append=-1) < 0))


def window_for(values: Floats) -> int:
    """One period of the slowest channel of (samples, channels): at least 16, and at most a twentieth of them."""
    periods = [period for channel in values.T if (period := period_of(channel))]
    return min(max(16, *periods) if periods else DEFAULT_WINDOW, max(8, len(values) // 20), MAX_WINDOW)
