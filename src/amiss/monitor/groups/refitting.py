"""Learn again from the source's past: a metric that is new, and a baseline whose history has grown.

A refit's *subject* is the name of a column, or `WHOLE_BASELINE`. The work comes in steps, so that the monitor goes on
judging meanwhile.
"""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints
from amiss.core.formatting import listing
from amiss.detector import MIN_SAMPLES
from amiss.errors import AmissError, log
from amiss.fitting import learning
from amiss.monitor.config import moment_in
from amiss.monitor.groups.accepting import with_accepted
from amiss.monitor.groups.answer_log import AnswerLog
from amiss.monitor.groups.fleet import Fleet
from amiss.monitor.groups.learning import schedule_refit
from amiss.monitor.groups.metrics import reshape
from amiss.monitor.groups.past import MARGIN, Past, learnable, lineages
from amiss.monitor.state import AT_ONCE, WHOLE_BASELINE, ScheduledRefit, Span
from amiss.schema.batch import Batch, Key

MIN_GROWTH = 1.25  # of its rows, for a baseline to be fitted again: a source may keep less than `history`
PAUSE_SHARE = 0.05  # of `learn`: the least time between two rounds of refits, each of which may read all the history

Plan = dict[Key, dict[str, ScheduledRefit]]  # each group's refits, by subject


class Period(NamedTuple):
    """A range of the past to learn from."""

    start: float
    end: float
    is_declared_normal: bool  # by the file's `normal`


class Refitter:
    """Carries out the groups' `refits` as they fall due, one round at a time."""

    def __init__(self, fleet: Fleet, past: Past, answer_log: AnswerLog) -> None:
        self._fleet = fleet
        self._config = fleet.config
        self._past = past
        self._answer_log = answer_log
        self._steps: Iterator[None] | None = None  # of the round that is under way
        self._next_round = -math.inf  # by the source's clock

    @property
    def is_busy(self) -> bool:
        return self._steps is not None

    @property
    def _pause(self) -> float:
        return PAUSE_SHARE * self._config.learning_time

    def begin_if_due(self, cursor: float) -> None:
        """Begin a round if the source has been read far enough since the last, or if a new column is waiting."""
        if self.is_busy:
            return
        plan = self._due()
        is_urgent = any(AT_ONCE in refits.values() for refits in plan.values())
        if plan and (is_urgent or cursor >= self._next_round):
            self._steps = self._round(plan, time.time())
            self._next_round = cursor + self._pause

    def advance(self) -> bool:
        """Take a step of the round, and return whether that completed it. One that fails is begun again later."""
        if self._steps is None:
            return False
        try:
            next(self._steps)
        except StopIteration:
            self._steps = None
            return True
        except (AmissError, OSError) as error:
            self._steps = None
            self._postpone()
            log.warning(f"Will learn from the source's past later: {error}")
        return False

    def _due(self) -> Plan:
        """The refits that are due. That of a whole baseline waits until its group has no incident."""
        plan: Plan = {}
        for key, group in self._fleet.groups.items():
            if not group.refits or not self._fleet.has_baseline(key):
                continue
            for subject, refit in group.refits.items():
                if refit.due <= group.latest and (subject != WHOLE_BASELINE or self._is_trusted(key)):
                    plan.setdefault(key, {})[subject] = refit
        return plan

    def _postpone(self) -> None:
        for key, refits in self._due().items():
            group = self._fleet.groups[key]
            for subject, refit in refits.items():
                group.refits[subject] = refit.replace(due=group.latest + self._pause)

    def _is_trusted(self, key: Key) -> bool:
        """Whether nothing that matters is amiss in a group, and no deploy window could be hiding anything."""
        group = self._fleet.groups[key]
        return not self._fleet.incidents_of(key) and not self._answer_log.is_deploying(group.name, group.latest)

    def _round(self, plan: Plan, now: float) -> Iterator[None]:
        """Carry out a plan, and yield after each page that is read and each group that is fitted."""
        ends = {key: self._fleet.groups[key].latest + MARGIN for key in plan}
        for period in self._periods(plan, max(ends.values()), now):
            if any(self._still_waiting(plan, key) for key in plan):
                yield from self._learn_period(plan, period)

        for key in plan:  # what still waits had too little to learn from
            for subject in self._still_waiting(plan, key):
                since = plan[key][subject].since
                first = since if math.isfinite(since) else ends[key]
                schedule_refit(self._config, self._fleet.groups[key], subject, first, ends[key])
        new_columns = {subject for refits in plan.values() for subject, refit in refits.items() if refit == AT_ONCE}
        if new_columns:
            log.info(f"Learnt what the source's past holds of {listing(sorted(new_columns))}.")

    def _periods(self, plan: Plan, end: float, now: float) -> list[Period]:
        """What to read, in order: for a new column the file's `normal` range, and then the recent past."""
        config = self._config
        refits = [refit for of_group in plan.values() for refit in of_group.values()]
        earliest = min(refit.since for refit in refits)
        recent = Period(max(earliest, end - config.history), end, is_declared_normal=False)
        if not config.normal or AT_ONCE not in refits:
            return [recent]
        normal_start, normal_end = (moment_in(moment, config.timezone, now) for moment in config.normal)
        return [Period(normal_start, min(normal_end, end), is_declared_normal=True), recent]

    def _still_waiting(self, plan: Plan, key: Key) -> list[str]:
        """A group's subjects in a plan that have been neither learnt, dropped nor planned anew since it was made."""
        if key not in plan or key not in self._fleet.groups or not self._fleet.has_baseline(key):
            return []
        scheduled = self._fleet.groups[key].refits
        return [subject for subject, refit in plan[key].items() if scheduled.get(subject) is refit]

    def _learn_period(self, plan: Plan, period: Period) -> Iterator[None]:
        fleet = self._fleet
        families = {fleet.family_of(key) for key in plan}
        all_subjects = {subject for refits in plan.values() for subject in refits}
        only = None if WHOLE_BASELINE in all_subjects else all_subjects
        for frame in self._past.shards(period.start, period.end, families, only):
            if len(frame):
                batch = learnable(fleet, frame)
                for key, rows in lineages(fleet, batch, period.end).items():
                    subjects = self._still_waiting(plan, key)
                    if period.is_declared_normal and WHOLE_BASELINE in subjects:
                        subjects.remove(WHOLE_BASELINE)
                    if subjects:
                        self._learn_group(key, batch, rows, subjects, period)
                        yield
            yield

    def _learn_group(self, key: Key, batch: Batch, rows: Ints, subjects: list[str], period: Period) -> None:
        if self._fleet.column_names != [column.name for column in batch.rows.columns]:  # they changed between two steps
            return
        rows = self._answer_log.without_confirmed(key, rows, batch.rows.seconds)
        if WHOLE_BASELINE in subjects and self._refit_baseline(key, batch, rows):
            return
        self._refit_columns(key, batch, rows, [name for name in subjects if name != WHOLE_BASELINE], period)

    def _refit_baseline(self, key: Key, batch: Batch, rows: Ints) -> bool:
        """Fit a group anew, if its history has grown enough and it is still trusted. Returns whether that was so."""
        fleet = self._fleet
        group = fleet.groups[key]
        seconds = batch.rows.seconds
        old = fleet.baselines.by_key[key]
        usual = self._without_faults(key, WHOLE_BASELINE, rows, seconds)
        if len(usual) < max(MIN_GROWTH * old.count, MIN_SAMPLES) or not self._is_trusted(key):
            return False

        model = learning.fit_groups(fleet.baselines.replace(groups=()), batch.with_rows({key: usual}), "").by_key[key]
        for accepted in group.accepted:  # a fit takes what is rare for an old fault, so these are accepted again
            inside = rows[_are_within(seconds[rows], [(accepted.start, accepted.end)])]
            if len(inside):
                model = with_accepted(fleet, model, batch.with_rows({key: inside}), accepted.metrics)
        fleet.put_baselines([model.replace(count=len(usual), examples=old.examples)])
        fleet.checker.restart(key)
        group.refits.clear()
        schedule_refit(self._config, group, WHOLE_BASELINE, seconds[rows[0]], seconds[rows[-1]])
        return True

    def _refit_columns(self, key: Key, batch: Batch, rows: Ints, names: list[str], period: Period) -> None:
        """Learn those of the named columns that have enough values. The others' baselines and streams go on."""
        fleet = self._fleet
        seconds = batch.rows.seconds
        all_names = fleet.column_names
        to_learn = {}
        for name in names:
            j = all_names.index(name)
            has_begun = np.maximum.accumulate(~np.isnan(batch.rows.values[rows, j]))
            usual = self._without_faults(key, name, rows[has_begun], seconds)
            values = batch.rows.values[usual, j]
            if np.isfinite(values).sum() < MIN_SAMPLES:
                continue
            to_learn[name] = replace(batch.rows[usual], values=values[:, None], columns=batch.rows.columns[j : j + 1])
            last = math.inf if period.is_declared_normal else seconds[rows[-1]]  # a declared range is final
            schedule_refit(self._config, fleet.groups[key], name, seconds[usual[0]], last)
        if to_learn:
            fleet.put_baselines([reshape(fleet, key, all_names, to_learn)])

    def _without_faults(self, key: Key, subject: str, rows: Ints, seconds: Floats) -> Ints:
        """The rows that lie in none of a group's incidents, past or open, or that were accepted for the subject."""
        group = self._fleet.groups[key]
        faults = [*group.faults, *((incident.start, math.inf) for incident in self._fleet.incidents_of(key))]
        accepted = [(span.start, span.end) for span in group.accepted if not span.metrics or subject in span.metrics]
        return rows[~_are_within(seconds[rows], faults) | _are_within(seconds[rows], accepted)]


def _are_within(seconds: Floats, spans: list[Span]) -> Bools:
    is_within = np.zeros(len(seconds), bool)
    for start, end in spans:
        is_within |= (seconds >= start) & (seconds <= end)
    return is_within
