"""Draw a column's distribution before and after."""

import numpy as np

from amiss.core.arrays import Floats, Ints
from amiss.drift.changes import Changes
from amiss.reporting.charts.figures import BLUE, GREY, Chart, numbers, wrapped

MAX_BARS = 16  # for each of before and after
LONG_TAIL = 5  # times as far above the median as below it: such amounts get bars of equal ratio


def before_and_after(changes: Changes, topic: int) -> list[Chart]:
    """Draw a column's shares in training and now. There is none for texts, vectors and graphs, which have no axis."""
    columns = changes.tally.columns
    if topic >= len(columns):
        return []
    bars_of = _of_number if columns[topic].is_number else _of_category
    names, before, after = bars_of(changes, topic)
    shown = np.flatnonzero(before + after).tolist()
    places = list(range(len(shown)))
    labels = [wrapped(names[at]) for at in shown]
    traces = [
        {
            "type": "bar",
            "orientation": "h",
            "y": places,
            "x": numbers(100 * shares[shown]),
            "name": name,
            "marker": {"color": colour},
            "customdata": labels,
            "hovertemplate": "%{customdata}: %{x:.3r}%",
        }
        for name, shares, colour in (("normal", before, GREY), ("now", after, BLUE))
    ]
    layout = {
        "xaxis": {"title": {"text": "% of rows"}},
        "yaxis": {"tickvals": places, "ticktext": labels, "autorange": "reversed", "fixedrange": True},
    }
    return [Chart(columns[topic].name, traces, layout, height=90 + 22 * len(shown))]


def _of_category(changes: Changes, topic: int) -> tuple[list[str], Floats, Floats]:
    """The levels that are commonest, before or after."""
    names, before, after = changes.levels_of(topic)
    kept = np.sort(np.argsort(-np.maximum(before, after), kind="stable")[:MAX_BARS])
    rest = [np.delete(shares, kept).sum() for shares in (before, after)]
    labels = [names[at] or "missing" for at in kept.tolist()]
    return [*labels, "(others)"], np.append(before[kept], rest[0]), np.append(after[kept], rest[1])


def _of_number(changes: Changes, topic: int) -> tuple[list[str], Floats, Floats]:
    """The names and shares of ranges, each of which joins some of the profile's bins."""
    bins = changes.tally.profile.questions.bins
    column = changes.tally.columns[topic]
    before, after = changes.histograms_of(topic)
    starts = np.unique(np.r_[0, _bar_starts(bins.cuts[topic]), len(before) - 1])
    stops = np.append(starts[1:], len(before))
    names = [bins.phrase(topic, start, stop, column) for start, stop in zip(starts, stops, strict=True)]
    return names, np.add.reduceat(before, starts), np.add.reduceat(after, starts)


def _bar_starts(cuts: Floats) -> Ints:
    """The bins that begin bars of about equal width. What lies beyond all cuts has a bar at each end."""
    cuts = cuts[np.isfinite(cuts)]
    if len(np.unique(cuts)) <= MAX_BARS:
        return 1 + np.arange(len(cuts))
    low = cuts[1]
    middle = cuts[len(cuts) // 2]
    high = cuts[-2]
    has_long_tail = low > 0 and high - middle > LONG_TAIL * (middle - low)
    spaced = np.geomspace if has_long_tail else np.linspace
    ideal_edges = spaced(low, high, MAX_BARS - 1)[1:-1]
    inner = np.abs(cuts[:, None] - ideal_edges).argmin(axis=0)  # the cut nearest to each
    return 1 + np.array([0, *inner, len(cuts) - 1], np.int64)
