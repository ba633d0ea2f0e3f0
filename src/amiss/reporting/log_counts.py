"""How often each of a log's templates came over time, in bounded memory, for a report."""

from functools import cached_property

import numpy as np
import pandas as pd

from amiss.core.arrays import Floats, Objects
from amiss.engine.result import Result

MAX_BINS = 600  # over the log's time
MAX_TEMPLATES = 500  # the commonest of a chunk, that are counted apart
MAX_FILLED_BINS = 5 * MAX_BINS  # with the empty ones
STRAY_SHARE = 0.001  # of the events at each end, which may be dated wrongly and so do not set the bins' width
# Of a bin, in seconds. Each is a multiple of the one before, so that bins can be merged.
WIDTHS = (1, 5, 15, 60, 300, 900, 3600, 6 * 3600, 86400, 7 * 86400, 7 * 52 * 86400)
OTHERS = "all others"


class LogCounts:
    """Counts events in bins of time, which widen as the log grows."""

    def __init__(self) -> None:
        self.width = 1  # of a bin, in seconds
        self.table = pd.DataFrame()  # (bins, templates), indexed by the second at which each bin starts

    def add(self, result: Result) -> None:
        if result.batch.times is not None and "template" in result.item_columns:
            self.count(result.batch.times.seconds, result.item_columns["template"])

    def count(self, moments: Floats, templates: Objects) -> None:
        """Count events, given the time in seconds and the template of each."""
        is_used = np.isfinite(moments) & pd.notna(templates)
        if not is_used.any():
            return
        moments = moments[is_used]
        ends = np.r_[np.quantile(moments, [STRAY_SHARE, 1 - STRAY_SHARE]), self.table.index]
        least_width = max(self.width, np.ptp(ends) / MAX_BINS)
        self.width = next((width for width in WIDTHS if width >= least_width), WIDTHS[-1])

        names = pd.Series(templates[is_used])
        counted_apart = [*names.value_counts().index[:MAX_TEMPLATES], *self.table]
        names = names.where(names.isin(counted_apart), OTHERS)
        counts = names.groupby([moments // self.width * self.width, names]).size().unstack()
        both = pd.concat([self.table, counts]) if len(self.table) else counts
        self.table = both.groupby(both.index // self.width * self.width).sum()

    @cached_property
    def filled(self) -> pd.DataFrame:
        """Once all is added: with the empty bins, unless stray dates would make them too many."""
        bins = self.table.index
        if len(bins) and np.ptp(bins) < MAX_FILLED_BINS * self.width:
            return self.table.reindex(np.arange(bins[0], bins[-1] + 1, self.width), fill_value=0)
        return self.table
