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

MIN_FAULTS, MAX_FAULTS = 3, 2000
MIN_NORMAL = 200  # with fewer, only a vote far beyond all theirs is rare enough for half of the default rate
KEPT_CELLS, KEPT_ITEMS = 1_000_000, (2000, 10_000)  # of normal items; and the fewest and the most of those
SUSPICIOUS = 0.1  # the p-value up to which an accepted item is remembered
MAX_ACCEPTED = 100_000


class Likeness(Record):
    """A forest, and for each of its votes the detector's score that is as rare among normal items."""

    features: Features
    forest: Forest
    votes: Annotated[Floats, Shape("votes")]  # rising
    scores: Annotated[Floats, Shape("votes")]
    suspicious: float  # the vote from which an item is

    @classmethod
    def fit(cls, normal: Singles, faults: Singles, categories: range, calibration: Calibration) -> Self | None:
        """None if there are too few examples."""
        if len(faults) < MIN_FAULTS or len(normal) < MIN_SAMPLES:
            return None
        examples = np.vstack([normal, faults])
        features = Features.fit(examples, faults, categories)
        is_fault = np.arange(len(examples)) >= len(normal)
        forest, unseen = Forest.fit(features.matrix(examples), is_fault)
        own = Conformal.of(unseen[~is_fault])
        if len(normal) < MIN_NORMAL and own.p_values(unseen[is_fault]).min() > 1 / MIN_NORMAL:
            return None
        votes = np.unique(np.r_[own.scores, np.linspace(own.scores[-1], 1, 20)])
        scores = [calibration.threshold(rate) for rate in own.p_values(votes).clip(1e-12, 0.99).tolist()]
        return cls(features, forest, votes, np.array(scores), own.threshold(SUSPICIOUS))

    def is_consistent(self) -> bool:
        return len(self.votes) > 0 and len(self.features.cells) == self.forest.width

    def votes_of(self, examples: Singles) -> Floats:
        return self.forest.votes(self.features.matrix(examples))


class KnownFaults(Record):
    """The examples are kept, so that an update can grow the forest again."""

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
        """With these examples too. The latest word on an item counts."""
        accepted = self.accepted
        if self.likeness is not None:
            is_suspicious = self.likeness.votes_of(normal) > self.likeness.suspicious
            accepted = np.r_[accepted, _hashes(normal[is_suspicious])][-MAX_ACCEPTED:]
        accepted = accepted[~np.isin(accepted, _hashes(faults))]
        earlier = self.faults[~np.isin(_hashes(self.faults), _hashes(normal))]
        normal = np.vstack([self.normal[~np.isin(_hashes(self.normal), _hashes(faults))], normal])
        most = int(np.clip(KEPT_CELLS // normal.shape[1], *KEPT_ITEMS))
        normal = normal[some_of(len(normal), most)]
        faults = np.vstack([earlier, faults])[-MAX_FAULTS:]
        likeness = Likeness.fit(normal, faults, categories, calibration)
        return self.replace(normal=normal, faults=faults, accepted=accepted, likeness=likeness)

    def scores(self, examples: Singles) -> Floats:
        """On the detector's scale."""
        assert self.likeness is not None
        scores = np.interp(self.likeness.votes_of(examples), self.likeness.votes, self.likeness.scores)
        if len(self.accepted):
            scores[np.isin(_hashes(examples), self.accepted)] = -np.inf
        return np.asarray(scores)

    def gains(self, examples: Singles) -> Floats:
        """(items, cells): what makes each like the faults."""
        assert self.likeness is not None
        features = self.likeness.features
        return features.by_cell(self.likeness.forest.gains(features.matrix(examples)), examples.shape[1])


def _hashes(examples: Singles) -> Ints:
    return row_hashes(examples.astype(float))
