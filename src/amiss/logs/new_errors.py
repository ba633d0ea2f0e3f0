"""A new template at the level of an error opens an incident, and its repeats open no other."""

import zlib
from functools import lru_cache

import numpy as np

from amiss.alerting import policy
from amiss.core.arrays import Fields
from amiss.detector import FAR_OFF, Deviation
from amiss.engine.findings import Findings
from amiss.items import levels
from amiss.logs import credentials
from amiss.logs.blame import NEAREST, NEW_WORDS
from amiss.logs.events import Events
from amiss.logs.matching import NEW_TEMPLATE, Matched
from amiss.logs.parameters import Parameters
from amiss.logs.shapes import LONGEST, shaped
from amiss.logs.words import words_of

NEW_ERROR = "new error"
ERROR_SEVERITY = 2.0  # that each event of a new error adds: as much as a row of a plain fault in a metric
QUIET = 1800.0  # seconds without a new error end that incident
CASCADE = 600.0  # seconds after one new error within which another is part of the same trouble
REMEMBERED = 6 * 3600.0  # seconds since an error last came, after which it is news again
LATENESS = 60.0  # threads write their lines a little out of order
LONGEST_QUOTE = 300  # characters
EXACT_BITS = 52  # that a float holds
ALIKE = 0.6  # of their words are shared by errors that may differ only in a name
VARIANTS = 4  # of an error are news. With more, what differs is taken for a parameter.


def tell(
    events: Events, found: Matched, findings: Findings, parameters: Parameters, memory: Fields, notes: Fields
) -> None:
    """Mark the events that open or join the incident."""
    judged = findings.rows
    rows = np.flatnonzero((found.new_errors >= 0) & (judged["mark"] != policy.FINE)).tolist()
    for row, quote in zip(rows, _quotes([events.messages[row] for row in rows], parameters), strict=True):
        now = float(events.seconds[row])
        shape = found.new_errors[row]
        is_open = bool(memory.last_error) and -LATENESS <= now - memory.last_error < QUIET
        key = float(found.traits[shape]["key"] % 2**EXACT_BITS)
        is_novel = _remember(key, _word_bits(found.templates[shape]), now, 1 if is_open else VARIANTS, notes)
        if not (is_open or is_novel):
            continue
        opens = not is_open or (is_novel and abs(now - (notes.last_novelty or now)) > CASCADE)
        judged[row].mark = policy.OPENS if opens else policy.INSIDE
        judged[row].slot = policy.OWN_SLOT
        judged[row].severity = ERROR_SEVERITY
        why = findings.blame[row]
        size = FAR_OFF + judged[row].score - NEW_TEMPLATE
        findings.blame[row] = why._replace(deviations=[Deviation(NEW_ERROR, size, np.nan, _phrase(quote, why.reason))])
        memory.last_error = now
        if is_novel:
            notes.last_novelty = now


def end_if_quiet(now: float, last_written: float, memory: Fields) -> None:
    """`now` is the log's clock. An error that was dated far ahead of the last event does not stay open until then."""
    if memory.last_error - last_written >= QUIET or now - memory.last_error >= QUIET:
        memory.last_error = 0


def _remember(key: float, words: int, now: float, variants: int, notes: Fields) -> bool:
    """Note that an error has come, in place of the one longest gone.

    Returns whether it is news: it has not come of late, and nor have so many `variants` of it.
    """
    is_recent = np.abs(now - notes.error_times) <= REMEMBERED
    (known,) = (notes.error_keys == key).nonzero()
    is_novel = not is_recent[known].any()
    if is_novel:
        others = map(int, notes.error_words[is_recent])
        alike = sum((words & each).bit_count() >= ALIKE * (words | each).bit_count() for each in others)
        is_novel = alike < variants
    place = known[0] if len(known) else notes.error_times.argmin()
    notes.error_keys[place] = key
    notes.error_words[place] = words
    notes.error_times[place] = now
    return is_novel


@lru_cache(maxsize=1024)
def _word_bits(template: str) -> int:
    """A bit for each word after its level and source, chosen by a hash."""
    message = template[levels.start_of_message(template) :]
    return sum({1 << zlib.crc32(word.encode()) % EXACT_BITS for word in words_of(message)})


def _quotes(messages: list[str], parameters: Parameters) -> list[str]:
    """Each message on one line, with stars for its credentials and parameters: an incident is sent to others."""
    found = shaped([credentials.masked(" ".join(each.split())[:LONGEST]) for each in messages])
    quotes = [parameters.widened(parameters.template_of(each))[:LONGEST_QUOTE] for each in found.shapes]
    return [quotes[code] for code in found.codes]


def _phrase(quote: str, reason: str) -> str:
    """The reason of an incident. It lists the event's new words only if the quote has masked none of them."""
    novelty = reason.partition(NEAREST)[0]
    new_words = novelty.removeprefix(NEW_WORDS).split(", ") if novelty.startswith(NEW_WORDS) else []
    if not set(new_words) <= set(words_of(quote)):
        return f'a new error, "{quote}"'
    return f'a new error, "{quote}": {novelty}'
