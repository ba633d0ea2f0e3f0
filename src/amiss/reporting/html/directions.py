"""Draw text and vectors: the words to blame, and where the vectors point."""

import re
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from amiss._utils.arrays import Ints
from amiss.directions.units import UnitVectors
from amiss.directions.vectors import VectorDetector, Vectors
from amiss.reporting.html.figures import BLUE, GREY, PALE, RED, Chart, Detail, Section, Trace, axes, dots, numbers
from amiss.reporting.html.findings import Findings, Group
from amiss.streaming.tracker import Incident
from amiss.text.masking import LONGEST
from amiss.text.word_blame import MAX_NAMED

POINTS = 1200


def text_detail(findings: Findings, group: Group, episode: Incident) -> Detail:
    parts = findings.parts(group.detector, np.array([findings.row_of(episode.peak.position)]))[:MAX_NAMED]
    words = sorted(parts["part"][parts["share"] > parts["share"].max() / 3], key=len, reverse=True)
    whole = "|".join(rf"(?<![A-Za-z0-9]){re.escape(word)}" if word.isascii() else re.escape(word) for word in words)
    return Detail(marked=re.split(f"({whole})", findings.summary.subject(episode)[:LONGEST]))


def vector_sections(findings: Findings) -> list[Section]:
    group = next(iter(findings.groups.values()))
    alarms, units = findings.alarms(group, POINTS // 2), cast(Vectors, findings.result.batch.items).units
    quiet = np.setdiff1d(group.rows[:: 1 + len(group.rows) // POINTS], findings.alarms(group, len(group.rows)))
    labels = [f"row {row}: {findings.result.verdicts.reasons[row]}" for row in alarms]
    has_region = isinstance(group.detector, VectorDetector) and not group.detector.stored.is_sparse
    if units.width == 3 and not units.is_sparse and has_region:
        note = "Vectors outside the pale region alarm. Drag the sphere to see its far side."
        return [
            Section("The sphere", note, [_sphere(findings, group, units.values[quiet], units.values[alarms], labels)])
        ]
    note = "The two directions in which they differ most. An alarm among the others is odd in another direction."
    return [Section("Where the vectors point", note, [_projection(group, units, quiet, alarms, labels)])]


def _projection(group: Group, units: UnitVectors, quiet: Ints, alarms: Ints, labels: list[str]) -> Chart:
    """Principal components, from the cosines, so that sparse rows stay sparse."""
    matrix = units[np.r_[quiet, alarms]].matrix
    cosines = (matrix @ matrix.T).toarray() if units.is_sparse else matrix @ matrix.T
    values, vectors = np.linalg.eigh(cosines - cosines.mean(axis=0) - cosines.mean(axis=1)[:, None] + cosines.mean())
    x, y = (vectors[:, k] * np.sqrt(abs(values[k])) for k in (-1, max(-2, -len(values))))
    traces = [
        dots(numbers(x[: len(quiet)]), y[: len(quiet)], "fine", BLUE, size=5, opacity=0.4, hoverinfo="skip"),
        dots(numbers(x[len(quiet) :]), y[len(quiet) :], "alarm", RED, "x", 8, labels),
    ]
    return Chart(group.title, traces, axes("first direction", "second direction"), 400)


def _sphere(
    findings: Findings, group: Group, quiet: NDArray[np.floating], alarms: NDArray[np.floating], labels: list[str]
) -> Chart:
    """The normal region is found by asking the model about points all around the mean direction."""
    stored = group.detector.stored.values
    mean = UnitVectors.scaled(stored.sum(axis=0, keepdims=True) + 1e-12)[0].values
    reach = min(
        2.0,
        3
        * max(
            float((1 - np.vstack([stored, quiet]) @ mean.T).max()),
            group.detector.calibration.threshold(findings.result.params.rate),
        ),
    )
    steps = np.arange(6000) + 0.5
    heights, turns = 1 - reach * steps / len(steps), np.pi * (1 + 5**0.5) * steps  # a Fibonacci spiral
    rings = np.sqrt(1 - heights**2)[:, None] * np.c_[np.cos(turns), np.sin(turns)]
    grid = heights[:, None] * mean + rings @ np.linalg.svd(mean)[2][1:]
    inside = (
        group.detector.calibration.p_values(group.detector.measure(UnitVectors.of(grid))[0])
        > findings.result.params.rate
    )
    traces = [
        _on_globe(grid[inside], "normal region", PALE, size=8, hoverinfo="skip"),
        _on_globe(quiet, "fine", BLUE, size=3, hoverinfo="skip"),
        _on_globe(mean.astype(float), "mean direction", "black", symbol="star", size=13, hoverinfo="name"),
        _on_globe(alarms, "alarm", RED, symbol="x", size=9, hover=labels),
    ]
    lines = {"showgrid": True, "gridcolor": "#dde1e6"}
    facing = {"type": "orthographic", "rotation": {"lon": traces[2]["lon"][0], "lat": traces[2]["lat"][0]}}
    geo = {"projection": facing, "showcoastlines": False, "framecolor": GREY, "lonaxis": lines, "lataxis": lines}
    return Chart(group.title, traces, {"geo": geo}, 440)


def _on_globe(points: NDArray[np.floating], name: str, colour: str, **style: Any) -> Trace:
    trace = dots(None, [], name, colour, **style)
    del trace["x"], trace["y"]
    east, north = (np.degrees(np.arctan2(points[:, 1], points[:, 0])), np.degrees(np.arcsin(points[:, 2].clip(-1, 1))))
    return trace | {"type": "scattergeo", "lon": numbers(east), "lat": numbers(north)}
