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
    """Summarise a whole source. Summaries are merged in the input's order, wherever they were made.

    Args:
        source: An input with partitions.
        summarise: Gives a chunk's summary, or None if it has no normal row.
        merge: Joins the summaries of an earlier part and a later one.
        spread: Runs the partitions, here or on a cluster.
        doing: Names the pass for the user, such as "Sampling".
    """
    work = partial(_summarise_partition, source, summarise, merge, doing)
    whole = merged(spread(work, list(enumerate(source.partitions))), merge)
    if whole is None:
        raise AmissError(f"{source.name} has no normal row to learn from; check the export, and its label")
    return whole


def merged(parts: Iterable[Part | None], merge: Callable[[Part, Part], Part]) -> Part | None:
    """Merge the parts in order, skipping any that is None. Returns None if all are."""
    present = (part for part in parts if part is not None)
    first = next(present, None)
    if first is None:
        return None
    return reduce(merge, present, first)


def _summarise_partition(
    source: Source, summarise: Callable[[Table], Part | None], merge: Callable[[Part, Part], Part], doing: str,
    task: tuple[int, Partition],
) -> Part | None:  # fmt: skip
    number, partition = task
    chunks = ahead(source.chunks(partition, number * PARTITION_SPACING))
    label = f"{doing} part {number + 1} of {len(source.partitions)}, chunk"
    return merged(map(summarise, ticking(chunks, label)), merge)
