"""Decide what each column of the normal data means, where the user has not said."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from amiss import kinds
from amiss.errors import AmissError
from amiss.io import cells, times
from amiss.io.table import Table
from amiss.model import labels
from amiss.model.schema import Schema, find_column, plain_name
from amiss.rows import Column

Names = str | Iterable[str] | None

MANY_VALUES = 20
NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Choices:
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


def names(given: Names) -> list[str]:
    if given is None:
        return []
    return (
        [str(name) for name in given]
        if isinstance(given, Iterable) and not isinstance(given, str)
        else [str(given)]
    )


def decide(table: Table, choices: Choices) -> Schema:
    frame = table.frame
    by, chosen, ignored, categories, given_time, given_label = (
        list(dict.fromkeys(find_column(table, name) for name in names(given)))
        for given in (
            choices.by,
            choices.columns,
            choices.ignore,
            choices.categories,
            choices.time,
            choices.label,
        )
    )
    times.zone(choices.timezone)
    kinds.check_kind(kind := choices.kind or "metrics")
    left_out = dict.fromkeys(ignored, "ignored")
    free = [name for name in frame if name not in {*by, *ignored, *given_time, *given_label}]
    unclaimed = [name for name in free if name not in {*chosen, *categories}]

    stamps = [name for name in unclaimed if times.is_time(name, frame[name])]
    stamps.sort(key=lambda name: not times.SURELY_TIME.match(name) and not times.PLAIN_TIME.match(name))
    marks = [name for name in labels.found_in(frame) if name in unclaimed]
    time, label = next(iter(given_time + stamps), None), next(iter(given_label + marks), None)
    left_out |= {name: "another time" for name in stamps if name != time}
    left_out |= {name: "another label" for name in marks if name != label}
    ids = [name for name in unclaimed if name not in {*stamps, *marks} and _is_id(name, frame, by)]

    features = []
    for name in free:
        if name in {*stamps, *marks, *ids}:
            continue
        if chosen and name not in chosen:
            left_out[name] = "not chosen"
        elif _is_empty(frame[name]):
            left_out[name] = "empty"
        else:
            features.append(_feature(table, name, name in categories))
    if not features:
        raise AmissError(
            f"{table.name} has no column to learn from: each is a time, an id, a label, a group, empty or "
            "ignored; name the ones to use with --columns"
        )
    return Schema(
        kind=kind,
        columns=tuple(features),
        by=tuple(by),
        time=time,
        timezone=choices.timezone,
        ordered=time is not None if choices.ordered is None else bool(choices.ordered),
        ids=tuple(ids),
        label=label,
        normal_label=None if label is None else labels.normal_value(frame[label]),
        left_out=left_out,
        header=tuple(frame),
    )


def _is_empty(column: pd.Series) -> bool:
    return bool(column.isna().all())


def _is_numeric(column: pd.Series) -> bool:
    """Whether most cells that hold anything hold a number. A stray word does not make a category."""
    if column.dtype.kind == "b" or isinstance(column.dtype, pd.CategoricalDtype):
        return False
    values, stray = cells.parse_numbers(column)
    return bool(np.count_nonzero(~np.isnan(values)) > stray.sum())


def _is_named_id(name: str) -> bool:
    return plain_name(name) == "id" or plain_name(name).endswith("_id")


def _is_id(name: str, frame: pd.DataFrame, by: list[str]) -> bool:
    column = frame[name]
    if _is_named_id(name) and len(cells.words(column)[1]) > min(MANY_VALUES, NEARLY_ALL * len(column)):
        return True
    if not _is_numeric(column):
        codes, spellings = cells.words(column)
        present = np.count_nonzero(np.array(spellings, dtype=object)[codes] != "")
        return bool(present > 2 and len(spellings) >= NEARLY_ALL * present)
    values = cells.parse_numbers(column)[0]
    if (
        len(values) < 3
        or (values[:100] != np.floor(values[:100])).any()
        or (values != np.floor(values)).any()
    ):
        return False
    steps = np.diff(np.sort(values))  # rows may come in any order
    if by and not steps.all():  # it may count within each group
        keys = [cells.levels(frame[group])[0] for group in by]
        steps = (
            pd.Series(values)
            .sort_values()
            .groupby([pd.Series(key) for key in keys])
            .diff()
            .dropna()
            .to_numpy()
        )
    return bool(len(steps) and steps[0] > 0 and (steps == steps[0]).all())


def _feature(table: Table, name: str, is_category: bool) -> Column:
    column = table.frame[name]
    if is_category or _is_named_id(name) or not _is_numeric(column):
        return Column(name, ())
    if (stray := cells.parse_numbers(column)[1]).any():
        problem = (
            "is not a number, unlike most there; correct it, or name the column in --ignore or --categories"
        )
        raise table.refuse(name, stray, problem)
    return Column(name)
