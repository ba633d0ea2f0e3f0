"""Draw metrics over time: panels above each other on one axis, and the groups against time."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from amiss.core.arrays import Floats
from amiss.core.measures import Measure
from amiss.reporting.charts.figures import (
    BLUE,
    GREY,
    LABEL_WIDTH,
    LINE_HEIGHT,
    ORANGE,
    PHONE_WIDTH,
    RANGE,
    RED,
    SHADE,
    Chart,
    Link,
    Trace,
    dots,
    line,
    lines_in,
    numbers,
    vertical_line,
    wrapped,
)
from amiss.reporting.charts.time_axis import Clock, Span, TimeAxis
from amiss.reporting.curves import EXPECTED, GAPS, HIGH, LOW, TIME, VALUE, Curve

PANEL_HEIGHT = 115  # pixels, as are all heights and gaps here
AXIS_HEIGHT = 75
LEGEND_HEIGHT = 30
TITLE_GAP = 10  # around a panel's title
LABEL_GAP = 8  # between the labels of levels, or of lanes
MAX_SPANS = 200  # in one chart
THINNED = "Not every row is drawn: of some stretches, only the lowest and the highest."
MAX_LEVELS = 8  # of a category, that all get a label
TICKS: dict[Measure, dict[str, str]] = {
    "bytes": {"ticksuffix": "B"},
    "bytes/s": {"ticksuffix": "B/s"},
    "seconds": {"ticksuffix": "s"},
    "ratio": {"tickformat": ".3~%", "hoverformat": ".3~%"},
    "number": {},
}
RANGE_FORMATS: dict[Measure, str] = {"bytes": ".4~s", "bytes/s": ".4~s", "ratio": ".3~%"}
NAMED_LANES = 10  # of an overview, that have a label
LANE_HEIGHT = 22  # of each of those
OTHER_LANES_HEIGHT = 120  # at most, of all the others together
BAR_WIDTH = 12  # pixels, in a named lane
THIN_BAR_WIDTH = 4  # in any other


class Panel(NamedTuple):
    """One curve, with the stretches to shade and the alarms to mark."""

    curve: Curve
    spans: Sequence[Span] = ()
    alarms: Sequence[tuple[float, float, str]] = ()  # the time, the value and the reason of each


def stacked(panels: Sequence[Panel], clock: Clock, title: str = "", note: str = "", width: int = PHONE_WIDTH) -> Chart:
    """Draw panels above each other, with their titles wrapped at a `width` in characters.

    The chart has no traces if no panel has a point.
    """
    panels = [panel for panel in panels if len(panel.curve.points)]
    if not panels:
        return Chart(title, [])
    ends = [panel.curve.points[end, TIME] for panel in panels for end in (0, -1)]
    axis = clock.axis(min(ends), max(ends))
    if any(panel.curve.levels is not None for panel in panels):
        width -= LABEL_WIDTH - 4  # their labels leave less room than numbers do
    titles = [wrapped(panel.curve.title, width) for panel in panels]

    # From the top: each panel's title, and then the panel. Plotly places them from 1 down to 0.
    value_axes = []
    heights = []
    for panel, text in zip(panels, titles, strict=True):
        value_axis, height = _value_axis(panel.curve)
        value_axes.append(value_axis)
        heights += [LINE_HEIGHT * lines_in(text) + TITLE_GAP, height]
    lower_edges = (1 - np.cumsum(heights) / sum(heights)).clip(min=0).round(4).tolist()
    tops = lower_edges[0::2]
    bottoms = lower_edges[1::2]

    layout: dict[str, Any] = {"xaxis": axis.layout(), "hovermode": "x", "annotations": [], "shapes": axis.marks()}
    traces: list[Trace] = []
    for at, panel in enumerate(panels):
        suffix = str(at + 1) if at else ""  # Plotly's axes are y, y2, y3…
        traces += [trace | {"yaxis": f"y{suffix}"} for trace in _traces(panel, axis)]
        layout[f"yaxis{suffix}"] = {"domain": [bottoms[at], tops[at]], "fixedrange": True, **value_axes[at]}
        layout["xaxis"]["anchor"] = f"y{suffix}"  # so it ends up under the last
        place = {"xref": "paper", "yref": "paper", "x": 0, "y": tops[at], "xanchor": "left", "yanchor": "bottom"}
        layout["annotations"].append({"text": titles[at], "showarrow": False, "align": "left", **place})
    shapes, links = _shading(panels, tops, bottoms, axis)
    layout["shapes"] += shapes
    if any(panel.curve.is_thinned for panel in panels):
        note = f"{note} {THINNED}".strip()
    return _finished(Chart(title, traces, layout, sum(heights), note, links), axis)


def overview(lanes: dict[str, Sequence[Span]], silences: dict[str, list[Span]], axis: TimeAxis, note: str) -> Chart:
    """Draw a lane for each group, the first on top. Those beyond the first few share little room, and have no label."""
    names = list(dict.fromkeys([*lanes, *silences]))
    named = names if len(names) <= NAMED_LANES + 2 else names[:NAMED_LANES]  # "2 more" would save nothing
    others = names[len(named) :]
    labels = [wrapped(name, LABEL_WIDTH) for name in named]
    heights = [max(LANE_HEIGHT, float(LINE_HEIGHT * lines_in(label) + LABEL_GAP)) for label in labels]
    if others:
        heights += [min(LANE_HEIGHT / 2, OTHER_LANES_HEIGHT / len(others))] * len(others)
    middles = (np.cumsum(heights) - np.array(heights) / 2).round(2).tolist()
    middle_of = dict(zip(names, middles, strict=True))
    ticks = middles[: len(named)]
    if others:
        ticks.append(sum(heights) - len(others) * heights[-1] / 2)
        labels.append(f"{len(others):,} more")

    traces = []
    links = []
    for sort, colour, spans_of in (("incident", RED, lanes), ("no rows", GREY, silences)):
        for groups, width in ((named, BAR_WIDTH), (others, THIN_BAR_WIDTH)):
            bars = []
            for group in groups:
                for span in spans_of.get(group, ()):
                    start, end = axis.at([span.start, span.end])
                    bars.append((Link(span.address, start, end, middle_of[group]), f"{group}, {span.label}"))
            if bars:
                traces.append(_bar_trace(bars, sort, colour, width))
                links += [link for link, _ in bars if link.address]
    lanes_axis = {"range": [sum(heights) + 2, -2], "tickvals": ticks, "ticktext": labels, "fixedrange": True}
    layout = {"xaxis": axis.layout(), "yaxis": lanes_axis, "shapes": axis.marks(), "hovermode": "closest"}
    layout["meta"] = "lanes"  # the page's script dims the bars that its filters leave out
    return _finished(Chart("", traces, layout, round(sum(heights)), note, links), axis)


def _bar_trace(bars: list[tuple[Link, str]], name: str, colour: str, width: int) -> Trace:
    """Draw bars, each given by its place and its hover text, as one thick line with a break after each."""
    x = []
    y = []
    hover = []
    addresses = []
    for link, text in bars:
        x += [link.start, link.end, None]
        y += [link.lane] * 3
        hover += [text, text, ""]
        addresses += [link.address] * 3
    trace = dots(x, y, name, colour, "line-ns", width, hover)
    trace["marker"] |= {"size": 0.7 * width, "line": {"width": 4, "color": colour}}  # keeps a short bar visible
    return trace | {"mode": "lines+markers", "line": {"color": colour, "width": width}, "customdata": addresses}


def _shading(
    panels: Sequence[Panel], tops: list[float], bottoms: list[float], axis: TimeAxis
) -> tuple[list[dict[str, Any]], list[Link]]:
    """Return the shapes and links of the panels' spans. Neighbours that share one list of spans share its shapes."""
    shapes = []
    links = []
    for _, run in groupby(range(len(panels)), key=lambda at: id(panels[at].spans)):
        together = list(run)
        reach = {"y0": bottoms[together[-1]], "y1": tops[together[0]]}
        visible = [span for span in panels[together[0]].spans if span.end >= axis.first and span.start <= axis.last]
        for span in visible[:MAX_SPANS]:
            start, end = axis.at([span.start, span.end])
            shape = vertical_line(start) if span.is_moment else _band(start, end)
            shapes.append(shape | reach)
            if span.address:
                links.append(Link(span.address, start, end))
    return shapes, links


def _value_axis(curve: Curve) -> tuple[dict[str, Any], int]:
    """Return the layout of a curve's vertical axis, and its height in pixels."""
    if curve.levels is None:
        return {"nticks": 5, **TICKS[curve.measure]}, PANEL_HEIGHT
    codes = np.unique(curve.points[:, VALUE].astype(np.int64))
    labelled = codes
    if len(codes) > MAX_LEVELS:
        labelled = codes[np.linspace(0, len(codes) - 1, MAX_LEVELS).astype(int)]
    labels = [wrapped(curve.levels[code] or "(empty)", LABEL_WIDTH) for code in labelled]
    layout = {
        "tickvals": np.searchsorted(codes, labelled).tolist(),
        "ticktext": labels,
        "range": [-0.5, len(codes) - 0.5],
    }
    return layout, len(labels) * (LINE_HEIGHT * max(map(lines_in, labels)) + LABEL_GAP)


def _traces(panel: Panel, axis: TimeAxis) -> list[Trace]:
    """Draw a panel's values, with marks for those that are missing or infinite, and for its alarms."""
    curve = panel.curve
    times = curve.points[:, TIME]
    values = curve.points[:, VALUE]
    distinct = np.unique(values[np.isfinite(values)])

    def heights(amounts: Any) -> Floats:
        """A category's levels are evenly spaced. What has no place stands at the edge."""
        low, high = distinct[[0, -1]] if len(distinct) else (0.0, 0.0)
        placed = np.nan_to_num(np.array(amounts, float), nan=low, neginf=low, posinf=high)
        return np.asarray(placed if curve.levels is None else np.searchsorted(distinct, placed), float)

    if curve.levels is not None:
        hover = (curve.levels[int(code)] for code in values)
        traces = [dots(axis.at(times), heights(values), "observed", BLUE, size=5, hover=hover)]
    else:
        traces = _lines(curve.points, axis, RANGE_FORMATS.get(curve.measure, ",.4~r"))
    is_missing = np.isnan(values) & (not curve.is_rise)  # a counter has no rise at its first row, or at a reset
    for name, is_odd in (("missing", is_missing), ("infinite", np.isinf(values))):
        if is_odd.any():
            x = axis.at(times[is_odd])
            traces.append(dots(x, heights(values[is_odd]), name, ORANGE, "square", 5, hoverinfo="name"))
    if panel.alarms:
        moments, amounts, reasons = zip(*panel.alarms, strict=True)
        traces.append(dots(axis.at(moments), heights(amounts), "alarm", RED, "x", 7, reasons))
    return traces


def _lines(points: Floats, axis: TimeAxis, number_format: str) -> list[Trace]:
    """Draw a number's observed line, over its expected range and value if the points have those."""
    # A point without values, put just before the first after each gap, breaks the lines there.
    after_gaps = np.flatnonzero(np.diff(points[:, GAPS])) + 1
    breaks = points[after_gaps]
    breaks[:, VALUE:] = np.nan
    points = np.insert(points, after_gaps, breaks, axis=0)
    x = axis.at(points[:, TIME])
    values = points[:, VALUE]

    traces = []
    observed = line(x, values, "observed")
    if points.shape[1] > HIGH and np.isfinite(points[:, HIGH]).any():
        traces.append(_expected_range(x, points))
        if np.isfinite(points[:, EXPECTED]).any():
            traces.append(line(x, points[:, EXPECTED], "expected", GREY, "dot"))
        observed["meta"] = {"format": number_format}  # in which the page's script gives the range on hover
    traces.append(observed)

    # A value between two gaps makes no line, so it gets a dot.
    has_value = np.pad(np.isfinite(values), 1)
    lone = np.flatnonzero(has_value[1:-1] & ~has_value[:-2] & ~has_value[2:])
    if len(lone):
        traces.append(dots([x[at] for at in lone], values[lone], "observed", BLUE, size=4, hoverinfo="skip"))
    return traces


def _expected_range(x: list[Any], points: Floats) -> Trace:
    """Draw a filled outline for each unbroken stretch of the range: along its top, and back along its foot."""
    with_range = np.flatnonzero(np.isfinite(points[:, [LOW, HIGH]]).all(axis=1))
    outline: list[Any] = []
    heights: list[float] = []
    for rows in np.split(with_range, np.flatnonzero(np.diff(with_range) > 1) + 1):
        outline += [*(x[row] for row in (*rows, *rows[::-1])), None]
        heights += [*points[rows, HIGH], *points[rows[::-1], LOW], np.nan]
    shade = {"mode": "lines", "fill": "toself", "fillcolor": RANGE, "line": {"width": 0}, "hoverinfo": "skip"}
    return {"x": outline, "y": numbers(heights), "name": "expected range", **shade}


def _band(start: Any, end: Any) -> dict[str, Any]:
    """Its outline keeps a short one visible."""
    shade = {"fillcolor": SHADE, "line": {"width": 2, "color": SHADE}, "layer": "below"}
    return {"type": "rect", "x0": start, "x1": end, "yref": "paper", **shade}


def _finished(chart: Chart, axis: TimeAxis) -> Chart:
    """With room for its axis, and a legend that has each sort of trace once, if there are several."""
    first_of_name = {trace["name"]: trace for trace in reversed(chart.traces)}
    traces = [
        trace | {"legendgroup": trace["name"], "showlegend": trace is first_of_name[trace["name"]]}
        for trace in chart.traces
    ]
    layout = chart.layout
    height = chart.height + AXIS_HEIGHT
    if first_of_name.keys() <= {"observed", "incident"}:
        layout = layout | {"showlegend": False, "margin": {"t": 6}}
    else:
        height += LEGEND_HEIGHT
    return replace(chart, traces=traces, layout=layout, height=height, note=f"{chart.note} {axis.note}".strip())
