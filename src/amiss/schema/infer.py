"""Decide what the normal data means, where the user has not said."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from amiss import kinds
from amiss._utils import limits
from amiss._utils.formatting import listing
from amiss.errors import AmissError, log
from amiss.io.table import Table, plain_name
from amiss.io.values import cells, times
from amiss.items.rows import Column
from amiss.schema import labels
from amiss.schema.columns import feature, has_unit_rows, is_id, is_message, is_named_id, is_unbounded_text, varies
from amiss.schema.groups import series_names
from amiss.schema.repeats import without_repeats
from amiss.schema.schema import Schema
from amiss.text import embedding

Names = str | Iterable[str] | None

UNUSABLE = ("ignored", "another time", "another label", "empty", "nested")
LOG_NUMBERS = 3  # beside a message, such as a status and a duration: more make a table of metrics
EMBEDDING_WIDTH = 16  # lists this long are the item, whatever numbers stand beside them


@dataclass(frozen=True)
class ColumnChoices:
    """What the user said about the input. See `amiss.fit`."""

    kind: str | None = None
    by: Names = None
    time: str | None = None
    timezone: str = "UTC"
    ordered: bool | None = None
    columns: Names = None
    ignore: Names = None
    categories: Names = None
    label: str | None = None
    embed: str | None = None


def names(given: Names) -> list[str]:
    if given is None:
        return []
    return [str(name) for name in given] if isinstance(given, Iterable) and not isinstance(given, str) else [str(given)]


def decide(table: Table, choices: ColumnChoices) -> Schema:
    schema = layout_of(table := without_repeats(table), choices)
    if by := _missed_groups(table, schema, choices):
        schema = layout_of(table, replace(choices, by=by))
    schema = _with_columns_checked(table, schema, choices)
    _warn_of_unused_text(table, schema, choices)
    if table.graphs is not None and schema.kind != "graphs":
        raise AmissError(f"{table.name} holds graphs, not {schema.kind}; drop --kind")
    if choices.embed is not None and schema.kind != "text":
        raise AmissError(f"an embedding model is for text, and {table.name} holds {schema.kind}; drop --embed")
    if choices.ordered is False and schema.ordered:
        raise AmissError("the samples of a signal always have an order; drop --no-ordered")
    if choices.ordered and not schema.ordered:
        raise AmissError(f"each {schema.noun} is judged alone, so their order means nothing; drop --ordered")
    embed = None if choices.embed is None else embedding.resolve(str(choices.embed))
    return schema.replace(embed=embed, decimal=table.decimal)


def layout_of(table: Table, choices: ColumnChoices) -> Schema:
    """The kind, and each column's role. It looks for no groups, and checks no feature's cells."""
    times.zone(choices.timezone)
    if choices.kind is not None:
        kinds.check_kind(choices.kind)
    schema = _layout(table, choices)
    time = _missed_time(table, schema, choices)
    return schema if time is None else _layout(table, replace(choices, time=time))


def _layout(table: Table, choices: ColumnChoices) -> Schema:
    if _is_bare_vectors(table, choices):
        width = table.matrix.shape[1]
        return Schema("vectors", (), (), None, choices.timezone, False, (), None, None, {}, (), width=width)
    schema, candidates = _roles(table, choices)
    if (choices.kind or table.kind) == "graphs" or (
        choices.kind is None and _smiles_column(table, candidates, choices)
    ):
        return _with_graphs(table, schema, candidates, choices)
    if lists := _vector_column(table, schema, candidates, choices):
        return _with_vectors(table, schema, candidates, lists)
    return _with_features(table, schema, candidates, choices)


def _with_columns_checked(table: Table, schema: Schema, choices: ColumnChoices) -> Schema:
    """Only once the groups are known: until then, a column that names them passes for a category."""
    if schema.kind not in ("metrics", "signal"):
        return schema
    if schema.kind == "signal":
        return schema.replace(
            columns=tuple(each.replace(unit=cells.unit_of(table, each.name)) for each in schema.columns)
        )
    categories = set(map(table.find, names(choices.categories)))
    return schema.replace(columns=tuple(feature(table, each.name, each.name in categories) for each in schema.columns))


def _missed_time(table: Table, schema: Schema, choices: ColumnChoices) -> str | None:
    """A column that is named as the time must be read as one or refused, and never pass for a category or an id."""
    if schema.time is not None or schema.kind not in ("metrics", "signal"):
        return None
    claimed = set(map(table.find, names(choices.columns) + names(choices.categories)))
    found = [name for name in (*schema.ids, *(c.name for c in schema.columns)) if name not in claimed]
    return next((name for name in found if times.is_meant_as_time(name, table.frame[name])), None)


def _missed_groups(table: Table, schema: Schema, choices: ColumnChoices) -> tuple[str, ...]:
    """Several series that run side by side must not pass for one stream."""
    if choices.by is not None or schema.time is None or not schema.ordered:
        return ()
    claimed = {schema.time, schema.label, *map(table.find, names(choices.columns) + names(choices.categories))}
    free = [name for name in table.frame if name not in claimed and schema.left_out.get(name) not in UNUSABLE]
    return series_names(table, schema.time, free)


def _warn_of_unused_text(table: Table, schema: Schema, choices: ColumnChoices) -> None:
    if schema.kind == "metrics" and not names(choices.columns):
        for name in schema.ids:
            if cells.is_free_text(table.frame[name]) and not is_named_id(name):
                log.warning(
                    f"The text in {name!r} is not judged. To judge it in place of the metrics, give --columns {name}."
                )


def _is_bare_vectors(table: Table, choices: ColumnChoices) -> bool:
    """Whether the input is a matrix whose every column is a dimension."""
    if table.matrix is None:
        return False
    picks_columns = any(map(names, (choices.by, choices.time, choices.columns, choices.ignore, choices.label)))
    if not table.frame.shape[1] and (picks_columns or choices.kind not in (None, "vectors")):
        raise AmissError("a sparse matrix is read as vectors, and has no named columns; make it a frame first")
    if picks_columns or choices.kind is not None:
        return choices.kind == "vectors" and not picks_columns
    return not table.frame.shape[1] or (not choices.ordered and has_unit_rows(table.matrix))


def _roles(table: Table, choices: ColumnChoices) -> tuple[Schema, list[str]]:
    """Find the groups, the time and the label. Returns a schema without features, and the columns left."""
    frame = table.frame
    by, chosen, ignored, categories, given_time, given_label = (
        list(dict.fromkeys(map(table.find, names(given))))
        for given in (choices.by, choices.columns, choices.ignore, choices.categories, choices.time, choices.label)
    )
    free = [name for name in frame if name not in {*by, *ignored, *given_time, *given_label}]
    unclaimed = [name for name in free if name not in {*chosen, *categories}]
    stamps = [name for name in unclaimed if table.matrix is None and times.is_time(name, frame[name])]
    stamps.sort(key=lambda name: not times.SURELY_TIME.match(name) and not times.PLAIN_TIME.match(name))
    marks = [name for name in labels.found_in(frame) if name in unclaimed]
    time, label = next(iter(given_time + stamps), None), next(iter(given_label + marks), None)
    left_out = dict.fromkeys(ignored, "ignored")
    left_out |= {name: "another time" for name in stamps if name != time}
    left_out |= {name: "another label" for name in marks if name != label}
    rest = [name for name in free if name not in {*stamps, *marks}]
    left_out |= {name: "empty" for name in rest if frame[name].isna().all()}
    left_out |= {name: "nested" for name in rest if cells.is_nested(frame[name])}
    normal = None if label is None else labels.normal_value(frame[label])
    schema = Schema("metrics", (), tuple(by), time, choices.timezone, False, (), label, normal, left_out, tuple(frame))
    return schema, [name for name in rest if name not in left_out]


def _smiles_column(table: Table, candidates: list[str], choices: ColumnChoices) -> str | None:
    chosen = list(map(table.find, names(choices.columns)))
    found = [name for name in chosen or candidates if {"smiles", "cxsmiles"} & {*re.split(r"[\W_]", plain_name(name))}]
    return next(iter(found), None)


def _with_graphs(table: Table, schema: Schema, candidates: list[str], choices: ColumnChoices) -> Schema:
    """The graphs came whole, or one column holds their SMILES. The others can only be ids."""
    used = []
    if table.graphs is None:
        used = (
            [*filter(None, [_smiles_column(table, candidates, choices)])]
            or list(map(table.find, names(choices.columns)))
            or candidates
        )
        if len(used) != 1 or cells.holds_numbers(table.frame[used[0]]):
            raise AmissError(
                f"{table.name} has no column named smiles, nor graph, source and target; name the SMILES with --columns"
            )
    others = [name for name in candidates if name not in used]
    ids = [
        name
        for name in others
        if plain_name(name) in ("graph", "name") or (name != "class" and is_id(name, table.frame, ()))
    ]
    left_out = schema.left_out | {name: "not a graph" for name in others if name not in ids}
    return schema.replace(kind="graphs", columns=tuple(map(Column, used)), ids=tuple(ids), left_out=left_out)


def _vector_column(table: Table, schema: Schema, candidates: list[str], choices: ColumnChoices) -> str | None:
    """The column of numeric lists that holds the items, if there is one."""
    frame, chosen = table.frame, set(map(table.find, names(choices.columns)))
    nested = [name for name, why in schema.left_out.items() if why == "nested" and (name in chosen or not chosen)]
    if not nested or choices.kind not in (None, "vectors"):
        return None
    is_told = chosen or choices.kind
    has_rivals = not is_told and any(
        (cells.is_numeric(frame[name]) and not is_id(name, frame, schema.by)) or cells.is_free_text(frame[name])
        for name in candidates
    )
    found = [name for name in nested if cells.vector_width(frame[name]) >= (EMBEDDING_WIDTH if has_rivals else 2)]
    if len(found) > 1:
        raise AmissError(f"{table.name} has several columns of vectors ({listing(found)}); name one with --columns")
    return next(iter(found), None)


def _with_vectors(table: Table, schema: Schema, candidates: list[str], lists: str) -> Schema:
    ids = tuple(name for name in candidates if is_id(name, table.frame, schema.by))
    left_out = {name: why for name, why in schema.left_out.items() if name != lists}
    left_out |= {name: "not the vector" for name in candidates if name not in ids}
    width = cells.vector_width(table.frame[lists])
    return schema.replace(kind="vectors", columns=(Column(lists),), ids=ids, left_out=left_out, width=width)


def _with_features(table: Table, schema: Schema, candidates: list[str], choices: ColumnChoices) -> Schema:
    """Settle the kind, and sort the columns that are left into features, ids and the rest."""
    frame = table.frame
    chosen, categories = (
        {table.find(name) for name in names(given)} for given in (choices.columns, choices.categories)
    )
    ids = [name for name in candidates if name not in chosen | categories and is_id(name, frame, schema.by)]
    ids = ids if table.named or choices.kind in (None, "metrics") else []  # a bare array is all numbers
    usable = [name for name in candidates if name in chosen or not chosen]
    numeric = [name for name in usable if name not in {*ids, *categories} and cells.is_numeric(frame[name])]
    words = [name for name in usable if name not in {*categories, *numeric} and not cells.is_numeric(frame[name])]
    prose = [name for name in words if cells.is_free_text(frame[name]) and not is_named_id(name)]
    prose = [name for name in prose if frame[name].count() > len(frame) / 20] or prose  # not what spilt over
    if not prose and len(words) == 1 and not categories and frame[words[0]].dtype.kind != "b":
        prose = words

    kind = (
        choices.kind
        or table.kind
        or _kind_of(table, numeric, prose, [name for name in usable if name not in ids], choices)
    )
    if kind == "text":
        used = [name for name in prose if is_message(name, frame[name])] or prose or usable
        if len(used) != 1:
            raise AmissError(
                f"{table.name} has several columns that may hold the text ({listing(used)}); name one with --columns"
            )
    else:
        ids += [name for name in prose if name not in {*ids, *chosen} and is_unbounded_text(frame[name])]
        used = [name for name in usable if name not in ids] if kind == "metrics" else numeric
    if not used:
        raise AmissError(
            f"{table.name} has no column to learn from: each is a time, an id, a label, a group, empty, nested or "
            "ignored; name the ones to use with --columns"
        )
    if kind != "vectors":
        limits.check(
            len(used),
            limits.METRICS,
            f"{table.name} has {{}} columns",
            "choose some with --columns, or give --kind vectors",
        )
    why = "not chosen" if chosen else "not the text" if kind == "text" else "not numbers"
    is_stream = schema.time is not None if choices.ordered is None else bool(choices.ordered)
    return schema.replace(
        kind=kind,
        columns=tuple(map(Column, used)),
        ordered=kind == "signal" or (kind == "metrics" and is_stream),
        ids=tuple(name for name in ids if name not in used),
        left_out=schema.left_out | {name: why for name in candidates if name not in {*used, *ids}},
        width=len(used) if kind == "vectors" else 0,
    )


def _kind_of(table: Table, numeric: list[str], prose: list[str], features: list[str], choices: ColumnChoices) -> str:
    has_phrases = any(cells.is_free_text(table.frame[name]) for name in prose)
    is_log = len(numeric) <= LOG_NUMBERS and any(is_message(name, table.frame[name]) for name in prose)
    if is_log and not names(choices.columns):
        return "text"
    if prose and not any(not has_phrases or varies(table.frame[name]) for name in numeric):
        return "text"
    if len(numeric) > 1 and numeric == features and not choices.ordered:
        for part in (table.frame[:200], table.frame):
            if not has_unit_rows(np.column_stack([cells.parse_numbers(part[name])[0] for name in numeric])):
                return "metrics"
        return "vectors"
    return "metrics"
