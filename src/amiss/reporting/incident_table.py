"""The incidents of a result, as a frame."""

import numpy as np
import pandas as pd

from amiss.alerting import outages
from amiss.core.arrays import Floats
from amiss.engine.result import carried_name
from amiss.errors import AmissError
from amiss.io.values import cells, times
from amiss.schema.schema import Schema

NEEDED = {"row", "amiss", "incident", "cause", "reason", "p_value", "shifted"}


def incidents(result: pd.DataFrame) -> pd.DataFrame:
    """One row for each incident of a result.

    Args:
        result: What `check` or `scan` gave, perhaps read back from a file. Results of several checks may be joined.

    Returns:
        In the order of their numbers: `incident`, the group's columns, `start`, `end`, `rows`, `cause`, `reason`,
        `severity`, the smallest `p_value`, `shifted`, `first_row`, `last_row`, and the `outage` that those of several
        groups which begin together share. The reason gives each metric that was far off, at its worst. A higher
        severity is worse, in any group: it adds up how far the incident's rows lay beyond their usual peaks.
        Without a time column, `start` and `end` are rows. Independent items have no incidents.

    Examples:
        >>> import amiss
        >>> normal, today = amiss.samples.metrics()
        >>> table = amiss.incidents(amiss.fit(normal).check(today))
        >>> table[["service", "cause"]].values.tolist()
        [['search', 'cpu_percent'], ['checkout', 'latency_ms'], ['cart', 'memory_mb']]
    """
    if not isinstance(result, pd.DataFrame) or not set(result) >= NEEDED:
        raise AmissError("incidents takes the result of check or scan, with all its columns; give that frame")
    rows = result[result["incident"].notna()].astype({"incident": "int64"}).reset_index(drop=True)
    carried = list(result.columns[result.columns.get_loc("row") + 1 : result.columns.get_loc("amiss")])
    time, by = _roles(result, rows, carried)
    # Overlapping checks hold some rows twice. A log's events may share a time and a p-value, but not a message too.
    rows = rows.drop_duplicates([time, *by, "incident", "p_value", *_message_column(result)])
    each = rows.sort_values(time, kind="stable").groupby("incident")
    table = each[by].first().assign(start=each[time].first(), end=each[time].last(), rows=each.size())
    reason = "incident_reason" if "incident_reason" in rows else "reason"
    table = table.assign(
        cause=each["cause"].agg(lambda causes: causes.value_counts(sort=False).idxmax()),
        reason=each[reason].last(),
        severity=each["incident_severity"].max() if "incident_severity" in rows else np.nan,
        p_value=each["p_value"].min(),
        shifted=each["shifted"].any(),
        first_row=each["row"].first(),
        last_row=each["row"].last(),
    ).reset_index()
    is_of_all = table["reason"].astype(str).str.match(rf"[\d,]+ \w+{outages.TOGETHER}") if by else pd.Series(dtype=bool)
    if is_of_all.any():
        table[by] = table[by].astype(object).mask(is_of_all, outages.EVERY_GROUP)
    return table.assign(outage=_outages(table, result, time, by))


def _message_column(result: pd.DataFrame) -> list[str]:
    """The name of a log's message column, which follows `template`; or no name, for any other kind."""
    names = list(result.columns)
    return names[names.index("template") + 1 :][:1] if "template" in names else []


def _outages(table: pd.DataFrame, result: pd.DataFrame, time: str, by: list[str]) -> pd.Series:
    numbers = pd.Series(pd.NA, table.index, "Int64")
    if by and len(table) > 1 and time != "row" and not cells.is_numeric(table["start"]):

        def seconds(column: pd.Series) -> Floats:
            return np.asarray((pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")).dt.total_seconds())

        own = result[(result[by] == result[by].iloc[0]).all(axis=1)][time][:1000]
        gaps = np.diff(np.unique(seconds(own)))
        gap = outages.gap_for(float(np.median(gaps)) if len(gaps) else 0.0)
        fleet = outages.Fleet(len(result[by].drop_duplicates()), gap, float(np.ptp(seconds(result[time].dropna()))))
        groups = list(table[by].itertuples(index=False))
        starts = np.where(list(map(outages.is_of_all, groups)), np.nan, seconds(table["start"]))
        onsets = list(map(outages.Onset, starts.tolist(), groups, table["severity"].fillna(0)))
        for number, members in enumerate(outages.together(onsets, fleet), 1):
            numbers.iloc[members] = number
    return numbers


def _roles(result: pd.DataFrame, rows: pd.DataFrame, carried: list[str]) -> tuple[str, list[str]]:
    """The time column and the group's. A frame that has lost its `attrs` in a file shows them by its values."""
    if (schema := Schema.of_result(result)) is not None:
        time = carried_name(schema.time or "")
        return time if time in carried else "row", list(map(carried_name, schema.by))
    is_shared = (rows.groupby("incident")[carried].nunique() <= 1).all() & (
        result[carried].nunique() <= len(result) / 2
    )
    by = [name for name in carried if is_shared[name]]
    if carried and times.is_time(carried[0], result[carried[0]]):
        return carried[0], [name for name in by if name != carried[0]]
    return "row", by
