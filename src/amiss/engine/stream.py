"""Check items one at a time, as they arrive."""

import math
import struct
from collections.abc import Callable
from datetime import UTC, datetime
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from amiss.engine.baselines import Baselines
from amiss.engine.dedup import is_from_the_future
from amiss.engine.result import NO_BASELINE, UNJUDGED_SCORE, UNREADABLE, carried_name
from amiss.engine.scorer import Scorer, check_rate
from amiss.io.values import cells, times
from amiss.items.rows import Rows
from amiss.schema.batch import data_of
from amiss.schema.schema import Key, key_of
from amiss.streaming import incidents

NO_ROW = (-math.inf, b"", None)
NO_BLAME = (None, None)


class Verdict(dict[str, Any]):
    """One row of a result. Its fields are both keys and attributes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


class Stream:
    """Gives each pushed item the result that `check` would give it. It follows updates of its model."""

    def __init__(self, current: Callable[[], Baselines], rate: float, frozen: bool) -> None:
        self._current, self._rate, self._frozen = current, check_rate(rate), frozen
        self._judges: dict[Key, Scorer] = {}
        self._last: dict[Key, tuple[float, bytes, Verdict]] = {}  # each stream's last time, values and verdict
        self._last_incidents: dict[Key, int] = {}
        self._count = self._incidents = 0
        self._bind(current())

    def push(self, item: Any) -> Verdict:
        """Judge the next item: a mapping of column names to values, or the values alone.

        A row that is older than the last of its group is judged against the baseline, and is not learnt.
        The last row sent again gets the same verdict.
        """
        if (baselines := self._current()) is not self._baselines:
            self._bind(baselines)
        try:
            items, key, seconds, verdict = self._read_quickly(item)
        except (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError, struct.error):
            items, key, seconds, verdict = self._read_as_table(item)
        verdict["row"] = self._count
        self._count += 1
        if key is None or (judge := self._judges.get(key)) is None:
            return verdict if key is None else Verdict(verdict, **_refusal(baselines.schema.by[0], NO_BASELINE))

        last, values, earlier = self._last.get(key, NO_ROW)
        if seconds == last and judge.track is not None and items.values.tobytes() == values:
            return Verdict(earlier or {}, row=verdict["row"])
        if seconds < last and not is_from_the_future(last, seconds) and judge.track is not None:
            numbers, blame = judge.aside(items)
        else:
            numbers, blame = judge(items)
            if judge.track is not None:
                self._last[key] = seconds, items.values.tobytes(), verdict
        [(score, p_value, shifted, mark, _)] = numbers.tolist()
        if mark == incidents.OPENS:
            self._last_incidents[key] = self._incidents = self._incidents + 1
        verdict["amiss"] = mark != incidents.FINE
        verdict["cause"], verdict["reason"] = blame[0][:2] if blame else NO_BLAME
        verdict["score"], verdict["p_value"], verdict["alarm"] = score, p_value, p_value <= self._rate
        verdict["shifted"] = shifted == 1
        verdict["incident"] = self._last_incidents[key] if mark >= incidents.INSIDE else None
        if baselines.schema.kind == "text":
            verdict[carried_name(self._names[0])] = items.texts[0]
        if self._has_extra:
            verdict.update(
                {name: column.item() for name, column in judge.detector.extra_columns(numbers[:, 0]).items()}
            )
        return verdict

    def _bind(self, baselines: Baselines) -> None:
        self._baselines, schema = baselines, baselines.schema
        tracks = {key: judge.track for key, judge in self._judges.items()}
        self._judges = {
            key: Scorer(detector, self._rate, self._frozen, tracks.get(key))
            for key, detector in baselines.detectors.items()
        }
        self._has_extra = bool(baselines.groups[0].detector.extra_columns(np.zeros(1)))
        self._zone, self._is_utc = times.zone(schema.timezone), schema.timezone == "UTC"
        self._names = names = [column.name for column in schema.columns]
        self._is_bare = names == [f"x{j}" for j in range(len(schema.header))]  # fitted on an array
        self._values: Any = itemgetter(*names, names[0]) if schema.kind in ("metrics", "signal") else None
        self._block = np.empty(2 + len(schema.columns))  # the time, the clock and the values of the row in hand
        self._row = Rows(self._block[None, 2:], schema.columns, schema.ordered, self._block[:1], self._block[1:2])
        self._pack = struct.Struct(f"{len(self._block)}d").pack_into
        self._codes = [
            (j, {level: code for code, level in enumerate(column.levels)})
            for j, column in enumerate(schema.columns)
            if column.levels is not None
        ]
        self._carried = [(name, carried_name(name)) for name in (*schema.by, *schema.ids)]

    def _read_quickly(self, row: Any) -> tuple[Any, Key | None, float, Verdict]:
        """Read a tidy row of a table without pandas. Anything else raises, and is read as a table."""
        schema, verdict = self._baselines.schema, Verdict(row=0)
        if self._is_bare and not isinstance(row, dict):
            row = dict(zip(self._names, np.ravel(row).tolist(), strict=True))
        *values, _ = self._values(row)  # the spare one makes even a single value a tuple
        for j, codes in self._codes:
            values[j] = codes[cells.spelling(values[j])]
        seconds = clock = math.nan
        if schema.time is not None:
            verdict[carried_name(schema.time)], seconds, clock = self._time(row[schema.time])
        for name, title in self._carried:
            if name in row:
                verdict[title] = row[name]
        key = key_of(tuple([cells.spelling(row[name]) for name in schema.by])) if schema.by else ()
        self._pack(self._block.data, 0, seconds, clock, *values)
        return self._row, key, seconds, verdict

    def _time(self, stamp: Any) -> tuple[Any, float, float]:
        """A time as it is shown, in seconds, and by the local clock."""
        if isinstance(stamp, pd.Timestamp) and self._is_utc:
            return stamp, (seconds := stamp.value // 1000 / 1e6), seconds
        if isinstance(stamp, str):
            stamp = datetime.fromisoformat(stamp)
        elif isinstance(stamp, int | float) and math.isfinite(stamp):
            if not self._baselines.schema.dated:
                return stamp, float(stamp), math.nan
            stamp = datetime.fromtimestamp(stamp / times.ticks_per_second(stamp), UTC)  # type: ignore[operator]
        moment = stamp.to_pydatetime(warn=False) if isinstance(stamp, pd.Timestamp) else stamp
        local = moment.replace(tzinfo=self._zone) if moment.tzinfo is None else moment.astimezone(self._zone)
        seconds = local.timestamp()
        return stamp, seconds, seconds + local.utcoffset().total_seconds()

    def _read_as_table(self, item: Any) -> tuple[Any, Key | None, float, Verdict]:
        schema = self._baselines.schema
        data = data_of(
            item if hasattr(item, "tocsr") else [item.to_dict() if isinstance(item, pd.Series) else item], schema
        )
        frame, verdict, seconds = data.table.frame, Verdict(row=0), math.nan
        if schema.time is not None and data.times is not None:
            verdict[carried_name(schema.time)], seconds = data.times.shown.iloc[0], data.times.seconds.item()
        verdict.update({title: frame[name].iloc[0] for name, title in self._carried if name in frame})
        if data.unreadable:
            verdict.update(_refusal(UNREADABLE, f"could not be read: {data.unreadable[0]}"))
        return data.items, next(iter(data.groups), None), seconds, verdict


def _refusal(cause: str, reason: str) -> dict[str, Any]:
    blame = {"amiss": True, "cause": cause, "reason": reason}
    return blame | {"score": UNJUDGED_SCORE, "p_value": 0.0, "alarm": True, "shifted": False, "incident": None}
