"""Resample a channel with gaps or uneven times to an even step, using only past samples."""

import math
from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints
from amiss.core.compiled import kernel
from amiss.core.formatting import figure
from amiss.errors import AmissError

# The positions in a stream's memory.
LAST_VALUE, LAST_TIME, MISSING = range(3)


class Resampled(NamedTuple):
    values: Floats
    restarts: Bools  # a gap too long to interpolate ends here
    places: Ints  # each given sample's position in `values`, or −1 if it is missing
    missing: Floats  # for how many steps each given sample has been missing

    def pieces(self) -> list[Floats]:
        """The unbroken segments."""
        return np.split(self.values, np.flatnonzero(self.restarts[1:]) + 1) if len(self.values) else []

    def given(self) -> Bools:
        """Which of the `values` were not interpolated."""
        given = np.zeros(len(self.values) + 1, bool)
        given[self.places] = True
        return given[:-1]


def start() -> Floats:
    return np.array([np.nan, np.nan, 0.0])


def step_of(seconds: Floats) -> float:
    """The sampling interval: the median, or the 20th percentile if intervals vary much, to interpolate to."""
    steps = np.diff(seconds)
    if not len(steps := steps[steps > 0]):
        return math.nan
    short, usual = np.quantile(steps, [0.2, 0.5])
    return float(usual if short > 0.6 * usual else short)


def check_step(seconds: Floats, step: float) -> None:
    if len(seconds) >= 200 and abs(math.log((found := step_of(seconds)) / step)) > 0.55:
        raise AmissError(
            f"the samples are {figure(found)} apart in time, and the model's were {figure(step)}; "
            "resample them, or fit on a recording of this rate"
        )


def resample(values: Floats, seconds: Floats, step: float, max_gap: int, memory: Floats) -> Resampled:
    """Interpolate linearly across gaps of up to `max_gap` steps, once they end. Advances `memory`."""
    return Resampled(*_resample(np.ascontiguousarray(values), seconds / step, max_gap, memory))


@kernel
def _resample(values: Floats, times: Floats, max_gap: int, memory: Floats) -> tuple[Floats, Bools, Ints, Floats]:
    """First count the steps that each sample fills, then fill them. `times` are in steps."""
    places, missing, fills = np.full(len(values), -1), np.zeros(len(values)), np.zeros(len(values), np.int64)
    total = 0
    for row, value in enumerate(values):
        elapsed = times[row] - memory[LAST_TIME]
        memory[LAST_TIME] = times[row]
        memory[MISSING] += math.floor(min(elapsed, 1e9) + 0.5) if elapsed > 1.5 else 1
        if math.isnan(value):
            missing[row] = memory[MISSING]
        else:
            fills[row] = memory[MISSING] if memory[MISSING] <= max_gap + 1 else 0
            total += max(fills[row], 1)
            places[row], memory[MISSING] = total - 1, 0
    resampled, restarts = np.empty(total), np.zeros(total, np.bool_)
    for row, value in enumerate(values):
        if places[row] >= 0:
            last = value if math.isnan(memory[LAST_VALUE]) else memory[LAST_VALUE]
            for back in range(max(fills[row], 1)):
                resampled[places[row] - back] = value + (last - value) * back / max(fills[row], 1)
            restarts[places[row]], memory[LAST_VALUE] = fills[row] == 0, value
    return resampled, restarts, places, missing
