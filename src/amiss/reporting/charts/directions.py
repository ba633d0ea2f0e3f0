"""Draw where vectors point."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from amiss.core.arrays import Ints
from amiss.directions.vectors import VectorDetector, Vectors
from amiss.reporting.charts.figures import (
    BLUE,
    EDGE,
    GREY,
    INK,
    PALE,
    RED,
    Chart,
    Section,
    Trace,
    axes,
    dots,
    numbers,
)
from amiss.reporting.charts.findings import Findings
from amiss.reporting.charts.scores import some_of
from amiss.search.units import UnitVectors


def vector_sections(findings: Findings) -> list[Section]:
    if (key := findings.worst_group) is None:
        return []
    result, title, rate = findings.result, findings.title_of(key), findings.summary.rate
    units, detector = cast(Vectors, result.batch.items).units, result.baselines.by_key[key].detector
    rows, p_values = result.batch.groups[key].rows, result.verdicts.p_values
    quiet, alarms = some_of(rows, p_values[rows], p_values[rows] <= rate)
    labels = [f"row {findings.positions[row]}: {result.verdicts.reasons[row]}" for row in alarms]
    if (
        units.width == 3
        and not units.is_sparse
        and isinstance(detector, VectorDetector)
        and not detector.stored.is_sparse
    ):
        note = "Vectors outside the pale region alarm."
        chart = _sphere(detector, rate, units.values[quiet], units.values[alarms], labels)
        return [Section("The sphere", note, [replace(chart, title=title)])]
    note = "The two directions in which they differ most. An alarm among the others is odd in another direction."
    return [Section("Where the vectors point", note, [replace(projection(units, quiet, alarms, labels), title=title)])]


def projection(units: UnitVectors, quiet: Ints, alarms: Ints, labels: list[str]) -> Chart:
    """Principal components, from the cosines, so that sparse rows stay sparse."""
    matrix = units[np.r_[quiet, alarms]].matrix
    cosines = (matrix @ matrix.T).toarray() if units.is_sparse else matrix @ matrix.T
    values, vectors = np.linalg.eigh(cosines - cosines.mean(axis=0) - cosines.mean(axis=1)[:, None] + cosines.mean())
    x, y = (vectors[:, k] * np.sqrt(abs(values[k])) for k in (-1, max(-2, -len(values))))
    traces = [
        dots(numbers(x[: len(quiet)]), y[: len(quiet)], "fine", BLUE, size=5, opacity=0.4, hoverinfo="skip"),
        dots(numbers(x[len(quiet) :]), y[len(quiet) :], "alarm", RED, "x", 8, labels),
    ]
    return Chart("", traces, axes("first direction", "second direction"), 400)


def _sphere(
    detector: VectorDetector, rate: float, quiet: NDArray[np.floating], alarms: NDArray[np.floating], labels: list[str]
) -> Chart:
    """The normal region is found by asking the model about points all around the mean direction."""
    stored = detector.stored.values
    mean = UnitVectors.scaled(stored.sum(axis=0, keepdims=True) + 1e-12)[0].values
    widest_gap = float((1 - np.vstack([stored, quiet]) @ mean.T).max())
    reach = min(2.0, 3 * max(widest_gap, detector.calibration.threshold(rate)))
    steps = np.arange(6000) + 0.5
    heights, turns = 1 - reach * steps / len(steps), np.pi * (1 + 5**0.5) * steps  # a Fibonacci spiral
    rings = np.sqrt(1 - heights**2)[:, None] * np.c_[np.cos(turns), np.sin(turns)]
    grid = heights[:, None] * mean + rings @ np.linalg.svd(mean)[2][1:]
    inside = detector.calibration.p_values(detector.measure(UnitVectors.of(grid))[0]) > rate
    traces = [
        _on_globe(grid[inside], "normal region", PALE, size=8, hoverinfo="skip"),
        _on_globe(quiet, "fine", BLUE, size=3, hoverinfo="skip"),
        _on_globe(mean.astype(float), "mean direction", INK, symbol="star", size=13, hoverinfo="name"),
        _on_globe(alarms, "alarm", RED, symbol="x", size=9, hover=labels),
    ]
    lines = {"showgrid": True, "gridcolor": EDGE}
    is_hidden = (alarms @ mean.T < 0).any()
    note = (
        "Some lie on the far side, so the whole sphere is flattened to a disc." if is_hidden else "Drag it to turn it."
    )
    facing = {
        "type": "azimuthal equal area" if is_hidden else "orthographic",
        "rotation": {"lon": traces[2]["lon"][0], "lat": traces[2]["lat"][0]},
    }
    geo = {
        "projection": facing,
        "showcoastlines": False,
        "framecolor": GREY,
        "bgcolor": "rgba(0,0,0,0)",
        "lonaxis": lines,
        "lataxis": lines,
    }
    return Chart("", traces, {"geo": geo}, 440, note)


def _on_globe(points: NDArray[np.floating], name: str, colour: str, **style: Any) -> Trace:
    trace = dots(None, [], name, colour, **style)
    del trace["x"], trace["y"]
    east, north = (np.degrees(np.arctan2(points[:, 1], points[:, 0])), np.degrees(np.arcsin(points[:, 2].clip(-1, 1))))
    return trace | {"type": "scattergeo", "lon": numbers(east), "lat": numbers(north)}
