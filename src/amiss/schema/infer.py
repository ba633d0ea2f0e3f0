"""Decide what the normal data means, where the user has not said."""

from dataclasses import replace

import pandas as pd

from amiss.errors import AmissError
from amiss.io.source import Source
from amiss.io.table import Table
from amiss.io.values import times
from amiss.schema import kinds
from amiss.schema.calendars import holidays_of
from amiss.schema.columns import Candidates, ColumnChoices, feature, names
from amiss.schema.groups import series_names
from amiss.schema.repeats import without_repeats
from amiss.schema.schema import Schema
from amiss.schema.series import is_series


def expecting(source: Source, choices: ColumnChoices) -> Source:
    """The source with what the user's choices tell a reader."""
    content = None if choices.kind is None else kinds.get(choices.kind).content
    options = replace(
        source.options,
        content=content,
        may_be_log=choices.may_be_log,
        verbatim=(*names(choices.by), *names(choices.categories)),
        columns=tuple(names(choices.columns)),
    )
    return replace(source, options=options)


def read_and_infer(source: Source, choices: ColumnChoices) -> tuple[Table, Schema]:
    """The whole table and its schema, for work that needs all the rows at once."""
    [table] = expecting(source.whole("this needs all its rows at once"), choices).chunks()
    return table, infer(table, choices)


def infer(table: Table, choices: ColumnChoices) -> Schema:
    """The schema of a table, or of a survey of a larger input."""
    columns, schema = roles_of(without_repeats(table), choices)
    may_be_series = schema.kind.content == "series"
    if choices.by is None and may_be_series and schema.time is not None and schema.ordered:
        # Several series that run side by side must not pass for one stream.
        by = series_names(columns.table, schema.time, columns.unclaimed(columns.free))
        if by:
            columns, schema = roles_of(columns.table, replace(choices, by=by, time=schema.time))
    if choices.ordered is None and schema.kind.is_stream is None and may_be_series and schema.time is not None:
        ordered = is_series(columns.table, schema.time, schema.by, columns.numeric, bool(columns.ids))
        schema = schema.replace(ordered=ordered)
    schema = schema.kind.fit_columns(columns, schema)
    _refuse_unmet_choices(table, choices, schema)
    schema = _with_circumstances(columns, schema)
    if schema.time is not None and schema.timezone == "UTC":
        schema = schema.replace(timezone=_named_zone(table.frame[schema.time]) or "UTC")
    return schema.replace(decimal=table.decimal, exact_groups=table.is_exact)


def _named_zone(column: pd.Series) -> str | None:
    """The zone that a column of times carries, such as "Europe/Berlin". A fixed offset has no name."""
    zone = getattr(column.dtype, "tz", None)
    return getattr(zone, "key", None)


def _refuse_unmet_choices(table: Table, choices: ColumnChoices, schema: Schema) -> None:
    """Raise if the user asked for something that this kind of data cannot give."""
    if table.graphs is not None and schema.kind.content != "graphs":
        raise AmissError(f"{table.name} holds graphs, not {schema.kind_name}; drop --kind")
    if choices.embed is not None and schema.embed is None:
        raise AmissError(f"an embedding model is for text, and {table.name} holds {schema.kind_name}; drop --embed")
    if choices.ordered is False and schema.ordered:
        raise AmissError(f"the {schema.noun}s of a {schema.kind_name} always have an order; drop --no-ordered")
    if choices.ordered and not schema.ordered:
        raise AmissError(f"each {schema.noun} is judged alone, so their order means nothing; drop --ordered")


def _with_circumstances(columns: Candidates, schema: Schema) -> Schema:
    """The schema with the context and the calendar that the user has named."""
    table = columns.table
    calendar = columns.choices.calendar
    if (columns.context or calendar is not None) and not schema.kind.takes_circumstances:
        raise AmissError(f"context and calendar are for metrics, and {table.name} holds {schema.kind_name}; drop them")
    for name in set(columns.context) & {*schema.by, schema.time, schema.label}:
        raise AmissError(f"{name!r} is a group, the time or the label, and cannot be context too; drop it from one")
    flags = [name for name in columns.context if table.frame[name].nunique() == 1]  # a blank there means "no"
    context = tuple(feature(table, name, name in (*columns.categories, *flags)) for name in columns.context)
    if calendar is None:
        return schema.replace(context=context)
    if not schema.ordered or schema.time is None:
        raise AmissError(f"a calendar needs a series with dates, and {table.name} is none; name --time, or drop it")
    return schema.replace(context=context, calendar=holidays_of(calendar, schema.timezone))


def roles_of(table: Table, choices: ColumnChoices) -> tuple[Candidates, Schema]:
    """The kind, and each column's role. This looks for no groups, and checks no feature's cells."""
    times.zone(choices.timezone)
    columns = Candidates(table, choices)
    kind = _kind_of(columns)
    if not table.frame.shape[1] and (kind.content != "table" or not columns.is_bare_matrix):
        raise AmissError("a sparse matrix is read as vectors, and has no named columns; make it a frame first")
    # A column that is named as the time must be read as one or refused, and never pass for a category or an id.
    if columns.time is None and kind.is_stream is not False:
        unclaimed = columns.unclaimed(columns.free)
        time = next((name for name in unclaimed if times.is_meant_as_time(name, table.frame[name])), None)
        if time:
            return roles_of(table, replace(choices, time=time))
    schema = kind.choose_columns(columns)
    if kind.is_stream is not None:
        ordered = kind.is_stream
    elif choices.ordered is not None:
        ordered = bool(choices.ordered)
    else:
        ordered = schema.time is not None
    return columns, schema.replace(kind_name=kind.name, ordered=ordered)


def _kind_of(columns: Candidates) -> kinds.Kind:
    """The kind that the user or the file's format names; or else the first that recognises the columns."""
    name = columns.choices.kind or columns.table.kind
    if name:
        return kinds.get(name)
    return next(kind for kind in map(kinds.get, kinds.NAMES) if kind.recognises(columns))
