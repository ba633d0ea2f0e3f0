"""What the text of a PromQL query says about its values."""

import re
from collections.abc import Iterable, Mapping

from amiss._utils.formatting import seconds_in

# A string or a comment. Every closing mark is optional, so that what is left open is passed over once.
PROSE = r"""  "(?:[^"\\]|\\.)*"? | '(?:[^'\\]|\\.)*'? | `[^`]*`? | \#.*  """
# Strings, comments, matchers, ranges and lists of labels: none holds a metric's name.
NOT_NAMES = re.compile(
    rf"""{PROSE} | \{{(?:{PROSE}|[^}}])*\}}? | \[[^]]*\]?
    | \b(?:by|without|on|ignoring|group_left|group_right)\s*\([^)]*\)?""",
    re.VERBOSE,
)
KEYWORDS = {"and", "or", "unless", "bool", "offset", "group_left", "group_right"}
NEVER_COUNTS = re.compile(r"\b(i?rate|increase|i?delta|deriv|changes|resets|histogram_\w+|count(_\w+)?)\s*\(")
TOTAL_SUFFIXES = "_total", "_count", "_sum", "_bucket"


def is_counter(query: str, types: Mapping[str, str]) -> bool | None:
    """Whether it gives a running total, by the server's `types` of metrics. None if they do not tell."""
    bare = NOT_NAMES.sub(" ", query)
    if NEVER_COUNTS.search(bare):
        return False
    names = set(re.findall(r"(?<![\w.:])[a-zA-Z_:][\w:]*+(?!\s*\()", bare)) - KEYWORDS
    verdicts = {_is_total(name, types) for name in names}
    if verdicts == {True} and re.search("[-/]", bare):  # a ratio or a difference of totals
        return None
    return verdicts.pop() if len(verdicts) == 1 else None


def adds_up(query: str) -> bool:
    """Whether it is a plain rate, which a service's replicas share between them."""
    return bool(re.fullmatch(r"\s*(i?rate|increase)\s*\([^()]*\)\s*", NOT_NAMES.sub(" ", query)))


def _is_total(name: str, types: Mapping[str, str]) -> bool | None:
    if types.get(name) in ("counter", "gauge", "summary"):
        return types[name] == "counter"
    stem = name.rpartition("_")[0]
    return True if name.endswith(TOTAL_SUFFIXES) and types.get(stem) in ("counter", "histogram", "summary") else None


def longest_range(queries: Iterable[str]) -> float:
    """The most seconds over which any of them looks back, as `rate(…[2m])` does; or 0."""
    bare = " ".join(re.sub(PROSE, " ", query, flags=re.VERBOSE) for query in queries)
    return max(map(seconds_in, re.findall(r"\[\s*((?:\d+(?:ms|[smhd]))+)\s*[]:]", bare)), default=0.0)
