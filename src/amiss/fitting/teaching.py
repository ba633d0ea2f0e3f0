"""Learn from a history whose faults are marked: their like is told, and the like of any other incident in it is not.

The model that was fitted to the unmarked rows checks the whole history, as if its owner had answered each page.
"""

from collections import defaultdict
from collections.abc import Iterable

from amiss.alerting import examples
from amiss.alerting.examples import Example
from amiss.alerting.tracker import Incident
from amiss.core.arrays import Bools, runs
from amiss.engine.baselines import Baselines
from amiss.engine.checker import Checker
from amiss.engine.params import CheckParams
from amiss.engine.result import Result
from amiss.io.table import Table
from amiss.schema import labels
from amiss.schema.batch import Key

BUDGET = "1/week"  # looser than the default, so that what nearly pages is judged too
NEAR_ROWS = 5  # by which a mark may miss its fault
MAX_EXAMPLES = 200  # of a group. The oldest give way.


def taught(baselines: Baselines, tables: Iterable[Table]) -> Baselines:
    """With the examples that a history gives. Only a stream of metrics that has a label gives any."""
    schema = baselines.schema
    if not any(each.detector.stream_params and each.detector.stream_params.metrics for each in baselines.groups):
        return baselines
    checker = Checker(baselines.replace(pool=None), CheckParams(budget=BUDGET, with_ranges=True))
    found: dict[Key, list[Example]] = defaultdict(list)
    incidents: dict[int, Incident] = {}
    real: set[int] = set()
    for table in map(schema.matched, tables):
        label = labels.column_of(table.frame, schema)
        if label is None:
            return baselines
        is_marked = labels.marked(table.frame[label], schema.normal_label)
        result = checker.process(schema.apply(table))
        incidents |= result.incidents
        real |= _incidents_near(result, is_marked)
        for key, fault in _faults(result, is_marked):
            found[key].append(fault)

    for number, incident in incidents.items():
        if number not in real and not incident.shifted:  # a lasting change is a level, and no spike to be repeated
            found[schema.key_of(incident.group)] += incident.as_examples(is_fault=False)
    groups = []
    for key, group in baselines.by_key.items():
        groups.append(group.replace(examples=(*group.examples, *found[key])[-MAX_EXAMPLES:]))
    return baselines.replace(groups=tuple(groups))


def _incidents_near(result: Result, is_marked: Bools) -> set[int]:
    """The numbers of the incidents that hold a marked row, or a row near one."""
    from scipy.ndimage import maximum_filter1d  # slow to import

    numbers = set()
    for _, rows in result.batch.groups.values():
        is_near = maximum_filter1d(is_marked[rows], 2 * NEAR_ROWS + 1)
        numbers |= set(result.verdicts.incidents[rows[is_near]].tolist())
    return numbers


def _faults(result: Result, is_marked: Bools) -> Iterable[tuple[Key, Example]]:
    """One for each run of marked rows in which a metric left its usual range."""
    names = [column.name for column in result.batch.rows.columns]
    for key, rows, ranges in result.ranges:
        for start, stop in runs(is_marked[rows]):
            fault = examples.fault_in(ranges[start:stop], names)
            if fault is not None:
                yield key, fault
