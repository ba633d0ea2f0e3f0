"""Amounts as people read them: 805 MB, 12 ms, 3.1%. What a metric measures is taken from its name."""

import math
import re
from typing import Literal

from amiss.core.formatting import NOISE_SHARE, figure

Measure = Literal["bytes", "bytes/s", "seconds", "ratio", "year", "number"]

BYTES = (("PB", 1e15), ("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3), ("B", 1.0))
SECONDS = (("days", 86400.0), ("h", 3600.0), ("s", 1.0), ("ms", 1e-3), ("µs", 1e-6))
ENDINGS: dict[str, Measure] = {
    r"bytes_per_(s|sec|second)": "bytes/s",
    r"bytes(_(used|free|avail|available|total))?": "bytes",
    r"(?<!time_)(?<!timestamp_)seconds": "seconds",  # one that ends in time_seconds may be a date
    r"ratio": "ratio",
}


def measure_of(name: str) -> Measure:
    """Tell what a metric measures, by the endings that Prometheus and OpenTelemetry give to names.

    >>> measure_of("heap_bytes"), measure_of('wait_seconds{queue="mail"}'), measure_of("bytes_per_request")
    ('bytes', 'seconds', 'number')
    """
    words = re.sub(r"\W+", "_", name.partition("{")[0].lower()).strip("_")
    for ending, measure in ENDINGS.items():
        if re.search(rf"(^|_){ending}$", words):
            return measure
    return "number"


def unit_for(size: float, measure: Measure) -> tuple[str, float]:
    """The unit in which to write an amount of about this size: what follows the number, and how much 1 is."""
    if measure == "ratio":
        return "%", 0.01
    if measure in ("number", "year") or not math.isfinite(size):
        return "", 1.0
    units = SECONDS if measure == "seconds" else BYTES
    # Take the largest unit that the amount fills. 0 is written in the base unit.
    filled = [(name, amount) for name, amount in units if abs(size or 1) >= amount]
    name, amount = filled[0] if filled else units[-1]
    if measure == "bytes/s":
        name += "/s"
    return f" {name}", amount


def written(value: float, measure: Measure, beside: float = math.nan) -> str:
    """Write a value in a fitting unit, with enough digits to tell it from `beside`.

    >>> written(805_231_111, "bytes"), written(0.0123, "seconds"), written(0.031, "ratio")
    ('805 MB', '12.3 ms', '3.1%')
    """
    if not math.isfinite(value):
        return figure(value)
    if measure == "year":
        return figure(value, beside).replace(",", "")
    is_noise = abs(value) < NOISE_SHARE * abs(beside)
    unit, amount = unit_for(beside if is_noise else value, measure)
    return figure(value / amount, beside / amount) + unit
