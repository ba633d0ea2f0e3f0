"""One pass over a large input: summarise each chunk, and merge the summaries. Partitions may go to other machines."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import Protocol, TypeVar

from amiss.core.progress import ticking
from amiss.errors import AmissError
from amiss.io.chunking import Partition, ahead
from amiss.io.source import Source
from amiss.io.table import Table

Task = TypeVar("Task")
Part = TypeVar("Part")

PARTITION_SPACING = 2**40  # between the positions at which partitions start, since none knows the others' lengths


class Map(Protocol):
    """The built-in `map`, or one that makes each call on a worker."""

    def __call__(self, work: Callable[[Task], Part], tasks: Sequence[Task], /) -> Iterable[Part]: ...


def map_reduce(
    source: Source,
    summarise: Callable[[Table], Part | None],
    merge: Callable[[Part, Part], Part],
    spread: Map,
    doing: str,
) -> Part:
    """Summaries are merged in the input's order, wherever they were made. `doing` names the pass for the user."""
    tasks = list(enumerate(source.partitions))
    whole = merged(spread(partial(_of_partition, source, summarise, merge, doing), tasks), merge)
    if whole is None:
        raise AmissError(f"{source.name} has no normal row to learn from; check the export, and its label")
    return whole


def merged(parts: Iterable[Part | None], merge: Callable[[Part, Part], Part]) -> Part | None:
    present = (part for part in parts if part is not None)
    return None if (first := next(present, None)) is None else reduce(merge, present, first)


def _of_partition(
    source: Source, summarise: Callable[[Table], Part | None], merge: Callable[[Part, Part], Part], doing: str,
    task: tuple[int, Partition],
) -> Part | None:  # fmt: skip
    number, partition = task
    chunks = ahead(source.chunks(partition, number * PARTITION_SPACING))
    return merged(
        map(summarise, ticking(chunks, f"{doing} part {number + 1} of {len(source.partitions)}, chunk")), merge
    )
