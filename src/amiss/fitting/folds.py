"""For a scan of one group: which detector judges each item, so that none judges an item that it learnt."""

from collections.abc import Iterator, Sequence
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
SETTLED_SHARE = 0.001  # of the items. A round that changes no more of them is the last.
MAX_STRETCHES = 8  # long failures that are tried, since each takes a fit of its own
SHORT_PAUSE = 0.05  # of the input. Shifted stretches that lie closer together are one failure.
HABIT_ROOM = 4.0  # times the `outlier_cutoff`, for a row within all its forecasts: a count's long tail is no fault


class FoldPlan(NamedTuple):
    """One group's detectors, and which of them judges each position of the input."""

    detectors: list[Detector[Items]]
    positions: Ints  # in the input, rising, of the items that the plan was made from
    choices: Ints  # the detector of each of those items
    others: int | None = None  # the detector of any other item; with None, that of the planned item before it

    @property
    def typical(self) -> Detector[Items]:
        """The detector that stands for them all, in the scan's model."""
        return self.detectors[self.others or 0]

    def choices_for(self, positions: Ints) -> Ints:
        """Return the number of the detector for the item at each of these positions."""
        places = np.maximum(np.searchsorted(self.positions, positions, "right") - 1, 0)
        if self.others is None:
            return self.choices[places]
        is_planned = self.positions[places] == positions
        return np.where(is_planned, self.choices[places], self.others)

    def expected_ranges(self, items: Items, positions: Ints) -> Floats | None:
        """Do as `StreamDetector.expected_ranges`, with each item's own detector."""
        pieces = []
        for choice, rows in _runs_of_choice(np.arange(len(items)), self.choices_for(positions)):
            detector = cast(StreamDetector[Items], self.detectors[choice])
            ranges = detector.expected_ranges(items[rows])
            if ranges is None:
                return None
            pieces.append(ranges)
        return np.concatenate(pieces)


class FoldScorer:
    """Gives each item to its detector. A stream's detectors share its incidents, which cross the edges of folds."""

    def __init__(self, plan: FoldPlan, params: CheckParams, track: Track | None) -> None:
        self._plan = plan
        self._params = params
        self._track = track
        self._scorers: dict[int, GroupScorer] = {}  # by the detector's number
        self._last_scorer: GroupScorer | None = None
        self._last_window: Items | None = None  # of the previous call's items

    def __call__(self, items: Items, positions: Sequence[int] | Ints) -> Findings:
        choices = self._plan.choices_for(np.asarray(positions))
        # A stream must keep its order. Independent items are gathered, so that each detector is called once.
        order = np.arange(len(items)) if self._track else np.argsort(choices, kind="stable")
        findings = Findings.blank(len(items))
        for choice, rows in _runs_of_choice(order, choices):
            if choice not in self._scorers:
                self._scorers[choice] = self._start_scorer(self._plan.detectors[choice], items, rows[0])
            self._last_scorer = self._scorers[choice]
            findings.fill(rows, self._last_scorer(items[rows], rows))
        stream_params = self._plan.typical.stream_params
        if stream_params:
            self._last_window = items[order[-stream_params.window :]]
        return findings

    def is_open(self, slot: int) -> bool:
        return self._last_scorer is not None and self._last_scorer.is_open(slot)

    def _start_scorer(self, detector: Detector[Items], items: Items, first: int) -> GroupScorer:
        """Make the scorer of a detector that takes over at the `first` of these items."""
        if self._track is None:
            return Scorer(detector, self._params)
        assert isinstance(detector, StreamDetector)
        track = Track.start(detector).replace(incidents=self._track.incidents)
        if self._last_window is not None:
            _lead_in(detector, self._last_window, len(self._last_window), track.detector)
        _lead_in(detector, items, first, track.detector)
        return make_scorer(detector, self._params, track)


@dataclass
class FoldPlanner:
    """Makes one group's `FoldPlan`. Each mask in here has one entry for each of the `items`."""

    untrained: Baselines
    items: Items  # one group's, oldest first in a stream
    positions: Ints
    params: CheckParams

    def __post_init__(self) -> None:
        self.is_habit = np.zeros(len(self.items), bool)  # within its forecasts, when it was last held out

    def trusting(self) -> FoldPlan:
        """Plan for items that are known to be normal.

        Each fold is judged by a model of the other folds, and any other item of the input by a model of them all.
        """
        fold = self._folds()
        detectors, scores = cross_fit(fold, self._fit, self._scores)
        detectors = _calibrated_together(detectors, scores[_are_usual(detectors, fold, scores)])
        return self._plan([*detectors, self.untrained.fitted(self.items)], fold, others=len(detectors))

    def unaided(self) -> FoldPlan:
        """Plan for items among which there may be anomalies.

        Each fold is judged by a model of the other folds. The items that pass its `outlier_cutoff` are left out of
        training, and all is done again, until those stay the same.
        """
        fold = self._folds()
        count = len(self.items)
        is_stream = self.untrained.schema.ordered
        can_shift = is_stream and not issubclass(self.untrained.detector_class, SelfScoring)
        failures = self._long_failures() if can_shift else []
        is_failure = np.zeros(count, bool)
        for stretch, _ in failures:
            is_failure |= stretch
        suspects = self.untrained.detector_class.suspects(self.items)
        is_outlier = is_failure | suspects.doubted | suspects.dirt

        def fit_without_outliers(training: Bools) -> Detector[Items]:
            clean = training & ~is_outlier
            is_enough = np.count_nonzero(clean) >= MIN_SAMPLES / 2
            return self._fit(clean if is_enough else training)

        for _ in range(MAX_ROUNDS):
            detectors, scores = cross_fit(fold, fit_without_outliers, partial(self._scores, skipped=is_failure))
            is_usual_habit = self.is_habit & _are_usual(detectors, fold, scores / HABIT_ROOM)
            is_usual = _are_usual(detectors, fold, scores) | is_usual_habit
            is_unusual = ~is_usual & ~np.isnan(scores)
            if is_stream:
                is_unusual |= _confirmed(suspects.doubted, is_unusual)
            was_outlier = is_outlier
            is_outlier = is_failure | suspects.dirt | is_unusual
            if np.count_nonzero(is_outlier != was_outlier) <= SETTLED_SHARE * count:
                break

        detectors = _calibrated_together(detectors, scores[is_usual])
        for stretch, detector in failures:
            fold[stretch] = len(detectors)
            detectors.append(detector)
        return self._plan(detectors, fold)

    def _long_failures(self) -> list[tuple[Bools, Detector[Items]]]:
        """Find long anomalies, each with a detector that has not seen it, so that none leaks into the training folds.

        A model of the first third proposes stretches that have shifted. One stands if it has also shifted
        beside all the other rows: a second weekend, say, clears the first.
        """
        count = len(self.items)
        third = max(MIN_SAMPLES, count // 3)
        if count < third + policy.PATIENCE:
            return []
        is_early = np.arange(count) < third
        proposer = self._fit(is_early)
        is_shifted = np.r_[np.zeros(third, bool), self._shifted(proposer, ~is_early)]
        window = proposer.stream_params.window if proposer.stream_params else 1
        lead_up = 2 * policy.patience_for(window)  # a failure began well before it was marked as shifted

        failures = []
        is_healthy = np.ones(count, bool)
        for stretch in _stretches(is_shifted, third, lead_up):
            detector = self._fit(is_healthy & ~stretch)
            if self._shifted(detector, stretch).any():
                failures.append((stretch, detector))
                is_healthy &= ~stretch
        return failures

    def _folds(self) -> Ints:
        """Return the number of each item's fold."""
        schema = self.untrained.schema
        return folds(len(self.items), schema.ordered, originals=schema.kind.originals(self.items))

    def _fit(self, training: Bools) -> Detector[Items]:
        return self.untrained.fitted(self.items[np.flatnonzero(training)])

    def _scores(self, detector: Detector[Items], held_out: Bools, skipped: Bools | bool = False) -> Floats:
        """Return the scores of the items that are held out, with NaN for the skipped, and note which are habits."""
        scores = np.full(len(held_out), np.nan)
        rows = np.flatnonzero(held_out & ~np.asarray(skipped))
        score = detector.score
        if isinstance(detector, StreamDetector):
            state = detector.start()
            if len(rows):
                _lead_in(detector, self.items, rows[0], state)
            score = partial(detector.step, state=state, learn=False)
        for piece in slices(rows):
            scored = score(self.items[piece])
            scores[piece] = scored.scores
            if scored.evidence is not None:
                self.is_habit[piece] = (scored.evidence["status"] < OFF).all(axis=1)
        return scores[held_out]

    def _shifted(self, detector: Detector[Items], held_out: Bools) -> Bools:
        """Follow the rows that are held out as a stream, and return which of them are shifted."""
        assert isinstance(detector, StreamDetector)
        rows = np.flatnonzero(held_out)
        track = Track.start(detector)
        _lead_in(detector, self.items, rows[0], track.detector)
        scorer = Scorer(detector, self.params, track)
        return np.concatenate([scorer(self.items[piece]).rows["is_shifted"] for piece in slices(rows)])

    def _plan(self, detectors: list[Detector[Items]], choices: Ints, others: int | None = None) -> FoldPlan:
        order = np.argsort(self.positions)
        return FoldPlan(detectors, self.positions[order], choices[order], others)


def _runs_of_choice(order: Ints, choices: Ints) -> Iterator[tuple[int, Ints]]:
    """Cut the rows, taken in this order, wherever their detector changes. Yields each run's detector and rows."""
    changes = np.flatnonzero(np.diff(choices[order])) + 1
    for rows in np.split(order, changes):
        yield int(choices[rows[0]]), rows


def _lead_in(detector: StreamDetector[Items], items: Items, start: int, state: State) -> None:
    """Fill a detector's window with the items before `start`, or a fold's first items would go unjudged."""
    window = detector.stream_params.window if detector.stream_params else 1
    if window > 1 and start:
        detector.step(items[np.arange(max(0, start - window), start)], state, learn=False)


def _are_usual(detectors: list[Detector[Items]], fold: Ints, scores: Floats) -> Bools:
    """Return which scores are within the `outlier_cutoff` of their fold's detector."""
    cutoffs = np.array([detector.outlier_cutoff for detector in detectors])
    return np.asarray(scores <= cutoffs[fold])


def _confirmed(is_doubted: Bools, is_unusual: Bools) -> Bools:
    """Mark the doubted stretches of a stream that hold an unusual item. Learning part of one would hide its twin."""
    is_confirmed = np.zeros(len(is_doubted), bool)
    for start, stop in runs(is_doubted):
        is_confirmed[start:stop] = is_unusual[start:stop].any()
    return is_confirmed


def _calibrated_together(detectors: list[Detector[Items]], usual_scores: Floats) -> list[Detector[Items]]:
    """Calibrate a stream on all the folds together: a detector's own folds, of a fold, lie too far apart."""
    first = detectors[0]
    if not first.stream_params or isinstance(first, SelfScoring) or len(usual_scores) < MIN_SAMPLES:
        return detectors
    if first.stream_params.smooth:
        usual_scores = smoothed(usual_scores)
    calibration = Conformal.of(usual_scores, slack=cast(Conformal, first.calibration).slack)
    return [detector.replace(calibration=calibration) for detector in detectors]


def _stretches(is_shifted: Bools, earliest: int, lead_up: int) -> list[Bools]:
    """Return a mask for each of the longest runs of shifted rows. Runs with a short pause between them are one.

    Each takes in `lead_up` rows before it, but none before the `earliest`.
    """
    spans: list[range] = []
    for start, stop in runs(is_shifted):
        start = max(earliest, start - lead_up)
        if spans and start - spans[-1].stop < SHORT_PAUSE * len(is_shifted):
            start = spans.pop().start
        spans.append(range(start, stop))
    longest = sorted(spans, key=len, reverse=True)[:MAX_STRETCHES]
    rows = np.arange(len(is_shifted))
    return [(span.start <= rows) & (rows < span.stop) for span in longest]
