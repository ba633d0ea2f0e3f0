"""Find the time near the start of a line: first a clock, and then whatever date stands before it.

No format is looked up. A date is the numbers and the month's name that lead up to the clock, told apart by their sizes.
"""

import calendar
import time
from collections.abc import Sequence

import numpy as np

from amiss.core import utf8
from amiss.core.arrays import Fields, Ints, Records, record_type
from amiss.core.compiled import inlined, kernel
from amiss.core.utf8 import Bytes

NO_TIME, CLOCK_ONLY, DATED = range(3)
DAY_FIRST, MONTH_FIRST, YEAR_FIRST = range(3)
ORDERS = "dmy", "mdy", "ymd"
NO_OFFSET = 10**6
SECOND = 10**6  # microseconds
DAY = 86400 * SECOND

STAMP = record_type(
    form=np.int64,
    micros=np.int64,  # since 1970, or since midnight, by the clock as it is written
    offset=np.int64,  # seconds from UTC, or `NO_OFFSET`
    place=np.int64,  # the words before it
    is_doubtful=np.bool_,  # its date could be read in another order
    is_misread=np.bool_,  # it is no date in the order that was asked for
)

REACH, FURTHEST = 80, 200  # bytes into a line at which a time may begin; and one that follows a `=`
MAX_CLOCK_PLACE = 3  # words before a clock without a date
MAX_SEPARATOR = 4  # bytes between the parts of a time
NAME = -1  # in place of its count of digits, for a month's name
UNIX_TIMES = 10**9, 22 * 10**8  # 2001 to 2039
COLON, DOT, COMMA, SLASH, MINUS, PLUS, EQUALS, QUOTE, BLANK, ZERO = b':.,/-+=" 0'
UPPER_A, UPPER_T, UPPER_Z, LOWER_A, LOWER_M, LOWER_P = b"ATZamp"
LOWER_CASE = 32  # the bit that makes a letter so


def _packed(word: str) -> int:
    return sum((ord(letter) & 31) << 5 * at for at, letter in enumerate(reversed(word)))


_NAMES = "January February March April May June July August September October November December".split()  # noqa: SIM905
MONTHS = np.array([_packed(name[:letters]) for letters in (3, 4, 9) for name in _NAMES])


def found_in(texts: Sequence[str], order: int) -> Records:
    """A `STAMP` for each text. A date without a year is in the last year in which it has passed."""
    if not texts:
        return np.zeros(0, STAMP)
    tomorrow = time.gmtime(time.time() + 86400)
    latest = calendar.timegm(tomorrow) * SECOND
    return _found_in(*utf8.joined(texts), MONTHS, order, tomorrow.tm_year, latest)


@kernel
def _found_in(text: Bytes, starts: Ints, months: Ints, order: int, this_year: int, latest: int) -> Records:
    stamps = np.zeros(len(starts) - 1, STAMP)
    for line in range(len(stamps)):
        own = text[starts[line] : min(starts[line + 1], starts[line] + FURTHEST + 60)]
        stamp = stamps[line]
        if len(own) == 0 or own[0] <= BLANK:
            continue
        for at in range(min(len(own), FURTHEST)):
            if not _is_digit(own, at) or _is_digit(own, at - 1):
                continue
            first = _unix_time(own, at, stamp)
            if first < 0:
                first = _clock_and_date(own, at, months, order, this_year, latest, stamp)
            if first < 0:
                continue
            stamp.place = _words_before(own, first)
            is_near = first <= REACH if stamp.form == DATED else stamp.place <= MAX_CLOCK_PLACE
            if is_near or (stamp.form == DATED and _follows_key(own, first)):
                break
            stamp.form = NO_TIME
    return stamps


@inlined
def _unix_time(text: Bytes, at: int, stamp: Fields) -> int:
    """Seconds, or finer, in the first word of a line. Returns where they begin, or −1."""
    stop = _digits_end(text, at)
    finer = stop - at - 10  # digits
    if finer not in (0, 3, 6, 9) or at > (10 if _follows_key(text, at) else 1) or _is_letter(text, at - 1):
        return -1
    seconds = _value(text, at, at + 10)
    if not UNIX_TIMES[0] < seconds < UNIX_TIMES[1]:
        return -1
    has_fraction = not finer and _byte(text, stop) == DOT
    stamp.micros = seconds * SECOND + _micros(text, stop + 1 if has_fraction else at + 10)
    stamp.offset = 0
    stamp.form = DATED
    return at


@inlined
def _clock_and_date(text: Bytes, at: int, months: Ints, order: int, this_year: int, latest: int, stamp: Fields) -> int:
    """If a clock begins here, fill in the stamp. Returns where its date begins, or −1."""
    seconds, stop, is_plain = _clock(text, at)
    if seconds < 0:
        return -1
    fraction = 0
    if _byte(text, stop) in (DOT, COMMA, COLON) and _is_digit(text, stop + 1):
        is_plain = is_plain and _byte(text, stop) != COLON  # or it may be a MAC address
        fraction = _micros(text, stop + 1)
        stop = _digits_end(text, stop + 1)
    seconds, stop = _by_half_days(text, stop, seconds)
    offset, stop = _offset(text, stop)
    first, year, month, day = _date_before(text, at, stop, months, order, stamp)
    micros = seconds * SECOND + fraction
    stamp.offset = offset
    if first < 0:
        if not is_plain or _byte(text, at - 1) == COLON:
            return -1
        stamp.form = CLOCK_ONLY
        stamp.micros = micros
        return at
    stamp.form = DATED
    stamp.micros = _days(year or this_year, month, day) * DAY + micros
    if not year and stamp.micros > latest:
        stamp.micros = _days(this_year - 1, month, day) * DAY + micros
    return first


@inlined
def _clock(text: Bytes, at: int) -> tuple[int, int, bool]:
    """The seconds since midnight, or −1; where it ends; and whether it is plain enough to do without a date."""
    stop = _digits_end(text, at)
    mark = _byte(text, stop)
    is_plain = False
    if stop - at == 6 and at <= 10:  # 091011
        hours = _value(text, at, at + 2)
        minutes = _value(text, at + 2, at + 4)
        seconds = _value(text, at + 4, stop)
    elif stop - at <= 2 and mark in (COLON, DOT) and _digits_end(text, stop + 1) == stop + 3:
        hours = _value(text, at, stop)
        minutes = _value(text, stop + 1, stop + 3)
        seconds = 0
        stop += 3
        if _byte(text, stop) == mark and _digits_end(text, stop + 1) == stop + 3:
            seconds = _value(text, stop + 1, stop + 3)
            stop += 3
            is_plain = mark == COLON
        elif mark == DOT:
            return -1, at, False
    else:
        return -1, at, False
    if hours > 23 or minutes > 59 or seconds > 60:
        return -1, at, False
    return hours * 3600 + minutes * 60 + seconds, stop, is_plain


@inlined
def _by_half_days(text: Bytes, at: int, seconds: int) -> tuple[int, int]:
    """A clock's seconds and its end, with the AM or PM that may follow it after any sort of space."""
    word = at
    while word < at + 3 and (_byte(text, word) == BLANK or _byte(text, word) > 127):
        word += 1
    half = _byte(text, word) | LOWER_CASE
    is_half = half in (LOWER_A, LOWER_P) and _byte(text, word + 1) | LOWER_CASE == LOWER_M
    if not is_half or _is_letter(text, word + 2):
        return seconds, at
    return seconds % 43200 + 43200 * (half == LOWER_P), word + 2


@inlined
def _offset(text: Bytes, at: int) -> tuple[int, int]:
    """`Z`, `+02`, `+0200` or `+02:00`, in seconds; and where it ends."""
    if _byte(text, at) == UPPER_Z and not _is_letter(text, at + 1):
        return 0, at + 1
    sign = at + (_byte(text, at) == BLANK)
    stop = _digits_end(text, sign + 1)
    if _byte(text, sign) not in (PLUS, MINUS) or stop - sign not in (3, 5):
        return NO_OFFSET, at
    hours = _value(text, sign + 1, sign + 3)
    if stop - sign == 3 and _byte(text, stop) == COLON and _digits_end(text, stop + 1) == stop + 3:
        stop += 3
    minutes = _value(text, stop - 2, stop) if stop - sign > 3 else 0
    if hours > 14 or minutes % 15:
        return NO_OFFSET, at
    return (hours * 3600 + minutes * 60) * (-1 if text[sign] == MINUS else 1), stop


@inlined
def _date_before(
    text: Bytes, clock: int, clock_end: int, months: Ints, order: int, stamp: Fields
) -> tuple[int, int, int, int]:
    """Where it begins, or −1; its year, or 0; its month and its day. `c` is the part next to the clock."""
    c_at, c, c_digits = _part_before(text, clock, months)
    b_at, b, b_digits = _part_before(text, c_at, months)
    a_at, a, a_digits = _part_before(text, b_at, months)
    mark = _byte(text, c_at - 1)
    is_pair = mark in (MINUS, SLASH, DOT) and _is_short(b_digits) and _is_digit(text, c_at - 2)
    is_triple = mark in (MINUS, SLASH, DOT) and _byte(text, b_at - 1) == mark and _is_digit(text, b_at - 2)
    is_doubtful = False
    if b_digits == NAME and _is_short(a_digits) and (c_digits == 4 or (is_triple and c_digits == 2)):
        first, year, month, day = a_at, c, b, a  # 02/Mar/2026
    elif a_digits == NAME and _is_short(b_digits) and c_digits == 4:
        first, year, month, day = a_at, c, a, b  # Mar 2, 2026
    elif a_digits == 4 and a >= 1970 and (b_digits == NAME or _is_short(b_digits)) and _is_short(c_digits):
        first, year, month, day = a_at, a, b, c  # 2026-03-02
    elif b_digits == NAME and _is_short(c_digits):
        first, year, month, day = b_at, _year_after(text, clock_end), b, c  # Mar 2
    elif c_digits == NAME and _is_short(b_digits):
        first, year, month, day = b_at, _year_after(text, clock_end), c, b  # 2 Mar
    elif is_pair and is_triple and _is_short(a_digits) and c_digits in (2, 4) and _byte(text, a_at - 1) != mark:
        is_doubtful = True
        if order == YEAR_FIRST and c_digits == a_digits == 2:
            first, year, month, day = a_at, a, b, c
        elif order == DAY_FIRST or (order == YEAR_FIRST and mark == DOT):
            first, year, month, day = a_at, c, b, a
        else:
            first, year, month, day = a_at, c, a, b
    elif is_pair and not is_triple and c_digits == b_digits == 2:
        is_doubtful = True
        first, year, month, day = (b_at, 0, c, b) if order == DAY_FIRST else (b_at, 0, b, c)
    elif c_digits in (6, 8) and c_at <= 1:
        first, year, month, day = c_at, c // 10000, c // 100 % 100, c % 100  # 20260302
    elif c_digits == 4 and c_at <= 1:
        first, year, month, day = 0, 0, c // 100, c % 100  # I0302, as klog has it
    else:
        return -1, 0, 0, 0
    stamp.is_doubtful = is_doubtful
    stamp.is_misread = is_doubtful and not (month <= 12 and day <= 31)
    if stamp.is_misread:
        month, day = day, month
    if not (1 <= month <= 12 and 1 <= day <= 31 and (year < 100 or 1970 <= year <= 2200)):
        return -1, 0, 0, 0
    return first, year + 2000 * (0 < year < 100), month, day


@inlined
def _part_before(text: Bytes, at: int, months: Ints) -> tuple[int, int, int]:
    """The number or the month's name before a place: where it begins, its value, and its digits or `NAME`, or 0."""
    stop = at - (_byte(text, at - 1) == UPPER_T and _is_digit(text, at - 2))
    while stop > max(at - MAX_SEPARATOR, 0) and not _is_digit(text, stop - 1) and not _is_letter(text, stop - 1):
        stop -= 1
    start = stop
    while _is_digit(text, start - 1):
        start -= 1
    if start < stop:
        return start, _value(text, start, min(stop, start + 9)), stop - start
    packed = 0
    while _is_letter(text, start - 1) and stop - start < 10:
        start -= 1
        packed += (_byte(text, start) & 31) << 5 * (stop - 1 - start)
    for place, month in enumerate(months):
        if month == packed:
            return start, place % 12 + 1, NAME
    return 0, 0, 0


@inlined
def _year_after(text: Bytes, at: int) -> int:
    """As ctime has it, perhaps after the name of a zone; or 0."""
    start = at + 1
    while start < at + 6 and UPPER_A <= _byte(text, start) <= UPPER_Z:
        start += 1
    start += start > at + 1
    if _digits_end(text, start) != start + 4 or _byte(text, start + 4) == MINUS or _is_letter(text, start + 4):
        return 0
    year = _value(text, start, start + 4)
    return year if 1970 <= year <= 2200 else 0


@inlined
def _days(year: int, month: int, day: int) -> int:
    """Since 1970. Years are counted from March, so that a leap day comes last."""
    year -= month <= 2
    day_of_year = (153 * ((month + 9) % 12) + 2) // 5 + day - 1
    return 365 * year + year // 4 - year // 100 + year // 400 + day_of_year - 719468


@inlined
def _words_before(text: Bytes, stop: int) -> int:
    """Those that a space has ended, so that `time="` is none."""
    words = 0
    has_word = False
    for at in range(stop):
        words += has_word and text[at] <= BLANK
        has_word = text[at] > BLANK and (has_word or _is_digit(text, at) or _is_letter(text, at))
    return words


@inlined
def _follows_key(text: Bytes, at: int) -> bool:
    return _byte(text, at - 1 - (_byte(text, at - 1) == QUOTE)) == EQUALS


@inlined
def _micros(text: Bytes, start: int) -> int:
    """Of the digits after a decimal point."""
    stop = min(_digits_end(text, start), start + 6)
    return int(_value(text, start, stop) * 10 ** (6 - (stop - start)))


@inlined
def _value(text: Bytes, start: int, stop: int) -> int:
    value = 0
    for at in range(start, stop):
        value = 10 * value + _byte(text, at) - ZERO
    return value


@inlined
def _digits_end(text: Bytes, at: int) -> int:
    while _is_digit(text, at):
        at += 1
    return at


@inlined
def _is_short(digits: int) -> bool:
    return 1 <= digits <= 2


@inlined
def _is_digit(text: Bytes, at: int) -> bool:
    return 0 <= _byte(text, at) - ZERO <= 9


@inlined
def _is_letter(text: Bytes, at: int) -> bool:
    return 0 <= (_byte(text, at) | LOWER_CASE) - LOWER_A < 26


@inlined
def _byte(text: Bytes, at: int) -> int:
    """It is 0 beyond the text."""
    return np.int64(text[at]).item() if 0 <= at < len(text) else 0
