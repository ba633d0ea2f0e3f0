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

NO_TIME, CLOCK_ONLY, DATED = range(3)  # a stamp's forms
DAY_FIRST, MONTH_FIRST, YEAR_FIRST = range(3)  # positions in `ORDERS`
ORDERS = "dmy", "mdy", "ymd"
NO_OFFSET = 10**6  # in place of an offset, which is never so many seconds
SECOND = 10**6  # microseconds
SECONDS_PER_DAY = 86400
DAY = SECONDS_PER_DAY * SECOND

STAMP = record_type(
    form=np.int64,
    micros=np.int64,  # since 1970, or since midnight, by the clock as it is written
    offset=np.int64,  # seconds from UTC, or `NO_OFFSET`
    place=np.int64,  # the words before it
    is_doubtful=np.bool_,  # its date could be read in another order
    is_misread=np.bool_,  # it is no date in the order that was asked for
)

REACH = 80  # bytes into a line at which a date may begin. A later one is part of the message.
FURTHEST = 200  # the same for one that follows a `=`, since logfmt's fields come in any order
LONGEST_TIME = 60  # bytes
MAX_CLOCK_PLACE = 3  # words before a clock without a date
MAX_SEPARATOR = 4  # bytes between the parts of a time
MAX_COMPACT_START = 10  # bytes before a time of digits alone, such as `091011`: room for a date or a key
NAME = -1  # in place of its count of digits, for a month's name
UNIX_TIMES = 10**9, 22 * 10**8  # 2001 to 2039
UNIX_DIGITS = 10  # of the seconds in those
FIRST_YEAR = 1970  # a number outside these years is something else
LAST_YEAR = 2200
MAX_OFFSET_HOURS = 14  # Kiribati's. Every zone's offset is also in whole quarters of an hour.
MARCH_OF_YEAR_0 = 719468  # days before 1970

COLON, DOT, COMMA, SLASH, MINUS, PLUS, EQUALS, QUOTE, BLANK, ZERO = b':.,/-+=" 0'
UPPER_A, UPPER_T, UPPER_Z, LOWER_A, LOWER_M, LOWER_P = b"ATZamp"
LAST_ASCII = 127
LOWER_CASE = 32  # the bit that makes a letter so
LETTER_BITS = 5  # the low bits of a letter, which are the same in both cases
LETTER_MASK = 2**LETTER_BITS - 1


def _packed(word: str) -> int:
    """Pack a word of any case into one integer, which a kernel compares in a single step."""
    return sum((ord(letter) & LETTER_MASK) << (LETTER_BITS * at) for at, letter in enumerate(reversed(word)))


_NAMES = "January February March April May June July August September October November December".split()  # noqa: SIM905
MONTHS = np.array([_packed(name[:letters]) for letters in (3, 4, 9) for name in _NAMES])  # Sep, Sept, September


def find_times(texts: Sequence[str], order: int) -> Records:
    """Find a `STAMP` for each text. A date without a year is in the last year in which it has passed."""
    if not texts:
        return np.zeros(0, STAMP)
    tomorrow = time.gmtime(time.time() + SECONDS_PER_DAY)  # the log's zone may be ahead of UTC
    latest = calendar.timegm(tomorrow) * SECOND
    return _found_in(*utf8.joined(texts), MONTHS, order, tomorrow.tm_year, latest)


@kernel
def _found_in(text: Bytes, starts: Ints, months: Ints, order: int, this_year: int, latest: int) -> Records:
    stamps = np.zeros(len(starts) - 1, STAMP)
    for row in range(len(stamps)):
        line = text[starts[row] : min(starts[row + 1], starts[row] + FURTHEST + LONGEST_TIME)]
        stamp = stamps[row]
        if len(line) == 0 or line[0] <= BLANK:  # an indented line continues an event
            continue
        for at in range(min(len(line), FURTHEST)):
            if not _is_digit(line, at) or _is_digit(line, at - 1):
                continue
            first = _unix_time(line, at, stamp)
            if first < 0:
                first = _clock_and_date(line, at, months, order, this_year, latest, stamp)
            if first < 0:
                continue
            stamp.place = _words_before(line, first)
            is_near = first <= REACH if stamp.form == DATED else stamp.place <= MAX_CLOCK_PLACE
            if is_near or (stamp.form == DATED and _follows_key(line, first)):
                break
            stamp.form = NO_TIME
    return stamps


@inlined
def _unix_time(text: Bytes, at: int, stamp: Fields) -> int:
    """If Unix seconds, or finer, begin here in a line's first word, fill in the stamp. Returns `at`, or −1."""
    stop = _digits_end(text, at)
    seconds_end = at + UNIX_DIGITS
    finer_digits = stop - seconds_end
    furthest = MAX_COMPACT_START if _follows_key(text, at) else 1
    if finer_digits not in (0, 3, 6, 9) or at > furthest or _is_letter(text, at - 1):
        return -1
    seconds = _value(text, at, seconds_end)
    if not UNIX_TIMES[0] < seconds < UNIX_TIMES[1]:
        return -1
    has_fraction = not finer_digits and _byte(text, stop) == DOT
    stamp.micros = seconds * SECOND + _micros(text, stop + 1 if has_fraction else seconds_end)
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
    seconds, stop = _with_meridiem(text, stop, seconds)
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
    """Read a clock such as `9:10`, `09:10:11`, `09.10.11` or `091011`.

    Returns the seconds since midnight, or −1; where it ends; and whether it is plain enough to do without a date.
    """
    stop = _digits_end(text, at)
    mark = _byte(text, stop)
    is_plain = False
    if stop - at == 6 and at <= MAX_COMPACT_START:  # 091011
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
def _with_meridiem(text: Bytes, at: int, seconds: int) -> tuple[int, int]:
    """Apply the AM or PM that may follow a clock after any sort of space. Returns its seconds and its end."""
    word = at
    while word < at + 3 and (_byte(text, word) == BLANK or _byte(text, word) > LAST_ASCII):
        word += 1
    half = _byte(text, word) | LOWER_CASE
    is_half = half in (LOWER_A, LOWER_P) and _byte(text, word + 1) | LOWER_CASE == LOWER_M
    if not is_half or _is_letter(text, word + 2):
        return seconds, at
    noon = SECONDS_PER_DAY // 2
    seconds %= noon
    if half == LOWER_P:
        seconds += noon
    return seconds, word + 2


@inlined
def _offset(text: Bytes, at: int) -> tuple[int, int]:
    """Read `Z`, `+02`, `+0200` or `+02:00`. Returns the seconds, or `NO_OFFSET`; and where it ends."""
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
    if hours > MAX_OFFSET_HOURS or minutes % 15:
        return NO_OFFSET, at
    return (hours * 3600 + minutes * 60) * (-1 if text[sign] == MINUS else 1), stop


@inlined
def _date_before(
    text: Bytes, clock: int, clock_end: int, months: Ints, order: int, stamp: Fields
) -> tuple[int, int, int, int]:
    """Read the date in the three parts before a clock, of which `right` is the nearest.

    Returns where it begins, or −1; its year, or 0; its month; and its day.
    """
    right_at, right, right_digits = _part_before(text, clock, months)
    middle_at, middle, middle_digits = _part_before(text, right_at, months)
    left_at, left, left_digits = _part_before(text, middle_at, months)
    mark = _byte(text, right_at - 1)
    is_date_mark = mark in (MINUS, SLASH, DOT)
    is_pair = is_date_mark and _is_short(middle_digits) and _is_digit(text, right_at - 2)
    is_triple = is_date_mark and _byte(text, middle_at - 1) == mark and _is_digit(text, middle_at - 2)
    is_just_triple = is_pair and is_triple and _byte(text, left_at - 1) != mark  # and no IP address
    has_name = middle_digits == NAME
    begins_with_year = left_digits == 4 and left >= FIRST_YEAR
    is_doubtful = False
    if has_name and _is_short(left_digits) and (right_digits == 4 or (is_triple and right_digits == 2)):
        first = left_at
        day, month, year = left, middle, right  # 02/Mar/2026
    elif left_digits == NAME and _is_short(middle_digits) and right_digits == 4:
        first = left_at
        month, day, year = left, middle, right  # Mar 2, 2026
    elif begins_with_year and (has_name or _is_short(middle_digits)) and _is_short(right_digits):
        first = left_at
        year, month, day = left, middle, right  # 2026-03-02
    elif has_name and _is_short(right_digits):
        first = middle_at
        month, day = middle, right  # Mar 2
        year = _year_after(text, clock_end)
    elif right_digits == NAME and _is_short(middle_digits):
        first = middle_at
        day, month = middle, right  # 2 Mar
        year = _year_after(text, clock_end)
    elif is_just_triple and _is_short(left_digits) and right_digits in (2, 4):
        first = left_at
        is_doubtful = True
        if order == YEAR_FIRST and right_digits == left_digits == 2:
            year, month, day = left, middle, right  # 26/03/02
        elif order == DAY_FIRST or (order == YEAR_FIRST and mark == DOT):
            day, month, year = left, middle, right  # 02.03.2026
        else:
            month, day, year = left, middle, right  # 03/02/2026
    elif is_pair and not is_triple and right_digits == middle_digits == 2:
        first = middle_at
        is_doubtful = True
        year = 0
        month, day = middle, right  # 03-02
        if order == DAY_FIRST:
            month, day = day, month
    elif right_digits in (6, 8) and right_at <= 1:  # 20260302
        first = right_at
        year = right // 10000
        month, day = divmod(right % 10000, 100)
    elif right_digits == 4 and right_at <= 1:  # I0302, as klog has it
        first = 0
        year = 0
        month, day = divmod(right, 100)
    else:
        return -1, 0, 0, 0
    stamp.is_doubtful = is_doubtful
    stamp.is_misread = is_doubtful and not (month <= 12 and day <= 31)
    if stamp.is_misread:
        month, day = day, month
    if 0 < year < 100:
        year += 2000
    if not (1 <= month <= 12 and 1 <= day <= 31 and (year == 0 or FIRST_YEAR <= year <= LAST_YEAR)):
        return -1, 0, 0, 0
    return first, year, month, day


@inlined
def _part_before(text: Bytes, at: int, months: Ints) -> tuple[int, int, int]:
    """Read the number or the month's name before a position.

    Returns where it begins; its value; and its count of digits, which is `NAME` for a name and 0 for anything else.
    """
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
        packed += (_byte(text, start) & LETTER_MASK) << (LETTER_BITS * (stop - 1 - start))
    for place, month in enumerate(months):
        if month == packed:
            return start, place % 12 + 1, NAME
    return 0, 0, 0


@inlined
def _year_after(text: Bytes, at: int) -> int:
    """Read a year after the clock, as ctime writes it, perhaps after the name of a zone. Returns 0 if there is none."""
    start = at + 1
    while start < at + 6 and UPPER_A <= _byte(text, start) <= UPPER_Z:
        start += 1
    if start > at + 1:
        start += 1  # the space after the zone
    if _digits_end(text, start) != start + 4 or _byte(text, start + 4) == MINUS or _is_letter(text, start + 4):
        return 0
    year = _value(text, start, start + 4)
    return year if FIRST_YEAR <= year <= LAST_YEAR else 0


@inlined
def _days(year: int, month: int, day: int) -> int:
    """Count the days since 1970. Years are counted from March, so that a leap day comes last."""
    if month <= 2:
        year -= 1
    months_since_march = (month + 9) % 12
    day_of_year = (153 * months_since_march + 2) // 5 + day - 1  # from March, every five months have 153 days
    leap_days = year // 4 - year // 100 + year // 400
    return 365 * year + leap_days + day_of_year - MARCH_OF_YEAR_0


@inlined
def _words_before(text: Bytes, stop: int) -> int:
    """Count the words that a space has ended before `stop`, so that `time="` is none."""
    words = 0
    has_word = False
    for at in range(stop):
        words += has_word and text[at] <= BLANK
        has_word = text[at] > BLANK and (has_word or _is_digit(text, at) or _is_letter(text, at))
    return words


@inlined
def _follows_key(text: Bytes, at: int) -> bool:
    """Tell whether `=` or `="` stands just before a position."""
    return _byte(text, at - 1 - (_byte(text, at - 1) == QUOTE)) == EQUALS


@inlined
def _micros(text: Bytes, start: int) -> int:
    """Read the digits after a decimal point as microseconds."""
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
    """Give the byte at a position, or 0 beyond either end, so that no caller checks bounds."""
    return np.int64(text[at]).item() if 0 <= at < len(text) else 0
