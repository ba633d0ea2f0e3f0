"""Draw independent rows by the two columns most to blame, against each other."""

from collections import Counter
from typing import Any

import numpy as np

from amiss.core.arrays import Floats, Ints
from amiss.items.rows import Column
from amiss.reporting.charts import scores
from amiss.reporting.charts.figures import BLUE, LABEL_WIDTH, RED, Chart, axes, dots, numbers, wrapped
from amiss.reporting.charts.plots import Plotted, rarities

JITTER = 0.3  # of the space between a category's levels, by which its points are spread
MAX_LABELLED = 20  # levels


def blamed_pair(plotted: Plotted) -> Chart:
    """Rows of one column are drawn by how rare they are."""
    pair = _most_blamed(plotted)
    if len(pair) < 2:
        return rarities(plotted)
    result = plotted.result
    rows = result.index.to_numpy()
    columns = [plotted.batch.rows.columns[j] for j in pair]
    values = plotted.batch.rows.values[rows][:, pair]
    is_alarm = result["amiss"].to_numpy()
    is_drawable = np.isfinite(values).all(axis=1)
    places = np.flatnonzero(is_drawable)
    quiet, alarms = scores.some_of(places, result["p_value"].to_numpy()[places], is_alarm[places])

    shown = np.r_[quiet, alarms]
    x, x_axis = _placed(values[shown, 0], columns[0], seed=0)
    y, y_axis = _placed(values[shown, 1], columns[1], seed=1)
    fine = slice(len(quiet))
    odd = slice(len(quiet), None)
    traces = [
        dots(numbers(x[fine]), y[fine], "fine", BLUE, size=5, hover=map(plotted.describe, quiet), opacity=0.5),
        dots(numbers(x[odd]), y[odd], "alarm", RED, "x", 8, map(plotted.describe, alarms)),
    ]
    layout = axes(columns[0].name, columns[1].name)
    layout["xaxis"] |= x_axis
    layout["yaxis"] |= y_axis
    lacking = np.count_nonzero(is_alarm & ~is_drawable)
    note = f"Alarms that lack a number in one of these columns are not drawn: {lacking:,}." if lacking else ""
    return Chart("", traces, layout, 420, note)


def _most_blamed(plotted: Plotted) -> list[int]:
    """The places of up to two columns. The rarer an alarm, the more its cause counts; and next, what it also names."""
    places = {column.name: j for j, column in enumerate(plotted.batch.rows.columns) if not column.is_text}
    alarms = plotted.result[plotted.result["amiss"]].nsmallest(scores.POINTS, "p_value")
    surprises = -np.log(alarms["p_value"].clip(lower=scores.RAREST))
    blame = Counter(dict.fromkeys(places, 0.0))
    for cause, reason, surprise in zip(alarms["cause"], alarms["reason"], surprises, strict=True):
        blame[cause] += surprise
        for name in places:
            if f" with {name} " in reason or f" or {name} " in reason:
                blame[name] += surprise / 2
    return [places[name] for name, _ in blame.most_common() if name in places][:2]


def _placed(values: Floats, column: Column, seed: int) -> tuple[Floats, dict[str, Any]]:
    """Where values lie on their axis, and its layout. A category's levels are evenly spaced."""
    if column.levels is None:
        return values, {}
    codes: Ints
    codes, places = np.unique(values.astype(np.int64), return_inverse=True)
    labelled = np.arange(len(codes))[:: 1 + len(codes) // (MAX_LABELLED + 1)]
    labels = [wrapped(column.levels[code] or "(empty)", LABEL_WIDTH) for code in codes[labelled]]
    jitter = np.random.default_rng(seed).uniform(-JITTER, JITTER, len(values))
    return places + jitter, {"tickvals": labelled.tolist(), "ticktext": labels}
