"""Calls of Prometheus's HTTP API, which VictoriaMetrics, Thanos and Mimir also answer."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar
from urllib.parse import urlencode

import msgspec

from amiss.monitor.http import Refused, Service, Unavailable
from amiss.monitor.sources.history import BadData

Data = TypeVar("Data")

REMARK = re.compile(r"PromQL |\d+ more \w+ annotations omitted")  # on the query. Any other warning is on the data.


class Series(msgspec.Struct):
    metric: dict[str, str]
    values: list[tuple[float, str]] = []
    histograms: list[msgspec.Raw] = []


class Matrix(msgspec.Struct):
    result: list[Series]


class Metadata(msgspec.Struct):
    type: str


class Answer(msgspec.Struct, Generic[Data], rename="camel"):
    data: Data
    warnings: list[str] = []
    is_partial: bool = False  # of a VictoriaMetrics cluster


@dataclass(frozen=True)
class Api:
    service: Service

    def query_range(self, query: str, start: float, end: float, step: float) -> list[Series]:
        """Both ends are included. Raises `BadData` if the query could be parsed, but not run."""
        form = urlencode({"query": query, "start": f"{start:.3f}", "end": f"{end:.3f}", "step": f"{step:.3f}"})
        try:
            body = self.service.post("/api/v1/query_range", form.encode(), "application/x-www-form-urlencoded")
        except Refused as error:
            raise (BadData(str(error)) if error.status == 422 else error) from None
        return self._decoded(body, Matrix).result

    def get(self, path: str, expected: type[Data], parameters: dict[str, str] | None = None) -> Data:
        return self._decoded(self.service.get(f"/api/v1/{path}?{urlencode(parameters or {})}"), expected)

    def types(self) -> dict[str, str]:
        """Each metric's type, as its exporter declares it. Not every server keeps them."""
        with suppress(Unavailable):
            return {
                name: each[0].type for name, each in self.get("metadata", dict[str, list[Metadata]]).items() if each
            }
        return {}

    def _decoded(self, body: bytes, expected: type[Data]) -> Data:
        try:
            answer = msgspec.json.decode(body, type=Answer[expected])  # type: ignore[valid-type]
        except msgspec.DecodeError as error:
            raise Unavailable(f"{self.service.title} did not answer as Prometheus does ({error})") from None
        if (warnings := [each for each in answer.warnings if not REMARK.match(each)]) or answer.is_partial:
            why = warnings[0] if warnings else "some of its storage did not answer"
            raise Unavailable(f"{self.service.title} gave a partial answer: {why}")
        return answer.data
