import pytest

from amiss import AmissError
from amiss.graphs import GraphBatch

BATCH = GraphBatch.from_edges([2, 3], [0, 2, 4], [1, 3, 3], node_labels=list("abcde"), directed=True)


def test_a_negative_position_counts_from_the_end():
    assert BATCH.nodes(-1) == (["0", "1", "2"], ["c", "d", "e"])
    assert BATCH.edges(-2).tolist() == BATCH.arcs(-2).tolist() == [[0, 1]]


@pytest.mark.parametrize("row", [2, -3])
@pytest.mark.parametrize("part", [BATCH.nodes, BATCH.edges, BATCH.arcs])
def test_a_position_outside_the_batch_is_refused(part, row):
    with pytest.raises(IndexError, match=f"no graph {row} in a batch of 2"):
        part(row)


def test_every_edge_needs_both_ends():
    with pytest.raises(AmissError, match="differ in length"):
        GraphBatch.from_edges([2], [0, 1], [1])
