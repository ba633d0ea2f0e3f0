"""The HTTP client and the `/metrics` server, against real sockets on this machine."""

import base64
import http.client
import logging
import os
import socket
import socketserver
import ssl
import struct
import subprocess
import sys
import threading
import time
import traceback
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

import pytest
import servers
import trustme

from amiss.errors import AmissError
from amiss.monitor.config import ExporterSection
from amiss.monitor.http import Refused, Service, Unavailable
from amiss.monitor.outputs import exporter

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@contextmanager
def raw_server(*chunks, pause=0.0, tls=None):
    """Yields a server's address and the requests that it gets. It answers each with these bytes."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            requests.append(self)
            with suppress(OSError):
                for chunk in chunks:
                    time.sleep(pause)
                    self.wfile.write(chunk)

        do_CONNECT = do_POST

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}", requests
        finally:
            server.shutdown()


def post(url, path="/api", timeout=5, **access):
    return Service("it", url, timeout, **access).post(path, b"{}", "application/json")


def test_an_answer_that_trickles_meets_the_deadline():
    with raw_server(b"HTTP/1.1 200 OK\r\n\r\n", *[b"x"] * 400, pause=0.05) as (address, _):
        started = time.monotonic()
        with pytest.raises(Unavailable, match="too slow"):
            post(f"http://{address}", timeout=1)
        assert time.monotonic() - started < 5


def test_a_server_that_says_nothing_times_out():
    with raw_server(OK, pause=1) as (address, _), pytest.raises(Unavailable, match="timed out"):
        post(f"http://{address}", timeout=0.1)


def test_an_answer_has_a_size_limit(monkeypatch):
    monkeypatch.setattr("amiss.monitor.http.MAX_BYTES", 1)
    with raw_server(OK) as (address, _), pytest.raises(Unavailable, match="too large"):
        post(f"http://{address}")


def test_a_cut_answer_is_a_failure():
    with raw_server(OK[:-1]) as (address, _), pytest.raises(Unavailable, match="broke off"):
        post(f"http://{address}")


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_redirect_is_not_followed(status):
    with raw_server(OK) as (elsewhere, reached):
        redirect = f"HTTP/1.1 {status} Moved\r\nLocation: http://{elsewhere}/\r\n\r\n".encode()
        with raw_server(redirect) as (address, _), pytest.raises(Unavailable, match=f"answered {status}"):
            post(f"http://{address}", token="s3cret")
    assert not reached


def test_credentials_are_sent_and_never_quoted():
    encoded = base64.b64encode(b"me:s3cret").decode()
    with raw_server(f"HTTP/1.1 400 Bad\r\n\r\n{encoded} {'x' * 980} s3cret".encode()) as (address, requests):
        with pytest.raises(Refused, match=r"^it answered 400 … x+ …$"):
            post(f"http://{address}/", login="me:s3cret")
        assert (requests[0].path, requests[0].headers["Authorization"]) == ("/api", f"Basic {encoded}")


@pytest.mark.parametrize("answer", [OK, b"HTTP/1.1 404 Gone\r\n\r\nno hook /s3cret", b"no hook /s3cret\r\n\r\n"])
def test_a_webhooks_url_is_in_no_log_or_error(answer, caplog):
    caplog.set_level(logging.INFO)
    with raw_server(answer) as (address, requests):
        url = f"http://{address}/s3cret"
        try:
            shown = post(url, path="").decode()
        except Unavailable:
            shown = traceback.format_exc()
    assert requests[0].path == "/s3cret"
    assert "s3cret" not in shown + caplog.text
    assert address not in shown + caplog.text


def test_a_malformed_url_is_not_quoted():
    with pytest.raises(Unavailable, match=r"^cannot reach it: InvalidURL; check its URL and proxy$"):
        post("http://127.0.0.1:s3cret/", path="")


def test_tls_trusts_the_ca_file_or_else_the_systems_store(tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(ours := str(tmp_path / "ours.pem"))
    trustme.CA().cert_pem.write_to_path(other := str(tmp_path / "other.pem"))
    with raw_server(OK, tls=tls) as (address, _):
        assert post(f"https://{address}", ca_file=ours) == b"ok"
        with pytest.raises(Unavailable, match="CERTIFICATE_VERIFY_FAILED"):
            post(f"https://{address}")
        monkeypatch.setenv("SSL_CERT_FILE", ours)  # where OpenSSL finds the system's store
        assert post(f"https://{address}") == b"ok"
        with pytest.raises(Unavailable, match="CERTIFICATE_VERIFY_FAILED"):
            post(f"https://{address}", ca_file=other)


@pytest.mark.parametrize(
    ("variables", "is_proxied"),
    [
        ({"http_proxy": "http://{proxy}"}, True),
        ({"HTTP_PROXY": "{proxy}"}, True),
        ({"http_proxy": "http://{proxy}", "no_proxy": "127.0.0.1"}, False),
        ({"http_proxy": "http://{proxy}", "no_proxy": "[::1],fd00::/8"}, True),
        ({"https_proxy": "http://{proxy}"}, False),
        ({"all_proxy": "socks5://{proxy}"}, False),
    ],
)
def test_the_environment_chooses_the_proxy(monkeypatch, variables, is_proxied):
    with raw_server(OK) as (address, direct), raw_server(OK) as (proxy, proxied):
        for name, value in variables.items():
            monkeypatch.setenv(name, value.format(proxy=proxy))
        assert post(f"http://{address}") == b"ok"
    assert [each.path for each in proxied] == ([f"http://{address}/api"] if is_proxied else [])
    assert len(direct) == (not is_proxied)


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_https_is_tunnelled_and_the_proxy_gets_only_its_own_password(monkeypatch, scheme):
    with raw_server(OK) as (address, _), raw_server(b"HTTP/1.1 403 Forbidden\r\n\r\n") as (proxy, requests):
        monkeypatch.setenv("https_proxy", f"{scheme}://me:pw@{proxy}")
        with pytest.raises(Unavailable, match=r"^cannot reach it: 403 Forbidden$"):
            post(f"https://{address}", token="s3cret")
    assert (requests[0].command, requests[0].path) == ("CONNECT", address)
    assert requests[0].headers["Proxy-Authorization"] == "Basic bWU6cHc="
    assert "Authorization" not in requests[0].headers


def registry_of(*names):
    groups = {(name,): SimpleNamespace(name=(name,), score=2.0, p_value=0.5, silence=None) for name in names}
    baselines = SimpleNamespace(by_key={("api",): SimpleNamespace(detector=None)})
    schema, checker = SimpleNamespace(by=("service",), columns=()), SimpleNamespace(states={})
    return SimpleNamespace(
        groups=groups, baselines=baselines, schema=schema, checker=checker, incidents_of=lambda _: []
    )


def scrape(host, port):
    with closing(http.client.HTTPConnection(host, port, timeout=5)) as connection:
        connection.request("GET", "/metrics")
        return connection.getresponse().read().decode().splitlines()


def test_a_scrape_gives_the_snapshot_and_nothing_else():
    fleet = registry_of("api", "new\ud800")
    queue = SimpleNamespace(output=SimpleNamespace(name="webhook"), failure="it answered 400", waiting=[1], dropped=3)
    with exporter.serving(ExporterSection(port=(port := servers.free_port()))) as collector:
        assert scrape("127.0.0.1", port) == []
        collector.publish(fleet, [queue], {"source_up": ("Whether it is up", True)})
        fleet.groups.clear()
        lines = scrape("127.0.0.1", port)
    assert "# TYPE amiss_notices_dropped_total counter" in lines
    assert [line for line in lines if not line.startswith("#")] == [
        'amiss_score{service="api"} 2.0',
        'amiss_p_value{service="api"} 0.5',
        'amiss_incident_open{service="api"} 0.0',
        'amiss_incident_open{service="new?"} 0.0',
        'amiss_silent{service="api"} 0.0',
        'amiss_silent{service="new?"} 0.0',
        'amiss_learning{service="api"} 0.0',
        'amiss_learning{service="new?"} 1.0',
        'amiss_output_up{output="webhook"} 0.0',
        'amiss_notices_waiting{output="webhook"} 1.0',
        'amiss_notices_dropped_total{output="webhook"} 3.0',
        "amiss_source_up 1.0",
    ]


def test_the_exporter_listens_on_ipv6():
    try:
        with socket.create_server(("::1", 0), family=socket.AF_INET6) as probe:
            port = probe.getsockname()[1]
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    with exporter.serving(ExporterSection(port=port, host="::1")) as collector:
        collector.publish(registry_of(), [], {"source_up": ("", 1)})
        assert "amiss_source_up 1.0" in scrape("::1", port)


def test_a_port_in_use_is_named_and_is_freed_afterwards():
    section = ExporterSection(port=servers.free_port())
    for _ in range(2):
        with exporter.serving(section), pytest.raises(AmissError, match=r"cannot listen on 127\.0\.0\.1:"):
            exporter.serving(section).__enter__()


def test_a_client_that_hangs_up_or_idles_is_dropped_quietly(monkeypatch, capfd):
    monkeypatch.setattr(exporter, "IDLE_TIMEOUT", 0.5)
    with exporter.serving(ExporterSection(port=(port := servers.free_port()))):
        with socket.create_connection(("127.0.0.1", port)) as client:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))  # close with a reset
        with socket.create_connection(("127.0.0.1", port), timeout=10) as client:
            assert client.recv(1) == b""
    assert capfd.readouterr().err == ""


def test_the_commands_load_neither_library_until_it_is_used():
    code = "import sys, amiss.cli.commands, amiss.cli.watching; print({'httpx', 'prometheus_client'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
