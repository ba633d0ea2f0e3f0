"""Cross-fitting: every item is scored by a model that never saw it."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from amiss.core import parallel
from amiss.core.arrays import Bools, Floats, Ints

FOLDS = 5  # Each model learns from four fifths of the items, and so scores nearly as the final one does.
VALUES_PER_ITEM = 5  # A guess, for deciding whether the folds are worth a thread each.

Fitted = TypeVar("Fitted")


def cross_fit(
    fold: Ints, fit: Callable[[Bools], Fitted], score: Callable[[Fitted, Bools], Floats]
) -> tuple[list[Fitted], Floats]:
    """Each fold's model, and each item's held-out score.

    Args:
        fold: Each item's fold, as `folds` gives it. An item of no fold, such as −1, gets NaN.
        fit: Learns from the items that a mask marks.
        score: Scores, with what `fit` gave, the items that a mask marks.
    """
    scores = np.full(len(fold), np.nan)

    def hold_out(number: int) -> Fitted:
        model = fit(fold != number)
        scores[fold == number] = score(model, fold == number)
        return model

    return parallel.each(hold_out, range(FOLDS), VALUES_PER_ITEM * len(fold) * FOLDS), scores
