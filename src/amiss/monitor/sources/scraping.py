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
MAX_LOOKBACK_STEPS = 300
GAUGE_STEPS = 4  # the window, where no query has one
USUAL_STEPS = 30  # say how many scrapes a window usually holds, so that a new scrape interval soon counts as usual
MIN_SCRAPES = 3  # in a window, for one fewer to tell anything


def missed_steps(api: Api, window: float, step: float, first: int, stop: int) -> Bools:
    """For each step, whether even the best-scraped target has fewer samples in the `window` before it than usual."""
    window = min(window, LONGEST_WINDOW)
    lag = math.ceil(window / step)
    lookback = min(math.ceil(LOOKBACK / step), MAX_LOOKBACK_STEPS)
    earliest = first - lag - max(USUAL_STEPS, lookback)
    scrapes, query = pd.Series(np.nan, range(earliest, stop)), f"max(count_over_time(up[{window * 1000:.0f}ms]))"
    with suppress(Refused):
        for series in api.query_range(query, earliest * step, (stop - 1) * step, step):
            found = pd.Series({round(time / step): float(count) for time, count in series.values}, dtype=float)
            scrapes = found.reindex(scrapes.index)
    usual = scrapes.rolling(USUAL_STEPS, min_periods=1).quantile(0.2, interpolation="lower").shift(lag)
    is_short = (usual >= MIN_SCRAPES) & ~(scrapes >= usual)
    is_repeated = scrapes.isna() & usual.where(usual >= MIN_SCRAPES).ffill(limit=lookback).notna()
    has_just_begun = usual.isna() & scrapes.notna()
    return np.asarray((has_just_begun | is_short | is_repeated).loc[first:])
