"""What the engine found in one batch, and the frame that users get."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from amiss.alerting import policy
from amiss.alerting.tracker import Event, Incident, IncidentTracker
from amiss.core.arrays import Bools, Floats, Ints, Objects
from amiss.detector import Detector, Deviation, Items
from amiss.engine.baselines import Baselines
from amiss.engine.findings import Findings
from amiss.engine.params import CheckParams
from amiss.io.write import CHECK_COLUMNS, OPTIONAL_COLUMNS
from amiss.items.rows import BadCell
from amiss.schema.batch import Batch, Key

UNREADABLE = "(unreadable)"
UNJUDGED_SCORE = 1e12
FIELDS = ("row", *CHECK_COLUMNS, *OPTIONAL_COLUMNS)
TEXT = pd.StringDtype(na_value=np.nan)


class Verdicts(NamedTuple):
    """One entry for each item of a batch."""

    scores: Floats
    p_values: Floats
    marks: Ints  # see `alerting.policy`
    incidents: Ints  # 0 outside any
    severities: Floats  # of its incident up to this row
    causes: Objects
    reasons: Objects
    incident_reasons: Objects  # of its incident up to this row
    shifted: Bools
    unjudged: Bools
    repeated: Bools  # an earlier row, or an earlier check, has covered it
    late: Bools
    future: Bools

    @classmethod
    def of(cls, batch: Batch) -> "Verdicts":
        count = len(batch.table)
        (marks, numbers), (causes, reasons, so_far) = np.zeros((2, count), np.int64), np.full((3, count), None, object)
        flags = np.zeros((5, count), bool)
        verdicts = cls(
            np.zeros(count), np.ones(count), marks, numbers, np.zeros(count), causes, reasons, so_far, *flags
        )
        for row, why in batch.unreadable.items():
            verdicts.refuse(row, UNREADABLE, f"could not be read: {why}")
        return verdicts

    def fill(self, rows: Ints, findings: Findings) -> None:
        found = findings.rows
        self.scores[rows] = found["score"]
        self.p_values[rows] = found["p_value"]
        self.shifted[rows] = found["is_shifted"]
        self.marks[rows] = found["mark"]
        self.incidents[rows] = found["incident"]
        self.severities[rows] = found["severity"]
        for at, why in findings.blame.items():
            self.causes[rows[at]], self.reasons[rows[at]], _, self.incident_reasons[rows[at]] = why

    def carry(self, row: int, deviation: Deviation, incident: Incident) -> None:
        """Show an incident of all groups on a row that is not itself to blame."""
        self.marks[row] = policy.INSIDE
        self.shifted[row] = True
        self.incidents[row] = incident.number
        self.severities[row] = incident.severity
        self.causes[row] = deviation.part
        self.reasons[row] = deviation.phrase
        self.incident_reasons[row] = incident.reason

    def flag(self, row: int, cell: BadCell) -> None:
        """A row with a cell that cannot be read alarms for that. It stays in any incident that its gap is part of."""
        self.scores[row] = UNJUDGED_SCORE
        self.p_values[row] = 0.0
        self.causes[row] = cell.column
        self.reasons[row] = cell.reason
        if self.marks[row] == policy.FINE:
            self.marks[row] = policy.LONE

    def refuse(self, rows: Ints | int, cause: str, reason: str) -> None:
        """Rows that cannot be judged alarm: they must not pass for normal."""
        self.scores[rows], self.p_values[rows], self.marks[rows] = UNJUDGED_SCORE, 0.0, policy.LONE
        self.causes[rows], self.reasons[rows], self.unjudged[rows] = cause, reason, True


@dataclass(frozen=True)
class Result:
    batch: Batch  # a stream's groups have their rows in time order
    baselines: Baselines
    params: CheckParams
    verdicts: Verdicts
    judge: Callable[[Key, int], Detector[Items]]  # the detector that scored a group's item at a position of the input
    heard: Mapping[Key, float]  # the time of each group's last row in the checks that a state carries on
    events: list[Event] = field(default_factory=list)
    incidents: dict[int, Incident] = field(default_factory=dict)  # by number. Later batches extend the open ones.
    previous: dict[Key, float] = field(default_factory=dict)  # the time of each group's last row before, or −inf
    ranges: list[tuple[Key, Ints, Floats]] = field(default_factory=list)  # `Scores.ranges` of some of a group's rows

    def take(self, events: list[Event], tracker: IncidentTracker) -> None:
        """Add a tracker's events, and those of its incidents that have been told and have rows in this input."""
        self.events.extend(events)
        still_open = (each for each in tracker.open.values() if each.told_as is not None)
        touched = [*(each.incident for each in events if each.name == "resolved"), *still_open]
        self.incidents.update({each.number: each for each in touched if each.last >= 0})

    @cached_property
    def item_columns(self) -> dict[str, Objects]:
        """The result's columns that say what each item was taken for, such as its template."""
        found = defaultdict[str, Objects](lambda: np.full(len(self.batch.table), None, object))
        for key, (_, rows) in self.batch.groups.items():
            if (model := self.baselines.by_key.get(key)) is not None and model.detector.describes_items:
                for name, column in model.detector.item_columns(self.batch.items[rows]).items():
                    found[name][rows] = column
        return dict(found)

    def frame(self) -> pd.DataFrame:
        verdicts, schema, table = self.verdicts, self.baselines.schema, self.batch.table
        carried = {name: table.frame[name] for name in (*schema.by, *schema.ids_in(table))}
        if schema.time is not None and self.batch.times is not None:
            carried = {schema.time: self.batch.times.shown} | carried
        alarms, texts = verdicts.p_values <= self.params.rate, schema.kind.texts(self.batch.items)
        is_amiss = verdicts.marks != policy.FINE
        frame = pd.DataFrame({
            "row": table.positions(),
            **{carried_name(name): column for name, column in carried.items()},
            "amiss": alarms | verdicts.shifted,
            "cause": _texts(verdicts.causes, is_amiss),
            "reason": _texts(verdicts.reasons, is_amiss),
            "score": verdicts.scores,
            "p_value": verdicts.p_values,
            "alarm": alarms,
            "shifted": verdicts.shifted,
            "incident": pd.arrays.IntegerArray(verdicts.incidents, verdicts.incidents == 0),
            **(self._incidents_so_far(is_amiss) if schema.ordered else {}),
            **self.item_columns,
            **({} if texts is None else {carried_name(schema.columns[0].name): texts}),
            **self.baselines.groups[0].detector.extra_columns(verdicts.scores),
        })  # fmt: skip
        return frame if table.index is None else frame.set_axis(table.index)

    def _incidents_so_far(self, is_amiss: Bools) -> dict[str, object]:
        verdicts = self.verdicts
        return {
            "incident_reason": _texts(verdicts.incident_reasons, is_amiss),
            "incident_severity": np.where(verdicts.incidents > 0, verdicts.severities, np.nan),
        }


def _texts(cells: Objects, has_any: Bools) -> pd.api.extensions.ExtensionArray:
    """Converts only the few that may hold one."""
    return pd.array(cells[has_any], dtype=TEXT).take(np.where(has_any, np.cumsum(has_any) - 1, -1), allow_fill=True)


def carried_name(name: str) -> str:
    """An input column's name in the result."""
    return f"input_{name}" if name in FIELDS else name
