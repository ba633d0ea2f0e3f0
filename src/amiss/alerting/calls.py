"""Who calls whom, among a model's groups."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set
from operator import eq
from typing import Any

import numpy as np
import pandas as pd

from amiss.core.arrays import Ints
from amiss.core.formatting import listing
from amiss.errors import AmissError, log
from amiss.io import reading
from amiss.io.options import ReadOptions
from amiss.io.values import cells
from amiss.schema.batch import Key, title_of

# The names that the columns of the caller and the callee go by.
ENDS = (("caller", "callee"), ("client", "server"), ("source_workload", "destination_workload"), ("source", "target"))

Calls = tuple[tuple[str, str], ...]
"""The names of each caller and its callee."""


def read(given: Any) -> Calls:
    """Read the calls from a table, the path of one, a networkx graph, or pairs of names."""
    if given is None:
        return ()
    if hasattr(given, "is_directed"):
        if not given.is_directed():
            raise AmissError("calls is an undirected graph, which does not say who calls whom; give a DiGraph")
        given = list(given.edges())
    is_open_file = hasattr(given, "read")
    if isinstance(given, Set | Iterator) and not is_open_file:
        given = list(given)
    if isinstance(given, list | tuple) and all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in given):
        return tuple((str(caller), str(callee)) for caller, callee in given)
    if isinstance(given, pd.DataFrame) and not len(given):
        return ()
    return _read_table(given)


def _read_table(given: Any) -> Calls:
    """Return the distinct calls in a table, without the rows in which either name is empty."""
    table = reading.read(given, ReadOptions(content="table", header=True, verbatim=sum(ENDS, ())))
    names = ends_among(map(str.lower, table.frame))
    if names is None:
        raise AmissError(f"calls: {table.name} has no columns caller and callee; give each call a row under those")
    callers, callees = (map(cells.spelling, table.frame[table.find(name)]) for name in names)
    distinct = dict.fromkeys(zip(callers, callees, strict=True))
    return tuple((caller, callee) for caller, callee in distinct if caller and callee)


def ends_among(names: Iterable[str]) -> tuple[str, str] | None:
    """Find the columns of the caller and the callee among some column names."""
    present = set(names)
    return next((pair for pair in ENDS if present.issuperset(pair)), None)


def among(calls: Calls, groups: Iterable[Key]) -> list[tuple[Key, Key]]:
    """Return the calls as pairs of these groups.

    A name stands for the group of that title, or for every group that has it as a part of its key. In that case a
    caller calls those callees that share most of its own key, such as its region.
    """
    groups_by_name = _groups_by_name(groups)
    links = []
    for caller_name, callee_name in calls:
        callees = groups_by_name.get(cells.key(callee_name), ())
        for caller in groups_by_name.get(cells.key(caller_name), ()):
            shared = {callee: sum(map(eq, caller, callee)) for callee in callees if callee != caller}
            most = max(shared.values(), default=0)
            links += [(caller, callee) for callee, count in shared.items() if count == most]
    return list(dict.fromkeys(links))


def positions(calls: Calls, groups: Iterable[Key]) -> Ints:
    """Return (calls, 2): the position of each caller and its callee among these groups."""
    places = {group: at for at, group in enumerate(groups)}
    links = [(places[caller], places[callee]) for caller, callee in among(calls, places)]
    return np.array(links, np.int64).reshape(-1, 2)


def warn_of_strangers(calls: Calls, groups: Iterable[Key]) -> None:
    """Warn of the names in the calls that belong to no group."""
    if not calls:
        return
    groups_by_name = _groups_by_name(groups)
    unknown = sorted({name for call in calls for name in call if cells.key(name) not in groups_by_name})
    if unknown:
        log.warning(f"In the calls, no group is named {listing(unknown, 20)}. Those calls are left out.")


def _groups_by_name(groups: Iterable[Key]) -> Mapping[str, list[Key]]:
    """Map each title, and each part of a key, to the groups that have it."""
    named = defaultdict(list)
    for group in groups:
        for name in {cells.key(word) for word in (title_of(group), *group)}:
            named[name].append(group)
    return named
