"""Rank an input's groups as suspects: find the trouble, cut a window around it, and see what has moved."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from amiss.alerting import calls as call_graph
from amiss.alerting import moves, ranking
from amiss.alerting.calls import Calls
from amiss.core.arrays import Floats
from amiss.core.formatting import figure, moment
from amiss.engine.baselines import Baselines
from amiss.engine.checker import Checker
from amiss.engine.driver import in_chunks_or_whole, results
from amiss.engine.params import CheckParams
from amiss.errors import AmissError
from amiss.io.source import Source
from amiss.io.table import Table
from amiss.io.values import times
from amiss.io.write import SUSPECT_COLUMNS
from amiss.metrics.clusters import ClusterDetector
from amiss.metrics.encoding_kernels import CENTRE, CONSTANT, COUNTER, GAUGE, HIGH, UNIT
from amiss.metrics.stream import MetricStream
from amiss.reporting.summary import Summary
from amiss.schema.batch import Batch, Key, title_of

LEAD_IN = DURING = 30  # rows on each side of the start
SHORT = 12  # rows: an input of no more is taken whole as the window
MEDIUM = 40  # rows: the length of the window in which to search for a start, if no incident gives one
MIN_STEPS_FOR_ORDER = 8  # after the start, for the order of onsets to count
MEAN_ERROR_TO_DEVIATION = 1.25
JITTER = 0.1  # of a step
SUSPECT_EFFECT, SUSPECT_SHARE = 3.0, 0.4  # the least of a suspect's own effect, and of the best score


class Grid(NamedTuple):
    """The rows of a range of time."""

    values: Floats  # (groups, metrics, steps)
    own_seconds: Floats  # (groups, steps), or NaN

    @property
    def seconds(self) -> Floats:
        """The time of each step's last row."""
        return np.asarray(np.fmax.reduce(self.own_seconds, axis=0))


@dataclass(frozen=True)
class Suspects:
    frame: pd.DataFrame
    groups: list[Key]  # in the frame's order
    series: Floats  # (groups, steps): the metric that each is named for
    seconds: Floats  # of each step
    onsets: Floats  # in seconds, as is the start
    start: float
    display: times.Display
    calls: Calls
    source: str
    is_amiss: bool

    @property
    def hit(self) -> list[Key]:
        return [group for group, is_suspect in zip(self.groups, self.frame["suspect"], strict=True) if is_suspect]

    def verdict(self) -> str:
        start = moment(self.display(self.start))
        if not self.is_amiss:
            return f"Nothing is amiss in {self.source}, so there is no suspect."
        if not self.hit:
            return f"Something is amiss in {self.source}, but no group stands out at {start}; see check."
        return f"From {start}, look first at {title_of(self.groups[0])}, {self.frame['reason'].iloc[0]}."


def ranked(baselines: Baselines, source: Source, start: object, calls: Calls) -> Suspects:
    schema = baselines.schema
    if not (schema.by and schema.ordered and schema.time and isinstance(baselines.groups[0].detector, ClusterDetector)):
        raise AmissError("causes compares the groups of a stream of metrics; fit a model on rows with times, with --by")
    call_graph.warn_of_strangers(calls, (group.name for group in baselines.groups))
    return in_chunks_or_whole(source, lambda source: _ranked(baselines, source, start, calls))


def _ranked(baselines: Baselines, source: Source, start: object, calls: Calls) -> Suspects:
    schema, interval = baselines.schema, baselines.interval or 1.0
    summary, first, last, batches = Summary(schema, CheckParams()), np.inf, -np.inf, list[Batch]()
    for result in results(Checker(baselines, CheckParams()), source):
        summary.add(result)
        batches, seconds = [result.batch], result.batch.rows.seconds
        first, last = min(first, seconds.min()), max(last, seconds.max())
    if not summary.rows or (read := batches[0].times) is None:
        raise AmissError(f"{source.name} has no row of a group with a baseline; check the input")
    told = None if start is None else _seconds_of(start, baselines)
    if told is not None and not first - interval <= told <= last:
        span = " to ".join(moment(read.display(each)) for each in (first, last))
        raise AmissError(f"the start {start} is not within {source.name}, which runs from {span}; mind its time zone")

    def around(first: float, last: float, start: float | None) -> Suspects:
        chunks: Iterable[Batch] = map(schema.apply, schema.expecting(source).chunks()) if source.partitions else batches
        grid = _grid(baselines, chunks, first, last, interval)
        return _suspects(baselines, grid, start, calls, summary, read.display)

    if last - first <= SHORT * interval:
        return around(first, last, told)
    begins, end = _trouble(summary, told, interval)
    if begins is None:
        return around(max(first, last - MEDIUM * interval), last, None)
    # A baseline that has aged alarms from the first row. Then a plain step within the input says more.
    is_doubtful = told is None and begins <= first + interval and last - first <= MEDIUM * interval
    if is_doubtful and (found := around(first, last, None)).frame["score"].max() > np.log1p(ranking.PLAIN):
        return found
    return around(max(first, begins - LEAD_IN * interval), min(last, end), begins)


def _seconds_of(start: object, baselines: Baselines) -> float:
    schema = baselines.schema
    try:
        table = Table(pd.DataFrame({"start": [start]}), "start")
        return float(
            times.read(table, "start", times.Style(schema.timezone, schema.dated, schema.date_order)).seconds[0]
        )
    except AmissError:
        raise AmissError(
            f"cannot read the start {start!r}; write it as the data does, or like 2026-03-02T14:00"
        ) from None


def _trouble(summary: Summary, start: float | None, interval: float) -> tuple[float | None, float]:
    """The start and the end of the weightiest outage, incident or silence; or of the trouble at a given start."""
    spans = [(each.start, each.end, each.severity) for each in summary.incidents]
    spans += [
        (own[0].start, max(each.end for each in own), sum(each.severity for each in own))
        for own in (o.incidents for o in summary.outages)
    ]
    spans += [
        (each.after + interval, each.after + each.seconds, 1.0) for each in summary.silences if each.after is not None
    ]
    if start is not None:
        near = [span for span in spans if span[1] >= start and span[0] <= start + DURING * interval]
        spans = [(max(start, first), end, weight) for first, end, weight in near] or [(start, np.inf, 0.0)]
    if not spans:
        return None, np.inf
    first, end, _ = max(spans, key=lambda span: span[2])
    return first, min(max(end, first), first + DURING * interval)


def _grid(baselines: Baselines, batches: Iterable[Batch], first: float, last: float, interval: float) -> Grid:
    """Counters are taken as their rises, and amounts without their calendar's terms. Empty steps are left out."""
    steps = round((last - first) / interval) + 2
    values = np.full((len(baselines.groups), len(baselines.schema.columns), steps), np.nan)
    seconds = np.full((len(values), steps), np.nan)
    for batch in batches:
        for at, (key, model) in enumerate(baselines.by_key.items()):
            if key in batch.groups and isinstance(model.detector, ClusterDetector):
                own, encoder = batch.rows.seconds[rows := batch.groups[key].rows], model.detector.encoder
                if not (is_near := (own >= first - 2 * interval) & (own <= last)).any():
                    continue
                items = batch.rows[rows[is_near][np.argsort(own[is_near], kind="stable")]]
                shown, places = encoder.readings(items, encoder.start()), (items.seconds - first) / interval
                phase = (places[0] + JITTER) % 1 - JITTER  # groups may be polled in turn
                is_in = (places := np.rint(places - phase).astype(np.int64)) >= 0
                if isinstance(model.detector, MetricStream):
                    shown = model.detector.forecaster.almanac.ordinary(shown, items.clock, items.circumstances)
                is_number = np.isin(encoder.roles, (CONSTANT, GAUGE)) | ((encoder.roles == COUNTER) & (shown >= 0))
                values[at][:, places[is_in]] = np.where(is_number, shown, np.nan).clip(-1e150, 1e150)[is_in].T
                seconds[at, places[is_in]] = items.seconds[is_in]
    is_used = ~np.isnan(seconds).all(axis=0)
    return Grid(values[:, :, is_used], seconds[:, is_used])


def _window(baselines: Baselines, keys: list[Key], values: Floats) -> moves.Window:
    """`values` are the grid's, for the groups with these keys."""
    if not keys:
        raise AmissError("there are no rows around that start; give another, or leave it out")
    encoders = [each.encoder for key in keys if isinstance(each := baselines.by_key[key].detector, ClusterDetector)]
    scales, roles = np.array([each.scales for each in encoders]), np.array([each.roles for each in encoders])
    varies = np.isin(roles, (GAUGE, COUNTER))
    is_known = np.isfinite(scales[:, HIGH]) & (varies | (roles == CONSTANT))
    deviation = np.where(is_known, np.where(varies, scales[:, UNIT], 0.0), np.nan)
    largest = np.broadcast_to(np.where(is_known, np.abs(scales[:, HIGH]), 0).max(axis=0), roles.shape)
    is_gapless = np.array([each.gapless for each in encoders]) & is_known
    normal = scales[:, CENTRE].ravel(), deviation.ravel(), largest.ravel(), is_gapless.ravel()
    window = moves.Window(values.reshape(-1, values.shape[2]), *normal)
    return _in_own_units(window, [baselines.by_key[key].detector for key in keys])


def _in_own_units(window: moves.Window, detectors: list[Any]) -> moves.Window:
    """The clusters of daily rows know only errors. There the forecasts give the centre and the deviation."""
    centre, deviation = (each.reshape(len(detectors), -1).copy() for each in (window.centre, window.deviation))
    for at, detector in enumerate(detectors):
        if isinstance(detector, MetricStream) and detector.encoder.takes_sizes:
            covers, learnt = detector.forecaster.covers, detector.forecaster.learnt.metrics
            centre[at, covers] = learnt["level"][covers]
            deviation[at, covers] = MEAN_ERROR_TO_DEVIATION * learnt["spread"][covers]
    return window._replace(centre=centre.ravel(), deviation=deviation.ravel())


def _suspects(
    baselines: Baselines, grid: Grid, start: float | None, calls: Calls, summary: Summary, display: times.Display
) -> Suspects:
    is_present = np.asarray(~np.isnan(grid.values).all(axis=(1, 2)))
    schema, keys = baselines.schema, list(compress(baselines.by_key, is_present))
    window, seconds = _window(baselines, keys, grid.values[is_present]), grid.seconds
    names = [baselines.by_key[key].name for key in keys]
    step = (
        moves.likeliest_start(window) if start is None else min(int(np.sum(seconds < start - 1e-3)), len(seconds) - 1)
    )
    moved, links = moves.at(window, step), call_graph.positions(calls, names)
    effects, onsets = moved.effects.reshape(len(keys), -1), moves.onsets(window, moved)
    is_gone = (effects == moves.VANISHED).any(axis=1) & np.isnan(moved.during.reshape(effects.shape)).all(axis=1)
    is_fine = window.values.shape[1] - step >= MIN_STEPS_FOR_ORDER
    scores = ranking.scores(effects, links, onsets.reshape(effects.shape).astype(float) if is_fine else None, is_gone)
    order = np.argsort(-scores, kind="stable")
    metrics = np.abs(effects).argmax(axis=1)[order]
    series = order * effects.shape[1] + metrics
    before, during, sizes = moved.before[series], moved.during[series], np.abs(moved.effects[series])
    is_amiss = bool(summary.incidents or summary.silences or sizes.max() > ranking.PLAIN)
    moments = np.fmin(grid.own_seconds[is_present][order, onsets[series]], seconds[onsets[series]])
    frame = pd.DataFrame([names[at] for at in order], columns=[_carried_name(name) for name in schema.by]).assign(
        score=scores[order],
        suspect=is_amiss & (sizes > SUSPECT_EFFECT) & (scores[order] >= SUSPECT_SHARE * scores.max()),
        metric=[schema.columns[j].name for j in metrics],
        before=before,
        during=during,
        onset=lambda found: pd.Series([display(each) for each in moments.tolist()]).where(found["suspect"]),
    )
    phrases = zip(frame["metric"], during.tolist(), before.tolist(), strict=True)
    frame["reason"] = [f"{name} {figure(now, then)}, expected about {figure(then, now)}" for name, now, then in phrases]
    ranked, began = [names[at] for at in order], float(seconds[step]) if start is None else start
    drawn = window.values[series], seconds, moments, began, display
    return Suspects(frame, ranked, *drawn, calls, summary.source, is_amiss)


def _carried_name(name: str) -> str:
    """A group column's name in the frame of suspects, whose own columns it must not replace."""
    return f"input_{name}" if name in SUSPECT_COLUMNS else name
