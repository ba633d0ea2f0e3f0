"""The calibration of the higher of two scores that are on one scale."""

import math
from dataclasses import dataclass

from amiss.core.arrays import Floats
from amiss.detector import Calibration


@dataclass(frozen=True)
class Doubled:
    """A normal item has two chances to score so high, so a p-value p becomes 1 − (1 − p)² (Šidák)."""

    single: Calibration

    def p_values(self, scores: Floats) -> Floats:
        alone = self.single.p_values(scores)
        return alone * (2 - alone)

    def threshold(self, rate: float) -> float:
        single_rate = -math.expm1(math.log1p(-rate) / 2)  # 1 − √(1 − rate), which stays exact for a tiny rate
        return self.single.threshold(single_rate)
