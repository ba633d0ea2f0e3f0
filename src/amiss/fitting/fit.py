"""Learn a model from normal data."""

from dataclasses import fields
from typing import Any

from amiss._utils.progress import ticking
from amiss.engine.baselines import Baselines
from amiss.engine.driver import in_pieces_or_whole
from amiss.errors import AmissError
from amiss.fitting import sample
from amiss.fitting.survey import Survey
from amiss.io import reading
from amiss.io.chunking import Plan, ahead
from amiss.io.options import Hints, Source
from amiss.io.table import Table
from amiss.model import Model
from amiss.schema.batch import hints_of
from amiss.schema.infer import ColumnChoices, Names, decide, layout_of, names
from amiss.schema.schema import Schema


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
        by: Columns that name a group, such as a service. Each group gets a baseline of its own. By default,
            those that tell apart series that run side by side; `[]` keeps one group.
        time: The time column, if the wrong one is found.
        timezone: The zone of the time of day, and of times without an offset.
        ordered: Whether the rows are a stream. By default they are if they have times.
        columns: The only columns to learn from.
        ignore: Columns to leave out.
        categories: Columns whose numbers are codes, not amounts.
        label: A column that marks abnormal rows, which are left out.
        embed: For text, a sentence-embedding model: its name on the Hugging Face hub, or its folder.
        options: The method's own options, and those of `amiss.io.options.FormOptions`, such as `encoding`.
    """
    choices = ColumnChoices(kind, by, time, timezone, ordered, columns, ignore, categories, label, embed)
    source = Source.taken(data, options)

    def learn(plan: Plan | None) -> Baselines:
        if plan is not None and (guess := first_guess(plan, choices)).kind == "metrics":
            survey = Survey.of(ticking(ahead(plan.pieces(hints_for(choices))), "Surveying piece"), guess)
            untrained = prepare_by_survey(survey, choices, method, options)
            if untrained.schema.kind == "metrics":
                return sample.fitted(lambda: plan.pieces(hints_of(untrained.schema)), untrained)
        table, untrained = prepare(source, choices, method, options)
        return untrained.learning(*untrained.normal_part(table))

    return Model(in_pieces_or_whole(source, learn))


def sorted_out(keywords: dict[str, Any]) -> tuple[ColumnChoices, str | None, dict[str, Any]]:
    """The keywords of `fit` as the choices, the method, and the other options."""
    options = dict(keywords)
    choices = ColumnChoices(
        **{field.name: options.pop(field.name) for field in fields(ColumnChoices) if field.name in options}
    )
    return choices, options.pop("method", None), options


def prepare(data: Any, choices: ColumnChoices, method: str | None, options: dict[str, Any]) -> tuple[Table, Baselines]:
    """Read the data and decide what it means, but learn nothing yet."""
    options = dict(options)
    table = reading.read(Source.taken(data, options), hints_for(choices))
    return table, Baselines(decide(table, choices), method, options)


def first_guess(plan: Plan, choices: ColumnChoices) -> Schema:
    """The kind and the time column, by the first piece."""
    if (first := next(plan.pieces(hints_for(choices)), None)) is None:
        raise AmissError(f"{plan.name} has no rows; check the export that made it")
    return layout_of(first, choices)


def prepare_by_survey(survey: Any, choices: ColumnChoices, method: str | None, options: dict[str, Any]) -> Baselines:
    return Baselines(decide(survey.table, choices), method, options)


def hints_for(choices: ColumnChoices) -> Hints:
    return Hints(choices.kind, (*names(choices.by), *names(choices.categories)), tuple(names(choices.columns)))
