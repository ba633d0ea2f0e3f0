"""Peel a log's lines, and join them into events: each with its time, its fields, and the lines that continue it."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from amiss.core.arrays import Bools, Ints, Records
from amiss.errors import AmissError
from amiss.io.logs import records, stamps, timeline
from amiss.io.logs.envelopes import ENVELOPES
from amiss.io.logs.lines import Lines
from amiss.io.logs.timeline import Moment
from amiss.io.options import Form, Layers
from amiss.items import levels

# The names of the columns that the lines give no name.
TEXT = "text"
TIME = "time"
PRIORITY = "priority"

WORST_PLAIN_PRIORITY = 5  # syslog's notice. Lower numbers are worse.
STACK_TRACE = re.compile(
    r"\t|#011"  # a tab, also as rsyslog escapes it
    r'| +(?:at |File ")'  # a frame of Java, JavaScript or Python
    r"|Caused by:|Traceback \("
    r"|[\w.$]+(?:Error|Exception)\b"
)
CONTINUES = re.compile(rf"\s|{STACK_TRACE.pattern}")


class Peeled(NamedTuple):
    """A log with its layers taken off. Each list and array has an entry for each event."""

    messages: list[str]
    places: list[int]  # the position of its first line, among those that were given
    fields: dict[str, list[Any]]
    micros: Ints  # as `timeline.settled` gives them
    last: Moment
    continues: bool = False  # the first is no event, but goes on with one that came before


def unwrapped(texts: Sequence[str], envelopes: Sequence[str]) -> Lines:
    """Take these envelopes off, the outermost first, and drop colours and blank lines."""
    lines = Lines(list(texts), list(range(len(texts))))
    if envelopes:
        lines.tidy()
    for name in envelopes:
        if name not in ENVELOPES:
            raise AmissError(f"the model's log is wrapped in {name!r}, which this amiss cannot read; upgrade amiss")
        ENVELOPES[name].peel(lines)
    lines.tidy()
    return lines


def peeled(texts: Sequence[str], layers: Layers, before: Moment = Moment(), joins: bool = True) -> Peeled:  # noqa: B008
    """Take all layers off some lines, which go on from the time `before`.

    With `joins`, a line that continues an event, as a stack trace does, becomes part of its message.
    """
    lines = unwrapped(texts, layers.envelopes or ())
    may_have_records = "{" in "".join([text[0] for text in lines.texts])
    return of_records(lines, records.decoded(lines.texts) if may_have_records else None, layers, before, joins)


def of_records(
    lines: Lines, decoded: list[records.Fields | None] | None, layers: Layers, before: Moment, joins: bool
) -> Peeled:
    """Like `peeled`, for lines whose envelopes are off. `decoded` has the record of each line that is one."""
    form = layers.form or Form()
    if not lines.texts:
        return Peeled([], [], {}, np.empty(0, np.int64), before)
    sources = list(lines.fields.values())  # the envelopes' fields tell who wrote a line
    time_texts = lines.texts if decoded is None else _open(lines, decoded, form)
    if joins or lines.stamps is None:
        inner_times = stamps.find_times(time_texts, form.order)
    if lines.stamps is None:
        micros, last = timeline.settled(inner_times, form.place, before)
    else:
        envelope_times = stamps.find_times([stamp or "" for stamp in lines.stamps], form.order)
        micros, last = timeline.settled(envelope_times, 0, before)
    if lines.priorities:
        priority_levels = list(map(_level_by_priority, lines.priorities, lines.texts))
        if any(priority_levels):
            lines.fields[PRIORITY] = priority_levels
    if not joins:
        return Peeled(lines.texts, lines.places, lines.fields, micros, last)

    is_start = has_own_time(inner_times, form.place)
    if decoded is not None:
        is_start |= np.array([record is not None for record in decoded])
    continues = not is_start[0] and _continues(lines.texts[0], form.is_marked)
    starts = _starts(lines.texts, is_start, sources, form.is_marked)
    if len(starts) < len(lines.texts):
        messages = ["\n".join(lines.texts[start:stop]) for start, stop in pairwise([*starts, len(lines.texts)])]
        lines.keep(starts)
        lines.texts = messages
        micros = micros[starts]
    return Peeled(lines.texts, lines.places, lines.fields, micros, last, continues)


def has_own_time(times: Records, place: int) -> Bools:
    """Tell for each line whether it has a date, or a clock at the log's usual place."""
    is_dated = times["form"] == stamps.DATED
    has_usual_clock = (times["form"] == stamps.CLOCK_ONLY) & (times["place"] == place)
    return np.asarray(is_dated | has_usual_clock)


def _open(lines: Lines, decoded: list[records.Fields | None], form: Form) -> list[str]:
    """Put each record's message in place of its line, and keep its fields. Returns the texts that hold the times."""
    time_texts = lines.texts.copy()
    for row, record in enumerate(decoded):
        if record is not None:
            key = form.message if form.message in record else records.key_among(record, records.MESSAGES)
            message = record.pop(key, None)  # type: ignore[arg-type]
            lines.texts[row] = "" if message is None else str(message)
            time_texts[row] = str(record.pop(form.time, ""))  # type: ignore[arg-type]
    lines.fields |= records.columns_of(decoded)
    return time_texts


def _level_by_priority(priority: int | None, text: str) -> str | None:
    """A platform gives all of a program's output one priority, so the line's own level comes first."""
    if priority is None or priority >= WORST_PLAIN_PRIORITY or levels.written_in(text) is not None:
        return None
    return levels.OF_SYSLOG[priority]


def _continues(text: str, is_marked: bool) -> bool:
    """Tell whether a first line with no time or record goes on with an event that came before it."""
    return not levels.AT_START.match(text) and (is_marked or bool(STACK_TRACE.match(text)))


def _starts(texts: list[str], is_start: Bools, sources: list[list[Any]], is_marked: bool) -> list[int]:
    """Find the lines that begin events. `is_start` marks those with a time or a record, and is filled in.

    A level begins one too, and so does a change in any of the `sources`. In a log that marks its events in no way, so
    does every line that is neither indented nor part of a stack trace.
    """
    for row in np.flatnonzero(~is_start).tolist():
        if row == 0 or levels.AT_START.match(texts[row]):
            is_start[row] = True
        elif sources and not is_marked and is_start[row - 1]:  # a platform's own programs indent lines of any sort
            is_start[row] = not STACK_TRACE.match(texts[row])
        elif not CONTINUES.match(texts[row]):
            has_new_source = any(source[row] and source[row] != source[row - 1] for source in sources)
            is_start[row] = has_new_source or not is_marked
    return list(np.flatnonzero(is_start).tolist())
