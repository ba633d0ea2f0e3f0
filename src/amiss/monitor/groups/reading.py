"""Convert the source's frames into batches, by the fleet's current schema."""

from dataclasses import replace

import numpy as np
import pandas as pd

from amiss.core.arrays import Floats
from amiss.io.table import Table
from amiss.io.values import cells
from amiss.items.rows import Column
from amiss.monitor.config import Config
from amiss.monitor.groups.fleet import Fleet
from amiss.monitor.sources.history import FOLD
from amiss.schema.batch import Batch

SOURCE = "the source"  # what messages call the rows' origin, where a check would name a file


def batch_of(fleet: Fleet, frame: pd.DataFrame) -> Batch:
    """The frame's rows, with each group's in time order."""
    batch = fleet.schema.apply(table_of(fleet, frame))
    times = batch.times
    if FOLD in frame and times is not None:  # daylight saving repeats some local times, so each may be one of two
        second_pass = times.seconds + frame[FOLD].fillna(0).to_numpy()
        batch = replace(batch, times=times._replace(passes=np.array([times.seconds, second_pass])))
    return fleet.checker.in_time_order(batch)


def table_of(fleet: Fleet, frame: pd.DataFrame) -> Table:
    """The frame, mended so that the schema cannot refuse it.

    A monitor must go on where a check would stop. So a missing column, or a word among numbers, becomes a gap, and
    alarms as one.
    """
    table = Table(frame.reset_index(drop=True), SOURCE)
    mended: dict[str, float | Floats] = {}
    for column in (*fleet.schema.columns, *fleet.schema.context):
        spelling = table.spelling(column.name)
        if spelling is None or (spelling != column.name and is_named_query(fleet.config, column)):
            mended[column.name] = np.nan
        elif fleet.config.log is None and column.levels is None and not cells.holds_numbers(table.frame[spelling]):
            mended[spelling] = cells.numbers_and_flaws(table, spelling, column.unit)[0]
    return Table(table.frame.assign(**mended).drop(columns=FOLD, errors="ignore"), SOURCE)


def is_named_query(config: Config, column: Column) -> bool:
    """Whether a Prometheus query gives the column, so that any other spelling of its name is another metric."""
    return bool(column.origin) and config.prometheus is not None
