"""Decide from some lines whether they are a log, and what its layers are."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from amiss.core.arrays import Bools
from amiss.io.logs import events, prefixes, records, stamps, timeline
from amiss.io.logs.envelopes import ENVELOPES
from amiss.io.options import Form, Layers, ReadOptions
from amiss.items import levels

SAMPLE = 400  # lines from which the layers are found
ENOUGH = 20  # lines, for an input to show a form other than the fitted one
MOST = 0.5  # of the lines must show a layer. The rest may be stack traces, or another program's.
NEARLY_ALL = 0.8  # of the lines must show a sign that plain text often has too
MAX_NUMBERS = 3  # among the fields of records that have no level, for them to be a log and not a table
MAX_TIME_LENGTH = 35  # characters of an ISO time with nanoseconds and an offset
MAY_HAVE_TIME = re.compile(r"\d[:.]\d\d|\d{6}")
LOGFMT_START = re.compile(r"[\w.@-]+=\S* +[\w.@-]+=|[\w.@-]+=\"")


def sample_of(texts: Sequence[object]) -> list[str]:
    """Take half of a sample from the first lines, and spread the other half over the rest. Blank ones are dropped."""
    first = texts[: SAMPLE // 2]
    rest = texts[SAMPLE // 2 :: 1 + 2 * len(texts) // SAMPLE]
    return [text for text in (*first, *rest) if isinstance(text, str) and text.strip()]


def layers_of(sample: Sequence[str], options: ReadOptions) -> Layers | None:
    """Find the layers of some lines, or return None if they are no log.

    What a model has fitted holds, but an input of `ENOUGH` lines may show another form.
    """
    fitted = options.layers or Layers()
    envelopes = _envelopes_of(sample) if fitted.envelopes is None else fitted.envelopes
    texts = events.unwrapped(sample, envelopes).texts
    form = _form_of(texts, options, is_wrapped=texts != events.unwrapped(sample, ()).texts)
    if not (options.is_log or envelopes or form.is_marked):
        return None
    if fitted.form is not None:
        if len(sample) < ENOUGH and form.record in (fitted.form.record, ""):
            form = fitted.form
        if not fitted.form.is_order_doubtful and options.date_order is None:
            form = form.replace(order=fitted.form.order, is_order_doubtful=False)
    return fitted.replace(envelopes=envelopes, form=form)


def _envelopes_of(sample: Sequence[str]) -> tuple[str, ...]:
    """Name the envelopes around some lines, the outermost first."""
    names: list[str] = []
    while name := _next_envelope(sample, names):
        names.append(name)
    return tuple(names)


def _next_envelope(sample: Sequence[str], outer: list[str]) -> str | None:
    """Name the envelope that most lines have once the `outer` ones are off, if there is one."""
    texts = _first_lines(events.unwrapped(sample, outer).texts)
    innermost = outer[-1] if outer else None
    for name, envelope in ENVELOPES.items():
        if name in outer or (envelope.follows and innermost not in envelope.follows):
            continue
        if envelope.count_wrapped(texts) <= MOST * len(texts):
            continue
        if not envelope.needs_record or _holds_records(events.unwrapped(texts, [name]).texts):
            return name
    return None


def _first_lines(texts: list[str]) -> list[str]:
    """Drop the lines that plainly continue an event."""
    return [text for text in texts if not events.CONTINUES.match(text)]


def _begin_with_times(texts: list[str]) -> Bools:
    """Tell for each text whether its first or its second word is a time."""
    times = stamps.find_times(texts, stamps.YEAR_FIRST)
    return np.asarray((times["form"] != stamps.NO_TIME) & (times["place"] <= 1))


def _holds_records(texts: list[str]) -> bool:
    """Tell whether most lines are JSON or logfmt, or begin with a time."""
    texts = _first_lines(texts)
    pairs = zip(texts, records.decoded(texts), strict=True)
    is_record = np.array([bool(record or LOGFMT_START.match(text)) for text, record in pairs], bool)
    return bool(np.count_nonzero(_begin_with_times(texts) | is_record) > MOST * len(texts))


def _form_of(texts: list[str], options: ReadOptions, is_wrapped: bool) -> Form:
    """Find how a program writes its events, from lines whose envelopes are off. JSON and plain lines may be mixed."""
    texts = _first_lines(texts)
    if not texts:
        return Form()
    decoded = records.decoded(texts)
    plain = [text for text, record in zip(texts, decoded, strict=True) if record is None]
    json_records = [record for record in decoded if record is not None]
    form = _form_of_records(json_records, options) if json_records else Form()

    clocked = [text for text in plain if MAY_HAVE_TIME.search(text[: stamps.FURTHEST])]
    record_times = [str(record.get(form.time, "")) for record in json_records if form.time]
    if options.date_order is None:
        order, is_doubtful = timeline.date_order_of(record_times + clocked)
        form = form.replace(order=order, is_order_doubtful=is_doubtful)
    else:
        form = form.replace(order=stamps.ORDERS.index(options.date_order))

    times = stamps.find_times(clocked, form.order)
    place = timeline.usual_place(times)
    has_time = events.has_own_time(times, place)
    if is_wrapped:  # bare messages are common there, and many quote a date
        has_time &= times["place"] <= 1
    timed_count = int(has_time.sum())
    if form.record and len(json_records) >= timed_count:
        return form
    if not form.record and len(json_records) > len(plain):  # records that are no log's
        return Form()

    timed_share = NEARLY_ALL if is_wrapped else MOST
    if timed_count and timed_count >= timed_share * len(plain):
        are_dated = (times["form"] == stamps.DATED).sum() > MOST * timed_count
        form = form.replace(record="a time" if are_dated else "a clock", place=place, quirks=prefixes.quirks_of(plain))
    elif sum(bool(levels.AT_START.match(text)) for text in plain) > NEARLY_ALL * len(plain):
        form = form.replace(record="a level")
    else:
        return Form(order=form.order)
    is_logfmt = sum(bool(LOGFMT_START.match(text)) for text in plain) > MOST * len(plain)
    return form.replace(record="logfmt") if is_logfmt else form


def _form_of_records(json_records: list[records.Fields], options: ReadOptions) -> Form:
    """Find the keys of the message and the time. The form is blank if the records are no log's."""
    counts = Counter(chain.from_iterable(json_records))
    keys = [key for key, count in counts.most_common(records.MAX_COLUMNS) if count >= MOST * len(json_records)]
    if not options.is_log and records.key_among(keys, records.MESSAGES) is None:
        return Form()
    values = {key: [record[key] for record in json_records if record.get(key) is not None] for key in keys}
    fitted = options.columns if options.layers else ()  # the model's message, and then its time
    time_keys = _by_preference(keys, (*fitted[1:], *records.TIMES))
    time = next((key for key in time_keys if _are_times(key, values[key])), None)
    text_keys = [key for key in keys if key != time and any(isinstance(value, str) for value in values[key])]
    message = records.key_among(text_keys, (*fitted[:1], *records.MESSAGES))
    if options.is_log:
        spaces = {key: sum(str(value).count(" ") for value in values[key]) for key in text_keys}
        message = message or max(spaces, key=spaces.__getitem__, default=None)
        return Form("JSON", message, time) if message or fitted else Form()
    if message is not None and _look_like_events(values, message, time):
        return Form("JSON", message, time)
    return Form()


def _look_like_events(values: dict[str, list[Any]], message: str, time: str | None) -> bool:
    """Tell whether records with a message have two of these: a level, a time, digits in most messages.

    Without a level, the messages must also be phrases, with few numbers beside them.
    """
    messages = list(map(str, values[message]))
    has_digits = np.mean([any(map(str.isdigit, text)) for text in messages]) > MOST
    level = records.key_among(values, levels.NAMES)
    if level is not None and any(levels.is_level(str(value), level) for value in values[level]):
        return bool(has_digits or time)
    are_phrases = np.mean([" " in text for text in messages]) > MOST
    number_count = sum(all(isinstance(value, int | float) for value in values[key]) for key in values if key != time)
    return bool(time and has_digits and are_phrases and number_count <= MAX_NUMBERS)


def _by_preference(keys: list[str], wanted: Sequence[str]) -> list[str]:
    """Sort keys by their first position in `wanted`, in any case. The others come last."""
    ranks = {key.lower(): rank for rank, key in reversed(list(enumerate(wanted)))}
    return sorted(keys, key=lambda key: ranks.get(key.lower(), len(ranks)))


def _are_times(key: str, values: list[object]) -> bool:
    """Under a key that does not say so, a number is no time, and nor is a text that goes on after one."""
    if key.lower() in records.MESSAGES:
        return False
    are_bare = all(isinstance(value, str) and len(value) <= MAX_TIME_LENGTH and ":" in value for value in values)
    if key.lower() not in records.TIMES and not are_bare:
        return False
    return bool(_begin_with_times(list(map(str, values))).sum() > NEARLY_ALL * len(values))
