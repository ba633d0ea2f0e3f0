"""The model: what `fit` returns and `load` restores."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Unpack

import pandas as pd

from amiss.alerting import calls as call_graph
from amiss.core.storage import archive, atomic
from amiss.core.storage.atomic import PathLike
from amiss.engine.baselines import FORMAT, Baselines
from amiss.engine.checker import Checker
from amiss.engine.dedup import HISTORY
from amiss.engine.driver import checking
from amiss.engine.params import CheckParams
from amiss.engine.stream import Stream
from amiss.errors import AmissError, log
from amiss.fitting import learning
from amiss.io import write
from amiss.io.options import ReadKeywords
from amiss.io.source import Source
from amiss.reporting import outcome, suspects
from amiss.reporting.drifts import Drift, drift_of
from amiss.reporting.evaluation import Evaluation
from amiss.reporting.summary import Summary


class Model:
    """What normal looks like, for each group. Only `update` changes it, so threads may share it."""

    def __init__(self, baselines: Baselines) -> None:
        self.baselines = baselines
        self._stored: dict[Path, tuple[bytes, int]] = {}  # each file's digest, and how many updates it held
        self._updates = 0

    @property
    def kind(self) -> str:
        """The kind of data that it was fitted to."""
        return self.baselines.schema.kind_name

    @property
    def method(self) -> str:
        """The method of its first group."""
        return self.baselines.groups[0].method

    def check(
        self, data: object, rate: float = 0.01,
        *, budget: str = "1/month", frozen: bool = False, state: PathLike | None = None,
        **form: Unpack[ReadKeywords],
    ) -> pd.DataFrame:  # fmt: skip
        """Say which items are amiss, and why.

        Args:
            data: Anything that `fit` takes, with the columns that were fitted.
            rate: The share of normal items that may alarm.
            budget: The false incidents that a healthy group of a stream may give: a count for each hour, day, week,
                month or year.
            frozen: Judge a stream by the fitted baseline alone, and adapt nothing.
            state: A file that carries streams on from the last check, so that many small checks equal one.
            form: What a file leaves ambiguous, such as its `encoding`.

        Returns:
            One row for each item, in the input's order: `row`, its time, group and ids, `amiss`, `cause`, `reason`,
            `score`, `p_value`, `alarm`, `shifted` and `incident`. A stream also has `incident_reason`.

        Examples:
            >>> import amiss, numpy as np
            >>> model = amiss.fit({"amount": np.random.default_rng(0).normal(50, 2, 500)})
            >>> model.check({"amount": [51, 90]})["amiss"].tolist()
            [False, True]
        """
        return outcome.frame_of(
            Source.of(data, form), checking(self.baselines, CheckParams(rate, frozen, budget), state)
        )

    def check_into(
        self, data: object, output: PathLike | None, rate: float = 0.01,
        *, budget: str = "1/month", frozen: bool = False, state: PathLike | None = None,
        tell: Callable[[Summary], None] | None = None, **form: Unpack[ReadKeywords],
    ) -> Summary:  # fmt: skip
        """Like `check`, but write the rows to a file as they come, so that memory does not grow with the input.

        Args:
            data, rate, budget, frozen, state, form: As for `check`.
            output: A `.csv`, `.jsonl` or `.parquet` file; or None, for the summary alone.
            tell: Gets the summary before the state is saved: if it fails, the check can be run again.

        Returns:
            The summary, which prints as the verdict.

        Examples:
            >>> import amiss, numpy as np
            >>> model = amiss.fit({"amount": np.random.default_rng(0).normal(50, 2, 500)})
            >>> model.check_into({"amount": [51, 90]}, "result.csv").alarms
            1
        """
        source, run = Source.of(data, form), checking(self.baselines, CheckParams(rate, frozen, budget), state)
        if output is not None:
            write.check_destination(output, [*source.files, *filter(None, [state])])
        return outcome.run_check(source, run, output, tell=lambda found: tell and tell(found.summary)).summary

    def explain(
        self, data: object, rate: float = 0.01, *, frozen: bool = False, **form: Unpack[ReadKeywords]
    ) -> pd.DataFrame:
        """Split each item's strangeness among its parts, such as its columns or its words.

        Args:
            data, rate, frozen, form: As for `check`.

        Returns:
            A row for each part of each item: `row`, `part`, `value`, `expected`, `share`. Shares add up to 1.

        Examples:
            >>> import amiss, numpy as np
            >>> model = amiss.fit({"amount": np.random.default_rng(0).normal(50, 2, 500)})
            >>> model.explain({"amount": [90]})[["part", "share"]].values.tolist()
            [['amount', 1.0]]
        """
        schema, source = self.baselines.schema, Source.of(data, form).whole("its explanation is larger still")
        return Checker(self.baselines, CheckParams(rate, frozen)).explain(
            schema.apply(*schema.expecting(source).chunks())
        )

    def drift(self, data: object, **form: Unpack[ReadKeywords]) -> Drift:
        """Say whether a batch of independent items has moved as a whole, though no single item need be odd.

        Args:
            data, form: As for `check`.

        Returns:
            Its `p_value`, a `reason` that says what grew or shrank, and `amiss` if that is both certain and large.
            Its `columns` is a frame with the same for each column.

        Examples:
            >>> import amiss
            >>> model = amiss.fit({"country": ["DE", "FR", "UK", "US"] * 100}, categories="country")
            >>> model.drift({"country": ["UK"] * 100}).amiss
            True
        """
        return drift_of(self.baselines, Source.of(data, form))

    def causes(
        self, data: object, start: object = None, calls: object = None, **form: Unpack[ReadKeywords]
    ) -> pd.DataFrame:
        """Rank the groups as suspects for having started the trouble.

        Args:
            data, form: As for `check`. It should begin some rows before the trouble.
            start: When the trouble began. By default that is found.
            calls: Who calls whom: a table or a file with the columns `caller` and `callee`, or a networkx DiGraph.

        Returns:
            One row for each group, the likeliest first: its columns, `score`, `suspect`, the `metric` that moved most,
            its values `before` and `during`, its `onset`, and a `reason`. If nothing is amiss, none is a `suspect`.

        Examples:
            >>> import amiss
            >>> normal, today, calls = amiss.samples.cascade()
            >>> amiss.fit(normal).causes(today, calls=calls)[["service", "metric"]].values[0].tolist()
            ['db', 'latency_ms']
        """
        found = suspects.ranked(self.baselines, Source.of(data, form), start, call_graph.read(calls))
        if not found.hit:
            log.warning(found.verdict())
        return found.frame

    def evaluate(
        self, data: object, label: str | None = None, rate: float = 0.01,
        *, budget: str = "1/month", frozen: bool = False, **form: Unpack[ReadKeywords],
    ) -> Evaluation:  # fmt: skip
        """Score the model on labelled data.

        Args:
            data, rate, budget, frozen, form: As for `check`.
            label: The column that marks the abnormal items, if it has no usual name.

        Returns:
            The figures, which print as a few lines.

        Examples:
            >>> import amiss, numpy as np
            >>> model = amiss.fit({"amount": np.random.default_rng(0).normal(50, 2, 500)})
            >>> model.evaluate({"amount": [49, 51, 90], "label": [0, 0, 1]}).caught
            1.0
        """
        return outcome.evaluated(
            Source.of(data, form), self.baselines, label, CheckParams(rate, frozen, budget)
        ).figures()

    def update(self, data: object, label: str | None = None, **form: Unpack[ReadKeywords]) -> None:
        """Learn that this data is normal too. Nothing is forgotten, and a new group gets its baseline.

        Args:
            data, form: As for `check`.
            label: The column that marks abnormal rows, if it is not the one of `fit`. Those are left out, and teach
                as they do there.

        Examples:
            >>> import amiss, numpy as np
            >>> model = amiss.fit({"amount": np.random.default_rng(0).normal(50, 2, 500)})
            >>> model.update({"amount": [89, 90, 91]})
            >>> model.check({"amount": [90]})["amiss"].item()
            False
        """
        self.baselines = learning.update_baselines(self.baselines, Source.of(data, form), label)
        self._updates += 1

    def stream(self, rate: float = 0.01, *, budget: str = "1/month", frozen: bool = False) -> Stream:
        """Begin to check items one at a time.

        Args:
            rate, budget, frozen: As for `check`.

        Returns:
            A stream, whose `push` gives each item the result that `check` would. Each thread needs its own.

        Examples:
            >>> import amiss, numpy as np
            >>> model = amiss.fit({"amount": np.random.default_rng(0).normal(50, 2, 500)})
            >>> model.stream().push({"amount": 90}).amiss
            True
        """
        return Stream(lambda: self.baselines, CheckParams(rate, frozen, budget, HISTORY))

    def save(self, path: PathLike) -> None:
        """Write the model atomically, readable by its owner alone: it is as sensitive as its data.

        It replaces no file but a model. Nor does an updated model replace the file that it was loaded from, if
        that has changed since: the other writer's update would be lost.

        Args:
            path: By custom it ends in `.amiss`.

        Examples:
            >>> import amiss, numpy as np
            >>> model = amiss.fit({"amount": np.random.default_rng(0).normal(50, 2, 500)})
            >>> model.save("amounts.amiss")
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
    """Read a model. The file can run no code.

    Args:
        path: What `Model.save` or `amiss fit` wrote, with this release or an earlier one.

    Returns:
        The model.

    Examples:
        >>> import amiss
        >>> amiss.fit(amiss.samples.metrics()[0]).save("shop.amiss")
        >>> amiss.load("shop.amiss").kind
        'metrics'
    """
    file = archive.read(path, FORMAT)
    if not (model := Model(Baselines.of_archive(file))).baselines.groups:
        raise AmissError(f"{path} is a monitor's model that has learnt nothing yet; wait until it has")
    model._stored[Path(path).expanduser().resolve()] = file.digest, 0
    return model


def update_file(
    path: PathLike, source: Source, output: PathLike | None, label: str | None = None
) -> tuple[Baselines, Baselines]:
    """Update a stored model, and return what it knew before and after. Updates of one file take turns.

    Without an `output` the file is replaced, and the old model is kept as `PATH.previous`.
    """
    target, previous = (path, f"{path}.previous") if output is None else (output, None)
    archive.read(path, FORMAT)  # so that a wrong path is named, and gets no lock file
    for each in filter(None, (target, previous)):
        atomic.check_destination(each, FORMAT.file_type, source.files)
    is_in_place = Path(target).expanduser().resolve() == Path(path).expanduser().resolve()
    with atomic.locked(target, "another update", wait=True) if is_in_place else nullcontext():
        before = (model := load(path)).baselines
        model.update(source, label)
        archive.write(target, FORMAT, model.baselines, keep_as=previous)
    return before, model.baselines
