"""Find the changes in a real recording: fill its gaps, run a method, and describe what it finds."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Floats, Ints, runs
from amiss.core.formatting import suggestion
from amiss.errors import AmissError
from amiss.items.rows import Rows
from amiss.signals import pacing
from amiss.signals.changepoints.change import Change
from amiss.signals.changepoints.expected import Expected, expected_of
from amiss.signals.changepoints.noise import without_wild_samples
from amiss.signals.changepoints.sides import describe

METHODS = "auto", "sst", "cusum"
MAX_GAP = 8  # samples: a longer interpolation would look like a change of its own
MIN_FIT_SAMPLES = 10


class Described(NamedTuple):
    change: Change
    before: float  # the mean, the standard deviation, or the period in samples (NaN if there is none)
    after: float


def check_method(method: str, window: int | None) -> None:
    if method not in METHODS:
        raise AmissError(f"there is no method {method!r} for changes; {suggestion(str(method), METHODS)}")
    if method == "auto" and window is not None:
        raise AmissError("the method auto tries several windows itself; drop the window, or choose sst or cusum")


def find(recording: Rows, method: str, window: int | None, lenient: bool) -> list[Described]:
    """The changes in a recording that may have gaps. Their rows and channels are the recording's own."""
    values, seconds = recording.values, recording.seconds
    if len(present := np.flatnonzero(np.isfinite(values).any(axis=1))) < MIN_FIT_SAMPLES:
        raise AmissError(f"finding changes takes at least {MIN_FIT_SAMPLES} samples, and there are {len(present)}")
    values = _tamed(values)
    filled, rows = _filled(values, seconds, present)
    sizes = np.abs(filled).max(axis=0).clip(min=1e-300)
    varying = np.flatnonzero(np.ptp(filled / sizes, axis=0) > 1e-14)
    if not len(varying):
        return []
    filled = filled[:, varying]
    expected = [expected_of(values[:, j], seconds, recording.clock) if method == "auto" else None for j in varying]

    def viewed(view: Callable[[Expected, Floats], Floats]) -> Floats:
        """Each channel as `view` gives it; or as it is, if nothing is expected of it."""
        if not any(expected):
            return filled
        channels = [view(each, x) if each else x for each, x in zip(expected, values.T[varying], strict=True)]
        return _filled(np.column_stack(channels), seconds, present)[0]

    changes = _run(viewed(Expected.detrended), viewed(Expected.adjusted), method, window, lenient)
    rests = viewed(Expected.rest) if changes else filled
    edges = [0, *(change.row for change in changes), len(filled)]
    described = []
    for change, start, stop in zip(changes, edges, edges[2:], strict=False):
        stretch = levels = filled[start:stop, change.channel]
        if own := expected[change.channel]:
            levels = own.as_at(rows[change.row], rests[start:stop, change.channel])
        sort, before, after = describe(change.sort, stretch, levels, change.row - start)
        if not np.ptp(stretch):  # only what was expected has changed, as it does during an outage
            continue
        placed = change._replace(row=int(rows[change.row]), channel=int(varying[change.channel]), sort=sort)
        described.append(Described(placed, before, after))
    return described


def _tamed(values: Floats) -> Floats:
    """A copy without wild samples, which would set the scale of all the others."""
    tamed = values.copy()
    for channel in tamed.T:
        is_known = np.isfinite(channel)
        if is_known.sum() >= MIN_FIT_SAMPLES:
            channel[is_known] = without_wild_samples(channel[is_known])
    return tamed


def _standardised(values: Floats) -> Floats:
    bounded = values / np.abs(values).max(axis=0).clip(min=1e-300)
    return np.ascontiguousarray((bounded - bounded.mean(axis=0)) / bounded.std(axis=0).clip(min=1e-300))


def _run(values: Floats, adjusted: Floats, method: str, window: int | None, lenient: bool) -> list[Change]:
    from amiss.signals import cusum
    from amiss.signals.changepoints import auto, sst_changes

    standard = _standardised(values)
    if method == "auto":
        return auto.find(standard, lenient, standard if adjusted is values else _standardised(adjusted))
    return (sst_changes if method == "sst" else cusum).find(standard, window, lenient)  # type: ignore[no-any-return]


def _filled(values: Floats, seconds: Floats, present: Ints) -> tuple[Floats, Ints]:
    """An even series without gaps, and for each of its samples the first of the rows `present` at or after it.

    A short gap is interpolated. A long one is cut out, or, while other channels go on, filled with what came before.
    """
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
