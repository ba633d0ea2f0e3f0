"""The one test that every change must pass, whatever its sort."""

import math

from amiss.signals.changepoints.costs.base import Cost, Split

BEYOND_DRIFT = 0.8  # of the bar. It is under 1 because a drift takes some of a true change's gain too.
LENIENT_BEYOND_DRIFT = 0.3


class Significance:
    """A split is a change if its gain reaches the bar, and most of the bar even when the series may drift.

    The bar is the cost's penalty, raised for the number of `series` tested, as Bonferroni's bound raises it.
    A `lenient` test asks for less beyond drift.
    """

    def __init__(self, series: int, lenient: bool) -> None:
        self.allowance = 2 * math.log(series)
        self.share = LENIENT_BEYOND_DRIFT if lenient else BEYOND_DRIFT

    def bar(self, cost: Cost) -> float:
        return cost.penalty + self.allowance

    def strength(self, cost: Cost, split: Split) -> float:
        """The lesser of the two gains, each over what it must reach: a change has at least 1."""
        gain = cost.gain(split)
        if gain >= self.bar(cost):
            gain = min(gain, cost.gain_beyond_drift(split) / self.share)
        return gain / self.bar(cost)
