"""The base class of the detectors for graphs. It explains by unseen subtrees, and the most similar normal graph."""

from abc import abstractmethod
from functools import partial

import numpy as np

from amiss._utils.arrays import Floats, Ints
from amiss._utils.formatting import counted, listing
from amiss.base import Detector, Explanation, Parts, Scores
from amiss.graphs.colours import ROUNDS, colours_of
from amiss.graphs.index import GraphIndex, query_of
from amiss.items import molecules
from amiss.items.graphs import GraphBatch, Shapes

BLOCK = 1024  # graphs at a time
NO_NODES = "(no nodes)"
EMPTY_REASON = "a graph without nodes"


class GraphDetector(Detector[GraphBatch]):
    index: GraphIndex

    @abstractmethod
    def measure(self, shapes: Shapes) -> Floats:
        """The scores of some graphs."""

    def score(self, batch: GraphBatch, memory: Floats) -> Scores:
        blocks = np.array_split(np.arange(len(batch)), 1 + len(batch) // BLOCK)
        scores = np.concatenate([self.measure(batch.shapes.take(rows)) for rows in blocks])
        return Scores(scores, partial(self._explain, batch))

    @property
    def outlier_cutoff(self) -> float:
        median, high = self.calibration.threshold(0.5), self.calibration.threshold(0.2)
        return max(0.5, median + 6 * (high - median))

    def facts(self) -> list[str]:
        return [counted(len(self.index), "distinct graph")]

    def _explain(self, batch: GraphBatch, which: Ints, _: Floats | None) -> Explanation:
        """Blame a node for each Weisfeiler-Lehman round in which its colour is unseen. Rarity breaks the ties."""
        batch, index = batch[which], self.index
        frequencies = index.frequencies(colours_of(batch.shapes, ROUNDS, edge_labels=True))
        unseen, rarity = (frequencies == 0).sum(axis=1), -np.log((frequencies + 0.5) / (len(index) + 1)).mean(axis=1)
        blame = 4.0 ** (unseen + rarity / np.log(2 * len(index) + 3))
        nearest, similarities = index.nearest(*query_of(batch.shapes), 1)

        causes, reasons, item, parts, values, shares = [], [], [], [], [], []
        for row in range(len(batch)):
            own = slice(*batch.shapes.node_starts[row : row + 2])
            names, labels = batch.nodes(row)
            order = np.argsort(-blame[own], kind="stable")
            like = f"most like {index.ids[nearest[row, 0]]} ({similarities[row, 0]:.0%} alike)"
            causes.append(names[order[0]] if names else NO_NODES)
            reasons.append(f"{_describe_nodes(batch, row, order, unseen[own])}; {like}" if names else EMPTY_REASON)
            item += [row] * max(1, len(names))
            parts += [names[node] for node in order] or [NO_NODES]
            values += [labels[node] for node in order] or [""]
            shares += list(blame[own][order] / blame[own].sum()) or [1.0]
        return Explanation(causes, reasons, Parts(np.array(item), parts, values, [None] * len(parts), np.array(shares)))


def _describe_nodes(batch: GraphBatch, row: int, order: Ints, unseen: Ints) -> str:
    """The worst nodes; for a molecule, the fragment around the very worst."""
    most, names = int(unseen[order[0]]), batch.nodes(row)[0]
    worst = [int(node) for node in order if unseen[node] == most] if most else order[:1].tolist()
    word, nodes = "unfamiliar" if most else "rare", listing([names[node] for node in worst], 4)
    if batch.molecules is None or batch.molecules[row] is None:
        return f"{word} around {'nodes' if len(worst) > 1 else 'node'} {nodes}"
    radius = ROUNDS + 1 - most if most else 1
    return f"{word} fragment {molecules.fragment(batch.molecules[row], worst, max(1, radius))} at {nodes}"
