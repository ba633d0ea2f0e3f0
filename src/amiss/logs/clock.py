"""Keep a log's clock from following a few events that are dated too far ahead."""

import numpy as np

from amiss.core.arrays import Floats
from amiss.core.compiled import kernel
from amiss.engine.dedup import MAX_FUTURE_RUN

# Positions in a stream's memory, which begins as zeros: the last event's time, the clock's time, and how many events
# in a row have been ahead of the clock.
LAST_EVENT, CLOCK, AHEAD = range(3)


@kernel
def leads(seconds: Floats, max_step: float, lateness: float, memory: Floats) -> Floats:
    """By how many seconds each event is ahead of the log's clock, or 0 if its time is believed. Advances `memory`.

    The clock follows a jump of over `max_step` only once more than `MAX_FUTURE_RUN` events bear it out, or another
    jump follows, as in a log that writes seldom. An event that is up to `lateness` behind does not set it back.
    """
    ahead_by = np.zeros(len(seconds))
    for at, stamp in enumerate(seconds):
        last = memory[LAST_EVENT] or stamp
        jumps_again = memory[AHEAD] > 0 and stamp > last + max_step
        if not memory[CLOCK] or jumps_again:
            memory[CLOCK] = last
            memory[AHEAD] = 0
        memory[LAST_EVENT] = stamp
        lead = stamp - memory[CLOCK]
        if lead > max_step and memory[AHEAD] < MAX_FUTURE_RUN:
            ahead_by[at] = lead
            memory[AHEAD] += 1
            continue
        memory[AHEAD] = 0
        if not -lateness <= lead <= 0:
            memory[CLOCK] = stamp
    return ahead_by
