"""A log's events as a table: the time, the message, and a column for each field."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from amiss.errors import log
from amiss.io.formats import layout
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
HINT_REACH = 2000  # characters
NO_MOMENT = Moment()


def lines_of(text: str) -> list[str]:
    return text[:HEAD].split("\n")[: -1 if len(text) > HEAD else None] or [text[:HEAD]]


def is_surely_log(text: str, options: ReadOptions) -> bool:
    """Whether it is one though it may pass for JSON Lines, or though commas or tabs may split all its lines alike."""
    if not options.reads_logs or options.header is not None or options.delimiter or re.match(r"\s*\[\s*\{", text):
        return False
    if not HINT.search(text[:HINT_REACH]):
        return False
    sample = sample_of(lines_of(text))
    found = layers_of(sample, options)
    if found is None or found.form is None or not sample:
        return False
    if events.unwrapped(sample[:5], found.envelopes or ()).texts != events.unwrapped(sample[:5], ()).texts:
        return True
    if found.form.record in ("JSON", "logfmt"):
        return any(each.startswith("{") for each in sample) or found.form.record == "logfmt"
    first = COLOUR.sub("", sample[0][:300])
    is_event = layers_of([first], ReadOptions()) is not None
    return is_event and bool(PLAIN_LEVEL.search(first) or re.search(r"\]|HTTP/\d", first))


def of_text(text: str, first_line: int, name: str, options: ReadOptions, before: Moment = NO_MOMENT) -> Table | None:
    """None if its lines are no log's."""
    lines = text.split("\n")
    if layout.FENCE in text:
        lines = ["" if each.startswith(layout.FENCE) else each for each in lines]
    layers = layers_of(sample_of(lines), options)
    if layers is None:
        return None
    found = events.peeled(lines, layers, before)
    table = _table(found, layers, name, options)
    return replace(table, lines=np.array(found.places, np.int64) + first_line)


def of_column(table: Table, name: str, options: ReadOptions) -> Table:
    """The table as a log, if its column `name` holds an event in each row; otherwise the table as it is."""
    layers = layers_of(sample_of(table.frame[name].to_numpy()), options)
    if layers is None:
        return table
    found = events.peeled(cells.texts(table.frame[name]).tolist(), layers, joins=False)
    own = _table(found, layers, table.name, options, name)
    frame = own.frame.set_axis(found.places).reindex(range(len(table)))  # a blank row is an event too
    if (time := names_of(layers, options, name)[1]) in frame:
        frame[time] = frame[time].ffill().bfill()
    others = table.frame.drop(columns=[name, *frame], errors="ignore")
    return replace(table, frame=pd.concat([frame, others], axis=1), kind="log", layers=layers)


def names_of(layers: Layers, options: ReadOptions, message: str = TEXT) -> tuple[str, str]:
    """Of the columns of the message and of the time: the model's, or else the records' own."""
    form = layers.form or Form()
    fitted = options.columns if options.layers else ()
    return next(iter(fitted), form.message or message), next(iter(fitted[1:]), form.time or TIME)


def _table(found: Peeled, layers: Layers, name: str, options: ReadOptions, column: str = TEXT) -> Table:
    message, time = names_of(layers, options, column)
    columns = {message: pd.Series(found.messages, dtype=object)}
    if found.last.micros != timeline.UNKNOWN:
        moments = pd.Series(found.micros.astype("M8[us]"))
        columns = {time: moments if found.last.offset == NO_OFFSET else moments.dt.tz_localize("UTC")} | columns
    for key, values in found.fields.items():
        columns[f"record.{key}" if key in columns else key] = pd.Series(values, dtype=object)
    if layers.form and layers.form.is_order_doubtful and options.layers is None and len(found.messages) > 1:
        first = pd.Timestamp(found.micros[0], unit="us")
        log.info(f"{name} is taken to begin on {first:%d %B %Y}. If not, give --day-first or --month-first.")
    is_named = bool(layers.form and layers.form.message)
    return Table(pd.DataFrame(columns), name, named=is_named, kind="log", layers=layers, last_moment=found.last)


def in_whole_events(blocks: Iterable[str], options: ReadOptions) -> Iterator[str]:
    """Blocks of lines, cut so that none begins within an event."""
    held = ""
    layers = None
    for number, block in enumerate(blocks):
        layers = layers if number else layers_of(sample_of(lines_of(block)), options)
        cut = len(block) if layers is None else last_start(block, layers)
        if whole := held + block[:cut]:
            yield whole
        held = block[cut:]
    yield from filter(None, [held])


def last_start(text: str, layers: Layers) -> int:
    """Where the last event begins, of text that ends with a line; or its end, if none begins in its last lines."""
    earlier, *lines = text.rsplit("\n", LONGEST_EVENT)
    is_all = "\n" not in earlier
    lines = [earlier, *lines] if is_all else lines
    places = events.peeled(lines, layers).places
    if not places or (len(places) == 1 and not is_all):
        return len(text)
    return len(text) - len("\n".join(lines[places[-1] :]))
