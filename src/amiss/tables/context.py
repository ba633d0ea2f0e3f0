"""Take what its context explains out of each number of an independent row."""

from typing import Self

import numpy as np

from amiss.core.arrays import Floats
from amiss.core.columns.scales import fits_better_in_logs
from amiss.core.statistics import robust_deviation
from amiss.core.storage.records import Record
from amiss.series.circumstances import Context
from amiss.series.context import Influence, effects_of
from amiss.series.context import fit as fit_influences

MAX_LOG_EFFECT = 100  # so that no factor overflows


class Adjustment(Record):
    """How the context moves one column. An amount's influences multiply, unless they fit better by adding up."""

    is_log: bool
    centre: float  # of what they leave, on that scale
    influences: tuple[Influence, ...]

    @classmethod
    def fit(cls, values: Floats, context: Context) -> Self:
        plain, deviation = cls._on_scale(values, context, is_log=False)
        finite = values[np.isfinite(values)]
        if not len(finite) or finite.min() <= 0:
            return plain
        in_logs, log_deviation = cls._on_scale(_log(values), context, is_log=True)
        return in_logs if fits_better_in_logs(log_deviation, deviation, np.log(finite)) else plain

    @classmethod
    def _on_scale(cls, values: Floats, context: Context, is_log: bool) -> tuple[Self, float]:
        """The fit to values that are already on their scale, and the robust deviation of its residuals."""
        finite = values[np.isfinite(values)]
        if not len(finite) or finite.min() == finite.max():
            return cls(is_log, 0.0, ()), 0.0
        influences = fit_influences(values, context, is_log)
        residuals = values - effects_of(influences, context, len(values)).mean(axis=1)
        centre = float(np.median(residuals[np.isfinite(residuals)]))
        return cls(is_log, centre, influences), robust_deviation(residuals - centre)

    def effects(self, values: Floats, context: Context | None) -> Floats:
        """The context's effect on each value, on this scale. Of a range of effects, it is the one that fits best."""
        low, high = effects_of(self.influences, context, len(values)).T
        scaled = _log(values) if self.is_log else values
        deviations = np.where(np.isfinite(scaled), scaled - self.centre, 0.0)
        return np.asarray(deviations.clip(low, high))

    def applied(self, values: Floats, effects: Floats) -> Floats:
        """The values with these effects added. Their negatives take them out."""
        if self.is_log:
            return np.asarray(values * np.exp(effects.clip(-MAX_LOG_EFFECT, MAX_LOG_EFFECT)))
        return values + effects


def effects_on(numbers: Floats, adjustments: tuple[Adjustment, ...], context: Context | None) -> Floats:
    """(rows, numeric columns): `Adjustment.effects` for each column."""
    pairs = zip(adjustments, numbers.T, strict=True)
    return np.column_stack([adjustment.effects(values, context) for adjustment, values in pairs])


def applied(numbers: Floats, adjustments: tuple[Adjustment, ...], effects: Floats) -> Floats:
    """(rows, numeric columns): `Adjustment.applied` for each column."""
    columns = zip(adjustments, numbers.T, effects.T, strict=True)
    return np.column_stack([adjustment.applied(values, effect) for adjustment, values, effect in columns])


def _log(values: Floats) -> Floats:
    return np.asarray(np.log(values.clip(min=1e-300)))
