"""Take what its context explains out of each number of an independent row."""

from typing import Self

import numpy as np

from amiss.core.arrays import Floats
from amiss.core.columns.scales import fits_better_in_logs
from amiss.core.statistics import robust_deviation
from amiss.core.storage.records import Record
from amiss.series import context
from amiss.series.circumstances import Context
from amiss.series.context import Influence


class Adjustment(Record):
    """Of one column. An amount's influences multiply, unless they fit better by adding up."""

    is_log: bool
    centre: float  # of what they leave, on that scale
    influences: tuple[Influence, ...]

    @classmethod
    def fit(cls, values: Floats, known: Context) -> Self:
        plain, deviation = cls._on_scale(values, known, is_log=False)
        finite = values[np.isfinite(values)]
        if not len(finite) or finite.min() <= 0:
            return plain
        in_logs, log_deviation = cls._on_scale(np.log(values.clip(min=1e-300)), known, is_log=True)
        return in_logs if fits_better_in_logs(log_deviation, deviation, np.log(finite)) else plain

    @classmethod
    def _on_scale(cls, values: Floats, known: Context, is_log: bool) -> tuple[Self, float]:
        finite = values[np.isfinite(values)]
        if not len(finite) or finite.min() == finite.max():
            return cls(is_log, 0.0, ()), 0.0
        influences = context.fit(values, known, is_log)
        rest = values - context.effects_of(influences, known, len(values)).mean(axis=1)
        centre = float(np.median(rest[np.isfinite(rest)]))
        return cls(is_log, centre, influences), robust_deviation(rest - centre)

    def effects(self, values: Floats, known: Context | None) -> Floats:
        """On its scale. Where the influences allow a range, it is what comes nearest to each value."""
        low, high = context.effects_of(self.influences, known, len(values)).T
        scaled = np.log(values.clip(min=1e-300)) if self.is_log else values
        return np.asarray(np.where(np.isfinite(scaled), scaled - self.centre, 0.0).clip(low, high))

    def applied(self, values: Floats, effects: Floats) -> Floats:
        """With these effects added. Their negatives take them out."""
        return np.asarray(values * np.exp(effects.clip(-100, 100)) if self.is_log else values + effects)


def effects_on(numbers: Floats, adjustments: tuple[Adjustment, ...], known: Context | None) -> Floats:
    """(rows, numeric columns)."""
    return np.column_stack([each.effects(own, known) for each, own in zip(adjustments, numbers.T, strict=True)])


def applied(numbers: Floats, adjustments: tuple[Adjustment, ...], effects: Floats) -> Floats:
    return np.column_stack([each.applied(numbers[:, j], effects[:, j]) for j, each in enumerate(adjustments)])
