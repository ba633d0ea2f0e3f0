"""Say when a metric will reach its floor or its ceiling, well before it does."""

import math
import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from amiss.alerting.tracker import Cause, Incident, Level
from amiss.core.arrays import Ints
from amiss.core.formatting import duration
from amiss.items.rows import Column
from amiss.metrics.encoding_kernels import COUNTER
from amiss.metrics.stream import MetricStream
from amiss.monitor.groups.registry import GroupRegistry, WatchedGroup
from amiss.monitor.notices import LIMIT, iso
from amiss.schema.batch import Batch, Key
from amiss.series import exhaustion
from amiss.series.time import HOUR

CRITICAL_HOURS = 6
CLEAR = 1.5  # times `warn_ahead`: when the limit is so far off again, its incident is resolved
LEFT = {"free", "avail", "available", "remaining", "headroom"}  # words in the name of what runs out,
USED = {"used", "usage", "disk", "memory", "swap", "inodes", "full"}  # and of what fills up
STORES = {"disk", "space", "storage", "capacity", "battery", "credits", "quota", "balance", "stock"}  # if it falls
WHOLES = {"percent": 100.0, "pct": 100.0, "ratio": 1.0}


class Limit(NamedTuple):
    value: float
    side: int  # 1 for a ceiling, and −1 for a floor


def limits_of(registry: GroupRegistry, key: Key) -> dict[int, list[Limit]]:
    """For each column that has any: those in the file; or else what its name, or a steady fall in training, implies."""
    detector = registry.baselines.by_key[key].detector
    if not isinstance(detector, MetricStream):
        return {}
    traits = detector.forecaster.traits
    is_draining = ((traits["is_amount"] == 1) & (traits["growth"] < 0)).tolist()
    found = {}
    for j, column in enumerate(registry.schema.columns):
        rule = registry.config.rule_for(column.name, registry.source.query_of(column.name))
        floor, ceiling = _implied_by(column.name)
        if is_draining[j] and _words_of(column.name) & STORES:
            floor = 0.0
        floor = floor if rule.floor is None else rule.floor
        ceiling = ceiling if rule.ceiling is None else rule.ceiling
        limits = [Limit(value, side) for value, side in ((floor, -1), (ceiling, 1)) if isinstance(value, float)]
        if limits and column.is_number and detector.encoder.roles[j] != COUNTER:
            found[j] = limits
    return found


def _words_of(name: str) -> set[str]:
    return set(re.findall(r"[a-z]+", name.partition("{")[0].lower()))


@lru_cache(2**12)
def _implied_by(name: str) -> tuple[float | None, float | None]:
    """A floor and a ceiling."""
    words = _words_of(name)
    if words & LEFT:
        return 0.0, None
    return None, next((whole for word, whole in WHOLES.items() if word in words and words & USED), None)


def follow(registry: GroupRegistry, batch: Batch, chosen: dict[Key, Ints], is_history: bool = False) -> None:
    """Sample these rows of each group, once an hour, and tell what is running out. A history is only sampled."""
    seconds = batch.rows.seconds
    for key, rows in chosen.items():
        group = registry.groups[key]
        if seconds[rows[-1]] // HOUR <= group.sampled_hour:
            continue
        limits = limits_of(registry, key)
        _drop_others(registry, group, {registry.schema.columns[j].name for j in limits})
        hours, firsts = np.unique(seconds[rows] // HOUR, return_index=True)
        is_new = (hours > group.sampled_hour) & (hours <= group.heard // HOUR)  # a row may be dated far ahead
        for hour, row in zip(hours[is_new].tolist(), rows[firsts[is_new]].tolist(), strict=True):
            for j, own in limits.items():
                column = registry.schema.columns[j]
                _sample(group, column.name, hour, float(batch.rows.values[row, j]))
                if not is_history:
                    _judge(registry, group, column, own, float(seconds[row]))
            group.sampled_hour = hour


def _drop_others(registry: GroupRegistry, group: WatchedGroup, names: set[str]) -> None:
    for name in group.samples.keys() - names:
        del group.samples[name]
        _resolve(registry, group, name, group.latest, "it has no limit now")


def _sample(group: WatchedGroup, name: str, hour: float, value: float) -> None:
    skipped = int(min(hour - group.sampled_hour - 1, exhaustion.KEPT_HOURS))
    samples = [*group.samples.get(name, []), *[None] * skipped, float(f"{value:.7g}") if math.isfinite(value) else None]
    group.samples[name] = samples[-exhaustion.KEPT_HOURS :]


def _judge(registry: GroupRegistry, group: WatchedGroup, column: Column, limits: list[Limit], now: float) -> None:
    samples = np.array(group.samples[column.name], float)
    if math.isnan(samples[-1]):
        return
    incident = group.limits.get(column.name)
    hours, pace, limit = min(_outlook(samples, each, is_open=incident is not None) for each in limits)
    ahead = registry.config.warn_ahead / HOUR
    if hours >= (CLEAR * ahead if incident else ahead):
        _resolve(registry, group, column.name, now, "the limit is far off again")
        return
    reason = _reason(column, samples[-1], pace, limit, now, hours)
    level: Level = "critical" if hours <= CRITICAL_HOURS else "warning"
    if incident is not None:
        _update(registry, incident, reason, level, now)
    elif not registry.is_deploying(group.name, now, column.name):
        group.limits[column.name] = registry.raise_incident(LIMIT, group.name, now, now, reason, column.name, level)


def _outlook(samples: np.ndarray, limit: Limit, is_open: bool) -> tuple[float, float, Limit]:
    """The hours until a limit is reached, and the pace. Once that is told, any rise will do to keep it so."""
    rising = limit.side * samples
    bound = limit.side * limit.value
    found = exhaustion.outlook(rising, bound)
    if exhaustion.is_full(rising, bound):
        is_news = is_open or found.pace > 0 or exhaustion.is_newly_full(rising, bound)
        return 0.0 if is_news else math.inf, 0.0, limit
    if is_open and not found.pace:
        found = exhaustion.lenient_outlook(rising, bound)
    return found.hours, found.pace, limit


def _reason(column: Column, value: float, pace: float, limit: Limit, now: float, hours: float) -> str:
    bound = f"its {'ceiling' if limit.side > 0 else 'floor'} of {column.format(limit.value)}"
    if not hours:
        return f"{column.name} {column.format(value)} is at {bound}"
    trend = f"{'rising' if limit.side > 0 else 'falling'} by {column.format(24 * pace)} a day"
    when = f"in {duration(hours * HOUR)}, at about {iso((now + hours * HOUR) // 600 * 600)}"
    return f"{column.name} {column.format(value, limit.value)}, {trend}, will reach {bound} {when}"


def _update(registry: GroupRegistry, incident: Incident, reason: str, level: Level, now: float) -> None:
    """When only hours are left it is told again, even if it was dismissed."""
    incident.end = now
    incident.causes = {incident.cause: Cause(0, 0.0, 0, reason)}
    if level == "critical" and incident.level == "warning":
        was_dismissed = incident.told_as is None
        incident.told_as = incident.cause
        incident.levels = (level,) if was_dismissed else (*incident.levels, level)
        registry.tell("opened" if was_dismissed else "worsened", incident.snapshot())


def _resolve(registry: GroupRegistry, group: WatchedGroup, name: str, now: float, note: str) -> None:
    incident = group.limits.pop(name, None)
    if incident is not None and incident.told_as is not None:
        registry.tell("resolved", incident.replace(end=now), note)
