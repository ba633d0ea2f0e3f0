"""Find what is amiss in one input that has no separate normal data. No item is judged by a model that saw it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from amiss._utils.arrays import Bools, Floats, Ints, runs
from amiss._utils.formatting import counted, seconds_in
from amiss._utils.progress import steps
from amiss.base import MIN_SAMPLES, Detector
from amiss.calibration import Conformal, folds
from amiss.calibration.conformal import originals_of
from amiss.engine import checker
from amiss.engine.baselines import Baselines, GroupModel
from amiss.engine.cadence import Cadence
from amiss.engine.result import Checked, Sheet
from amiss.engine.scorer import Scorer, check_rate
from amiss.engine.state import State
from amiss.errors import AmissError, log
from amiss.fitting import fit
from amiss.items.rows import Rows
from amiss.schema.batch import Batch, data_of
from amiss.streaming import incidents, threshold

Start = int | str | timedelta | None

MAX_ROUNDS = 3
MAX_STRETCHES = 8
BURST_SHARE = 0.25  # of a file, at most


def scan(
    data: Any, rate: float = 0.01, *, baseline: Start = None, frozen: bool = False, **choices: Any
) -> pd.DataFrame:
    """Say which items of one input are amiss beside the others. The result is like `Model.check`'s.

    Args:
        data: Anything that `fit` takes. A label column is not looked at.
        rate: The share of normal items that may alarm.
        baseline: Trust the start of the input as normal: a number of rows, or a duration such as "2h".
        frozen: Adapt nothing while following a stream.
        choices: The keywords of `fit`.
    """
    return scanned(data, rate, baseline, frozen, choices).result()


def scanned(source: Any, rate: float, baseline: Start, frozen: bool, given: dict[str, Any]) -> Checked:
    table, untrained = fit.prepare(source, *fit.sorted_out(given))
    data = data_of(table, untrained.schema)
    untrained = untrained.knowing(data)
    for line in untrained.schema.describe():
        log.info(line)

    trusted = np.ones(len(table), dtype=bool) if baseline is None else _start_of(data, baseline)
    sheet, groups = Sheet(data), []
    for name, rows in steps(list(data.groups.values()), "Scanning"):
        if trusted[rows].sum() < MIN_SAMPLES:
            reason = f"no baseline; under {counted(MIN_SAMPLES, untrained.schema.noun)} to learn from"
            sheet.refuse(rows, "".join(untrained.schema.by[:1]), reason)
            continue
        scanner = Scanner(untrained, data, sheet, check_rate(rate), frozen, rows)
        detector = scanner.alone(rows) if baseline is None else scanner.after(rows[trusted[rows]], rows[~trusted[rows]])
        is_timed = untrained.schema.ordered and data.times is not None
        cadence = Cadence.of(data.items.seconds[rows[trusted[rows]]]) if is_timed else None
        if cadence is not None and baseline is None:  # its longest pause must not excuse itself
            cadence = cadence.replace(longest_pause=cadence.second_pause)
        groups.append(GroupModel(name, int(trusted[rows].sum()), detector.method, detector, cadence))
    if not groups:
        most = max(int(trusted[rows].sum()) for _, rows in data.groups.values()) if data.groups else 0
        where = ("" if baseline is None else " in its baseline") + " for its largest group" * bool(untrained.schema.by)
        raise AmissError(
            f"{table.name} has {counted(most, untrained.schema.noun)}{where}; a scan needs at least {MIN_SAMPLES}"
        )
    checker.number_incidents(sheet, data, State())
    history = f"{table.name} itself" if baseline is None else f"the first {trusted.sum():,} rows of {table.name}"
    return Checked(sheet, data, untrained.holding(groups, history), rate)


class Trial(NamedTuple):
    """A fold, as a detector of the other folds sees it."""

    detector: Detector[Any]
    rows: Ints
    scores: Floats
    far: Bools


@dataclass(frozen=True)
class Scanner:
    """Fills in the sheet for one group. Each way returns a detector that is typical of those it used."""

    baselines: Baselines
    data: Batch
    sheet: Sheet
    rate: float
    frozen: bool
    rows: Ints  # the group's

    def after(self, trusted: Ints, rest: Ints) -> Detector[Any]:
        """Judge the rest by a model of the trusted rows, and those by models of each other."""
        self._judge_trials(
            [self._try(self._fit(trusted[~held]), trusted[held]) for held in self._folds(trusted)], trusted
        )
        self._judge(detector := self._fit(trusted), rest)
        return self._with_incidents(np.r_[trusted, rest], detector)

    def alone(self, rows: Ints) -> Detector[Any]:
        """Judge each fold by a model of the others, which learn without the items that are plainly amiss."""
        judged = self._judge_long_failures(rows) if self.baselines.schema.ordered else np.zeros(len(rows), dtype=bool)
        aside = judged | self.baselines.detector_class.suspects(self.data.items[rows])
        for _ in range(MAX_ROUNDS):
            found, trials = judged.copy(), []
            for held in self._folds(rows):
                learnt = ~held & ~aside if np.count_nonzero(~held & ~aside) >= MIN_SAMPLES / 2 else ~held
                trials.append(self._try(self._fit(rows[learnt]), rows[held & ~judged]))
                found[held & ~judged] = trials[-1].far
            settled = np.count_nonzero(found != aside) <= len(rows) / 1000
            aside = found
            if settled:
                break
        return self._judge_trials(trials, rows)

    def _judge_long_failures(self, rows: Ints) -> Bools:
        """A failure that spans folds would vouch for itself, so make it a fold of its own.

        A model of the first third proposes stretches that have shifted. One stands if it has also shifted
        beside all the other rows: a second weekend, say, clears the first.
        """
        judged, third = np.zeros(len(rows), dtype=bool), max(MIN_SAMPLES, len(rows) // 3)
        if len(rows) < third + threshold.PATIENCE:
            return judged
        self._judge(first := self._fit(rows[:third]), rows[third:])
        lead = 2 * threshold.patience_for(first.stream_params.window if first.stream_params else 1)
        for stretch in _stretches(np.r_[np.zeros(third, dtype=bool), self.sheet.shifted[rows[third:]]], third, lead):
            others = ~judged
            others[stretch] = False
            self._judge(self._fit(rows[others]), rows[stretch])
            judged[stretch] = self.sheet.shifted[rows[stretch]].any() and not self._may_be_daily(rows, stretch)
        return judged

    def _may_be_daily(self, rows: Ints, stretch: slice) -> bool:
        """Whether a stretch built up slowly, in a file too short for a second day to clear it."""
        hours = np.ptp(self.data.items.clock[rows]) / 3600
        if not 2 < hours < 48:
            return False
        scores = np.nan_to_num(self._try(self._fit(np.delete(rows, stretch)), rows[stretch]).scores)
        levels = np.median(sliding_window_view(scores, 5), axis=1)
        half = np.ptp(levels) / 2
        is_sudden = np.abs(levels[5:] - levels[:-5]).max() > half
        stays = hours > 23 and levels[-1] > levels.min() + half  # a whole day would come full circle
        return not (is_sudden or stays)

    def _folds(self, rows: Ints) -> Iterator[Bools]:
        items, ordered = self.data.items, self.baselines.schema.ordered
        originals = originals_of(items.values[rows], ordered) if isinstance(items, Rows) else None
        if self.baselines.schema.kind == "text":
            originals = _burst_starts(items.texts[rows])
        fold = folds(len(rows), ordered, originals=originals)
        return (fold == k for k in range(5))

    def _fit(self, rows: Ints) -> Detector[Any]:
        return self.baselines.fitted(self.data.items[rows])

    def _try(self, detector: Detector[Any], rows: Ints) -> Trial:
        memory = self._led_in(detector, rows, detector.start())
        pieces = [detector.score(self.data.items[batch], memory).scores for batch in checker.batches(rows)]
        scores = np.concatenate([np.empty(0), *pieces])
        return Trial(detector, rows, scores, scores > detector.outlier_cutoff)

    def _judge_trials(self, trials: list[Trial], rows: Ints) -> Detector[Any]:
        """A stream is calibrated on all the folds together: a detector's own folds, of a fold, lie too far apart."""
        detectors: list[Any] = [trial.detector for trial in trials]
        usual = np.concatenate([trial.scores[~trial.far & ~np.isnan(trial.scores)] for trial in trials])
        if (stream_params := detectors[0].stream_params) and len(usual) >= MIN_SAMPLES:
            calibration = Conformal.of(
                threshold.smoothed(usual) if stream_params.smooth else usual, slack=detectors[0].calibration.slack
            )
            detectors = [detector.replace(calibration=calibration) for detector in detectors]
        for detector, trial in zip(detectors, trials, strict=True):
            self._judge(detector, trial.rows)
        return self._with_incidents(rows, detectors[0])

    def _judge(self, detector: Detector[Any], rows: Ints) -> None:
        judge = Scorer(detector, self.rate, self.frozen)
        if judge.track is not None:
            self._led_in(detector, rows, judge.track.detector)
        for batch in checker.batches(rows):
            self.sheet.fill(batch, judge(self.data.items[batch]))

    def _led_in(self, detector: Detector[Any], rows: Ints, memory: Floats) -> Floats:
        """Fill a detector's window with the rows before a fold, or the fold's start would go unjudged."""
        if (stream_params := detector.stream_params) and stream_params.window > 1 and len(rows):
            first = int(np.argmax(self.rows == rows[0]))
            if first:
                detector.score(self.data.items[self.rows[max(0, first - stream_params.window) : first]], memory)
        return memory

    def _with_incidents(self, rows: Ints, detector: Detector[Any]) -> Detector[Any]:
        """Mark incidents afresh, across the edges of the folds."""
        if stream_params := detector.stream_params:
            sheet = self.sheet
            sheet.marks[rows] = incidents.marks(
                sheet.p_values[rows] <= self.rate, sheet.shifted[rows], stream_params.window, incidents.start()
            )
        return detector


def _burst_starts(texts: Any) -> Ints:
    """For a text in a burst of one message, the place of the first; for any other, its own.

    Held out together, its repeats cannot vouch for each other. A file that is mostly bursts is just sorted.
    """
    from amiss.text.masking import template

    codes, distinct = pd.factorize(texts)
    places = pd.Series(np.arange(len(texts)))
    repeats = places.groupby(pd.factorize(np.array(list(map(template, distinct)), dtype=object))[0][codes])
    first, last, count = (repeats.transform(how) for how in ("min", "max", "size"))
    share = (last - first + 1) / len(texts)
    is_burst = (share <= BURST_SHARE) & (count * share ** (count - 1) < 0.01)  # the chance of lying so close
    return np.asarray(places.mask(is_burst, first) if is_burst.mean() <= BURST_SHARE else places)


def _stretches(shifted: Bools, earliest: int, lead: int) -> list[slice]:
    """The longest runs of shifted rows, each with its lead-up. Runs with a short pause between them are one."""
    joined: list[list[int]] = []
    for start, stop in runs(shifted):
        start = max(earliest, start - lead)
        if joined and start - joined[-1][1] < len(shifted) / 20:
            joined[-1][1] = stop
        else:
            joined.append([start, stop])
    return [slice(*run) for run in sorted(joined, key=lambda run: run[0] - run[1])[:MAX_STRETCHES]]


def _start_of(data: Batch, baseline: int | str | timedelta) -> Bools:
    """The first rows in time, or the first duration."""
    count, when = len(data.table), data.times
    if isinstance(baseline, int | np.integer) or re.fullmatch(r"\d+", str(baseline)):
        order = np.arange(count) if when is None else np.argsort(when.seconds, kind="stable")
        trusted = np.isin(np.arange(count), order[: max(0, int(str(baseline)))])
    elif when is None:
        raise AmissError(f"{data.table.name} has no time column, so the baseline must be a number of rows")
    else:
        trusted = when.seconds < when.seconds.min() + seconds_in(baseline)
    if trusted.all():
        raise AmissError(f"a baseline of {baseline} is all of {data.table.name}; make it shorter, or leave it out")
    return trusted
