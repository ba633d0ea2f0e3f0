"""Work through a large input piece by piece, or through any other whole."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from amiss._utils import limits
from amiss._utils.progress import ticking
from amiss.engine import checker
from amiss.engine.baselines import Baselines
from amiss.engine.result import Checked
from amiss.engine.state import State
from amiss.errors import log
from amiss.io.chunking import NotInPieces, Plan, ahead
from amiss.io.table import Table
from amiss.schema.batch import data_of, hints_of
from amiss.schema.schema import Key, title_of

Result = TypeVar("Result")

WORKING_ROOM = 12  # reading an input whole takes about this many times its size


def in_pieces_or_whole(source: Any, work: Callable[[Plan | None], Result], can_repeat: bool = True) -> Result:
    """Work by a plan if the input is large. If it will not go in pieces but fits in memory, work again, whole."""
    plan = Plan.of(source)
    if plan is None or not plan.is_large:
        return work(None)
    try:
        return work(plan)
    except NotInPieces:
        if not can_repeat or WORKING_ROOM * plan.size > limits.free_memory():
            raise
    log.info(f"{plan.name} will not go in pieces, so it is read whole.")
    return work(None)


def checks(
    baselines: Baselines, source: Any, plan: Plan | None, rate: float, frozen: bool, state: State
) -> Iterator[Checked]:
    if plan is None:
        return iter([checker.check(baselines, data_of(source, baselines.schema), rate, frozen, state)])
    return checked(baselines, plan.pieces(hints_of(baselines.schema)), rate, frozen, state)


def checked(
    baselines: Baselines, pieces: Iterable[Table], rate: float, frozen: bool, state: State
) -> Iterator[Checked]:
    """Pieces of one input. A stream's must follow each other in time."""
    latest: dict[Key, float] = {}
    for data in ticking(ahead(data_of(piece, baselines.schema) for piece in pieces), "Checking piece"):
        for key, (name, rows) in data.groups.items() if baselines.schema.ordered and data.times else ():
            if data.items.seconds[rows[0]] < latest.get(key, -float("inf")):
                group = f" of {title_of(name)}" * bool(name)
                raise NotInPieces(
                    f"{data.table.place(rows[0])} is older than an earlier row{group}; "
                    "a stream too large for memory must be in time order within each group, so sort it"
                )
            latest[key] = data.items.seconds[rows[-1]]
        yield checker.check(baselines, data, rate, frozen, state)
