"""Read a log's lines as events: each with its time, and with the stack trace or other lines that continue it."""

import re
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from amiss._utils.arrays import Bools, Ints
from amiss.io.table import Table
from amiss.io.values import cells
from amiss.items import levels

TIME = "time"
SAMPLE = 400  # lines from which the format is told
USUAL_PLACE = 0.2  # the share of the dated lines that must have their date at one place, for it to be the log's own
MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()  # noqa: SIM905
NAME = f"(?P<name>{'|'.join(MONTHS)})"
CLOCK = r"(?P<hour>\d\d):(?P<minute>\d\d):(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,6})\d*)?"
ZONE = r"(?P<zone>Z| ?[+-]\d\d:?\d\d\b)?"
START = r"^(?P<before>(?:\S.{0,80}?\b)??)"  # an access log begins with its client, and others with a level
# A log's format is the one that matches most of its lines; of equals, the first.
FORMATS = (
    rf"{START}(?P<year>\d{{4}})[-/.](?P<month>\d\d)[-/.](?P<day>\d\d)(?:T| | - ){CLOCK}{ZONE}",  # ISO, log4j
    rf"^(?:<\d+>)?{NAME} +(?P<day>\d\d?) {CLOCK} ",  # syslog
    rf"^\[?[A-Z][a-z]{{2}} {NAME} +(?P<day>\d\d?) {CLOCK}(?: [A-Z]{{3,4}})? (?P<year>\d{{4}})",  # ctime
    rf"{START}(?P<day>\d\d)[-/ ]{NAME}[-/ ](?P<year>\d{{4}})[: ]{CLOCK}{ZONE}",  # access logs, Tomcat, Redis
    rf"^\[?(?P<year>\d\d)/(?P<month>\d\d)/(?P<day>\d\d) {CLOCK}",  # log4j's short one
    rf"^(?:[IWEF])?(?P<month>[01]\d)-?(?P<day>[0-3]\d) {CLOCK}",  # glog, Android
    rf"{START}(?P<year>\d{{4}})-(?P<month>\d\d)-(?P<day>\d\d)-{CLOCK.replace('):(', ')[.](')}",
)
COLOUR = re.compile("\x1b\\[[0-9;]*m")
CONTINUES = re.compile(r"\s|Caused by:|Traceback \(|[\w.$]+(?:Error|Exception)\b")


def format_of(lines: Sequence[object]) -> str | None:
    """How a log writes its times; "" if its lines begin with a level alone; None if they are no log."""
    sample = [
        line for line in (*lines[: SAMPLE // 2], *lines[:: 1 + 2 * len(lines) // SAMPLE]) if isinstance(line, str)
    ]
    sample = [COLOUR.sub("", line[:400]) for line in sample]
    if not (heads := [line[:200] for line in sample if line and not CONTINUES.match(line)]):
        return None
    shares = [sum(bool(re.match(each, line, re.ASCII)) for line in heads) / len(heads) for each in FORMATS]
    if max(shares) >= 0.5:
        return FORMATS[int(np.argmax(shares))]
    return "" if sum(bool(levels.AT_START.match(line)) for line in heads) > 0.8 * len(heads) else None


def begins_log(text: str) -> bool:
    """Whether its first line is surely an event, though commas may split all its lines alike."""
    line = COLOUR.sub("", text[: min(300, max(0, text.find("\n")))])
    return bool(format_of([line]) and re.search(rf" \[?(?:{levels.ANY.upper()}|{levels.ANY}(?=]))\]?:? +\S+ ", line))


def events(table: Table, name: str, are_lines: bool, is_known: bool) -> Table:
    """The table as a log, if its column `name` looks like one or `is_known` to be; otherwise the table as it is.

    If the rows `are_lines` of a file, one that continues an event, as a stack trace does, is joined to it.
    """
    if (form := format_of(table.frame[name].to_numpy())) is None and not is_known:
        return table
    texts = cells.texts(table.frame[name])
    if any("\x1b" in each for each in texts):
        texts = np.array([COLOUR.sub("", each) for each in texts], dtype=object)
        table = table.with_column(name, pd.Series(texts, dtype=object))
    if form:
        stamps, is_start = _stamps(texts, form)
        table = replace(table, frame=pd.concat([stamps.rename(TIME), table.frame], axis=1))
    else:
        is_start = np.array([not CONTINUES.match(each) for each in texts])
    if are_lines and not is_start[1:].all():
        table = table.take(starts := np.flatnonzero(np.r_[True, is_start[1:]]), anew=True)
        table = table.with_column(name, pd.Series(joined(texts, starts), dtype=object))
    return replace(table, kind="log")


def joined(lines: np.ndarray, starts: Ints) -> np.ndarray:
    """The lines at `starts`, each with those up to the next."""
    found, stops = lines[starts], np.append(starts[1:], len(lines))
    for at in np.flatnonzero(stops - starts > 1).tolist():
        found[at] = "\n".join(lines[starts[at] : stops[at]])
    return np.asarray(found)


def in_whole_events(blocks: Iterable[str]) -> Iterator[str]:
    """Blocks of lines, cut so that none begins within an event."""
    held, form = "", None
    for number, block in enumerate(blocks):
        form = form if number else format_of(block[: 2**18].split("\n"))
        cut = last_start(block, form) if form is not None else len(block)
        if whole := held + block[:cut]:
            yield whole
        held = block[cut:]
    yield from filter(None, [held])


def last_start(text: str, form: str) -> int:
    """Where the last event begins, of text that ends with a line; or its end, if none begins in its last lines."""
    end = len(text) - 1
    for _ in range(1000):
        start = text.rfind("\n", 0, max(0, end)) + 1
        line = COLOUR.sub("", text[start:end])
        if re.match(form, line, re.ASCII) if form else line and not CONTINUES.match(line):
            return start
        if (end := start - 1) < 0:
            break
    return len(text)


def _stamps(texts: np.ndarray, form: str) -> tuple[pd.Series, Bools]:
    """Each line's time, or that of the line before; and whether it has one of its own."""
    found = pc.extract_regex(pa.array(texts, pa.large_string()), form)
    is_dated, found = np.asarray(found.is_valid()), found.drop_null()
    parts = {field.name: found.field(field.name) for field in found.type}

    def number(part: pa.Array) -> Ints:
        return np.asarray(pc.cast(part, pa.int64()))

    month = number(pc.index_in(parts["name"], pa.array(MONTHS))) if "name" in parts else number(parts["month"]) - 1
    seconds = (number(parts["day"]) - 1) * 86400 + number(parts["hour"]) * 3600 + number(parts["minute"]) * 60
    micros = (seconds + number(parts["second"])) * 10**6 + number(pc.utf8_rpad(parts["fraction"], 6, "0"))

    def in_year(year: Ints | int) -> Ints:
        return np.asarray(((year - 1970) * 12 + month).astype("M8[M]").astype("M8[us]").astype(np.int64) + micros)

    if "year" in parts:
        moments = in_year(np.where((year := number(parts["year"])) < 100, year + 2000, year))
    else:  # the last year in which it has passed
        moments, before = (in_year(time.gmtime(time.time() + 86400).tm_year - back) for back in (0, 1))
        moments = np.where(moments > (time.time() + 86400) * 1e6, before, moments)
    zones = pc.dictionary_encode(parts.get("zone", pa.array([""])))
    if has_zone := any(names := zones.dictionary.to_pylist()):
        moments = moments - np.array(list(map(_offset, names)))[np.asarray(zones.indices)]
    if "before" in parts:
        moments = _without_quoted_dates(moments, number(pc.count_substring_regex(parts["before"], r"\w\S*")))
    stamps = pd.Series(moments[np.maximum(np.cumsum(is_dated) - 1, 0)].astype("M8[us]"))
    return stamps.dt.tz_localize("UTC") if has_zone else stamps, is_dated


def _without_quoted_dates(moments: Ints, words_before: Ints) -> Ints:
    """Give a line that only quotes a date the time of the line before.

    A log writes its times at one place: the earliest that many lines use. A date elsewhere, as in `Next run: …`, counts
    only if it lies between the times of the lines around it.
    """
    counts = np.bincount(words_before)
    usual = np.argmax(counts >= min(counts.max(), USUAL_PLACE * len(moments)))
    is_own = words_before == usual
    own = moments[is_own]
    seen = np.cumsum(is_own)
    previous = own[np.maximum(seen - 1, 0)]
    following = own[np.minimum(seen, len(own) - 1)]
    return np.where(is_own | ((previous <= moments) & (moments <= following)), moments, previous)


def _offset(zone: str) -> int:
    """In microseconds."""
    digits = re.sub(r"\D", "", zone) or "0000"
    return (-1 if "-" in zone else 1) * (int(digits[:2]) * 60 + int(digits[2:])) * 60 * 10**6
