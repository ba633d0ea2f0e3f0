"""Say what makes an item like the known faults."""

from collections.abc import Iterator

import numpy as np

from amiss.core.arrays import Floats, Singles
from amiss.core.formatting import listing
from amiss.detector import Explanation
from amiss.drift.traits import Traits
from amiss.engine.faults.features import spaces_of

LIKE = "like the known faults"
MAX_NAMED = 3
LEAST_GAIN = 0.3  # of the largest, for a cell to be named


def explanation(
    traits: Traits, examples: Singles, gains: Floats, plain: Explanation, is_like: list[bool]
) -> Explanation:
    """The detector's `plain` one, but for the items that owe their score to the faults."""
    causes, reasons, shares = list(plain.causes), list(plain.reasons), plain.parts.share.copy()
    items, parts = plain.parts.item, np.asarray(plain.parts.part, object)
    columns = {each.name: j for j, each in enumerate([*traits.numeric, *traits.categories])}
    for row in np.flatnonzero(is_like).tolist():
        named = list(_named(traits, row, examples[row], gains[row]))
        reasons[row] = f"{LIKE}, with {listing(phrase for _, phrase in named)}" if named else LIKE
        own = np.flatnonzero(items == row)
        if named and named[0][0] in parts[own]:
            causes[row] = named[0][0]
        of_parts = np.array([max(0.0, gains[row, columns[part]]) if part in columns else 0.0 for part in parts[own]])
        if of_parts.any():
            shares[own] = of_parts / of_parts.sum()
    return Explanation(causes, reasons, plain.parts._replace(share=shares), None, plain.named)


def _named(traits: Traits, row: int, example: Singles, gains: Floats) -> Iterator[tuple[str, str]]:
    """The cells that count most, each as its column and a phrase. What an item lacks is not named."""
    leading = np.argsort(-gains, kind="stable")[:MAX_NAMED]
    for cell in leading[gains[leading] > LEAST_GAIN * max(0, gains.max())].tolist():
        axis = cell - len(traits.numeric) - len(traits.categories)
        if cell < len(traits.numeric):
            column = traits.numeric[cell]
            yield column.name, f"{column.name} {column.as_written(traits.amounts[row, cell])}"
        elif axis < 0:
            column = traits.categories[axis]
            yield column.name, f"{column.name} {(column.levels or ())[traits.codes[row, axis]] or 'missing'}"
        for points in spaces_of(traits):
            if 0 <= axis < points.matrix.shape[1] and example[cell] > 0 and points.words is not None:
                yield points.column, points.words(row, axis)
            axis -= points.matrix.shape[1]
