"""Draw a graph with its blamed nodes and edges coloured."""

from typing import Any, cast

import numpy as np
from scipy.sparse import coo_array, csgraph

from amiss.alerting.tracker import Incident
from amiss.core.arrays import Floats, Ints, Objects
from amiss.core.formatting import figure
from amiss.items.graphs import GraphBatch
from amiss.reporting.charts.figures import (
    BLUE,
    CHARACTER_WIDTH,
    LABEL_WIDTH,
    LINE_HEIGHT,
    RED,
    Chart,
    Detail,
    Trace,
    dots,
    edges,
    lines_in,
    numbers,
    width_of,
    wrapped,
)
from amiss.reporting.charts.findings import Findings
from amiss.reporting.charts.molecules import molecule_chart

MAX_NODES = 120
MAX_LABELLED = 40
MIN_APART = 0.45  # of an edge's length
WIDTH, HEIGHT = 320, 300  # pixels, on a phone


def graph_detail(findings: Findings, episode: Incident) -> Detail:
    batch, row = findings.result.batch.items, findings.row_of(episode)
    assert isinstance(batch, GraphBatch)
    (names, labels), named = batch.nodes(row), cast(list[list[int]], findings.explanation(episode).named)[0]
    if not names:
        return Detail()
    if batch.molecules is not None and batch.molecules[row] is not None:
        return Detail([molecule_chart(batch.molecules[row], {atom: names[atom] for atom in named})])

    blamed = np.isin(np.arange(len(names)), named)
    pairs = batch.edges(row)
    joins = coo_array((np.ones(len(pairs)), pairs.T), shape=(len(names),) * 2).tocsr()
    steps = csgraph.dijkstra(joins, directed=False, indices=named or [0], min_only=True)
    kept = np.argsort(steps, kind="stable")[:MAX_NODES]
    joins = joins[kept][:, kept]
    places = _laid_out(csgraph.shortest_path(joins, directed=False))
    at = {node: k for k, node in enumerate(kept.tolist())}
    judge = cast(Any, findings.judge_of(episode))
    is_directed = judge.heeds_direction
    arcs = (
        [(at[a], at[b]) for a, b in batch.arcs(row).tolist() if a != b and a in at and b in at] if is_directed else []
    )
    traces = [edges(places[np.array(arcs) if arcs else np.array(joins.nonzero()).T], bool(arcs))]
    for edge in judge.odd_edges(batch[row]):
        traces += _marked(places[[at[edge.source], at[edge.target]]], edge.weight, edge.usual)
    texts, frame = _labels([names[node] for node in kept], places)
    for chosen, name, colour, symbol in (
        (~blamed[kept], "node", BLUE, "circle"),
        (blamed[kept], "to blame", RED, "diamond"),
    ):
        nodes: Ints = kept[chosen]
        trace = dots(
            numbers(places[chosen, 0]),
            places[chosen, 1],
            name,
            colour,
            symbol,
            13,
            (f"{names[k]} {labels[k]}" for k in nodes),
        )
        shown = {"mode": "markers+text", "text": texts[chosen].tolist(), "textposition": "top center"}
        traces.append(trace | shown)
    note = f"The {len(kept)} nodes nearest the blame, of {len(names):,}." if len(kept) < len(names) else ""
    return Detail([Chart("", traces, frame, HEIGHT + 40, note)])


def _marked(ends: Floats, weight: float, usual: str) -> list[Trace]:
    """An edge of unusual weight, between the places `ends`, (2, 2): a thick stroke, and the numbers at its middle."""
    stroke = edges(ends[None], False, RED)
    stroke["line"]["width"] = 4
    x, y = ends.mean(axis=0, keepdims=True).T
    text = f"{figure(weight, digits=4)}<br>(expected {usual})"
    rises = np.prod(ends[1] - ends[0]) > 0
    clear_side = "bottom right" if rises else "bottom left"
    label = dots(numbers(x), y, "", RED, size=1, showlegend=False, hoverinfo="skip")
    return [stroke, label | {"mode": "markers+text", "text": [text], "textposition": clear_side}]


def _labels(names: list[str], places: Floats) -> tuple[Objects, dict[str, Any]]:
    """Each node's label, unless on a phone that would hit an earlier one; and axes that leave room for them."""
    texts = np.array([wrapped(name, LABEL_WIDTH) for name in names], dtype=object)
    widths = np.array([min(width_of(name), LABEL_WIDTH) for name in names]) * CHARACTER_WIDTH + 8
    heights = np.array(list(map(lines_in, texts))) * LINE_HEIGHT + 4
    before, after = np.array([widths.max() / 2, 14]), np.array([widths.max() / 2, min(heights.max() + 14, HEIGHT / 2)])
    low, scale = places.min(axis=0), (np.array([WIDTH, HEIGHT]) - before - after) / np.ptp(places, axis=0).clip(min=1)
    (x, y), kept = ((places - low) * scale).T, list[int]()
    for at in range(len(names)):
        is_beside = np.abs(x[kept] - x[at]) >= (widths[kept] + widths[at]) / 2
        if (is_beside | (y[kept] >= y[at] + heights[at]) | (y[kept] + heights[kept] <= y[at])).all():
            kept.append(at)
    ranges = np.c_[low - before / scale, low + (np.array([WIDTH, HEIGHT]) - before) / scale].tolist()
    frame = {axis: {"visible": False, "range": own} for axis, own in zip(("xaxis", "yaxis"), ranges, strict=True)}
    return np.where(np.isin(np.arange(len(names)), kept[:MAX_LABELLED]), texts, ""), frame


def _laid_out(steps: Floats) -> Floats:
    """Places whose distances follow the graph's, by stress majorisation. Its parts lie a little apart."""
    steps = np.where(np.isinf(steps), steps[np.isfinite(steps)].max() + 1, steps)
    weights = np.divide(1, steps**2, out=np.zeros_like(steps), where=steps > 0)
    places = np.random.default_rng(0).normal(size=(len(steps), 2))
    spread = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights)
    for _ in range(150):
        pulls = weights * steps / np.linalg.norm(places[:, None] - places, axis=2).clip(min=1e-9)
        places = spread @ (np.diag(pulls.sum(axis=1)) - pulls) @ places
    for _ in range(20):  # nodes with the same neighbours would lie on each other
        apart = places[:, None] - places
        pushes = (MIN_APART / np.linalg.norm(apart, axis=2).clip(min=1e-9) - 1).clip(min=0)
        places += (apart * pushes[..., None]).sum(axis=1) / 3
    return np.asarray(places)
