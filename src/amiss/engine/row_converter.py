"""Convert one tidy row without pandas, for `Stream.push`."""

import math
import struct
from collections.abc import Mapping
from datetime import UTC, datetime
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from amiss.engine.result import carried_name
from amiss.io.values import cells, times
from amiss.items.rows import Rows
from amiss.schema.batch import Key
from amiss.schema.schema import Schema

MAX_PLAIN_NAMES = 10_000  # that are remembered as no ids, so that rows with ever new columns do not fill the memory


class RowConverter:
    """Reads a tidy row as `Schema.apply` would, 200 times as fast. Any other row raises one of `UNTIDY`.

    Each row is written over the last, into the one buffer of which `row` is a view.
    """

    UNTIDY = (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError, struct.error)

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._zone = times.zone(schema.timezone)
        self._is_utc = schema.timezone == "UTC"
        self._time_title = carried_name(schema.time or "")
        self._carried = [(name, carried_name(name)) for name in (*schema.by, *schema.ids)]
        self._plain_names = set(schema.header)  # of columns that are known not to be new ids

        columns = (*schema.columns, *schema.context)
        names = [column.name for column in columns]
        self._was_fitted_on_array = set(names) == {f"x{j}" for j in range(len(schema.header))}
        spare_name = names[0] if names else ""  # with it, `itemgetter` gives a tuple even for a single column
        self._get_values = itemgetter(*names, spare_name)
        self._level_codes = [
            (j, {level: code for code, level in enumerate(column.levels)})
            for j, column in enumerate(columns)
            if column.levels is not None
        ]

        self._buffer = np.empty(2 + len(names))  # the row's seconds, its local clock, and then its values
        self._pack = struct.Struct(f"{len(self._buffer)}d").pack_into
        seconds = self._buffer[:1]
        clock = self._buffer[1:2]
        values, context = np.split(self._buffer[None, 2:], [len(schema.columns)], axis=1)
        self.row = Rows(values, schema.columns, schema.ordered, seconds, clock, holidays=schema.calendar)
        if schema.context:
            self.row.context = Rows(context, schema.context, schema.ordered, seconds, clock)

    def read(self, item: Any, verdict: dict[str, Any]) -> Key:
        """Write the item into `row`, and copy its time, group and ids into the verdict. Returns its group's key."""
        schema = self._schema
        row: Mapping[str, object] = item
        if self._was_fitted_on_array and not isinstance(item, dict):
            if hasattr(item, "filled"):  # a masked array
                item = item.astype(float).filled(np.nan)
            row = dict(zip(schema.header, np.ravel(np.asarray(item)).tolist(), strict=True))
        if schema.empty_columns:
            row = {**row, **{name: math.nan for name in schema.empty_columns if row.get(name) is None}}

        *values, _spare = self._get_values(row)
        for j, codes in self._level_codes:
            values[j] = codes[cells.spelling(values[j])]
        seconds = clock = math.nan
        if schema.time is not None:
            verdict[self._time_title], seconds, clock = self._read_time(row[schema.time])
        for name, title in self._carried:
            if name in row:
                verdict[title] = row[name]
        if not isinstance(row, dict) or not self._plain_names.issuperset(row):
            self._carry_new_ids(row, verdict)
        self._pack(self._buffer.data, 0, seconds, clock, *values)
        if not schema.by:
            return ()
        return schema.key_of(tuple([cells.spelling(row[name]) for name in schema.by]))

    def _carry_new_ids(self, row: Mapping[str, object], verdict: dict[str, Any]) -> None:
        """Copy into the verdict the id columns that training did not have."""
        for name in row.keys():  # noqa: SIM118 (a series iterates over its values)
            if name not in self._plain_names and self._schema.is_new_id(str(name)):
                verdict[carried_name(name)] = row[name]
            elif len(self._plain_names) < MAX_PLAIN_NAMES:
                self._plain_names.add(name)

    def _read_time(self, stamp: object) -> tuple[object, float, float]:
        """Return a time as the verdict shows it, in seconds since 1970, and in seconds by the local clock."""
        schema = self._schema
        if isinstance(stamp, pd.Timestamp) and self._is_utc and schema.offset is None:
            seconds = stamp.value // 1000 / 1e6  # from nanoseconds, cut to whole microseconds
            return stamp, seconds, seconds
        if isinstance(stamp, str):
            stamp = datetime.fromisoformat(stamp)
        elif isinstance(stamp, int | float) and math.isfinite(stamp):
            if not schema.dated:
                return stamp, float(stamp), math.nan
            stamp = datetime.fromtimestamp(stamp / (times.ticks_per_second(stamp) or math.nan), UTC)
        if not isinstance(stamp, datetime):
            raise TypeError

        moment = stamp.to_pydatetime(warn=False) if isinstance(stamp, pd.Timestamp) else stamp
        is_naive = moment.tzinfo is None
        local = moment.replace(tzinfo=self._zone) if is_naive else moment.astimezone(self._zone)
        offset = local.utcoffset()
        if offset is None or (is_naive and not self._is_utc and offset != local.replace(fold=1).utcoffset()):
            raise ValueError  # daylight saving repeats or skips this time
        seconds = local.timestamp()
        clock = seconds + offset.total_seconds()
        if schema.offset and moment.tzinfo:
            written_offset = moment.tzinfo.utcoffset(None)
            if written_offset:
                clock += float(times.daylight_shift(written_offset.total_seconds(), schema.offset))
        if schema.calendar is not None:
            clock += schema.offset or 0.0
        return stamp, seconds, clock
