"""Judge independent items by their detector and by the known faults together, at one rate."""

import numpy as np

from amiss.core.arrays import Floats, Ints
from amiss.detector import Explanation, Items, Scores
from amiss.engine.baselines import GroupModel
from amiss.engine.faults import blame
from amiss.engine.faults.features import examples_of
from amiss.engine.params import CheckParams
from amiss.engine.scorer import Scorer
from amiss.schema.kinds import Kind


class TaughtScorer(Scorer):
    """An item has the higher of its two scores, so that a fault of a new sort is still found."""

    def __init__(self, model: GroupModel, params: CheckParams, kind: Kind) -> None:
        assert model.faults is not None
        super().__init__(model.detector, params)
        self.calibration = model.calibration
        self._faults = model.faults
        self._kind = kind

    def score(self, items: Items) -> Scores:
        by_detector = self.detector.score(items)
        by_faults = self._faults.scores(examples_of(self._kind.traits(items)))

        def explain(rows: Ints, recent: Floats | None) -> Explanation:
            traits = self._kind.traits(items[rows])
            examples = examples_of(traits)
            gains = self._faults.gains(examples)
            is_like_faults = by_faults[rows] > by_detector.scores[rows]
            return blame.explanation(traits, examples, gains, by_detector.explain(rows, recent), is_like_faults)

        return Scores(np.maximum(by_detector.scores, by_faults), explain)
