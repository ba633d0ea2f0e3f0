"""Changes of level, by Page's (1954) cumulative sums about the mean since the last change."""

import math

import numpy as np

from amiss.core.arrays import Floats
from amiss.core.compiled import kernel
from amiss.errors import AmissError, check_count
from amiss.signals.changepoints.change import Change, strongest_apart, threshold_share
from amiss.signals.changepoints.noise import MEDIAN_SQUARE, block_contrasts
from amiss.signals.period import window_for

ALLOWANCE = 0.5  # half the shift that is sought, in standard deviations of the noise
MAX_DEVIATION = 4.0  # standard deviations: one spike must not make a change
MARGIN = 5  # of the threshold over ln(samples × channels), which is about what noise alone reaches
MIN_BLOCKS = 20  # for the sums of blocks of one size to tell the noise


def find(values: Floats, window: int | None = None, lenient: bool = False) -> list[Change]:
    """The changes of level in standardised (samples, channels). After each, `window` samples set the new level."""
    window = window_for(values) if window is None else check_count("window", window, least=2)
    if window >= len(values):
        raise AmissError(
            f"cusum with a window of {window} needs more samples than that, and has {len(values)}: "
            "give a longer series or a shorter window"
        )
    threshold = (math.log(values.size) + MARGIN) * threshold_share(lenient)
    changes = []
    for channel, series in enumerate(values.T):
        scaled = series / _noise(series, window)
        alarms = _search(scaled, np.r_[0, scaled.cumsum()], window, threshold)
        changes += [Change(int(row), "level", channel, strength) for row, strength in alarms]
    return strongest_apart(changes, window)


def _noise(values: Floats, window: int) -> float:
    """The long-run standard deviation, which autocorrelation raises, from the differences of adjacent blocks."""
    totals = np.r_[0, values.cumsum()]
    variances = [np.mean(np.diff(values) ** 2) / 2]
    for size in {window // 4, window // 2, window, 2 * window} - {0}:
        if MIN_BLOCKS * size <= len(values):
            variances.append(np.median(block_contrasts(totals, size) ** 2) / (MEDIAN_SQUARE * 2 * size))
    return math.sqrt(max(variances))


@kernel
def _search(values: Floats, totals: Floats, window: int, threshold: float) -> list[tuple[int, float]]:
    """The row and the strength of each change, given the values' prefix sums `totals`.

    When a sum passes the threshold, the change is where it last was 0. The reference level is the mean up to there.
    """
    changes = [(0, 0.0)][:0]  # empty, but typed
    segment_start = 0
    sums = np.zeros(2)  # above the level, and below it
    onsets = np.full(2, window)  # the row after each sum was last 0
    row = window
    while row < len(values):
        for side in range(2):
            onset = onsets[side]
            level = (totals[onset] - totals[segment_start]) / (onset - segment_start)
            level_error = 1 / math.sqrt(onset - segment_start)
            sign = 1 - 2 * side
            deviation = min(sign * (values[row] - level), MAX_DEVIATION)
            sums[side] = max(0.0, sums[side] + deviation - ALLOWANCE - level_error)
            if sums[side] == 0:
                onsets[side] = row + 1
            elif sums[side] > threshold:
                # The sum has only just passed, so a whole window says better how strong the change is.
                stop = min(len(values), max(row + 1, onset + window))
                count = stop - onset
                evidence = abs(totals[stop] - totals[onset] - level * count) - ALLOWANCE * count
                changes.append((onset, max(sums[side], evidence) / threshold))
                segment_start = onset
                sums[0] = sums[1] = 0.0
                onsets[0] = onsets[1] = stop
                row = stop - 1
                break
        row += 1
    return changes
