"""Find the times at which Prometheus was not scraping. Then every rate reads low, and every gauge stands still."""

import math
from contextlib import suppress

import numpy as np
import pandas as pd

from amiss.core.arrays import Bools
from amiss.monitor.http import Refused
from amiss.monitor.sources.prometheus_api import Api

LONGEST_WINDOW = 300.0  # seconds. A longer rate loses little, and would hide too many rows.
LOOKBACK = 300.0  # seconds for which Prometheus repeats a series' last sample
MAX_LOOKBACK_STEPS = 300  # bounds the query's length when steps are short
GAUGE_STEPS = 4  # the window, where no query has one
USUAL_STEPS = 30  # say how many scrapes a window usually holds, so that a new scrape interval soon counts as usual
MIN_SCRAPES = 3  # in a window, for one fewer to tell anything
USUAL_QUANTILE = 0.2  # of recent counts. A low one, since jitter moves a scrape in or out of a window.


def missed_steps(api: Api, window: float, step: float, first: int, stop: int) -> Bools:
    """Whether Prometheus missed scrapes, for each step from `first` up to `stop`. `window` and `step` are seconds.

    A step is missed if even the best-scraped target has fewer samples than usual in the `window` before it.
    """
    window = min(window, LONGEST_WINDOW)
    lag = math.ceil(window / step)
    lookback = min(math.ceil(LOOKBACK / step), MAX_LOOKBACK_STEPS)
    earliest = first - lag - max(USUAL_STEPS, lookback)
    scrapes = _scrape_counts(api, window, step, earliest, stop)

    # The usual count comes from a whole window earlier, so that a gap does not lower its own standard.
    usual = scrapes.rolling(USUAL_STEPS, min_periods=1).quantile(USUAL_QUANTILE, interpolation="lower").shift(lag)
    is_telling = usual >= MIN_SCRAPES
    is_short = is_telling & ~(scrapes >= usual)  # also if there is no count at all
    is_repeated = scrapes.isna() & usual.where(is_telling).ffill(limit=lookback).notna()
    has_just_begun = usual.isna() & scrapes.notna()
    return np.asarray((has_just_begun | is_short | is_repeated).loc[first:])


def _scrape_counts(api: Api, window: float, step: float, first: int, stop: int) -> pd.Series:
    """The most samples that any target has in the `window` before each step; NaN where there are none."""
    counts = pd.Series(np.nan, range(first, stop))
    query = f"max(count_over_time(up[{window * 1000:.0f}ms]))"
    with suppress(Refused):
        for series in api.query_range(query, first * step, (stop - 1) * step, step):
            by_step = {round(time / step): float(count) for time, count in series.values}
            counts = pd.Series(by_step, dtype=float).reindex(counts.index)
    return counts
