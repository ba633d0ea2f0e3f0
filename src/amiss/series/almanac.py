"""All the terms of a group's metrics, and their effects on some rows."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from amiss.core import parallel
from amiss.core.arrays import Bools, Floats, Ints, Records, transposed
from amiss.core.storage.records import Record
from amiss.series import terms
from amiss.series.circumstances import Circumstances
from amiss.series.occasions import Days
from amiss.series.terms import EFFECT, NO_EFFECTS, Grid, Terms
from amiss.series.views import LARGEST

REMEMBERED_CELLS = 4000  # of each metric
MOSTLY = 0.5  # if more of the rows have a range of effects, its middle must do


class OfDays(NamedTuple):
    """One metric's terms on some days."""

    terms: Terms
    table: Floats  # as `Terms.of_days` gives it
    spreads: Floats | None


class Almanac(Record):
    metrics: tuple[Terms | None, ...] = ()  # empty if none has terms

    @classmethod
    def fit(cls, values: Floats, clock: Floats, interval: float, known: Circumstances) -> tuple[Self, Bools | None]:
        """Also which values are too odd to learn from, if any may be."""
        if not terms.may_have_terms(clock, interval, known):
            return cls(), None
        grid = Grid.of(clock, interval, known.holidays)

        def fit_one(own: Floats) -> tuple[Terms | None, Bools]:
            own[np.abs(own) >= LARGEST] = np.nan
            if not np.fmax.reduce(own) > np.fmin.reduce(own):
                return None, np.zeros(len(own), bool)
            fitted, is_odd = terms.fit(own, grid, known)
            return None if fitted.is_empty else fitted, is_odd

        found, is_odd = zip(*parallel.each(fit_one, list(transposed(values)), values.size), strict=True)
        return cls(found if any(found) else ()), np.column_stack(is_odd) if grid.is_coarse else None

    def effects(self, clock: Floats, known: Circumstances) -> Records:
        """(rows, metrics) of `terms.EFFECT`; or none."""
        if not self.metrics:
            return NO_EFFECTS
        effects = np.zeros((len(clock), len(self.metrics)), EFFECT)
        effects["factor"] = 1
        effects["spread"] = 1
        days, day = terms.days_of(clock)
        for j, (own, table, spreads) in self._of_days(days, known).items():
            own.fill(effects[:, j], table[day, terms.slots_of(clock, table.shape[1])], known)
            if spreads is not None:
                effects["spread"][:, j] = spreads[day]
        return effects

    def ordinary(self, values: Floats, clock: Floats, known: Circumstances) -> Floats:
        """The values without their terms. Where those give a wide range, as on a holiday, it is NaN."""
        if not self.metrics:
            return values
        effects = self.effects(clock, known)
        middle = effects["factor"] * np.sqrt(1 + effects["low_share"]).clip(min=1e-9)
        found = values / middle - (effects["low"] + effects["high"]) / 2
        is_doubtful = (effects["low_share"] < 0) | (effects["low"] < effects["high"])
        return np.where(is_doubtful & (is_doubtful.mean(axis=0) < MOSTLY), np.nan, found)

    def taken(self, columns: Ints) -> Self:
        """Of these columns alone. −1 gives one without terms."""
        return type(self)(tuple(self.metrics[j] if j >= 0 else None for j in columns.tolist() if self.metrics))

    def with_metric(self, j: int, alone: "Almanac", count: int) -> Self:
        """With column `j`, of so many, as it was fitted `alone`."""
        metrics = list(self.metrics or [None] * count)
        metrics[j] = alone.metrics[0] if alone.metrics else None
        return type(self)(tuple(metrics) if any(metrics) else ())

    def phrases(self, names: tuple[str, ...]) -> dict[str, list[str]]:
        """For each sort of term, the metrics that have it."""
        found: dict[str, list[str]] = {}
        for name, own in zip(names, self.metrics, strict=False):
            for phrase in own.phrases() if own else ():
                found.setdefault(phrase, []).append(name)
        return found

    def _of_days(self, days: Ints, known: Circumstances) -> dict[int, OfDays]:
        """For each metric whose terms matter on these days. A live stream asks for the same day with each row."""
        key = days.tobytes(), known.holidays
        if (found := self._last_asked.get(key)) is not None:
            return found
        asked = Days(days, known.holidays)
        found = {}
        for j, own in enumerate(self.metrics):
            if own is not None:
                table = own.of_days(asked)
                if table.any() or own.influences or own.spreads:
                    found[j] = OfDays(own, table, own.spreads_of(asked) if own.spreads else None)
        self._last_asked.clear()
        if all(each.table.size <= REMEMBERED_CELLS for each in found.values()):
            self._last_asked[key] = found
        return found

    @cached_property
    def _last_asked(self) -> dict[object, dict[int, OfDays]]:
        return {}
