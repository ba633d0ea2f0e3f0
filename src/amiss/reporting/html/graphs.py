"""Draw a graph with its blamed nodes coloured."""

import base64

import numpy as np
from scipy.sparse import coo_array, csgraph

from amiss._utils.arrays import Floats, Ints
from amiss._utils.extras import require
from amiss.items.graphs import GraphBatch
from amiss.items.molecules import chemistry
from amiss.reporting.html.figures import BLUE, RED, Chart, Detail, dots, line, literal, numbers
from amiss.reporting.html.findings import Findings, Group
from amiss.streaming.tracker import Incident

MAX_NODES = 120
MAX_LABELLED = 40
MAX_ARROWS = 200
EDGE = "#b8bec7"


def graph_detail(findings: Findings, group: Group, episode: Incident) -> Detail:
    batch, row = findings.result.batch.items, findings.row_of(episode.peak.position)
    assert isinstance(batch, GraphBatch)
    (names, labels), parts = batch.nodes(row), findings.parts(group.detector, np.array([row]))
    if not names:
        return Detail()
    worst = set(parts["part"][parts["share"] > 0.6 * parts["share"].max()])
    blamed = np.array([name in worst for name in names])
    if batch.molecules is not None and batch.molecules[row] is not None:
        return Detail(image=_molecule(batch.molecules[row], np.flatnonzero(blamed).tolist()))

    edges = batch.edges(row)
    joins = coo_array((np.ones(len(edges)), edges.T), shape=(len(names),) * 2).tocsr()
    kept = np.argsort(
        csgraph.dijkstra(joins, directed=False, indices=names.index(parts["part"].iloc[0])), kind="stable"
    )[:MAX_NODES]
    joins = joins[kept][:, kept]
    places = _laid_out(csgraph.shortest_path(joins, directed=False))
    strokes = np.pad(places[np.array(joins.nonzero()).T], ((0, 0), (0, 1), (0, 0)), constant_values=np.nan).reshape(
        -1, 2
    )
    traces = [line(numbers(strokes[:, 0]), strokes[:, 1], "", EDGE, showlegend=False, hoverinfo="skip")]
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
        texts = {"mode": "markers+text", "text": [literal(names[k][:24]) for k in nodes], "textposition": "top center"}
        traces.append(trace | texts if len(kept) <= MAX_LABELLED or len(nodes) <= 10 else trace)
    note = f"The {len(kept)} nodes nearest the blame, of {len(names):,}." * (len(kept) < len(names))
    arrows = _arrows(batch.arcs(row), kept, places) if group.detector.heeds_direction else []
    layout = {"xaxis": {"visible": False}, "yaxis": {"visible": False}, "annotations": arrows}
    return Detail([Chart("", traces, layout, 320, note)])


def _arrows(arcs: Ints, kept: Ints, places: Floats) -> list[dict[str, object]]:
    """Plotly's annotations for the arcs between the nodes that are `kept`, which have these `places`."""
    at = {node: numbers(place) for node, place in zip(kept.tolist(), places, strict=True)}
    drawn = [
        (at[source], at[target])
        for source, target in arcs.tolist()
        if source != target and {source, target} <= at.keys()
    ]
    style = {"axref": "x", "ayref": "y", "text": "", "arrowhead": 2, "arrowwidth": 1.5, "arrowcolor": EDGE}
    ends = {"standoff": 7, "startstandoff": 7}  # pixels, so that the nodes stay in view
    return [{"ax": ax, "ay": ay, "x": x, "y": y, **style, **ends} for (ax, ay), (x, y) in drawn[:MAX_ARROWS]]


def _laid_out(steps: Floats) -> Floats:
    """Places whose distances follow the graph's, by stress majorisation. Its parts lie a little apart."""
    steps = np.where(np.isinf(steps), steps[np.isfinite(steps)].max() + 1, steps)
    weights, places = (
        np.divide(1, steps**2, out=np.zeros_like(steps), where=steps > 0),
        np.random.default_rng(0).normal(size=(len(steps), 2)),
    )
    spread = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights)
    for _ in range(150):
        pulls = weights * steps / np.linalg.norm(places[:, None] - places, axis=2).clip(min=1e-9)
        places = spread @ (np.diag(pulls.sum(axis=1)) - pulls) @ places
    return np.asarray(places)


def _molecule(binary: bytes, atoms: list[int]) -> str:
    draw = require("rdkit.Chem.Draw.rdMolDraw2D", "chem")
    picture, molecule = draw.MolDraw2DSVG(420, 220), chemistry().Mol(binary)
    molecule.RemoveAllConformers()
    picture.drawOptions().fixedBondLength = 32
    picture.drawOptions().useBWAtomPalette()
    draw.PrepareAndDrawMolecule(
        picture,
        molecule,
        highlightAtoms=atoms,
        highlightAtomColors=dict.fromkeys(atoms, (1, 0.68, 0.4)),
        highlightBonds=[],
    )
    picture.FinishDrawing()
    return "data:image/svg+xml;base64," + base64.b64encode(picture.GetDrawingText().encode()).decode()
