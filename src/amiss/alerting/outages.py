"""Incidents of several groups that begin together are one outage."""

from collections.abc import Hashable, Sequence

import numpy as np

MIN_GAP, GAP_ROWS = 300.0, 2  # seconds, or rows if that is longer, between one incident's start and the next's
MAX_GAPS = 6  # from an outage's first start to its last, so that a large fleet's chance incidents cannot chain for ever


def gap_for(interval: float) -> float:
    """The most seconds between the starts of an outage's incidents. `interval` is the usual time between rows."""
    return max(MIN_GAP, GAP_ROWS * interval) if interval > 0 else MIN_GAP


def joins(start: float, first: float, latest: float, gap: float) -> bool:
    """Whether an incident belongs with those that began from `first` to `latest`."""
    return first - gap <= start <= min(latest + gap, first + MAX_GAPS * gap)


def together(starts: Sequence[float], groups: Sequence[Hashable], gap: float) -> list[list[int]]:
    """The positions of each outage's incidents, oldest first."""
    found: list[list[int]] = []
    for at in sorted((at for at in range(len(starts)) if np.isfinite(starts[at])), key=starts.__getitem__):
        if found and joins(starts[at], starts[found[-1][0]], starts[found[-1][-1]], gap):
            found[-1].append(at)
        else:
            found.append([at])
    return [each for each in found if len({groups[at] for at in each}) > 1]
