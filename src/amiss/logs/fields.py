"""Decide which of a record's fields give its level, and which are judged."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from amiss.core.arrays import Floats
from amiss.io.logs.events import PRIORITY
from amiss.io.table import plain_name
from amiss.io.values.cells import LABEL_NAMES
from amiss.items import levels
from amiss.logs.events import Events
from amiss.schema.schema import Schema

NOT_CHOSEN = "not chosen"


class Roles(NamedTuple):
    """The names of a record's fields, by their use."""

    levels: list[str]  # the first of these that a record fills gives its level
    judged: list[str]


def level_fields(names: Iterable[str], wanted: Sequence[str] | None = None) -> list[str]:
    """The fields that are named like a level, the likeliest first. The platform's priority comes last."""
    spellings = {plain_name(name): name for name in names}
    wanted = wanted or (*levels.NAMES, PRIORITY)
    return [spellings[name] for name in wanted if name in spellings]


def roles_of(names: Sequence[str], schema: Schema) -> Roles:
    """The roles of these fields. Each is judged unless it has another use or was left out, even if it is new."""
    level_names = level_fields(names, schema.layers.level_names if schema.layers else None)
    taken = {schema.columns[0].name, schema.time, schema.label, *level_names, *schema.by, *schema.left_out}
    judged = [name for name in names if name not in taken and plain_name(name) not in LABEL_NAMES]
    if NOT_CHOSEN in schema.left_out.values():  # the user chose the fields
        judged = [name for name in judged if name in schema.header]
    return Roles([name for name in level_names if name not in schema.left_out], judged)


def events_of(
    messages: Sequence[str], cells: Mapping[str, Sequence[str]], roles: Roles, seconds: Floats, clock: Floats,
    schema: Schema,
) -> Events:  # fmt: skip
    """Make events of records, whose `cells` are given by field, as text."""
    judged = {name: cells[name] for name in roles.judged}
    form = schema.layers.form if schema.layers else None
    quirks = form.quirks if form else ()
    return Events.of(messages, _level_words(cells, roles.levels), judged, seconds, clock, schema.ordered, quirks)


def _level_words(cells: Mapping[str, Sequence[str]], names: list[str]) -> list[str]:
    """Each record's level as a word, from the first of these fields that it fills. Without fields, it is empty."""
    words: list[str] = []
    for name in names:
        word_of = {cell: levels.word_for(cell, name) for cell in set(cells[name])}
        field_words = [word_of[cell] for cell in cells[name]]
        if words:
            field_words = [earlier or word for earlier, word in zip(words, field_words, strict=True)]
        words = field_words
    return words
