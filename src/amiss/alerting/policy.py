"""The one rule that opens and closes a stream's incidents. It sees only the past, so files and live streams agree.

Evidence comes in *channels*: one for each metric, and last the detector's own score. The *bar* is the score that the
budget of false incidents allows. An incident opens when the channels that no open incident owns are together stronger
than the bar, or when one of them has shifted or stayed high. It owns those that are off, and closes once they have all
been back for a while. So an outage is one incident, and a second fault is another. Each open incident has a *slot*.
"""

import math
from statistics import NormalDist
from typing import Annotated, Self

import numpy as np

from amiss.core.arrays import Fields, Ints, Records, picked, record_type
from amiss.core.compiled import inlined
from amiss.core.storage.records import MutableRecord, Shape, are_indices
from amiss.detector import StreamParams
from amiss.series import tuning
from amiss.series.evidence import KNOWN_FAULT, OFF, SHIFTED, strength_of, weight_of
from amiss.series.habits import CALM_ROWS
from amiss.series.levels import PATIENCE
from amiss.series.time import is_coarse, row_seconds

__all__ = ["PATIENCE"]

SLOTS = 4  # One group may have so many incidents open. A further fault joins the newest.
OWN_SLOT = SLOTS  # One more, for an incident that a scorer opens by a rule of its own.
NO_SLOT = -1
QUIET_ROWS = 30  # So many calm rows close an incident.
QUIET_SECONDS = 9000.0  # Slow rows close it sooner, after so many calm seconds.
MIN_QUIET_ROWS = 3  # It always takes at least so many rows.
SHIFT_WINDOWS = 4  # Where a score rests on a window of items, so many windows make a change a lasting one.
MAX_CHANCE = 0.01  # The most chance that a healthy row has to open an incident, however large the budget.
COARSE_CHANCE = 0.001  # The same for a row that is a day or more, whose tails are far heavier than the bar assumes.
INDEPENDENCE = 0.7  # A group's n metrics move together, and raise about as many false alarms as n^this would apart.
LEAST_BAR = 0.5  # Multiples of the bar are taken of at least this, since a generous budget has a bar near 0.
LASTING_UNREST = 0.3  # Unrest is mostly brief, so it raises the bar for lasting scores by only this share as much.
FAR_WORSE = 1.0  # A channel that scores so much above its worst in an incident has a new fault.
CATCH_UP = 4  # In a lasting fault, that worst takes so many times the patience to rise by `FAR_WORSE`.
LEAST_SEVERITY = 0.5  # A channel adds at least this to its incident's severity, for each row in which it is off.

# A row's mark: not amiss; an alarm outside any incident; part of an open incident; the first row of a new one.
FINE, LONE, INSIDE, OPENS = range(4)

SLOT = record_type(
    age=np.int64,  # rows since its incident opened; 0 if it has none
    calm_rows=np.int64,  # since any of its channels was off
)
CHANNEL = record_type(
    owner=np.int64,  # the slot of the incident that accounts for it, or `NO_SLOT`
    calm_rows=np.int64,  # since its score was high
    off_rows=np.int64,  # in a run, within its incident
    tally=np.float64,  # a cumulative sum of its scores, which grows while they stay high
    worst=np.float64,  # its highest score in that incident
    score=np.float64,  # at the present row, as `series.evidence` describes it
    status=np.int64,  # likewise
)
RULES = record_type(
    bar=np.float64,
    **dict.fromkeys(tuning.Tuning._fields, np.float64),
    patience=np.int64,  # rows
    quiet_rows=np.int64,
)


class PolicyState(MutableRecord):
    """What the policy carries from one row of a stream to the next."""

    slots: Annotated[Records, Shape(SLOTS, of=SLOT)]
    channels: Annotated[Records, Shape("channels", of=CHANNEL)]

    @classmethod
    def start(cls) -> Self:
        """Return a state with no incident, and with the one channel that every stream has."""
        state = cls(np.zeros(SLOTS, SLOT), np.zeros(1, CHANNEL))
        state.channels["owner"] = NO_SLOT
        return state

    def make_room(self, columns: int) -> None:
        """Give so many columns their channels, unless they have them."""
        if len(self.channels) == 1:
            self.channels = self.with_columns(np.full(columns, -1)).channels

    def is_consistent(self) -> bool:
        return len(self.channels) > 0 and are_indices(self.channels["owner"], SLOTS, least=NO_SLOT)

    def is_open(self, slot: int) -> bool:
        return slot < SLOTS and bool(self.slots[slot].age)

    def close(self, slots: list[int]) -> None:
        """End some incidents now, whatever their channels do."""
        for slot in slots:
            _close(slot, self.slots, self.channels)

    def columns_of(self, slots: list[int]) -> Ints:
        """Return the columns whose channels the incidents in these slots own."""
        return np.flatnonzero(np.isin(self.channels["owner"][:-1], slots))

    def with_columns(self, sources: Ints) -> Self:
        """Return the state of a stream with other columns. `sources` gives the old position of each, or −1 if new."""
        if len(self.channels) == 1:  # No column has had a channel yet.
            sources = np.full(len(sources), -1)
        detector_channel = len(self.channels) - 1
        sources = np.r_[sources, detector_channel]
        channels = picked(self.channels, sources)
        channels["owner"][sources < 0] = NO_SLOT
        return self.replace(channels=channels)


def rules_for(budget: float, params: StreamParams) -> Records:
    """Return one record of `RULES` for a stream. `budget` is in false incidents a second."""
    interval = row_seconds(params.interval)
    rules = np.zeros(1, RULES)
    highest_chance = COARSE_CHANCE if is_coarse(interval) else MAX_CHANCE
    chance = min(budget * interval * params.window, highest_chance)
    rules["bar"] = bar_for(chance, max(params.metrics, 1), params.block_rows)
    rules["patience"] = patience_for(params.window)
    rules["quiet_rows"] = max(min(QUIET_ROWS, QUIET_SECONDS / interval), MIN_QUIET_ROWS, params.window)
    for name, number in tuning.TUNING._asdict().items():
        rules[name] = number
    return rules


def bar_for(chance: float, metrics: int, block_rows: int) -> float:
    """The score that a healthy row passes with this `chance`, if its noise is Gaussian.

    A score is the logarithm of a ratio to the usual peak. So the bar is that of two quantiles of the normal
    distribution: the one that each side of each metric may pass, and the one at which the usual peak lies.
    """
    numbers = tuning.TUNING
    allowed = -NormalDist().inv_cdf(chance / (2 * metrics**INDEPENDENCE))
    usual = -NormalDist().inv_cdf(numbers.usual_share / block_rows)
    return numbers.steepness * math.log(allowed / usual) + numbers.margin


def patience_for(window: int) -> int:
    """The rows after which a change is a lasting one, where each score rests on a `window` of rows."""
    return max(PATIENCE, SHIFT_WINDOWS * window)


@inlined
def judge(slots: Records, channels: Records, unrest: float, rules: Fields) -> tuple[int, int, bool, float]:
    """Advance the incidents by one row, whose scores and statuses are in `channels`.

    Returns the row's mark, the slot of its incident, whether it is shifted, and the severity that it adds. A row in
    which nothing is off is `FINE`, even while an incident is open.
    """
    newest = _grow_older(slots)
    _add_to_tallies(channels, rules)
    opened = NO_SLOT
    is_spreading = newest != NO_SLOT and slots[newest].age <= rules.patience and slots[newest].calm_rows <= CALM_ROWS
    if is_spreading:
        _claim(channels, newest, math.inf, rules)
    else:
        opened = _open_if_due(slots, channels, newest, unrest, rules)
    if newest == NO_SLOT and opened == NO_SLOT:
        return FINE, NO_SLOT, False, 0.0

    slot, is_shifted = _follow_owned(slots, channels, rules)
    severity = _severity(channels, slot)
    for place in range(SLOTS):
        if slots[place].age and slots[place].calm_rows >= rules.quiet_rows:
            _close(place, slots, channels)
    mark = FINE
    if opened != NO_SLOT:
        mark = OPENS
    elif slot != NO_SLOT:
        mark = INSIDE
    return mark, slot, is_shifted, severity


@inlined
def _open_if_due(slots: Records, channels: Records, newest: int, unrest: float, rules: Fields) -> int:
    """Open an incident if the unexplained channels call for one, and return its slot or `NO_SLOT`.

    If every slot is taken, those channels join the `newest` incident.
    """
    raised = max(rules.bar, LEAST_BAR) * rules.unrest_weight * max(unrest - rules.calm_unrest, 0.0)
    has_lasted = _has_lasted(channels, max(rules.bar + LASTING_UNREST * raised, LEAST_BAR), rules)
    strength, highest = _weigh_unexplained(channels, rules)
    is_strong = strength > rules.bar + raised
    if not is_strong and not has_lasted:
        return NO_SLOT
    opened = _open(slots)
    owner = newest if opened == NO_SLOT else opened
    leading_score = highest if is_strong else math.inf
    _claim(channels, owner, leading_score, rules)
    return opened


@inlined
def _grow_older(slots: Records) -> int:
    """Add a row to the age of each open incident, and return the slot of the newest."""
    newest = NO_SLOT
    for place, slot in enumerate(slots):
        if slot.age:
            slot.age += 1
            slot.calm_rows += 1
            if newest == NO_SLOT or slot.age < slots[newest].age:
                newest = place
    return newest


@inlined
def _is_unexplained(channel: Fields, rules: Fields) -> bool:
    """Whether no open incident accounts for a channel: none owns it, or it has a new fault after some calm."""
    if channel.owner == NO_SLOT:
        return True
    if channel.status == SHIFTED and channel.score < rules.bar + FAR_WORSE:  # a failing metric is often noisy
        return False
    has_relapsed = channel.calm_rows >= rules.quiet_rows
    is_settled = channel.calm_rows >= CALM_ROWS or _is_lasting(channel, rules)
    is_far_worse = is_settled and channel.score > channel.worst + FAR_WORSE
    return bool(channel.score > rules.bar and (has_relapsed or is_far_worse))


@inlined
def _is_lasting(channel: Fields, rules: Fields) -> bool:
    """Whether a channel has shifted, or has been off for longer than the patience."""
    return bool(channel.status == SHIFTED or channel.off_rows > rules.patience)


@inlined
def _add_to_tallies(channels: Records, rules: Fields) -> None:
    """Update each unowned channel's cumulative sum. One row adds at most 1, so no spike passes for a lasting change."""
    for channel in channels:
        if channel.owner == NO_SLOT:
            added = min(channel.score - rules.lasting_score, 1.0)
            channel.tally = max(channel.tally + added, 0.0)
        else:
            channel.tally = 0.0


@inlined
def _has_lasted(channels: Records, bar: float, rules: Fields) -> bool:
    """Whether an unowned channel has shifted, is a known fault, or has scored high for long. It then counts as off."""
    has_lasted = False
    for channel in channels:
        is_certain = channel.status == SHIFTED or channel.status == KNOWN_FAULT
        if channel.owner == NO_SLOT and (is_certain or channel.tally > rules.lasting_bars * bar):
            channel.status = max(channel.status, OFF)
            has_lasted = True
    return has_lasted


@inlined
def _weigh_unexplained(channels: Records, rules: Fields) -> tuple[float, float]:
    """Return the combined score of the channels that no incident accounts for, and the highest of their scores."""
    highest = -math.inf
    total = 0.0
    for channel in channels:
        if _is_unexplained(channel, rules):
            highest = max(highest, channel.score)
            total += weight_of(max(channel.score, 0.0), rules)
    return strength_of(highest, total, rules), highest


@inlined
def _open(slots: Records) -> int:
    """Take a free slot for a new incident, and return it. Returns `NO_SLOT` if there is none."""
    for place, slot in enumerate(slots):
        if not slot.age:
            slot.age = 1
            return place
    return NO_SLOT


@inlined
def _claim(channels: Records, slot: int, leading_score: float, rules: Fields) -> None:
    """Give an incident the unexplained channels that are off. One that reaches the `leading_score` counts as off."""
    for channel in channels:
        if _is_unexplained(channel, rules) and (channel.status >= OFF or channel.score >= leading_score):
            channel.owner = slot
            channel.calm_rows = 0
            channel.off_rows = 0
            channel.worst = channel.score
            channel.status = max(channel.status, OFF)


@inlined
def _follow_owned(slots: Records, channels: Records, rules: Fields) -> tuple[int, bool]:
    """Update the counters of the channels that incidents own.

    Returns the slot of the newest incident that has a channel still off, and whether any such channel is lasting.
    """
    newest = NO_SLOT
    is_shifted = False
    for channel in channels:
        if channel.owner == NO_SLOT:
            continue
        is_off = channel.status >= OFF
        channel.calm_rows = 0 if channel.score > 0 else channel.calm_rows + 1
        channel.off_rows = channel.off_rows + 1 if is_off else 0
        is_lasting = _is_lasting(channel, rules)
        rise = max(channel.score - channel.worst, 0.0)
        if is_lasting:  # Its worst follows slowly, so that a far larger fault stands out even if it builds up.
            rise = min(rise, FAR_WORSE / (CATCH_UP * rules.patience))
        channel.worst += rise
        if is_off or channel.score > 0:
            slots[channel.owner].calm_rows = 0
        if is_off:
            is_shifted = is_shifted or is_lasting
            if newest == NO_SLOT or slots[channel.owner].age < slots[newest].age:
                newest = channel.owner
    return newest, is_shifted


@inlined
def _severity(channels: Records, slot: int) -> float:
    """What the present row adds to the severity of the incident in `slot`."""
    severity = 0.0
    if slot != NO_SLOT:
        for channel in channels:
            if channel.owner == slot and channel.status >= OFF:
                severity += max(channel.score, LEAST_SEVERITY)
    return severity


@inlined
def _close(slot: int, slots: Records, channels: Records) -> None:
    slots[slot].age = 0
    for channel in channels:
        if channel.owner == slot:
            channel.owner = NO_SLOT
