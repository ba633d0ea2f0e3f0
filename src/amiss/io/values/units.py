"""Units of measure: what each symbol measures, and how large it is."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple


class Unit(NamedTuple):
    """Units of one dimension convert into each other. A symbol that is not known is a dimension of its own."""

    dimension: str  # empty for a plain count
    scale: float  # in the dimension's base unit


COUNT = Unit("", 1.0)
MONEY = "$€£¥"
KELVIN = "K"  # or a thousand
LONGEST = 100  # characters. A longer symbol is not taken apart, which bounds the recursion.

# Before another unit, as in Grafana's `1.19K req/s` and `$2.5B`; and alone, where `B` is bytes.
MULTIPLIERS = {"k": 1e3, "K": 1e3, "M": 1e6, "B": 1e9, "G": 1e9, "T": 1e12}
LONE_MULTIPLIERS = {symbol: size for symbol, size in MULTIPLIERS.items() if symbol != "B"}
LONE_MULTIPLIERS |= {"Mil": 1e6, "Bil": 1e9, "Tri": 1e12, "Quadr": 1e15, "Quint": 1e18}

# The prefixes that a family of units may take.
SMALL = {"n": 1e-9, "u": 1e-6, "μ": 1e-6, "m": 1e-3, "": 1.0}
LARGE = {"": 1.0, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15}
BINARY = {f"{letter}i": 1024.0**power for power, letter in enumerate("KMGTP", 1)} | {"ki": 1024.0}
METRIC = SMALL | {"k": 1e3, "M": 1e6, "G": 1e9}
SMALL_WORDS = {"nano": 1e-9, "micro": 1e-6, "milli": 1e-3, "": 1.0}
LARGE_WORDS = {"": 1.0, "kilo": 1e3, "mega": 1e6, "giga": 1e9, "tera": 1e12}
NO_PREFIX = {"": 1.0}

FAMILIES = [  # prefixes, symbols, and the unit without a prefix
    (SMALL, "s sec secs", Unit("time", 1)),
    (SMALL_WORDS, "second seconds", Unit("time", 1)),
    (NO_PREFIX, "min mins minute minutes", Unit("time", 60)),
    (NO_PREFIX, "h hour hours", Unit("time", 3600)),
    (NO_PREFIX, "d day days", Unit("time", 86_400)),
    (NO_PREFIX, "week weeks", Unit("time", 7 * 86_400)),
    (NO_PREFIX, "year years", Unit("time", 365 * 86_400)),
    (LARGE | BINARY, "B", Unit("data", 1)),
    (LARGE | BINARY, "b bit", Unit("data", 1 / 8)),
    (LARGE | BINARY, "Bps", Unit("data/time", 1)),
    (LARGE | BINARY, "bps", Unit("data/time", 1 / 8)),
    (LARGE_WORDS, "byte bytes", Unit("data", 1)),
    (LARGE_WORDS, "bit bits", Unit("data", 1 / 8)),
    (NO_PREFIX, "% percent", Unit("share", 1)),
    (NO_PREFIX, "‰", Unit("share", 0.1)),
    (NO_PREFIX, "°C C", Unit("°C", 1)),
    (NO_PREFIX, "°F F", Unit("°F", 1)),
    (METRIC | {"c": 1e-2}, "m", Unit("length", 1)),
    (METRIC | {"h": 1e2}, "Pa", Unit("pressure", 1)),
    (METRIC, "bar", Unit("pressure", 1e5)),
    *(
        (METRIC, symbol, Unit(symbol, 1))
        for symbol in ("V", "A", "W", "Wh", "Ah", "VA", "VAr", "Hz", "Ω", "g", "J", "L")
    ),
    *((LARGE, symbol, Unit(symbol.replace("/s", "/time"), 1)) for symbol in ("p/s", "H/s", "FLOPS")),
    *((NO_PREFIX, symbol, Unit(symbol, 1)) for symbol in ("rpm", "dB", "dBm", "req", "ops", *MONEY)),
]
UNITS = {symbol: Unit("", size) for symbol, size in LONE_MULTIPLIERS.items()} | {
    prefix + symbol: Unit(unit.dimension, size * unit.scale)
    for prefixes, symbols, unit in FAMILIES
    for prefix, size in prefixes.items()
    for symbol in symbols.split()
}
UNITS |= {prefix: Unit("data", size) for prefix, size in BINARY.items()}  # as Kubernetes writes `900Mi`
IN_ANY_CASE = {symbol.casefold() for symbol in UNITS}

NO_UNIT = re.compile(r"(?i)|-|units?|count|none|n/?a|utc")
IN_NAME = re.compile(r"(?i)[ _(\[](ns|us|ms|s|sec|seconds|bytes|[kmg]ib)[)\]]?$")
SYMBOLS_OF_NAMES = {"seconds": "s", "bytes": "B", "kib": "KiB", "mib": "MiB", "gib": "GiB"}
TEMPERATURE = re.compile(
    r"(?i:kelvin|temperature|(?<![a-z])temp(?![a-z]))"  # a word of the name, but not `attempts`
    r"|(?<=[a-z])Temp(?![a-z])|temp(?=[A-Z])"  # cpuTemp, tempInlet
    r"|[(\[]K[)\]]"
)


@lru_cache(maxsize=1024)
def unit_of(symbol: str) -> Unit:
    """The unit that a symbol such as `MiB`, `kB/s` or `K req/s` stands for. The empty symbol is a plain count."""
    if not symbol:
        return COUNT
    listed = _listed(symbol)
    if listed:
        return listed
    if len(symbol) > LONGEST:
        return Unit(symbol.casefold(), 1.0)
    rest = without_multiplier(symbol)
    if rest != symbol:
        unit = unit_of(rest)
        return Unit(unit.dimension, unit.scale * MULTIPLIERS[symbol[0]])
    if "/" not in symbol:
        return Unit(symbol.casefold(), 1.0)
    above, below = map(unit_of, symbol.split("/", 1))
    return Unit(f"{above.dimension}/{below.dimension}", above.scale / below.scale)


@lru_cache(maxsize=1024)
def is_known(symbol: str) -> bool:
    """Whether the symbol is surely a unit: a listed one, a listed one per anything, or anything per time."""
    rest = without_multiplier(symbol)
    above, _, below = rest.partition("/")
    is_rate = below == "m" or unit_of(below).dimension == "time"  # in `req/m`, it is a minute
    return not rest or rest in UNITS or above in UNITS or is_rate


def is_label(label: str) -> bool:
    """Whether a cell is surely from a row or a column of units."""
    symbol = of_label(label)
    return bool(re.fullmatch(r"[(\[].*[)\]]", label)) or is_known(symbol) or symbol.casefold() in IN_ANY_CASE


def of_label(label: str) -> str:
    """The symbol in a cell of a row or a column of units, such as `[ms]`; empty if it says that there is none."""
    symbol = re.sub(r"^[(\[](.*)[)\]]$", r"\1", unicodedata.normalize("NFKC", label).strip()).strip()
    return "" if NO_UNIT.fullmatch(symbol) else symbol


def in_name(name: str) -> str:
    """Give the unit that ends a column's name, as in `latency_ms`; or nothing for a rate such as `calls_per_sec`."""
    match = IN_NAME.search(name)
    if match is None or re.search("(?i)per.s", name):
        return ""
    symbol = match[1].lower()
    return SYMBOLS_OF_NAMES.get(symbol, symbol)


def without_multiplier(symbol: str) -> str:
    """Strip a leading multiplier: `K req/s` gives `req/s`, and `Mil` gives nothing."""
    first, _, rest = symbol.partition(" ")
    return rest if first in (MULTIPLIERS if rest else LONE_MULTIPLIERS) else symbol


def are_alike(one: str, other: str) -> bool:
    """Whether two symbols measure the same dimension, and so convert."""
    return unit_of(one).dimension == unit_of(other).dimension


def _listed(symbol: str) -> Unit | None:
    """Look a symbol up as written, which tells `Mb` from `MB`, and then in lower case."""
    return UNITS.get(symbol) or UNITS.get(symbol.lower())
