"""Numbers, spans of time and lists, as a person would write them."""

import difflib
import math
import re
from collections.abc import Iterable
from datetime import datetime, timedelta

from amiss.errors import AmissError

# Control codes, and the marks that reorder or break a line.
UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
# The seconds in each unit of a duration.
SECONDS = {
    "ms": 1e-3,
    **dict.fromkeys(("s", "sec", "second"), 1),
    **dict.fromkeys(("m", "min", "minute"), 60),
    **dict.fromkeys(("h", "hour"), 3600),
    **dict.fromkeys(("d", "day"), 86400),
    **dict.fromkeys(("w", "week"), 604800),
}
CLOSE_SPELLING = 0.7  # A name is suggested from this similarity on, as difflib measures it.
MIN_FRAGMENT = 3  # So is a name that contains the mistaken one, if that has so many characters.
NOISE_SHARE = 1e-9  # A number under this share of the one beside it is rounding noise, and is written as 0,
NOISE_BESIDE = 1e6  # unless that one is larger than this, when even an ordinary number would be so small a share.
MAX_DIGITS = 15  # A double holds no more.
PLAIN_MAGNITUDES = -5, 9  # Numbers between these powers of ten are written without an exponent.
SAME_PERIOD = 0.05  # Two periods within this share of each other are not worth quoting.


def harmless(text: str) -> str:
    """Spell out what a terminal would obey, so that users' text stays text."""
    return UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def listing(names: Iterable[object], most: int = 8) -> str:
    """Join names for a message, and count those beyond `most`."""
    words = [str(name) for name in names]
    rest = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def shortened(text: str, most: int = 90) -> str:
    """Cut a text to `most` characters, of which the last is then an ellipsis."""
    return text if len(text) <= most else text[: most - 1] + "…"


def suggestion(name: str, known: Iterable[str], otherwise: str | None = None) -> str:
    """Point to the known name nearest to a mistaken one. If none is near, say `otherwise`, or list them."""
    names = list(known)
    close = difflib.get_close_matches(name, names, n=1, cutoff=CLOSE_SPELLING)
    if not close and len(name) >= MIN_FRAGMENT:
        close = [candidate for candidate in names if name in candidate]
    if close:
        return f"did you mean {close[0]!r}?"
    return f"choose from {listing(names)}" if otherwise is None else otherwise


def counted(count: int, noun: str) -> str:
    """Say `1 row` or `2,000 rows`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(share: float) -> str:
    """Say `1%`, `0.93%` or `100%`."""
    return f"{figure(100 * share, digits=2)}%"


def figure(number: float, beside: float = math.nan, digits: int = 3) -> str:
    """Round a number for reading, but keep the digits that tell it from `beside`.

    >>> figure(412.3456), figure(49.8512, beside=50.0), figure(1e12)
    ('412', '49.85', '1e+12')
    """
    if math.isnan(number):
        return "missing"
    if math.isinf(number):
        return "infinite" if number > 0 else "minus infinite"
    gap = abs(number - beside)
    is_noise = abs(number) < NOISE_SHARE * gap and gap < NOISE_BESIDE
    if number == 0 or is_noise:
        return "0"
    magnitude = math.floor(math.log10(abs(number)))
    if 0 < gap < math.inf:
        digits_for_gap = magnitude - math.floor(math.log10(gap)) + 2
        digits = min(MAX_DIGITS, max(digits, digits_for_gap))
    smallest, largest = PLAIN_MAGNITUDES
    if not smallest < magnitude < max(largest, digits):
        return f"{number:.{digits}g}"
    decimals = max(0, digits - 1 - magnitude)
    text = f"{number:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def digits_of(number: float, most: int = 12) -> int | None:
    """The significant digits that give a number exactly; or None if it has more, as one that was computed does.

    >>> digits_of(1048.36), digits_of(1 / 3)
    (6, None)
    """
    if not math.isfinite(number):
        return None
    mantissa = f"{abs(number):.{MAX_DIGITS - 1}e}".partition("e")[0]
    digits = len(mantissa.replace(".", "").rstrip("0"))
    return max(1, digits) if digits <= most else None


def duration(seconds: float) -> str:
    """Say `20 s`, `35 min`, `4.5 h` or `14 days`."""
    for unit, size in (("days", SECONDS["day"]), ("h", SECONDS["h"]), ("min", SECONDS["min"])):
        if seconds >= 2 * size:
            return f"{figure(seconds / size, digits=2)} {unit}"
    return f"{figure(seconds, digits=2)} s"


def moment(stamp: object) -> str:
    """A time to the second, with its zone if it has one; or a plain number as it is."""
    if isinstance(stamp, datetime):
        return stamp.strftime("%Y-%m-%d %H:%M:%S %Z").strip()
    return f"{stamp:.12g}" if isinstance(stamp, float) else str(stamp)


def seconds_in(span: str | float | timedelta) -> float:
    """Read a duration.

    >>> seconds_in("1h30m"), seconds_in("2 days"), seconds_in(15)
    (5400.0, 172800.0, 15.0)
    """
    if isinstance(span, timedelta):
        return span.total_seconds()
    if not isinstance(span, str):
        return float(span)
    # Anything but a number with a unit matches the second branch, and gives an empty unit.
    pieces = re.findall(r"(\d+(?:\.\d*)?) *([a-z]+)|\S+", span.lower())
    units = [unit if unit in SECONDS else unit.removesuffix("s") for _, unit in pieces]
    if not pieces or not all(unit in SECONDS for unit in units):
        raise AmissError(f"cannot read the duration {span!r}; write it like 90s, 15m, 2h or 3d")
    return sum(float(number) * SECONDS[unit] for (number, _), unit in zip(pieces, units, strict=True))


def before_and_after(change: str, before: float, after: float) -> str:
    """Describe a change of level, spread or shape. A shape is measured by its period, which is NaN if it has none.

    >>> before_and_after("level", 10, 12.5), before_and_after("shape", math.nan, 40)
    ('mean 10, then 12.5', 'period none, then 40 samples')
    """
    measure = {"level": "mean", "spread": "standard deviation", "shape": "period"}[change]
    old = "none" if math.isnan(before) else figure(before, after)
    new = "none" if math.isnan(after) else figure(after, before)
    if change == "shape":
        has_moved = abs(before - after) > SAME_PERIOD * before
        if not has_moved and math.isnan(before) == math.isnan(after):
            return "a different pattern"
        if math.isnan(before):
            new += " samples"
        else:
            old += " samples"
    return f"{measure} {old}, then {new}"


def rarity(p_value: float) -> str:
    """A p-value in words.

    >>> rarity(0.00043), rarity(1e-30)
    ('1 in 2,300', 'under 1 in a million')
    """
    if p_value < 1e-6:
        return "under 1 in a million"
    two_digits = float(f"{1 / p_value:.2g}")
    return f"1 in {two_digits:,.0f}"
