"""What every method of finding changes returns."""

from typing import Literal, NamedTuple

Sort = Literal["shape", "spread", "level"]

LENIENT = 0.6  # the share of its threshold that sst or cusum asks for when lenient


class Change(NamedTuple):
    row: int  # the first sample of the new segment
    sort: Sort
    channel: int
    strength: float  # the test's statistic over its threshold


def threshold_share(lenient: bool) -> float:
    """The share of its threshold that a change must reach, for sst and cusum."""
    return LENIENT if lenient else 1.0


def strongest_apart(changes: list[Change], min_distance: int) -> list[Change]:
    """Non-maximum suppression: drop each change nearer than `min_distance` rows to a stronger one that is kept."""
    kept: list[Change] = []
    for change in sorted(changes, key=lambda change: -change.strength):
        if all(abs(change.row - other.row) >= min_distance for other in kept):
            kept.append(change)
    return sorted(kept)
