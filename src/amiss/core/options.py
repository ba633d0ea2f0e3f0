"""Check the options that users give to a method."""

import numpy as np

from amiss.errors import AmissError


def check_flag(name: str, value: object) -> bool:
    """An option that must be true or false. `bool` alone would take the text `False` or `no` for true."""
    if not isinstance(value, bool | np.bool_):
        raise AmissError(f"{name} must be true or false, not {value!r}")
    return bool(value)
