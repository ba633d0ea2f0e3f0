"""The kind `log`: an item is an event, which a line and those that continue it make, or a record with a message."""

from typing import ClassVar

import numpy as np

from amiss._utils.arrays import Objects
from amiss.base import Items
from amiss.drift.traits import Points, Traits
from amiss.errors import AmissError
from amiss.io.table import Table, plain_name
from amiss.io.values import cells
from amiss.io.values.times import Times
from amiss.items import levels
from amiss.kinds import Kind
from amiss.logs.events import MESSAGES, Events
from amiss.schema import labels
from amiss.schema.columns import Candidates
from amiss.schema.schema import EMPTY, Schema
from amiss.text.kind import KIND as TEXT

OTHER_FIELD = "not chosen"


class LogKind(Kind):
    name = "log"
    noun = "event"
    methods: ClassVar = {"templates": "amiss.logs.templates:Templates"}
    is_stream = None
    alarms_by_chance = False
    has_templates = True
    content = "log"
    detail = "amiss.reporting.charts.logs:event_detail"
    overview = "amiss.reporting.charts.logs:sections"
    plot = "amiss.reporting.charts.plots:counts"

    def recognises(self, columns: Candidates) -> bool:
        """Records with a message, and two of these: a level, a time, digits in most messages. Readers know lines."""
        frame = columns.table.frame
        if not columns.choices.may_be_log or (message := _message_of(columns.usable)) is None:
            return False
        if cells.is_numeric(frame[message]):
            return False
        sample, level = cells.texts(frame[message][:: 1 + len(frame) // 200]), _level_of(columns.table)
        has_digits = bool(np.mean([any(map(str.isdigit, each)) for each in sample]) > 0.5)
        written = [] if level is None else cells.words(frame[level])[1]
        if any(each.lower() in levels.SEVERITIES or each in levels.BY_NUMBER for each in written):
            return has_digits or columns.time is not None
        return bool(columns.time and has_digits and cells.is_free_text(frame[message]) and len(columns.numeric) <= 3)

    def choose_columns(self, columns: Candidates) -> Schema:
        """The message is the one feature. Every other field that is not left out is judged too, even a later one."""
        if len(columns.free) == 1 == len(columns.usable):
            return columns.using(columns.usable, [], OTHER_FIELD)
        if (message := _message_of(columns.usable) or next(iter(columns.prose or columns.usable), None)) is None:
            raise AmissError(f"{columns.table.name} has no column for the log's message; name it with --columns")
        schema = columns.using([message], columns.ids, OTHER_FIELD)
        judged = {*columns.usable, _level_of(columns.table)}
        left_out = {name: why for name, why in schema.left_out.items() if name not in judged and why != EMPTY}
        return schema.replace(left_out=left_out | {name: OTHER_FIELD for name in schema.ids if name not in judged})

    def find_columns(self, table: Table, schema: Schema) -> tuple[Table, list[str]]:
        return TEXT.find_columns(table, schema)

    def items(self, table: Table, schema: Schema, times: Times | None) -> Events:
        frame, message, level = table.frame, schema.columns[0].name, _level_of(table)
        others = {message, level, schema.time, schema.label, *schema.by, *schema.left_out, *labels.found_in(frame)}
        names = [name for name in frame if name not in others and not cells.is_nested(frame[name])]
        if OTHER_FIELD in schema.left_out.values():  # the user chose the fields
            names = [name for name in names if name in schema.header]
        seconds, clock = (times.seconds, times.clock) if times else np.full((2, len(table)), np.nan)
        written = None if level is None or level in schema.left_out else _spelt(table, level)
        fields = {name: _spelt(table, name) for name in names}
        return Events.of(cells.texts(frame[message]), written, fields, schema.ordered, seconds, clock)

    def traits(self, items: Items) -> Traits:
        return Traits.of(Points.of_texts(self.texts(items)))

    def texts(self, items: Items) -> Objects:
        assert isinstance(items, Events)
        return items.messages


def _message_of(names: list[str]) -> str | None:
    return next((name for wanted in MESSAGES for name in names if plain_name(name) == wanted), None)


def _level_of(table: Table) -> str | None:
    return next((name for name in table.frame if plain_name(name) in levels.NAMES), None)


def _spelt(table: Table, name: str) -> Objects:
    codes, spellings = cells.words(table.frame[name])
    return np.array([each.encode(errors="replace").decode() for each in spellings], dtype=object)[codes]


KIND = LogKind()
