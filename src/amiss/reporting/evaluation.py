"""Score a model on labelled data. Every row counts as it is: there is no point adjustment."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from amiss._utils.arrays import Bools, Floats, runs
from amiss._utils.formatting import counted, duration, figure, percent
from amiss.engine import checker
from amiss.engine.baselines import Baselines
from amiss.engine.result import Checked
from amiss.errors import AmissError
from amiss.io.table import Table
from amiss.schema import labels
from amiss.schema.batch import data_of, table_of
from amiss.streaming import incidents


@dataclass(frozen=True)
class Evaluation:
    """Shares are between 0 and 1. A figure that the data cannot give is NaN."""

    rate: float
    normal: int  # how many items are labelled so
    abnormal: int
    auroc: float  # of the baseline score, which adapts to nothing
    average_precision: float
    false_alarms: float  # the share of normal items that alarm
    normal_shifted: float
    normal_amiss: float  # either
    caught: float  # the share of abnormal items that alarm
    abnormal_amiss: float
    is_stream: bool  # the rest is for streams alone
    episodes: int  # runs of abnormal rows
    episodes_caught: int  # with an alarm inside
    delay_rows: float  # the median, to the first alarm of an episode that was caught
    delay_seconds: float
    false_incidents: int  # that touch no abnormal row
    false_incidents_a_day: float

    def describe(self) -> Iterator[str]:
        yield f"labelled: {self.normal:,} normal, {self.abnormal:,} abnormal"
        if self.normal and self.abnormal:
            chance = self.abnormal / (self.normal + self.abnormal)
            yield f"AUROC: {self.auroc:.3f} (chance gives 0.5)"
            yield f"average precision: {self.average_precision:.3f} (chance gives {chance:.3f})"
        if self.normal:
            yield f"false alarms: {percent(self.false_alarms)} of the normal, for a rate of {percent(self.rate)}"
        if self.normal and self.is_stream:
            yield f"shifted: {percent(self.normal_shifted)} of the normal, so {percent(self.normal_amiss)} are amiss"
        if self.abnormal:
            yield f"caught: {percent(self.caught)} of the abnormal alarm, and {percent(self.abnormal_amiss)} are amiss"
        if self.episodes > 0:
            yield f"episodes caught: {self.episodes_caught:,} of {self.episodes:,}"
        if self.episodes_caught > 0:
            span = "" if np.isnan(self.delay_seconds) else f" ({duration(self.delay_seconds)})"
            yield f"median delay to the first alarm: {counted(round(self.delay_rows), 'row')}{span}"
        if self.is_stream:
            daily = "" if np.isnan(self.false_incidents_a_day) else f", or {figure(self.false_incidents_a_day)} a day"
            yield f"false incidents: {self.false_incidents:,}{daily}"

    def __repr__(self) -> str:
        return "\n".join(self.describe())


@dataclass(frozen=True)
class Evaluated:
    """The figures, with what a report needs beside them."""

    figures: Evaluation
    checked: Checked
    abnormal: Bools
    ranking: Floats
    frozen: bool


def evaluate(baselines: Baselines, source: Any, label: str | None, rate: float, frozen: bool) -> Evaluated:
    if label is not None and np.ndim(label):
        raise AmissError("label is the name of a column; put the labels in the data, and give that name")
    table = table_of(source, baselines.schema)
    label, abnormal = _abnormal(baselines, table, label)
    data = data_of(table, baselines.schema.replace(label=label))
    checked = checker.check(baselines, data, rate, frozen)
    sheet, ordered = checked.sheet, baselines.schema.ordered
    baseline = checker.check(baselines, data, rate, frozen=True).sheet if ordered and not frozen else sheet
    # Scores of different groups do not compare, but their p-values do.
    ranking = np.unique(np.c_[-baseline.p_values, baseline.scores], axis=0, return_inverse=True)[1].astype(float)
    alarms = sheet.p_values <= rate
    amiss = alarms | sheet.shifted
    auroc, average_precision = _areas(abnormal, ranking)
    episodes, caught, delay_rows, delay_seconds = _episodes(checked, abnormal, alarms)
    false_incidents, daily = _false_incidents(checked, abnormal)
    figures = Evaluation(
        rate, int((~abnormal).sum()), int(abnormal.sum()), auroc, average_precision,
        _mean(alarms[~abnormal]), _mean(sheet.shifted[~abnormal]), _mean(amiss[~abnormal]),
        _mean(alarms[abnormal]), _mean(amiss[abnormal]),
        ordered, episodes, caught, delay_rows, delay_seconds, false_incidents, daily,
    )  # fmt: skip
    return Evaluated(figures, checked, abnormal, ranking, frozen)


def _abnormal(baselines: Baselines, table: Table, label: str | None) -> tuple[str, Bools]:
    """The label's column, and the rows that it marks."""
    schema = baselines.schema
    name = labels.column_of(table.frame, schema) if label is None else table.find(label)
    if name is None:
        raise AmissError(f"{table.name} has no label column; name the one that marks abnormal rows with --label")
    if name in {column.name for column in schema.columns}:
        raise AmissError(f"the model learnt from {name!r}, so that cannot be the label; fit again with --label {name}")
    return name, labels.marked(table.frame[name], schema.normal_label if name == schema.label else None)


def _mean(values: Any) -> float:
    return float(np.mean(values)) if len(values) else np.nan


def _areas(abnormal: Bools, ranking: Floats) -> tuple[float, float]:
    from sklearn.metrics import average_precision_score, roc_auc_score

    if abnormal.all() or not abnormal.any():
        return np.nan, np.nan
    return float(roc_auc_score(abnormal, ranking)), float(average_precision_score(abnormal, ranking))


def _episodes(checked: Checked, abnormal: Bools, alarms: Bools) -> tuple[int, int, float, float]:
    """How many there are, how many were caught, and the median delay in rows and in seconds."""
    when, count, delays = checked.data.times, 0, []
    seconds = np.full(len(alarms), np.nan) if when is None or np.isnan(when.clock[0]) else when.seconds
    for _, rows in checked.data.groups.values() if checked.baselines.schema.ordered else ():
        for start, stop in runs(abnormal[rows]):
            count += 1
            if len(hits := np.flatnonzero(alarms[rows[start:stop]])):
                first, alarm = rows[start], rows[start + hits[0]]
                delays.append((hits[0], seconds[alarm] - seconds[first]))
    rows_late, seconds_late = np.median(delays, axis=0) if delays else (np.nan, np.nan)
    return count, len(delays), float(rows_late), float(seconds_late)


def _false_incidents(checked: Checked, abnormal: Bools) -> tuple[int, float]:
    """An incident is true if it, or the alarms that led up to it, touch an abnormal row."""
    numbers, true = checked.sheet.incidents, set()
    for _, rows in checked.data.groups.values():
        just_abnormal = np.convolve(abnormal[rows], np.ones(incidents.WINDOW))[: len(rows)] > 0
        true |= set(numbers[rows[abnormal[rows] | (just_abnormal & (checked.sheet.marks[rows] == incidents.OPENS))]])
    count, when = len(set(numbers[numbers > 0]) - true), checked.data.times
    days = np.nan if when is None else np.ptp(when.clock) / 86400
    return count, count / days if days > 0 else np.nan
