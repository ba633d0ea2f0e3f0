"""Read named PromQL queries as a table, with a row for each time and group."""

import math
from dataclasses import dataclass
from urllib.parse import urlencode

import msgspec
import numpy as np
import pandas as pd

from amiss.monitor.http import Refused, Service, Unavailable
from amiss.monitor.sources.history import PARTIAL, TIME, History, stamps_of

STEPS_PER_REQUEST = 1000  # Prometheus allows 11,000, but with many series that is a large response


class Series(msgspec.Struct):
    metric: dict[str, str]
    values: list[tuple[float, str]] = []


class Matrix(msgspec.Struct):
    result: list[Series]


class Answer(msgspec.Struct):
    data: Matrix
    warnings: list[str] = []


@dataclass(frozen=True)
class Prometheus(History):
    """A server with Prometheus's range API. Each query gives a column, and the labels in `by` name the groups."""

    service: Service
    queries: dict[str, str]
    by: tuple[str, ...]
    step: float
    delay: float  # late samples change answers already given, so stay behind the clock

    @property
    def page(self) -> float:  # type: ignore[override]
        return STEPS_PER_REQUEST * self.step

    def settled(self, now: float) -> float:
        return now - self.delay

    def window(self, start: float, end: float) -> pd.DataFrame:
        """Query at whole multiples of the step: Prometheus does not align them, and windows must share one grid."""
        first, last = math.ceil(start / self.step - 1e-6), math.ceil(end / self.step - 1e-6) - 1
        found = {name: self._query(name, first, last) for name in self.queries} if first <= last else {}
        groups = {key: place for place, key in enumerate(sorted({key for each in found.values() for key in each}))}
        values = np.full((max(0, last - first + 1), len(groups), len(found)), np.nan)
        present = np.zeros(values.shape, dtype=bool)
        for j, answer in enumerate(found.values()):
            for key, points in answer.items():
                steps = [round(time / self.step) - first for time, _ in points]
                values[steps, groups[key], j] = [float(text) for _, text in points]
                present[steps, groups[key], j] = True
        times, places = np.nonzero(present.any(axis=2))
        labels = np.array(list(groups), dtype=object).reshape(len(groups), len(self.by))[places].T
        return pd.DataFrame({
            TIME: stamps_of((first + times) * self.step),
            **dict(zip(self.by, labels, strict=True)),
            **dict(zip(found, values[times, places].T, strict=True)),
            PARTIAL: ~present[times, places].all(axis=1),
        })  # fmt: skip

    def _query(self, name: str, first: int, last: int) -> dict[tuple[str, ...], list[tuple[float, str]]]:
        """Run one query from step number `first` to `last`, and return each group's (time, value) samples."""
        start, end, step = f"{first * self.step:.3f}", f"{last * self.step:.3f}", f"{round(1000 * self.step)}ms"
        form = urlencode({"query": self.queries[name], "start": start, "end": end, "step": step}).encode()
        try:
            body = self.service.post("/api/v1/query_range", form, "application/x-www-form-urlencoded")
            answer = msgspec.json.decode(body, type=Answer)
        except Refused as error:
            raise Refused(f"prometheus.queries.{name}: {error}") from None
        except msgspec.DecodeError as error:
            raise Unavailable(f"{self.service.title} did not answer as Prometheus does ({error})") from None
        if partial := [each for each in answer.warnings if not each.startswith("PromQL")]:
            raise Unavailable(f"{self.service.title} gave a partial answer: {partial[0]}")
        points: dict[tuple[str, ...], list[tuple[float, str]]] = {}
        for series in answer.data.result:
            known = points.setdefault(key := tuple(series.metric.get(label, "") for label in self.by), [])
            if known and {time for time, _ in known} & {time for time, _ in series.values}:
                group = "/".join(key) or "the whole"
                raise Refused(
                    f"prometheus.queries.{name} gives several series for {group}; aggregate it, or add labels to `by`"
                )
            known += series.values
        return points
