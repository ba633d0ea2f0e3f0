"""Teach the groups of independent items the faults that a label marks."""

from collections.abc import Iterable

import numpy as np

from amiss.core.arrays import Singles
from amiss.core.formatting import counted, listing
from amiss.engine.baselines import Baselines
from amiss.engine.faults.features import examples_of
from amiss.engine.faults.known import KEPT_ITEMS, MAX_FAULTS, MIN_FAULTS, MIN_NORMAL, KnownFaults
from amiss.errors import log
from amiss.io.table import Table
from amiss.schema import labels
from amiss.schema.batch import Batch, Key, title_of
from amiss.schema.schema import Schema


def taught(baselines: Baselines, normal: Batch | None, tables: Iterable[Table]) -> Baselines:
    """`normal` is what the baselines have just learnt of these tables, or a sample of that."""
    kind, marked = baselines.schema.kind, _marked(baselines.schema, tables)
    groups = dict(baselines.by_key)
    for key, group in groups.items():
        rows = normal.groups[key].rows if normal is not None and key in normal.groups else None
        if key not in marked and (group.faults is None or rows is None):
            continue
        examples = None
        if normal is not None and rows is not None:
            some = np.sort(np.random.default_rng(0).permutation(rows)[: KEPT_ITEMS[1]])
            examples = examples_of(kind.traits(normal.items[some]))
        width = (marked[key] if examples is None else examples).shape[1]
        known = group.faults or KnownFaults.none(width)
        new = known.normal[:0] if examples is None else examples, marked.get(key, known.faults[:0])
        groups[key] = group.replace(
            faults=known.taught(*new, _categories(baselines.schema), group.detector.calibration)
        )
    if untaught := [key for key in marked if key in groups and not groups[key].is_taught]:
        where = f" in {listing(title_of(groups[key].name) for key in untaught)}" if baselines.schema.by else ""
        needed = f"{MIN_FAULTS} faults and {counted(MIN_NORMAL, f'normal {kind.noun}')} with a label"
        log.warning(
            f"The marked {kind.noun}s teach nothing yet{where}: that takes {needed}. Add some with amiss update."
        )
    return baselines.replace(groups=tuple(groups.values()))


def _marked(schema: Schema, tables: Iterable[Table]) -> dict[Key, Singles]:
    """Each group's last faults, as examples."""
    found: dict[Key, Singles] = {}
    for table in map(schema.matched, tables):
        label = labels.column_of(table.frame, schema)
        if label is None:
            break
        is_marked = labels.marked(table.frame[label], schema.normal_label)
        if is_marked.any():
            batch = schema.apply(table)  # whole, since a column of faults alone may seem of another type
            for key, (_, rows) in batch.groups.items():
                if is_marked[rows].any():
                    examples = examples_of(schema.kind.traits(batch.items[rows[is_marked[rows]][-MAX_FAULTS:]]))
                    found[key] = np.vstack([found.get(key, examples[:0]), examples])[-MAX_FAULTS:]
    return found


def _categories(schema: Schema) -> range:
    """The cells of an example that hold a level. They follow the numbers."""
    first = sum(column.is_number for column in schema.columns)
    return range(first, first + sum(column.levels is not None for column in schema.columns))
