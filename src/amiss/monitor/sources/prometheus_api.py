"""Calls of Prometheus's HTTP API, which VictoriaMetrics, Thanos and Mimir also answer."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Generic, TypeVar
from urllib.parse import urlencode, urlsplit

import msgspec

from amiss.monitor.http import Refused, Service, Unavailable
from amiss.monitor.sources.history import BadData

Data = TypeVar("Data")

REMARK = re.compile(r"PromQL |\d+ more \w+ annotations omitted")  # on the query. Any other warning is on the data.
LOOPBACK = "localhost", "127.0.0.1", "::1"


class Series(msgspec.Struct):
    metric: dict[str, str]
    values: list[tuple[float, str]] = []
    histograms: list[msgspec.Raw] = []


class Matrix(msgspec.Struct):
    result: list[Series]


class Sample(msgspec.Struct):
    """Of one series at one time. A native histogram has no `value`."""

    metric: dict[str, str]
    value: tuple[float, str] | None = None

    @property
    def number(self) -> float:
        return float(self.value[1] if self.value else "nan")


class Vector(msgspec.Struct):
    result: list[Sample]


class Metadata(msgspec.Struct):
    type: str = ""
    unit: str = ""


class Alertmanager(msgspec.Struct):
    url: str


class Alertmanagers(msgspec.Struct, rename="camel"):
    active_alertmanagers: list[Alertmanager] = []


class Answer(msgspec.Struct, Generic[Data], rename="camel"):
    data: Data
    warnings: list[str] = []
    is_partial: bool = False  # of a VictoriaMetrics cluster


@dataclass(frozen=True)
class Api:
    service: Service

    def within(self, seconds: float) -> "Api":
        """The same server, with a timeout of at most so long."""
        return Api(replace(self.service, timeout=min(seconds, self.service.timeout)))

    def query(self, query: str, time: float) -> list[Sample]:
        """A query's values at one time."""
        return self._post("query", Vector, {"query": query, "time": f"{time:.3f}"}).result

    def raw_samples(self, selector: str, seconds: float, time: float) -> list[Series]:
        """The samples as they are stored, of so many `seconds` before a time."""
        form = {"query": f"{selector}[{1000 * seconds:.0f}ms]", "time": f"{time:.3f}"}
        return self._post("query", Matrix, form).result

    def query_range(self, query: str, start: float, end: float, step: float) -> list[Series]:
        """Both ends are included. Raises `BadData` if the query could be parsed, but not run."""
        form = {"query": query, "start": f"{start:.3f}", "end": f"{end:.3f}", "step": f"{step:.3f}"}
        try:
            return self._post("query_range", Matrix, form).result
        except Refused as error:
            raise (BadData(str(error)) if error.status == 422 else error) from None

    def get(self, path: str, expected: type[Data], parameters: dict[str, str] | None = None) -> Data:
        return self._decoded(self.service.get(f"/api/v1/{path}?{urlencode(parameters or {})}"), expected)

    def metadata(self) -> dict[str, Metadata]:
        """Each metric's type and unit, as its exporter declares them. Not every server keeps them."""
        with suppress(Unavailable):
            return {name: each[0] for name, each in self.get("metadata", dict[str, list[Metadata]]).items() if each}
        return {}

    def types(self) -> dict[str, str]:
        return {name: each.type for name, each in self.metadata().items()}

    def alertmanagers(self) -> list[str]:
        """The base URLs of the Alertmanagers that the server now sends to. Raises `Unavailable`.

        One that is on the server's own machine has that machine's name from here.
        """
        server = urlsplit(self.service.url)
        host = re.sub(r":\d+$", "", server.netloc)
        urls = []
        for each in self.get("alertmanagers", Alertmanagers).active_alertmanagers:
            try:
                parts = urlsplit(re.sub(r"/api/v\d/alerts$", "", each.url))
                port = f":{parts.port}" if parts.port else ""
            except ValueError:
                raise Unavailable(f"{self.service.title} names an Alertmanager whose address is no URL") from None
            if parts.hostname in LOOPBACK and server.hostname not in LOOPBACK:
                parts = parts._replace(netloc=host + port)
            urls.append(parts.geturl())
        return sorted(set(urls))

    def _post(self, path: str, expected: type[Data], form: dict[str, str]) -> Data:
        body = self.service.post(f"/api/v1/{path}", urlencode(form).encode(), "application/x-www-form-urlencoded")
        return self._decoded(body, expected)

    def _decoded(self, body: bytes, expected: type[Data]) -> Data:
        try:
            answer = msgspec.json.decode(body, type=Answer[expected])  # type: ignore[valid-type]
        except msgspec.DecodeError as error:
            raise Unavailable(f"{self.service.title} did not answer as Prometheus does ({error})") from None
        if (warnings := [each for each in answer.warnings if not REMARK.match(each)]) or answer.is_partial:
            why = warnings[0] if warnings else "some of its storage did not answer"
            raise Unavailable(f"{self.service.title} gave a partial answer: {why}")
        return answer.data
