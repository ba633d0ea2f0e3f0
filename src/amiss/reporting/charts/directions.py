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

SPHERE_POINTS = 6000  # at which the model is asked whether a direction is normal
GOLDEN_TURN = np.pi * (1 + 5**0.5)  # radians between the points of a Fibonacci spiral, which covers a sphere evenly


def vector_sections(findings: Findings) -> list[Section]:
    """Draw the worst group's vectors: on the sphere if they have three dimensions, and else projected."""
    key = findings.worst_group
    if key is None:
        return []
    result = findings.result
    title = findings.title_of(key)
    rate = findings.summary.rate
    units = cast(Vectors, result.batch.items).units
    detector = result.baselines.by_key[key].detector
    rows = result.batch.groups[key].rows
    p_values = result.verdicts.p_values[rows]
    quiet, alarms = some_of(rows, p_values, p_values <= rate)
    labels = [f"row {findings.positions[row]}: {result.verdicts.reasons[row]}" for row in alarms]
    fits_on_globe = units.width == 3 and not units.is_sparse
    if fits_on_globe and isinstance(detector, VectorDetector) and not detector.stored.is_sparse:
        note = "Vectors outside the pale region alarm."
        chart = _sphere(detector, rate, units.values[quiet], units.values[alarms], labels)
        return [Section("The sphere", note, [replace(chart, title=title)])]
    note = "The two directions in which they differ most. An alarm among the others is odd in another direction."
    return [Section("Where the vectors point", note, [replace(projection(units, quiet, alarms, labels), title=title)])]


def projection(units: UnitVectors, quiet: Ints, alarms: Ints, labels: list[str]) -> Chart:
    """Principal components, from the cosines, so that sparse rows stay sparse."""
    matrix = units[np.r_[quiet, alarms]].matrix
    cosines = (matrix @ matrix.T).toarray() if units.is_sparse else matrix @ matrix.T
    centred = cosines - cosines.mean(axis=0) - cosines.mean(axis=1)[:, None] + cosines.mean()
    variances, components = np.linalg.eigh(centred)  # the largest last
    second = -2 if len(variances) > 1 else -1
    x = components[:, -1] * np.sqrt(abs(variances[-1]))
    y = components[:, second] * np.sqrt(abs(variances[second]))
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
    grid = _cap_around(mean, reach)
    is_normal = detector.calibration.p_values(detector.measure(UnitVectors.of(grid))[0]) > rate
    centre = _on_globe(mean.astype(float), "mean direction", INK, symbol="star", size=13, hoverinfo="name")
    traces = [
        _on_globe(grid[is_normal], "normal region", PALE, size=8, hoverinfo="skip"),
        _on_globe(quiet, "fine", BLUE, size=3, hoverinfo="skip"),
        centre,
        _on_globe(alarms, "alarm", RED, symbol="x", size=9, hover=labels),
    ]
    if (alarms @ mean.T < 0).any():
        view = "azimuthal equal area"
        note = "Some lie on the far side, so the whole sphere is flattened to a disc."
    else:
        view = "orthographic"
        note = "Drag it to turn it."
    facing = {"type": view, "rotation": {"lon": centre["lon"][0], "lat": centre["lat"][0]}}
    lines = {"showgrid": True, "gridcolor": EDGE}
    geo = {
        "projection": facing,
        "showcoastlines": False,
        "framecolor": GREY,
        "bgcolor": "rgba(0,0,0,0)",
        "lonaxis": lines,
        "lataxis": lines,
    }
    return Chart("", traces, {"geo": geo}, 440, note)


def _cap_around(mean: NDArray[np.floating], reach: float) -> NDArray[np.floating]:
    """Return (points, 3) that evenly cover the sphere within a cosine distance of `reach` from the `mean`, (1, 3)."""
    steps = np.arange(SPHERE_POINTS) + 0.5
    heights = 1 - reach * steps / len(steps)
    turns = GOLDEN_TURN * steps
    rings = np.sqrt(1 - heights**2)[:, None] * np.c_[np.cos(turns), np.sin(turns)]
    across = np.linalg.svd(mean)[2][1:]  # two directions at right angles to the mean
    return np.asarray(heights[:, None] * mean + rings @ across)


def _on_globe(points: NDArray[np.floating], name: str, colour: str, **style: Any) -> Trace:
    trace = dots(None, [], name, colour, **style)
    del trace["x"], trace["y"]
    east = np.degrees(np.arctan2(points[:, 1], points[:, 0]))
    north = np.degrees(np.arcsin(points[:, 2].clip(-1, 1)))
    return trace | {"type": "scattergeo", "lon": numbers(east), "lat": numbers(north)}
