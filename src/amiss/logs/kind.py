"""The kind `log`: an item is an event, which a line and those that continue it make, or a record with a message."""

import numpy as np

from amiss.core.arrays import Objects
from amiss.detector import Items
from amiss.drift.traits import Points, Traits
from amiss.errors import AmissError
from amiss.io.logs.envelopes import HOST
from amiss.io.logs.events import PRIORITY
from amiss.io.logs.records import MESSAGES
from amiss.io.options import Layers
from amiss.io.table import Table, plain_name
from amiss.io.values import cells
from amiss.io.values.times import Times
from amiss.items import levels
from amiss.logs import fields
from amiss.logs.events import Events
from amiss.logs.fields import NOT_CHOSEN
from amiss.logs.pushing import LineReader
from amiss.schema.columns import Candidates
from amiss.schema.kinds import Kind
from amiss.schema.schema import EMPTY, Schema
from amiss.text.kind import TextKind


class LogKind(Kind):
    name = "log"
    noun = "event"
    is_stream = None
    alarms_by_chance = False
    tells_items = True
    has_series = False
    content = "log"

    def recognises(self, columns: Candidates) -> bool:
        """Records with a message, and two of these: a level, a time, digits in most messages. Readers know lines."""
        frame = columns.table.frame
        if not columns.choices.may_be_log or (message := _message_of(columns.usable)) is None:
            return False
        if cells.is_numeric(frame[message]):
            return False
        sample = cells.texts(frame[message][:: 1 + len(frame) // 200])
        has_digits = bool(np.mean([any(map(str.isdigit, each)) for each in sample]) > 0.5)
        written = (
            (each, name) for name in fields.level_fields(frame, levels.NAMES) for each in cells.words(frame[name])[1]
        )
        if any(levels.is_level(each, name) for each, name in written):
            return has_digits or columns.time is not None
        return bool(columns.time and has_digits and cells.is_free_text(frame[message]) and len(columns.numeric) <= 3)

    def choose_columns(self, columns: Candidates) -> Schema:
        """The message is the one feature. Every other field that is not left out is judged too, even a later one."""
        if len(columns.free) == 1 == len(columns.usable):
            return columns.using(columns.usable, [], NOT_CHOSEN)
        form = columns.table.layers and columns.table.layers.form
        peeled = [name for name in columns.usable if form and name == (form.message or "text")]
        if (
            message := next(iter(peeled), None)
            or _message_of(columns.usable)
            or next(iter(columns.prose or columns.usable), None)
        ) is None:
            raise AmissError(f"{columns.table.name} has no column for the log's message; name it with --columns")
        schema = columns.using([message], columns.ids, NOT_CHOSEN)
        judged = {*columns.usable, *fields.level_fields(columns.table.frame)}
        left_out = {name: why for name, why in schema.left_out.items() if name not in judged and why != EMPTY}
        return schema.replace(left_out=left_out | {name: NOT_CHOSEN for name in schema.ids if name not in judged})

    def find_columns(self, table: Table, schema: Schema) -> tuple[Table, list[str]]:
        return TextKind().find_columns(table, schema)

    def fit_columns(self, columns: Candidates, schema: Schema) -> Schema:
        layers = columns.table.layers or Layers()
        names = [name for name in fields.level_fields(schema.header) if not _holds_levels(columns.table, name)]
        if names:  # such as `s`, or a `priority` of something else
            layers = layers.replace(
                level_names=tuple(each for each in (*levels.NAMES, PRIORITY) if each not in map(plain_name, names))
            )
        left_out = {HOST: "any may write"} if layers.envelopes and HOST in columns.usable and not columns.chosen else {}
        return schema.replace(layers=layers, left_out=schema.left_out | left_out)

    def items(self, table: Table, schema: Schema, times: Times | None) -> Events:
        frame = table.frame
        roles = fields.roles_of([name for name in frame if not cells.is_nested(frame[name])], schema)
        spelt = {name: _spelt(table, name) for name in (*roles.levels, *roles.judged)}
        seconds, clock = (times.seconds, times.clock) if times else np.full((2, len(table)), np.nan)
        return fields.events_of(
            cells.texts(frame[schema.columns[0].name]).tolist(), spelt, roles, seconds, clock, schema
        )

    def item_reader(self, schema: Schema) -> LineReader:
        return LineReader(schema)

    def traits(self, items: Items) -> Traits:
        return Traits.of(Points.of_texts(self.texts(items)))

    def texts(self, items: Items) -> Objects:
        assert isinstance(items, Events)
        return items.messages


def _message_of(names: list[str]) -> str | None:
    return next((name for wanted in MESSAGES for name in names if plain_name(name) == wanted), None)


def _holds_levels(table: Table, name: str) -> bool:
    """A field of a usual name does, whatever it calls them."""
    written = [each for each in cells.words(table.frame[name])[1] if each]
    return (
        plain_name(name) in levels.USUAL_NAMES
        or not written
        or (any(levels.is_level(each, name) for each in written) and (name != PRIORITY or table.layers is not None))
    )


def _spelt(table: Table, name: str) -> list[str]:
    codes, spellings = cells.words(table.frame[name])
    found = np.array([each if each.isascii() else each.encode(errors="replace").decode() for each in spellings], object)
    return list(found[codes].tolist())
