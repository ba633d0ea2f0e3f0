"""What a detector finds out about each sample of a channel: how odd it is, and in what way."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Records, record_type


class Fault(IntEnum):
    """What would be wrong with a sample, if its score were high. It chooses the words of the reason."""

    UNJUDGED = 0  # there are too few samples before it
    SHAPE = 1
    LEVEL = 2
    SPREAD = 3
    ROUGHNESS = 4  # the size of the steps between samples
    FLAT = 5
    CHANGING = 6
    UNLINKED = 7  # it no longer moves with other channels
    SILENT = 8
    INFINITE = 9


class Finding(NamedTuple):
    """A number that does not apply is NaN. Values are standardised until they are explained."""

    score: float  # about 1 at the top of its normal range
    fault: int
    value: float = math.nan  # of whatever the fault is about: the sample, or a window's mean or spread
    expected: float = math.nan
    bound: float = math.nan  # in a run, the level that the value has stayed beyond
    length: float = math.nan  # in a run, for how many samples


FINDING = record_type(**Finding.__annotations__)  # the same fields, for an array of them
UNJUDGED = np.array(Finding(math.nan, Fault.UNJUDGED), FINDING)


def unjudged(count: int) -> Records:
    """The findings of so many samples, for a detector to fill in."""
    return UNJUDGED.repeat(count)
