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
from amiss.monitor.groups.registry import GroupRegistry
from amiss.monitor.outputs.delivery import DeliveryQueue
from amiss.monitor.outputs.output import label_names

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
RANGE_HELP = {
    "value": "A metric's last value",
    "expected": "What was expected of it",
    "expected_low": "The low end of its usual range",
    "expected_high": "The high end of its usual range",
}


class Snapshot(NamedTuple):
    families: tuple[Metric, ...] = ()
    metrics: tuple[str, ...] = ()
    ranges: tuple[tuple[dict[str, str], Floats], ...] = ()  # each group's labels and `MetricStream.latest_ranges`


class SnapshotCollector(Collector):
    """Gives scrapes the last published snapshot, so that their threads never read the monitor's live state."""

    _snapshot = Snapshot()

    def collect(self) -> Iterator[Metric]:
        """The ranges are many, and so become samples only when they are asked for."""
        families, metrics, ranges = self._snapshot
        yield from families
        for at, (name, text) in enumerate(RANGE_HELP.items() if families else ()):
            family = _family(name, text)
            for labels, own in ranges:
                for j in np.flatnonzero(~np.isnan(own[:, 1])).tolist():
                    family.add_sample(f"amiss_{name}", labels | {"metric": metrics[j]}, float(own[j, at]))
            yield family

    def publish(
        self, registry: GroupRegistry, queues: list[DeliveryQueue], health: dict[str, tuple[str, float]]
    ) -> None:
        """Replace the snapshot, from the monitor's thread. `health` maps more metrics to their help text and value."""
        helps = HELP | {name: text for name, (text, _) in health.items()}
        families = {name: _family(name, text) for name, text in helps.items()}

        def add(labels: dict[str, str], **values: float) -> None:
            for name, value in values.items():
                families[name].add_sample(f"amiss_{name}", labels, float(value))

        names, fitted, ranges = label_names(registry.schema.by, {"metric"}), registry.baselines.by_key, []
        for key, group in registry.groups.items():
            # A lone surrogate in one label would fail the whole scrape.
            labels = dict(zip(names, (text.encode(errors="replace").decode() for text in group.name), strict=True))
            add(labels, incident_open=bool(registry.incidents_of(key)))
            add(labels, silent=group.silence is not None, learning=key not in fitted)
            if key in fitted:
                add(labels, score=group.score, p_value=group.p_value)
                detector, state = fitted[key].detector, registry.checker.states.get(key)
                if isinstance(detector, MetricStream) and state is not None and group.silence is None:
                    ranges.append((labels, detector.latest_ranges(state.track.detector)))
        for queue in queues:
            labels = {"output": queue.output.name}
            add(labels, output_up=not queue.failure)
            add(labels, notices_waiting=len(queue.waiting), notices_dropped_total=queue.dropped)
        add({}, **{name: value for name, (_, value) in health.items()})
        metrics = tuple(each.name.encode(errors="replace").decode() for each in registry.schema.columns)
        self._snapshot = Snapshot(tuple(families.values()), metrics, tuple(ranges))


def _family(name: str, text: str) -> Metric:
    return Metric(f"amiss_{name.removesuffix('_total')}", f"{text}.", "counter" if name.endswith("_total") else "gauge")


@contextmanager
def serving(section: ExporterSection) -> Iterator[SnapshotCollector]:
    """Serve on the configured address, and yield the collector to publish to. A host's name means its IPv4 address."""
    collector, registry = SnapshotCollector(), CollectorRegistry()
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
