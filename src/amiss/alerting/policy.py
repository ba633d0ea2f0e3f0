"""The one rule that opens and closes a stream's incidents. It sees only the past, so files and live streams agree.

Evidence comes in *channels*: one for each metric, and last the detector's own score. An incident opens when the
channels that no open incident owns are together stronger than the budget's bar, or when one of them has shifted or
stayed high. It owns those that are off, and closes once they have all been back for a while. So an outage is one
incident, and a second fault is another.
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

SLOTS = 4  # incidents that one group may have open. A further fault joins the newest.
OWN_SLOT = SLOTS  # one more, for an incident that a scorer opens by a rule of its own
NO_SLOT = -1
QUIET_ROWS, QUIET_SECONDS, MIN_QUIET_ROWS = 30, 9000.0, 3  # so many rows or seconds of quiet close an incident
SHIFT_WINDOWS = 4  # where a score rests on a window of items, so many windows make a change a lasting one
MAX_CHANCE = 0.01  # of a healthy row to open an incident, however large the budget or slow the rows
COARSE_CHANCE = 0.001  # and of a row that is a day or more, whose tails are far heavier than the bar assumes
INDEPENDENCE = 0.7  # a group's n metrics move together, and raise about as many false alarms as n^this apart
LEAST_BAR = 0.5  # that counts where something is a multiple of the bar
LASTING_UNREST = 0.3  # the share of the unrest's raise that holds for a score that lasts. Unrest is mostly brief.
FAR_WORSE = 1.0  # than its worst score in an incident, for a channel to have a new fault
LEAST_SEVERITY = 0.5  # that a channel adds to its incident's for each row in which it is off or shifted

# A row's mark: not amiss; an alarm outside any incident; part of an open incident; the first row of a new one.
FINE, LONE, INSIDE, OPENS = range(4)

SLOT = record_type(
    age=np.int64,  # rows since its incident opened; 0 if it has none
    calm_rows=np.int64,  # since any of its channels was off
)
CHANNEL = record_type(
    owner=np.int64,  # a slot
    calm_rows=np.int64,  # since its score was high
    off_rows=np.int64,  # in a run, within its incident
    tally=np.float64,  # of its scores, which grows while they stay high
    worst=np.float64,  # its highest score in that incident
    score=np.float64,  # at the row in hand,
    status=np.int64,  # as `series.evidence` describes both
)
RULES = record_type(
    bar=np.float64,
    **dict.fromkeys(tuning.Tuning._fields, np.float64),
    patience=np.int64,  # rows
    quiet_rows=np.int64,
)


class PolicyState(MutableRecord):
    slots: Annotated[Records, Shape(SLOTS, of=SLOT)]
    channels: Annotated[Records, Shape("channels", of=CHANNEL)]

    @classmethod
    def start(cls) -> Self:
        """With no incident, and with the one channel that every stream has."""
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
        """Those whose channels some incidents own."""
        return np.flatnonzero(np.isin(self.channels["owner"][:-1], slots))

    def with_columns(self, sources: Ints) -> Self:
        """The state of a stream that has these of its columns, and a new one for each −1."""
        sources = np.r_[sources if len(self.channels) > 1 else np.full(len(sources), -1), len(self.channels) - 1]
        channels = picked(self.channels, sources)
        channels["owner"][sources < 0] = NO_SLOT
        return self.replace(channels=channels)


def rules_for(budget: float, params: StreamParams) -> Records:
    """`budget` is in incidents a second."""
    interval = row_seconds(params.interval)
    rules = np.zeros(1, RULES)
    chance = min(budget * interval * params.window, COARSE_CHANCE if is_coarse(interval) else MAX_CHANCE)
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
    return max(PATIENCE, SHIFT_WINDOWS * window)


@inlined
def judge(slots: Records, channels: Records, unrest: float, rules: Fields) -> tuple[int, int, bool, float]:
    """Take the next row, whose scores and statuses are in `channels`.

    Returns its mark, the slot of its incident, whether it is shifted, and the severity that it adds. A row in which
    nothing is off is `FINE`.
    """
    newest = _grow_older(slots)
    _tally(channels, rules)
    opened = NO_SLOT
    if newest != NO_SLOT and slots[newest].age <= rules.patience and slots[newest].calm_rows <= CALM_ROWS:
        _claim(channels, newest, math.inf, rules)  # it is still spreading
    else:
        raised = max(rules.bar, LEAST_BAR) * rules.unrest_weight * max(unrest - rules.calm_unrest, 0.0)
        has_lasted = _has_lasted(channels, max(rules.bar + LASTING_UNREST * raised, LEAST_BAR), rules)
        strength, highest = _weigh_news(channels, rules)
        is_strong = strength > rules.bar + raised
        if is_strong or has_lasted:
            opened = _open(slots)
            _claim(channels, newest if opened == NO_SLOT else opened, highest if is_strong else math.inf, rules)
    if newest == NO_SLOT and opened == NO_SLOT:
        return FINE, NO_SLOT, False, 0.0
    slot, is_shifted, severity = _ongoing(slots, channels, rules)
    for each in range(SLOTS):
        if slots[each].age and slots[each].calm_rows >= rules.quiet_rows:
            _close(each, slots, channels)
    return OPENS if opened != NO_SLOT else FINE if slot == NO_SLOT else INSIDE, slot, is_shifted, severity


@inlined
def _grow_older(slots: Records) -> int:
    """Returns the slot of the newest incident."""
    newest = NO_SLOT
    for place, slot in enumerate(slots):
        if slot.age:
            slot.age += 1
            slot.calm_rows += 1
            if newest == NO_SLOT or slot.age < slots[newest].age:
                newest = place
    return newest


@inlined
def _is_news(channel: Fields, rules: Fields) -> bool:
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
    return bool(channel.status == SHIFTED or channel.off_rows > rules.patience)


@inlined
def _tally(channels: Records, rules: Fields) -> None:
    """A cumulative sum of each unowned channel's scores. One row adds at most 1, so no spike passes for lasting."""
    for channel in channels:
        added = min(channel.score - rules.lasting_score, 1.0)
        channel.tally = max(channel.tally + added, 0.0) if channel.owner == NO_SLOT else 0.0


@inlined
def _has_lasted(channels: Records, bar: float, rules: Fields) -> bool:
    """Whether an unowned channel has shifted, is a known fault, or has scored high for long. It then counts as off."""
    has_lasted = False
    for channel in channels:
        is_plain = channel.status == SHIFTED or channel.status == KNOWN_FAULT
        if channel.owner == NO_SLOT and (is_plain or channel.tally > rules.lasting_bars * bar):
            channel.status = max(channel.status, OFF)
            has_lasted = True
    return has_lasted


@inlined
def _weigh_news(channels: Records, rules: Fields) -> tuple[float, float]:
    """The strength of the channels that are news, and their highest score."""
    highest = -math.inf
    total = 0.0
    for channel in channels:
        if _is_news(channel, rules):
            highest = max(highest, channel.score)
            total += weight_of(max(channel.score, 0.0), rules)
    return strength_of(highest, total, rules), highest


@inlined
def _open(slots: Records) -> int:
    """The slot of a new incident, if one is free."""
    for place, slot in enumerate(slots):
        if not slot.age:
            slot.age = 1
            return place
    return NO_SLOT


@inlined
def _claim(channels: Records, slot: int, leading_score: float, rules: Fields) -> None:
    """Give an incident the channels that are news and off. The one with the `leading_score` counts as off."""
    for channel in channels:
        if _is_news(channel, rules) and (channel.status >= OFF or channel.score >= leading_score):
            channel.owner = slot
            channel.calm_rows = 0
            channel.off_rows = 0
            channel.worst = channel.score
            channel.status = max(channel.status, OFF)


@inlined
def _ongoing(slots: Records, channels: Records, rules: Fields) -> tuple[int, bool, float]:
    """The newest incident that has a channel still off; whether any such has shifted; and that incident's severity."""
    found = NO_SLOT
    is_shifted = False
    for channel in channels:
        if channel.owner == NO_SLOT:
            continue
        channel.calm_rows = 0 if channel.score > 0 else channel.calm_rows + 1
        channel.off_rows = channel.off_rows + 1 if channel.status >= OFF else 0
        rise = max(channel.score - channel.worst, 0.0)
        # Once a fault has lasted, its worst follows slowly, so that a far plainer one stands out even if it builds up.
        channel.worst += min(rise, FAR_WORSE / (4 * rules.patience)) if _is_lasting(channel, rules) else rise
        if channel.status >= OFF or channel.score > 0:
            slots[channel.owner].calm_rows = 0
        if channel.status >= OFF:
            is_shifted = is_shifted or _is_lasting(channel, rules)
            if found == NO_SLOT or slots[channel.owner].age < slots[found].age:
                found = channel.owner
    severity = 0.0
    for channel in channels:
        if channel.owner == found != NO_SLOT and channel.status >= OFF:
            severity += max(channel.score, LEAST_SEVERITY)
    return found, is_shifted, severity


@inlined
def _close(slot: int, slots: Records, channels: Records) -> None:
    slots[slot].age = 0
    for channel in channels:
        if channel.owner == slot:
            channel.owner = NO_SLOT
