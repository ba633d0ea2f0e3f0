"""How often each of a log's templates came over time, in bounded memory, for a report."""

from functools import cached_property

import numpy as np
import pandas as pd

from amiss.core.arrays import Floats, Objects
from amiss.engine.result import Result

MAX_BINS, MAX_TEMPLATES = 600, 500
WIDTHS = (1, 5, 15, 60, 300, 900, 3600, 6 * 3600, 86400, 7 * 86400, 7 * 52 * 86400)  # each a multiple of the one before
OTHERS = "all others"


class LogCounts:
    def __init__(self) -> None:
        self.width, self.table = 1, pd.DataFrame()  # seconds; and (bins, templates)

    def add(self, result: Result) -> None:
        if result.batch.times is not None and "template" in result.item_columns:
            self.count(result.batch.times.seconds, result.item_columns["template"])

    def count(self, moments: Floats, templates: Objects) -> None:
        if not (is_used := np.isfinite(moments) & pd.notna(templates)).any():
            return
        ends = np.r_[np.quantile(moments[is_used], [0.001, 0.999]), self.table.index]
        self.width = next((w for w in WIDTHS if w >= max(self.width, np.ptp(ends) / MAX_BINS)), WIDTHS[-1])
        names = pd.Series(templates[is_used])
        names = names.where(names.isin([*names.value_counts().index[:MAX_TEMPLATES], *self.table]), OTHERS)
        counts = names.groupby([moments[is_used] // self.width * self.width, names]).size().unstack()
        both = pd.concat([self.table, counts]) if len(self.table) else counts
        self.table = both.groupby(both.index // self.width * self.width).sum()

    @cached_property
    def filled(self) -> pd.DataFrame:
        """Once all is added: with the empty bins, unless stray dates would make them too many."""
        bins = self.table.index
        if len(bins) and np.ptp(bins) < 5 * MAX_BINS * self.width:
            return self.table.reindex(np.arange(bins[0], bins[-1] + 1, self.width), fill_value=0)
        return self.table
