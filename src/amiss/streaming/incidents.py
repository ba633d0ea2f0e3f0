"""Open and close a stream's incidents, from the past alone, so that files and live streams agree.

The evidence comes in *channels*: one for each metric that has a forecast, and last the detector's joint score. An
incident opens when the channels that no open incident owns are together more severe than the budget's bar. It owns
those that are off, and closes once they have all been back for a while. So an outage is one incident, and a fault in
other channels during it is another.
"""

import math
from typing import NamedTuple

import numpy as np

from amiss._utils.arrays import Floats, Ints, picked
from amiss._utils.compiled import inlined
from amiss._utils.statistics import highest
from amiss.storage.records import are_indices
from amiss.streaming.params import PARAMS

SLOTS = 4  # incidents that one group may have open. A further fault joins the newest.
OWN_SLOT = SLOTS  # one more, for an incident that a scorer opens by a rule of its own
PATIENCE = 30  # rows that make a change a lasting one; and for so long, a channel that goes off joins a new incident
SHIFT_WINDOWS = 4  # where a score rests on many items, that is this many times as many
QUIET_ROWS, QUIET_SECONDS, MIN_QUIET_ROWS = 30, 9000.0, 3  # so many rows or seconds of quiet close an incident
REST_ROWS, REST_EXCESS = 50, 0.5  # after so long below that, a plain excess in an owned channel is a new fault
FAR_EXCESS = 4.0  # what that takes in a signal, where one lasting fault may be mild and plain by turns
BLOCK_ROWS, BLOCKS = 100, 256  # whose peak severities are kept
USUAL_SHARE = 0.1  # the usual severity is the one that this share of the blocks reach

# A row's mark: not amiss; an alarm outside any incident; part of an open incident; the first row of a new one.
FINE, LONE, INSIDE, OPENS = range(4)
# A channel's evidence at one row.
SEVERITY, EXCESS, STATUS = range(3)
# Its status: within its envelopes; outside one; away from its fitted range; so for long; and for long, by far.
USUAL, OFF, AWAY, SHIFTED, DRIFTED = range(5)
# The positions in the memory. Each channel's owner, as its slot plus 1, and then each one's rows at rest, come last.
USUAL_SEVERITY, BLOCK_PEAK, ROWS, AGES = range(4)
QUIETS, PEAKS, OWNERS = AGES + SLOTS, AGES + 2 * SLOTS, AGES + 2 * SLOTS + BLOCKS


class Rules(NamedTuple):
    """For one group at one budget."""

    rarity: float  # ln of how much rarer than a row with any severity a false incident must be
    breadth: float  # how much the numbers in `PARAMS` grow for its number of channels
    patience: float  # rows
    quiet: float  # rows with all its channels back, which close an incident
    rest: float  # rows at rest, after which an owned channel may open another incident
    window: float  # rows that one score rests on. Only a signal has more than one.

    @classmethod
    def of(cls, budget: float, interval: float, metrics: int, window: int) -> "Rules":
        """`budget` is in incidents a second, and `interval` the seconds between rows."""
        rarity = math.log(PARAMS.severe_share / (budget * interval))
        quiet = max(min(QUIET_ROWS, QUIET_SECONDS / interval), MIN_QUIET_ROWS, window)
        rows = patience_for(window), quiet, max(REST_ROWS, window), window
        return cls(rarity, math.sqrt(max(1, (metrics + 1) / 2)), *map(float, rows))


def patience_for(window: int) -> int:
    return max(PATIENCE, SHIFT_WINDOWS * window)


def start(channels: int, peaks: Floats) -> Floats:
    """The memory of a stream with no incident, whose training had blocks with these peak severities."""
    memory = np.zeros(OWNERS + 2 * channels)
    if len(peaks := peaks[-BLOCKS:]):
        memory[PEAKS : PEAKS + len(peaks)], memory[ROWS] = peaks, BLOCK_ROWS * len(peaks)
        memory[USUAL_SEVERITY] = np.sort(peaks)[-_usual_rank(len(peaks))]
    return memory


def change_baseline(memory: Floats, fresh: Floats) -> None:
    """Keep the open incidents, but take the usual severity of another baseline, whose stream begins as `fresh`."""
    memory[:AGES], memory[PEAKS:OWNERS] = fresh[:AGES], fresh[PEAKS:OWNERS]


def with_channels(memory: Floats, sources: Ints) -> Floats:
    """The memory of a stream that has these of its channels, and a new one for each −1."""
    return np.concatenate([memory[:OWNERS], picked(memory[OWNERS:].reshape(2, -1), sources, 1).ravel()])


def close(memory: Floats, slots: list[int]) -> None:
    """End some incidents now, whatever their channels do."""
    owners = memory[OWNERS:].reshape(2, -1)[0]
    for slot in slots:
        memory[AGES + slot], owners[owners == slot + 1] = 0, 0


def suits(memory: Floats, channels: int) -> bool:
    """Whether `mark` may index a stored memory."""
    owners = memory[OWNERS : OWNERS + channels]
    return len(memory) == OWNERS + 2 * channels and are_indices(owners, SLOTS + 1) and bool(memory[ROWS] >= 0)


@inlined
def mark(channels: Floats, alarm: bool, adapt: bool, memory: Floats, rules: tuple[float, ...]) -> tuple[int, int, bool]:
    """The next row's mark, the slot of its incident or −1, and whether it is shifted. `rules` are `Rules`."""
    rarity, breadth, patience, quiet, rest, window = rules
    usual = memory[USUAL_SEVERITY]
    bar = PARAMS.usual_weight * (1 - 1 / breadth) * usual + breadth * (PARAMS.tail + PARAMS.usual_tail * usual) * rarity
    max_bar, plain = breadth * PARAMS.max_bar, breadth * (PARAMS.plain + PARAMS.usual_plain * usual)
    bar = min(max(bar, 0.0), max_bar)

    newest = -1
    for slot in range(SLOTS):
        if memory[AGES + slot]:
            memory[AGES + slot] += 1
            memory[QUIETS + slot] += 1
            newest = slot if newest < 0 or memory[AGES + slot] < memory[AGES + newest] else newest
    severity, is_plain, has_drifted = _assign_channels(channels, newest, patience, rest, window, plain, max_bar, memory)
    opened, unrest = -1, 1.0 if newest < 0 else math.sqrt(breadth)  # an outage unsettles all its metrics
    if has_drifted or (alarm and (is_plain or severity > bar * unrest)):
        opened = _open(channels, newest, patience if has_drifted else 0, memory)
    slot, shifted = _ongoing_incident(channels, breadth, memory)
    _close_quiet(len(channels), quiet, memory)
    if adapt and not shifted:
        _learn(channels, bar, breadth, memory)

    if opened >= 0:
        return OPENS, opened, shifted
    if slot >= 0 and (alarm or shifted):
        return INSIDE, slot, shifted
    return LONE if alarm else FINE, -1, False


@inlined
def _is_off(channels: Floats, at: int) -> bool:
    """Whether a channel is off. Beside forecasts, a joint score that creeps up is just the sum of small drifts."""
    is_joint_beside_others = 0 < at == len(channels) - 1
    return bool(channels[at, EXCESS] > 0 if is_joint_beside_others else channels[at, STATUS] != USUAL)


@inlined
def _assign_channels(
    channels: Floats,
    newest: int,
    patience: float,
    rest: float,
    window: float,
    plain: float,
    max_bar: float,
    memory: Floats,
) -> tuple[float, bool, bool]:
    """Give the newest incident the channels that belong to it.

    Returns the others' severity, whether one of them is plainly off, and whether one has drifted.
    """
    count, severity, is_plain, has_drifted, are_settled = len(channels), 0.0, False, False, True
    for at in range(count):
        excess, status, owner, resting = channels[at, EXCESS], channels[at, STATUS], OWNERS + at, OWNERS + count + at
        # Rest at a metric's shifted level is counted apart: a flap is no new fault.
        sign = -1 if status >= SHIFTED and window == 1 else 1
        has_rested = sign * memory[resting] >= rest and (at < count - 1 or are_settled)  # the joint score echoes all
        are_settled = are_settled and (has_rested or not memory[owner])
        rested = max(sign * memory[resting], 0)
        if window > 1:
            # A metric is measured from its new level, but a signal's score still holds the lasting fault. So a new
            # one must be far plainer, and has a window in which to show that, since it enters the score bit by bit.
            is_new_fault = excess > FAR_EXCESS
            rested = 0 if is_new_fault else min(max(rested + (-1 if excess > REST_EXCESS else 1), 0), rest + window)
        else:
            is_new_fault = excess > plain or channels[at, SEVERITY] > max_bar
            rested = 0 if excess > REST_EXCESS else rested + 1
        memory[resting] = sign * rested
        if has_rested and is_new_fault:
            memory[owner] = 0
        if memory[owner] or not _is_off(channels, at):
            continue
        is_side_effect = excess <= plain and (at == count - 1 or status >= SHIFTED)
        if newest >= 0 and (memory[AGES + newest] <= patience or is_side_effect):
            memory[owner] = 1 + newest
        else:
            severity, is_plain = severity + channels[at, SEVERITY], is_plain or excess > plain
            has_drifted = has_drifted or (status == DRIFTED and (count == 1 or at < count - 1))
    return severity, is_plain, has_drifted


@inlined
def _open(channels: Floats, newest: int, age: float, memory: Floats) -> int:
    """Give the unowned channels that are off to a new incident, and return its slot; or −1 if none is free."""
    opened = -1
    for slot in range(SLOTS - 1, -1, -1):
        opened = opened if memory[AGES + slot] else slot
    if opened >= 0:
        memory[AGES + opened], memory[QUIETS + opened] = age + 1, 0
    for at in range(len(channels)):
        if not memory[OWNERS + at] and _is_off(channels, at):
            memory[OWNERS + at] = 1 + (opened if opened >= 0 else newest)
    return opened


@inlined
def _ongoing_incident(channels: Floats, breadth: float, memory: Floats) -> tuple[int, bool]:
    """The newest incident that has a channel still off, or −1; and whether such a channel has been so for long."""
    found, shifted = -1, False
    for at in range(len(channels)):
        status, slot = channels[at, STATUS], int(memory[OWNERS + at]) - 1
        if slot >= 0 and (status > OFF or channels[at, EXCESS] > PARAMS.hold * (breadth - 1)):
            memory[QUIETS + slot] = 0
            shifted = shifted or status >= SHIFTED
            found = slot if found < 0 or memory[AGES + slot] < memory[AGES + found] else found
    return found, shifted


@inlined
def _close_quiet(count: int, quiet: float, memory: Floats) -> None:
    for slot in range(SLOTS):
        if memory[AGES + slot] and memory[QUIETS + slot] >= quiet:
            memory[AGES + slot] = 0
            for at in range(OWNERS, OWNERS + count):
                memory[at] = 0 if memory[at] == slot + 1 else memory[at]


@inlined
def _learn(channels: Floats, bar: float, breadth: float, memory: Floats) -> None:
    """Keep the peak severity of each block of rows, which sets the usual severity. It counts only up to the bar."""
    severity = 0.0
    for at in range(len(channels)):
        if channels[at, EXCESS] > PARAMS.max_usual_excess * breadth:
            return
        severity += channels[at, SEVERITY]
    memory[BLOCK_PEAK], memory[ROWS] = max(memory[BLOCK_PEAK], min(severity, bar)), memory[ROWS] + 1
    if memory[ROWS] % BLOCK_ROWS == 0:
        _add_block(memory[BLOCK_PEAK], memory)


@inlined
def _add_block(peak: float, memory: Floats) -> None:
    blocks = int(memory[ROWS]) // BLOCK_ROWS
    memory[PEAKS + (blocks - 1) % BLOCKS], memory[BLOCK_PEAK] = peak, 0
    count = min(blocks, BLOCKS)
    memory[USUAL_SEVERITY] = highest(memory[PEAKS : PEAKS + count], _usual_rank(count))


@inlined
def _usual_rank(blocks: int) -> int:
    return blocks - int((1 - USUAL_SHARE) * (blocks - 1))
