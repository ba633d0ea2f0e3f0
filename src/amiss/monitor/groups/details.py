"""What the monitor adds to the engine's incidents: where the cause stands now, and which instance is to blame."""

import math
import time
from collections.abc import Iterable

from amiss.alerting.tracker import Event
from amiss.metrics.stream import MetricStream
from amiss.monitor.groups.registry import GroupRegistry
from amiss.schema.batch import Key
from amiss.series.evidence import EXPECTED, VALUE

CULPRIT_SECONDS = 3.0  # after which the source is asked for no more culprits, so that the pages are not held up


def note_current_values(registry: GroupRegistry, keys: Iterable[Key]) -> None:
    """An incident's reason gives its cause at its worst, which may be long past."""
    for key in keys:
        for incident in registry.incidents_of(key):
            detector = registry.baselines.by_key[key].detector
            if isinstance(detector, MetricStream) and incident.told_as in detector.names:
                j = detector.names.index(incident.told_as)
                latest = detector.latest_ranges(registry.checker.states[key].track.detector)[j]
                value = registry.schema.columns[j].format(latest[VALUE], latest[EXPECTED])
                incident.current = "" if math.isnan(latest[EXPECTED]) else value


def name_culprits(registry: GroupRegistry, events: list[Event]) -> None:
    """Ask the source about each incident that has just opened and is still open."""
    deadline = time.monotonic() + CULPRIT_SECONDS
    for name, told in events:
        if name != "opened" or told.told_as is None or time.monotonic() > deadline:
            continue
        for incident in registry.incidents_of(registry.schema.key_of(told.group)):
            if incident.number == told.number:
                is_fall = told.causes[told.told_as].is_fall
                incident.culprit = registry.source.culprit(told.group, told.told_as, told.start, told.end, is_fall)
                told.culprit = incident.culprit
