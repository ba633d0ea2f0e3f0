"""Find the period of a series from its autocorrelation, and choose a window by it."""

import numpy as np

from amiss.core.arrays import Floats

MIN_SAMPLES = 16  # to look for a period in
MIN_PERIODS = 4  # that a series must hold
MIN_CORRELATION = 0.3  # at the highest peak, for a series to have a period
STRONG = 0.8  # of the highest peak. The first so high is the period, and the later ones are its multiples.
CLOSE = 0.1  # of a period, within which a peak of the autocorrelation counts as its own
MAX_PARTS = 4  # a half, a third and a quarter of a period are tried in its place
FITS = 0.9  # a part of a period fits if its peak has this share of the height
BETTER = 0.05  # in correlation, for one side of a change to take the other's period
STEPS_PER_SAMPLE = 8  # at which the sides of a change are correlated, since a period is seldom a whole number
MAX_SIDE = 100_000  # samples next to a change that tell its periods
SHORT_PERIOD = 20  # samples: a shorter period is given to a tenth of one

DEFAULT_WINDOW = 32  # samples, where there is no period
MIN_PERIODIC_WINDOW = 16  # samples, however short the period
MAX_WINDOW = 1024
MIN_WINDOWS = 20  # that a recording must hold, end to end
SHORTEST_WINDOW = 8  # samples, however short the recording


def window_for(values: Floats) -> int:
    """One period of the slowest channel of (samples, channels), within the bounds above."""
    periods = list(filter(None, map(period_of, values.T)))
    wanted = max(MIN_PERIODIC_WINDOW, *periods) if periods else DEFAULT_WINDOW
    affordable = max(SHORTEST_WINDOW, len(values) // MIN_WINDOWS)
    return min(wanted, affordable, MAX_WINDOW)


def period_of(values: Floats) -> int | None:
    """The period in whole samples, or None if the series does not repeat."""
    return _first_peak(_correlations(values))


def _first_peak(correlations: Floats) -> int | None:
    """The first strong peak of the autocorrelation after it turns negative."""
    has_turned = np.minimum.accumulate(correlations) < 0
    correlations = np.where(has_turned, correlations, -1)
    if correlations.max() < MIN_CORRELATION:
        return None
    first_strong = int(np.argmax(correlations >= STRONG * correlations.max()))
    is_falling = np.diff(correlations[first_strong:], append=-1) < 0
    return first_strong + int(np.argmax(is_falling))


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
    return round(samples, 1 if samples < SHORT_PERIOD else 0)


def _fundamental(correlations: Floats) -> int | None:
    """The shortest whole part of a period that fits nearly as well. A slow wander can hide it from `period_of`."""
    period = _first_peak(correlations)
    if period is None:
        return None
    for parts in range(MAX_PARTS, 1, -1):
        peak = _peak_near(correlations, period / parts)
        reach = period // (2 * parts)
        if peak and _height(correlations, peak, reach) >= FITS * _height(correlations, period, reach):
            return peak
    return period


def _height(correlations: Floats, peak: int, reach: int) -> float:
    """How far a peak stands above the troughs within `reach` on its two sides."""
    left = correlations[max(0, peak - reach) : peak + 1]
    right = correlations[peak : peak + reach + 1]
    return float(correlations[peak] - (left.min() + right.min()) / 2)


def _better_peak(correlations: Floats, period: int, current: int) -> int | None:
    """The peak near `period`, if it is clearly higher than the `current` one."""
    peak = _peak_near(correlations, period)
    if peak and correlations[peak] > correlations[current] + BETTER:
        return peak
    return None


def _peak_near(correlations: Floats, period: float) -> int | None:
    """The highest lag close to `period`, unless the correlation is still rising at the edge of those."""
    first = max(1, round((1 - CLOSE) * period) - 1)
    near = correlations[first : round((1 + CLOSE) * period) + 2]
    if len(near) and 0 < near.argmax() < len(near) - 1:
        return first + int(near.argmax())
    return None


def _correlations(values: Floats, steps_per_sample: int = 1) -> Floats:
    """The autocorrelation at each lag that could be a period. Padding the spectrum interpolates between whole lags."""
    centred = values - values.mean()
    if len(values) < MIN_SAMPLES or not centred.any():
        return np.array([-1.0])
    size = 2 ** int(2 * len(values)).bit_length()
    power = np.abs(np.fft.rfft(centred / np.abs(centred).max(), size)) ** 2
    lags = len(values) // MIN_PERIODS * steps_per_sample
    sums = np.fft.irfft(power, size * steps_per_sample)[:lags]
    return np.asarray(sums / sums[0])
