"""An envelope: how high a series goes as a habit, learnt in bounded memory from the maxima of its blocks of rows.

The bound is the k-th highest block maximum, where k grows with the history. So one past outage does not widen it,
and a habit does. Blocks double in length as the history grows; at their full length, the oldest gives way.
"""

import math

import numpy as np

from amiss._utils.arrays import Floats
from amiss._utils.compiled import inlined
from amiss._utils.statistics import highest
from amiss.streaming.params import PARAMS

BLOCKS = 16
MIN_BLOCK_ROWS, FULL_BLOCK_ROWS = 16, 2048  # a block of rows that come quickly is as long as a day
LONG_HISTORY = 3000.0  # rows, from which an envelope needs no allowance for being young
CALM_ROWS = 8  # after an excursion, before it is learnt: until then, it is judged by the envelope from before it

# The positions in an envelope.
(
    BOUND,
    RECENT,  # what the latest excursions add to the bound. It fades.
    PENDING,  # the maximum of the rows that wait to be learnt
    FIRST_BLOCK,  # the blocks' maxima, oldest first
) = range(4)
SIZE = FIRST_BLOCK + BLOCKS
# The positions in a schedule, which several envelopes may share.
BLOCK, BLOCK_ROWS, FILLED_ROWS, PENDING_ROWS = range(4)
SCHEDULE_SIZE = 4


def schedule_after(rows: int, max_block_rows: float) -> Floats:
    size = MIN_BLOCK_ROWS
    while rows >= BLOCKS * size and size < max_block_rows:
        size *= 2
    return np.array([min(max(round(rows / size), 1), BLOCKS - 1), size, 0.0, 0.0])


def of_maxima(maxima: Floats, rows: int) -> Floats:
    """The envelopes of some series, from the maxima of their blocks, as (series, blocks)."""
    envelopes, blocks = np.full((len(maxima), SIZE), -np.inf), maxima.shape[1]
    envelopes[:, FIRST_BLOCK : FIRST_BLOCK + blocks] = maxima
    envelopes[:, BOUND], envelopes[:, RECENT] = np.sort(maxima)[:, -min(blocks, _rank(rows))], 0
    return envelopes


def without_outages(maxima: Floats) -> Floats:
    """Cap the two highest blocks of each series: while the history is short, they would be its bound."""
    third = np.sort(maxima)[..., -3:-2] if maxima.shape[-1] > 2 else np.array(np.inf)
    return np.asarray(np.minimum(maxima, np.where(third > 0, PARAMS.max_outlier * third, np.inf)))


@inlined
def severity_of(excess: float) -> float:
    """What an excess adds to a row's severity. It levels off, so that no one series swamps the others."""
    return float(np.log1p(4 * min(excess, 4.0)) / 4) if excess > 0 else 0.0


@inlined
def shortfall(schedule: Floats, span: float) -> float:
    """The share by which a long history would raise a bound, for a mean over `span` rows of normal noise.

    The largest of n such values is about √(2 ln n).
    """
    rows = schedule[BLOCK] * schedule[BLOCK_ROWS]
    return max(math.sqrt(math.log(LONG_HISTORY / span) / math.log(1.5 + rows / span)) - 1, 0.0)


@inlined
def commit(envelopes: Floats, schedule: Floats, max_block_rows: float) -> None:
    """Learn the pending maxima of some envelopes, which lie end to end, and start a new block if this one is full."""
    block, rows = int(schedule[BLOCK]), schedule[BLOCK_ROWS]
    fade = 0.5 ** (schedule[PENDING_ROWS] / PARAMS.half_life)
    schedule[FILLED_ROWS] += schedule[PENDING_ROWS]
    schedule[PENDING_ROWS], is_full = 0, schedule[FILLED_ROWS] >= rows
    rank = min(_rank(block * rows + schedule[FILLED_ROWS]), block + 1)
    is_last, doubles = is_full and block == BLOCKS - 1, rows < max_block_rows
    for first in range(0, len(envelopes), SIZE):
        own = envelopes[first : first + SIZE]
        pending, bound = own[PENDING], own[BOUND]
        top, newest = max(bound + fade * own[RECENT], pending), FIRST_BLOCK + block
        own[newest] = max(own[newest], min(pending, bound + PARAMS.learning_step * abs(bound)))
        if is_full or pending > bound:
            own[BOUND] = max(highest(own[FIRST_BLOCK:], rank), 0.0)
        own[RECENT], own[PENDING] = max(top - own[BOUND], 0.0), -np.inf
        if is_last:
            _make_room(own[FIRST_BLOCK:], doubles)
    if is_full:
        schedule[BLOCK] = BLOCKS // 2 if is_last and doubles else min(block + 1, BLOCKS - 1)
        schedule[BLOCK_ROWS], schedule[FILLED_ROWS] = 2 * rows if is_last and doubles else rows, 0


@inlined
def _make_room(maxima: Floats, doubles: bool) -> None:
    """Merge the blocks in pairs, or drop the oldest."""
    for at in range(BLOCKS):
        first, last = (2 * at, 2 * at + 1) if doubles else (at + 1, at + 1)
        maxima[at] = max(maxima[first], maxima[last]) if last < BLOCKS else -np.inf


@inlined
def _rank(rows: float) -> int:
    return int(min(1 + rows / PARAMS.rows_per_rank, PARAMS.max_rank))
