"""The model: what `fit` returns and `load` restores."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from amiss.engine import checker, driver
from amiss.engine.baselines import FORMAT, Baselines
from amiss.engine.state import kept_in
from amiss.engine.stream import Stream
from amiss.errors import AmissError
from amiss.io import write
from amiss.io.chunking import Plan
from amiss.io.inputs import input_files
from amiss.io.options import FormOptions, Source
from amiss.io.values import integers
from amiss.reporting import evaluation
from amiss.reporting.evaluation import Evaluation
from amiss.reporting.summary import Summary
from amiss.schema.batch import data_of, table_of
from amiss.storage import archive, atomic
from amiss.storage.atomic import PathLike


class Model:
    """What normal looks like, for each group. Only `update` changes it, so threads may share it."""

    def __init__(self, baselines: Baselines) -> None:
        self.baselines = baselines
        self._stored: dict[Path, tuple[bytes, int]] = {}  # each file's digest, and how many updates it held
        self._updates = 0

    @property
    def kind(self) -> str:
        return self.baselines.schema.kind

    @property
    def method(self) -> str:
        return self.baselines.groups[0].method

    def check(
        self,
        data: Any,
        rate: float = 0.01,
        *,
        frozen: bool = False,
        state: PathLike | None = None,
        **form: Unpack[FormOptions],
    ) -> pd.DataFrame:
        """Say which items are amiss, and why: one row for each item, in the input's order.

        Args:
            data: Anything that `fit` takes, with the columns that were fitted.
            rate: The share of normal items that may alarm.
            frozen: Judge a stream by the fitted baseline alone, and adapt nothing.
            state: A file that carries streams on from the last check, so that many small checks equal one.
            form: What a file leaves ambiguous, such as its `encoding`.
        """
        baselines, source = self.baselines, Source.of(data, form)

        def work(plan: Plan | None) -> pd.DataFrame:
            with kept_in(state, baselines) as carried:
                pieces = [each.result() for each in driver.checks(baselines, source, plan, rate, frozen, carried)]
                return pieces[0] if plan is None else integers.concatenated(pieces)

        return driver.in_pieces_or_whole(source, work)

    def check_into(
        self, data: Any, output: PathLike | None, rate: float = 0.01,
        *, frozen: bool = False, state: PathLike | None = None, tell: Callable[[Summary], None] | None = None,
        **form: Unpack[FormOptions],
    ) -> Summary:  # fmt: skip
        """Like `check`, but write the rows to a file as they come, so that memory does not grow with the input.

        `tell` gets the summary before the state is saved: if it fails, the check can be run again.
        """
        baselines, source = self.baselines, Source.of(data, form)
        if output is not None:
            write.check_destination(output, [*input_files(source), *filter(None, [state])])

        def work(plan: Plan | None) -> Summary:
            summary = Summary(baselines.schema, rate)
            with kept_in(state, baselines) as carried:
                with nullcontext() if output is None else write.writing(output) as take:
                    for checked in driver.checks(baselines, source, plan, rate, frozen, carried):
                        summary.add(checked)
                        if take is not None:
                            take(checked.result())
                if tell is not None:
                    tell(summary)
            return summary

        return driver.in_pieces_or_whole(source, work, can_repeat=output != write.STANDARD_OUTPUT)

    def explain(
        self, data: Any, rate: float = 0.01, *, frozen: bool = False, **form: Unpack[FormOptions]
    ) -> pd.DataFrame:
        """Split each item's strangeness among its parts: `row`, `part`, `value`, `expected`, `share`."""
        baselines = self.baselines
        return checker.explain(baselines, data_of(Source.of(data, form), baselines.schema), rate, frozen)

    def evaluate(
        self,
        data: Any,
        label: str | None = None,
        rate: float = 0.01,
        *,
        frozen: bool = False,
        **form: Unpack[FormOptions],
    ) -> Evaluation:
        """Score the model on data whose column `label` marks the abnormal items."""
        return evaluation.evaluate(self.baselines, Source.of(data, form), label, rate, frozen).figures

    def update(self, data: Any, **form: Unpack[FormOptions]) -> None:
        """Learn that this data is normal too. Nothing is forgotten, and a new group gets its baseline."""
        baselines = self.baselines
        self.baselines = baselines.learning(*baselines.normal_part(table_of(Source.of(data, form), baselines.schema)))
        self._updates += 1

    def stream(self, rate: float = 0.01, *, frozen: bool = False) -> Stream:
        """Begin to check items one at a time, with `push`."""
        return Stream(lambda: self.baselines, rate, frozen)

    def save(self, path: PathLike) -> None:
        """Write the model atomically, readable by its owner alone: it is as sensitive as its data.

        It replaces no file but a model. Nor does an updated model replace the file that it was loaded from, if
        that has changed since: the other writer's update would be lost.
        """
        target = Path(path).expanduser().resolve()
        digest, updates = self._stored.get(target, (None, self._updates))
        is_update = updates != self._updates and target.exists()
        with atomic.locked(path, "another update", wait=True) if is_update else nullcontext():
            if is_update and archive.read(path, FORMAT).digest != digest:
                raise AmissError(
                    f"{path} has changed since this model was loaded from it, and saving would undo that; "
                    "load it again and repeat the update, or save under another name"
                )
            self._stored[target] = archive.write(path, FORMAT, self.baselines), self._updates

    def __repr__(self) -> str:
        return "\n  ".join(["amiss model", *self.baselines.describe()])


def load(path: PathLike) -> Model:
    """Read a model that `Model.save` or `amiss fit` wrote. The file can run no code."""
    file = archive.read(path, FORMAT)
    if not (model := Model(Baselines.of_archive(file))).baselines.groups:
        raise AmissError(f"{path} is a monitor's model that has learnt nothing yet; wait until it has")
    model._stored[Path(path).expanduser().resolve()] = file.digest, 0
    return model


def update_file(path: PathLike, data: Any, output: PathLike | None) -> tuple[Baselines, Baselines]:
    """Update a stored model, and return what it knew before and after. Updates of one file take turns.

    Without an `output` the file is replaced, and the old model is kept as `PATH.previous`.
    """
    target, previous = (path, f"{path}.previous") if output is None else (output, None)
    archive.read(path, FORMAT)  # so that a wrong path is named, and gets no lock file
    for each in filter(None, (target, previous)):
        atomic.check_destination(each, FORMAT.file_type, input_files(data))
    is_in_place = Path(target).expanduser().resolve() == Path(path).expanduser().resolve()
    with atomic.locked(target, "another update", wait=True) if is_in_place else nullcontext():
        before = (model := load(path)).baselines
        model.update(data)
        archive.write(target, FORMAT, model.baselines, keep_as=previous)
    return before, model.baselines


def as_model(given: object) -> Model:
    if not isinstance(given, Model):
        raise AmissError(f"the first argument is a {type(given).__name__}; give the model first, and then the data")
    return given


def evaluate(
    model: Model,
    data: Any,
    label: str | None = None,
    rate: float = 0.01,
    *,
    frozen: bool = False,
    **form: Unpack[FormOptions],
) -> Evaluation:
    """`Model.evaluate`, as a function."""
    return as_model(model).evaluate(data, label, rate, frozen=frozen, **form)
