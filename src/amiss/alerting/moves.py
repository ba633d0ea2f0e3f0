"""How far each metric of each group has moved at a start, from the rows just before it."""

from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints
from amiss.core.statistics import row_medians

MAX_EFFECT = 350.0  # of a metric that doubles, so that a steady one cannot outrank a noisy one that grows a hundredfold
VANISHED = -12.0  # the effect of a metric that had no gaps, and is mostly missing
UNSETTLED = 0.1  # a constant's deviation is this share of its furthest departure before the start
NO_LEAD_IN = 0.5  # the share of its evidence that is left to a metric with no value before the start
MAX_TRIED, MAX_SEARCHED = 32, 200  # starts, and the series that they are tried on


class Window(NamedTuple):
    """Series on one grid of times. Each field after `values` has one entry for each series, from the normal data."""

    values: Floats  # (series, steps)
    centre: Floats
    deviation: Floats  # 0 for a constant, and NaN for one that had no values
    largest: Floats  # of that metric in any group
    is_gapless: Bools

    def take(self, series: Ints) -> "Window":
        return Window._make(each[series] for each in self)


class Moves(NamedTuple):
    before: Floats
    during: Floats
    effects: Floats


def at(window: Window, start: int) -> Moves:
    """Levels drift, so the steps before the `start` say what was usual, where there are any."""
    lead_in, later = window.values[:, :start], window.values[:, start:]
    before, during = row_medians(lead_in), row_medians(later)
    before = np.where(np.isnan(before), window.centre, before)
    move = np.nan_to_num(during - before, posinf=1e150, neginf=-1e150)
    unsettled = UNSETTLED * np.fmax.reduce(np.abs(lead_in - window.centre[:, None]), axis=1, initial=0)
    size = np.sqrt(np.abs(move)) * np.sqrt(np.where(before == 0, window.largest, np.abs(before))) / MAX_EFFECT
    unit = np.fmax(np.where(window.deviation == 0, unsettled, window.deviation), size)
    effects = np.where(np.isnan(window.deviation), 0.0, move / np.fmax(unit, np.abs(move) / MAX_EFFECT**2 + 1e-300))
    # Evidence is the log of the effect. It counts as far as there are rows to bear it out, on both sides.
    support = np.mean(~np.isnan(later), axis=1) * np.where(start and np.isnan(lead_in).all(axis=1), NO_LEAD_IN, 1)
    effects = np.sign(effects) * np.expm1(support * np.log1p(np.abs(effects)))
    has_vanished = (
        window.is_gapless & (np.isnan(later).sum(axis=1) > max(1, later.shape[1] / 2)) & ~np.isnan(lead_in).all(axis=1)
    )
    return Moves(before, np.where(has_vanished, np.nan, during), np.where(has_vanished, VANISHED, effects))


def likeliest_start(window: Window) -> int:
    """The step that parts the window so that some series moves most, weighed as a two-sample statistic is."""
    steps = window.values.shape[1]
    if steps < 2:
        return 0
    spans = np.fmax.reduce(window.values, axis=1) - np.fmin.reduce(window.values, axis=1)
    sizes = np.nan_to_num(spans / np.fmax(window.deviation, 1e-300)) - VANISHED * np.isnan(window.values).any(axis=1)
    some = window.take(np.argsort(-sizes)[: MAX_SEARCHED * max(1, 100 // steps)])
    tried = np.unique(np.linspace(1, steps - 1, MAX_TRIED).astype(int)).tolist()
    return int(max(tried, key=lambda k: (1 + np.abs(at(some, k).effects).max(initial=0)) * (k * (steps - k)) ** 0.5))


def onsets(window: Window, moves: Moves) -> Ints:
    """The step that best parts each series into values near `before`, and values at least halfway to `during`."""
    share = (window.values - moves.before[:, None]) * np.sign(moves.effects)[:, None]
    has_moved = np.where(
        np.isnan(moves.during)[:, None],
        np.isnan(window.values),
        share > np.abs(moves.during - moves.before)[:, None] / 2,
    )
    return np.asarray(np.cumsum(np.where(has_moved, 1, -1)[:, ::-1], axis=1)[:, ::-1].argmax(axis=1))
