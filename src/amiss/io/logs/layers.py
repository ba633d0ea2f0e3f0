"""Decide from some lines whether they are a log, and what its layers are."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np

from amiss.io.logs import events, prefixes, records, stamps, timeline
from amiss.io.logs.envelopes import ENVELOPES
from amiss.io.options import Form, Layers, ReadOptions
from amiss.items import levels

SAMPLE = 400  # lines
ENOUGH = 20  # lines, for an input to show a form other than the fitted one
MOST, NEARLY_ALL = 0.5, 0.8  # shares of the lines
MAX_NUMBERS = 3  # among the fields of records that have no level, for them to be a log and not a table
MAY_HAVE_TIME = re.compile(r"\d[:.]\d\d|\d{6}")
LOGFMT_START = re.compile(r"[\w.@-]+=\S* +[\w.@-]+=|[\w.@-]+=\"")


def sample_of(texts: Sequence[object]) -> list[str]:
    """The first lines, and others from all through."""
    rest = texts[SAMPLE // 2 :: 1 + 2 * len(texts) // SAMPLE]
    return [each for each in (*texts[: SAMPLE // 2], *rest) if isinstance(each, str) and each.strip()]


def layers_of(sample: Sequence[str], options: ReadOptions) -> Layers | None:
    """None if they are no log. What a model has fitted holds, but a large input may show another form."""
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
    """The outermost first."""
    found: list[str] = []
    while name := _next_envelope(sample, found):
        found.append(name)
    return tuple(found)


def _next_envelope(sample: Sequence[str], outer: list[str]) -> str | None:
    texts = [each for each in events.unwrapped(sample, outer).texts if not events.CONTINUES.match(each)]
    for name, envelope in ENVELOPES.items():
        if name in outer or (envelope.follows and not set(outer[-1:]) & set(envelope.follows)):
            continue
        if envelope.wraps(texts) <= MOST * len(texts):
            continue
        if not envelope.needs_record or _holds_records(events.unwrapped(texts, [name]).texts):
            return name
    return None


def _holds_records(texts: list[str]) -> bool:
    """Whether most lines are JSON or logfmt, or begin with a time or an envelope."""
    texts = [each for each in texts if not events.CONTINUES.match(each)]
    found = stamps.found_in(texts, stamps.YEAR_FIRST)
    has_time = (found["form"] != stamps.NO_TIME) & (found["place"] <= 1)
    is_record = [bool(own or LOGFMT_START.match(text)) for text, own in zip(texts, records.decoded(texts), strict=True)]
    return bool(np.count_nonzero(has_time | np.array(is_record, bool)) > MOST * len(texts))


def _form_of(texts: list[str], options: ReadOptions, is_wrapped: bool) -> Form:
    heads = [each for each in texts if not events.CONTINUES.match(each)]
    decoded = records.decoded(heads)
    plain = [text for text, record in zip(heads, decoded, strict=True) if record is None]
    found = [record for record in decoded if record is not None]
    form = _form_of_records(found, options) if found else Form()
    clocked = [each for each in plain if MAY_HAVE_TIME.search(each[: stamps.FURTHEST])]
    dated = [str(record.get(form.time, "")) for record in found if form.time] + clocked
    order, is_doubtful = timeline.date_order_of(dated)
    if options.date_order is not None:
        order, is_doubtful = stamps.ORDERS.index(options.date_order), False
    form = form.replace(order=order, is_order_doubtful=is_doubtful)

    own = stamps.found_in(clocked, order)
    place = timeline.usual_place(own)
    has_time = events.has_own_time(own, place)
    if is_wrapped:  # bare messages are common there, and many quote a date
        has_time &= own["place"] <= 1
    timed = int(has_time.sum())
    if form.record and len(found) >= timed:
        return form
    if not heads or (found and not form.record and len(found) > len(plain)):
        return Form()
    if timed and timed >= (NEARLY_ALL if is_wrapped else MOST) * len(plain):
        record = "a time" if (own["form"] == stamps.DATED).sum() > MOST * timed else "a clock"
        form = form.replace(record=record, place=place, quirks=prefixes.quirks_of(plain))
    elif sum(bool(levels.AT_START.match(each)) for each in plain) > NEARLY_ALL * len(plain):
        form = form.replace(record="a level")
    else:
        return Form(order=order)
    is_logfmt = sum(bool(LOGFMT_START.match(each)) for each in plain) > MOST * len(plain)
    return form.replace(record="logfmt") if is_logfmt else form


def _form_of_records(found: list[records.Fields], options: ReadOptions) -> Form:
    """They are a log if they have a message, and two of these: a level, a time, digits in most messages."""
    counts = Counter(chain.from_iterable(found))
    keys = [key for key, count in counts.most_common(records.MAX_COLUMNS) if count >= MOST * len(found)]
    values = {key: [record[key] for record in found if record.get(key) is not None] for key in keys}
    if not options.is_log and records.key_among(keys, records.MESSAGES) is None:
        return Form()
    fitted = options.columns if options.layers else ()
    time = next(
        (key for key in _by_preference(keys, (*fitted[1:], *records.TIMES)) if _are_times(key, values[key])), None
    )
    phrases = [key for key in keys if key != time and any(isinstance(each, str) for each in values[key])]
    message = records.key_among(phrases, (*fitted[:1], *records.MESSAGES))
    if options.is_log:
        message = message or max(
            phrases, key=lambda key: sum(str(each).count(" ") for each in values[key]), default=None
        )
        return Form("JSON", message, time) if message or fitted else Form()
    if message is None:
        return Form()
    level = records.key_among(keys, levels.NAMES)
    has_level = level is not None and any(levels.is_level(str(each), level) for each in values[level])
    has_digits = np.mean([any(map(str.isdigit, str(each))) for each in values[message]]) > MOST
    numbers = sum(all(isinstance(each, int | float) for each in values[key]) for key in keys if key != time)
    is_phrase = np.mean([" " in str(each) for each in values[message]]) > MOST
    is_log = (has_digits or time) if has_level else (time and has_digits and is_phrase and numbers <= MAX_NUMBERS)
    return Form("JSON", message, time) if is_log else Form()


def _by_preference(keys: list[str], wanted: Sequence[str]) -> list[str]:
    ranks = {each.lower(): rank for rank, each in reversed(list(enumerate(wanted)))}
    return sorted(keys, key=lambda key: ranks.get(key.lower(), len(ranks)))


def _are_times(key: str, values: list[object]) -> bool:
    """Under a key that does not say so, a number is no time, and nor is a text that goes on after one."""
    if key.lower() not in records.TIMES and not all(
        isinstance(each, str) and len(each) < 36 and ":" in each for each in values
    ):
        return False
    found = stamps.found_in(list(map(str, values)), stamps.YEAR_FIRST)
    return key.lower() not in records.MESSAGES and bool(
        ((found["form"] != stamps.NO_TIME) & (found["place"] <= 1)).sum() > NEARLY_ALL * len(values)
    )
