"""Read saved answers of CloudWatch's `get-metric-data` and `get-metric-statistics`, in long form."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pandas as pd

from amiss.core.formatting import listing
from amiss.errors import AmissError, log
from amiss.io.options import ReadOptions
from amiss.io.table import Table, plain_name
from amiss.io.values import amounts

# The statuses of a query's result. Any other is a failure.
COMPLETE = "Complete"
PARTIAL = "PartialData"


class Message(msgspec.Struct, rename="pascal"):
    code: str = ""
    value: str = ""


class Result(msgspec.Struct, rename="pascal"):
    id: str
    label: str = ""
    timestamps: list[str | float] = []
    values: list[float] = []
    status_code: str = COMPLETE


class Datapoint(msgspec.Struct, rename="pascal"):
    timestamp: str | float
    average: float | None = None
    sum: float | None = None
    minimum: float | None = None
    maximum: float | None = None
    sample_count: float | None = None
    extended_statistics: dict[str, float] | None = None
    unit: str = ""


class Page(msgspec.Struct, rename="pascal"):
    """An answer to either call."""

    metric_data_results: list[Result] = []
    messages: list[Message] = []
    label: str = ""
    datapoints: list[Datapoint] = []


class Sample(NamedTuple):
    timestamp: str | float
    metric: str
    value: float
    unit: str = ""


def is_answer(document: Any) -> bool:
    return isinstance(document, dict) and ("MetricDataResults" in document or "Datapoints" in document)


def read(documents: list[Any], name: str, options: ReadOptions) -> Table:
    """The pages of one or more answers, oldest sample first. A metric without samples is there as a gap."""
    try:
        pages = msgspec.convert(documents, list[Page])
    except msgspec.ValidationError as error:
        raise AmissError(f"{name} is not as CloudWatch writes it ({error}); save the answer again") from error
    results = [result for page in pages for result in page.metric_data_results]
    _check_results(results, name)
    for message in (message for page in pages for message in page.messages):
        log.warning(f"In {name}, CloudWatch says: {message.value or message.code}")
    titles = _titles(results, options)
    samples = [
        Sample(stamp, title, value)
        for result, title in zip(results, titles, strict=True)
        for stamp, value in zip(result.timestamps, result.values, strict=True)
    ]
    samples += [sample for page in pages for sample in _statistics(page)]
    if not samples:
        return Table(pd.DataFrame(), name)
    silent = sorted(set(titles) - {sample.metric for sample in samples})
    frame = pd.DataFrame(samples + [Sample(samples[0].timestamp, title, np.nan) for title in silent])
    frame = frame.assign(timestamp=_times(frame["timestamp"], name)).drop_duplicates()  # pages may overlap
    twice = frame.duplicated(["timestamp", "metric"])
    if twice.any():
        stamp, metric, *_ = frame[twice].iloc[0]
        raise AmissError(f"{name} has two values of {metric!r} at {stamp}; give each series a Label of its own")
    return Table(frame.sort_values("timestamp", kind="stable", ignore_index=True), name)


def _check_results(results: list[Result], name: str) -> None:
    """Refuse a failed query, and warn of a series whose last page, the only `Complete` one, is absent."""
    for result in results:
        if result.status_code not in (COMPLETE, PARTIAL):
            raise AmissError(f"{name} holds the status {result.status_code} for the query {result.id!r}; run it again")
        if len(result.timestamps) != len(result.values):
            raise AmissError(
                f"{name} has times and values that do not pair up for {result.id!r}; save the answer again"
            )
    complete = {(result.id, result.label) for result in results if result.status_code == COMPLETE}
    partial = {result.label or result.id for result in results if (result.id, result.label) not in complete}
    if partial:
        log.warning(
            f"{name} holds only part of {listing(sorted(partial))}; the rest is on the pages after its NextToken."
        )


def _titles(results: list[Result], options: ReadOptions) -> list[str]:
    """Each result's label. Where that alone would not name a column, the query's id joins it: `Errors{id=m2}`."""
    queries = Counter(label for _, label in {(result.id, plain_name(result.label)) for result in results})
    fitted = set(map(plain_name, options.columns))
    titles = []
    for result in results:
        full = f"{result.label}{{id={result.id}}}"
        is_shared = queries[plain_name(result.label)] > 1
        if not result.label:
            titles.append(result.id)
        elif is_shared or amounts.is_amount(result.label) or plain_name(full) in fitted:
            titles.append(full)
        else:
            titles.append(result.label)
    return titles


def _statistics(page: Page) -> Iterator[Sample]:
    """A metric for each statistic, such as `Latency.Average` and `Latency.p99`."""
    prefix = f"{page.label}." if page.label else ""
    for point in page.datapoints:
        measured = {"Average": point.average, "Sum": point.sum, "Minimum": point.minimum, "Maximum": point.maximum}
        for statistic, value in (measured | (point.extended_statistics or {})).items():
            if value is not None:
                yield Sample(point.timestamp, prefix + statistic, value, point.unit)
        if point.sample_count is not None:
            yield Sample(point.timestamp, f"{prefix}SampleCount", point.sample_count)


def _times(stamps: pd.Series, name: str) -> pd.Series:
    """ISO times, or Unix seconds as the service itself sends them."""
    form = {"unit": "s"} if stamps.dtype.kind == "f" else {"format": "ISO8601"}
    times = pd.to_datetime(stamps, utc=True, errors="coerce", **form)
    if times.isna().any():
        raise AmissError(f"{name} has {stamps[times.isna()].iloc[0]!r} for a time; write it like 2026-03-02T14:30:00Z")
    return times
