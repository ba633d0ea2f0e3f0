"""Say what makes an item like the known faults."""

from collections.abc import Iterator

import numpy as np

from amiss.core.arrays import Bools, Floats, Singles
from amiss.core.formatting import listing
from amiss.detector import Explanation
from amiss.drift.traits import Traits
from amiss.engine.faults.features import spaces_of

LIKE = "like the known faults"
MAX_NAMED = 3  # columns or words in a reason
LEAST_GAIN = 0.3  # of the largest, for a cell to be named


def explanation(
    traits: Traits, examples: Singles, gains: Floats, by_detector: Explanation, is_like_faults: Bools
) -> Explanation:
    """Amend the detector's explanation for the items that owe their score to the known faults.

    `examples` and `gains` are both (items, cells), as `examples_of` and `KnownFaults.gains` give them.
    """
    causes = list(by_detector.causes)
    reasons = list(by_detector.reasons)
    parts = by_detector.parts
    shares = parts.share.copy()
    part_names = np.asarray(parts.part, object)
    cell_of = {column.name: cell for cell, column in enumerate([*traits.numeric, *traits.categories])}
    for row in np.flatnonzero(is_like_faults).tolist():
        its_parts = np.flatnonzero(parts.item == row)
        names = part_names[its_parts]
        leading = list(_leading_cells(traits, row, examples[row], gains[row]))
        reasons[row] = LIKE
        if leading:
            reasons[row] += f", with {listing(phrase for _, phrase in leading)}"
            first_column, _ = leading[0]
            if first_column in names:
                causes[row] = first_column
        part_gains = np.array([max(0.0, gains[row, cell_of[name]]) if name in cell_of else 0.0 for name in names])
        if part_gains.any():
            shares[its_parts] = part_gains / part_gains.sum()
    return Explanation(causes, reasons, parts._replace(share=shares), None, by_detector.named)


def _leading_cells(traits: Traits, row: int, example: Singles, gains: Floats) -> Iterator[tuple[str, str]]:
    """Yield the cells that raised an item's vote most, each as its column and a phrase. What it lacks is not named."""
    first_category = len(traits.numeric)
    first_axis = first_category + len(traits.categories)
    leading = np.argsort(-gains, kind="stable")[:MAX_NAMED]
    leading = leading[gains[leading] > LEAST_GAIN * max(0, gains.max())]
    for cell in leading.tolist():
        if cell < first_category:
            column = traits.numeric[cell]
            yield column.name, f"{column.name} {column.as_written(traits.amounts[row, cell])}"
        elif cell < first_axis:
            category = cell - first_category
            column = traits.categories[category]
            level = (column.levels or ())[traits.codes[row, category]]
            yield column.name, f"{column.name} {level or 'missing'}"
        elif example[cell] > 0:
            axis = cell - first_axis
            for points in spaces_of(traits):
                if 0 <= axis < points.matrix.shape[1] and points.words is not None:
                    yield points.column, points.words(row, axis)
                axis -= points.matrix.shape[1]
