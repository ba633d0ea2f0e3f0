"""For a scan of one group: which detector judges each item, so that none judges an item that it learnt."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from amiss.alerting import policy
from amiss.core.arrays import Bools, Floats, Ints, runs
from amiss.core.calibration.conformal import Conformal, folds
from amiss.core.calibration.crossfit import cross_fit
from amiss.detector import MIN_SAMPLES, Detector, Items, State, StreamDetector
from amiss.engine.baselines import Baselines
from amiss.engine.checker import slices
from amiss.engine.findings import Findings
from amiss.engine.follower import smoothed
from amiss.engine.params import CheckParams
from amiss.engine.scorer import GroupScorer, Scorer, SelfScoring, Track, make_scorer
from amiss.series.evidence import OFF

MAX_ROUNDS = 3  # of finding outliers and fitting without them
MAX_STRETCHES = 8
HABIT_ROOM = 4.0  # times the `outlier_cutoff`, for a row within all its forecasts: a count's long tail is no fault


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

    def expected_ranges(self, items: Items, positions: Ints) -> Floats | None:
        """As `StreamDetector.expected_ranges`, each by its own detector."""
        choices = self.choices_for(positions)
        found = []
        for rows in np.split(np.arange(len(items)), np.flatnonzero(np.diff(choices)) + 1):
            detector = cast(StreamDetector[Items], self.detectors[choices[rows[0]]])
            ranges = detector.expected_ranges(items[rows])
            if ranges is None:
                return None
            found.append(ranges)
        return np.concatenate(found)


class FoldScorer:
    """Gives each item to its detector. A stream's detectors share its incidents, which cross the edges of folds."""

    def __init__(self, plan: FoldPlan, params: CheckParams, track: Track | None) -> None:
        self._plan, self._params, self._track = plan, params, track
        self._scorers, self._earlier = dict[int, GroupScorer](), list[Items]()
        self._last: GroupScorer | None = None

    def __call__(self, items: Items, positions: Sequence[int] | Ints) -> Findings:
        choices = self._plan.choices_for(np.asarray(positions))
        findings, order = Findings.blank(len(items)), np.arange(len(items))
        order = order if self._track else np.argsort(choices, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(choices[order])) + 1):
            if (choice := int(choices[rows[0]])) not in self._scorers:
                self._scorers[choice] = self._begin(self._plan.detectors[choice], items, rows[0])
            self._last = scorer = self._scorers[choice]
            findings.fill(rows, scorer(items[rows], rows))
        if stream_params := self._plan.typical.stream_params:
            self._earlier = [items[order[-stream_params.window :]]]
        return findings

    def is_open(self, slot: int) -> bool:
        return self._last is not None and self._last.is_open(slot)

    def _begin(self, detector: Detector[Items], items: Items, first: int) -> GroupScorer:
        if self._track is None:
            return Scorer(detector, self._params)
        assert isinstance(detector, StreamDetector)
        track = Track.start(detector).replace(incidents=self._track.incidents)
        for before, stop in [*((each, len(each)) for each in self._earlier), (items, first)]:
            _lead_in(detector, before, stop, track.detector)
        return make_scorer(detector, self._params, track)


@dataclass
class FoldPlanner:
    """Each mask in here has one entry for each of the `items`."""

    untrained: Baselines
    items: Items  # one group's, oldest first in a stream
    positions: Ints
    params: CheckParams

    def __post_init__(self) -> None:
        self.is_habit = np.zeros(len(self.items), bool)  # within its forecasts, when it was last held out

    def trusting(self) -> FoldPlan:
        """These items are normal. Models of each other judge them, and a model of them all judges any other."""
        detectors, scores = cross_fit(fold := self._folds(), self._fit, self._scores)
        detectors = _pooled(detectors, scores[_are_usual(detectors, fold, scores)])
        return self._plan([*detectors, self.untrained.fitted(self.items)], fold, others=len(detectors))

    def unaided(self) -> FoldPlan:
        """A model of the other folds judges each fold. It learns without the items past its `outlier_cutoff`."""
        fold, count = self._folds(), len(self.items)
        can_shift = self.untrained.schema.ordered and not issubclass(self.untrained.detector_class, SelfScoring)
        failures = self._long_failures() if can_shift else []
        is_failure = np.logical_or.reduce([np.zeros(count, bool), *(mask for mask, _ in failures)])
        suspects = self.untrained.detector_class.suspects(self.items)
        outliers = is_failure | suspects.doubted | suspects.dirt

        def fit(training: Bools) -> Detector[Items]:
            is_enough = np.count_nonzero(training & ~outliers) >= MIN_SAMPLES / 2
            return self._fit(training & ~outliers if is_enough else training)

        for _ in range(MAX_ROUNDS):
            detectors, scores = cross_fit(fold, fit, lambda fitted, held: self._scores(fitted, held, is_failure))
            usual = _are_usual(detectors, fold, scores) | (
                self.is_habit & _are_usual(detectors, fold, scores / HABIT_ROOM)
            )
            is_unusual = ~usual & ~np.isnan(scores)
            if self.untrained.schema.ordered:
                is_unusual |= _confirmed(suspects.doubted, is_unusual)
            outliers, before = is_failure | suspects.dirt | is_unusual, outliers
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
        if count < third + policy.PATIENCE:
            return []
        first = self._fit(is_early := np.arange(count) < third)
        lead = 2 * policy.patience_for(first.stream_params.window if first.stream_params else 1)
        others = np.ones(count, bool)
        for stretch in _stretches(np.r_[np.zeros(third, bool), self._shifted(first, ~is_early)], third, lead):
            detector = self._fit(others & ~stretch)
            if self._shifted(detector, stretch).any():
                found.append((stretch, detector))
                others &= ~stretch
        return found

    def _folds(self) -> Ints:
        schema = self.untrained.schema
        return folds(len(self.items), schema.ordered, originals=schema.kind.originals(self.items))

    def _fit(self, training: Bools) -> Detector[Items]:
        return self.untrained.fitted(self.items[np.flatnonzero(training)])

    def _scores(self, detector: Detector[Items], held_out: Bools, skipped: Bools | bool = False) -> Floats:
        """Of the items held out; NaN for those that are skipped."""
        scores, rows = np.full(len(held_out), np.nan), np.flatnonzero(held_out & ~np.asarray(skipped))
        score = detector.score
        if isinstance(detector, StreamDetector):
            state = _lead_in(detector, self.items, rows[0] if len(rows) else 0, detector.start())
            score = partial(detector.step, state=state, learn=False)
        for some in slices(rows):
            scores[some] = (scored := score(self.items[some])).scores
            if scored.evidence is not None:
                self.is_habit[some] = (scored.evidence["status"] < OFF).all(axis=1)
        return scores[held_out]

    def _shifted(self, detector: Detector[Items], held_out: Bools) -> Bools:
        assert isinstance(detector, StreamDetector)
        rows, track = np.flatnonzero(held_out), Track.start(detector)
        _lead_in(detector, self.items, rows[0], track.detector)
        scorer = Scorer(detector, self.params, track)
        return np.concatenate([scorer(self.items[some]).rows["is_shifted"] for some in slices(rows)])

    def _plan(self, detectors: list[Detector[Items]], choices: Ints, others: int | None = None) -> FoldPlan:
        order = np.argsort(self.positions)
        return FoldPlan(detectors, self.positions[order], choices[order], others)


def _lead_in(detector: StreamDetector[Items], items: Items, start: int, state: State) -> State:
    """Fill a detector's window with the items before `start`, or a fold's first items would go unjudged."""
    if (stream_params := detector.stream_params) and stream_params.window > 1 and start:
        detector.step(items[np.arange(max(0, start - stream_params.window), start)], state, learn=False)
    return state


def _are_usual(detectors: list[Detector[Items]], fold: Ints, scores: Floats) -> Bools:
    return np.asarray(scores <= np.array([detector.outlier_cutoff for detector in detectors])[fold])


def _confirmed(is_doubted: Bools, is_unusual: Bools) -> Bools:
    """The doubted stretches of a stream that hold an unusual item. Learning a part of one would hide its twin."""
    is_confirmed = np.zeros(len(is_doubted), bool)
    for start, stop in runs(is_doubted):
        is_confirmed[start:stop] = is_unusual[start:stop].any()
    return is_confirmed


def _pooled(detectors: list[Detector[Items]], usual: Floats) -> list[Detector[Items]]:
    """Calibrate a stream on all the folds together: a detector's own folds, of a fold, lie too far apart."""
    if (
        not (stream_params := detectors[0].stream_params)
        or isinstance(detectors[0], SelfScoring)
        or len(usual) < MIN_SAMPLES
    ):
        return detectors
    slack = cast(Conformal, detectors[0].calibration).slack
    calibration = Conformal.of(smoothed(usual) if stream_params.smooth else usual, slack=slack)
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
