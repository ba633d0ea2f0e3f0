"""The one error that a user's mistake raises, and the logger that carries notices."""

import logging
from numbers import Integral

log = logging.getLogger("amiss")


class AmissError(ValueError):
    """The input or the call is wrong. The message names the cause and the way out."""


def check_count(name: str, value: object, least: int = 1) -> int:
    """An option that must be a whole number."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise AmissError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)
