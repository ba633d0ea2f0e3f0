"""`/metrics`: scores, p-values and the monitor's own health, for Prometheus to scrape."""

import socket
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from amiss.errors import AmissError
from amiss.monitor.config import ExporterSection
from amiss.monitor.delivery import DeliveryQueue
from amiss.monitor.groups import GroupRegistry
from amiss.monitor.outputs import label_names
from amiss.schema.batch import key_of

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})

Samples = Iterable[tuple[dict[str, str], float]]


def page(registry: GroupRegistry, queues: list[DeliveryQueue], health: dict[str, tuple[str, float]]) -> bytes:
    names, known = label_names(registry.baselines.schema.by), registry.baselines.by_key
    groups = [
        (dict(zip(names, group.name, strict=True)), group, key in known) for key, group in registry.groups.items()
    ]
    outputs = [({"output": courier.output.name}, courier) for courier in queues]
    families: dict[str, tuple[str, Samples]] = {
        "score": ("The last row's score", ((labels, group.score) for labels, group, judged in groups if judged)),
        "p_value": ("The last row's p-value", ((labels, group.p_value) for labels, group, judged in groups if judged)),
        "incident_open": (
            "Whether an incident is open",
            ((labels, bool(registry.incident_of(key_of(group.name)))) for labels, group, _ in groups),
        ),
        "silent": ("Whether the group has gone silent", ((labels, bool(group.silence)) for labels, group, _ in groups)),
        "learning": ("Whether the group is still learning", ((labels, not judged) for labels, _, judged in groups)),
        "output_up": ("Whether the last delivery worked", ((labels, not each.is_failing) for labels, each in outputs)),
        "notices_waiting": ("Notices not yet delivered", ((labels, len(each.waiting)) for labels, each in outputs)),
        "notices_dropped_total": ("Notices that were given up", ((labels, each.dropped) for labels, each in outputs)),
    } | {name: (about, [({}, value)]) for name, (about, value) in health.items()}
    return "".join(_family(f"amiss_{name}", *family) for name, family in families.items()).encode(errors="replace")


def _family(name: str, about: str, samples: Samples) -> str:
    lines = [f"# HELP {name} {about}.", f"# TYPE {name} {'counter' if name.endswith('_total') else 'gauge'}"]
    for labels, value in samples:
        inside = ",".join(f'{label}="{text.translate(ESCAPES)}"' for label, text in labels.items())
        lines.append(f"{name}{{{inside}}} {float(value)}".replace("{} ", " ", not inside))
    return "\n".join(lines) + "\n"


class Server(ThreadingHTTPServer):
    page = b""  # replaced whole after each pass

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A scraper that hangs up is no news."""


class Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 10

    def do_GET(self) -> None:
        if self.path.partition("?")[0] != "/metrics":
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Type", CONTENT_TYPE)
        self.send_header("Content-Length", str(len(body := self.server.page)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *arguments: Any) -> None:
        """Nor is a scrape."""


@contextmanager
def serving(section: ExporterSection) -> Iterator[Server]:
    family = {"address_family": socket.AF_INET6 if ":" in section.host else socket.AF_INET}
    try:
        server = type("Server", (Server,), family)((section.host, section.port), Handler)
    except OSError as error:
        raise AmissError(
            f"exporter: cannot listen on {section.host}:{section.port} ({error.strerror}); choose another port"
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
