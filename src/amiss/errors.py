"""The one error that a user's mistake raises, and the logger that carries notices."""

import difflib
import logging
from collections.abc import Iterable

log = logging.getLogger("amiss")


class AmissError(ValueError):
    """The input or the call is wrong. The message names the cause and the way out."""


def listing(names: Iterable[object], most: int = 8) -> str:
    """Join names for a message, and count those beyond `most`."""
    words = [str(name) for name in names]
    rest = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def suggestion(name: str, known: Iterable[str]) -> str:
    """Point to the known name nearest to a mistaken one, or else list them."""
    names = list(known)
    close = difflib.get_close_matches(name, names, n=1)
    return f"did you mean {close[0]!r}?" if close else f"choose from {listing(names)}"


def counted(count: int, noun: str) -> str:
    """Say `1 row` or `2,000 rows`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
