"""A line's *shape*: its text with a star for each part that is plainly a parameter. And its numbers."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from amiss.core import utf8
from amiss.core.arrays import Floats, Ints
from amiss.core.compiled import inlined, kernel
from amiss.core.utf8 import Bytes
from amiss.items.levels import SEVERITIES

FIELD = "\t"  # begins the shape of a part that is no message
TAB, LINE_FEED = b"\t\n"
DELIMITERS = "=,;()[]{}\"'<>|"
LONGEST = 2000  # bytes of a line that are read
HEADER_WORDS = 4  # among which a bracket holds a thread or a process
MAX_PLACE = 4  # numbers after one word that are told apart
DURATION = 1  # in place of the hash of a unit of time. Such numbers are in milliseconds.
SPACE, DELIMITER, LETTER, DIGIT, WIDE = range(5)  # the classes of bytes. A wide one begins a CJK character.
STAR, COLON, SLASH, BACKSLASH, DOT, EQUALS, COMMA, OPEN, CLOSE, BLANK, MINUS, AT_SIGN, TILDE = b"*:/\\.=,[] -@~"
ZERO, NINE, UPPER_A, LOWER_A, LOWER_F, LOWER_M, LOWER_N, LOWER_S, LOWER_U, MICRO = b"09Aafmnsu\xb5"
HASH_RANGE, WORD_SHIFT, UNIT_SHIFT = 2**28, 32, 4  # how a number's slot is packed

CLASSES = np.full(256, LETTER, np.uint8)
CLASSES[:33], CLASSES[list(DELIMITERS.encode())], CLASSES[48:58], CLASSES[0xE3:0xF0] = SPACE, DELIMITER, DIGIT, WIDE


@inlined
def hash_of(text: Bytes, start: int, stop: int) -> int:
    """FNV-1a, whatever the letters' case."""
    found = np.uint64(0xCBF29CE484222325)
    for at in range(start, stop):
        found = (found ^ np.uint64(text[at] | 32)) * np.uint64(0x100000001B3)
    return int(np.int64(found >> np.uint64(8)))


def follows(slot: int, word: str) -> bool:
    """Whether the number in this slot comes after that word."""
    return as_in_slots(word) == slot >> WORD_SHIFT


def as_in_slots(word: str) -> int:
    return _hash_word(word) % HASH_RANGE


@inlined
def is_duration(slot: int) -> bool:
    return (slot >> UNIT_SHIFT) % HASH_RANGE == DURATION


def _hash_word(word: str) -> int:
    """It is interpreted, so that importing compiles nothing."""
    data = np.frombuffer(word.encode(), np.uint8)
    with np.errstate(over="ignore"):
        return hash_of(data, 0, len(data))


class Lexicon(NamedTuple):
    """Sorted hashes."""

    calendar: Ints
    domains: Ints
    levels: Ints


@cache
def _lexicon() -> Lexicon:
    calendar = "jan feb mar apr may jun jul aug sep oct nov dec mon tue wed thu fri sat sun"
    lists = calendar.split(), ["com", "net", "org", "edu", "gov", "local", "internal", "lan"], SEVERITIES
    return Lexicon(*(np.sort(np.array(list(map(_hash_word, words)), np.int64)) for words in lists))


class Shaped(NamedTuple):
    shapes: list[str]  # distinct
    codes: Ints  # each line's shape
    starts: Ints  # line i has the numbers from starts[i] to starts[i + 1]
    slots: Ints  # from the top: a hash of the word before a number, one of its unit, and its place after that word
    values: Floats


def shaped(messages: Sequence[str]) -> Shaped:
    return shaped_parts(*utf8.joined(messages), np.arange(len(messages) + 1))


def shaped_parts(text: Bytes, starts: Ints, firsts: Ints) -> Shaped:
    """Of texts as `utf8.joined` gives them. Those at `firsts` are messages; any other's shape has `FIELD` first."""
    shapes, codes, number_starts, slots, values = _shaped(text, starts, firsts, CLASSES, *_lexicon())
    return Shaped(shapes.tobytes().decode(errors="ignore").split("\n")[:-1], codes, number_starts, slots, values)


@kernel
def _shaped(
    text: Bytes, starts: Ints, messages: Ints, classes: Bytes, calendar: Ints, domains: Ints, levels: Ints
) -> tuple[Bytes, Ints, Ints, Ints, Floats]:
    """The distinct shapes, a line each; and the rest of `Shaped`.

    What stands before a line's first word is dropped, but for a duration's value; and a run of parameters is one star.
    """
    count, size = len(starts) - 1, starts[-1] - starts[0]
    out, firsts = np.empty(2 * (size + count) + 1, np.uint8), np.zeros(count + 1, np.int64)
    slots, values, used, found = np.empty(size // 2 + count, np.int64), np.empty(size // 2 + count), 0, 0
    codes = np.empty(count, np.int64)
    shape_starts = np.zeros(count + 1, np.int64)
    table = np.full(2 * count + 1, -1)  # of shapes, by their hashes
    distinct = 0
    message = 0
    for line in range(count):
        at, stop, words, word, place, star, has_space = starts[line], starts[line + 1], 0, 0, 0, -1, False
        out[used] = TAB
        used += line != messages[message]
        message += line == messages[message]
        beginning = used
        while at < min(stop, starts[line] + LONGEST):
            byte, end = text[at], at + 1
            if classes[byte] == SPACE:
                at, has_space = end, True
                continue
            is_parameter, is_word = False, classes[byte] != DELIMITER and byte != COLON
            if byte == OPEN and words < HEADER_WORDS:
                end = _bracket_end(text, at, stop, levels)
                is_parameter = end > at + 1
            elif is_word:
                end, is_parameter = _token(text, at, stop, classes, calendar, domains)
                is_word = not is_parameter and (end > at + 1 or byte >= UPPER_A)
                place += is_parameter
                if is_parameter and (place <= MAX_PLACE or not words):
                    values[found], unit = _number(text, at, end)
                    factor = _milliseconds(text, unit, end)
                    unit_hash = DURATION if factor else hash_of(text, unit, end) % HASH_RANGE
                    values[found] *= factor or 1
                    slots[found] = (word % HASH_RANGE << WORD_SHIFT) + (unit_hash << UNIT_SHIFT) + place % 2**UNIT_SHIFT
                    found += not np.isnan(values[found]) and (words > 0 or factor > 0)
            if is_word:
                words, word, place = words + 1, hash_of(text, at, end), 0
            if is_parameter and star >= 0:
                used = star
            elif words or (byte == OPEN and not is_parameter):
                is_first = used == beginning
                if has_space and not is_first and out[used - 1] == EQUALS and text[at - 1] <= BLANK and end < stop:
                    out[used], used = STAR, used + (text[end] == EQUALS)  # a key with no value
                out[used], used = BLANK, used + (has_space and not is_first)
                for each in range(at, at + 1 if is_parameter else end):
                    out[used], used = STAR if is_parameter else text[each], used + 1
                star = used if is_parameter else star if byte == COMMA else -1
            at, has_space = end, False
        out[used] = LINE_FEED
        shape_starts[distinct + 1] = used + 1
        codes[line] = _code_of(distinct, out, shape_starts, table)
        distinct += codes[line] == distinct
        used = shape_starts[distinct]
        firsts[line + 1] = found
    return out[:used], codes, firsts, slots[:found].copy(), values[:found].copy()


@inlined
def _code_of(new: int, text: Bytes, starts: Ints, table: Ints) -> int:
    """The earlier shape that equals a new one; or else that one, which is then entered in the table."""
    size = starts[new + 1] - starts[new]
    place = hash_of(text, starts[new], starts[new + 1]) % len(table)
    while table[place] >= 0:
        known = table[place]
        is_same = starts[known + 1] - starts[known] == size
        for at in range(size if is_same else 0):
            is_same &= text[starts[known] + at] == text[starts[new] + at]
        if is_same:
            return int(known)
        place = (place + 1) % len(table)
    table[place] = new
    return new


@inlined
def _token(text: Bytes, start: int, stop: int, classes: Bytes, calendar: Ints, domains: Ints) -> tuple[int, bool]:
    """Where a token ends; and whether it is a number, an id, a path, an address or a part of a date."""
    at, has_digit, is_hex, is_plain, slashes, dot = start, False, True, True, 0, -1
    while at < stop and classes[text[at]] == WIDE:
        at += 3
    if at > start:
        return at, False
    while at < stop and LETTER <= classes[text[at]] <= DIGIT:
        byte, kind = text[at], classes[text[at]]
        if byte == COLON and (at + 1 == stop or text[at + 1] <= BLANK or (is_plain and text[at + 1] != SLASH)):
            break
        has_digit, is_hex = has_digit or kind == DIGIT or byte == AT_SIGN, is_hex and LOWER_A <= byte <= LOWER_F
        is_plain, slashes = is_plain and kind == LETTER and byte >= UPPER_A, slashes + (byte in (SLASH, BACKSLASH))
        dot, at = at if byte == DOT else dot, at + 1
    if has_digit or slashes > 1 or (slashes and text[start] in (SLASH, DOT, TILDE)) or (is_hex and at - start >= 6):
        return at, True
    if dot > start:
        return at, _is_among(hash_of(text, dot + 1, at), domains)
    return at, at == start + 3 and text[start] < LOWER_A and _is_among(hash_of(text, start, at), calendar)


@inlined
def _bracket_end(text: Bytes, start: int, stop: int, levels: Ints) -> int:
    """Just after the bracket that closes this one; or just after this one, if it holds a level or never closes."""
    depth, last = 0, start + 1
    for at in range(start, min(stop, start + 200)):
        depth += int(text[at] == OPEN) - int(text[at] == CLOSE)
        last = at + 1 if text[at] == COLON else last
        if not depth:
            end = at
            while text[end - 1] == BLANK:
                end -= 1
            return start + 1 if _is_among(hash_of(text, last, end), levels) else at + 1
    return start + 1


@inlined
def _number(text: Bytes, start: int, stop: int) -> tuple[float, int]:
    """The value of a token such as `-1.5ms`, and where its unit begins; or NaN, for any other."""
    at, value, scale = start + (text[start] == MINUS), 0.0, 0.0
    first = at
    while at < stop and (ZERO <= text[at] <= NINE or (text[at] == DOT and not scale)):
        value, scale = (value, 1.0) if text[at] == DOT else (10 * value + (text[at] - ZERO), 10 * scale)
        at += 1
    is_number = first < at <= first + 18 and stop - at <= 3 and (text[first] != ZERO or scale > 0 or at == first + 1)
    for each in range(at, stop):
        is_number = is_number and not ZERO <= text[each] <= NINE
    return (value / max(scale, 1.0) * (-1 if first > start else 1) if is_number else np.nan), at


@inlined
def _milliseconds(text: Bytes, start: int, stop: int) -> float:
    """In the unit s, ms, us, µs or ns; and 0 for any other."""
    if stop == start or text[stop - 1] != LOWER_S:
        return 0.0
    if stop - start == 1:
        return 1e3
    prefix = text[stop - 2]
    return 1.0 if prefix == LOWER_M else 1e-3 if prefix in (LOWER_U, MICRO) else 1e-6 if prefix == LOWER_N else 0.0


@inlined
def _is_among(key: int, keys: Ints) -> bool:
    at = np.searchsorted(keys, key)
    return bool(at < len(keys) and keys[at] == key)
