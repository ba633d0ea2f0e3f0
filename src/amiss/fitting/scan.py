"""Find what is amiss in one input that has no separate normal data. No item is judged by a model that saw it.

Detectors are planned on the input, or on a sample of a large one. The one engine then checks every row with them.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Self

import numpy as np
import pandas as pd

from amiss.alerting import silence
from amiss.alerting.calls import Calls
from amiss.core import parallel
from amiss.core.arrays import Bools, Ints
from amiss.core.formatting import counted, seconds_in
from amiss.core.progress import ticking
from amiss.detector import MIN_SAMPLES, Detector, Items
from amiss.engine import driver
from amiss.engine.baselines import Baselines, GroupModel
from amiss.engine.checker import Checker
from amiss.engine.params import CheckParams
from amiss.engine.result import Result
from amiss.engine.scorer import GroupScorer, Track
from amiss.errors import AmissError, log
from amiss.fitting import learning, passes, pooling, survey
from amiss.fitting.folds import FoldPlan, FoldPlanner, FoldScorer
from amiss.fitting.sample import Sample
from amiss.io.source import Source
from amiss.schema import uniqueness
from amiss.schema.batch import Batch, Key
from amiss.schema.calendars import holidays_of
from amiss.schema.columns import ColumnChoices
from amiss.schema.schema import Schema

Start = int | str | timedelta | None


class FoldChecker(Checker):
    def __init__(self, baselines: Baselines, params: CheckParams, plans: dict[Key, FoldPlan]) -> None:
        super().__init__(baselines, params)
        self.no_baseline = f"no baseline; under {counted(MIN_SAMPLES, baselines.schema.noun)} to learn from"
        self._plans = plans

    def scorer(self, key: Key, model: GroupModel, track: Track | None) -> GroupScorer:
        return FoldScorer(self._plans[key], self.scoring_params, track)

    def judge(self, key: Key, position: int) -> Detector[Items]:
        plan = self._plans[key]
        return plan.detectors[int(plan.choices_for(np.array([position]))[0])]


@dataclass(frozen=True)
class ScanSettings:
    """The arguments of `amiss.scan`. Its result carries them, so that a report can run it again."""

    rate: float
    frozen: bool
    budget: str
    baseline: Start
    choices: ColumnChoices
    method: str | None
    options: Mapping[str, object]  # the method's, and the reader's

    def run_on(self, data: object, calls: Calls = (), with_ranges: bool = False) -> tuple[Source, driver.Run]:
        source, options = Source.with_options(data, self.options)
        params = CheckParams(self.rate, self.frozen, self.budget, calls=calls, with_ranges=with_ranges)
        return source, scanning(params, self.baseline, self.choices, self.method, options)

    def as_json(self) -> str:
        choices = dict(vars(self.choices))
        if self.choices.calendar is not None:
            choices["calendar"] = holidays_of(self.choices.calendar, self.choices.timezone).as_given()
        return json.dumps(vars(self) | {"choices": choices}, default=_plain)

    @classmethod
    def of_result(cls, result: pd.DataFrame) -> Self | None:
        if (saved := result.attrs.get("amiss", {}).get("scan")) is None:
            return None
        fields = json.loads(saved)
        return cls(**fields | {"choices": ColumnChoices(**fields["choices"])})


def _plain(value: Any) -> object:
    """An argument that JSON lacks: a duration, a NumPy number, a collection of names, or a path."""
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}s"
    return value.item() if isinstance(value, np.generic) else list(value) if isinstance(value, Iterable) else str(value)


def scanning(
    params: CheckParams, baseline: Start, choices: ColumnChoices, method: str | None, options: Mapping[str, object]
) -> driver.Run:
    @contextmanager
    def run(source: Source) -> Iterator[Iterator[Result]]:
        source, schema = survey.inferred(source, choices.given(method, options))
        yield driver.results(_planned(source, Baselines(schema, method, dict(options)), params, baseline), source)

    return run


def _planned(source: Source, untrained: Baselines, params: CheckParams, baseline: Start) -> FoldChecker:
    schema, sample = untrained.schema, None
    is_trusted = None if baseline is None else _start_of(source, schema, baseline)
    batches = (_trusted(learning.learnable(schema, chunk), is_trusted) for chunk in source.chunks())
    if source.partitions:
        samples = (Sample.of(each, schema.ordered) for each in ticking(batches, "Sampling chunk"))
        sample = passes.merged(samples, Sample.merged)
    batch = learning.learnable(schema, sample.table) if sample else next(batches, None)
    most = max((len(rows) for _, rows in batch.groups.values()), default=0) if batch else 0
    if batch is None or most < MIN_SAMPLES:
        where = ("" if baseline is None else " in its baseline") + (" for its largest group" if schema.by else "")
        raise AmissError(f"{source.name} has {counted(most, schema.noun)}{where}; a scan needs at least {MIN_SAMPLES}")
    untrained = untrained.replace(schema=schema.knowing(batch))
    untrained = untrained.replace(uniqueness=uniqueness.guessed(schema, batch))
    for line in untrained.schema.describe():
        log.info(line)

    has_bad_cell = np.isin(np.arange(len(batch.table)), list(batch.bad_cells))

    def planned(rows: Ints) -> FoldPlan:
        is_readable = ~has_bad_cell[rows]
        if not schema.ordered and is_readable.sum() >= MIN_SAMPLES:  # or a gap would seem as common as they are
            rows = rows[is_readable]
        planner = FoldPlanner(untrained, batch.items[rows], batch.table.positions()[rows], params)
        return planner.unaided() if baseline is None else planner.trusting()

    chosen, groups = {key: each for key, each in batch.groups.items() if len(each.rows) >= MIN_SAMPLES}, []
    found = parallel.each(planned, [each.rows for each in chosen.values()], batch.size, "Scanning")
    plans = dict(zip(chosen, found, strict=True))
    for (key, (name, rows)), plan in zip(chosen.items(), plans.values(), strict=True):
        usual = silence.Cadence.of(batch.rows.seconds[rows]) if schema.ordered and batch.times is not None else None
        usual = silence.of_spans(None, usual, sample.spans[key]) if usual and sample else usual
        if usual is not None and baseline is None:  # its longest pause must not excuse itself
            usual = usual.replace(longest_pause=usual.second_pause)
        groups.append(GroupModel(name, len(rows), plan.typical.method, plan.typical, usual))
    count = sum(sample.counts.values()) if sample else sum(len(rows) for _, rows in batch.groups.values())
    history = f"{source.name} itself" if baseline is None else f"the first {count:,} rows of {source.name}"
    baselines = pooling.with_pool(untrained.replace(groups=tuple(groups), history=(history,)), batch, plans)
    return FoldChecker(baselines, params, plans)


def _trusted(batch: Batch, is_trusted: Callable[[Batch], Bools] | None) -> Batch:
    if is_trusted is None:
        return batch
    trusted = is_trusted(batch)
    return batch.with_rows({key: rows[trusted[rows]] for key, (_, rows) in batch.groups.items() if trusted[rows].any()})


def _start_of(source: Source, schema: Schema, baseline: int | str | timedelta) -> Callable[[Batch], Bools]:
    """A test of which rows lie in the input's first rows in time, or in its first duration."""
    is_count = isinstance(baseline, int | np.integer) or re.fullmatch(r"\d+", str(baseline))
    if not is_count and schema.time is None:
        raise AmissError(f"{source.name} has no time column, so the baseline must be a number of rows")
    count, earliest, latest = max(0, int(str(baseline))) if is_count else 0, np.empty(0, complex), -np.inf
    for batch in map(schema.apply, source.chunks()):
        earliest = np.sort(np.r_[earliest, _order_of(batch)])[: count + 1]
        latest = max(latest, _order_of(batch).real.max())
    end = earliest[-1] if is_count else complex(earliest[0].real + seconds_in(baseline), -1)
    if len(earliest) <= count or end.real > latest:
        raise AmissError(f"a baseline of {baseline} is all of {source.name}; make it shorter, or leave it out")
    return lambda batch: _order_of(batch) < end


def _order_of(batch: Batch) -> np.ndarray:
    """Each row's time and position as one complex number, since those sort by the first and then by the second."""
    return np.asarray((0 if batch.times is None else batch.times.seconds) + 1j * batch.table.positions())
