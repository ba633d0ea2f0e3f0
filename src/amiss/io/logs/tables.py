"""A log's events as a table: the time, the message, and a column for each field."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from amiss.errors import log
from amiss.io.formats import json_records
from amiss.io.formats.sampled_rows import FENCE
from amiss.io.logs import events, timeline
from amiss.io.logs.events import TEXT, TIME, Peeled
from amiss.io.logs.layers import layers_of, sample_of
from amiss.io.logs.lines import COLOUR
from amiss.io.logs.stamps import NO_OFFSET
from amiss.io.logs.timeline import Moment
from amiss.io.options import Form, Layers, ReadOptions
from amiss.io.table import Table
from amiss.io.values import cells
from amiss.items import levels

HEAD = 2**17  # characters, from which a large text is told to be a log
LONGEST_EVENT = 1000  # lines, among which the start of the last one is looked for
PLAIN_LEVEL = re.compile(
    rf"[ \t|]\[?(?:{levels.ANY.upper()}|(?i:{levels.ANY})(?=[\]\t]))\]?:?[ \t|]{{1,9}}\S{{1,200}}[ \t]"
)
HINT = re.compile(rf"[{{\[<=|]|: |HTTP/| std(?:out|err) |{PLAIN_LEVEL.pattern}")  # a plain table has none
HINT_REACH = 2000  # characters in which a `HINT` is looked for, so that a plain table is passed over quickly
PREFIX_REACH = 300  # characters of the first line that must show it to be an event, and no header
WRAPPED_SAMPLE = 5  # lines that show whether the envelopes, which may be the model's, are really there
NO_MOMENT = Moment()


def lines_of(text: str) -> list[str]:
    """Split the `HEAD` of a text into lines. One that is cut short is dropped, unless it is the only one."""
    lines = text[:HEAD].split("\n")
    if len(text) > HEAD and len(lines) > 1:
        lines.pop()
    return lines


def is_surely_log(text: str, options: ReadOptions) -> bool:
    """Tell whether text is a log though it may pass for JSON Lines, or though commas or tabs split its lines alike."""
    if not options.reads_logs or options.header is not None or options.delimiter:
        return False
    if json_records.is_array_of_records(text) or not HINT.search(text[:HINT_REACH]):
        return False
    sample = sample_of(lines_of(text))
    layers = layers_of(sample, options)
    if layers is None or layers.form is None or not sample:
        return False
    first_lines = sample[:WRAPPED_SAMPLE]
    is_wrapped = events.unwrapped(first_lines, layers.envelopes or ()).texts != events.unwrapped(first_lines, ()).texts
    if is_wrapped or layers.form.record == "logfmt":
        return True
    if layers.form.record == "JSON":
        return any(line.startswith("{") for line in sample)
    first = COLOUR.sub("", sample[0][:PREFIX_REACH])
    is_event = layers_of([first], ReadOptions()) is not None
    return is_event and bool(PLAIN_LEVEL.search(first) or re.search(r"\]|HTTP/\d", first))


def of_text(text: str, first_line: int, name: str, options: ReadOptions, before: Moment = NO_MOMENT) -> Table | None:
    """Read text as a log that goes on from the time `before`, or return None if its lines are no log's."""
    lines = text.split("\n")
    if FENCE in text:
        lines = ["" if line.startswith(FENCE) else line for line in lines]
    layers = layers_of(sample_of(lines), options)
    if layers is None:
        return None
    peeled = events.peeled(lines, layers, before)
    table = _table(peeled, layers, name, options)
    return replace(table, lines=np.array(peeled.places, np.int64) + first_line)


def of_column(table: Table, name: str, options: ReadOptions) -> Table:
    """Read a table as a log, if its column `name` holds an event in each row; otherwise return it as it is."""
    layers = layers_of(sample_of(table.frame[name].to_numpy()), options)
    if layers is None:
        return table
    peeled = events.peeled(cells.texts(table.frame[name]).tolist(), layers, joins=False)
    frame = _table(peeled, layers, table.name, options, name).frame
    frame = frame.set_axis(peeled.places).reindex(range(len(table)))  # a blank row is an event too
    _, time = names_of(layers, options, name)
    if time in frame:
        frame[time] = frame[time].ffill().bfill()
    others = table.frame.drop(columns=[name, *frame], errors="ignore")
    return replace(table, frame=pd.concat([frame, others], axis=1), kind="log", layers=layers)


def names_of(layers: Layers, options: ReadOptions, message: str = TEXT) -> tuple[str, str]:
    """Name the columns of the message and of the time: as the model does, or else as the records do."""
    form = layers.form or Form()
    fitted = options.columns if options.layers else ()
    message_name = fitted[0] if fitted else form.message or message
    time_name = fitted[1] if len(fitted) > 1 else form.time or TIME
    return message_name, time_name


def _table(peeled: Peeled, layers: Layers, name: str, options: ReadOptions, column: str = TEXT) -> Table:
    message, time = names_of(layers, options, column)
    columns = {message: pd.Series(peeled.messages, dtype=object)}
    if peeled.last.micros != timeline.UNKNOWN:
        moments = pd.Series(peeled.micros.astype("M8[us]"))
        if peeled.last.offset != NO_OFFSET:
            moments = moments.dt.tz_localize("UTC")
        columns = {time: moments} | columns
    for key, values in peeled.fields.items():
        columns[f"record.{key}" if key in columns else key] = pd.Series(values, dtype=object)
    if layers.form and layers.form.is_order_doubtful and options.layers is None and len(peeled.messages) > 1:
        first = pd.Timestamp(peeled.micros[0], unit="us")
        log.info(f"{name} is taken to begin on {first:%d %B %Y}. If not, give --day-first or --month-first.")
    is_named = bool(layers.form and layers.form.message)
    return Table(pd.DataFrame(columns), name, named=is_named, kind="log", layers=layers, last_moment=peeled.last)


def in_whole_events(blocks: Iterable[str], options: ReadOptions) -> Iterator[str]:
    """Cut blocks of lines anew, so that none begins within an event. The last event of each is held for the next."""
    held = ""
    layers = None
    for number, block in enumerate(blocks):
        if number == 0:
            layers = layers_of(sample_of(lines_of(block)), options)
        cut = len(block) if layers is None else last_start(block, layers)
        whole = held + block[:cut]
        if whole:
            yield whole
        held = block[cut:]
    if held:
        yield held


def last_start(text: str, layers: Layers) -> int:
    """Find where the last event begins, in text that ends with a line; or its end, if none begins near that."""
    earlier, *lines = text.rsplit("\n", LONGEST_EVENT)
    is_all = "\n" not in earlier
    if is_all:
        lines = [earlier, *lines]
    places = events.peeled(lines, layers).places
    if not places or (len(places) == 1 and not is_all):
        return len(text)
    return len(text) - len("\n".join(lines[places[-1] :]))
