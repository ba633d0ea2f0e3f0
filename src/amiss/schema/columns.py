"""What the user's choices, and a column's name and cells, say it is."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from amiss.core.measures import measure_of
from amiss.errors import AmissError
from amiss.io.table import Table
from amiss.io.values import cells, times
from amiss.items.rows import Column
from amiss.schema import kinds, labels
from amiss.schema.calendars import spelling_time
from amiss.schema.kinds import KindName
from amiss.schema.schema import EMPTY, ID_NAME, Schema

MANY_VALUES = 20
MANY_PHRASES = 100
NEARLY_ALL = 0.9
YEARS = 1700, 2100
SERIAL_NAME = re.compile(r"(?i)[\s_.-](no|nr|number)\.?$")


Names = str | Iterable[str] | None


@dataclass(frozen=True)
class ColumnChoices:
    """What the user said about the input. `amiss.fit` describes each."""

    kind: KindName | Literal["table"] | None = None
    by: Names = None
    time: str | None = None
    timezone: str = "UTC"
    ordered: bool | None = None
    columns: Names = None
    ignore: Names = None
    categories: Names = None
    label: str | None = None
    embed: str | None = None
    context: Names = None
    calendar: object = None
    may_be_log: bool = True

    def given(self, method: str | None, options: Mapping[str, object]) -> "ColumnChoices":
        """A table is metrics without an order. A log's lines are texts for whoever asks for what only texts have."""
        if self.kind == "table":
            return replace(self, kind="metrics", ordered=bool(self.ordered))
        return replace(self, may_be_log=method in (None, "templates") and not options and self.embed is None)

    @classmethod
    def taken_from(cls, keywords: dict[str, Any]) -> "ColumnChoices":
        """Remove the choices from among other keywords."""
        return cls(**{each.name: keywords.pop(each.name) for each in fields(cls) if each.name in keywords})


def names(given: Names) -> list[str]:
    if given is None:
        return []
    return [str(name) for name in given] if isinstance(given, Iterable) and not isinstance(given, str) else [str(given)]


class Candidates:
    """A table's columns: those with a role for every kind, and the `free` ones from which a kind chooses."""

    def __init__(self, table: Table, choices: ColumnChoices) -> None:
        self.table, self.choices, frame = table, choices, table.frame
        given = (
            choices.by,
            choices.columns,
            choices.ignore,
            choices.categories,
            choices.time,
            choices.label,
            choices.context,
        )
        self.is_bare_matrix = table.matrix is not None and not any(map(names, given))
        found = (list(dict.fromkeys(map(table.find, names(each)))) if frame.shape[1] else [] for each in given)
        self.by, self.chosen, ignored, self.categories, time, label, self.context = found
        taken = {*self.by, *ignored, *time, *label, *self.context}
        rest = [name for name in frame if name not in taken]
        unclaimed = [name for name in rest if name not in {*self.chosen, *self.categories}]
        stamps = [name for name in unclaimed if table.matrix is None and times.is_time(name, frame[name])]
        stamps.sort(key=lambda name: not times.SURELY_TIME.match(name) and not times.PLAIN_TIME.match(name))
        marks = [name for name in labels.found_in(frame) if name in unclaimed]
        self.time, self.label = next(iter(time + stamps), None), next(iter(label + marks), None)
        rest = [name for name in rest if name not in {*stamps, *marks}]
        spelt = [name for name in spelling_time(frame, rest, self.time is not None) if name in unclaimed]
        self.nested = [name for name in rest if cells.is_nested(frame[name])]
        self._left_out = (
            dict.fromkeys(ignored, "ignored")
            | {name: "another time" for name in stamps if name != self.time}
            | {name: "another label" for name in marks if name != self.label}
            | {name: EMPTY for name in rest if _is_empty(frame[name])}
            | dict.fromkeys(spelt, "it spells out the time")
            | dict.fromkeys(self.nested, "nested")
        )
        self.free = [name for name in rest if name not in self._left_out]
        self.usable = [name for name in self.free if name in self.chosen or not self.chosen]

    @cached_property
    def ids(self) -> list[str]:
        """A bare array has none, unless it may be a table of metrics."""
        kind = self.choices.kind and kinds.get(self.choices.kind)
        unclaimed = [name for name in self.free if name not in {*self.chosen, *self.categories}]
        may_have_ids = self.table.named or not kind or kind.is_stream is None
        return [name for name in unclaimed if may_have_ids and is_id(name, self.table.frame, tuple(self.by))]

    @cached_property
    def numeric(self) -> list[str]:
        others = {*self.ids, *self.categories}
        return [name for name in self.usable if name not in others and cells.is_numeric(self.table.frame[name])]

    @cached_property
    def prose(self) -> list[str]:
        """The columns of phrases; or else the only column of words."""
        frame, others = self.table.frame, {*self.categories, *self.numeric}
        words = [name for name in self.usable if name not in others and not cells.is_numeric(frame[name])]
        prose = [name for name in words if cells.is_free_text(frame[name]) and not is_named_id(name)]
        if not prose and len(words) == 1 and not self.categories and frame[words[0]].dtype.kind != "b":
            return words
        return [name for name in prose if frame[name].count() > len(frame) / 20] or prose  # not what spilt over

    @cached_property
    def carried(self) -> list[str]:
        """The ids, and phrases too various to be the levels of a category."""
        others = [self.table.frame[name] for name in self.prose if name not in {*self.ids, *self.chosen}]
        various = [each for each in others if cells.is_free_text(each) and len(cells.words(each)[1]) > MANY_PHRASES]
        return [*self.ids, *(str(column.name) for column in various)]

    def using(self, features: list[str], ids: list[str], why_not: str) -> Schema:
        """A schema with these features and ids. Every other free column is left out, for that reason."""
        left_out = self._left_out | {name: why_not for name in self.free if name not in ids}
        return Schema(
            "",
            columns=tuple(map(Column, features)),
            by=tuple(self.by),
            time=self.time,
            timezone=self.choices.timezone,
            ids=tuple(name for name in ids if name not in features),
            label=self.label,
            normal_label=None if self.label is None else labels.normal_value(self.table.frame[self.label]),
            left_out={name: why for name, why in left_out.items() if name not in features},
            header=tuple(self.table.frame),
        )

    def using_features(self, features: list[str], ids: list[str], why_not: str) -> Schema:
        """Like `using`, where there must be a feature, and the user may have chosen them."""
        if not features:
            raise AmissError(
                f"{self.table.name} has no column to learn from: each is a time, an id, a label, a group, empty, "
                "nested or ignored; name the ones to use with --columns"
            )
        return self.using(features, ids, "not chosen" if self.chosen else why_not)

    @cached_property
    def texts(self) -> list[str]:
        """The columns of phrases that seldom repeat."""
        frame = self.table.frame
        phrases = [name for name in self.prose if cells.is_free_text(frame[name]) and not is_named_id(name)]
        return [name for name in phrases if len(cells.words(frame[name])[1]) > min(MANY_PHRASES, len(frame) / 2)]


def is_named_id(name: str) -> bool:
    return bool(ID_NAME.search(name.strip()))


def is_id(name: str, frame: pd.DataFrame, by: tuple[str, ...]) -> bool:
    column = frame[name]
    if is_named_id(name) and len(cells.words(column)[1]) > min(MANY_VALUES, NEARLY_ALL * len(column)):
        return True
    are_words = not cells.is_numeric(column)
    if are_words or cells.are_padded_codes(column):
        codes, spellings = cells.words(column)
        present = np.count_nonzero(np.array(spellings, dtype=object)[codes] != "")
        are_distinct = bool(present > max(2, len(column) / 2) and len(spellings) >= NEARLY_ALL * present)
        if are_distinct or are_words:  # padded numbers may still count within each group
            return are_distinct
    values = cells.parse_numbers(column)[0]
    if len(values) < 3 or (values[:100] != np.floor(values[:100])).any() or (values != np.floor(values)).any():
        return False
    steps = np.diff(np.sort(values))  # rows may come in any order
    if SERIAL_NAME.search(name.strip()) and len(values) > MANY_VALUES and np.mean(steps > 0) > NEARLY_ALL:
        return True
    if by and not steps.all():  # it may count within each group
        keys = [pd.Series(cells.levels(frame[group])[0]) for group in by]
        steps = pd.Series(values).sort_values().groupby(keys).diff().dropna().to_numpy()
    step = steps.min() if len(steps) else 0
    return bool(step > 0 and np.mean(steps == step) > NEARLY_ALL and not (steps % step).any())  # rows may be missing


def feature(table: Table, name: str, is_category: bool) -> Column:
    column = table.frame[name]
    if is_category or is_named_id(name) or not cells.is_numeric(column):
        return Column(name, ())
    return Column(name, unit=cells.unit_of(table, name), declared_measure="year" if _holds_years(column) else None)


def _holds_years(column: pd.Series) -> bool:
    """Whether most cells could be years. All that follows is that they are shown without a comma."""
    values = cells.parse_numbers(column.iloc[:: 1 + len(column) // 100]).values
    known = values[np.isfinite(values)]
    is_year = (known % 1 == 0) & (YEARS[0] <= known) & (known <= YEARS[1])
    return bool(is_year.sum() > 0.7 * len(known) and measure_of(str(column.name)) == "number")


def _is_empty(column: pd.Series) -> bool:
    return bool(not (len(column) and pd.notna(column.array[0]) is True) and column.isna().all())
