"""The parts that every chart is made of. A figure is Plotly's JSON; the page's script adds the common style."""

import html
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from amiss._utils.arrays import Floats, Ints
from amiss.schema.batch import Batch

Trace = dict[str, Any]

# Okabe and Ito's colours, which colour-blind readers can tell apart. Shapes and dashes say the same again.
BLUE, RED, ORANGE, GREY, PALE = "#0072B2", "#D55E00", "#E69F00", "#6b7280", "#cfe3f1"


@dataclass(frozen=True)
class Chart:
    title: str
    traces: list[Trace]
    layout: dict[str, Any] = field(default_factory=dict)
    height: int = 220
    note: str = ""


@dataclass(frozen=True)
class Section:
    """Charts under a heading. The folded ones are drawn when the reader opens them."""

    title: str
    note: str
    charts: list[Chart]
    folded: list[Chart] = field(default_factory=list)
    side_by_side: bool = False


@dataclass
class Detail:
    """What a reader sees of one incident or item, beyond its reason."""

    charts: list[Chart] = field(default_factory=list)
    marked: list[str] = field(default_factory=list)  # a text, in pieces: every second one is to blame
    parts: list[tuple[str, ...]] = field(default_factory=list)  # a table, with its heading
    image: str = ""  # a data address


def literal(text: object) -> str:
    """Users' text for Plotly, which would otherwise take it for markup."""
    return html.escape(str(text)[:300], quote=False)


def numbers(values: Any) -> list[float | None]:
    """Short in JSON, which has no NaN or infinity."""
    return [float(f"{value:.7g}") if np.isfinite(value) else None for value in np.asarray(values, dtype=float)]


def thinned(values: Floats, most: int) -> Ints:
    """The positions of the lowest and the highest value of each stretch, so that no spike is lost."""
    if len(values) <= most:
        return np.arange(len(values))
    size = -(-len(values) // max(1, most // 2))
    grid = np.pad(values, (0, -len(values) % size), mode="edge").reshape(-1, size)
    ends = (
        np.where(np.isnan(grid), np.inf, grid).argmin(axis=1),
        np.where(np.isnan(grid), -np.inf, grid).argmax(axis=1),
    )
    return np.unique(
        np.r_[0, len(values) - 1, (np.array(ends) + size * np.arange(len(grid))).ravel()].clip(max=len(values) - 1)
    )


def when(data: Batch, rows: Ints) -> list[Any]:
    """The rows' places on a time axis: by the local clock, or the user's own numbers."""
    if data.times is None:
        return list(rows.tolist())
    if np.isnan(data.times.clock[0]):
        return list(data.times.seconds[rows].tolist())
    return list(
        np.datetime_as_string((data.times.clock[rows] * 1000).round().astype("datetime64[ms]"), unit="auto").tolist()
    )


def time_axis(data: Batch) -> dict[str, Any]:
    return (
        {"title": {"text": "row"}}
        if data.times is None
        else {"type": "linear" if np.isnan(data.times.clock[0]) else "date"}
    )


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
    texts = [literal(each) for each in hover]
    marker = {"color": colour, "symbol": symbol, "size": size, "line": {"width": 0}}
    return {"x": x, "y": numbers(y), "name": name, "mode": "markers", "marker": marker, **more} | (
        {"hovertext": texts, "hoverinfo": "text"} if texts else {}
    )


def band(start: Any, stop: Any) -> dict[str, Any]:
    """Shading over a stretch of time. Its outline keeps a short one visible."""
    shade = {"fillcolor": "rgba(213,94,0,0.13)", "line": {"width": 1, "color": "rgba(213,94,0,0.25)"}, "layer": "below"}
    return {"type": "rect", "x0": start, "x1": stop, "yref": "paper", "y0": 0, "y1": 1, **shade}


def upright(x: Any, colour: str = RED) -> dict[str, Any]:
    return {
        "type": "line",
        "x0": x,
        "x1": x,
        "yref": "paper",
        "y0": 0,
        "y1": 1,
        "line": {"color": colour, "dash": "dash", "width": 1.5},
    }


def axes(x: str, y: str, **more: Any) -> dict[str, Any]:
    return {"xaxis": {"title": {"text": literal(x)}}, "yaxis": {"title": {"text": literal(y)}}, **more}
