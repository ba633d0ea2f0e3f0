"""Measures how far each series moved at the start of some trouble. A series is one metric of one group.

An *effect* is the move of a series' median, with its sign, in units of its usual deviation.
"""

from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints
from amiss.core.statistics import row_medians

MAX_EFFECT = 350.0  # Caps a doubling's effect, so a steady metric cannot outrank a noisy one that grows a hundredfold.
VANISHED = -12.0  # The effect of a metric that had no gaps, and is now mostly missing.
UNSETTLED = 0.1  # A constant has no deviation, so this share of its furthest departure before the start stands in.
NO_LEAD_IN = 0.5  # A metric with no value before the start keeps this share of its evidence.
MAX_TRIED = 32  # So many starts are tried, evenly spaced, which bounds the time.
MAX_SEARCHED = 200  # They are tried on so many series, those that vary most.
SEARCHED_STEPS = 100  # A window of fewer steps than this affords more series in proportion.


class Window(NamedTuple):
    """Series on one grid of times. Each field after `values` has one entry for each series, from the normal data."""

    values: Floats  # (series, steps)
    centre: Floats
    deviation: Floats  # 0 for a constant, and NaN for one that had no values
    largest: Floats  # of that metric in any group
    is_gapless: Bools

    def take(self, series: Ints) -> "Window":
        return Window._make(array[series] for array in self)


class Moves(NamedTuple):
    """For each series: its median before the start, its median after it, or NaN if it vanished, and its effect."""

    before: Floats
    during: Floats
    effects: Floats


def at(window: Window, start: int) -> Moves:
    """Compare the steps from `start` on with those before it.

    Levels drift, so the steps just before say what was usual. A series that has none is compared with its centre.
    """
    lead_in = window.values[:, :start]
    later = window.values[:, start:]
    before = row_medians(lead_in)
    before = np.where(np.isnan(before), window.centre, before)
    during = row_medians(later)
    move = np.nan_to_num(during - before, posinf=1e150, neginf=-1e150)
    effects = np.where(np.isnan(window.deviation), 0.0, move / _units(window, lead_in, before, move))

    # Evidence is the log of the effect. It counts as far as there are rows to bear it out, on both sides.
    is_missing = np.isnan(later)
    has_lead_in = ~np.isnan(lead_in).all(axis=1)
    support = np.mean(~is_missing, axis=1)
    if start:
        support *= np.where(has_lead_in, 1, NO_LEAD_IN)
    effects = np.sign(effects) * np.expm1(support * np.log1p(np.abs(effects)))

    is_mostly_missing = is_missing.sum(axis=1) > max(1, later.shape[1] / 2)
    has_vanished = window.is_gapless & is_mostly_missing & has_lead_in
    return Moves(before, np.where(has_vanished, np.nan, during), np.where(has_vanished, VANISHED, effects))


def _units(window: Window, lead_in: Floats, before: Floats, move: Floats) -> Floats:
    """Return the unit of each series' move: its deviation, with floors that keep a steady series' effect in bounds."""
    furthest = np.fmax.reduce(np.abs(lead_in - window.centre[:, None]), axis=1, initial=0)
    deviation = np.where(window.deviation == 0, UNSETTLED * furthest, window.deviation)
    # With this floor, an effect is at most MAX_EFFECT × √(move / level).
    level = np.where(before == 0, window.largest, np.abs(before))
    relative_floor = np.sqrt(np.abs(move)) * np.sqrt(level) / MAX_EFFECT
    absolute_floor = np.abs(move) / MAX_EFFECT**2 + 1e-300
    return np.asarray(np.fmax(np.fmax(deviation, relative_floor), absolute_floor))


def likeliest_start(window: Window) -> int:
    """Find the step at which some series moves most. As in a two-sample statistic, an even split counts for more."""
    steps = window.values.shape[1]
    if steps < 2:
        return 0
    spans = np.fmax.reduce(window.values, axis=1) - np.fmin.reduce(window.values, axis=1)
    has_gaps = np.isnan(window.values).any(axis=1)
    variation = np.nan_to_num(spans / np.fmax(window.deviation, 1e-300)) + abs(VANISHED) * has_gaps
    count = MAX_SEARCHED * max(1, SEARCHED_STEPS // steps)
    searched = window.take(np.argsort(-variation)[:count])

    def strength(start: int) -> float:
        largest = np.abs(at(searched, start).effects).max(initial=0)
        return float((1 + largest) * (start * (steps - start)) ** 0.5)

    starts = np.unique(np.linspace(1, steps - 1, MAX_TRIED).astype(int))
    return int(max(starts.tolist(), key=strength))


def onsets(window: Window, moves: Moves) -> Ints:
    """Find the step that best parts each series into values near `before`, and values over halfway to `during`."""
    progress = (window.values - moves.before[:, None]) * np.sign(moves.effects)[:, None]
    halfway = np.abs(moves.during - moves.before)[:, None] / 2
    has_vanished = np.isnan(moves.during)[:, None]
    has_moved = np.where(has_vanished, np.isnan(window.values), progress > halfway)
    votes = np.where(has_moved, 1, -1)
    votes_from_step = np.cumsum(votes[:, ::-1], axis=1)[:, ::-1]
    return np.asarray(votes_from_step.argmax(axis=1))
