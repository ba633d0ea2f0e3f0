"""Choose a window from the data."""

import numpy as np

from amiss.core.arrays import Floats

MIN_CORRELATION = 0.3
CLOSE = 0.1  # of a period, within which a peak of the autocorrelation counts as its own
MAX_PARTS, FITS = 4, 0.9  # a part of a period fits if its peak has this share of the height
BETTER = 0.05  # in correlation
STEPS_PER_SAMPLE = 8  # at which the sides of a change are correlated, since a period is seldom a whole number
MAX_SIDE = 100_000  # samples next to a change that tell its periods
DEFAULT_WINDOW = 32
MAX_WINDOW = 1024


def period_of(values: Floats) -> int | None:
    return _first_peak(_correlations(values))


def _first_peak(correlations: Floats) -> int | None:
    """The first strong peak of the autocorrelation after it turns negative."""
    correlations = np.where(np.minimum.accumulate(correlations) < 0, correlations, -1)
    if correlations.max() < MIN_CORRELATION:
        return None
    first = int(np.argmax(correlations >= 0.8 * correlations.max()))
    return first + int(np.argmax(np.diff(correlations[first:], append=-1) < 0))


def periods_across(earlier: Floats, later: Floats) -> tuple[float | None, float | None]:
    """The periods on the two sides of a change, in samples. They differ only if neither side's also fits the other.

    A wave repeats at every multiple of its period, and one with two like halves nearly does so at half of it.
    """
    sides = [_correlations(side, STEPS_PER_SAMPLE) for side in (earlier[-MAX_SIDE:], later[:MAX_SIDE])]
    before, after = map(_fundamental, sides)
    if before and after and after < before:
        after = _better_peak(sides[1], before, after) or after
    elif before and after:
        before = _better_peak(sides[0], after, before) or before
    return _in_samples(before), _in_samples(after)


def are_different(before: float | None, after: float | None) -> bool:
    """Whether there are two periods, and they are not close."""
    return bool(before and after and abs(after - before) > CLOSE * before)


def _in_samples(steps: int | None) -> float | None:
    """To a tenth of a sample for a short period, and to a whole one for the others."""
    if steps is None:
        return None
    samples = steps / STEPS_PER_SAMPLE
    return round(samples, 1 if samples < 20 else 0)


def _fundamental(correlations: Floats) -> int | None:
    """The shortest whole part of a period that fits nearly as well. A slow wander can hide it from `period_of`."""
    period = _first_peak(correlations)
    if period is None:
        return None
    for parts in range(MAX_PARTS, 1, -1):
        peak, reach = _peak_near(correlations, period / parts), period // (2 * parts)
        if peak and _height(correlations, peak, reach) >= FITS * _height(correlations, period, reach):
            return peak
    return period


def _height(correlations: Floats, peak: int, reach: int) -> float:
    """Above the troughs on its two sides."""
    left, right = correlations[max(0, peak - reach) : peak + 1], correlations[peak : peak + reach + 1]
    return float(correlations[peak] - (left.min() + right.min()) / 2)


def _better_peak(correlations: Floats, period: int, found: int) -> int | None:
    peak = _peak_near(correlations, period)
    return peak if peak and correlations[peak] > correlations[found] + BETTER else None


def _peak_near(correlations: Floats, period: float) -> int | None:
    first = max(1, round((1 - CLOSE) * period) - 1)
    near = correlations[first : round((1 + CLOSE) * period) + 2]
    return first + int(near.argmax()) if len(near) and 0 < near.argmax() < len(near) - 1 else None


def _correlations(values: Floats, steps_per_sample: int = 1) -> Floats:
    """At the lags under n/4. Between whole lags they are interpolated, by padding the spectrum."""
    centred = values - values.mean()
    if len(values) < 16 or not centred.any():
        return np.array([-1.0])
    size = 2 ** int(2 * len(values)).bit_length()
    power = np.abs(np.fft.rfft(centred / np.abs(centred).max(), size)) ** 2
    sums = np.fft.irfft(power, size * steps_per_sample)[: len(values) // 4 * steps_per_sample]
    return np.asarray(sums / sums[0])


def window_for(values: Floats) -> int:
    """One period of the slowest channel of (samples, channels): at least 16, and at most a twentieth of them."""
    periods = [period for channel in values.T if (period := period_of(channel))]
    return min(max(16, *periods) if periods else DEFAULT_WINDOW, max(8, len(values) // 20), MAX_WINDOW)
