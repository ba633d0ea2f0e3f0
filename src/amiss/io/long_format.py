"""Pivot the long form, `time, service, metric, value`, to one row for each time and service."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from amiss.core import limits
from amiss.core.arrays import Bools, Ints
from amiss.errors import AmissError, log
from amiss.io.options import ReadOptions
from amiss.io.table import Table, expected_names, plain_name
from amiss.io.values import cells, dates, times, units

METRIC_NAMES = ("metric", "metric_name", "__name__", "_field", "variable", "measurement", "sensor", "tag", "name")
VALUE_NAMES = ("value", "_value", "metric_value")
SAME_MOMENT = 0.25  # of the step between a series' stamps


def widened(table: Table, options: ReadOptions) -> Table:
    """The table with a column for each metric, or as it is if it is not in long form."""
    frame, asked = table.frame, expected_names(options)
    metric, value = table.first_of(METRIC_NAMES), table.first_of(VALUE_NAMES)
    if metric is None or value is None or asked & {plain_name(metric), plain_name(value)}:
        return table
    others = [name for name in frame if name not in (metric, value)]
    time = next((name for name in others if times.is_time(name, frame[name])), None)
    if time is None or cells.is_numeric(frame[metric]) or not cells.is_numeric(frame[value]):
        return table
    columns, names = cells.levels(frame[metric])
    labels = [name for name in others if plain_name(name) in cells.LABEL_NAMES]
    unit_columns = list(filter(None, map(table.spelling, ("unit", "units"))))
    spare = {time, *labels, *unit_columns}
    tags = [
        name
        for name in others
        if name not in spare
        and (plain_name(name) in asked or cells.hashable(frame[name]).nunique() <= len(frame) / len(names))
    ]
    own = [name for name in tags if plain_name(name) not in asked and _is_own_tag(frame[name], columns)]
    if own:
        columns, names = _with_tags(columns, names, frame[own], asked)
    limits.check(len(names), limits.METRICS, f"{table.name} has {{}} metrics", "export fewer")
    shared = [name for name in tags if name not in own]
    if taken := set(names) & {time, *shared, *labels}:
        raise AmissError(f"{table.name} has a metric and a column named {taken.pop()!r}; rename one")

    rows = _rows(table, time, shared, columns, present := frame[value].notna().to_numpy())
    wide = table.take(np.unique(rows, return_index=True)[1], anew=True)
    grid = np.full((len(names), len(wide)), np.nan, dtype=float if cells.holds_numbers(frame[value]) else object)
    grid[columns[present], rows[present]] = frame[value][present].to_numpy(grid.dtype)
    symbols = _symbols(frame[unit_columns[0]]) if unit_columns else table.units.get(value)
    own_units = (
        {} if symbols is None else _units_by_metric(symbols[present], names, columns[present], rows[present], len(wide))
    )
    marks = {name: frame[name].groupby(rows).max() for name in labels}
    log.info(f"{table.name} is in long form: each {metric} becomes a column.")
    metrics = pd.DataFrame({name or "(empty)": row for name, row in zip(names, grid, strict=True)} | marks)
    keys = [name for name in others if name in (time, *shared)]
    return replace(wide, frame=pd.concat([wide.frame[keys], metrics], axis=1), index=None, units=own_units)


def _symbols(labels: pd.Series) -> pd.Categorical:
    """A column named `unit` may also say which machine it was, so only what is surely a unit counts."""
    codes, spellings = cells.words(labels)
    symbols = [units.of_label(word) if units.is_label(word) else "" for word in spellings]
    return pd.Categorical(symbols)[codes]


def _units_by_metric(
    symbols: pd.Categorical, names: tuple[str, ...], columns: Ints, rows: Ints, count: int
) -> dict[str, pd.Categorical]:
    """The unit of each cell in the wide table, for the metrics that have any."""
    symbols = symbols if "" in symbols.categories else symbols.add_categories("")
    grid = np.full((len(names), count), blank := symbols.categories.get_loc(""), symbols.codes.dtype)
    grid[columns, rows] = symbols.codes
    return {
        name: pd.Categorical.from_codes(codes, symbols.categories)
        for name, codes in zip(names, grid, strict=True)
        if (codes != blank).any()
    }


def _is_own_tag(tag: pd.Series, columns: Ints) -> bool:
    """Whether a tag tells of the metric rather than the row: some metric lacks it, or each has its one value."""
    codes, levels = cells.levels(tag)
    is_lacking = pd.Series(np.array(levels)[codes] == "").groupby(columns).all().any()
    return len(levels) > 1 and bool(is_lacking or pd.Series(codes).groupby(columns).nunique().max() == 1)


def _with_tags(
    columns: Ints, names: tuple[str, ...], tags: pd.DataFrame, asked: set[str]
) -> tuple[Ints, tuple[str, ...]]:
    """A metric that its own tags split gives several, such as `cpu{mode=idle}` and `cpu{mode=user}`."""
    codes = _combined_codes([columns, *(cells.levels(tags[tag])[0] for tag in tags)])
    firsts = np.unique(codes, return_index=True)[1]
    counts, titles = np.bincount(columns[firsts]), []
    for row in firsts:
        pairs = sorted(f"{tag}={word}" for tag in tags if (word := cells.spelling(tags[tag].iloc[row])))
        name = names[columns[row]]
        full = f"{name}{{{','.join(pairs)}}}"
        titles.append(full if pairs and (counts[columns[row]] > 1 or plain_name(full) in asked) else name)
    return cells.levels(pd.Series(np.array(titles, dtype=object)[codes]))


def _rows(table: Table, time: str, tags: list[str], columns: Ints, present: Bools) -> Ints:
    """Each value's row in the wide table. A second value for one stamp gives another row."""
    groups = _combined_codes([np.zeros(len(table), np.int64), *(cells.levels(table.frame[tag])[0] for tag in tags)])
    moments = _combined_codes([groups, cells.levels(table.frame[time])[0]])
    if (moments.max() + 1) * (columns.max() + 1) > len(table):  # some rows would have gaps
        moments = _near_moments(table, time, groups, columns, moments)
    count = pd.Series(present).groupby([moments, columns]).cumsum().to_numpy()
    return _combined_codes([moments, count.clip(min=1)])


def _near_moments(table: Table, time: str, groups: Ints, columns: Ints, exact: Ints) -> Ints:
    """Metrics are scraped one after another, so stamps that are close beside the usual step are one moment."""
    if (when := _times(table, time, groups)) is None:
        return exact
    order = np.lexsort((when.seconds, groups))
    seconds, groups, columns = when.seconds[order], groups[order], columns[order]
    steps = pd.Series(seconds).groupby([groups, columns]).diff()
    step = steps.where(steps > 0).groupby(columns).median().min()
    reach = SAME_MOMENT * step if step > 0 else 0.0 if np.isnan(when.clock[0]) else 1.0
    moments, opened, count = np.empty(len(table), np.int64), (-1, 0.0), 0
    for row, group, second in zip(order.tolist(), groups.tolist(), seconds.tolist(), strict=True):
        if (group, second - reach) > opened:
            opened, count = (group, second), count + 1
        moments[row] = count
    return moments


def _times(table: Table, time: str, groups: Ints) -> times.Times | None:
    """To tell which stamps are close, any order of dates will do. The model reads them again, and names a fault."""
    for order in (None, *dates.FIRST_PART):
        with suppress(AmissError):
            return times.read(table, time, times.Style("UTC", date_order=order), groups)
    return None


def _combined_codes(codes: list[Ints]) -> Ints:
    """One code for each combination, in order of first appearance."""
    return np.asarray(pd.Series(codes[0]).groupby(codes, sort=False).ngroup())
