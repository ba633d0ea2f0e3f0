"""One group's forecaster: how it is fitted, how it follows a stream, and how it accepts more rows as normal."""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Annotated, Self

import numpy as np
from msgspec import field
from msgspec.structs import astuple

from amiss.core import parallel
from amiss.core.arrays import Bools, Floats, Ints, Records, picked, transposed
from amiss.core.formatting import figure, listing
from amiss.core.storage.records import Record, Shape
from amiss.series import following, habits, levels, tuning
from amiss.series.almanac import Almanac
from amiss.series.circumstances import ORDINARY, Circumstances
from amiss.series.outline import Outline, outline_of
from amiss.series.rules import ACCEPTED, BLOCK_ROWS, FROZEN, HALF_LIFE, HISTORY, LIVE, rules_for
from amiss.series.seasons import Calendar, slots_for
from amiss.series.state import EXCURSION, KNOWN_FAULTS, OF_EACH_METRIC, TRAITS, ForecastState, KnownFault
from amiss.series.time import DAY, UNTIMED_INTERVAL, WEEK, is_coarse, row_seconds
from amiss.series.views import LARGEST

ACCEPTED_EXCURSIONS = 16  # of each metric
MIN_BLOCKS, MIN_BLOCK_ROWS = 74, 3  # a short history is cut into smaller blocks, to have so many
FULL_WANDER = 2.5  # times the outline's, which is low so that a long fault does not pass for wander
MAX_YOUTH = 5.0  # times the wander of a short history, that a level is allowed
STEADY_LEVEL = 10.0  # times its noise and wander, for an amount's seasons and noise to grow with it
REMEMBERED_HALF_LIVES = 3
REMEMBERED_WEEKS = 8
GROWTH_MEMORIES = 16  # spans of a growing metric's memory, at least, in its history: its growth may compound
MAX_LEVEL_GAIN = 0.3
ISLAND_GAP = 1.0  # usual ranges
SAME_FAULT = 0.2  # the share by which two known faults may differ, and count as one
UNDER_WAY = (
    *("drift", "fast", "short_mean", "latest", "balance", "volatility"),  # a metric's running means,
    *("shift", "is_shifted", "off_rows", "back_evidence", "still_rows", "seating_rows", "has_crept"),  # and its step
)
SLICE_CELLS = 2**15  # whose evidence is in memory at once


class Forecaster(Record):
    """Its size does not grow with the history. Throughout, `values` are (rows, metrics), oldest first."""

    traits: Annotated[Records, Shape("metrics", of=TRAITS)]
    accepted: Annotated[Records, Shape("metrics", ACCEPTED_EXCURSIONS, of=EXCURSION)]
    learnt: ForecastState  # with which a stream begins
    reference: float  # the time at which each metric had its `fitted_level`
    interval: float  # the usual seconds between rows
    rows_per_block: int
    almanac: Almanac = field(default_factory=Almanac)

    @classmethod
    def fit(
        cls, values: Floats, seconds: Floats, clock: Floats, interval: float, known: Circumstances = ORDINARY
    ) -> tuple[Self, Floats | None]:
        """A column with fewer than two distinct numbers gets no forecast.

        Also returns what is left of the values for others to judge, or None if that is all of them. Of coarse rows it
        is their `sizes_of`. Of others it is their `Almanac.ordinary`.
        """
        is_dated = not math.isnan(clock[0])
        interval = row_seconds(interval) if is_dated else UNTIMED_INTERVAL
        seconds = seconds if is_dated else np.arange(len(values), dtype=np.float64) * interval
        almanac, is_odd = Almanac.fit(values, clock, interval, known)
        measured = values
        if is_odd is not None:
            values = np.where(is_odd, np.nan, values)
        ordinary = almanac.ordinary(values, clock, known) if almanac.metrics else None
        remembered = slice(0 if is_coarse(interval) else _first_remembered(seconds, is_dated), None)
        values, seconds, clock = values[remembered], seconds[remembered], clock[remembered]
        outlined = values if ordinary is None else ordinary[remembered]
        outline = partial(_outline_of, seconds - seconds[0], Calendar.of(clock, interval))
        outlines = parallel.each(outline, list(transposed(outlined)), values.size)

        state = ForecastState.blank(len(outlines), slots_for(interval) if is_dated else 0)
        state.group["now"] = seconds[0] - interval
        state.group["since_gap"] = levels.SEATING_ROWS
        traits = np.zeros(len(outlines), TRAITS)
        for j, each in enumerate(outlines):
            if each is not None:
                _begin(each, interval, seconds, traits[j], state, j)
        rows_per_block = int(np.clip(len(values) // MIN_BLOCKS, MIN_BLOCK_ROWS, BLOCK_ROWS))
        accepted = np.zeros((len(traits), ACCEPTED_EXCURSIONS), EXCURSION)
        new = cls(traits, accepted, state, float(seconds[-1]), interval, rows_per_block, almanac)
        if ordinary is not None:  # a sum of terms may leave an amount negative, or the reverse
            traits["is_amount"] = ~(values < 0).any(axis=0)
        if is_coarse(interval):
            traits["level_gain"] = np.maximum(
                traits["level_gain"], [levels.best_gain(each) for each in transposed(outlined)]
            )
            effects = almanac.effects(clock, known)
            given = values, seconds, clock, effects, traits, accepted, new._rules[HISTORY]
            sizes = sizes_of(measured, following.follow(*given, *astuple(state))[0])
            ordinary = np.column_stack([_without_islands(each) for each in sizes.T])
        else:
            new._learn(values, seconds, clock, known.taken(remembered), state, HISTORY)
        _settle(traits, state, seconds[-1] - seconds[0], is_dated)
        return new, ordinary

    def is_consistent(self) -> bool:
        has_terms = len(self.almanac.metrics) in (0, len(self.traits))
        return (
            has_terms and len(self.learnt.metrics) == len(self.traits) and self.interval > 0 and self.rows_per_block > 0
        )

    @property
    def covers(self) -> Bools:
        """Whether each column has a forecast."""
        return np.asarray(self.traits["is_forecast"] == 1)

    def resumed(self, state: ForecastState | None) -> ForecastState:
        """A stream's state; or if it has none yet, its own copy of what was learnt."""
        return self.learnt.copy() if state is None else state

    def suits(self, state: ForecastState | None) -> bool:
        return state is None or state.daily.shape == self.learnt.daily.shape

    def follow(
        self, values: Floats, seconds: Floats, clock: Floats, state: ForecastState, learn: bool,
        known: Circumstances = ORDINARY,
    ) -> tuple[Records, Floats]:  # fmt: skip
        """The (rows, metrics) of `evidence.EVIDENCE` for a stream's next rows, and their unrest. Advances `state`."""
        rules = self._rules[LIVE if learn else FROZEN]
        effects = self.almanac.effects(clock, known)
        return following.follow(values, seconds, clock, effects, self.traits, self.accepted, rules, *astuple(state))

    def growth_at(self, seconds: Floats) -> Floats | None:
        """(rows, metrics): how much each has grown since its `fitted_level`. None if none grows."""
        return np.outer(seconds - self.reference, self.traits["growth"]) if self.traits["growth"].any() else None

    def job_rows(self, clock: Floats) -> dict[int, Bools]:
        """For each metric that has jobs, which rows lie at their times of day."""
        found = {}
        for j in np.flatnonzero(self.learnt.excursions["is_scheduled"].any(axis=1)).tolist():
            found[j] = np.zeros(len(clock), bool)
            for job in self.learnt.excursions[j]:
                if job["is_scheduled"] and job["side"] and job["rows"] * self.interval <= habits.LONGEST_BRIEF:
                    found[j] |= (clock - job["began"]) % DAY < job["rows"] * self.interval
        return found

    def accepting(self, values: Floats, seconds: Floats, clock: Floats, known: Circumstances = ORDINARY) -> Self:
        """The forecaster for which these rows are normal too: their excursions, and the level at which they end."""
        state = self.learnt.copy()
        self._learn(values, seconds, clock, known, state, ACCEPTED)
        metrics = state.metrics
        ends_at_new_level = (metrics["is_shifted"] == 1) | (metrics["off_rows"] >= habits.CALM_ROWS)
        ends_still = (state.ongoing["rows"] > 0) & (state.ongoing["side"] == 0)
        is_brief = state.ongoing["rows"] * self.interval <= habits.LONGEST_BRIEF
        state.ongoing["rows"][ends_at_new_level & is_brief] = 0  # or it would excuse a second step as large

        accepted = self.accepted.copy()
        for j, before in enumerate(self.learnt.excursions):
            new = state.excursions[j][~np.isin(state.excursions[j], before)]
            new = np.concatenate([state.ongoing[j : j + 1], new])
            new = new[np.argsort(-new["height"] * new["rows"], kind="stable")]
            accepted[j] = np.concatenate([new[new["rows"] > 0], accepted[j]])[:ACCEPTED_EXCURSIONS]

        traits = self.traits.copy()
        traits["may_be_still"] |= ends_still
        for j in np.flatnonzero(ends_at_new_level).tolist():
            _accept_level(traits[j], metrics[j])
        _widen_fitted_range(traits, metrics["baseline"] - metrics["home"])
        _come_to_rest(state, is_dated=not math.isnan(clock[0]))
        return self.replace(traits=traits, accepted=accepted, learnt=state)

    def end_excursions(self, state: ForecastState, columns: Ints) -> None:
        """In a stream, end what these metrics are doing, now that it is accepted. A step begins again from `learnt`."""
        metrics = state.metrics[columns]
        is_new_level = metrics["home"] != self.learnt.metrics["home"][columns]
        moved = columns[is_new_level | (metrics["shift"] != 0)]
        for name in ("metrics", "daily", "weekly"):
            getattr(state, name)[moved] = getattr(self.learnt, name)[moved]
        growth = self.traits["growth"][moved] * (state.group[0].now - self.learnt.group[0].now)
        state.metrics["level"][moved] += growth
        state.metrics["baseline"][moved] += growth
        state.metrics["job_opens"][moved] = np.inf
        state.ongoing["rows"][columns] = 0
        for name in UNDER_WAY:
            state.metrics[name][columns] = 0

    def leave_lost_levels(self, state: ForecastState) -> None:
        """In a stream, take each metric back from a level that is no longer accepted. If it stays there, it is off."""
        for metric, traits, learnt in zip(state.metrics, self.traits, self.learnt.metrics, strict=True):
            if metric.home not in traits.levels:
                metric.level += learnt.home - metric.home
                metric.baseline += learnt.home - metric.home
                metric.home = learnt.home

    def knowing(self, faults: Sequence[Sequence[KnownFault]]) -> Self:
        """With each metric's changes that were faults, oldest first."""
        traits = self.traits.copy()
        for j, own in enumerate(faults):
            traits[j].faults = _latest_distinct([each.change for each in own])
            for place, side in enumerate((1, -1)):
                alike = [each for each in own if side * each.change > 0]
                traits[j].least_spikes[place] = min(filter(None, (each.least_spike for each in alike)), default=0)
                traits[j].least_means[place] = min(filter(None, (each.least_mean for each in alike)), default=0)
        return self.replace(traits=traits)

    def taken(self, columns: Ints) -> Self:
        """The forecaster of these columns alone. −1 gives a column without a forecast."""
        return self.replace(
            traits=picked(self.traits, columns),
            accepted=picked(self.accepted, columns),
            learnt=self.learnt.taken(columns),
            almanac=self.almanac.taken(columns),
        )

    def with_metric(self, j: int, alone: "Forecaster", states: list[ForecastState]) -> Self:
        """With column `j` as it was fitted `alone`, perhaps at another time and pace. The `states` take it in too."""
        traits = self.traits.copy()
        traits[j] = alone.traits[0]
        traits[j].fitted_level += traits[j].growth * (self.reference - alone.reference)
        learnt = self.learnt.copy()
        for state in (learnt, *states):
            for name in OF_EACH_METRIC:
                target, source = getattr(state, name), getattr(alone.learnt, name)
                target[j] = _resampled(source[0], target.shape[1]) if name in ("daily", "weekly") else source[0]
            growth = traits[j].growth * (state.group[0].now - alone.reference)
            state.metrics[j].level += growth
            state.metrics[j].baseline += growth
        almanac = self.almanac.with_metric(j, alone.almanac, len(traits))
        return self.replace(traits=traits, learnt=learnt, almanac=almanac)

    def facts(self, names: tuple[str, ...]) -> list[str]:
        """Short phrases on the patterns that were found."""
        seasons, growth, jobs = [], [], []
        state = self.learnt
        for name, traits, metric, daily, weekly in zip(
            names, self.traits, state.metrics, state.daily, state.weekly, strict=True
        ):
            if len(weekly) and np.ptp(weekly + np.tile(daily, 7)) > 2 * metric.spread > 0:
                seasons.append(name)
            if traits.growth:
                growth.append(f"{name} by {figure(traits.growth * DAY, digits=2)} a day")
            if traits.is_forecast and math.isfinite(metric.job_opens):
                hour, minute = divmod(int(metric.job_opens % DAY // 60), 60)
                jobs.append(f"{name} after {hour:02}:{minute:02}")
        found = {"daily or weekly pattern in": seasons, "steady growth of": growth, "scheduled jobs:": jobs}
        found = self.almanac.phrases(names) | found
        return [f"{phrase} {listing(each, 4)}" for phrase, each in found.items() if each]

    @cached_property
    def _rules(self) -> list[Records]:
        """For each degree of trust."""
        rules = rules_for(self.interval, self.learnt.daily.shape[1], self.rows_per_block, int(self.covers.sum()))
        each = [rules.copy() for _ in (FROZEN, LIVE, ACCEPTED, HISTORY)]
        for trust, own in enumerate(each):
            own["trust"] = trust
        return each

    def _learn(
        self, values: Floats, seconds: Floats, clock: Floats, known: Circumstances, state: ForecastState, trust: int
    ) -> None:
        step = max(1, SLICE_CELLS // values.shape[1])
        for start in range(0, len(values), step):
            rows = slice(start, start + step)
            given = values[rows], seconds[rows], clock[rows], self.almanac.effects(clock[rows], known.taken(rows))
            following.follow(*given, self.traits, self.accepted, self._rules[trust], *astuple(state))


def sizes_of(values: Floats, evidence: Records) -> Floats:
    """How far each value lies from the expected one, where 1 is the edge of its usual range."""
    return np.asarray((values - evidence["expected"]) / evidence["room"])


def _without_islands(sizes: Floats) -> Floats:
    """With 0 for those that lie beyond a gap, as holidays do without a calendar.

    If those were learnt, a fall that lands among them would be less odd than a smaller one.
    """
    for side in (-1, 1):
        outwards = np.sort(np.r_[0.0, side * sizes[side * sizes > 0]])
        gaps = np.flatnonzero(np.diff(outwards) > ISLAND_GAP)
        if len(gaps):
            sizes = np.where(side * sizes > outwards[gaps[0]], 0.0, sizes)
    return sizes


def _latest_distinct(changes: list[float]) -> list[float]:
    """As many as a metric's traits hold, filled up with zeros."""
    distinct: list[float] = []
    for change in reversed(changes):
        if not any(math.isclose(change, kept, rel_tol=SAME_FAULT) for kept in distinct):
            distinct.append(change)
    return [*distinct, *[0.0] * KNOWN_FAULTS][:KNOWN_FAULTS]


def _first_remembered(seconds: Floats, is_dated: bool) -> int:
    """The first row of a history that is worth following. What earlier ones teach would have faded by its end."""
    first = len(seconds) - REMEMBERED_HALF_LIVES * HALF_LIFE * BLOCK_ROWS
    if is_dated:
        first = min(first, int(np.searchsorted(seconds, seconds[-1] - REMEMBERED_WEEKS * WEEK)))
    return max(first, 0)


def _outline_of(seconds: Floats, calendar: Calendar | None, values: Floats) -> Outline | None:
    values[np.abs(values) >= LARGEST] = np.nan
    return outline_of(values, seconds, calendar)


def _begin(outline: Outline, interval: float, seconds: Floats, traits: np.record, state: ForecastState, j: int) -> None:
    """Fill in what is known of metric `j` before its history is followed."""
    span = seconds[-1] - seconds[0]
    traits.is_forecast = True
    traits.is_amount = outline.is_amount
    traits.growth = outline.slope
    traits.fitted_level = outline.baseline + outline.slope * span
    traits.level_gain = tuning.TUNING.level_gain
    if outline.slope:
        traits.level_gain = np.clip(GROWTH_MEMORIES / len(seconds), traits.level_gain, MAX_LEVEL_GAIN)
    least_level = 0 if outline.slope > 0 else STEADY_LEVEL * (outline.noise + outline.wander)
    if outline.is_amount and outline.slope >= 0 and outline.baseline > least_level:
        traits.halfway_level = outline.baseline + outline.slope * span / 2
    traits.growth_doubt = abs(outline.slope) + 2 * abs(outline.rise - outline.slope)  # it may stall, or double
    traits.creep = tuning.TUNING.creep * outline.size / max(DAY, interval)
    traits.resolution = outline.resolution
    traits.tolerance = min(tuning.TUNING.tolerance * outline.size, outline.wander)
    traits.wander = outline.wander
    metric = state.metrics[j]
    metric.level = outline.first_level
    metric.slope = outline.slope
    metric.baseline = outline.baseline
    metric.noise = metric.spread = metric.recent_spread = outline.noise
    if len(outline.season):
        state.weekly[j] = outline.season


def _settle(traits: Records, state: ForecastState, span: float, is_dated: bool) -> None:
    """After the history: its last level is the baseline, and its wander sets the band around that.

    A history of under a week has not shown all its wander, and of many metrics one is always straying.
    """
    metrics = state.metrics
    youth = min(math.sqrt(max(1.0, WEEK / max(span, 1.0))), MAX_YOUTH)
    breadth = max(1.0, 2 * (state.group_peaks[0].usual - 1) - 1)  # grows with the group's unrest, beyond 1
    traits["fitted_range"] = traits["wander"] + metrics["noise"] / 2
    traits["wander"] = (FULL_WANDER + youth - 1) * traits["wander"] + metrics["noise"] / 2
    traits["band"] = tuning.TUNING.band_wanders * breadth * traits["wander"]
    traits["band"] += tuning.TUNING.band_errors * metrics["spread"] + traits["resolution"] + traits["tolerance"]
    metrics["level"] += metrics["shift"]
    metrics["baseline"] = metrics["level"]
    # A history that ends far from its usual level may end in a fault, or at a new normal. So both levels are normal.
    apart = metrics["level"] - traits["fitted_level"]
    metrics["home"] = np.where(np.abs(apart) > traits["band"], apart, 0.0)
    traits["levels"][:, 1] = metrics["home"]
    _widen_fitted_range(traits, metrics["level"] - metrics["home"])
    _come_to_rest(state, is_dated)


def _widen_fitted_range(traits: Records, reached: Floats) -> None:
    """Take in a level that each metric has `reached`. The clusters know those rows as they were."""
    apart = np.where(traits["growth"], 0.0, reached - traits["fitted_level"])
    half_excess = (np.abs(apart) - traits["fitted_range"]).clip(min=0) / 2
    traits["fitted_level"] += np.sign(apart) * half_excess
    traits["fitted_range"] += half_excess


def _accept_level(traits: np.record, metric: np.record) -> None:
    """Make a metric's present level a normal one. The fitted one stays so, and the one accepted before."""
    latest = np.roll(metric.latest, -1 - metric.seen)[-max(metric.off_rows, 1) :]
    level = metric.level + (metric.shift or np.median(latest))
    metric.home += level - metric.baseline
    metric.level = metric.baseline = level
    traits.levels[1:] = metric.home, traits.levels[1]


def _come_to_rest(state: ForecastState, is_dated: bool) -> None:
    """End what is under way, for a stream to begin from. Without dates, nothing says that it follows on."""
    for name in UNDER_WAY:
        state.metrics[name] = 0
    state.ongoing["rows"] = 0
    if not is_dated:
        state.group["since_gap"] = 0


def _resampled(profile: Floats, slots: int) -> Floats:
    return profile[np.arange(slots) * len(profile) // max(slots, 1)] if len(profile) else np.zeros(slots)
