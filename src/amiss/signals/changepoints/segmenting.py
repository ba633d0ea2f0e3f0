"""Find the changes in a real recording: fill its gaps, run a method, and describe what it finds."""

from typing import NamedTuple

import numpy as np

from amiss._utils.arrays import Floats, Ints, runs
from amiss._utils.formatting import suggestion
from amiss.errors import AmissError
from amiss.signals import pacing
from amiss.signals.changepoints.change import Change
from amiss.signals.period import period_of

METHODS = "auto", "sst", "cusum"
MAX_GAP = 8  # samples: a longer interpolation would look like a change of its own
MIN_FIT_SAMPLES = 10


class Described(NamedTuple):
    change: Change
    before: float  # the mean, the standard deviation, or the period in samples (NaN if there is none)
    after: float


def find(values: Floats, seconds: Floats, method: str, window: int | None, lenient: bool) -> list[Described]:
    """The changes in (samples, channels) values, with NaN for gaps. Rows and channels are the given ones."""
    if method not in METHODS:
        raise AmissError(f"there is no method {method!r} for changes; {suggestion(str(method), METHODS)}")
    if method == "auto" and window is not None:
        raise AmissError("the method auto tries several windows itself; drop the window, or choose sst or cusum")
    if (count := int(np.isfinite(values).any(axis=1).sum())) < MIN_FIT_SAMPLES:
        raise AmissError(f"finding changes takes at least {MIN_FIT_SAMPLES} samples, and there are {count}")
    filled, rows = _filled(values, seconds)
    sizes = np.abs(filled).max(axis=0).clip(min=1e-300)
    varying = np.flatnonzero(np.ptp(filled / sizes, axis=0) > 1e-14)
    if not len(varying):
        return []
    standard = filled[:, varying] / sizes[varying]
    standard = (standard - standard.mean(axis=0)) / standard.std(axis=0)
    changes = _run(np.ascontiguousarray(standard), method, window, lenient)
    edges = [0, *(change.row for change in changes), len(filled)]
    described = []
    for change, start, stop in zip(changes, edges, edges[2:], strict=False):
        before, after = np.split(filled[start:stop, varying[change.channel]], [change.row - start])
        is_spread = change.sort == "level" and abs(before.mean() - after.mean()) < abs(before.std() - after.std()) / 4
        sort = "spread" if is_spread else change.sort
        placed = change._replace(row=int(rows[change.row]), channel=int(varying[change.channel]), sort=sort)
        described.append(Described(placed, *_sides(sort, before, after)))
    return described


def _run(values: Floats, method: str, window: int | None, lenient: bool) -> list[Change]:
    from amiss.signals import cusum
    from amiss.signals.changepoints import auto, sst_changes

    if method == "auto":
        return auto.find(values, lenient)
    return (sst_changes if method == "sst" else cusum).find(values, window, lenient)  # type: ignore[no-any-return]


def _filled(values: Floats, seconds: Floats) -> tuple[Floats, Ints]:
    """An even series without gaps, and for each of its samples the first given row at or after it.

    A short gap is interpolated. A long one is cut out, or, while other channels go on, filled with what came before.
    """
    present = np.flatnonzero(np.isfinite(values).any(axis=1))
    step = pacing.step_of(seconds)
    steps = np.diff(present if np.isnan(step) else seconds[present] / step).round()
    places = np.r_[0, np.where(steps > MAX_GAP, 1, steps.clip(min=1)).cumsum()].astype(np.int64)
    filled = np.zeros((places[-1] + 1, values.shape[1]))
    for channel, given in zip(filled.T, values[present].T, strict=True):
        if (known := np.isfinite(given)).any():
            channel[:] = np.interp(np.arange(len(channel)), places[known], given[known])
            for start, stop in runs(~np.isin(np.arange(len(channel)), places[known])):
                if stop - start > MAX_GAP:
                    source = channel[max(0, 2 * start - stop) : start] if start > MAX_GAP else channel[stop : 2 * stop]
                    channel[start:stop] = np.resize(source, stop - start) if len(source) else channel[start:stop]
    return filled, present[np.searchsorted(places, np.arange(len(filled)))]


def _sides(sort: str, before: Floats, after: Floats) -> tuple[float, float]:
    if sort == "shape":
        return period_of(before) or np.nan, period_of(after) or np.nan
    measure = np.mean if sort == "level" else np.std
    return float(measure(before)), float(measure(after))
