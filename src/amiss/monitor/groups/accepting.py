"""What an operator may tell the monitor: that a range of time or an incident was normal, or that a deploy is coming."""

import numpy as np

from amiss._utils.formatting import counted, listing
from amiss.base import MIN_SAMPLES
from amiss.errors import AmissError
from amiss.monitor.groups import learning, metrics, past
from amiss.monitor.groups.registry import DeployWindow, GroupRegistry
from amiss.monitor.notices import iso
from amiss.schema.batch import Key, title_of


def accept_range(registry: GroupRegistry, name: Key | None, start: float, end: float, now: float) -> str:
    """Learn a group's rows in the past part of a range. The rest is a deploy window; with no `name`, for all."""
    said, settled = [], registry.source.settled(now)
    if name is not None and registry.schema.key_of(name) not in registry.groups:
        known = listing(title_of(each.name) for each in registry.groups.values())
        raise AmissError(f"there is no group {title_of(name)!r}; choose from {known}")
    is_coming = end > now + registry.config.step
    if start < (settled - registry.config.step if is_coming else now):
        if name is None:
            raise AmissError(f"name the group by its {', '.join(registry.schema.by)}, or give a range in the future")
        said.append(_learn(registry, name, start, min(end, settled)))
    if is_coming or not said:
        family = None if name is None else registry.family_of(registry.schema.key_of(name))
        others = [each for each in registry.books.windows if each.family != family or not each.overlaps(start, end)]
        registry.books.windows = [*others, DeployWindow(family, start, end)]
        whose = f" of {title_of(name)}" if name else ""
        said.append(f"No new incident{whose} is told from {iso(max(start, now) // 1)} to {iso(end // 1)}.")
    return " ".join(said)


def accept_incident(registry: GroupRegistry, name: str, now: float) -> str:
    """Learn an incident's rows; or stop missing the group or the metric that it misses."""
    still_open = {each.name: each for each in registry.open_incidents()}
    if (incident := ({each.name: each for each in registry.books.recent} | still_open).get(name)) is None:
        raise AmissError(f"there is no open or recent incident {name!r}; amiss status lists them")
    if not incident.topic:
        end = now if name in still_open else incident.end + 1e-3
        return accept_range(registry, incident.group, incident.start - 1e-3, end, now)
    if name not in still_open or incident.topic == "source":
        raise AmissError(f"incident {name} has no rows to accept" + (", and is over" if name not in still_open else ""))
    if incident.topic == "silent":
        registry.forget({registry.schema.key_of(incident.group): "accepted as gone"})
        return f"Forgot {title_of(incident.group) or 'the baseline'}."
    metrics.drop(registry, [incident.cause], now, "accepted as gone")
    return f"Dropped {incident.cause}. It is learnt again if it comes back."


def _learn(registry: GroupRegistry, name: Key, start: float, end: float) -> str:
    """If the range reaches the group's open incident, that ends."""
    key, rows, learnt = registry.schema.key_of(name), np.empty(0, np.int64), set[Key]()
    for frame in filter(len, past.shards(registry, start, end, {registry.family_of(key)})):
        learning.settle_schema(registry, frame)
        if key in (batch := past.learnable(registry, frame, with_outages=True)).groups:
            learnt = learning.learn(registry, batch, {key: (rows := batch.groups[key].rows)})
    if not learnt:
        needed = 1 if key in registry.baselines.by_key else MIN_SAMPLES
        raise AmissError(
            f"the source has {counted(len(rows), 'row')} for that range, and this needs {needed}; widen it"
        )
    group = registry.groups[key]
    group.accepted = [
        *(each for each in group.accepted if each[1] > group.latest - registry.config.history),
        (start, end),
    ]
    if any(end > each.start and start <= each.end for each in registry.incidents_of(key)):
        for incident in registry.incidents_of(key):
            registry.tell("resolved", incident, "accepted as normal")
        registry.checker.restart(key)
    return f"Accepted {counted(len(rows), 'row')}{f' of {title_of(group.name)}' if name else ''} as normal."
