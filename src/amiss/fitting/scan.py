"""Find what is amiss in one input that has no separate normal data. No item is judged by a model that saw it.

Detectors are planned on the input, or on a sample of a large one. The one engine then checks every row with them.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Self

import numpy as np
import pandas as pd

from amiss.alerting import silence
from amiss.alerting.calls import Calls
from amiss.core import parallel
from amiss.core.arrays import Ints
from amiss.core.formatting import counted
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
from amiss.fitting.trusted_start import TrustedStart
from amiss.io.source import Source
from amiss.schema import uniqueness
from amiss.schema.batch import Batch, Key
from amiss.schema.calendars import holidays_of
from amiss.schema.columns import ColumnChoices
from amiss.schema.schema import Schema

Start = int | str | timedelta | None
"""A scan's `baseline`: the number of rows or the duration at the input's start that is normal, if any is known."""


class FoldChecker(Checker):
    """The engine's checker, with each item sent to the detector that its group's plan names."""

    def __init__(self, baselines: Baselines, params: CheckParams, plans: dict[Key, FoldPlan]) -> None:
        super().__init__(baselines, params)
        self.no_baseline = f"no baseline; under {counted(MIN_SAMPLES, baselines.schema.noun)} to learn from"
        self._plans = plans

    def scorer(self, key: Key, model: GroupModel, track: Track | None) -> GroupScorer:
        return FoldScorer(self._plans[key], self.scoring_params, track)

    def detector_at(self, key: Key, position: int) -> Detector[Items]:
        plan = self._plans[key]
        (choice,) = plan.choices_for(np.array([position]))
        return plan.detectors[int(choice)]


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
        """Return the data as a source, and the scan to run on it."""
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
        """Read the settings that a scan's result carries. Any other result has none."""
        saved = result.attrs.get("amiss", {}).get("scan")
        if saved is None:
            return None
        fields = json.loads(saved)
        return cls(**fields | {"choices": ColumnChoices(**fields["choices"])})


def _plain(value: Any) -> object:
    """Convert an argument that JSON lacks: a duration, a NumPy number, a collection of names, or a path."""
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}s"
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Iterable):
        return list(value)
    return str(value)


def scanning(
    params: CheckParams, baseline: Start, choices: ColumnChoices, method: str | None, options: Mapping[str, object]
) -> driver.Run:
    """Make the run that scans a source."""

    @contextmanager
    def run(source: Source) -> Iterator[Iterator[Result]]:
        source, schema = survey.inferred(source, choices.given(method, options))
        checker = _plan_scan(source, Baselines(schema, method, dict(options)), params, baseline)
        yield driver.results(checker, source)

    return run


def _plan_scan(source: Source, untrained: Baselines, params: CheckParams, baseline: Start) -> FoldChecker:
    """Fit the detectors of each group's folds, and return the checker that judges the source by them."""
    schema = untrained.schema
    batch, sample = _training_data(source, schema, baseline)
    untrained = untrained.replace(schema=schema.knowing(batch), uniqueness=uniqueness.guess_uniqueness(schema, batch))
    for line in untrained.schema.describe():
        log.info(line)
    has_bad_cell = np.isin(np.arange(len(batch.table)), list(batch.bad_cells))

    def plan_group(rows: Ints) -> FoldPlan:
        is_readable = ~has_bad_cell[rows]
        if not schema.ordered and is_readable.sum() >= MIN_SAMPLES:  # or a gap would seem as common as they are
            rows = rows[is_readable]
        planner = FoldPlanner(untrained, batch.items[rows], batch.table.positions()[rows], params)
        return planner.unaided() if baseline is None else planner.trusting()

    chosen = {key: group for key, group in batch.groups.items() if len(group.rows) >= MIN_SAMPLES}
    planned = parallel.each(plan_group, [group.rows for group in chosen.values()], batch.size, "Scanning")
    plans = dict(zip(chosen, planned, strict=True))

    groups = []
    for key, (name, rows) in chosen.items():
        cadence = _cadence_of(batch, key, sample, is_trusted=baseline is not None) if schema.ordered else None
        detector = plans[key].typical
        groups.append(GroupModel(name, len(rows), detector.method, detector, cadence))
    count = sum(sample.counts.values()) if sample else sum(len(rows) for _, rows in batch.groups.values())
    history = f"{source.name} itself" if baseline is None else f"the first {count:,} rows of {source.name}"
    baselines = untrained.replace(groups=tuple(groups), history=(history,))
    return FoldChecker(pooling.with_pool(baselines, batch, plans), params, plans)


def _training_data(source: Source, schema: Schema, baseline: Start) -> tuple[Batch, Sample | None]:
    """Return the rows to plan on: the `baseline`, or else all. Of a large input they are a sample, also returned."""
    trusted_start = None if baseline is None else TrustedStart.find(source, schema, baseline)
    batches: Iterator[Batch] = (learning.learnable(schema, chunk) for chunk in source.chunks())
    if trusted_start is not None:
        batches = map(trusted_start.part_of, batches)
    sample = None
    if source.partitions:
        samples = (Sample.of(chunk, schema.ordered) for chunk in ticking(batches, "Sampling chunk"))
        sample = passes.merged(samples, Sample.merged)
    batch = learning.learnable(schema, sample.table) if sample else next(batches, None)

    largest = max((len(rows) for _, rows in batch.groups.values()), default=0) if batch else 0
    if batch is None or largest < MIN_SAMPLES:
        has = counted(largest, schema.noun)
        if baseline is not None:
            has += " in its baseline"
        if schema.by:
            has += " for its largest group"
        raise AmissError(f"{source.name} has {has}; a scan needs at least {MIN_SAMPLES}")
    return batch, sample


def _cadence_of(batch: Batch, key: Key, sample: Sample | None, is_trusted: bool) -> silence.Cadence | None:
    """Learn how often a stream's group has rows. Returns None if its times do not tell."""
    if batch.times is None:
        return None
    cadence = silence.Cadence.of(batch.rows.seconds[batch.groups[key].rows])
    if cadence and sample:
        cadence = silence.of_spans(None, cadence, sample.spans[key])
    if cadence is not None and not is_trusted:  # its longest pause must not excuse itself
        cadence = cadence.replace(longest_pause=cadence.second_pause)
    return cadence
