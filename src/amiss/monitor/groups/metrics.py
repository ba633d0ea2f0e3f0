"""Keep the baselines' columns those that the source gives, as queries are added, edited and removed."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from amiss.core.formatting import listing, suggestion
from amiss.engine.baselines import GroupModel
from amiss.errors import AmissError, log
from amiss.io.table import Table, plain_name
from amiss.io.values import cells
from amiss.items.rows import Column, Rows
from amiss.metrics import reshaping
from amiss.metrics.encoding_kernels import COUNTER, GAUGE, IGNORED
from amiss.metrics.stream import MetricStream
from amiss.monitor.config import Mismatch
from amiss.monitor.config_file import check_metrics
from amiss.monitor.groups.fleet import Fleet
from amiss.monitor.groups.query_gaps import QueryGapTracker
from amiss.monitor.groups.reading import SOURCE, is_named_query
from amiss.monitor.notifier import Notifier
from amiss.monitor.sources.history import FOLD, TIME, History, seconds_of
from amiss.monitor.sources.log_file import LogFile
from amiss.monitor.state import AT_ONCE, WHOLE_BASELINE, ScheduledRefit, WatchedGroup
from amiss.schema.batch import Key
from amiss.schema.calendars import holidays_of
from amiss.schema.columns import ColumnChoices
from amiss.schema.infer import infer
from amiss.schema.kinds import KindName
from amiss.schema.schema import Schema


class WatchedMetrics:
    """Decides the fleet's schema, and changes it when the file or the source does."""

    def __init__(self, fleet: Fleet, source: History, notifier: Notifier, query_gaps: QueryGapTracker) -> None:
        self._fleet = fleet
        self._config = fleet.config
        self._source = source
        self._notifier = notifier
        self._query_gaps = query_gaps

    def settle_schema(self, frame: pd.DataFrame) -> None:
        """Decide what the columns mean, unless that is done. The content tells, where the source does not."""
        if self._fleet.schema.columns:
            return
        names = [name for name in frame if name not in (TIME, FOLD, *self._config.by)]
        judged = [self._column_of(name) for name in names if not self._is_ignored(name)]
        if judged and all(self._source.column(name) for name in names):
            self._fleet.schema = self._declared_schema(frame, names, judged)
        else:
            self._fleet.schema = self._inferred_schema(frame)
        self.check_rules()

    def check_rules(self) -> None:
        """Refuse a rule for a metric that does not exist. Prometheus's are checked before anything starts."""
        if self._config.prometheus is None:
            check_metrics(self._config, [*self._fleet.column_names, *self._fleet.schema.header])

    def follow_file(self, now: float) -> None:
        """Take up whatever has been edited in the file since the baselines were saved."""
        self._drop_stale(now)
        self._follow_context_and_calendar()

    def add_new(self, frame: pd.DataFrame) -> None:
        """Begin to watch a frame's new columns of numbers."""
        schema = self._fleet.schema
        if not schema.columns or self._config.is_piped:
            return
        watched = {TIME, FOLD, *self._fleet.column_names}
        taken = self._names_taken_in_any_spelling()
        new = [
            name
            for name in frame
            if name not in watched and plain_name(name) not in taken and not self._is_ignored(name)
            if cells.holds_numbers(frame[name]) and frame[name].notna().any()
        ]
        if new:
            self.add(new, float(seconds_of(frame).min()))

    def add(self, names: Sequence[str], now: float) -> None:
        """Add columns, and plan to learn them at once. Until that is done they accept every value."""
        fleet = self._fleet
        log.info(f"Learning {listing(names)} from the source's past.")
        self._set_columns([*fleet.schema.columns, *(self._column_of(name) for name in names)])
        for key, model in fleet.baselines.by_key.items():
            if key not in fleet.groups:  # it is of a given model, and has not yet been heard from
                fleet.groups[key] = WatchedGroup(model.name, first=now, heard=now, was_absent=True)
            fleet.groups[key].refits |= dict.fromkeys(names, AT_ONCE)

    def drop(self, names: Sequence[str], now: float, note: str) -> None:
        """Forget some metrics, and resolve the incidents that are of those alone."""
        fleet = self._fleet
        log.info(f"Dropped what was learnt of {listing(names)}.")
        for name in names:
            self._query_gaps.resolve(self._source.query_of(name), now, note)
        for state in fleet.checker.states.values():
            slots = [slot for slot, incident in state.tracker.open.items() if incident.causes.keys() <= set(names)]
            for _, incident in state.tracker.close(slots):
                self._notifier.tell("resolved", incident, note)
                fleet.keep_fault(incident.group, incident.start, now)
            state.track.incidents.close(slots)
        fleet.mark_all_changed(fleet.checker.states)
        for group in fleet.groups.values():
            group.refits = {name: refit for name, refit in group.refits.items() if name not in names}
        self._set_columns([column for column in fleet.schema.columns if column.name not in names])

    def columns_named(self, names: Sequence[str]) -> tuple[str, ...]:
        """The columns that an answer's metrics stand for. A query's name stands for all that it gives."""
        watched = self._fleet.column_names
        columns = []
        for name in names:
            matching = [column for column in watched if name in (column, self._source.query_of(column))]
            if not matching:
                raise AmissError(f"there is no metric {name!r}; {suggestion(name, watched)}")
            columns += matching
        return tuple(dict.fromkeys(columns))

    def _column_of(self, name: str) -> Column:
        """A column of numbers, as the file and the source describe it."""
        rule = self._config.rule_for(name, self._source.query_of(name))
        column = self._source.column(name) or Column(name)
        measure = rule.unit or column.declared_measure
        column = column.replace(origin=self._source.origin_of(name), declared_measure=measure)
        if rule.type is not None:
            column = column.replace(is_counter=rule.type == "counter")
        return column

    def _is_ignored(self, name: str) -> bool:
        """Whether the file says not to judge a column, by its own name or by its query's."""
        unjudged = [*self._config.ignore, *self._config.context]
        return name in unjudged or self._source.query_of(name) in unjudged

    def _names_taken_in_any_spelling(self) -> set[str]:
        """The plain names of the columns that already have a role, whatever their case and punctuation."""
        schema = self._fleet.schema
        names = [*schema.by, *schema.ids, schema.label or ""]
        names += [column.name for column in schema.context]
        names += [column.name for column in schema.columns if not is_named_query(self._config, column)]
        if self._config.model:
            names += schema.left_out
        return {plain_name(name) for name in names}

    def _declared_schema(self, frame: pd.DataFrame, names: list[str], judged: list[Column]) -> Schema:
        """The schema of a source that describes each of its columns."""
        config = self._config
        context = tuple(Column(name) for name in names if self._source.query_of(name) in config.context)
        calendar = None if config.calendar is None else holidays_of(config.calendar, config.timezone)
        return self._fleet.schema.replace(
            columns=tuple(judged), header=tuple(frame), context=context, calendar=calendar
        )

    def _inferred_schema(self, frame: pd.DataFrame) -> Schema:
        """The schema that a fit would find for these rows, with what the file and the source say of each column."""
        config = self._config
        table = Table(frame.drop(columns=FOLD, errors="ignore").reset_index(drop=True), SOURCE)
        if isinstance(self._source, LogFile):
            table = replace(table, layers=self._source.options.layers)
        kind: KindName = "log" if config.log else "metrics"
        choices = ColumnChoices(kind, config.by or None, TIME, config.timezone, True, (), config.ignore)
        schema = infer(table, replace(choices, context=config.context, calendar=config.calendar))
        if schema.by and not config.by:
            by = json.dumps(schema.by, ensure_ascii=False)
            raise Mismatch(f"the rows hold a series for each {listing(schema.by)}; add by = {by} to the configuration")
        columns = [
            self._redescribed(column).replace(is_counter=self._column_of(column.name).is_counter)
            for column in schema.columns
        ]
        return schema.replace(columns=tuple(columns), exact_groups=self._fleet.schema.exact_groups)

    def _redescribed(self, column: Column) -> Column:
        """A column with the query and the unit that it has today."""
        today = self._column_of(column.name)
        return column.replace(origin=today.origin, declared_measure=today.declared_measure)

    def _drop_stale(self, now: float) -> None:
        """Drop the columns that are gone, or that mean something else now. `add_new` finds those that come again."""
        fleet = self._fleet
        if not fleet.schema.columns:
            return
        stale = [
            column.name
            for j, column in enumerate(fleet.schema.columns)
            if not self._source.still_gives(column) or self._is_ignored(column.name) or self._has_wrong_type(j)
        ]
        if stale:
            self.drop(stale, now, "its query has changed")
        schema = fleet.schema.replace(columns=tuple(self._redescribed(column) for column in fleet.schema.columns))
        if schema != fleet.schema:
            fleet.schema = schema

    def _has_wrong_type(self, j: int) -> bool:
        """Whether some group learnt column `j` otherwise than as the gauge or the counter that it is said to be."""
        is_counter = self._column_of(self._fleet.schema.columns[j].name).is_counter
        if is_counter is None:
            return False
        wrong_roles = (GAUGE, IGNORED) if is_counter else (COUNTER, IGNORED)
        return any(
            isinstance(model.detector, MetricStream) and model.detector.encoder.roles[j] in wrong_roles
            for model in self._fleet.baselines.groups
        )

    def _follow_context_and_calendar(self) -> None:
        """Take up the file's `context` and `calendar`. If they have changed, every group is to be fitted again."""
        config = self._config
        fleet = self._fleet
        schema = fleet.schema
        is_left_to_given_model = config.model and not (config.context or config.calendar)
        if not schema.columns or is_left_to_given_model:
            return
        kept = [column for column in schema.context if self._source.query_of(column.name) in config.context]
        covered = {self._source.query_of(column.name) for column in kept}
        context = (*kept, *(Column(name) for name in config.context if name not in covered))
        calendar = None if config.calendar is None else holidays_of(config.calendar, config.timezone)
        if context == schema.context and calendar == schema.calendar:
            return
        log.info("The context or the calendar has changed, so each group is learnt again from the source's past.")
        fleet.schema = schema.replace(context=context, calendar=calendar)
        # A refit needs more rows than its baseline has counted. With a count of 0, any history will do.
        fleet.put_baselines(model.replace(count=0) for model in fleet.baselines.groups)
        for group in fleet.groups.values():
            group.refits[WHOLE_BASELINE] = ScheduledRefit(since=-math.inf, due=group.latest)

    def _set_columns(self, columns: Sequence[Column]) -> None:
        """Give the schema, every baseline and every stream these columns."""
        fleet = self._fleet
        if not columns:  # nothing that was learnt is of any use
            fleet.forget(dict.fromkeys(fleet.groups, "every query has changed"), self._notifier)
            fleet.baselines = fleet.baselines.replace(groups=(), pool=None)
        names = [column.name for column in columns]
        fleet.put_baselines([reshape(fleet, key, names, {}) for key in fleet.baselines.by_key])
        header = tuple(dict.fromkeys([*fleet.schema.header, *names]))
        fleet.schema = fleet.schema.replace(columns=tuple(columns), header=header)


def reshape(fleet: Fleet, key: Key, names: Sequence[str], to_learn: Mapping[str, Rows]) -> GroupModel:
    """A group's baseline with these columns, of which some are learnt anew from rows. Its stream is changed to suit."""
    model = fleet.baselines.by_key[key]
    if not isinstance(model.detector, MetricStream):
        raise Mismatch(f"model: the method {model.method} cannot change its metrics; fit a model of the new ones")
    state = fleet.checker.states.get(key)
    detector, track = reshaping.reshaped(model.detector, state.track if state else None, names, to_learn)
    if state is not None and track is not None:
        fleet.checker.restart(key, state.replace(track=track, side_track=None))
    return model.replace(detector=detector)
