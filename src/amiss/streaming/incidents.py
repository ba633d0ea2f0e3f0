"""Gather a stream's alarms into incidents, from the past alone, so that files and live streams agree.

An incident opens at 3 alarms in 5 rows, or when `shifted` turns on, and closes after 10 rows with
neither. While a shift holds one open, 3 in 5 after 10 rows without an alarm opens the next: otherwise
a long shift would swallow new faults. Where a score rests on a longer span of rows, that replaces the 10.
"""

import numpy as np

from amiss._utils.arrays import Bools, Ints
from amiss._utils.compiled import kernel

BURST, WINDOW, QUIET = 3, 5, 10

# A row's mark.
FINE, LONE, INSIDE, OPENS = range(4)
# The places in the memory.
LAST_ALARMS, SINCE_ALARM, SINCE_AMISS, OPEN, RESTED = range(5)


def start() -> Ints:
    """The memory of a stream that has had no alarm."""
    return np.zeros(RESTED + 1, dtype=np.int64)


@kernel
def mark(alarm: bool, shifted: bool, window: int, memory: Ints) -> int:
    """Mark the next row as fine, a lone alarm, or amiss inside or at the opening of an incident."""
    amiss = alarm or shifted
    memory[LAST_ALARMS] = (2 * memory[LAST_ALARMS] + alarm) % 2**WINDOW  # one bit a row
    memory[SINCE_ALARM] = 0 if alarm else memory[SINCE_ALARM] + 1
    memory[SINCE_AMISS] = 0 if amiss else memory[SINCE_AMISS] + 1
    if memory[SINCE_ALARM] >= max(QUIET, window):
        memory[RESTED] = 1
    if memory[SINCE_AMISS] >= max(QUIET, window):
        memory[OPEN] = 0

    alarms = 0
    for back in range(WINDOW):
        alarms += (memory[LAST_ALARMS] >> back) & 1
    burst = alarm and alarms >= BURST
    if (burst and memory[RESTED]) or ((burst or shifted) and not memory[OPEN]):
        memory[OPEN], memory[RESTED] = 1, 0
        return OPENS
    if not amiss:
        return FINE
    return INSIDE if memory[OPEN] else LONE


@kernel
def marks(alarms: Bools, shifted: Bools, window: int, memory: Ints) -> Ints:
    """`mark` for each row."""
    found = np.empty(len(alarms), np.int64)
    for row, alarm in enumerate(alarms):
        found[row] = mark(alarm, shifted[row], window, memory)
    return found
