"""Judge independent items by their detector and by the known faults together, at one rate."""

import numpy as np

from amiss.core.arrays import Floats, Ints
from amiss.detector import Detector, Explanation, Items, Scores
from amiss.engine.faults import blame
from amiss.engine.faults.doubled import Doubled
from amiss.engine.faults.features import examples_of
from amiss.engine.faults.known import KnownFaults
from amiss.engine.params import CheckParams
from amiss.engine.scorer import Scorer
from amiss.schema.kinds import Kind


class TaughtScorer(Scorer):
    """An item has the higher of its two scores, so that a fault of a new sort is still found."""

    def __init__(self, detector: Detector[Items], params: CheckParams, faults: KnownFaults, kind: Kind) -> None:
        super().__init__(detector, params)
        self.calibration = Doubled(detector.calibration)
        self._faults = faults
        self._kind = kind

    def score(self, items: Items) -> Scores:
        plain = self.detector.score(items)
        by_faults = self._faults.scores(examples_of(self._kind.traits(items)))

        def explain(which: Ints, recent: Floats | None) -> Explanation:
            traits = self._kind.traits(items[which])
            examples = examples_of(traits)
            is_like = (by_faults[which] > plain.scores[which]).tolist()
            return blame.explanation(
                traits, examples, self._faults.gains(examples), plain.explain(which, recent), is_like
            )

        return Scores(np.maximum(plain.scores, by_faults), explain)
