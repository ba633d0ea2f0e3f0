import networkx as nx
import numpy as np
import pandas as pd
import pytest
from cases import tangles, trees
from sklearn.decomposition import KernelPCA
from sklearn.svm import OneClassSVM

import amiss
from amiss import graphs
from amiss.graphs import residual
from amiss.graphs.size import SizeModel, sizes_of


@pytest.fixture
def normal(rng):
    return amiss.read_graphs(trees(rng, 60, sizes=(14, 20)))


def test_the_residual_and_its_held_out_scores_match_the_definition(normal, rng):
    def naive(new, known):
        between = graphs.minmax_kernel(new, known)
        return 1 - np.diag(between @ np.linalg.solve(graphs.minmax_kernel(known) + 0.1 * np.eye(len(known)), between.T))

    model, new = amiss.fit(normal), amiss.read_graphs(trees(rng, 30, sizes=(14, 20)))
    held_out, scores = (
        np.array([naive(normal[k], normal[np.arange(60) != k])[0] for k in range(60)]),
        naive(new, normal),
    )
    size = SizeModel.fit(held_out, sizes_of(normal.shapes), np.ones(60, int), are_molecules=False)
    assert model.baselines.groups[0].detector.measure(new.shapes) == pytest.approx(scores)
    held_out = size(held_out, sizes_of(normal.shapes))
    scores = size(scores, sizes_of(new.shapes))
    result, ranked = model.check(new), scores <= held_out.max()
    assert result["score"].to_numpy() == pytest.approx(scores)
    assert result["p_value"][ranked].to_numpy() == pytest.approx(
        (1 + (held_out >= scores[ranked, None]).sum(axis=1)) / 61
    )


def test_kpca_svm_agrees_with_scikit_learn(normal, rng):
    new, pca = amiss.read_graphs(trees(rng, 30)), KernelPCA(10, kernel="precomputed")
    svm = OneClassSVM(nu=0.1).fit(pca.fit_transform(graphs.wl_kernel(normal)))
    expected = -np.log(svm.score_samples(pca.transform(graphs.wl_kernel(new, normal))) / svm.offset_)
    assert amiss.fit(normal, method="kpca-svm").check(new)["score"].to_numpy() == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("kernel", ["minmax", "shortest_path", "random-walk"])
def test_kpca_svm_takes_any_kernel(normal, rng, kernel):
    model = amiss.fit(normal, method="kpca-svm", kernel=kernel, dimensions=4)
    assert "4 dimensions" in repr(model)
    assert kernel == "minmax" or model.check(tangles(rng, 5), rate=0.1)["alarm"].all()


def test_a_large_set_gives_way_to_neighbors(normal, rng, monkeypatch):
    monkeypatch.setattr(residual, "LARGE", 59)
    assert "neighbors, as the data is large" in repr(amiss.fit(normal))
    model = amiss.fit(normal[:50])
    model.update(normal[50:])
    assert model.method == "neighbors"


def test_the_reason_names_the_users_nodes_and_the_most_similar_graph(rng):
    known = trees(rng, 60, sizes=(14, 20))
    known[7].name = "seven"
    odd = nx.relabel_nodes(known[7], lambda node: f"n{node}")
    odd.add_edge("n0", "intruder")
    result = amiss.fit(known).check([odd, nx.Graph()], rate=0.999)
    assert amiss.fit(known).explain([odd])["part"][0] == "intruder"
    assert result["reason"][1] == "a graph without nodes"
    odd.add_edges_from(("intruder", f"n{node}") for node in range(1, 4))
    assert "around node intruder; most like" in amiss.fit(known).check([odd], rate=0.99)["reason"][0]
    assert amiss.fit(known).baselines.groups[0].detector.index.ids[7] == "seven"


@pytest.mark.parametrize("method", ["residual", "neighbors"])
def test_a_few_shapes_repeated_can_alarm_and_one_accepted_counts(method):
    usual, odd = [nx.path_graph(size) for size in range(2, 9)], [nx.star_graph(6), nx.complete_graph(5)]
    model = amiss.fit(usual * 50, method=method)
    assert list(model.check(usual + odd)["alarm"]) == [False] * 7 + [True] * 2
    model.update(odd[:1])
    assert list(model.check(odd)["alarm"]) == [False, True]


def test_a_withheld_nitro_group_is_blamed(rng):
    parts = ["C", "CC", "CO", "CN", "C(C)C", "C(=O)O", "c1ccccc1", "CCl"]
    known = ["".join(rng.choice(parts[:-1], 3)) + rng.choice(parts) for _ in range(200)]
    model = amiss.fit(pd.DataFrame({"name": [f"m{k}" for k in range(200)], "SMILES": known}))
    [reason] = model.check(["c1ccccc1[N+](=O)[O-]"], rate=0.5)["reason"]
    assert "[N+]" in reason
    assert "N6" in reason
    assert "most like m" in reason


def test_the_demo_finds_its_four_odd_requests(command):
    said = command("demo", "graphs", "--folder", "demo").stdout
    assert all(f"request{number}" in said for number in (420, 455, 510, 580))
