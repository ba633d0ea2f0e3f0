"""Learn a model from normal data."""

from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from amiss.errors import AmissError, log
from amiss.io import reading
from amiss.io.form import Hints, Source
from amiss.io.pieces import Plan
from amiss.io.table import Table
from amiss.model import large
from amiss.model.baselines import Baselines
from amiss.model.data import Data, hints_of
from amiss.model.deciding import Choices, Names, decide, names
from amiss.model.model import Model
from amiss.model.piecewise import in_pieces_or_whole


def fit(
    data: Any,
    *,
    kind: str | None = None,
    method: str | None = None,
    by: Names = None,
    time: str | None = None,
    timezone: str = "UTC",
    ordered: bool | None = None,
    columns: Names = None,
    ignore: Names = None,
    categories: Names = None,
    label: str | None = None,
    embed: str | None = None,
    **options: Any,
) -> Model:
    """Learn what normal looks like. The model's `repr` lists every decision that was made.

    Args:
        data: A path, a pandas or polars frame, an Arrow table, an array or a list.
        kind: The kind of data, if its content should not decide.
        method: A method of that kind, in place of the default.
        by: Columns that name a group, such as a service. Each group gets a baseline of its own.
        time: The time column, if the wrong one is found.
        timezone: The zone of the time of day, and of times without an offset.
        ordered: Whether the rows are a stream. By default they are if they have times.
        columns: The only columns to learn from.
        ignore: Columns to leave out.
        categories: Columns whose numbers are codes, not amounts.
        label: A column that marks abnormal rows, which are left out.
        embed: For text, a sentence-embedding model: its name on the Hugging Face hub, or its folder.
        options: The method's own options, and those of `amiss.io.form.FormOptions`, such as `encoding`.
    """
    choices = Choices(kind, by, time, timezone, ordered, columns, ignore, categories, label, embed)
    source = Source.taken(data, options)

    def learn(plan: Plan | None) -> Baselines:
        if (
            plan is not None
            and (untrained := prepare_in_pieces(plan, choices, method, options)).schema.kind == "metrics"
        ):
            return large.fitted(lambda: plan.pieces(hints_of(untrained.schema)), untrained)
        table, untrained = prepare(source, choices, method, options)
        normal, history = untrained.normal_part(table)
        hint_at_groups(normal, untrained)
        return untrained.learning(normal, history)

    return Model(in_pieces_or_whole(source, learn))


def sorted_out(keywords: dict[str, Any]) -> tuple[Choices, str | None, dict[str, Any]]:
    """The keywords of `fit` as the choices, the method, and the other options."""
    options = dict(keywords)
    choices = Choices(
        **{field.name: options.pop(field.name) for field in fields(Choices) if field.name in options}
    )
    return choices, options.pop("method", None), options


def prepare(
    data: Any, choices: Choices, method: str | None, options: dict[str, Any]
) -> tuple[Table, Baselines]:
    """Read the data and decide what it means, but learn nothing yet."""
    options = dict(options)
    table = reading.read(Source.taken(data, options), _hints(choices))
    return table, Baselines(decide(table, choices), method, options)


def prepare_in_pieces(plan: Plan, choices: Choices, method: str | None, options: dict[str, Any]) -> Baselines:
    """Decide by the first piece."""
    if (first := next(plan.pieces(_hints(choices)), None)) is None:
        raise AmissError(f"{plan.name} has no rows; check the export that made it")
    return prepare(first, choices, method, options)[1]


def _hints(choices: Choices) -> Hints:
    return Hints(
        choices.kind, (*names(choices.by), *names(choices.categories)), tuple(names(choices.columns))
    )


def hint_at_groups(data: Data, baselines: Baselines) -> None:
    """Say so if several series seem to share one stream."""
    schema, frame = baselines.schema, data.table.frame
    if schema.by or not schema.ordered or data.times is None:
        return
    categories = [column.name for column in schema.columns if column.levels is not None]
    if len(np.unique(data.times.seconds)) < 0.6 * len(frame) and (
        name := splitting_column(frame, schema.time, categories)
    ):
        log.warning(f"Each {name} has its own row at each time: you probably want --by {name}.")


def splitting_column(frame: pd.DataFrame, time: str | None, candidates: list[str]) -> str | None:
    """The first column that tells apart the rows of each time."""
    return next((name for name in candidates if time and not frame.duplicated([time, name]).any()), None)
