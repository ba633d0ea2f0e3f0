"""Run a check or a scan, and hand each result to the sinks that were asked for."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

import pandas as pd

from amiss.core.storage.atomic import PathLike
from amiss.engine.baselines import Baselines
from amiss.engine.driver import Run, checking, in_chunks_or_whole
from amiss.engine.params import CheckParams
from amiss.engine.result import Result
from amiss.errors import AmissError
from amiss.io import write
from amiss.io.source import Source
from amiss.io.values import integers
from amiss.reporting.brief import Brief
from amiss.reporting.evaluation import Evaluation, Evaluator
from amiss.reporting.excerpt import Excerpt
from amiss.reporting.summary import Summary


@dataclass
class Outcome:
    """What is left of an input once it has gone by. Its size does not grow with the input's."""

    summary: Summary
    excerpt: Excerpt | None  # for a report
    evaluator: Evaluator | None
    rows: int = 0

    @classmethod
    def start(cls, first: Result, for_report: bool, evaluate: Callable[[], Evaluator] | None) -> "Outcome":
        """Make an empty outcome for the run that gave this first result."""
        summary = Summary(first.baselines.schema, first.params)
        excerpt = Excerpt(summary) if for_report else None
        evaluator = evaluate() if evaluate else None
        return cls(summary, excerpt, evaluator)

    def add(self, result: Result) -> None:
        self.rows += len(result.batch.table)
        self.summary.add(result)
        if self.evaluator is not None:
            self.evaluator.add(result)
        if self.excerpt is not None:
            self.excerpt.add(result, self.evaluator.missed if self.evaluator else [])

    def figures(self) -> Evaluation:
        assert self.evaluator is not None
        return self.evaluator.figures()


def frame_of(source: Source, run: Run) -> pd.DataFrame:
    """Return a frame with a row for each item. Its `attrs` serve `summary`, `incidents`, `plot` and `report`."""

    def work(source: Source) -> pd.DataFrame:
        with run(source) as results:
            frames = []
            origin = {}
            summary = None
            for result in results:
                if summary is None:
                    summary = Summary(result.baselines.schema, result.params)
                    origin = {"schema": result.baselines.schema.outline, "frozen": result.params.frozen}
                frames.append(result.frame())
                summary.add(result)
            if summary is None:
                raise no_rows(source)
            frame = integers.concatenated(frames) if source.partitions else frames[0]
            brief = Brief.of(summary).as_json()
            frame.attrs["amiss"] = {**origin, "rows": len(frame), "length": len(frame), "brief": brief}
            return frame

    return in_chunks_or_whole(source, work)


def run_check(
    source: Source, run: Run, output: PathLike | None = None,
    *, for_report: bool = False, evaluate: Callable[[], Evaluator] | None = None,
    tell: Callable[[Outcome], object] = lambda _: None,
) -> Outcome:  # fmt: skip
    """Summarise the results, and write their rows as they come.

    `tell` gets the outcome before any state is saved: if it fails, the check can be run again.
    """

    def work(source: Source) -> Outcome:
        outcome = None
        with run(source) as results:
            with ExitStack() as stack:
                write_rows = None if output is None else stack.enter_context(write.writing(output))
                for result in results:
                    if outcome is None:
                        outcome = Outcome.start(result, for_report, evaluate)
                    outcome.add(result)
                    if write_rows is not None:
                        write_rows(result.frame())
                if outcome is None:
                    raise no_rows(source)
            tell(outcome)
        return outcome

    is_printed = output == write.STANDARD_OUTPUT  # rows that have been printed cannot be taken back for a second try
    return in_chunks_or_whole(replace(source, must_stay_split=is_printed), work)


def evaluated(
    source: Source, baselines: Baselines, label: str | None, params: CheckParams, output: PathLike | None = None,
    *, for_report: bool = False, tell: Callable[[Outcome], object] = lambda _: None,
) -> Outcome:  # fmt: skip
    """Like `run_check`, for a check that is also scored against labels."""
    if label is not None and not isinstance(label, str | int):
        raise AmissError("label is the name of a column; put the labels in the data, and give that name")
    labelled = baselines.replace(schema=baselines.schema.replace(label=str(label))) if label else baselines
    evaluate = partial(Evaluator, baselines, label, params, for_report)
    return run_check(source, checking(labelled, params), output, for_report=for_report, evaluate=evaluate, tell=tell)


def no_rows(source: Source) -> AmissError:
    return AmissError(f"{source.name} has no rows; check the export that made it")
