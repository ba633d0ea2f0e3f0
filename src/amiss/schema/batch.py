"""Read later input by a model's decisions: match its columns, build its items and find its groups."""

from dataclasses import replace
from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd

from amiss._utils import limits
from amiss._utils.arrays import Bools, Ints
from amiss._utils.formatting import counted, listing, suggestion
from amiss.errors import AmissError, log
from amiss.io import reading
from amiss.io.options import FormOptions, Hints, Source
from amiss.io.table import Table, plain_name
from amiss.io.values import cells, times
from amiss.items.graphs import GraphBatch
from amiss.schema import items
from amiss.schema.infer import ColumnChoices, decide
from amiss.schema.repeats import distinct_rows
from amiss.schema.schema import Key, Schema, key_of


class Group(NamedTuple):
    name: Key  # as the user spelt it
    rows: Ints  # oldest first in a stream


class Batch(NamedTuple):
    """Input as a model sees it."""

    table: Table
    items: Any
    times: times.Times | None
    groups: dict[Key, Group]  # of the items that could be read
    unreadable: dict[int, str]  # row: why

    def unreadable_places(self) -> str:
        """Name the records that could not be read."""
        lines, word = (self.table.positions(), "row") if self.table.lines is None else (self.table.lines, "line")
        places = listing((lines[row] for row in self.unreadable), 50)
        count = len(self.unreadable)
        return f"{counted(count, 'record')} of {self.table.name}, at {word}{'s' * (count > 1)} {places}"


def data_of(source: Any, schema: Schema) -> Batch:
    table = table_of(source, schema)
    codes, parts = (np.zeros(len(table), dtype=np.int64), [cells.levels(table.frame[name]) for name in schema.by])
    for part, levels in parts:
        codes = pd.factorize(codes * len(levels) + part, sort=True)[0]
    limits.check(
        int(codes.max()) + 1, limits.GROUPS, f"{table.name} has {{}} groups", "group by a column with fewer values"
    )
    style = times.Style(schema.timezone, schema.dated, schema.date_order)
    when = times.read(table, schema.time, style, codes) if schema.time and schema.time in table.frame else None
    found = items.BUILDERS[schema.kind](table, schema, when)
    problems = getattr(found, "problems", None)
    readable = np.ones(len(table), dtype=bool) if problems is None else pd.isna(problems)
    unreadable = {row: str(found.problems[row]) for row in np.flatnonzero(~readable).tolist()}
    return Batch(table, found, when, _groups(codes, parts, when if schema.ordered else None, readable), unreadable)


def learnable(table: Table, schema: Schema) -> Batch:
    """Like `data_of`, but a reading that overlapping exports both hold counts once."""
    data = data_of(table, schema)
    if not schema.ordered or data.times is None:
        return data
    groups = {key: Group(name, distinct_rows(data.items, rows)) for key, (name, rows) in data.groups.items()}
    return data._replace(groups=groups)


def hints_of(schema: Schema) -> Hints:
    features = [column.name for column in schema.columns]
    words = [column.name for column in schema.columns if column.levels is not None or schema.kind in ("text", "graphs")]
    return Hints(schema.kind, (*schema.by, *words), (*features, *filter(None, [schema.time])), schema.decimal)


def table_of(source: Any, schema: Schema) -> Table:
    """Read input, and give its columns the names that they had in training."""
    table, features = reading.read(source, hints_of(schema)), [column.name for column in schema.columns]
    if table.graphs is not None and schema.kind != "graphs":
        raise AmissError(f"{table.name} holds graphs, and the model is of {schema.kind}; check the path")
    if table.graphs is not None or (schema.kind == "vectors" and table.matrix is not None):
        features = []
    elif schema.kind in ("text", "graphs"):
        features = features or [items.SMILES]
        table = _with_text_named(table, features[0], schema)
    elif not table.named and features and set(table.frame) not in (set(schema.header), set(features)):
        table = _named_by_position(table, schema.header, features)
    if schema.time is not None and schema.time not in table.frame:
        others = [name for name in table.frame if name not in schema.header]
        if len(found := [name for name in others if _may_be_the_time(table, name, schema)]) == 1:
            table = table.renamed({found[0]: schema.time})
    carried = [*schema.ids, *filter(None, [schema.label, schema.time])]
    needs_time = schema.time is not None and schema.kind == "metrics"
    return _matched(table, [*schema.by, *features, *filter(None, [schema.time] * needs_time)], carried, schema.kind)


def _may_be_the_time(table: Table, name: str, schema: Schema) -> bool:
    """Whether a column can stand in for the fitted time: its name says so, and it tells a group's rows apart.

    `deployed_at` is a time too, but not the row's own.
    """
    is_named_so = not table.named or times.SURELY_TIME.match(name) or times.PLAIN_TIME.match(name)
    if not (is_named_so and times.is_time(name, table.frame[name])):
        return False
    keys = [name, *filter(None, map(table.spelling, schema.by))]
    return not schema.ordered or bool(table.frame[keys].duplicated().mean() < 0.9)


def _matched(table: Table, needed: list[str], optional: list[str], kind: str) -> Table:
    """Rename columns that differ from the fitted names in case or spacing alone."""
    absent = [name for name in (*needed, *optional) if name not in table.frame]
    renames = {found: name for name in absent if (found := table.spelling(name)) and found not in needed}
    if missing := [name for name in needed if name in absent and name not in renames.values()]:
        spare = [name for name in table.frame if name not in needed and name not in renames]
        close = suggestion(missing[0], spare)
        way_out = close if close.endswith("?") else "add it, or fit again without it"
        if missing == needed and way_out != close:
            way_out = f"check the path, since the model is of {kind}"
        others = f" (nor {listing(missing[1:])})" if missing[1:] else ""
        raise AmissError(f"{table.name} has no column {missing[0]!r}{others}, which the model needs; {way_out}")
    return table.renamed(renames)


def _named_by_position(table: Table, header: tuple[str, ...], features: list[str]) -> Table:
    for names in (header, features):
        if len(names) == table.frame.shape[1]:
            return replace(table, frame=table.frame.set_axis(list(names), axis=1), named=True)
    raise AmissError(
        f"{table.name} has {table.frame.shape[1]} unnamed columns, and the model was fitted on "
        f"{len(header)}: {listing(header)}; give the same columns, or name them"
    )


def _with_text_named(table: Table, name: str, schema: Schema) -> Table:
    """Texts and SMILES may come as bare lines at one time and as a table at another."""
    if table.named and table.spelling(name):
        return table
    known = set(map(plain_name, schema.header)) if table.named else set()
    unknown = [column for column in table.frame if plain_name(column) not in known]
    spare = [column for column in unknown if not cells.holds_numbers(table.frame[column])]
    if schema.kind == "graphs":
        found = spare if len(spare) == 1 else [each for each in spare if "smiles" in plain_name(each)]
    elif not table.named and len(unknown) == 1:
        found = spare
    else:
        found = [each for each in spare if _may_be_text(each, table.frame[each], len(unknown) == 1)]
    return table.renamed({found[0]: name}) if len(found) == 1 else table


def _may_be_text(name: str, column: pd.Series, is_alone: bool) -> bool:
    """Times and amounts are never the text. Among other new columns, it must hold phrases."""
    if times.is_time(name, column) or times.is_meant_as_time(name, column) or cells.is_numeric(column):
        return False
    return cells.is_free_text(column) or (is_alone and not cells.is_nested(column))


def _groups(codes: Ints, parts: list[tuple[Ints, Key]], when: times.Times | None, readable: Bools) -> dict[Key, Group]:
    order = np.argsort(codes, kind="stable")
    order = order[readable[order]]
    groups = {}
    for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1) if len(order) else ():
        if when is not None:
            seconds = when.seconds[rows]
            rows = rows[::-1] if seconds[0] > seconds[-1] else rows  # newest first: so are repeated stamps
            rows = rows[np.argsort(when.seconds[rows], kind="stable")]
        name = tuple(levels[part[rows[0]]] for part, levels in parts)
        groups[key_of(name)] = Group(name, rows)
    return groups


def read_graphs(source: Any, **form: Unpack[FormOptions]) -> GraphBatch:
    """Read a TU folder or zip, SMILES, SDF, GraphML, a table of edges, networkx graphs or RDKit molecules.

    A record that cannot be read keeps its place, as an empty graph with its reason in `problems`.
    `labels` holds the graphs' classes: the source's own, a label column, or a table's one two-valued column.
    """
    table = reading.read(Source.of(source, form), Hints("graphs"))
    data = data_of(table, schema := decide(table, ColumnChoices("graphs")))
    if data.unreadable:
        log.warning(f"Could not read {data.unreadable_places()}.")
    two_valued = [name for name in schema.left_out if table.frame[name].nunique() == 2]
    label = schema.label or (two_valued[0] if len(two_valued) == 1 else None)
    batch: GraphBatch = data.items
    return batch if label is None or batch.labels is not None else replace(batch, labels=table.frame[label].to_numpy())
