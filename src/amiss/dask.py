"""Fit and check on a Dask cluster. Workers read and write their own parts, so they must all see the same files."""

import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from amiss._utils.extras import require
from amiss.engine.scorer import check_rate
from amiss.errors import AmissError
from amiss.fitting import fit as fitting
from amiss.fitting import sample as large
from amiss.fitting.shares import check_share, count_rows, fit_share, pool_part, sample_part, survey_part, united
from amiss.fitting.survey import Survey
from amiss.io import write
from amiss.io.chunking import Part, Plan
from amiss.io.options import FormOptions, Hints, Source
from amiss.model import Model
from amiss.reporting.summary import Summary
from amiss.schema.batch import hints_of
from amiss.storage import atomic

Submit = Callable[..., Any]


def fit(data: Any, client: Any = "local", **choices: Any) -> Model:
    """`amiss.fit` for metrics in files. Groups are spread over the workers; one group is fitted by merging CF-trees.

    `client` is a Dask client, a scheduler's address, or "local" for a cluster on this machine.
    """
    plan = _plan(Source.taken(data, choices))
    with _cluster(client) as (submit, workers):
        given, method, options = fitting.sorted_out(choices)
        guess, hints = submit(fitting.first_guess, plan, given).result(), fitting.hints_for(given)
        starts = _starts(plan, hints, submit)
        survey = _folded(submit, Survey.merged, [submit(survey_part, plan, hints, guess, *each) for each in starts])
        untrained = submit(fitting.prepare_by_survey, survey, given, method, options).result()
        if untrained.schema.kind != "metrics":
            raise AmissError(f"a cluster fits metrics alone; fit {untrained.schema.kind} without it, and check with it")
        if untrained.schema.by:
            shares = [submit(fit_share, plan, untrained, share, workers) for share in range(workers)]
            return Model(united([each.result() for each in shares], plan))
        sample = _folded(submit, large.Sample.joined, [submit(sample_part, plan, untrained, *each) for each in starts])
        draft = submit(large.drafted, sample, untrained)
        pools = _folded(submit, large.joined_pools, [submit(pool_part, plan, draft, *each) for each in starts], draft)
        return Model(submit(large.finished, draft, sample, pools).result())


def check(
    model: Model, data: Any, output: atomic.PathLike | None = None, client: Any = "local", rate: float = 0.01,
    *, frozen: bool = False, **form: Unpack[FormOptions],
) -> Summary:  # fmt: skip
    """Check files, and return the summary. Independent items go part by part, and streams group by group.

    `output` names a new folder, such as `result.parquet`, whose ending gives the format of the parts in it.
    It appears only when every part is there. Incidents have distinct numbers, but not those of one machine.
    """
    plan, baselines, rate = _plan(Source.of(data, form)), model.baselines, check_rate(rate)
    with _folder(output) as folder, _cluster(client) as (submit, workers):
        shared, is_stream = submit(Model, baselines), baselines.schema.ordered
        shares = workers if is_stream and baselines.schema.by else 1
        jobs = (
            [(None, 0, share) for share in range(shares)]
            if is_stream
            else [(*each, 0) for each in _starts(plan, hints_of(baselines.schema), submit)]
        )
        paths = [folder and folder / f"part-{number:05}{write.format_of(output or '-')}" for number in range(len(jobs))]
        summaries = [
            submit(check_share, shared, plan, *job, shares, path, rate, frozen)
            for job, path in zip(jobs, paths, strict=True)
        ]
        summary: Summary = reduce(Summary.merged, (each.result() for each in summaries))
        if not summary.source:
            raise AmissError(f"{plan.name} has no rows; check the export that made it")
        return summary


def _plan(source: Any) -> Plan:
    if (plan := Plan.of(source)) is None:
        raise AmissError("workers read their own parts, so give the path of files that are there; check it")
    return replace(plan, parts=tuple(replace(part, path=part.path.resolve()) for part in plan.parts))


@contextmanager
def _cluster(given: Any) -> Iterator[tuple[Submit, int]]:
    """Yields a way to submit work, and the number of workers. A local cluster opens no dashboard."""
    distributed = require("distributed", "dask")
    with ExitStack() as stack:
        client, futures = given, []
        if given == "local":
            quiet = {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
            given = stack.enter_context(distributed.LocalCluster(host="127.0.0.1", threads_per_worker=1, **quiet))
        try:
            if not isinstance(client, distributed.Client):
                client = stack.enter_context(distributed.Client(given, timeout=20, set_as_default=False))
            client.wait_for_workers(1, timeout=60)
        except (OSError, ValueError) as error:
            raise AmissError(f"there is no Dask scheduler with workers at {given}; check the address") from error

        def submit(work: Callable[..., Any], *arguments: Any) -> Any:
            futures.append(client.submit(work, *arguments, pure=False))  # or a changed file gives its old result
            return futures[-1]

        stack.callback(client.cancel, futures)
        try:
            yield submit, len(client.nthreads())
        except distributed.KilledWorker as error:
            raise AmissError("workers kept dying on one part; give them more memory") from error


@contextmanager
def _folder(output: atomic.PathLike | None) -> Iterator[Path | None]:
    """A hidden folder that takes the output's name when the block ends well."""
    if output is None:
        yield None
        return
    if (target := Path(output).expanduser().resolve()).exists() or output == write.STANDARD_OUTPUT:
        raise AmissError(f"{output} is there already, or is no folder; workers write their parts in a new one")
    write.check_destination(output)
    (draft := target.with_name(f".{target.name}.{secrets.token_hex(4)}.part")).mkdir()
    with atomic.unwinding_on_termination():
        try:
            yield draft
            for lost in draft.glob(".*.part"):  # a killed worker's
                lost.unlink()
            draft.rename(target)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _starts(plan: Plan, hints: Hints, submit: Submit) -> list[tuple[Part, int]]:
    """Each part, with the position of its first row in the whole input."""
    counts = [submit(count_rows, plan, hints, part) for part in plan.parts[:-1]]
    return list(zip(plan.parts, np.cumsum([0, *(each.result() for each in counts)]).tolist(), strict=True))


def _folded(submit: Submit, join: Callable[..., Any], futures: list[Any], *more: Any) -> Any:
    while len(futures) > 1:
        futures = [*futures[2:], submit(join, *futures[:2], *more)]
    return futures[0]
