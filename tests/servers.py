"""Real servers and the monitor itself, as processes on 127.0.0.1."""

import functools
import json
import operator
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import parts


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def until(found, seconds=90):
    """The first true result. A server that is not up yet gives none."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if result := found():
                return result
        time.sleep(0.1)
    raise AssertionError("it did not happen in time")


def get(port, path):
    with urllib.request.urlopen(f"http://127.0.0.1:{port}{path}", timeout=5) as response:
        return response.read().decode()


class Process:
    def __init__(self, arguments, log, is_ready=lambda: True, **options):
        self.arguments, self.log, self.is_ready, self.options = (list(map(str, arguments)), log, is_ready, options)

    def start(self):
        with self.log.open("a") as log:
            self.running = subprocess.Popen(self.arguments, stdout=log, stderr=log, **self.options)
        until(self.is_ready)
        return self

    def stop(self, how="terminate"):
        getattr(self.running, how)()
        return self.running.wait(30)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop("kill")
        print(self.log.read_text()[-3000:])


def monitor(folder, *arguments, **options):
    return Process([sys.executable, "-m", "amiss", "watch", *arguments], folder / "monitor.log", cwd=folder, **options)


def prometheus(folder, port, scrape=(), more=(), alertmanager=None, intervals=None):
    """`intervals` has the scrape interval of each job that is not scraped ten times a second."""
    parts.need("prometheus", shutil.which("prometheus"))
    jobs = scrape if isinstance(scrape, dict) else {"test": scrape}
    settings = {
        "global": {"scrape_interval": "100ms"},
        "scrape_configs": [
            {"job_name": job, "scrape_interval": (intervals or {}).get(job, "100ms"), **_targets(ports)}
            for job, ports in jobs.items()
        ],
        "alerting": {"alertmanagers": [_targets([alertmanager])] if alertmanager else []},
    }
    (folder / "prometheus.yml").write_text(json.dumps(settings))
    flags = (
        f"--config.file={folder}/prometheus.yml",
        f"--storage.tsdb.path={folder}/tsdb",
        f"--web.listen-address=127.0.0.1:{port}",
    )
    is_ready = (
        (lambda: socket.create_connection(("127.0.0.1", port)).close() or "Server is ready" in log.read_text())
        if more
        else (lambda: get(port, "/-/ready"))
    )
    return Process(
        ["prometheus", *flags, "--storage.tsdb.retention.time=30y", *more], log := folder / "prometheus.log", is_ready
    )


def _targets(ports):
    return {"static_configs": [{"targets": [f"127.0.0.1:{each}" for each in ports]}]}


def node_exporter(folder, port):
    parts.need("node-exporter", shutil.which("prometheus-node-exporter"))
    call = ["prometheus-node-exporter", f"--web.listen-address=127.0.0.1:{port}"]
    return Process(call, folder / "node-exporter.log", lambda: get(port, "/"))


def exposition(frame, ticks=1):
    """Each numeric column as a gauge, labelled by the columns of text. A gap is no sample."""
    labels = [name for name in frame if name != "timestamp" and frame[name].dtype.kind not in "if"]
    escaped = {name: frame[name].str.replace("\\", "\\\\").str.replace('"', '\\"') for name in labels}
    pairs = functools.reduce(operator.add, (f'{name}="' + escaped[name] + '",' for name in labels))
    frame = frame.assign(labels=pairs, timestamp=frame["timestamp"].dt.as_unit("s").astype(int) * ticks)
    frame = frame.sort_values(["labels", "timestamp"])
    return "".join(
        f"{name}{{{labels.rstrip(',')}}} {value} {stamp}\n"
        for name in frame.select_dtypes("number").drop(columns="timestamp")
        for labels, value, stamp in frame[["labels", name, "timestamp"]].dropna().itertuples(index=False)
    )


def backfill(folder, *frames):
    """Give Prometheus a past."""
    parts.need("prometheus", shutil.which("promtool"))
    (folder / "past").write_text("".join(map(exposition, frames)) + "# EOF\n")
    call = [
        "promtool",
        "tsdb",
        "create-blocks-from",
        "openmetrics",
        "--max-block-duration=9000h",
        folder / "past",
        folder / "tsdb",
    ]
    subprocess.run(call, check=True, capture_output=True)


@contextmanager
def victoria_metrics(folder, *frames):
    """Yields the port of a server that holds these rows."""
    parts.need("victoria-metrics", shutil.which("victoria-metrics"))
    port, flags = free_port(), ["-retentionPeriod=30y", "-search.disableCache", "-search.latencyOffset=1ms"]
    call = ["victoria-metrics", f"-storageDataPath={folder}/victoria", f"-httpListenAddr=127.0.0.1:{port}", *flags]
    with Process(call, folder / "victoria.log", lambda: get(port, "/health")):
        lines = "".join(exposition(frame, 1000) for frame in frames)
        urllib.request.urlopen(f"http://127.0.0.1:{port}/api/v1/import/prometheus", lines.encode()).close()
        count = "/api/v1/query?query=sum(count_over_time(%7B__name__!=%22%22%7D[10y])%20keep_metric_names)&nocache=1"
        until(lambda: get(port, "/internal/force_flush") or f'"{lines.count(chr(10))}"' in get(port, count))
        yield port


@contextmanager
def questdb(folder):
    """Yields its address. Its password is `quest`. It listens for PostgreSQL's protocol alone."""
    jar = Path(__file__).parents[1] / ".parts" / "questdb.jar"
    parts.need("questdb", jar.exists() and shutil.which("java"))
    port, off = free_port(), ("TELEMETRY", "HTTP", "HTTP_MIN", "LINE_TCP", "LINE_UDP")
    settings = {f"QDB_{name}_ENABLED": "false" for name in off} | {"QDB_PG_NET_BIND_TO": f"127.0.0.1:{port}"}
    call = ["java", "-XX:TieredStopAtLevel=1", "-p", jar, "-m", "io.questdb/io.questdb.ServerMain", "-d", folder]
    with Process(call, log := folder / "questdb.log", lambda: "enjoy" in log.read_text(), env=os.environ | settings):
        yield f"postgresql://admin@127.0.0.1:{port}/qdb"


def alertmanager(folder, port, receiver):
    parts.need("alertmanager", shutil.which("prometheus-alertmanager"))
    route = {"receiver": "test", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"}
    receivers = [{"name": "test", "webhook_configs": [{"url": f"http://127.0.0.1:{receiver}"}]}]
    (folder / "alertmanager.yml").write_text(json.dumps({"route": route, "receivers": receivers}))
    flags = (
        f"--config.file={folder}/alertmanager.yml",
        f"--storage.path={folder}/alerts",
        f"--web.listen-address=127.0.0.1:{port}",
    )
    return Process(
        ["prometheus-alertmanager", *flags, "--cluster.listen-address="],
        folder / "alertmanager.log",
        lambda: get(port, "/-/ready"),
    )


@contextmanager
def postgres():
    """Yields its address. Its sessions are not in UTC, and it will not run as root."""
    programs = [
        *Path("/usr/lib/postgresql").glob("*/bin"),
        *(Path(each).parent for each in [shutil.which("initdb")] if each),
    ]
    parts.need("postgresql", programs)
    user, port = {"user": "postgres"} if os.geteuid() == 0 else {}, free_port()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if user:
            shutil.chown(folder, "postgres")
        subprocess.run(
            [programs[0] / "initdb", "-N", "-U", "test", folder / "data"],
            check=True,
            capture_output=True,
            cwd=folder,
            **user,
        )
        call = [
            programs[0] / "postgres",
            "-D",
            folder / "data",
            "-h",
            "127.0.0.1",
            "-p",
            port,
            "-k",
            folder,
            "--timezone=Asia/Tokyo",
        ]
        with Process(
            call, log := folder / "log", lambda: "ready to accept" in log.read_text(), cwd=folder, **user
        ) as server:
            yield f"postgresql://test@127.0.0.1:{port}/postgres"
            server.stop()


@contextmanager
def web(answer):
    """Yields the port of a server that replies with `answer(request, body)`: a status, a text and any headers."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, text, *headers = answer(self, self.rfile.read(int(self.headers.get("Content-Length", 0))))
            with suppress(OSError):
                self.send_response(status)
                self.send_header("Content-Type", "text/plain; version=0.0.4")
                self.send_header("Location", "/elsewhere")
                for header in headers:
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(text.encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()  # or its thread polls whichever socket next gets this descriptor, and keeps that open


def notices(folder):
    path = folder / "notices.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def told(folder, event="opened"):
    """The group's values and the cause of each such notice."""
    return [(*each["group"].values(), each["cause"]) for each in notices(folder) if each["event"] == event]
