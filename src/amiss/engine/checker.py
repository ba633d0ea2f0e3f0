"""Check data against a model, group by group."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from amiss._utils.arrays import Ints
from amiss._utils.formatting import counted
from amiss._utils.progress import steps
from amiss.engine.baselines import Baselines
from amiss.engine.dedup import DedupCache
from amiss.engine.result import NO_BASELINE, UNREADABLE, Checked, Sheet
from amiss.engine.scorer import Scorer, check_rate
from amiss.engine.state import State
from amiss.errors import log
from amiss.schema.batch import Batch
from amiss.streaming import incidents

BATCH = 16384  # items at a time, which bounds the memory that scoring takes


def check(baselines: Baselines, data: Batch, rate: float, frozen: bool, state: State | None = None) -> Checked:
    """Judge every item, and advance `state`."""
    rate, state, sheet = check_rate(rate), state or State(), Sheet(data)
    detectors, arrivals = baselines.detectors, {}
    for key, (_, rows) in steps(list(data.groups.items()), "Checking"):
        if key not in detectors:
            sheet.refuse(rows, baselines.schema.by[0], NO_BASELINE)
            continue
        judge = state.judge(key, detectors[key], rate, frozen)
        if state.ledger_rows and data.times is not None and data.table.kind is None:  # every WAV starts at 0
            arrivals[key] = state.ledgers.setdefault(key, DedupCache.empty()).sort(data.items, rows, sheet)
            rows, late = arrivals[key].new, arrivals[key].late
            if len(late):
                log.info(
                    f"{counted(len(late), 'row')} came later than newer ones, and got the baseline's verdict alone."
                )
                sheet.fill(late, judge.aside(data.items[late]))
        for batch in batches(rows):
            sheet.fill(batch, judge(data.items[batch]))
    number_incidents(sheet, data, state)
    for key, arrived in arrivals.items():
        state.ledgers[key] = state.ledgers[key].extended(arrived, data.items, sheet, state.ledger_rows)
    return Checked(sheet, data, baselines, rate, {key: arrived.after for key, arrived in arrivals.items()})


def explain(baselines: Baselines, data: Batch, rate: float, frozen: bool) -> pd.DataFrame:
    """Every part of every item, in the input's order, each item's largest share first."""
    rate, detectors, pieces = check_rate(rate), baselines.detectors, []
    if data.unreadable:
        pieces.append(
            pd.DataFrame(
                {"row": list(data.unreadable), "part": UNREADABLE, "value": None, "expected": None, "share": 1.0}
            )
        )
    for key, (name, rows) in data.groups.items():
        if key not in detectors:
            unknown = {"part": baselines.schema.by[0], "value": name[0], "expected": None, "share": 1.0}
            pieces.append(pd.DataFrame({"row": rows, **unknown}))
            continue
        judge = Scorer(detectors[key], rate, frozen)
        for batch in batches(rows):
            parts = judge.explain(data.items[batch]).parts._asdict()
            pieces.append(pd.DataFrame({"row": batch[parts.pop("item")], **parts}))
    return pd.concat(pieces).sort_values(["row", "share"], ascending=[True, False], ignore_index=True)


def batches(rows: Ints) -> Iterator[Ints]:
    return (rows[start : start + BATCH] for start in range(0, len(rows), BATCH))


def number_incidents(sheet: Sheet, data: Batch, state: State) -> None:
    """Number the incidents of all groups as they opened: in the input's order if that is each group's, else by time."""
    marks = np.where(sheet.repeated, incidents.FINE, sheet.marks)
    opened = np.flatnonzero(marks == incidents.OPENS)
    if data.times is not None and not all(
        (np.diff(rows) > 0).all() for _, rows in data.groups.values() if opened[1:].size
    ):
        opened = opened[np.argsort(data.times.seconds[opened], kind="stable")]
    sheet.incidents[opened] = state.incidents + state.stride * np.arange(1, len(opened) + 1)
    state.incidents += state.stride * len(opened)
    for key, (_, rows) in data.groups.items():
        if len(inside := rows[marks[rows] >= incidents.INSIDE]):
            carried = state.last_incidents.get(key, 0)
            sheet.incidents[inside] = np.maximum.accumulate(sheet.incidents[inside]).clip(min=carried)
            state.last_incidents[key] = int(sheet.incidents[inside[-1]])
