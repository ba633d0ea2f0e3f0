"""The one error that a user's mistake raises, and the logger that carries notices."""

import logging

log = logging.getLogger("amiss")


class AmissError(ValueError):
    """The input or the call is wrong. The message names the cause and the way out."""
