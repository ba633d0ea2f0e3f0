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

ENDS = (("caller", "callee"), ("client", "server"), ("source_workload", "destination_workload"), ("source", "target"))

Calls = tuple[tuple[str, str], ...]
"""The names of each caller and its callee."""


def read(given: Any) -> Calls:
    """A table, its path, a networkx graph, or pairs."""
    if given is None:
        return ()
    if hasattr(given, "is_directed"):
        if not given.is_directed():
            raise AmissError("calls is an undirected graph, which does not say who calls whom; give a DiGraph")
        given = list(given.edges())
    given = list(given) if isinstance(given, Set | Iterator) and not hasattr(given, "read") else given
    if isinstance(given, list | tuple) and all(isinstance(each, list | tuple) and len(each) == 2 for each in given):
        return tuple((str(caller), str(callee)) for caller, callee in given)
    if isinstance(given, pd.DataFrame) and not len(given):
        return ()
    table = reading.read(given, ReadOptions(content="table", header=True, verbatim=sum(ENDS, ())))
    if (names := ends_among(map(str.lower, table.frame))) is None:
        raise AmissError(f"calls: {table.name} has no columns caller and callee; give each call a row under those")
    sides = (map(cells.spelling, table.frame[table.find(name)]) for name in names)
    return tuple(filter(all, dict.fromkeys(zip(*sides, strict=True))))


def ends_among(names: Iterable[str]) -> tuple[str, str] | None:
    known = set(names)
    return next((pair for pair in ENDS if known.issuperset(pair)), None)


def among(calls: Calls, groups: Iterable[Key]) -> list[tuple[Key, Key]]:
    """The calls between these groups. A name stands for the group of that title, or for all that have it in theirs.

    Then a caller calls those that share most of its own name, such as its region.
    """
    named, links = _named(groups), []
    for caller, callee in calls:
        for one in named.get(cells.key(caller), ()):
            shared = {other: sum(map(eq, one, other)) for other in named.get(cells.key(callee), ()) if other != one}
            most = max(shared.values(), default=0)
            links += [(one, other) for other, count in shared.items() if count == most]
    return list(dict.fromkeys(links))


def positions(calls: Calls, groups: Iterable[Key]) -> Ints:
    """(calls, 2): the caller's and the callee's position among these groups."""
    places = {group: at for at, group in enumerate(groups)}
    links = [(places[caller], places[callee]) for caller, callee in among(calls, places)]
    return np.array(links, np.int64).reshape(-1, 2)


def warn_of_strangers(calls: Calls, groups: Iterable[Key]) -> None:
    """Warn of the names in the calls that belong to no group."""
    named = _named(groups if calls else ())
    if unknown := sorted({name for call in calls for name in call if cells.key(name) not in named}):
        log.warning(f"In the calls, no group is named {listing(unknown, 20)}. Those calls are left out.")


def _named(groups: Iterable[Key]) -> Mapping[str, list[Key]]:
    named = defaultdict(list)
    for group in groups:
        for name in {cells.key(word) for word in (title_of(group), *group)}:
            named[name].append(group)
    return named
