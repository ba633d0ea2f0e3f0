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
BLUE, RED, ORANGE, GREY, PALE = "#0072B2", "#D55E00", "#E69F00", "#6b7280", "#cfe3f1"
INK, GRID, EDGE, SHADE, RANGE = "#1f2937", "#eef0f3", "#b8bec7", "rgba(213,94,0,0.15)", "rgba(107,114,128,0.2)"
IN_THE_DARK = {
    BLUE: "#56B4E9", RED: "#FF8A3D", GREY: "#9ca3af", PALE: "#24425a", INK: "#e5e7eb", GRID: "#2a303b",
    EDGE: "#5b6472", SHADE: "rgba(255,138,61,0.2)", RANGE: "rgba(156,163,175,0.25)",
}  # fmt: skip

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
LINE_HEIGHT, CHARACTER_WIDTH = 16, 7.5  # pixels
LABEL_WIDTH = 18  # characters, beside an axis or a node
PHONE_WIDTH = 38  # characters, across a chart
LONGEST_LABEL = 300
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
    lines, text = [""], str(text) if len(str(text)) <= LONGEST_LABEL else f"{str(text)[:LONGEST_LABEL]}…"
    for word in re.findall(r"[^\s_/.-]*[\s_/.-]?", text):
        for piece in [word] if width_of(word) <= width else word:
            if lines[-1] and width_of((lines[-1] + piece).rstrip()) > width:
                lines.append("")
            lines[-1] += piece
    return "<br>".join(map(escaped, lines))


def width_of(text: str) -> float:
    """A text's width, in lower-case Latin characters."""
    if text.isascii() and text.islower():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1.3 if each.isupper() else 1 for each in text)


def lines_in(label: str) -> int:
    return label.count("<br>") + 1


def numbers(values: Any) -> list[float | None]:
    """Rounded for JSON, with None for NaN and infinity. A spike does not cost the usual values their digits."""
    values = np.asarray(values, dtype=float)
    if not len(known := np.sort(values[is_known := np.isfinite(values)])):
        return [None] * len(values)
    spread = known[3 * len(known) // 4] / 2 - known[len(known) // 4] / 2 or known[-1] / 2 - known[0] / 2
    if 1e-15 < spread < 1e15 and np.abs(known).max() < 1e100:
        values = values.round(KEPT_DIGITS - 1 - int(np.floor(np.log10(spread))))
    return list(np.where(is_known, values, np.array(None)).tolist())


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
    texts = [wrapped(each) for each in hover]
    marker = {"color": colour, "symbol": symbol, "size": size, "line": {"width": 0}}
    return {"x": x, "y": numbers(y), "name": name, "mode": "markers", "marker": marker, **more} | (
        {"hovertext": texts, "hoverinfo": "text"} if texts else {}
    )


def edges(ends: Any, are_arrows: bool, colour: str = EDGE) -> Trace:
    """A graph's edges as one trace. `ends` is (edges, 2, 2): the x and y of each one's two ends."""
    strokes = np.pad(np.array(ends, float).reshape(-1, 2, 2), ((0, 0), (0, 1), (0, 0)), constant_values=np.nan)
    x, y = strokes.reshape(-1, 2).T
    trace = line(numbers(x), y, "", colour, showlegend=False, hoverinfo="skip")
    heads = {"symbol": "arrow", "angleref": "previous", "standoff": 8, "size": [0, 11, 0] * len(strokes), "opacity": 1}
    return trace | {"mode": "lines+markers", "marker": heads | {"line": {"width": 0}}} if are_arrows else trace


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
