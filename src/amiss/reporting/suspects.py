"""Rank an input's groups as suspects: find the trouble, cut a window around it, and see what has moved."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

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
from amiss.items.rows import Rows
from amiss.metrics.clusters import ClusterDetector
from amiss.metrics.encoding_kernels import CENTRE, CONSTANT, COUNTER, GAUGE, HIGH, UNIT
from amiss.metrics.stream import MetricStream
from amiss.reporting.summary import Summary
from amiss.schema.batch import Batch, Key, title_of

LEAD_IN = 30  # rows of the window before the start
DURING = 30  # and at most after it
SHORT = 12  # rows: an input of no more is taken whole as the window
MEDIUM = 40  # rows: the length of the window in which to search for a start, if no incident gives one
MIN_STEPS_FOR_ORDER = 8  # after the start, for the order of onsets to count
MEAN_ERROR_TO_DEVIATION = 1.25  # a normal distribution's standard deviation over its mean absolute error
JITTER = 0.1  # of a step, by which a row may come early
SUSPECT_EFFECT = 3.0  # the least effect of a suspect's own metric
SUSPECT_SHARE = 0.4  # the least of the best score, that a suspect has
LARGEST = 1e150  # values are clipped to this, so that their squares stay finite
SAME_TIME = 1e-3  # seconds, within which a step is at the start and not before it


class Trouble(NamedTuple):
    """An outage, an incident or a silence, in seconds."""

    start: float
    end: float
    severity: float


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
    """The groups in their order of suspicion, with what a report needs to draw them."""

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
    """Rank the groups for the trouble at a `start`; or with None, for the source's weightiest trouble."""
    schema = baselines.schema
    if not (schema.by and schema.ordered and schema.time and isinstance(baselines.groups[0].detector, ClusterDetector)):
        raise AmissError("causes compares the groups of a stream of metrics; fit a model on rows with times, with --by")
    call_graph.warn_of_strangers(calls, (group.name for group in baselines.groups))
    return in_chunks_or_whole(source, lambda source: _ranked(baselines, source, start, calls))


def _ranked(baselines: Baselines, source: Source, start: object, calls: Calls) -> Suspects:
    schema = baselines.schema
    interval = baselines.interval or 1.0
    summary = Summary(schema, CheckParams())
    first = np.inf  # of the input, in seconds
    last = -np.inf
    batch = None
    for result in results(Checker(baselines, CheckParams()), source):
        summary.add(result)
        batch = result.batch
        first = min(first, batch.rows.seconds.min())
        last = max(last, batch.rows.seconds.max())
    if batch is None or batch.times is None or not summary.rows:
        raise AmissError(f"{source.name} has no row of a group with a baseline; check the input")
    last_batch = batch
    display = batch.times.display
    given_start = None if start is None else _seconds_of(start, baselines)
    if given_start is not None and not first - interval <= given_start <= last:
        span = f"{moment(display(first))} to {moment(display(last))}"
        raise AmissError(f"the start {start} is not within {source.name}, which runs from {span}; mind its time zone")

    def rank_within(first: float, last: float, start: float | None) -> Suspects:
        batches: Iterable[Batch] = [last_batch]
        if source.partitions:
            batches = map(schema.apply, schema.expecting(source).chunks())
        grid = _grid(baselines, batches, first, last, interval)
        return _suspects(baselines, grid, start, calls, summary, display)

    if last - first <= SHORT * interval:
        return rank_within(first, last, given_start)
    trouble = _weightiest_trouble(summary, given_start, interval)
    if trouble is None:
        return rank_within(max(first, last - MEDIUM * interval), last, None)
    # A baseline that has aged alarms from the first row. Then a plain step within the input says more.
    if given_start is None and trouble.start <= first + interval and last - first <= MEDIUM * interval:
        suspects = rank_within(first, last, None)
        if suspects.frame["score"].max() > np.log1p(ranking.PLAIN):
            return suspects
    end = min(max(trouble.end, trouble.start), trouble.start + DURING * interval)
    return rank_within(max(first, trouble.start - LEAD_IN * interval), min(last, end), trouble.start)


def _seconds_of(start: object, baselines: Baselines) -> float:
    """Read a time that the user gave, as the model's time column is read."""
    schema = baselines.schema
    style = times.Style(schema.timezone, schema.dated, schema.date_order)
    try:
        table = Table(pd.DataFrame({"start": [start]}), "start")
        return float(times.read(table, "start", style).seconds[0])
    except AmissError:
        raise AmissError(
            f"cannot read the start {start!r}; write it as the data does, or like 2026-03-02T14:00"
        ) from None


def _weightiest_trouble(summary: Summary, start: float | None, interval: float) -> Trouble | None:
    """Find the most severe outage, incident or silence; with a `start`, among those at or soon after that."""
    troubles = [Trouble(incident.start, incident.end, incident.severity) for incident in summary.incidents]
    for outage in summary.outages:
        end = max(incident.end for incident in outage.incidents)
        severity = sum(incident.severity for incident in outage.incidents)
        troubles.append(Trouble(outage.incidents[0].start, end, severity))
    for silence in summary.silences:
        if silence.after is not None:
            troubles.append(Trouble(silence.after + interval, silence.after + silence.seconds, 1.0))
    if start is not None:
        troubles = [
            trouble._replace(start=max(start, trouble.start))
            for trouble in troubles
            if trouble.end >= start and trouble.start <= start + DURING * interval
        ]
        if not troubles:
            return Trouble(start, np.inf, 0.0)
    return max(troubles, key=lambda trouble: trouble.severity, default=None)


def _grid(baselines: Baselines, batches: Iterable[Batch], first: float, last: float, interval: float) -> Grid:
    """Lay all groups' rows from `first` to `last` on steps of one interval. Steps without any row are left out."""
    step_count = round((last - first) / interval) + 2
    values = np.full((len(baselines.groups), len(baselines.schema.columns), step_count), np.nan)
    seconds = np.full((len(values), step_count), np.nan)
    for batch in batches:
        for group, (key, model) in enumerate(baselines.by_key.items()):
            if key not in batch.groups or not isinstance(model.detector, ClusterDetector):
                continue
            rows = batch.groups[key].rows
            row_seconds = batch.rows.seconds[rows]
            is_near = (row_seconds >= first - 2 * interval) & (row_seconds <= last)  # a rise needs the row before
            if not is_near.any():
                continue
            items = batch.rows[rows[is_near][np.argsort(row_seconds[is_near], kind="stable")]]
            exact_steps = (items.seconds - first) / interval
            phase = (exact_steps[0] + JITTER) % 1 - JITTER  # groups may be polled in turn
            steps = np.rint(exact_steps - phase).astype(np.int64)
            is_inside = steps >= 0
            values[group][:, steps[is_inside]] = _amounts(model.detector, items)[is_inside].T
            seconds[group, steps[is_inside]] = items.seconds[is_inside]
    is_used = ~np.isnan(seconds).all(axis=0)
    return Grid(values[:, :, is_used], seconds[:, is_used])


def _amounts(detector: ClusterDetector, items: Rows) -> Floats:
    """Return (rows, metrics): counters as their rises, amounts without their calendar's terms, and all else NaN."""
    encoder = detector.encoder
    readings = encoder.readings(items, encoder.start())
    if isinstance(detector, MetricStream):
        readings = detector.forecaster.almanac.ordinary(readings, items.clock, items.circumstances)
    is_number = np.isin(encoder.roles, (CONSTANT, GAUGE)) | ((encoder.roles == COUNTER) & (readings >= 0))
    return np.where(is_number, readings, np.nan).clip(-LARGEST, LARGEST)


def _window(baselines: Baselines, keys: list[Key], values: Floats) -> moves.Window:
    """Make a series of each group's metric, beside what is normal for it. `values` are the grid's, for these keys."""
    if not keys:
        raise AmissError("there are no rows around that start; give another, or leave it out")
    all_detectors = (baselines.by_key[key].detector for key in keys)
    detectors = [detector for detector in all_detectors if isinstance(detector, ClusterDetector)]
    # Each of these is (groups, metrics), but for the scales' middle axis.
    scales = np.array([detector.encoder.scales for detector in detectors])
    roles = np.array([detector.encoder.roles for detector in detectors])
    varies = np.isin(roles, (GAUGE, COUNTER))
    is_known = np.isfinite(scales[:, HIGH]) & (varies | (roles == CONSTANT))
    centre = scales[:, CENTRE].copy()
    deviation = np.where(is_known, np.where(varies, scales[:, UNIT], 0.0), np.nan)
    largest = np.broadcast_to(np.where(is_known, np.abs(scales[:, HIGH]), 0).max(axis=0), roles.shape)
    is_gapless = np.array([detector.encoder.gapless for detector in detectors]) & is_known

    # The clusters of daily rows know only errors. There the forecasts give the centre and the deviation.
    for group, detector in enumerate(detectors):
        if isinstance(detector, MetricStream) and detector.encoder.codes_forecast_errors:
            covers = detector.forecaster.covers
            learnt = detector.forecaster.learnt.metrics
            centre[group, covers] = learnt["level"][covers]
            deviation[group, covers] = MEAN_ERROR_TO_DEVIATION * learnt["spread"][covers]
    series = values.reshape(-1, values.shape[2])
    return moves.Window(series, centre.ravel(), deviation.ravel(), largest.ravel(), is_gapless.ravel())


def _suspects(
    baselines: Baselines, grid: Grid, start: float | None, calls: Calls, summary: Summary, display: times.Display
) -> Suspects:
    """Rank the groups by how their metrics moved at the `start`; or with None, at the grid's likeliest start."""
    schema = baselines.schema
    is_present = np.asarray(~np.isnan(grid.values).all(axis=(1, 2)))
    keys = list(compress(baselines.by_key, is_present))
    names = [baselines.by_key[key].name for key in keys]
    window = _window(baselines, keys, grid.values[is_present])
    seconds = grid.seconds
    if start is None:
        step = moves.likeliest_start(window)
        start = float(seconds[step])
    else:
        step = min(int(np.sum(seconds < start - SAME_TIME)), len(seconds) - 1)

    # Score each group.
    moved = moves.at(window, step)
    onsets = moves.onsets(window, moved)
    effects = moved.effects.reshape(len(keys), -1)  # (groups, metrics)
    is_gone = (effects == moves.VANISHED).any(axis=1) & np.isnan(moved.during.reshape(effects.shape)).all(axis=1)
    telling_onsets = None
    if window.values.shape[1] - step >= MIN_STEPS_FOR_ORDER:
        telling_onsets = onsets.reshape(effects.shape).astype(float)
    scores = ranking.scores(effects, call_graph.positions(calls, names), telling_onsets, is_gone)

    # Describe each, the likeliest first, by the metric that moved most.
    order = np.argsort(-scores, kind="stable")
    groups = [names[group] for group in order]
    metrics = np.abs(effects).argmax(axis=1)[order]
    series = order * effects.shape[1] + metrics
    before = moved.before[series]
    during = moved.during[series]
    sizes = np.abs(moved.effects[series])
    onset_seconds = np.fmin(grid.own_seconds[is_present][order, onsets[series]], seconds[onsets[series]])
    is_amiss = bool(summary.incidents or summary.silences or sizes.max() > ranking.PLAIN)
    frame = pd.DataFrame(groups, columns=[_carried_name(name) for name in schema.by]).assign(
        score=scores[order],
        suspect=is_amiss & (sizes > SUSPECT_EFFECT) & (scores[order] >= SUSPECT_SHARE * scores.max()),
        metric=[schema.columns[j].name for j in metrics],
        before=before,
        during=during,
    )
    frame["onset"] = pd.Series([display(onset) for onset in onset_seconds.tolist()]).where(frame["suspect"])
    frame["reason"] = [
        f"{name} {figure(now, then)}, expected about {figure(then, now)}"
        for name, now, then in zip(frame["metric"], during.tolist(), before.tolist(), strict=True)
    ]
    return Suspects(
        frame, groups, window.values[series], seconds, onset_seconds, start, display, calls, summary.source, is_amiss
    )


def _carried_name(name: str) -> str:
    """A group column's name in the frame of suspects, whose own columns it must not replace."""
    return f"input_{name}" if name in SUSPECT_COLUMNS else name
