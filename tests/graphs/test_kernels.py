from collections import Counter

import networkx as nx
import numpy as np
import pytest

import amiss
from amiss import graphs
from amiss.graphs.index import GraphIndex, query_of


def random_graphs(rng, count, most=9):
    """With single nodes, isolated nodes, loops and several parts."""
    found = [
        nx.gnp_random_graph(rng.integers(1, most), rng.random() / 2, int(rng.integers(2**31))) for _ in range(count)
    ]
    found[0].add_edge(0, 0)
    for graph in found:
        nx.set_node_attributes(graph, {node: rng.choice(["a", "a", "b"]) for node in graph}, "label")
        nx.set_edge_attributes(graph, {edge: rng.choice(["-", "-", "="]) for edge in graph.edges}, "label")
    return found


def colours(graph, edge_labels):
    now, counts = dict(graph.nodes(data="label")), Counter()
    for step in range(4):
        counts.update((step, colour) for colour in now.values())
        now = {
            v: (now[v], *sorted(repr((now[u], edge_labels and e["label"])) for u, e in graph[v].items())) for v in graph
        }
    return counts


def paths(graph):
    label = graph.nodes(data="label")
    return Counter((label[u], label[v], d) for u, far in nx.shortest_path_length(graph) for v, d in far.items() if d)


def dot(first, second):
    return sum(count * second[key] for key, count in first.items())


def minmax(first, second):
    first, second = colours(first, True), colours(second, True)
    return (first & second).total() / (first | second).total()


def walks(first, second):
    def steps(graph):
        edges = nx.to_numpy_array(graph)
        scale = edges.sum(axis=1).clip(min=1) ** -0.5
        return scale[:, None] * edges * scale

    match = np.array([a == b for _, a in first.nodes(data="label") for _, b in second.nodes(data="label")], dtype=bool)
    product = np.kron(steps(first), steps(second))[np.ix_(match, match)]
    return np.linalg.inv(np.eye(len(product)) - 0.3 * product).sum()


NAIVE = {
    graphs.wl_kernel: lambda a, b: dot(colours(a, False), colours(b, False)),
    graphs.minmax_kernel: minmax,
    graphs.shortest_path_kernel: lambda a, b: dot(paths(a), paths(b)),
    graphs.random_walk_kernel: walks,
}


@pytest.mark.parametrize("kernel", NAIVE)
def test_a_kernel_matches_its_naive_version_in_any_company(rng, kernel):
    given = random_graphs(rng, 24)
    batch, naive = amiss.read_graphs(given), np.array([[NAIVE[kernel](a, b) for b in given] for a in given])
    assert kernel(batch) == pytest.approx(naive)
    assert kernel(batch[:5], amiss.read_graphs(given[9:])) == pytest.approx(naive[:5, 9:])


@pytest.mark.parametrize("kernel", NAIVE)
def test_renumbering_nodes_changes_nothing(rng, kernel):
    given, shuffled = random_graphs(rng, 20, most=25), []
    for graph in given:
        shuffled.append(other := nx.Graph())
        other.add_nodes_from((node, graph.nodes[node]) for node in rng.permutation(len(graph)).tolist())
        other.add_edges_from(reversed(list(graph.edges(data=True))))
    assert kernel(amiss.read_graphs(shuffled)) == pytest.approx(kernel(amiss.read_graphs(given)))


def test_the_features_give_the_kernel(rng):
    batch = amiss.read_graphs(random_graphs(rng, 30))
    counts, _ = graphs.wl_features(batch, rounds=2)
    assert (counts @ counts.T).toarray() == pytest.approx(graphs.wl_kernel(batch, rounds=2))


def test_the_library_gives_the_min_max_kernel(rng):
    known, new = (amiss.read_graphs(random_graphs(rng, count, most=30)) for count in (400, 30))
    index, places = GraphIndex.empty().added(known.shapes, known.ids)
    kept = np.unique(places, return_index=True)[1]
    expected = graphs.minmax_kernel(new, known[kept])
    assert index.similarities(*query_of(new.shapes)) == pytest.approx(expected)
    assert index.nearest(*query_of(new.shapes), 3)[1] == pytest.approx(-np.sort(-expected)[:, :3])
