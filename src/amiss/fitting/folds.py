"""For a scan of one group: which detector judges each item, so that none judges an item that it learnt."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from amiss._utils.arrays import Bools, Floats, Ints, runs
from amiss.base import MIN_SAMPLES, Detector, Items
from amiss.calibration.conformal import Conformal, folds
from amiss.calibration.crossfit import cross_fit
from amiss.engine.baselines import Baselines
from amiss.engine.checker import slices
from amiss.engine.group import CheckParams
from amiss.engine.scorer import Findings, Scorer
from amiss.items.rows import Rows
from amiss.streaming import incidents, threshold
from amiss.streaming.threshold import FINDINGS, IS_SHIFTED, MARK, P_VALUE

MAX_ROUNDS = 3  # of finding outliers and fitting without them
MAX_STRETCHES = 8


class FoldPlan(NamedTuple):
    detectors: list[Detector[Items]]
    positions: Ints  # in the input, rising, of the items that the plan was made from
    choices: Ints  # the detector of each. Any other item goes with the one before it,
    others: int | None = None  # or else to this detector

    @property
    def typical(self) -> Detector[Items]:
        return self.detectors[self.others or 0]

    def choices_for(self, positions: Ints) -> Ints:
        places = np.maximum(np.searchsorted(self.positions, positions, "right") - 1, 0)
        is_planned = self.positions[places] == positions
        return self.choices[places] if self.others is None else np.where(is_planned, self.choices[places], self.others)


class FoldScorer:
    """Gives each item to its detector, and marks a stream's incidents across the edges of the folds."""

    def __init__(self, plan: FoldPlan, params: CheckParams) -> None:
        self._plan, self._params, self._scorers = plan, params, dict[int, Scorer]()
        self._incidents, self._earlier = incidents.start(), list[Items]()

    def __call__(self, items: Items, positions: Sequence[int] | Ints) -> Findings:
        choices = self._plan.choices_for(np.asarray(positions))
        findings = Findings(np.zeros((len(items), FINDINGS)), {})
        for choice in np.unique(choices).tolist():
            rows = np.flatnonzero(choices == choice)
            if choice not in self._scorers:
                scorer = Scorer(self._plan.detectors[choice], self._params.rate, self._params.frozen)
                if scorer.track is not None:
                    for before, stop in [*((each, len(each)) for each in self._earlier), (items, rows[0])]:
                        _lead_in(scorer.detector, before, stop, scorer.track.detector)
                self._scorers[choice] = scorer
            findings.fill(rows, self._scorers[choice](items[rows]))
        if stream_params := self._plan.typical.stream_params:
            numbers, self._earlier = findings.numbers, [items[np.arange(len(items))[-stream_params.window :]]]
            alarms, shifted = numbers[:, P_VALUE] <= self._params.rate, numbers[:, IS_SHIFTED] == 1
            numbers[:, MARK] = incidents.marks(alarms, shifted, stream_params.window, self._incidents)
        return findings

    def is_open(self) -> bool:
        return bool(self._incidents[incidents.OPEN])


@dataclass(frozen=True)
class FoldPlanner:
    """Each mask in here has one entry for each of the `items`."""

    untrained: Baselines
    items: Items  # one group's, oldest first in a stream
    positions: Ints
    params: CheckParams

    def trusting(self) -> FoldPlan:
        """These items are normal. Models of each other judge them, and a model of them all judges any other."""
        detectors, scores = cross_fit(fold := self._folds(), self._fit, self._scores)
        detectors = _pooled(detectors, scores[_are_usual(detectors, fold, scores)])
        return self._plan([*detectors, self.untrained.fitted(self.items)], fold, others=len(detectors))

    def unaided(self) -> FoldPlan:
        """A model of the other folds judges each fold. It learns without the items past its `outlier_cutoff`."""
        fold, count = self._folds(), len(self.items)
        failures = self._long_failures() if self.untrained.schema.ordered else []
        is_failure = np.logical_or.reduce([np.zeros(count, bool), *(mask for mask, _ in failures)])
        outliers = is_failure | self.untrained.detector_class.suspects(self.items)

        def fit(training: Bools) -> Detector[Items]:
            is_enough = np.count_nonzero(training & ~outliers) >= MIN_SAMPLES / 2
            return self._fit(training & ~outliers if is_enough else training)

        for _ in range(MAX_ROUNDS):
            detectors, scores = cross_fit(fold, fit, lambda fitted, held: self._scores(fitted, held, is_failure))
            usual = _are_usual(detectors, fold, scores)
            outliers, before = is_failure | (~usual & ~np.isnan(scores)), outliers
            if np.count_nonzero(outliers != before) <= count / 1000:
                break
        detectors = _pooled(detectors, scores[usual])
        for mask, detector in failures:
            fold[mask] = len(detectors)
            detectors.append(detector)
        return self._plan(detectors, fold)

    def _long_failures(self) -> list[tuple[Bools, Detector[Items]]]:
        """Hold a long anomaly out whole, so that it does not leak into the training folds.

        A model of the first third proposes stretches that have shifted. One stands if it has also shifted
        beside all the other rows: a second weekend, say, clears the first.
        """
        count, found = len(self.items), []
        third = max(MIN_SAMPLES, count // 3)
        if count < third + threshold.PATIENCE:
            return []
        first = self._fit(is_early := np.arange(count) < third)
        lead = 2 * threshold.patience_for(first.stream_params.window if first.stream_params else 1)
        others = np.ones(count, bool)
        for stretch in _stretches(np.r_[np.zeros(third, bool), self._shifted(first, ~is_early)], third, lead):
            detector = self._fit(others & ~stretch)
            if self._shifted(detector, stretch).any() and not self._may_be_daily(stretch):
                found.append((stretch, detector))
                others &= ~stretch
        return found

    def _may_be_daily(self, stretch: Bools) -> bool:
        """Whether a stretch built up slowly, in a file too short for a second day to clear it."""
        hours = np.ptp(cast(Rows, self.items).clock) / 3600
        if not 2 < hours < 48:
            return False
        scores = np.nan_to_num(self._scores(self._fit(~stretch), stretch))
        levels = np.median(sliding_window_view(scores, 5), axis=1)
        half = np.ptp(levels) / 2
        is_sudden = np.abs(levels[5:] - levels[:-5]).max() > half
        stays = hours > 23 and levels[-1] > levels.min() + half  # a whole day would come full circle
        return not (is_sudden or stays)

    def _folds(self) -> Ints:
        schema = self.untrained.schema
        return folds(len(self.items), schema.ordered, originals=schema.kind.originals(self.items))

    def _fit(self, training: Bools) -> Detector[Items]:
        return self.untrained.fitted(self.items[np.flatnonzero(training)])

    def _scores(self, detector: Detector[Items], held_out: Bools, skipped: Bools | bool = False) -> Floats:
        """Of the items held out; NaN for those that are skipped."""
        scores, rows = np.full(len(held_out), np.nan), np.flatnonzero(held_out & ~np.asarray(skipped))
        memory = _lead_in(detector, self.items, rows[0] if len(rows) else 0, detector.start())
        for some in slices(rows):
            scores[some] = detector.score(self.items[some], memory).scores
        return scores[held_out]

    def _shifted(self, detector: Detector[Items], held_out: Bools) -> Bools:
        scorer, rows = Scorer(detector, self.params.rate, self.params.frozen), np.flatnonzero(held_out)
        assert scorer.track is not None
        _lead_in(detector, self.items, rows[0], scorer.track.detector)
        return np.concatenate([scorer(self.items[some]).numbers[:, IS_SHIFTED] == 1 for some in slices(rows)])

    def _plan(self, detectors: list[Detector[Items]], choices: Ints, others: int | None = None) -> FoldPlan:
        order = np.argsort(self.positions)
        return FoldPlan(detectors, self.positions[order], choices[order], others)


def _lead_in(detector: Detector[Items], items: Items, start: int, memory: Floats) -> Floats:
    """Fill a detector's window with the items before `start`, or a fold's first items would go unjudged."""
    if (stream_params := detector.stream_params) and stream_params.window > 1 and start:
        detector.score(items[np.arange(max(0, start - stream_params.window), start)], memory)
    return memory


def _are_usual(detectors: list[Detector[Items]], fold: Ints, scores: Floats) -> Bools:
    return np.asarray(scores <= np.array([detector.outlier_cutoff for detector in detectors])[fold])


def _pooled(detectors: list[Detector[Items]], usual: Floats) -> list[Detector[Items]]:
    """Calibrate a stream on all the folds together: a detector's own folds, of a fold, lie too far apart."""
    if not (stream_params := detectors[0].stream_params) or len(usual) < MIN_SAMPLES:
        return detectors
    slack = cast(Conformal, detectors[0].calibration).slack
    calibration = Conformal.of(threshold.smoothed(usual) if stream_params.smooth else usual, slack=slack)
    return [detector.replace(calibration=calibration) for detector in detectors]


def _stretches(shifted: Bools, earliest: int, lead: int) -> list[Bools]:
    """The longest runs of shifted rows, each with its lead-up. Runs with a short pause between them are one."""
    joined: list[list[int]] = []
    for start, stop in runs(shifted):
        start = max(earliest, start - lead)
        if joined and start - joined[-1][1] < len(shifted) / 20:
            joined[-1][1] = stop
        else:
            joined.append([start, stop])
    rows, longest = np.arange(len(shifted)), sorted(joined, key=lambda run: run[0] - run[1])[:MAX_STRETCHES]
    return [(start <= rows) & (rows < stop) for start, stop in longest]
