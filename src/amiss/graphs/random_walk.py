"""The geometric random-walk kernel (Gärtner, Flach and Wrobel 2003), in a form that cannot diverge."""

import math

import numpy as np

from amiss.core.arrays import Floats, Ints
from amiss.core.compiled import vector_kernel
from amiss.errors import AmissError
from amiss.graphs.kernels import Graphs, shapes_of
from amiss.items.graphs import Codes, Neighbors, Shapes

PRECISION = 1e-10  # the sum stops when the longer walks could add no more than this share


def random_walk_kernel(batch: Graphs, other: Graphs | None = None, decay: float = 0.3) -> Floats:
    """`Σₖ decayᵏ · 1ᵀWᵏ1`, where W is the product graph of the nodes with equal labels.

    Each edge weighs `1/√(degree·degree)`, so no eigenvalue of W passes 1 and any decay under 1 converges.
    The published form needs a decay fitted to the largest degree, so there a pair's value depends on the batch.

    Args:
        batch: The graphs of the rows.
        other: The graphs of the columns. By default, `batch`.
        decay: The weight of each further step, between 0 and 1.

    Returns:
        The Gram matrix, (len(batch), len(other)), not normalised.

    Examples:
        >>> from amiss.graphs import GraphBatch
        >>> one_edge = GraphBatch.from_edges([2], [0], [1])
        >>> random_walk_kernel(one_edge, decay=0.5).round(6).tolist()
        [[8.0]]
    """
    if not 0 < decay < 1:
        raise AmissError(f"decay must lie between 0 and 1, not {decay!r}")
    first = shapes_of(batch)
    both = first if other is None else Shapes.joined([first, shapes_of(other)])
    degrees = np.diff(both.edge_starts)
    tails, heads = both.ends()
    weights = 1 / np.sqrt(degrees[tails] * degrees[heads])
    steps = math.ceil(math.log(PRECISION * (1 - decay)) / math.log(decay))
    arrays = both.node_starts, both.edge_starts, both.neighbors, weights, both.node_codes
    first_column = 0 if other is None else len(first)
    return _walks(*arrays, len(first), first_column, float(decay), steps)


@vector_kernel
def _walks(
    node_starts: Ints, edge_starts: Ints, neighbors: Neighbors, weights: Floats, codes: Codes,
    rows: int, first_column: int, decay: float, steps: int,
) -> Floats:  # fmt: skip
    """Iterate `X ← M ∘ (1 + decay·A X Bᵀ)`, with M the matches of labels: the product graph is never built.

    The Gram matrix is of the first `rows` graphs against those from `first_column` on.
    """
    gram = np.empty((rows, len(node_starts) - 1 - first_column))
    for row in range(rows):
        for column in range(gram.shape[1]):
            if first_column == 0 and column < row:  # it is symmetric
                gram[row, column] = gram[column, row]
                continue
            a = node_starts[row]  # the first node of each graph
            b = node_starts[first_column + column]
            height = node_starts[row + 1] - a
            width = node_starts[first_column + column + 1] - b
            walks = np.zeros((height, width))  # X
            half = np.empty((height, width))  # A X
            for _ in range(steps):
                for i in range(height):
                    for j in range(width):
                        half[i, j] = 0.0
                    for edge in range(edge_starts[a + i], edge_starts[a + i + 1]):
                        for j in range(width):
                            half[i, j] += weights[edge] * walks[neighbors[edge], j]
                for i in range(height):
                    for j in range(width):
                        if codes[a + i] == codes[b + j]:
                            total = 0.0
                            for edge in range(edge_starts[b + j], edge_starts[b + j + 1]):
                                total += weights[edge] * half[i, neighbors[edge]]
                            walks[i, j] = 1 + decay * total
            gram[row, column] = walks.sum()
    return gram
