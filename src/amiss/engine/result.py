"""The result: its columns while they are being filled in, and the frame that users get."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from amiss._utils.arrays import Ints
from amiss.engine.baselines import Baselines
from amiss.engine.scorer import Findings
from amiss.io.write import CHECK_COLUMNS
from amiss.schema.batch import Batch
from amiss.schema.schema import Key
from amiss.streaming import incidents

NO_BASELINE = "no baseline; run amiss update"
UNREADABLE = "(unreadable)"
UNJUDGED_SCORE = 1e12
FIELDS = ("row", *CHECK_COLUMNS, "outside")
TEXT = pd.StringDtype(na_value=np.nan)


class Sheet:
    """One entry for each item of the input."""

    def __init__(self, data: Batch) -> None:
        count = len(data.table)
        self.scores, self.p_values, self.changes = np.zeros(count), np.ones(count), np.zeros(count)
        self.shifted, self.unjudged, self.repeated, self.settling = np.zeros((4, count), dtype=bool)
        self.marks, self.incidents = np.zeros((2, count), dtype=np.int64)
        self.causes, self.reasons = np.full((2, count), None, dtype=object)
        self.refuse(
            np.array(list(data.unreadable), np.int64),
            UNREADABLE,
            [f"could not be read: {why}" for why in data.unreadable.values()],
        )

    def fill(self, rows: Ints, findings: Findings) -> None:
        self.scores[rows], self.p_values[rows], self.shifted[rows], self.marks[rows], _ = findings.numbers.T
        self.causes[rows] = self.reasons[rows] = None
        for row, why in zip(rows[list(findings.blame)], findings.blame.values(), strict=True):
            self.causes[row], self.reasons[row], self.changes[row], self.settling[row] = why

    def refuse(self, rows: Ints, cause: str, reason: Any) -> None:
        """Rows that cannot be judged alarm: they must not pass for normal."""
        self.scores[rows], self.p_values[rows], self.marks[rows] = UNJUDGED_SCORE, 0.0, incidents.LONE
        self.causes[rows], self.reasons[rows], self.unjudged[rows] = cause, reason, True


@dataclass(frozen=True)
class Checked:
    """All that a check found, with what a summary or a report needs beside it."""

    sheet: Sheet
    data: Batch
    baselines: Baselines
    rate: float
    resumed: dict[Key, float] = field(default_factory=dict)  # the time of each group's last row in an earlier check

    def result(self) -> pd.DataFrame:
        sheet, schema, table = self.sheet, self.baselines.schema, self.data.table
        carried = {name: table.frame[name] for name in (*schema.by, *schema.ids) if name in table.frame}
        if schema.time is not None and self.data.times is not None:
            carried = {schema.time: self.data.times.shown} | carried
        alarms = sheet.p_values <= self.rate
        result = pd.DataFrame({
            "row": table.positions(),
            **{carried_name(name): column for name, column in carried.items()},
            "amiss": alarms | sheet.shifted,
            "cause": pd.array(sheet.causes, dtype=TEXT),
            "reason": pd.array(sheet.reasons, dtype=TEXT),
            "score": sheet.scores,
            "p_value": sheet.p_values,
            "alarm": alarms,
            "shifted": sheet.shifted,
            "incident": pd.arrays.IntegerArray(sheet.incidents, sheet.incidents == 0),
            **({carried_name(schema.columns[0].name): self.data.items.texts} if schema.kind == "text" else {}),
            **self.baselines.groups[0].detector.extra_columns(sheet.scores),
        })  # fmt: skip
        return result if table.index is None else result.set_axis(table.index)


def carried_name(name: str) -> str:
    """An input column's name in the result."""
    return f"input_{name}" if name in FIELDS else name
