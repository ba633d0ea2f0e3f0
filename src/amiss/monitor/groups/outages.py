"""Tie together the incidents that begin together, and tell them as one outage."""

import numpy as np

from amiss.alerting import outages
from amiss.alerting.suspects import Outage, onset_of, silent
from amiss.alerting.tracker import Cause, Event, EventName, Incident
from amiss.core.formatting import listing
from amiss.monitor.groups.registry import GroupRegistry, Wave
from amiss.monitor.notices import OUTAGE, SILENT, iso
from amiss.schema.batch import title_of

SETTLED_ROWS = 2  # without a further group, after which an outage is told
LATE_ROWS = 1.5  # without one, after which a group is a suspect, though its silence is not yet told


def tell(registry: GroupRegistry, events: list[Event], now: float) -> None:
    """Tell these events of the engine, oldest first. A lone incident is told at once, and an outage once it settles."""
    waves, interval = registry.books.waves, registry.baselines.interval
    opened = sorted((each for name, each in events if name == "opened"), key=lambda each: each.number)
    joined = [_join(waves, each, interval) for each in opened if not outages.is_of_all(each.group)]
    still_open = {each.number: each for key in registry.checker.states for each in registry.incidents_of(key)}
    latest = {each.number: each for _, each in events} | still_open
    for wave in waves:
        wave.incidents = [latest.get(each.number, each).snapshot() for each in wave.incidents]
        wave.is_outage = wave.is_outage or _is_beyond_chance(registry, wave)
        if wave.is_outage and (not wave.told or any(each is wave for each in joined)):
            wave.suspect = title_of(_outage(registry, wave, now).suspects[0].group)
    wave_of = {each.number: wave for wave in waves for each in wave.incidents}
    for incident in (*still_open.values(), *(each for _, each in events)):
        if (own := wave_of.get(incident.number)) is not None:
            incident.outage, incident.suspect = incident.outage or own.name, own.suspect
    for name, incident in events:
        own = wave_of.get(incident.number)
        registry.tell(name, incident, is_covered=own is not None and own.covers(incident))
    for wave in waves:
        is_over = still_open.keys().isdisjoint(each.number for each in filter(wave.covers, wave.incidents))
        _follow(registry, wave, now, is_over)
    gap = outages.gap_for(interval)
    registry.books.waves = [
        wave
        for wave in waves
        if wave.latest + 2 * gap > now or any(each.number in still_open for each in wave.incidents)
    ]


def _join(waves: list[Wave], incident: Incident, interval: float) -> Wave:
    gap = outages.gap_for(interval)
    fitting = (each for each in reversed(waves) if outages.joins(incident.start, each.first, each.latest, gap))
    if (wave := next((each for each in fitting if not each.is_resolved), None)) is None:
        waves.append(wave := Wave(incident.name, []))
    wave.incidents.append(incident)
    return wave


def _is_beyond_chance(registry: GroupRegistry, wave: Wave) -> bool:
    """Beside the other incidents that the monitor remembers, of which each wave's worst counts."""
    if len(wave.incidents) < 2:
        return False
    others = [each for each in registry.books.recent if not each.topic and each.outage != wave.name]
    worst = {each.outage or each.name: each.severity for each in sorted(others, key=lambda each: each.severity)}
    span = wave.latest - min((each.start for each in others), default=wave.latest)
    fleet = outages.Fleet(len(registry.groups), outages.gap_for(registry.baselines.interval), span)
    return outages.is_beyond_chance(list(map(onset_of, wave.incidents)), np.array(list(worst.values())), fleet)


def _outage(registry: GroupRegistry, wave: Wave, now: float) -> Outage:
    """A group that stopped as the incidents began is a suspect too."""
    interval = registry.baselines.interval
    gap = outages.gap_for(interval)
    silences = {
        each.group: silent(each.group, each.start, each.end)
        for each in registry.books.recent
        if each.topic == SILENT
        if outages.joins(each.start, wave.first, wave.latest, gap)
    }
    for group in registry.groups.values():
        if now - group.last > LATE_ROWS * interval and outages.joins(group.last, wave.first, wave.latest, gap):
            silences[group.name] = silent(group.name, group.last, now)
    return Outage.of(0, [*wave.incidents, *silences.values()], registry.source.calls(wave.first) or registry.calls)


def _follow(registry: GroupRegistry, wave: Wave, now: float, is_over: bool) -> None:
    """Tell an outage once no more groups join it, and again when it is over."""
    if not wave.is_outage or wave.is_resolved:
        return
    wait = SETTLED_ROWS * registry.baselines.interval
    if not wave.told and (is_over or now >= min(wave.latest + wait, wave.first + outages.MIN_GAP)):
        wave.told = len(wave.incidents)
        _tell_outage(registry, wave, now, "opened")
    if wave.told and is_over:
        wave.is_resolved = True
        _tell_outage(registry, wave, now, "resolved")


def _tell_outage(registry: GroupRegistry, wave: Wave, now: float, event: EventName) -> None:
    outage = _outage(registry, wave, now)
    reason = f"{outage.headline(outages.plural_of(registry.schema.by), iso(wave.first), iso)}. Other suspects: "
    reason += f"{'; '.join(outage.others())}. Hit: {listing((title_of(each.group) for each in outage.suspects), 20)}"
    causes = {OUTAGE: Cause(0, 0.0, 0, reason)}
    whole = Incident(int(wave.name), (), wave.first, now, causes=causes, told_as=OUTAGE, topic=OUTAGE)
    whole.levels = ("critical",)
    registry.tell(event, whole)
