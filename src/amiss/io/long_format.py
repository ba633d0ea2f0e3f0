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
SAME_MOMENT = 0.25  # stamps within this share of a series' usual step belong to one row


def widened(table: Table, options: ReadOptions) -> Table:
    """Give the table a column for each metric, or return it as it is if it is not in long form."""
    frame = table.frame
    requested = expected_names(options)
    metric = table.first_of(METRIC_NAMES)
    value = table.first_of(VALUE_NAMES)
    if metric is None or value is None or requested & {plain_name(metric), plain_name(value)}:
        return table
    others = [name for name in frame if name not in (metric, value)]
    time = next((name for name in others if times.is_time(name, frame[name])), None)
    if time is None or cells.is_numeric(frame[metric]) or not cells.is_numeric(frame[value]):
        return table

    columns, names = cells.levels(frame[metric])
    labels = [name for name in others if plain_name(name) in cells.LABEL_NAMES]
    unit_columns = list(filter(None, map(table.spelling, ("unit", "units"))))
    candidates = [name for name in others if name not in {time, *labels, *unit_columns}]
    metric_tags, row_tags = _tags(frame, candidates, columns, len(names), requested)
    if metric_tags:
        columns, names = _with_tags(columns, names, frame[metric_tags], requested)
    limits.check(len(names), limits.METRICS, f"{table.name} has {{}} metrics", "export fewer")
    clashes = set(names) & {time, *row_tags, *labels}
    if clashes:
        raise AmissError(f"{table.name} has a metric and a column named {clashes.pop()!r}; rename one")

    present = frame[value].notna().to_numpy()
    rows = _rows(table, time, row_tags, columns, present)
    _, first_rows = np.unique(rows, return_index=True)
    wide = table.take(first_rows, anew=True)
    grid = np.full((len(names), len(wide)), np.nan, dtype=float if cells.holds_numbers(frame[value]) else object)
    grid[columns[present], rows[present]] = frame[value][present].to_numpy(grid.dtype)
    metrics = {name or "(empty)": series for name, series in zip(names, grid, strict=True)}
    marks = {name: frame[name].groupby(rows).max() for name in labels}
    keys = [name for name in others if name in (time, *row_tags)]
    wide_frame = pd.concat([wide.frame[keys], pd.DataFrame(metrics | marks)], axis=1)

    symbols = _symbols(frame[unit_columns[0]]) if unit_columns else table.units.get(value)
    wide_units = {}
    if symbols is not None:
        wide_units = _units_by_metric(symbols[present], names, columns[present], rows[present], len(wide))
    log.info(f"{table.name} is in long form: each {metric} becomes a column.")
    return replace(wide, frame=wide_frame, index=None, units=wide_units)


def _tags(
    frame: pd.DataFrame, candidates: list[str], columns: Ints, metric_count: int, requested: set[str]
) -> tuple[list[str], list[str]]:
    """Find the tags that split a metric, such as `mode`, and those that split the rows, such as `host`.

    `columns` is each row's metric. A candidate with more values than the wide table could have rows is no tag.
    """
    metric_tags = []
    row_tags = []
    for name in candidates:
        if plain_name(name) in requested:
            row_tags.append(name)
        elif cells.hashable(frame[name]).nunique() > len(frame) / metric_count:
            continue
        elif _is_metric_tag(frame[name], columns):
            metric_tags.append(name)
        else:
            row_tags.append(name)
    return metric_tags, row_tags


def _symbols(labels: pd.Series) -> pd.Categorical:
    """Read a column of units. One named `unit` may also say which machine it was, so only sure units count."""
    codes, spellings = cells.words(labels)
    symbols = [units.of_label(word) if units.is_label(word) else "" for word in spellings]
    return pd.Categorical(symbols)[codes]


def _units_by_metric(
    symbols: pd.Categorical, names: tuple[str, ...], columns: Ints, rows: Ints, count: int
) -> dict[str, pd.Categorical]:
    """Give the unit of each cell in a wide table of `count` rows, for the metrics that have any."""
    if "" not in symbols.categories:
        symbols = symbols.add_categories("")
    blank = symbols.categories.get_loc("")
    grid = np.full((len(names), count), blank, symbols.codes.dtype)
    grid[columns, rows] = symbols.codes
    return {
        name: pd.Categorical.from_codes(codes, symbols.categories)
        for name, codes in zip(names, grid, strict=True)
        if (codes != blank).any()
    }


def _is_metric_tag(tag: pd.Series, columns: Ints) -> bool:
    """Tell whether a tag describes the metric rather than the row: some metric lacks it, or each has just one value."""
    codes, levels = cells.levels(tag)
    if len(levels) <= 1:
        return False
    is_blank = pd.Series(np.array(levels)[codes] == "")
    if is_blank.groupby(columns).all().any():
        return True
    return bool(pd.Series(codes).groupby(columns).nunique().max() == 1)


def _with_tags(
    columns: Ints, names: tuple[str, ...], tags: pd.DataFrame, requested: set[str]
) -> tuple[Ints, tuple[str, ...]]:
    """Split metrics by their tags, as into `cpu{mode=idle}` and `cpu{mode=user}`. Returns new `columns` and `names`."""
    series = _combined_codes([columns, *(cells.levels(tags[tag])[0] for tag in tags)])
    _, first_rows = np.unique(series, return_index=True)
    series_per_metric = np.bincount(columns[first_rows])
    titles = []
    for row in first_rows:
        words = {tag: cells.spelling(tags[tag].iloc[row]) for tag in tags}
        pairs = sorted(f"{tag}={word}" for tag, word in words.items() if word)
        name = names[columns[row]]
        full_name = name + "{" + ",".join(pairs) + "}"
        needs_tags = series_per_metric[columns[row]] > 1 or plain_name(full_name) in requested
        titles.append(full_name if pairs and needs_tags else name)
    return cells.levels(pd.Series(np.array(titles, dtype=object)[series]))


def _rows(table: Table, time: str, tags: list[str], columns: Ints, present: Bools) -> Ints:
    """Find each value's row in the wide table. A second value of a metric at one time starts another row."""
    tag_codes = [cells.levels(table.frame[tag])[0] for tag in tags]
    groups = _combined_codes([np.zeros(len(table), np.int64), *tag_codes])
    moments = _combined_codes([groups, cells.levels(table.frame[time])[0]])
    would_have_gaps = (moments.max() + 1) * (columns.max() + 1) > len(table)
    if would_have_gaps:
        moments = _near_moments(table, time, groups, columns, moments)
    occurrence = pd.Series(present).groupby([moments, columns]).cumsum().to_numpy()
    return _combined_codes([moments, occurrence.clip(min=1)])


def _near_moments(table: Table, time: str, groups: Ints, columns: Ints, exact: Ints) -> Ints:
    """Give one code to stamps that lie close together, since metrics are scraped one after another.

    If the times cannot be read, the codes stay the `exact` ones.
    """
    stamps = _times(table, time, groups)
    if stamps is None:
        return exact
    order = np.lexsort((stamps.seconds, groups))
    seconds = stamps.seconds[order]
    groups = groups[order]
    columns = columns[order]
    steps = pd.Series(seconds).groupby([groups, columns]).diff()
    shortest_step = steps.where(steps > 0).groupby(columns).median().min()
    if shortest_step > 0:
        reach = SAME_MOMENT * shortest_step
    elif np.isnan(stamps.clock[0]):  # plain numbers, whose scale is unknown
        reach = 0.0
    else:
        reach = 1.0  # second, for a single scrape

    moments = np.empty(len(table), np.int64)
    moment = 0
    moment_start = (-1, 0.0)  # its group, and its first stamp
    for row, group, second in zip(order.tolist(), groups.tolist(), seconds.tolist(), strict=True):
        if (group, second - reach) > moment_start:
            moment_start = (group, second)
            moment += 1
        moments[row] = moment
    return moments


def _times(table: Table, time: str, groups: Ints) -> times.Times | None:
    """Read the times in any date order that works, which is enough to tell which are close; or return None.

    They are read again when the table is converted, and a fault is reported then.
    """
    for order in (None, *dates.FIRST_PART):
        with suppress(AmissError):
            return times.read(table, time, times.Style("UTC", date_order=order), groups)
    return None


def _combined_codes(codes: list[Ints]) -> Ints:
    """Give each combination of codes one code, in order of first appearance."""
    return np.asarray(pd.Series(codes[0]).groupby(codes, sort=False).ngroup())
