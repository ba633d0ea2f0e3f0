"""What a group learns from each block of rows: every view's usual peak, and how high its scores get together."""

import numpy as np

from amiss.core.arrays import Fields, Records
from amiss.core.compiled import inlined
from amiss.series import evidence, peaks
from amiss.series.state import LASTING_DROP, LASTING_RISE, STILLNESS, VIEWS

YOUNG_BLOCKS = 200  # The usual peaks are recomputed after each of the first so many blocks, while they still move.
REFRESH_BLOCKS = 8  # Later they are recomputed once in so many blocks, which saves time.
LEAST_BLOCKS = 3  # So many blocks must pass a usual peak. A job is then known by its hour before its height is usual.
BLOCKS_PER_PASS = 5  # In a short history, no more than one block in so many needs to pass it.
UNREST_ROWS = 200  # The blocks that pass a group's unrest must hold so many rows, or one fault would set it.


@inlined
def weigh_together(row_evidence: Records, group: Fields, group_peaks: Fields, rules: Fields) -> float:
    """Count the combined score of a row's metrics towards the group's peaks.

    Returns the group's unrest, which is the usual peak of that score. A lone metric has none.
    """
    highest = 0.0
    total = 0.0
    judged = 0
    group.metrics_off = 0
    for channel in row_evidence:
        if channel.score > 0:
            highest = max(highest, channel.score)
            total += evidence.weight_of(channel.score, rules)
        judged += channel.status != evidence.UNJUDGED
        group.metrics_off += channel.status >= evidence.PLANNED
    if judged < 2:
        return 0.0
    peaks.note(group_peaks, 1 + evidence.strength_of(highest, total, rules))
    return float(group_peaks.usual - 1)


@inlined
def end(blocks: int, traits: Records, metrics: Records, all_peaks: Records, group_peaks: Fields, rules: Fields) -> None:
    """Close a block of rows, of which there have now been `blocks`, and recompute the usual peaks if that is due.

    A shifted metric learns no peaks, or its failure would become usual.
    """
    passed = 1 if blocks < YOUNG_BLOCKS else REFRESH_BLOCKS
    is_due = blocks % passed == 0
    fade = peaks.fade_in(passed)
    for j in range(len(metrics)):
        if not traits[j].is_forecast or metrics[j].is_shifted:
            continue
        for view in range(VIEWS):
            peaks.end_block(all_peaks[j, view])
            if is_due:
                _refresh(all_peaks[j, view], view, blocks, fade, rules)
    peaks.end_block(group_peaks)
    if is_due:
        least = min(UNREST_ROWS / rules.rows_per_block, blocks / 2)
        peaks.refresh(group_peaks, fade, rules.unrest_share, least, rules.spike_tail, rules)


@inlined
def _refresh(view_peaks: Fields, view: int, blocks: int, fade: np.float32, rules: Fields) -> None:
    """Recompute one view's usual peak and sharpness."""
    share = rules.usual_share
    least = min(LEAST_BLOCKS, blocks / BLOCKS_PER_PASS)
    if view == STILLNESS:  # Take nearly the longest run, since a night without traffic must fit.
        share = 0.0
        least = min(1.0, blocks / BLOCKS_PER_PASS)
    heavy_tail = rules.lasting_tail if view in (LASTING_RISE, LASTING_DROP) else rules.spike_tail
    peaks.refresh(view_peaks, fade, share, least, heavy_tail, rules)
