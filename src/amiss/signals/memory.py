"""A signal's stream stores its memory as one flat array of floats. Each stage views its own part as a record.

The order of such a record's fields is therefore part of the format of a state file.
"""

import numpy as np


def floats_in(record: np.dtype[np.record]) -> int:
    """How many places of the flat memory a record takes."""
    return record.itemsize // np.dtype(np.float64).itemsize
