"""Check items one at a time, as they arrive."""

import math
import struct
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from amiss.alerting import policy
from amiss.alerting.tracker import Incident
from amiss.core.arrays import Floats
from amiss.detector import Items
from amiss.engine import dedup
from amiss.engine.baselines import Baselines
from amiss.engine.checker import Checker
from amiss.engine.group import GroupChecker, Judged
from amiss.engine.params import CheckParams
from amiss.engine.pool import Moments, Pool, Pooled
from amiss.engine.result import UNJUDGED_SCORE, UNREADABLE, carried_name
from amiss.engine.scorer import GroupScorer
from amiss.errors import AmissError
from amiss.io.source import Source
from amiss.io.values import cells, times
from amiss.items.rows import Rows
from amiss.schema.batch import Batch, Key
from amiss.schema.schema import Schema

NO_BLAME = (None, None)
MAX_NAMES = 10_000  # of columns, that a converter remembers


class Verdict(dict[str, Any]):
    """One row of a result. Its fields are both keys and attributes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


class RowConverter:
    """Reads a tidy row of a table without pandas, 200 times as fast. Anything else raises one of `UNTIDY`."""

    UNTIDY = (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError, struct.error)

    def __init__(self, schema: Schema) -> None:
        self._schema, self._zone, self._is_utc = schema, times.zone(schema.timezone), schema.timezone == "UTC"
        read = *schema.columns, *schema.context
        names = [column.name for column in read]
        self._is_bare = set(names) == {f"x{j}" for j in range(len(schema.header))}  # fitted on an array
        self._values = itemgetter(*names, *names[:1] or [""])  # the spare one makes even a single value a tuple
        self._block = np.empty(2 + len(names))  # the time, the clock and the values of the row in hand
        self._pack = struct.Struct(f"{len(self._block)}d").pack_into
        self._codes = [
            (j, {level: code for code, level in enumerate(column.levels)})
            for j, column in enumerate(read)
            if column.levels is not None
        ]
        self._carried = [(name, carried_name(name)) for name in (*schema.by, *schema.ids)]
        self._no_new_ids = set(schema.header)  # names of columns
        self._time_title = carried_name(schema.time or "")
        values, context = np.split(self._block[None, 2:], [len(schema.columns)], axis=1)
        timed = schema.ordered, self._block[:1], self._block[1:2]
        self.row = Rows(values, schema.columns, *timed, holidays=schema.calendar)
        if schema.context:
            self.row.context = Rows(context, schema.context, *timed)

    def read(self, given: object, verdict: Verdict) -> Key:
        """Fill in `row`, and the columns that the verdict carries. Returns the row's group."""
        schema, seconds, clock = self._schema, math.nan, math.nan
        row: Mapping[str, object] = given  # type: ignore[assignment]
        if self._is_bare and not isinstance(row, dict):
            given = given.astype(float).filled(np.nan) if hasattr(given, "filled") else given  # type: ignore[attr-defined]
            row = dict(zip(schema.header, np.ravel(np.asarray(given)).tolist(), strict=True))
        if schema.empty_columns:
            row = {**row, **{name: math.nan for name in schema.empty_columns if row.get(name) is None}}
        *values, _ = self._values(row)
        for j, codes in self._codes:
            values[j] = codes[cells.spelling(values[j])]
        if schema.time is not None:
            verdict[self._time_title], seconds, clock = self._time(row[schema.time])
        for name, title in self._carried:
            if name in row:
                verdict[title] = row[name]
        if not isinstance(row, dict) or not self._no_new_ids.issuperset(row):
            self._carry_new_ids(row, verdict)
        self._pack(self._block.data, 0, seconds, clock, *values)
        return schema.key_of(tuple([cells.spelling(row[name]) for name in schema.by])) if schema.by else ()

    def _carry_new_ids(self, row: Mapping[str, object], verdict: Verdict) -> None:
        for name in row.keys():  # noqa: SIM118 (a series iterates over its values)
            if name not in self._no_new_ids and self._schema.is_new_id(str(name)):
                verdict[carried_name(name)] = row[name]
            elif len(self._no_new_ids) < MAX_NAMES:
                self._no_new_ids.add(name)

    def _time(self, stamp: object) -> tuple[object, float, float]:
        """A time as it is shown, in seconds, and by the local clock."""
        if isinstance(stamp, pd.Timestamp) and self._is_utc and self._schema.offset is None:
            return stamp, (seconds := stamp.value // 1000 / 1e6), seconds
        if isinstance(stamp, str):
            stamp = datetime.fromisoformat(stamp)
        elif isinstance(stamp, int | float) and math.isfinite(stamp):
            if not self._schema.dated:
                return stamp, float(stamp), math.nan
            stamp = datetime.fromtimestamp(stamp / (times.ticks_per_second(stamp) or math.nan), UTC)
        if not isinstance(stamp, datetime):
            raise TypeError
        moment = stamp.to_pydatetime(warn=False) if isinstance(stamp, pd.Timestamp) else stamp
        local = moment.replace(tzinfo=self._zone) if moment.tzinfo is None else moment.astimezone(self._zone)
        if (offset := local.utcoffset()) is None or (
            not self._is_utc and moment.tzinfo is None and offset != local.replace(fold=1).utcoffset()
        ):
            raise ValueError  # daylight saving repeats or skips this time
        clock = (seconds := local.timestamp()) + offset.total_seconds()
        if self._schema.offset and moment.tzinfo and (written := moment.tzinfo.utcoffset(None)):
            clock += float(times.daylight_shift(written.total_seconds(), self._schema.offset))
        if self._schema.calendar is not None:
            clock += self._schema.offset or 0.0
        return stamp, seconds, clock


class Stream:
    """Gives each pushed item the result that `check` would give it. It follows updates of its model."""

    def __init__(self, current: Callable[[], Baselines], params: CheckParams) -> None:
        self._current, self._checker, self._rate, self._count = current, Checker(current(), params), params.rate, 0
        self._bind(self._checker.baselines)

    def push(self, item: object) -> Verdict:
        """Judge the next item.

        A row that is late or dated in the future is judged against the baseline, and is not learnt. A recent row
        that is sent again gets the same verdict.

        Args:
            item: A mapping of column names to values, or the values alone; a text, a vector or a graph.

        Returns:
            The item's row of a result, whose fields are both keys and attributes.

        Examples:
            >>> import amiss, numpy as np
            >>> stream = amiss.fit({"cpu": np.random.default_rng(0).normal(50, 2, 500)}).stream()
            >>> verdict = stream.push({"cpu": 90})
            >>> verdict.amiss, verdict.cause
            (True, 'cpu')
        """
        if (baselines := self._current()) is not self._checker.baselines:
            self._bind(baselines)
        verdict, position, levels = Verdict(row=self._count), (self._count,), self._levels
        items: Items = self._converter.row
        bad_cell = None
        try:
            key = self._converter.read(item, verdict) if self._are_rows else None
        except RowConverter.UNTIDY:
            key = None
        if key is None and (bare := self._read_bare(item)) and (key := self._group_of(bare[1])) is not None:
            items = bare[0]
            verdict.update({carried_name(name): value for name, value in bare[1].items()})
        elif key is None:
            batch, levels = self._read_as_table(item, verdict)
            items, key, bad_cell = batch.items, next(iter(batch.groups), None), batch.bad_cells.get(0)
        self._count += 1
        if key is None or (group := self._groups.get(key) or self._begin(key)) is None:
            if key is not None:
                _refuse(verdict, baselines.schema.by[0], Checker.no_baseline)
            return (
                Verdict(verdict, incident_reason=None, incident_severity=None) if baselines.schema.ordered else verdict
            )

        if isinstance(group, GroupChecker):
            if levels is not None:
                group.expect(1)
            judged = group.judge(items, position, levels)  # type: ignore[arg-type]
            if (findings := judged.findings).blame and findings.rows["mark"][0] == policy.OPENS:
                findings.rows["incident"][0] = self._checker.next_incident()
            pool = self._checker.pool()
            moments = self._pooled(pool, group, judged, items) if pool else []  # type: ignore[arg-type]
            group.conclude(judged)
        else:
            findings = group(items, position)
        blame = findings.blame
        score, p_value, severity, incident, mark, _, shifted, _ = findings.rows.item()
        verdict["amiss"] = mark != policy.FINE
        verdict["cause"], verdict["reason"] = blame[0][:2] if blame else NO_BLAME
        verdict["score"], verdict["p_value"], verdict["alarm"] = score, p_value, p_value <= self._rate
        verdict["shifted"], verdict["incident"] = shifted, incident or None
        if baselines.schema.ordered:
            verdict["incident_reason"] = blame[0].incident_reason if incident else None
            verdict["incident_severity"] = severity if incident else None
            if pool is not None:
                pool.conclude(moments, lambda _: position[0], partial(_carry, verdict))
        if bad_cell is not None:
            verdict.update(amiss=True, alarm=True, score=UNJUDGED_SCORE, p_value=0.0)
            verdict.update(cause=bad_cell.column, reason=bad_cell.reason)
        if not self._are_rows and (texts := baselines.schema.kind.texts(items)) is not None:
            taken_for = baselines.by_key[key].detector.item_columns(items)
            verdict.update({name: column[0] for name, column in taken_for.items()})
            verdict[carried_name(baselines.schema.columns[0].name)] = texts[0]
        if self._has_extra:
            extra = baselines.by_key[key].detector.extra_columns(findings.rows["score"])
            verdict.update({name: column.item() for name, column in extra.items()})
        return verdict

    def _pooled(self, pool: Pool, group: GroupChecker, judged: Judged, row: Rows) -> list[Pooled]:
        _, changes = judged.for_pool()
        if changes is None or not len(changes):
            return []
        new = Moments(row.seconds, row.clock, changes, [group.model.name])
        moments = pool.judge(new, tuple(each.name for each in row.columns), len(self._checker.baselines.groups))
        for moment in moments:
            if moment.found["mark"] == policy.OPENS:
                moment.found["incident"] = self._checker.next_incident()
        return moments

    def _bind(self, baselines: Baselines) -> None:
        self._checker.baselines, schema = baselines, baselines.schema
        self._groups: dict[Key, GroupChecker | GroupScorer] = {}
        self._converter, self._are_rows = RowConverter(schema), schema.kind.content == "series"
        self._are_rows &= not any(column.is_text for column in schema.columns)
        self._read_bare = schema.kind.item_reader(schema)
        self._levels = dedup.level_hashes(schema.columns) if schema.ordered and schema.time else None
        self._has_extra = bool(baselines.groups[0].detector.extra_columns(np.zeros(1)))

    def _group_of(self, carried: dict[str, object]) -> Key | None:
        schema = self._checker.baselines.schema
        if not schema.by:
            return ()
        return (
            schema.key_of(tuple(cells.spelling(carried[name]) for name in schema.by))
            if carried.keys() >= {*schema.by}
            else None
        )

    def _begin(self, key: Key) -> GroupChecker | GroupScorer | None:
        checker = self._checker
        if (model := checker.baselines.by_key.get(key)) is not None:
            is_stream = checker.baselines.schema.ordered
            self._groups[key] = checker.group(key) if is_stream else checker.scorer(key, model, None)
        return self._groups.get(key)

    def _read_as_table(self, item: object, verdict: Verdict) -> tuple[Batch, Floats | None]:
        """The item, and its `level_hashes` if it is a stream's and has a time."""
        schema = self._checker.baselines.schema
        is_table = hasattr(item, "tocsr") or isinstance(item, pd.DataFrame)
        data = item if is_table else [item.to_dict() if isinstance(item, pd.Series) else item]
        batch = schema.apply(*schema.expecting(Source(data)).chunks())
        if len(batch.table) != 1:
            raise AmissError(f"push takes one {schema.noun}, and this has {len(batch.table):,}; give several to check")
        levels = None
        if schema.time is not None and batch.times is not None:
            verdict[carried_name(schema.time)] = batch.times.shown.iloc[0]
            if schema.ordered:
                batch, levels = self._checker.in_time_order(batch), dedup.level_hashes(batch.rows.columns)
        frame, carried = batch.table.frame, (*schema.by, *schema.ids_in(batch.table))
        verdict.update({carried_name(name): frame[name].iloc[0] for name in carried})
        if batch.unreadable:
            _refuse(verdict, UNREADABLE, f"could not be read: {batch.unreadable[0]}")
        return batch, levels


def _carry(verdict: Verdict, moment: Pooled, incident: Incident) -> None:
    """As `Verdicts.carry` does."""
    if verdict["incident"] is None:
        lead = moment.deviations[0]
        verdict.update(amiss=True, cause=lead.part, reason=lead.phrase, shifted=True, incident=incident.number)
        verdict.update(incident_reason=incident.reason, incident_severity=incident.severity)


def _refuse(verdict: Verdict, cause: str, reason: str) -> None:
    verdict.update(amiss=True, cause=cause, reason=reason, score=UNJUDGED_SCORE, p_value=0.0)
    verdict.update(alarm=True, shifted=False, incident=None)
