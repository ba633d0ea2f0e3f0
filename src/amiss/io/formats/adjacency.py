"""Read graphs from adjacency matrices, dense or sparse."""

from typing import TYPE_CHECKING, Any

import numpy as np

from amiss.errors import AmissError
from amiss.items.graphs import GraphBatch

if TYPE_CHECKING:
    from scipy.sparse import coo_array


def matrices_in(source: Any) -> list[Any] | None:
    """The matrices of a list, of a stack of shape (graphs, nodes, nodes), or a lone square one. Otherwise None."""
    if isinstance(source, np.ndarray) and source.ndim == 3:
        return list(source)
    if isinstance(source, list | tuple) and source and all(map(_is_matrix, source)):
        return list(source)
    return [source] if _is_matrix(source) and source.shape[0] == source.shape[1] else None


def batch_of(matrices: list[Any]) -> GraphBatch:
    """The entry (i, j) is the weight of the edge from node i to node j. There is no edge where it is 0 or NaN."""
    from scipy.sparse import coo_array

    graphs = [_entries(matrix, number) for number, matrix in enumerate(matrices)]
    sizes = np.array([graph.shape[0] for graph in graphs])
    first_nodes = np.repeat(np.cumsum(sizes) - sizes, [graph.nnz for graph in graphs])  # of each edge's graph
    sources = first_nodes + np.concatenate([graph.row for graph in graphs])
    targets = first_nodes + np.concatenate([graph.col for graph in graphs])
    weights = np.concatenate([graph.data for graph in graphs])
    whole = coo_array((weights, (sources, targets)), shape=(sizes.sum(),) * 2).tocsr()
    is_symmetric = (whole != whole.T).nnz == 0
    is_weighted = any(matrix.dtype.kind != "b" for matrix in matrices)
    # Symmetric matrices leave direction open, since a directed graph may happen to have one.
    directed = None if is_symmetric else True
    return GraphBatch.from_edges(sizes, sources, targets, directed=directed, weights=weights if is_weighted else None)


def _is_matrix(item: Any) -> bool:
    is_array = isinstance(item, np.ndarray) or hasattr(item, "tocsr")
    return is_array and item.ndim == 2 and item.dtype.kind in "biuf"


def _entries(matrix: Any, number: int) -> "coo_array":
    """Check one matrix, and keep only the entries that are edges."""
    from scipy.sparse import coo_array

    if not _is_matrix(matrix) or matrix.shape[0] != matrix.shape[1]:
        raise AmissError(
            f"matrix {number} has the shape {matrix.shape} and the type {matrix.dtype}; "
            "an adjacency matrix is square and holds numbers"
        )
    entries = coo_array(matrix.astype(float))
    if np.isinf(entries.data).any():
        raise AmissError(f"matrix {number} has an infinite weight; write 0 where there is no edge")
    entries.data[np.isnan(entries.data)] = 0
    entries.eliminate_zeros()
    return entries
