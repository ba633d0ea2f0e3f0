"""Peel a log's lines, and join them into events: each with its time, its fields, and the lines that continue it."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from amiss.core.arrays import Bools, Ints, Records
from amiss.io.logs import records, stamps, timeline
from amiss.io.logs.envelopes import ENVELOPES
from amiss.io.logs.lines import Lines
from amiss.io.logs.timeline import Moment
from amiss.io.options import Form, Layers
from amiss.items import levels

TEXT, TIME, PRIORITY = "text", "time", "priority"  # the names of columns that the lines give no name
WORST_PLAIN_PRIORITY = 5  # syslog's notice
OF_A_TRACE = re.compile(r'\t|#011| +(?:at |File ")|Caused by:|Traceback \(|[\w.$]+(?:Error|Exception)\b')
CONTINUES = re.compile(rf"\s|{OF_A_TRACE.pattern}")


class Peeled(NamedTuple):
    """An entry for each line or event."""

    messages: list[str]
    places: list[int]  # of its first line, among those that were given
    fields: dict[str, list[Any]]
    micros: Ints  # as `timeline.settled` gives them
    last: Moment
    continues: bool = False  # the first is no event, but goes on with one that came before


def unwrapped(texts: Sequence[str], envelopes: Sequence[str]) -> Lines:
    lines = Lines(list(texts), list(range(len(texts))))
    if envelopes:
        lines.tidy()
    for name in envelopes:
        ENVELOPES[name].peel(lines)
    lines.tidy()
    return lines


def peeled(texts: Sequence[str], layers: Layers, before: Moment = Moment(), joins: bool = True) -> Peeled:  # noqa: B008
    """If it `joins`, a line that continues an event, as a stack trace does, is part of its message."""
    lines = unwrapped(texts, layers.envelopes or ())
    found = records.decoded(lines.texts) if "{" in "".join([each[0] for each in lines.texts]) else None
    return of_records(lines, found, layers, before, joins)


def of_records(
    lines: Lines, found: list[records.Fields | None] | None, layers: Layers, before: Moment, joins: bool
) -> Peeled:
    """`found` has the record of each line that is one."""
    form = layers.form or Form()
    if not lines.texts:
        return Peeled([], [], {}, np.empty(0, np.int64), before)
    sources = list(lines.fields.values())  # the envelopes' fields tell who wrote a line
    dated = lines.texts
    if found is not None:
        dated = _open(lines, found, form)
    if joins or lines.stamps is None:
        own = stamps.found_in(dated, form.order)
    if lines.stamps is None:
        micros, last = timeline.settled(own, form.place, before)
    else:
        micros, last = timeline.settled(stamps.found_in([each or "" for each in lines.stamps], form.order), 0, before)
    if lines.priorities and any(by_priority := list(map(_level_by_priority, lines.priorities, lines.texts))):
        lines.fields[PRIORITY] = by_priority
    continues = False
    if joins:
        is_start = has_own_time(own, form.place) | (
            found is not None and np.array([each is not None for each in found])
        )
        continues = not is_start[0] and _continues(lines.texts[0], form.is_marked)
        starts = _starts(lines.texts, is_start, sources, form.is_marked)
        if len(starts) < len(lines.texts):
            messages = ["\n".join(lines.texts[start:stop]) for start, stop in pairwise([*starts, len(lines.texts)])]
            lines.keep(starts)
            lines.texts = messages
            micros = micros[starts]
    return Peeled(lines.texts, lines.places, lines.fields, micros, last, continues)


def has_own_time(found: Records, place: int) -> Bools:
    """A clock without a date is a line's own only at the log's usual place."""
    return np.asarray(
        (found["form"] == stamps.DATED) | ((found["form"] == stamps.CLOCK_ONLY) & (found["place"] == place))
    )


def _open(lines: Lines, found: list[records.Fields | None], form: Form) -> list[str]:
    """Put each record's message in place of its line, and keep its fields. Returns the texts that hold the times."""
    dated = lines.texts.copy()
    for row, record in enumerate(found):
        if record is not None:
            key = form.message if form.message in record else records.key_among(record, records.MESSAGES)
            message = record.pop(key, None)  # type: ignore[arg-type]
            lines.texts[row] = "" if message is None else str(message)
            dated[row] = str(record.pop(form.time, ""))  # type: ignore[arg-type]
    lines.fields |= records.columns_of(found)
    return dated


def _level_by_priority(priority: int | None, text: str) -> str | None:
    """A platform gives all of a program's output one priority, so the line's own level comes first."""
    if priority is None or priority >= WORST_PLAIN_PRIORITY or levels.written_in(text) is not None:
        return None
    return levels.OF_SYSLOG[priority]


def _continues(text: str, is_marked: bool) -> bool:
    """Of a line with no time or record, about which nothing more is known."""
    return not levels.AT_START.match(text) and (is_marked or bool(OF_A_TRACE.match(text)))


def _starts(texts: list[str], is_start: Bools, sources: list[list[Any]], is_marked: bool) -> list[int]:
    """The lines that begin events: those with a time, a record or a level; or if the log has no such marks, most."""
    for row in np.flatnonzero(~is_start).tolist():
        if row == 0 or levels.AT_START.match(texts[row]):
            is_start[row] = True
        elif sources and not is_marked and is_start[row - 1]:  # a platform's own programs indent lines of any sort
            is_start[row] = not OF_A_TRACE.match(texts[row])
        elif not CONTINUES.match(texts[row]):
            is_of_another = any(each[row] and each[row] != each[row - 1] for each in sources)
            is_start[row] = is_of_another or not is_marked
    return list(np.flatnonzero(is_start).tolist())
