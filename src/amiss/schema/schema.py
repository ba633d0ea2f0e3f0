"""What each column of the input means. `fit` decides that once, and later input is converted by it or refused."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Literal, Self

import numpy as np
import pandas as pd
from msgspec import convert, field, to_builtins

from amiss.core.formatting import listing, suggestion
from amiss.core.storage.records import Record
from amiss.errors import AmissError
from amiss.io.options import DateOrder, Layers
from amiss.io.source import Source
from amiss.io.table import Table, plain_name
from amiss.io.values import cells, times
from amiss.items.rows import Column
from amiss.schema import kinds
from amiss.schema.batch import Batch, Group, Key, groups_of, key_of
from amiss.series.circumstances import Holidays

Pooling = Literal["cls", "max", "mean", "mean_sqrt_len", "weightedmean", "lasttoken"]

ID_NAME = re.compile(r"(?:^|[\s_.-])(?i:id)$|[a-z\d]I[Dd]$")
ITEM_NAME = re.compile(r"(?i:(?:^|[\s_.-])name|^title|^graph)$|[a-z]Name$")
EMPTY = "empty"  # why nothing is learnt of a column


class EmbeddingModel(Record):
    """What a model file stores of its embedding model. The settings apply where that model's own folder is silent."""

    name: str  # a folder's absolute path, or else the hub name
    pooling: tuple[Pooling, ...]  # empty for a network that gives sentence vectors itself
    max_tokens: int | None  # None for the tokenizer's limit
    fingerprint: tuple[float, ...] = ()  # how the vector of one fixed text began at `fit`; empty if unknown

    def describe(self) -> str:
        pooling = f"{' and '.join(self.pooling)} pooling" if self.pooling else "pooled by its own network"
        if self.max_tokens is None:
            return f"{self.name} ({pooling}, texts cut at the tokenizer's limit, unless its folder says otherwise)"
        return f"{self.name} ({pooling}, texts cut at {self.max_tokens:,} tokens)"

    def is_consistent(self) -> bool:
        return self.max_tokens is None or self.max_tokens > 0


class Schema(Record):
    kind_name: str = field(name="kind")
    columns: tuple[Column, ...] = ()  # the features; none if they came as a bare matrix
    by: tuple[str, ...] = ()
    time: str | None = None
    timezone: str = "UTC"
    ordered: bool = False  # each group's items are a stream
    ids: tuple[str, ...] = ()
    label: str | None = None
    normal_label: str | None = None
    left_out: dict[str, str] = field(default_factory=dict)  # column: why
    header: tuple[str, ...] = ()  # every column of the training table, for input that has no names
    dated: bool | None = None  # whether the times are dates, rather than plain numbers
    date_order: DateOrder | None = None  # how training wrote its dates, if not with the whole year first
    offset: float | None = None  # seconds from UTC with which it wrote them, if it named no zone
    width: int = 0  # of vectors
    embed: EmbeddingModel | None = None  # for text
    decimal: str | None = None  # how training wrote its numbers, for later ones that cannot tell
    exact_groups: bool = False  # `api` and `API` are two groups, as a server keeps them
    context: tuple[Column, ...] = ()  # these explain the features, and are not judged
    calendar: Holidays | None = None
    layers: Layers | None = None  # of a log

    @cached_property
    def kind(self) -> kinds.Kind:
        return kinds.get(self.kind_name)

    @property
    def noun(self) -> str:
        """What one item is called."""
        return self.kind.noun

    @property
    def title(self) -> str:
        """What its user would call the kind."""
        return self.kind_name if self.ordered else self.kind.independent_name or self.kind_name

    @property
    def tells_items(self) -> bool:
        """Whether an item's alarm is news in itself. In a stream of measurements, only an incident is."""
        return not self.ordered or self.kind.tells_items

    @cached_property
    def empty_columns(self) -> list[str]:
        """The features that training left empty. They may be absent, and any value in one is news."""
        return [each.name for each in self.columns if self.left_out.get(each.name) == EMPTY]

    @cached_property
    def outline(self) -> str:
        """As JSON, with enough to read an input again, and none of training's levels. A result's frame carries it."""
        columns = tuple(each.replace(levels=each.levels and ()) for each in self.columns)
        context = tuple(each.replace(levels=each.levels and ()) for each in self.context)
        return json.dumps(to_builtins(self.replace(columns=columns, context=context, embed=None)))

    @classmethod
    def of_result(cls, result: pd.DataFrame) -> Self | None:
        """The outline that a result's frame carries, unless it has been through a file."""
        outline = result.attrs.get("amiss", {}).get("schema")
        return None if outline is None else convert(json.loads(outline), cls)

    def key_of(self, name: Key) -> Key:
        """What identifies the group of this name."""
        return key_of(name, self.exact_groups)

    def expecting(self, source: Source) -> Source:
        """The source with what this schema tells a reader."""
        are_words = self.kind.content in ("lines", "log", "graphs")
        read = *self.columns, *self.context
        verbatim = *self.by, *(column.name for column in read if are_words or not column.is_number)
        columns = *(column.name for column in read), *filter(None, [self.time])
        told = replace(source.options, content=self.kind.content, verbatim=verbatim, columns=columns)
        return replace(source, options=replace(told, fitted_decimal=self.decimal, layers=self.layers))

    def apply(self, table: Table) -> Batch:
        """Convert a table into items, times and groups."""
        table = self.matched(table)
        groups, when = groups_of(table, self.by, self.exact_groups), None
        if self.time is not None and self.time in table.frame:
            series = np.zeros(len(table), np.int64)
            for number, (_, rows) in enumerate(groups.values()):
                series[rows] = number
            read = partial(times.read, groups=series) if self.ordered else times.read_with_gaps
            when = read(table, self.time, times.Style(self.timezone, self.dated, self.date_order, self.offset))
            if self.calendar is not None:  # a holiday begins at the local midnight
                when = when._replace(clock=when.clock + ((when.offset if self.dated is None else self.offset) or 0.0))
        items = self.kind.items(table, self, when)
        if unreadable := self.kind.unreadable(items):
            readable = ((key, name, np.setdiff1d(rows, list(unreadable))) for key, (name, rows) in groups.items())
            groups = {key: Group(name, rows) for key, name, rows in readable if len(rows)}
        return Batch(table, items, when, groups, unreadable)

    def knowing(self, batch: Batch) -> Self:
        """With what a batch of normal data adds: levels of categories, and how its times are written."""
        schema = self.replace(columns=batch.rows.columns) if self.kind.content == "series" else self
        if self.context and batch.rows.context is not None:
            schema = schema.replace(context=batch.rows.context.columns)
        if batch.times is None or self.dated is not None:
            return schema
        read = batch.times
        return schema.replace(dated=not np.isnan(read.clock).all(), date_order=read.date_order, offset=read.offset)

    def matched(self, table: Table) -> Table:
        """The table with its columns under the names that they had in training."""
        if table.graphs is not None and self.kind.content != "graphs":
            raise AmissError(f"{table.name} holds graphs, and the model is of {self.kind_name}; check the path")
        table, features = self.kind.find_columns(table, self)
        if self.time is not None and self.time not in table.frame:
            found = [name for name in table.frame if name not in self.header and self._may_be_the_time(table, name)]
            table = table.renamed({found[0]: self.time}) if len(found) == 1 else table
        needed = [*self.by, *features, *([self.time] if self.time and self.kind.needs_time else [])]
        needed += [column.name for column in self.context]
        absent = [name for name in (*needed, *self.ids, self.label, self.time) if name and name not in table.frame]
        renames = {own: name for name in absent if (own := table.spelling(name)) and own not in needed}
        needed = [name for name in needed if name not in self.empty_columns]
        if missing := [name for name in needed if name in absent and name not in renames.values()]:
            close = suggestion(missing[0], [name for name in table.frame if name not in {*needed, *renames}], "")
            other_file = f"check the path, since the model is of {self.kind_name}"
            way_out = close or (other_file if missing == needed else "add it, or fit again without it")
            others = f" (nor {listing(missing[1:])})" if missing[1:] else ""
            raise AmissError(f"{table.name} has no column {missing[0]!r}{others}, which the model needs; {way_out}")
        return table.renamed(renames)

    def named_by_position(self, table: Table) -> Table:
        """A table without names, as an array is, with those of the training table or of the features."""
        features = [column.name for column in self.columns]
        if table.named or not features or set(table.frame) in (set(self.header), set(features)):
            return table
        for names in (self.header, features):
            if len(names) == table.frame.shape[1]:
                return replace(table, frame=table.frame.set_axis(list(names), axis=1), named=True)
        raise AmissError(
            f"{table.name} has {table.frame.shape[1]} unnamed columns, and the model was fitted on "
            f"{len(self.header)}: {listing(self.header)}; give the same columns, or name them"
        )

    def unknown_columns(self, table: Table) -> list[str]:
        """Those that training did not have."""
        known = set(map(plain_name, self.header)) if table.named else set()
        return [name for name in table.frame if plain_name(name) not in known]

    def ids_in(self, table: Table) -> list[str]:
        """The columns of a matched table that a result carries as ids: training's, and then its own."""
        return [*(name for name in self.ids if name in table.frame), *filter(self.is_new_id, table.frame)]

    def is_new_id(self, name: str) -> bool:
        """Whether training lacked a column that is named as an id. Cells do not count, so all chunks and rows agree."""
        is_named_so = ID_NAME.search(name.strip()) or ITEM_NAME.search(name.strip())
        return bool(is_named_so) and plain_name(name) not in self._known_names

    @cached_property
    def _known_names(self) -> set[str]:
        return set(map(plain_name, (*self.header, *self.by, *self.ids, *(column.name for column in self.columns))))

    def _may_be_the_time(self, table: Table, name: str) -> bool:
        """Whether a column can stand in for the fitted time: its name says so, and it tells a group's rows apart.

        `deployed_at` is a time too, but not the row's own.
        """
        is_named_so = not table.named or times.SURELY_TIME.match(name) or times.PLAIN_TIME.match(name)
        if not (is_named_so and times.is_time(name, table.frame[name])):
            return False
        keys = [name, *filter(None, map(table.spelling, self.by))]
        return not self.ordered or bool(table.frame[keys].apply(cells.hashable).duplicated().mean() < 0.9)

    def describe(self) -> Iterator[str]:
        """The decisions, a line each."""
        if self.ordered:
            yield f"kind: {self.kind_name}, a stream in the order of {self.time or 'its ' + self.noun + 's'}"
        else:
            yield f"kind: {self.title}, each {self.noun} judged alone"
        if self.layers is not None and self.layers.form is not None:
            yield f"each line: {self.layers.describe()}"
        if self.time is not None:
            order = {"dmy": ", day first", "mdy": ", month first", "ymd": ", year first", None: ""}[self.date_order]
            yield f"time: {self.time}, " + (
                "plain numbers" if self.dated is False else f"in the zone {self.timezone}{order}"
            )
        if self.width:
            yield f"dimensions: {self.width:,}"
        measured = [each for each in self.columns if each.is_number and each.name not in self.empty_columns]
        if measured:
            yield f"columns: {listing((f'{c.name} (in {c.unit})' if c.unit else c.name for c in measured), 30)}"
        if self.context:
            yield f"context, which explains the others and never alarms: {listing(c.name for c in self.context)}"
        if self.calendar is not None:
            yield f"calendar: {self.calendar.describe()}"
        if self.empty_columns:
            yield f"always empty, so any value is news: {listing(self.empty_columns, 12)}"
        if categories := [f"{c.name} ({listing(c.levels, 4)})" for c in self.columns if c.levels is not None]:
            yield f"categories: {listing(categories, 12)}"
        if texts := [column.name for column in self.columns if column.is_text]:
            yield f"text: {listing(texts)}"
        if self.embed is not None:
            yield f"embedding model: {self.embed.describe()}"
        if self.ids:
            yield f"ids, carried to the result: {listing(self.ids)}"
        if self.label is not None:
            yield f"label, never a feature: {self.label}"
        if left_out := [f"{name} ({why})" for name, why in self.left_out.items() if name not in self.empty_columns]:
            yield f"left out: {listing(left_out, 12)}"
