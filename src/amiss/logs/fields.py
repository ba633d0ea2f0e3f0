"""Which of a record's fields is its level, and which are judged."""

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
    levels: list[str]  # the first that a record has counts
    judged: list[str]


def level_fields(names: Iterable[str], wanted: Sequence[str] | None = None) -> list[str]:
    """Those that say a level by their names, the likeliest first. The platform's priority is the last."""
    spellings = {plain_name(name): name for name in names}
    return [spellings[each] for each in wanted or (*levels.NAMES, PRIORITY) if each in spellings]


def roles_of(names: Sequence[str], schema: Schema) -> Roles:
    """A field is judged unless it was left out, even one that training lacked."""
    of_levels = level_fields(names, schema.layers.level_names if schema.layers else None)
    others = {schema.columns[0].name, schema.time, schema.label, *of_levels, *schema.by, *schema.left_out}
    judged = [name for name in names if name not in others and plain_name(name) not in LABEL_NAMES]
    if NOT_CHOSEN in schema.left_out.values():  # the user chose the fields
        judged = [name for name in judged if name in schema.header]
    return Roles([name for name in of_levels if name not in schema.left_out], judged)


def events_of(
    messages: Sequence[str], cells: Mapping[str, Sequence[str]], roles: Roles, seconds: Floats, clock: Floats,
    schema: Schema,
) -> Events:  # fmt: skip
    """`cells` are spelt as text."""
    written: list[str] = []
    for name in roles.levels:
        words = {each: levels.word_for(each, name) for each in set(cells[name])}
        own = list(map(words.__getitem__, cells[name]))
        written = [first or second for first, second in zip(written, own, strict=True)] if written else own
    form = schema.layers.form if schema.layers else None
    judged = {name: cells[name] for name in roles.judged}
    return Events.of(messages, written, judged, seconds, clock, schema.ordered, form.quirks if form else ())
