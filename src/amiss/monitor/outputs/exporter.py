"""Serve `/metrics`: each metric's expected range, scores, and the monitor's own health, for Prometheus to scrape."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.registry import Collector

from amiss.core.arrays import Floats
from amiss.errors import AmissError
from amiss.metrics.stream import MetricStream
from amiss.monitor.config import ExporterSection
from amiss.monitor.groups.fleet import Fleet
from amiss.monitor.outputs.delivery import DeliveryQueue
from amiss.monitor.outputs.output import label_names
from amiss.series.evidence import EXPECTED, HIGH, LOW, VALUE

IDLE_TIMEOUT = 10.0  # seconds after which a client that sends nothing loses its connection and thread
HELP = {
    "score": "The last row's score",
    "p_value": "The last row's p-value",
    "incident_open": "Whether an incident is open",
    "silent": "Whether the group has gone silent",
    "learning": "Whether the group is still learning",
    "output_up": "Whether the last delivery worked",
    "notices_waiting": "Notices not yet delivered",
    "notices_dropped_total": "Notices that were given up",
}
RANGES = {  # each one's position in a metric's ranges, and its help text
    "value": (VALUE, "A metric's last value"),
    "expected": (EXPECTED, "What was expected of it"),
    "expected_low": (LOW, "The low end of its usual range"),
    "expected_high": (HIGH, "The high end of its usual range"),
}

Labels = dict[str, str]


class Snapshot(NamedTuple):
    """All that a scrape gives. It has no families until the monitor first publishes."""

    families: tuple[Metric, ...] = ()
    metric_names: tuple[str, ...] = ()
    ranges: tuple[tuple[Labels, Floats], ...] = ()  # each group's labels and `MetricStream.latest_ranges`


class SnapshotCollector(Collector):
    """Gives scrapes the last published snapshot, so that their threads never read the monitor's live state."""

    _snapshot = Snapshot()

    def collect(self) -> Iterator[Metric]:
        """Answer a scrape. The ranges are many, and so become samples only now."""
        snapshot = self._snapshot
        if not snapshot.families:
            return
        yield from snapshot.families
        for name, (position, text) in RANGES.items():
            family = _family(name, text)
            for group_labels, ranges in snapshot.ranges:
                is_forecast = ~np.isnan(ranges[:, EXPECTED])
                for j in np.flatnonzero(is_forecast).tolist():
                    labels = group_labels | {"metric": snapshot.metric_names[j]}
                    family.add_sample(f"amiss_{name}", labels, float(ranges[j, position]))
            yield family

    def publish(self, fleet: Fleet, queues: list[DeliveryQueue], health: dict[str, tuple[str, float]]) -> None:
        """Replace the snapshot, from the monitor's thread. `health` maps more metrics to their help text and value."""
        help_texts = HELP | {name: text for name, (text, _) in health.items()}
        families = {name: _family(name, text) for name, text in help_texts.items()}

        def add(labels: Labels, **values: float) -> None:
            for name, value in values.items():
                families[name].add_sample(f"amiss_{name}", labels, float(value))

        by = label_names(fleet.schema.by, {"metric"})
        ranges = []
        for key, group in fleet.groups.items():
            labels = dict(zip(by, map(_encodable, group.name), strict=True))
            model = fleet.baselines.by_key.get(key)
            add(labels, incident_open=bool(fleet.incidents_of(key)))
            add(labels, silent=group.silence is not None, learning=model is None)
            if model is None:
                continue
            add(labels, score=group.score, p_value=group.p_value)
            state = fleet.checker.states.get(key)
            if isinstance(model.detector, MetricStream) and state is not None and group.silence is None:
                ranges.append((labels, model.detector.latest_ranges(state.track.detector)))
        for queue in queues:
            labels = {"output": queue.output.name}
            add(labels, output_up=not queue.failure)
            add(labels, notices_waiting=len(queue.waiting), notices_dropped_total=queue.dropped)
        add({}, **{name: value for name, (_, value) in health.items()})
        metric_names = tuple(_encodable(column.name) for column in fleet.schema.columns)
        self._snapshot = Snapshot(tuple(families.values()), metric_names, tuple(ranges))


def _encodable(text: str) -> str:
    """The text without lone surrogates, one of which in a label would fail the whole scrape."""
    return text.encode(errors="replace").decode()


def _family(name: str, text: str) -> Metric:
    """An empty family of samples. A name that ends in `_total` is a counter's."""
    metric_type = "counter" if name.endswith("_total") else "gauge"
    return Metric(f"amiss_{name.removesuffix('_total')}", f"{text}.", metric_type)


@contextmanager
def serving(section: ExporterSection) -> Iterator[SnapshotCollector]:
    """Serve on the configured address, and yield the collector to publish to. A host's name means its IPv4 address."""
    collector = SnapshotCollector()
    registry = CollectorRegistry()
    registry.register(collector)
    try:
        address = section.host if ":" in section.host else socket.gethostbyname(section.host)
        server, _ = start_http_server(section.port, address, registry)
    except OSError as error:
        raise AmissError(
            f"exporter: cannot listen on {section.host}:{section.port} ({error.strerror}); choose another port"
        ) from None
    # By default the server waits for ever on an idle client, and prints a traceback when one hangs up.
    server.RequestHandlerClass.timeout = IDLE_TIMEOUT  # type: ignore[attr-defined]
    server.handle_error = lambda *_: None  # type: ignore[method-assign]
    with server:
        try:
            yield collector
        finally:
            server.shutdown()
