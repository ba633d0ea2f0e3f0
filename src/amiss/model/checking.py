"""Check data group by group, and gather the findings into the result."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from amiss.arrays import Ints
from amiss.calibration import incidents
from amiss.model.baselines import Baselines
from amiss.model.judge import Findings, Judge, Track, check_rate
from amiss.model.schema import Data, Key, Schema
from amiss.progress import steps

BATCH = 16384  # items at a time, which bounds the memory that scoring takes
NO_BASELINE = "no baseline; run amiss update"
UNJUDGED_SCORE = 1e12
FIELDS = ("row", "amiss", "cause", "reason", "score", "p_value", "alarm", "shifted", "incident", "outside")


@dataclass
class State:
    """Where each group's stream stands, and how many incidents there have been."""

    tracks: dict[Key, Track] = field(default_factory=dict)
    incidents: int = 0


class Sheet:
    """The result's columns while they are being filled in."""

    def __init__(self, count: int) -> None:
        self.scores, self.p_values = np.zeros(count), np.ones(count)
        self.shifted, self.unjudged = np.zeros((2, count), dtype=bool)
        self.marks, self.incidents = np.zeros((2, count), dtype=np.int64)
        self.causes, self.reasons = np.full((2, count), None, dtype=object)
        self.extra: dict[str, Any] = {}

    def fill(self, rows: Ints, findings: Findings) -> None:
        self.scores[rows], self.p_values[rows], self.shifted[rows], self.marks[rows], blame = findings
        for row, (cause, reason) in blame.items():
            self.causes[rows[row]], self.reasons[rows[row]] = cause, reason

    def refuse(self, rows: Ints, cause: str, reason: str) -> None:
        """Rows that cannot be judged alarm: they must not pass for normal."""
        self.scores[rows], self.p_values[rows], self.marks[rows] = UNJUDGED_SCORE, 0.0, incidents.LONE
        self.causes[rows], self.reasons[rows], self.unjudged[rows] = cause, reason, True


@dataclass(frozen=True)
class Checked:
    """A result, with what a summary or a report needs beside it."""

    result: pd.DataFrame
    sheet: Sheet
    data: Data
    baselines: Baselines
    rate: float


def check(baselines: Baselines, data: Data, rate: float, frozen: bool, state: State | None = None) -> Checked:
    """Judge every item, and advance `state`."""
    rate, state, sheet = check_rate(rate), state or State(), Sheet(len(data.table))
    detectors = baselines.detectors()
    for key, (_, rows) in steps(list(data.groups.items()), "Checking"):
        if key not in detectors:
            sheet.refuse(rows, baselines.schema.by[0], NO_BASELINE)
            continue
        judge = Judge(detectors[key], rate, frozen, state.tracks.get(key))
        if judge.track is not None:
            state.tracks[key] = judge.track
        for batch in batches(rows):
            sheet.fill(batch, judge(data.items[batch]))
    number_incidents(sheet, data, state)
    sheet.extra = baselines.groups[0].detector.extra_columns(sheet.scores)
    return Checked(result_of(sheet, data, baselines.schema, rate), sheet, data, baselines, rate)


def explain(baselines: Baselines, data: Data, rate: float, frozen: bool) -> pd.DataFrame:
    """Every part of every item, in the input's order, each item's largest share first."""
    rate, detectors, pieces = check_rate(rate), baselines.detectors(), []
    for key, (name, rows) in data.groups.items():
        if key not in detectors:
            unknown = {"part": baselines.schema.by[0], "value": name[0], "expected": None, "share": 1.0}
            pieces.append(pd.DataFrame({"row": rows, **unknown}))
            continue
        judge = Judge(detectors[key], rate, frozen)
        for batch in batches(rows):
            parts = judge.explain(data.items[batch]).parts._asdict()
            pieces.append(pd.DataFrame({"row": batch[parts.pop("item")], **parts}))
    return pd.concat(pieces).sort_values(["row", "share"], ascending=[True, False], ignore_index=True)


def batches(rows: Ints) -> Iterator[Ints]:
    return (rows[start : start + BATCH] for start in range(0, len(rows), BATCH))


def number_incidents(sheet: Sheet, data: Data, state: State) -> None:
    """Number the incidents of all groups in the order in which they opened."""
    opened = np.flatnonzero(sheet.marks == incidents.OPENS)
    if data.times is not None:
        opened = opened[np.argsort(data.times.seconds[opened], kind="stable")]
    sheet.incidents[opened] = state.incidents + 1 + np.arange(len(opened))
    state.incidents += len(opened)
    for key, (_, rows) in data.groups.items():
        if (track := state.tracks.get(key)) and len(inside := rows[sheet.marks[rows] >= incidents.INSIDE]):
            sheet.incidents[inside] = np.maximum.accumulate(sheet.incidents[inside]).clip(min=track.incident)
            track.incident = int(sheet.incidents[inside[-1]])


def carried_name(name: str) -> str:
    """An input column's name in the result."""
    return f"input_{name}" if name in FIELDS else name


def result_of(sheet: Sheet, data: Data, schema: Schema, rate: float) -> pd.DataFrame:
    table, alarms = data.table, sheet.p_values <= rate
    carried = {name: table.frame[name] for name in (*schema.by, *schema.ids) if name in table.frame}
    if schema.time is not None and data.times is not None:
        carried = {schema.time: data.times.shown} | carried
    result = pd.DataFrame({
        "row": np.arange(len(table)),
        **{carried_name(name): column for name, column in carried.items()},
        "amiss": alarms | sheet.shifted,
        "cause": pd.array(sheet.causes, dtype=pd.StringDtype(na_value=np.nan)),
        "reason": pd.array(sheet.reasons, dtype=pd.StringDtype(na_value=np.nan)),
        "score": sheet.scores,
        "p_value": sheet.p_values,
        "alarm": alarms,
        "shifted": sheet.shifted,
        "incident": pd.arrays.IntegerArray(sheet.incidents, sheet.incidents == 0),
        **sheet.extra,
    })  # fmt: skip
    return result if table.index is None else result.set_axis(table.index)
