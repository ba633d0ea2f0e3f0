"""Cross-fitting: every item is scored by a model that never saw it."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from amiss._utils.arrays import Bools, Floats, Ints

FOLDS = 5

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
    models, scores = [], np.full(len(fold), np.nan)
    for held_out in (fold == number for number in range(FOLDS)):
        models.append(fit(~held_out))
        scores[held_out] = score(models[-1], held_out)
    return models, scores
