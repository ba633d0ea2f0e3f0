"""Teach the groups of independent items the faults that a label marks."""

from collections.abc import Iterable

import numpy as np

from amiss.core.arrays import Singles
from amiss.core.formatting import counted, listing
from amiss.engine.baselines import Baselines
from amiss.engine.faults.features import examples_of
from amiss.engine.faults.known import MAX_FAULTS, MAX_KEPT_ITEMS, MIN_FAULTS, MIN_NORMAL, KnownFaults
from amiss.errors import log
from amiss.fitting.marks import marks_of
from amiss.io.table import Table
from amiss.schema.batch import Batch, Key, title_of
from amiss.schema.schema import Schema


def taught(baselines: Baselines, normal: Batch | None, tables: Iterable[Table]) -> Baselines:
    """Return the baselines with what the marked items of these tables teach.

    `normal` is what the baselines have just learnt of the tables, or a sample of that; None if all items are marked.
    """
    schema = baselines.schema
    marked = _fault_examples(schema, tables)
    groups = dict(baselines.by_key)
    for key, group in groups.items():
        if key not in marked and group.faults is None:
            continue
        new_faults = marked.get(key)
        new_normal = _normal_examples(schema, normal, key)
        if new_normal is None:
            if new_faults is None:
                continue
            new_normal = new_faults[:0]
        if new_faults is None:
            new_faults = new_normal[:0]
        faults = group.faults or KnownFaults.none(width=new_normal.shape[1])
        faults = faults.taught(new_normal, new_faults, _category_cells(schema), group.detector.calibration)
        groups[key] = group.replace(faults=faults)

    untaught = [groups[key].name for key in marked if key in groups and not groups[key].is_taught]
    if untaught:
        noun = schema.kind.noun
        where = f" in {listing(map(title_of, untaught))}" if schema.by else ""
        needed = f"{MIN_FAULTS} faults and {counted(MIN_NORMAL, f'normal {noun}')} with a label"
        log.warning(f"The marked {noun}s teach nothing yet{where}: that takes {needed}. Add some with amiss update.")
    return baselines.replace(groups=tuple(groups.values()))


def _normal_examples(schema: Schema, normal: Batch | None, key: Key) -> Singles | None:
    """Return a random sample of a group's normal items as examples, or None if it has none."""
    if normal is None or key not in normal.groups:
        return None
    shuffled = np.random.default_rng(0).permutation(normal.groups[key].rows)
    rows = np.sort(shuffled[:MAX_KEPT_ITEMS])
    return examples_of(schema.kind.traits(normal.items[rows]))


def _fault_examples(schema: Schema, tables: Iterable[Table]) -> dict[Key, Singles]:
    """Return each group's last faults, as examples."""
    faults: dict[Key, Singles] = {}
    for table in map(schema.matched, tables):
        is_marked = marks_of(schema, table)
        if is_marked is None:
            break
        if not is_marked.any():
            continue
        batch = schema.apply(table)  # whole, since a column of faults alone may seem of another type
        for key, (_, rows) in batch.groups.items():
            marked_rows = rows[is_marked[rows]][-MAX_FAULTS:]
            if len(marked_rows):
                examples = examples_of(schema.kind.traits(batch.items[marked_rows]))
                earlier = faults.get(key, examples[:0])
                faults[key] = np.vstack([earlier, examples])[-MAX_FAULTS:]
    return faults


def _category_cells(schema: Schema) -> range:
    """Return the cells of an example that hold a level. They follow the numbers."""
    numbers = sum(column.is_number for column in schema.columns)
    categories = sum(column.levels is not None for column in schema.columns)
    return range(numbers, numbers + categories)
