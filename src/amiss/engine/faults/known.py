"""The faults that one group's training had marked, and how like them a new item is."""

from typing import Annotated, Self

import numpy as np

from amiss.core.arrays import Floats, Ints, Singles
from amiss.core.calibration.conformal import Conformal, row_hashes
from amiss.core.storage.records import Record, Shape, are_indices
from amiss.detector import MIN_SAMPLES, Calibration
from amiss.drift.testing import some_of
from amiss.engine.faults.features import Features
from amiss.engine.faults.forest import Forest

MIN_FAULTS = 3  # for a forest to be grown
MAX_FAULTS = 2000  # the latest, that a group keeps
MIN_NORMAL = 200  # with fewer, only a vote far beyond all theirs is rare enough for half of the default rate
KEPT_CELLS = 1_000_000  # of the normal items that a group keeps, which makes 4 MB of the model
MIN_KEPT_ITEMS = 2000  # however wide they are, since their votes calibrate the forest
MAX_KEPT_ITEMS = 10_000  # however narrow they are, since they set the time that growing it takes
SUSPICIOUS = 0.1  # the p-value up to which an accepted item is remembered
MAX_ACCEPTED = 100_000  # the latest such items, that are remembered
TAIL_VOTES = 20  # that are given a score, from the highest vote of a normal item up to 1
LEAST_RATE = 1e-12  # a calibration has a finite threshold for the rates from this
GREATEST_RATE = 0.99  # to this


class Likeness(Record):
    """A forest, and for each of its votes the detector's score that is as rare among normal items."""

    features: Features
    forest: Forest
    votes: Annotated[Floats, Shape("votes")]  # rising
    scores: Annotated[Floats, Shape("votes")]
    suspicious: float  # the vote whose p-value is `SUSPICIOUS`

    @classmethod
    def fit(cls, normal: Singles, faults: Singles, categories: range, calibration: Calibration) -> Self | None:
        """Grow a forest, and put its votes on the scale of a detector's `calibration`. None with too few examples."""
        if len(faults) < MIN_FAULTS or len(normal) < MIN_SAMPLES:
            return None
        examples = np.vstack([normal, faults])
        features = Features.fit(examples, faults, categories)
        is_fault = np.arange(len(examples)) >= len(normal)
        forest, held_out_votes = Forest.fit(features.matrix(examples), is_fault)
        of_votes = Conformal.of(held_out_votes[~is_fault])
        if len(normal) < MIN_NORMAL and of_votes.p_values(held_out_votes[is_fault]).min() > 1 / MIN_NORMAL:
            return None
        tail = np.linspace(of_votes.scores[-1], 1, TAIL_VOTES)
        votes = np.unique(np.r_[of_votes.scores, tail])
        rates = of_votes.p_values(votes).clip(LEAST_RATE, GREATEST_RATE)
        scores = [calibration.threshold(rate) for rate in rates.tolist()]
        return cls(features, forest, votes, np.array(scores), of_votes.threshold(SUSPICIOUS))

    def is_consistent(self) -> bool:
        return len(self.votes) > 0 and len(self.features.cells) == self.forest.width

    def votes_of(self, examples: Singles) -> Floats:
        return self.forest.votes(self.features.matrix(examples))


class KnownFaults(Record):
    """One group's examples, and what they teach. They are kept, so that an update can grow the forest again."""

    normal: Annotated[Singles, Shape("normal", "cells")]
    faults: Annotated[Singles, Shape("faults", "cells")]
    accepted: Annotated[Ints, Shape("accepted")]  # hashes of the items that an update called normal, though like faults
    likeness: Likeness | None = None

    @classmethod
    def none(cls, width: int) -> Self:
        return cls(np.empty((0, width), np.float32), np.empty((0, width), np.float32), np.empty(0, np.int64))

    def is_consistent(self) -> bool:
        return self.likeness is None or are_indices(self.likeness.features.cells, self.normal.shape[1])

    def taught(self, normal: Singles, faults: Singles, categories: range, calibration: Calibration) -> Self:
        """Add these examples, and grow the forest again. An item that comes with another label loses its old one."""
        accepted = self.accepted
        if self.likeness is not None:
            is_suspicious = self.likeness.votes_of(normal) > self.likeness.suspicious
            accepted = np.r_[accepted, _hashes(normal[is_suspicious])][-MAX_ACCEPTED:]
        accepted = accepted[~np.isin(accepted, _hashes(faults))]

        earlier_faults = self.faults[~np.isin(_hashes(self.faults), _hashes(normal))]
        earlier_normal = self.normal[~np.isin(_hashes(self.normal), _hashes(faults))]
        faults = np.vstack([earlier_faults, faults])[-MAX_FAULTS:]
        normal = np.vstack([earlier_normal, normal])
        kept_items = int(np.clip(KEPT_CELLS // normal.shape[1], MIN_KEPT_ITEMS, MAX_KEPT_ITEMS))
        normal = normal[some_of(len(normal), kept_items)]
        likeness = Likeness.fit(normal, faults, categories, calibration)
        return self.replace(normal=normal, faults=faults, accepted=accepted, likeness=likeness)

    def scores(self, examples: Singles) -> Floats:
        """Return how like the faults each item is, on the detector's scale; −inf for one that has been accepted."""
        assert self.likeness is not None
        scores = np.interp(self.likeness.votes_of(examples), self.likeness.votes, self.likeness.scores)
        if len(self.accepted):
            scores[np.isin(_hashes(examples), self.accepted)] = -np.inf
        return np.asarray(scores)

    def gains(self, examples: Singles) -> Floats:
        """Return (items, cells): how far each cell raised each item's vote."""
        assert self.likeness is not None
        features = self.likeness.features
        return features.by_cell(self.likeness.forest.gains(features.matrix(examples)), examples.shape[1])


def _hashes(examples: Singles) -> Ints:
    return row_hashes(examples.astype(float))
