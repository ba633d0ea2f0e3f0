"""What every method of finding changes returns."""

from typing import Literal, NamedTuple


class Change(NamedTuple):
    row: int  # the first sample of the new segment
    sort: Literal["shape", "spread", "level"]
    channel: int
    strength: float  # the test's statistic over the bar that it had to pass
