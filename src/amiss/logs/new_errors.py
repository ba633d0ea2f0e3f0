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
ERROR_SEVERITY = 2.0  # each event of a new error adds as much to its incident as a row of a plain fault in a metric
QUIET = 1800.0  # seconds without a new error end the incident
CASCADE = 600.0  # seconds after one new error within which another is part of the same trouble
REMEMBERED = 6 * 3600.0  # seconds for which an error must stay away before it can open an incident again
LATENESS = 60.0  # seconds by which threads may write their lines out of order
LONGEST_QUOTE = 300  # characters of a message in an incident's reason
EXACT_BITS = 52  # of a hash fit in a float, which is all that a stream's notes hold
ALIKE = 0.6  # errors with this Jaccard similarity in words are variants, which may differ only in a name
MAX_VARIANTS = 4  # of one error open incidents. With more, what differs is taken for a parameter.


def mark_incidents(
    events: Events, matched: Matched, findings: Findings, parameters: Parameters, memory: Fields, notes: Fields
) -> None:
    """In `findings`, mark the new errors that open or join an incident. It advances `memory` and `notes`."""
    rows = np.flatnonzero((matched.new_errors >= 0) & (findings.rows["mark"] != policy.FINE)).tolist()
    quotes = _quotes([events.messages[row] for row in rows], parameters)
    for row, quote in zip(rows, quotes, strict=True):
        now = float(events.seconds[row])
        shape = matched.new_errors[row]
        is_open = bool(memory.last_error) and -LATENESS <= now - memory.last_error < QUIET
        key = float(matched.traits[shape]["key"] % 2**EXACT_BITS)
        max_variants = 1 if is_open else MAX_VARIANTS
        is_novel = _remember(key, _word_bits(matched.templates[shape]), now, max_variants, notes)
        if not (is_open or is_novel):
            continue

        is_in_cascade = not notes.last_novelty or abs(now - notes.last_novelty) <= CASCADE
        joins = is_open and (is_in_cascade or not is_novel)
        finding = findings.rows[row]
        finding.mark = policy.INSIDE if joins else policy.OPENS
        finding.slot = policy.OWN_SLOT
        finding.severity = ERROR_SEVERITY
        blame = findings.blame[row]
        deviation = Deviation(NEW_ERROR, FAR_OFF + finding.score - NEW_TEMPLATE, np.nan, _phrase(quote, blame.reason))
        findings.blame[row] = blame._replace(deviations=[deviation])

        memory.last_error = now
        if is_novel:
            notes.last_novelty = now


def end_if_quiet(now: float, last_written: float, memory: Fields) -> None:
    """End the incident after a quiet time. `now` is the log's clock, and `last_written` the last event's own time.

    An error that was dated far ahead of the last event does not keep the incident open until then.
    """
    if memory.last_error - last_written >= QUIET or now - memory.last_error >= QUIET:
        memory.last_error = 0


def _remember(key: float, words: int, now: float, max_variants: int, notes: Fields) -> bool:
    """Note that an error has come, if need be in place of the one that has been gone longest.

    Returns whether it is novel: it has not come lately, and nor have `max_variants` like it.
    """
    is_recent = np.abs(now - notes.error_times) <= REMEMBERED
    (entries,) = (notes.error_keys == key).nonzero()
    is_novel = not is_recent[entries].any()
    if is_novel:
        recent = map(int, notes.error_words[is_recent])
        variants = sum((words & other).bit_count() >= ALIKE * (words | other).bit_count() for other in recent)
        is_novel = variants < max_variants
    entry = entries[0] if len(entries) else notes.error_times.argmin()
    notes.error_keys[entry] = key
    notes.error_words[entry] = words
    notes.error_times[entry] = now
    return is_novel


@lru_cache(maxsize=1024)
def _word_bits(template: str) -> int:
    """The set of a template's words after its level and source, as a bit for each word's hash."""
    message = template[levels.start_of_message(template) :]
    return sum({1 << zlib.crc32(word.encode()) % EXACT_BITS for word in words_of(message)})


def _quotes(messages: list[str], parameters: Parameters) -> list[str]:
    """Each message on one line, with stars for its credentials and parameters, since an incident is sent to others."""
    lines = [" ".join(message.split())[:LONGEST] for message in messages]
    masked = shaped([credentials.masked(line) for line in lines])
    quotes = [parameters.widened(parameters.template_of(shape))[:LONGEST_QUOTE] for shape in masked.shapes]
    return [quotes[code] for code in masked.codes]


def _phrase(quote: str, reason: str) -> str:
    """The reason of an incident. It lists the event's new words only if the quote has masked none of them."""
    novelty = reason.partition(NEAREST)[0]
    new_words = novelty.removeprefix(NEW_WORDS).split(", ") if novelty.startswith(NEW_WORDS) else []
    if not set(new_words) <= set(words_of(quote)):
        return f'a new error, "{quote}"'
    return f'a new error, "{quote}": {novelty}'
