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
from amiss.text.kind import LOG_NUMBERS, TextKind

SAMPLED_MESSAGES = 200  # are enough to tell whether most hold a digit


class LogKind(Kind):
    """Recognises logs, and turns their records into `Events`."""

    name = "log"
    noun = "event"
    is_stream = None
    alarms_by_chance = False
    tells_items = True
    has_series = False
    content = "log"

    def recognises(self, columns: Candidates) -> bool:
        """Whether these are records with a message, and two of: a level, a time, and digits in most messages.

        Files of plain lines are recognised earlier, by their reader.
        """
        frame = columns.table.frame
        if not columns.choices.may_be_log:
            return False
        message = _named_message(columns.usable)
        if message is None or cells.is_numeric(frame[message]):
            return False
        sample = cells.texts(frame[message][:: 1 + len(frame) // SAMPLED_MESSAGES])
        has_digits = 2 * sum(any(map(str.isdigit, text)) for text in sample) > len(sample)
        if any(_has_a_level(columns.table, name) for name in fields.level_fields(frame, levels.NAMES)):
            return has_digits or columns.time is not None
        has_few_numbers = len(columns.numeric) <= LOG_NUMBERS
        return bool(columns.time and has_digits and has_few_numbers and cells.is_free_text(frame[message]))

    def choose_columns(self, columns: Candidates) -> Schema:
        """The message is the one feature. Every other field that is not left out is judged too, even a later one."""
        if len(columns.free) == 1 and len(columns.usable) == 1:
            return columns.using(columns.usable, [], NOT_CHOSEN)
        schema = columns.using([_message_column(columns)], columns.ids, NOT_CHOSEN)
        judged = {*columns.usable, *fields.level_fields(columns.table.frame)}
        left_out = {name: why for name, why in schema.left_out.items() if name not in judged and why != EMPTY}
        left_out |= {name: NOT_CHOSEN for name in schema.ids if name not in judged}
        return schema.replace(left_out=left_out)

    def find_columns(self, table: Table, schema: Schema) -> tuple[Table, list[str]]:
        return TextKind().find_columns(table, schema)

    def fit_columns(self, columns: Candidates, schema: Schema) -> Schema:
        """Store the log's layers, and the fields that give its levels."""
        layers = columns.table.layers or Layers()
        # Some fields are only named like a level, such as `s`, or the `priority` of something else.
        misnamed = {
            plain_name(name) for name in fields.level_fields(schema.header) if not _holds_levels(columns.table, name)
        }
        if misnamed:
            level_names = tuple(name for name in (*levels.NAMES, PRIORITY) if name not in misnamed)
            layers = layers.replace(level_names=level_names)
        left_out = dict(schema.left_out)
        if layers.envelopes and HOST in columns.usable and not columns.chosen:
            left_out[HOST] = "any may write"
        return schema.replace(layers=layers, left_out=left_out)

    def items(self, table: Table, schema: Schema, times: Times | None) -> Events:
        frame = table.frame
        messages = cells.texts(frame[schema.columns[0].name]).tolist()
        roles = fields.roles_of([name for name in frame if not cells.is_nested(frame[name])], schema)
        texts = {name: _as_texts(table, name) for name in (*roles.levels, *roles.judged)}
        seconds, clock = (times.seconds, times.clock) if times else np.full((2, len(table)), np.nan)
        return fields.events_of(messages, texts, roles, seconds, clock, schema)

    def item_reader(self, schema: Schema) -> LineReader:
        return LineReader(schema)

    def traits(self, items: Items) -> Traits:
        return Traits.of(Points.of_texts(self.texts(items)))

    def texts(self, items: Items) -> Objects:
        assert isinstance(items, Events)
        return items.messages


def _message_column(columns: Candidates) -> str:
    """The message that the reader peeled, or a column that is named like one, or else the first that holds text."""
    form = columns.table.layers and columns.table.layers.form
    if form and (form.message or "text") in columns.usable:
        return form.message or "text"
    message = _named_message(columns.usable) or next(iter(columns.prose or columns.usable), None)
    if message is None:
        raise AmissError(f"{columns.table.name} has no column for the log's message; name it with --columns")
    return message


def _named_message(names: list[str]) -> str | None:
    """The column with the likeliest name for a message, if there is one."""
    return next((name for wanted in MESSAGES for name in names if plain_name(name) == wanted), None)


def _has_a_level(table: Table, name: str) -> bool:
    """Whether some cell of a column is a level."""
    _, spellings = cells.words(table.frame[name])
    return any(levels.is_level(spelling, name) for spelling in spellings)


def _holds_levels(table: Table, name: str) -> bool:
    """Whether a field that is named like a level is one. With a usual name it is, whatever it calls its levels."""
    _, spellings = cells.words(table.frame[name])
    values = [spelling for spelling in spellings if spelling]
    if plain_name(name) in levels.USUAL_NAMES or not values:
        return True
    if name == PRIORITY and table.layers is None:  # no platform's envelope gave it
        return False
    return any(levels.is_level(value, name) for value in values)


def _as_texts(table: Table, name: str) -> list[str]:
    """A column's cells as text that UTF-8 can encode."""
    codes, spellings = cells.words(table.frame[name])
    valid = [text if text.isascii() else text.encode(errors="replace").decode() for text in spellings]
    return list(np.array(valid, object)[codes].tolist())
