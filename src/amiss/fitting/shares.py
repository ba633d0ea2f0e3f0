"""The work of one of several workers, on its share of the groups or its part of the files."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from amiss._utils.formatting import counted
from amiss.engine import driver
from amiss.engine.baselines import Baselines, TooLittle
from amiss.engine.state import State
from amiss.fitting import sample
from amiss.fitting.survey import Survey
from amiss.io import write
from amiss.io.chunking import Part, Plan
from amiss.io.options import Hints
from amiss.io.table import Table
from amiss.io.values import cells
from amiss.items.rows import Column
from amiss.model import Model
from amiss.reporting.summary import Summary
from amiss.schema.batch import hints_of, table_of
from amiss.schema.schema import Schema, key_of


def count_rows(plan: Plan, hints: Hints, part: Part) -> int:
    return sum(map(len, plan.pieces(hints, [part])))


def survey_part(plan: Plan, hints: Hints, guess: Schema, part: Part, first: int) -> Survey | None:
    return Survey.of(plan.pieces(hints, [part], first), guess)


def sample_part(plan: Plan, untrained: Baselines, part: Part, first: int) -> sample.Sample | None:
    return sample.Sample.of(
        sample.normal_rows(plan.pieces(hints_of(untrained.schema), [part], first), untrained), untrained
    )


def pool_part(plan: Plan, draft: Baselines, part: Part, first: int) -> sample.Pools:
    return sample.pools_of(sample.normal_rows(plan.pieces(hints_of(draft.schema), [part], first), draft), draft)


def _share(pieces: Iterator[Table], baselines: Baselines, share: int, shares: int) -> Iterator[Table]:
    """The rows of one worker's groups. Known groups are dealt out in turn, and any others by their hash."""
    schema = baselines.schema
    turns = {sample.group_number(group.name): at for at, group in enumerate(baselines.groups)}
    for table in (table_of(piece, schema) for piece in pieces):
        numbers, places = np.unique(sample.group_numbers(table, schema.by), return_inverse=True)
        is_own = np.array([turns.get(number, number) % shares == share for number in numbers.tolist()])[places]
        if is_own.any():
            yield table if is_own.all() else table.take(np.flatnonzero(is_own))


def fit_share(plan: Plan, untrained: Baselines, share: int, shares: int) -> Baselines | TooLittle:
    """Some of the groups, fitted just as one machine would."""

    def pieces() -> Iterator[Table]:
        return _share(plan.pieces(hints_of(untrained.schema)), untrained, share, shares)

    try:
        if plan.is_large or not (tables := list(pieces())):
            return sample.fitted(pieces, untrained)
        return untrained.learning(*untrained.normal_part(sample.whole(tables)))
    except TooLittle as error:  # other workers' groups may have enough
        return error


def united(shares: list[Baselines | TooLittle], plan: Plan) -> Baselines:
    """One model of the workers' groups. Each saw some levels of the categories, and numbered them its own way."""
    if not (parts := [share for share in shares if isinstance(share, Baselines)]):
        raise max((each for each in shares if isinstance(each, TooLittle)), key=lambda error: error.count)
    columns = []
    for alike in zip(*(part.schema.columns for part in parts), strict=True):
        levels = tuple({cells.key(level): level for column in alike for level in column.levels or ()}.values())
        columns.append(alike[0] if alike[0].levels is None else alike[0].replace(levels=levels))
    groups = [
        group.replace(detector=group.detector.replace(encoder=group.detector.encoder.recoded(_codes(part, columns))))
        for part in parts
        for group in part.groups
    ]
    first = parts[0].replace(
        schema=parts[0].schema.replace(columns=tuple(columns)),
        too_small=sum((part.too_small for part in parts), ()),
    )
    history = f"{counted(sum(group.count for group in groups), 'row')} of {plan.name}"
    return first.holding(sorted(groups, key=lambda group: key_of(group.name)), history)


def _codes(part: Baselines, columns: list[Column]) -> list[list[int]]:
    """For each column, the new code of each of a worker's levels."""
    keys = [key_of(column.levels or ()) for column in columns]
    return [list(map(new.index, key_of(old.levels or ()))) for old, new in zip(part.schema.columns, keys, strict=True)]


def check_share(
    model: Model,
    plan: Plan,
    part: Part | None,
    first: int,
    share: int,
    shares: int,
    path: Path | None,
    rate: float,
    frozen: bool,
) -> Summary:
    baselines = model.baselines
    pieces = _share(
        plan.pieces(hints_of(baselines.schema), None if part is None else [part], first), baselines, share, shares
    )
    if baselines.schema.ordered and not plan.is_large:  # its rows may come in any order
        pieces = iter([sample.whole(tables)] if (tables := list(pieces)) else [])
    summary, state = Summary(baselines.schema, rate), State(incidents=share - shares + 1, stride=shares)
    with ExitStack() as stack:
        take = None
        for checked in driver.checked(baselines, pieces, rate, frozen, state):
            summary.add(checked)
            if path is not None:
                take = take or stack.enter_context(write.writing(path))
                take(checked.result())
    return summary
