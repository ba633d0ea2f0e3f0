"""What the monitor adds to the engine's incidents: where the cause stands now, and which instance is to blame."""

import math
import time
from collections.abc import Iterable

from amiss.alerting.tracker import Event
from amiss.metrics.stream import MetricStream
from amiss.monitor.groups.fleet import Fleet
from amiss.monitor.sources.history import History
from amiss.schema.batch import Key
from amiss.series.evidence import EXPECTED, VALUE

CULPRIT_SECONDS = 3.0  # after which the source is asked for no more culprits, so that the pages are not held up


def note_current_values(fleet: Fleet, keys: Iterable[Key]) -> None:
    """Give the open incidents of these groups their cause's latest value.

    An incident's reason gives its cause at its worst, which may be long past.
    """
    for key in keys:
        for incident in fleet.incidents_of(key):
            detector = fleet.baselines.by_key[key].detector
            if not isinstance(detector, MetricStream) or incident.told_as not in detector.names:
                continue
            j = detector.names.index(incident.told_as)
            latest = detector.latest_ranges(fleet.checker.states[key].track.detector)[j]
            value = fleet.schema.columns[j].format(latest[VALUE], latest[EXPECTED])
            incident.current = "" if math.isnan(latest[EXPECTED]) else value


def name_culprits(fleet: Fleet, source: History, events: list[Event]) -> None:
    """Ask the source which instance is behind each incident that has just opened and is still open."""
    deadline = time.monotonic() + CULPRIT_SECONDS
    for name, opened in events:
        if name != "opened" or opened.told_as is None or time.monotonic() > deadline:
            continue
        for incident in fleet.incidents_of(fleet.key_of(opened.group)):
            if incident.number == opened.number:  # the event holds a copy, and both are to name the culprit
                is_fall = opened.causes[opened.told_as].is_fall
                incident.culprit = source.culprit(opened.group, opened.told_as, opened.start, opened.end, is_fall)
                opened.culprit = incident.culprit
