"""Give groups their first baselines: from the source's past at the start, and later from their own first rows."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from amiss.core.arrays import Floats, Ints
from amiss.core.formatting import counted, listing
from amiss.detector import MIN_SAMPLES
from amiss.engine.dedup import FAR_INTERVALS
from amiss.errors import AmissError, log
from amiss.fitting import learning
from amiss.fitting.pooling import PoolHistory
from amiss.io.source import Source
from amiss.monitor.config import Config
from amiss.monitor.groups.answer_log import AnswerLog
from amiss.monitor.groups.fleet import Fleet
from amiss.monitor.groups.limits import LimitTracker
from amiss.monitor.groups.metrics import WatchedMetrics
from amiss.monitor.groups.past import MARGIN, Past, learnable, lineages
from amiss.monitor.groups.reading import SOURCE
from amiss.monitor.sources.history import TIME
from amiss.monitor.sources.log_file import LogFile
from amiss.monitor.state import WHOLE_BASELINE, ScheduledRefit, WatchedGroup
from amiss.schema.batch import Batch, Key, title_of
from amiss.schema.columns import ColumnChoices

FULL_HISTORY = 0.9  # of `history`: a baseline that was learnt from so long is not learnt again
ABSENT_PAUSES = 5  # times its longest pause: a group with no row for so long before the start had already stopped
KEPT_UPDATES = 3  # lines in the model's own history, beside its first: a monitor updates it without end


class Learner:
    """Fits baselines, and updates them with rows that are known to be normal."""

    def __init__(
        self, fleet: Fleet, past: Past, answer_log: AnswerLog, metrics: WatchedMetrics, limits: LimitTracker
    ) -> None:
        self._fleet = fleet
        self._config = fleet.config
        self._past = past
        self._answer_log = answer_log
        self._metrics = metrics
        self._limits = limits

    def learn_history(self, start: float, end: float, since: float) -> None:
        """Learn every group from a range of the past. Judging is to begin at `since`."""
        learnt = self._fit_history(start, end, since)
        absent = [title_of(group.name) or SOURCE for group in self._fleet.groups.values() if group.was_absent]
        if absent:
            log.warning(f"There are no recent rows of {listing(absent)}, which is not told as silence.")
        self._announce(learnt)
        if not learnt:
            log.warning(
                f"The source has under {MIN_SAMPLES} rows a group for that time, so the monitor learns as they come."
            )

    def learn_log(self, source: LogFile) -> None:
        """Learn what a log file already holds, if that spans `learn`. A shorter one is learnt as it grows."""
        config = self._config
        if source.span() < config.learning_time:
            return
        source.skip_to_end()
        choices = ColumnChoices("log", config.by, config.time, config.timezone, True, (), config.ignore)
        try:
            baselines = learning.fit_baselines(Source.of(source.path), choices, None, {})
        except AmissError as error:
            source.remembered.clear()
            log.warning(f"The log is learnt as it grows, since {error}")
            return
        self._fleet.baselines = baselines.replace(schema=baselines.schema.replace(time=TIME, dated=True))
        log.info(f"Learnt {baselines.history[0]}, and now judging.")

    def learn_those_due(self, batch: Batch) -> set[Key]:
        """Fit the groups that a batch of new rows brings to the end of their learning. Returns those groups.

        A new group learns from its first `learn` of time, or from its first `MIN_SAMPLES` rows if that is more.
        """
        fleet = self._fleet
        seconds = batch.rows.seconds
        due = {key: fleet.groups[key] for key, (_, rows) in batch.groups.items() if self._is_due(key, seconds, rows)}
        if not due:
            return set()
        start = min(group.first for group in due.values())
        end = seconds.max() + MARGIN
        learnt = set()
        for frame in self.frames_of(start, end, {fleet.family_of(key) for key in due}):
            earlier = learnable(fleet, frame)
            chosen = {
                key: self._first_rows(due[key], rows, earlier.rows.seconds)
                for key, rows in lineages(fleet, earlier, end).items()
                if key in due
            }
            for key in self.learn(earlier, chosen, may_grow=not self._config.is_piped):
                due[key].last = float(earlier.rows.seconds[chosen[key][-1]])
                learnt.add(key)
        for key in due.keys() - learnt:  # it had too few rows that could be learnt, and starts again
            due[key].first = float(seconds[batch.groups[key].rows[-1]])
            due[key].rows = 0
        self._announce(learnt)
        return learnt

    def learn(self, batch: Batch, chosen: dict[Key, Ints], may_grow: bool = False) -> set[Key]:
        """Learn these rows of each group that has a baseline, or has enough rows for one. Returns those groups.

        If their history `may_grow`, a refit is scheduled for when it has.
        """
        fleet = self._fleet
        seconds = batch.rows.seconds
        usable = {}
        for key, rows in chosen.items():
            unconfirmed = self._answer_log.without_confirmed(key, rows, seconds)
            if len(unconfirmed) >= rows_needed(fleet, key):
                usable[key] = unconfirmed
        if not usable:
            return set()
        row_count = sum(len(rows) for rows in usable.values())
        description = f"{counted(row_count, 'row')} of {SOURCE}"
        baselines = learning.fit_groups(fleet.baselines, batch.with_rows(usable), description)
        fleet.baselines = baselines.replace(history=baselines.history[:1] + baselines.history[1:][-KEPT_UPDATES:])
        fleet.mark_all_changed(usable)
        if may_grow:
            for key, rows in usable.items():
                schedule_refit(self._config, fleet.groups[key], WHOLE_BASELINE, seconds[rows[0]], seconds[rows[-1]])
        return set(usable)

    def frames_of(self, start: float, end: float, families: Collection[Key]) -> Iterator[pd.DataFrame]:
        """Some families' rows in a range, to be learnt. If there is no schema yet, the first frame decides it."""
        for frame in self._past.shards_with_rows(start, end, families):
            self._metrics.settle_schema(frame)
            yield frame

    def _fit_history(self, start: float, end: float, since: float) -> set[Key]:
        """Fit each group, a shard at a time, and then all groups together. Returns the groups that were fitted."""
        fleet = self._fleet
        config = self._config
        learnt: set[Key] = set()
        pool_history = PoolHistory(end // config.step * config.step)
        for frame in self._past.shards(start, end):
            if len(frame) < MIN_SAMPLES:
                continue
            self._metrics.settle_schema(frame)
            batch = learnable(fleet, frame)
            chosen = lineages(fleet, batch, end)
            for key, rows in chosen.items():
                fleet.groups[key] = self._group_from_history(batch, key, rows, end, since)
            fitted = {key: chosen[key] for key in self.learn(batch, chosen, may_grow=config.normal is None)}
            self._limits.follow(batch, fitted, is_history=True)
            pool_history.add(fleet.baselines, batch, fitted if config.by else {})
            learnt.update(fitted)
        fleet.baselines = pool_history.fitted(fleet.baselines)
        return learnt

    def _group_from_history(self, batch: Batch, key: Key, lineage: Ints, end: float, since: float) -> WatchedGroup:
        """A group that was found in the past. Its `lineage` holds its rows, after those of any that it replaced."""
        seconds = batch.rows.seconds
        name, rows = batch.groups[key]
        group = WatchedGroup(name, first=float(seconds[rows[0]]), heard=since)
        group.has_replaced = bool(lineage[0] != rows[0])
        last = float(seconds[lineage[-1]])
        longest_pause = np.diff(seconds[lineage]).max(initial=0)
        has_stopped = last < end - max(self._config.silence, ABSENT_PAUSES * longest_pause)
        if has_stopped and self._config.normal is None:  # a `normal` range says nothing of the present
            group.heard = last
            group.was_absent = True
        return group

    def _is_due(self, key: Key, seconds: Floats, new_rows: Ints) -> bool:
        """Whether a group lacks a baseline, and with these rows has enough time and enough rows for one."""
        if self._fleet.has_baseline(key) or key not in self._fleet.groups:
            return False
        group = self._fleet.groups[key]
        has_enough_time = _trusted_end(group, seconds[new_rows]) >= group.first + self._config.learning_time
        return has_enough_time and group.rows + len(new_rows) >= MIN_SAMPLES

    def _first_rows(self, group: WatchedGroup, rows: Ints, seconds: Floats) -> Ints:
        """Those of a group's rows that fall in its time of learning; but no fewer than a fit needs."""
        times = seconds[rows]
        end = max(group.first, times[0]) + self._config.learning_time
        return rows[: max(MIN_SAMPLES, int(np.count_nonzero(times < end)))]

    def _announce(self, keys: Collection[Key]) -> None:
        if keys:
            titles = sorted(self._fleet.title_of(key) for key in keys)
            log.info(f"Learnt {listing(titles)}, and now judging.")


def rows_needed(fleet: Fleet, key: Key) -> int:
    """The fewest rows that a group can learn. Any will update a baseline, but a first fit needs more."""
    return 1 if fleet.has_baseline(key) else MIN_SAMPLES


def schedule_refit(config: Config, group: WatchedGroup, subject: str, first: float, last: float) -> None:
    """Plan to learn a column, or the whole baseline, again when its history has doubled, up to `history`.

    `first` and `last` are the times of the rows that it has just been learnt from.
    """
    span = last - first
    group.refits.pop(subject, None)
    if span < FULL_HISTORY * config.history:
        wait = min(max(2 * span, config.learning_time), config.history)
        group.refits[subject] = ScheduledRefit(since=float(first), due=float(first + wait))


def _trusted_end(group: WatchedGroup, new_times: Floats) -> float:
    """The last of a group's new times. One that jumps ahead may be a clock's mistake, until another row follows it."""
    previous = max(group.last, new_times[-2]) if len(new_times) > 1 else group.last
    steps_before = max(1, group.rows + len(new_times) - 2)
    mean_interval = (previous - group.first) / steps_before
    has_jumped = new_times[-1] > previous + FAR_INTERVALS * mean_interval
    return float(previous if has_jumped else new_times[-1])
