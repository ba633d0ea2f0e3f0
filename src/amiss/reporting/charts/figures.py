"""The parts that every chart is made of."""

import html
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from amiss.reporting.curves import MAX_POINTS, MIN_POINTS

Trace = dict[str, Any]

# Okabe and Ito's colours, which colour-blind readers can tell apart. Shapes and dashes say the same again.
BLUE = "#0072B2"  # what is fine
RED = "#D55E00"  # what is amiss
ORANGE = "#E69F00"  # what is missing, or of second rank
GREY = "#6b7280"  # what is there for comparison
PALE = "#cfe3f1"  # the normal region of a sphere
INK = "#1f2937"
GRID = "#eef0f3"
EDGE = "#b8bec7"  # of a graph
SHADE = "rgba(213,94,0,0.15)"  # behind an incident
RANGE = "rgba(107,114,128,0.2)"  # the expected one
# What the page's script puts in their place on a dark screen.
IN_THE_DARK = {
    BLUE: "#56B4E9",
    RED: "#FF8A3D",
    GREY: "#9ca3af",
    PALE: "#24425a",
    INK: "#e5e7eb",
    GRID: "#2a303b",
    EDGE: "#5b6472",
    SHADE: "rgba(255,138,61,0.2)",
    RANGE: "rgba(156,163,175,0.25)",
}

_AXIS = {
    "automargin": True,
    "gridcolor": GRID,
    "zeroline": False,
    "ticklabelstandoff": 4,
    "exponentformat": "SI",
    "title": {"standoff": 6},
}
TEMPLATE = {
    "layout": {
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
        "margin": {"l": 10, "r": 16, "t": 26, "b": 10},
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "traceorder": "normal"},
        "hoverlabel": {"namelength": -1, "align": "left"},
        "showlegend": True,
        "xaxis": _AXIS,
        "yaxis": _AXIS,
    }
}
LINE_HEIGHT = 16  # pixels
CHARACTER_WIDTH = 7.5  # pixels, of a lower-case Latin letter
CAPITAL_WIDTH = 1.3  # characters
LABEL_WIDTH = 18  # characters, beside an axis or a node
PHONE_WIDTH = 38  # characters, across a chart
LONGEST_LABEL = 300  # characters, after which it is cut
PAGE_POINTS = 80_000  # in all the charts of one sort
KEPT_DIGITS = 4  # of a series' spread


class Link(NamedTuple):
    """A stretch of a chart's time axis that opens an entry of the page."""

    address: str
    start: Any
    end: Any
    lane: float | None = None  # its y, or None if it spans the chart's height


@dataclass(frozen=True)
class Chart:
    """Plotly's traces and layout as plain data, with what the page shows around them."""

    title: str
    traces: list[Trace]
    layout: dict[str, Any] = field(default_factory=dict)
    height: int = 220
    note: str = ""
    links: list[Link] = field(default_factory=list)
    min_width: int = 0  # pixels: on a narrower screen it scrolls sideways


@dataclass(frozen=True)
class Section:
    """Charts under a heading. The folded ones are drawn when the reader opens them."""

    title: str
    note: str
    charts: list[Chart]
    folded: list[Chart] = field(default_factory=list)
    side_by_side: bool = False
    by_group: bool = False  # each chart's title is a group, which the page's filter may choose


@dataclass
class Detail:
    """What a reader sees of one incident or item, beyond its reason."""

    charts: list[Chart] = field(default_factory=list)
    marked: list[str] = field(default_factory=list)  # a text, in pieces: every second one is to blame
    parts: list[tuple[str, ...]] = field(default_factory=list)  # a table, with its heading
    notes: list[str] = field(default_factory=list)  # sentences


def points_for(curves: int) -> int:
    """How many points each of so many curves may have."""
    return int(np.clip(PAGE_POINTS // max(1, curves), MIN_POINTS, MAX_POINTS))


def escaped(text: object) -> str:
    """Users' text for Plotly, which would otherwise take it for markup or for TeX."""
    return html.escape(str(text), quote=False).replace("$", "&#36;")


def wrapped(text: object, width: int = PHONE_WIDTH) -> str:
    """Like `escaped`, in lines. They break after a space or a separator, and inside a word only if that fills one."""
    label = str(text)
    if len(label) > LONGEST_LABEL:
        label = f"{label[:LONGEST_LABEL]}…"
    lines = [""]
    for word in re.findall(r"[^\s_/.-]*[\s_/.-]?", label):
        pieces = [word] if width_of(word) <= width else list(word)
        for piece in pieces:
            if lines[-1] and width_of((lines[-1] + piece).rstrip()) > width:
                lines.append("")
            lines[-1] += piece
    return "<br>".join(map(escaped, lines))


def width_of(text: str) -> float:
    """A text's width, in lower-case Latin characters."""
    if text.isascii() and text.islower():
        return len(text)
    return sum(map(_width_of_character, text))


def _width_of_character(character: str) -> float:
    if unicodedata.east_asian_width(character) in "WF":  # wide, or full-width
        return 2
    return CAPITAL_WIDTH if character.isupper() else 1


def lines_in(label: str) -> int:
    return label.count("<br>") + 1


def numbers(values: Any) -> list[float | None]:
    """Rounded for JSON, with None for NaN and infinity. A spike does not cost the usual values their digits."""
    values = np.asarray(values, dtype=float)
    is_finite = np.isfinite(values)
    finite = np.sort(values[is_finite])
    if not len(finite):
        return [None] * len(values)
    # Half the distance between the quartiles, or else between the extremes. Halving first cannot overflow.
    spread = finite[3 * len(finite) // 4] / 2 - finite[len(finite) // 4] / 2
    if not spread:
        spread = finite[-1] / 2 - finite[0] / 2
    can_be_rounded = 1e-15 < spread < 1e15 and np.abs(finite).max() < 1e100
    if can_be_rounded:
        values = values.round(KEPT_DIGITS - 1 - int(np.floor(np.log10(spread))))
    return list(np.where(is_finite, values, np.array(None)).tolist())


def line(x: Any, y: Any, name: str, colour: str = BLUE, dash: str = "solid", **more: Any) -> Trace:
    return {
        "x": x,
        "y": numbers(y),
        "name": name,
        "mode": "lines",
        "line": {"color": colour, "dash": dash, "width": 1.5},
        **more,
    }


def dots(
    x: Any,
    y: Any,
    name: str,
    colour: str,
    symbol: str = "circle",
    size: Any = 7,
    hover: Iterable[object] = (),
    **more: Any,
) -> Trace:
    """Make a trace of markers. `hover` has a text for each, if they are to have any."""
    marker = {"color": colour, "symbol": symbol, "size": size, "line": {"width": 0}}
    trace = {"x": x, "y": numbers(y), "name": name, "mode": "markers", "marker": marker, **more}
    texts = [wrapped(text) for text in hover]
    if texts:
        trace |= {"hovertext": texts, "hoverinfo": "text"}
    return trace


def edges(ends: Any, are_arrows: bool, colour: str = EDGE) -> Trace:
    """A graph's edges as one trace. `ends` is (edges, 2, 2): the x and y of each one's two ends."""
    points = np.array(ends, float).reshape(-1, 2, 2)
    # A third point of NaN lifts the pen between edges.
    strokes = np.pad(points, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan)
    x, y = strokes.reshape(-1, 2).T
    trace = line(numbers(x), y, "", colour, showlegend=False, hoverinfo="skip")
    if are_arrows:
        trace["mode"] = "lines+markers"
        trace["marker"] = {
            "symbol": "arrow",
            "angleref": "previous",
            "standoff": 8,
            "size": [0, 11, 0] * len(strokes),  # a head at each edge's second end
            "opacity": 1,
            "line": {"width": 0},
        }
    return trace


def vertical_line(x: Any, colour: str = RED, dash: str = "dash") -> dict[str, Any]:
    return {
        "type": "line",
        "x0": x,
        "x1": x,
        "yref": "paper",
        "y0": 0,
        "y1": 1,
        "line": {"color": colour, "dash": dash, "width": 1.5},
    }


def axes(x: str, y: str, **more: Any) -> dict[str, Any]:
    return {"xaxis": {"title": {"text": wrapped(x)}}, "yaxis": {"title": {"text": escaped(y)}}, **more}
