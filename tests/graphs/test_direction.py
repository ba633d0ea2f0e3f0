import networkx as nx
import numpy as np
import pandas as pd
import pytest
from cases import trees
from pages import charts_in

import amiss
from amiss import graphs, samples
from amiss.graphs.orientation import Orientation, degrees_of

SWAPPED = {"source": "target", "target": "source", "source_label": "target_label", "target_label": "source_label"}
methods = pytest.mark.parametrize("method", ["residual", "neighbors"])


def calls(rng, count, labelled=True):
    found = [nx.DiGraph() for _ in range(count)]
    for graph in found:
        for source, target, *roles in samples.call_graph(rng):
            graph.add_edge(source, target)
            nx.set_node_attributes(graph, dict(zip((source, target), roles, strict=True)) if labelled else {}, "label")
    return found


def table_of(networks, source="source", target="target"):
    rows = [
        (number, u, v, graph.nodes[u].get("label"), graph.nodes[v].get("label"))
        for number, graph in enumerate(networks)
        for u, v in graph.edges
    ]
    return pd.DataFrame(rows, columns=["graph", source, target, f"{source}_label", f"{target}_label"])


def flipped(rng, table, share):
    return table.mask(pd.Series(rng.random(len(table)) < share), table.rename(columns=SWAPPED)[table.columns], axis=0)


@methods
@pytest.mark.parametrize("labelled", [True, False])
def test_a_call_graph_with_every_edge_reversed_alarms_and_says_so(rng, method, labelled):
    model, new = amiss.fit(calls(rng, 300, labelled), method=method), calls(rng, 100, labelled)
    assert "directed" in repr(model)
    assert model.check(new)["alarm"].mean() < 0.05
    result = model.check([graph.reverse() for graph in new])
    assert result["alarm"].all()
    assert result["reason"].str.contains("with every edge reversed it is").all()
    assert result["reason"].str.contains("api → gateway").all() == labelled


def fanning_out(rng, count):
    """Their labels say nothing of direction."""
    found = [nx.DiGraph((rng.integers(k), k) for k in range(1, rng.integers(10, 25))) for _ in range(count)]
    for graph in found:
        graph.add_edge(0, len(graph) - 1)
        nx.set_node_attributes(graph, {node: rng.choice(list("abcdef")) for node in graph}, "label")
    return found


@methods
def test_degrees_show_a_reversed_graph_where_labels_do_not(rng, method, tmp_path):
    amiss.fit(fanning_out(rng, 300), method=method).save(tmp_path / "model")
    model, new = amiss.load(tmp_path / "model"), fanning_out(rng, 200)
    backwards = [graph.reverse() for graph in new]
    assert model.check(new)["alarm"].mean() < 0.04
    assert model.check(backwards)["reason"].str.startswith("edges seem reversed: node ").mean() > 0.95
    model.update(backwards[:150])
    assert model.check(backwards[150:])["alarm"].mean() < 0.1


def test_held_out_orientation_is_that_of_a_model_of_the_others(rng):
    networks = [graph.reverse() if rng.random() < 0.2 else graph for graph in fanning_out(rng, 40)]
    shapes, rows = amiss.read_graphs(networks).shapes, np.arange(40)
    assert list(degrees_of(shapes)[0]) == [degree for graph in networks for _, degree in graph.in_degree]
    others = [Orientation.empty().added(shapes.take(rows[rows != row]), rows[:-1]) for row in rows]
    naive = [len(others[row].reversed_nodes(shapes.take(rows[[row]]))) > 0 for row in rows]
    assert list(Orientation.empty().added(shapes, rows).reversed_if_held_out(np.ones(40, bool))) == naive
    assert any(naive)


@methods
def test_one_reversed_call_alarms_until_it_is_accepted(rng, method):
    model, odd = amiss.fit(calls(rng, 300), method=method), calls(rng, 1)
    odd[0].remove_edge("gateway", "api1")
    odd[0].add_edge("api1", "gateway")
    assert model.stream().push(odd[0]).reason.startswith("1 reversed edge: api → gateway, at api1 → gateway")
    assert charts_in(amiss.report(model, odd).html)[0]["data"][0]["marker"]["symbol"] == "arrow"
    assert amiss.scan(calls(rng, 200) + odd)["alarm"][200]
    model.update(odd)
    assert not model.check(odd)["alarm"].item()


def test_every_directed_form_is_the_same_batch(rng, tmp_path):
    networks = calls(rng, 3)
    for number, graph in enumerate(networks):
        nx.write_graphml(graph, tmp_path / f"{number}.graphml")
    named, expected = table_of(networks, "caller", "callee"), amiss.read_graphs(networks)
    traced, marked = named.rename(columns={"graph": "trace_id"}), table_of(networks).assign(directed=True)
    for source in (tmp_path, named, traced, marked, [nx.MultiDiGraph(graph) for graph in networks]):
        assert list(np.diag(graphs.minmax_kernel(amiss.read_graphs(source), expected))) == [1] * 3
    assert np.diag(graphs.minmax_kernel(amiss.read_graphs([each.reverse() for each in networks]), expected)).max() < 0.3
    assert amiss.read_graphs(named.assign(directed=None)).shapes.is_directed
    assert amiss.read_graphs(table_of(networks).assign(Type="Directed")).shapes.is_directed
    for source in (table_of(networks), named.assign(directed="no"), table_of(networks).assign(Type="Undirected")):
        assert not amiss.read_graphs(source).shapes.is_directed
    with pytest.raises(amiss.AmissError, match="'up' in column 'directed' is neither true nor false"):
        amiss.read_graphs(named.assign(directed="up"))


def test_a_graphml_edge_may_have_its_own_direction(tmp_path):
    nodes = "".join(f'<node id="{name}"/>' for name in "abc")
    edges = '<edge source="b" target="a" directed="true"/><edge source="b" target="c"/>'
    (tmp_path / "g.graphml").write_text(f'<graphml><graph edgedefault="undirected">{nodes}{edges}</graph></graphml>')
    assert amiss.read_graphs(tmp_path / "g.graphml").arcs(0).tolist() == [[1, 0]]


@pytest.mark.parametrize("order", ["any", "sorted", "two sorts", "no labels"])
@pytest.mark.parametrize("share", [0.5, 1])
def test_the_order_in_which_an_undirected_edge_is_written_changes_nothing(rng, order, share):
    networks = trees(rng, 200, "abcd")
    for graph in networks if order == "two sorts" else ():
        sides = nx.bipartite.color(graph)
        nx.set_node_attributes(
            graph, {node: rng.choice([["b", "c"], ["a", "d"]][sides[node]]) for node in graph}, "label"
        )
    table = table_of(networks)
    is_wrong = {"sorted": table.source_label > table.target_label, "two sorts": table.source_label.isin(["a", "d"])}
    if order in is_wrong:
        table = table.mask(is_wrong[order], table.rename(columns=SWAPPED)[table.columns], axis=0)
    table = table[["graph", "source", "target"]] if order == "no labels" else table
    model, new = amiss.fit(table[table["graph"] < 150]), table[table["graph"] >= 100].reset_index(drop=True)
    assert model.check(flipped(rng, new, share)).equals(model.check(new))


def test_a_flow_written_as_source_and_target_alarms_only_if_all_of_it_runs_backwards(rng):
    known, new = table_of(calls(rng, 300)), table_of([graph for graph in calls(rng, 100) if graph.size() >= 10])
    model, backwards = amiss.fit(known), flipped(rng, new, 1)
    assert model.check(backwards)["reason"].str.contains("reversed edges: ").all()
    assert model.check(flipped(rng, new, 0.5)).equals(model.check(new))
    assert amiss.fit(known, directed=False).check(backwards)["score"].equals(model.check(new)["score"])
    assert amiss.fit(known, directed=True).check(flipped(rng, new, 0.5))["alarm"].all()


def test_the_model_decides_whether_direction_counts(rng):
    known, new = calls(rng, 100), calls(rng, 10)
    plain = [graph.to_undirected() for graph in new]
    for model in (amiss.fit(known, directed=False), amiss.fit(known, method="kpca-svm")):
        assert model.check(new).equals(model.check(plain))
    model = amiss.fit(known)
    assert model.check(table_of(new))["score"].equals(model.check(new)["score"])
    assert model.check(plain)["reason"].str.contains("its edges have no direction").all()
    with pytest.raises(amiss.AmissError, match="no directed edges"):
        amiss.fit(plain * 5, directed=True)


def test_the_same_graphs_in_another_form_have_not_drifted(rng):
    model, networks = amiss.fit(table_of(calls(rng, 300))), calls(rng, 300)
    expected = model.drift(table := table_of(networks))
    assert not expected.amiss
    for form in flipped(rng, table, 0.5), [graph.to_undirected() for graph in networks]:
        assert model.drift(form) == expected
