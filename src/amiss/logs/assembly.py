"""Write out each event's parts as bytes: its level with its message, and then a `key=value` for each field.

A message in logfmt is a record too, and gives its own level, message and fields.
"""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from amiss.core import utf8
from amiss.core.arrays import Fields, Floats, Ints, record_type
from amiss.core.compiled import inlined, kernel
from amiss.core.utf8 import Bytes
from amiss.items import levels

LEAST_PAIRS = 3  # of a line in logfmt
LEVEL, MESSAGE, STAMP, OTHER = range(4)  # what a key of logfmt names
ROLES = {
    **dict.fromkeys(levels.USUAL_NAMES, LEVEL),
    **dict.fromkeys(("message", "msg", "log", "event"), MESSAGE),
    **dict.fromkeys(("time", "ts", "t", "timestamp", "@timestamp"), STAMP),
}
KEYS, KEY_STARTS = utf8.joined(list(ROLES))
KEY_ROLES = np.array(list(ROLES.values()))
IS_OF_KEY = np.array([byte > 127 or chr(byte).isalnum() or chr(byte) in "_.@-" for byte in range(256)])
BLANK, EQUALS, QUOTE, BACKSLASH, ZERO, NINE, LOWER_A, LOWER_Z = b' ="\\09az'
KLOG_LEVELS = tuple(b"IWEF")

PAIR = record_type(start=np.int64, equals=np.int64, value=np.int64, value_end=np.int64, role=np.int64)


class Assembled(NamedTuple):
    text: Bytes
    text_starts: Ints  # part i runs from text_starts[i] to text_starts[i + 1],
    starts: Ints  # and event i has the parts from starts[i] to starts[i + 1]
    hashes: Floats  # of all that each event holds


def assembled(
    heads: Sequence[str], written_levels: Sequence[str], fields: Mapping[str, Sequence[str]], others: Sequence[str],
    owners: Sequence[int],
) -> Assembled:  # fmt: skip
    """There may be no levels at all. `others` are further parts, of the events that `owners` gives in rising order."""
    texts = [*heads, *written_levels, *chain.from_iterable(fields.values()), *fields, *others]
    text, starts = utf8.joined(texts)
    return Assembled(
        *_assembled(text, starts, len(heads), bool(written_levels), len(fields), np.array(owners, np.int64))
    )


@kernel
def _assembled(
    text: Bytes, starts: Ints, count: int, has_levels: bool, field_count: int, owners: Ints
) -> tuple[Bytes, Ints, Ints, Floats]:
    cells = count * (1 + has_levels)  # the places among the texts of the first cell, name and further part
    names = cells + count * field_count
    others = names + field_count
    name_size = starts[others] - starts[names] + field_count
    out = np.empty(len(text) + count * (name_size + 2), np.uint8)
    ends = np.zeros(len(starts) + starts[count] // 3 + count, np.int64)  # of the parts in `out`, after a 0
    firsts = np.zeros(count + 1, np.int64)
    hashes = np.empty(count)
    pairs = np.empty(np.diff(starts[: count + 1]).max() // 3 + 1 if count else 0, PAIR)
    parts = 0
    other = 0
    for event in range(count):
        used = ends[parts]
        if has_levels:
            used = _copy(text, starts[count + event], starts[count + event + 1], out, used)
            used = _put(BLANK, out, used)
        head = text[starts[event] : starts[event + 1]]
        pair_count = _find_pairs(head, pairs)
        if pair_count >= LEAST_PAIRS:
            parts = _put_pairs(head, pairs[:pair_count], out, used, ends, parts)
        else:
            parts += 1
            ends[parts] = _put_head(head, out, used)
        while other < len(owners) and owners[other] == event:
            ends[parts + 1] = _copy(text, starts[others + other], starts[others + other + 1], out, ends[parts])
            parts += 1
            other += 1
        for field in range(field_count):
            cell = cells + field * count + event
            if starts[cell + 1] > starts[cell]:
                used = _copy(text, starts[names + field], starts[names + field + 1], out, ends[parts])
                parts += 1
                ends[parts] = _copy(text, starts[cell], starts[cell + 1], out, _put(EQUALS, out, used))
        firsts[event + 1] = parts
        hashes[event] = _hash(out[ends[firsts[event]] : ends[parts]])
    return out[: ends[parts]], ends[: parts + 1].copy(), firsts, hashes


@inlined
def _put_head(head: Bytes, out: Bytes, used: int) -> int:
    """klog's level is a letter before the date, as in `E0302`, and becomes a word."""
    is_klog = len(head) > 5 and head[0] in KLOG_LEVELS and head[5] == BLANK
    for at in range(1, 5 if is_klog else 0):
        is_klog = is_klog and ZERO <= head[at] <= NINE
    if is_klog:
        return _copy(head, 5, len(head), out, _put(head[0], out, used))
    return _copy(head, 0, len(head), out, used)


@inlined
def _put_pairs(head: Bytes, pairs: Fields, out: Bytes, used: int, ends: Ints, parts: int) -> int:
    """The level in capitals with the message, and then each other pair but the time. Returns the count of parts."""
    level = _first(pairs, LEVEL)
    message = _first(pairs, MESSAGE)
    for at in range(pairs[level].value, pairs[level].value_end) if level >= 0 else range(0):
        used = _put(head[at] - 32 * (LOWER_A <= head[at] <= LOWER_Z), out, used)
    used = _put(BLANK, out, used)
    if message >= 0:
        used = _copy(head, pairs[message].value, pairs[message].value_end, out, used)
    parts += 1
    ends[parts] = used
    for at in range(len(pairs)):
        if at not in (level, message) and pairs[at].role != STAMP:
            used = _copy(head, pairs[at].start, pairs[at].equals + 1, out, used)
            used = _copy(head, pairs[at].value, pairs[at].value_end, out, used)
            parts += 1
            ends[parts] = used
    return parts


@inlined
def _find_pairs(line: Bytes, pairs: Fields) -> int:
    """How many `key=value` a line has; or 0 if it holds anything else, as one that is cut short does."""
    count = 0
    at = 0
    while at < len(line):
        start = at
        while at < len(line) and IS_OF_KEY[line[at]]:
            at += 1
        if at == start or at == len(line) or line[at] != EQUALS:
            return 0
        pair = pairs[count]
        count += 1
        pair.start = start
        pair.equals = at
        pair.role = _role_of(line[start:at])
        closing = _closing_quote(line, at + 1)
        pair.value = at + 1 + (closing > 0)
        at = max(closing, at + 1)
        while at < len(line) and line[at] > BLANK:
            at += 1
        pair.value_end = closing or at
        while at < len(line) and line[at] == BLANK:
            at += 1
    return count


@inlined
def _closing_quote(line: Bytes, start: int) -> int:
    """Of a value that is quoted as a whole; or 0."""
    if start >= len(line) or line[start] != QUOTE:
        return 0
    at = start + 1
    while at < len(line) and line[at] != QUOTE:
        at += 1 + (line[at] == BACKSLASH)
    return at if at == len(line) - 1 or (at < len(line) and line[at + 1] == BLANK) else 0


@inlined
def _role_of(key: Bytes) -> int:
    for known in range(len(KEY_ROLES)):
        is_same = KEY_STARTS[known + 1] - KEY_STARTS[known] == len(key)
        for at in range(len(key) if is_same else 0):
            is_same = is_same and key[at] == KEYS[KEY_STARTS[known] + at]
        if is_same:
            return int(KEY_ROLES[known])
    return OTHER


@inlined
def _first(pairs: Fields, role: int) -> int:
    for at in range(len(pairs)):
        if pairs[at].role == role:
            return at
    return -1


@inlined
def _hash(text: Bytes) -> float:
    """FNV-1a, of which single precision keeps what it can."""
    found = np.uint64(0xCBF29CE484222325)
    for byte in text:
        found = (found ^ np.uint64(byte)) * np.uint64(0x100000001B3)
    return float((found ^ found >> np.uint64(32)) & np.uint64(0xFFFFFF))


@inlined
def _copy(text: Bytes, start: int, stop: int, out: Bytes, used: int) -> int:
    for at in range(stop - start):
        out[used + at] = text[start + at]
    return used + stop - start


@inlined
def _put(byte: int, out: Bytes, used: int) -> int:
    out[used] = byte
    return used + 1
