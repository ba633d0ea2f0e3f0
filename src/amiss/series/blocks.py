"""What a group learns from each block of rows: every view's usual peak, and how strong its metrics get together."""

import numpy as np

from amiss.core.arrays import Fields, Records
from amiss.core.compiled import inlined
from amiss.series import evidence, peaks
from amiss.series.state import LASTING_DROP, LASTING_RISE, STILLNESS, VIEWS

YOUNG_BLOCKS, REFRESH_BLOCKS = 200, 8  # the usual peaks are found after each of the first blocks, and then less often
LEAST_BLOCKS = 3  # that pass a usual peak. So a job is known by its hour before its height has become usual.
UNREST_ROWS = 200  # in the blocks that pass a group's unrest


@inlined
def weigh_together(found: Records, group: Fields, own_peaks: Fields, rules: Fields) -> float:
    """Note how strong the row's metrics are together. Returns the group's unrest: how strong they usually get."""
    highest = 0.0
    total = 0.0
    judged = 0
    group.metrics_off = 0
    for out in found:
        if out.score > 0:
            highest = max(highest, out.score)
            total += evidence.weight_of(out.score, rules)
        judged += out.status != evidence.UNJUDGED
        group.metrics_off += out.status >= evidence.PLANNED
    if judged < 2:
        return 0.0
    peaks.note(own_peaks, 1 + evidence.strength_of(highest, total, rules))
    return float(own_peaks.usual - 1)


@inlined
def end(blocks: int, traits: Records, metrics: Records, all_peaks: Records, group_peaks: Fields, rules: Fields) -> None:
    """A shifted metric learns no peaks, or its failure would become usual."""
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
        least = min(UNREST_ROWS / rules.rows_per_block, blocks / 2)  # so that one fault in a short history is no unrest
        peaks.refresh(group_peaks, fade, rules.unrest_share, least, rules.spike_tail, rules)


@inlined
def _refresh(own: Fields, view: int, blocks: int, fade: np.float32, rules: Fields) -> None:
    share = rules.usual_share
    least = min(LEAST_BLOCKS, blocks / 5)
    if view == STILLNESS:  # nearly the longest run, since a night without traffic must fit
        share = 0.0
        least = min(1.0, blocks / 5)
    heavy_tail = rules.lasting_tail if view in (LASTING_RISE, LASTING_DROP) else rules.spike_tail
    peaks.refresh(own, fade, share, least, heavy_tail, rules)
