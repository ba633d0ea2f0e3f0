"""Read a set of graphs in the TU format (Morris et al. 2020), from a folder or a zip."""

import io
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from amiss.errors import AmissError, log
from amiss.items.graphs import GraphBatch

EDGES = "_A.txt"


def read(files: Mapping[str, Callable[[], bytes]], place: str) -> GraphBatch:
    """`files` gives the content of each file by its name."""
    sets = [name.removesuffix(EDGES) for name in files if name.endswith(EDGES)]
    if len(sets) != 1:
        raise AmissError(f"{place} holds {len(sets)} TU sets (files named …{EDGES}); give one at a time")

    def wrong(part: str, problem: str) -> AmissError:
        return AmissError(f"{place}: {sets[0]}_{part}.txt {problem}; get a whole copy of the set")

    def table(part: str, rows: int | None = None, of: str = "") -> Any:
        if (content := files.get(f"{sets[0]}_{part}.txt")) is None:
            return None
        try:
            data = content()
            found = pd.read_csv(io.BytesIO(data), header=None, dtype=float).values if data.strip() else np.empty((0, 2))
        except ValueError as error:
            raise wrong(part, f"holds something other than numbers ({str(error).strip()})") from error
        if np.isnan(found).any():
            raise wrong(part, f"lacks a number on line {np.isnan(found).any(axis=1).argmax() + 1}")
        if rows is not None and len(found) != rows:
            raise wrong(part, f"has {len(found):,} lines for {rows:,} {of}")
        return found

    if (indicator := table("graph_indicator")) is None or not len(indicator):
        raise wrong("graph_indicator", "is missing or empty")
    owners, ends = indicator[:, 0].astype(np.int64) - 1, table("A").astype(np.int64) - 1
    if owners.min() < 0 or owners.max() >= 2 * len(owners):
        raise wrong("graph_indicator", "must number the graphs from 1")
    if ends.shape[1] != 2 or (outside := ((ends < 0) | (ends >= len(owners))).any(axis=1)).any():
        line = 1 if ends.shape[1] != 2 else outside.argmax() + 1
        numbered = f"{len(owners):,} nodes of {sets[0]}_graph_indicator.txt"
        raise wrong("A", f"does not name two of the {numbered} on line {line}")
    if (across := owners[ends[:, 0]] != owners[ends[:, 1]]).any():
        raise wrong("A", f"joins two graphs of {sets[0]}_graph_indicator.txt on line {across.argmax() + 1}")
    sizes, order = np.bincount(owners), np.argsort(owners, kind="stable")
    nodes, edges = table("node_labels", len(owners), "nodes"), table("edge_labels", len(ends), "edges")
    classes = table("graph_labels", len(sizes), "graphs")
    attributes = table("edge_attributes", len(ends), "edges")
    weights = attributes[:, 0] if attributes is not None and attributes.shape[1] == 1 else None
    if sum(name.endswith("_attributes.txt") for name in files) > (weights is not None):
        log.info(f"The continuous attributes in {place} are not used: graphs are compared by their labels and edges.")
    sources, targets = np.argsort(order)[ends].T
    return GraphBatch.from_edges(
        sizes, sources, targets, _labels(None if nodes is None else nodes[order]), _labels(edges), weights=weights,
        ids=np.arange(1, len(sizes) + 1), labels=_labels(classes), node_names=order + 1,
    )  # fmt: skip


def _labels(rows: Any) -> Any:
    """One label for each line of a labels file. Several numbers on a line are joined with commas."""
    if rows is None:
        return None
    rows = rows.astype(np.int64) if (rows == rows.round()).all() else rows
    return rows[:, 0] if rows.shape[1] == 1 else np.array([",".join(map(str, row)) for row in rows.tolist()])
