"""A search in stages, through each kind that has one. Its efforts are made small, so that small data has stages."""

import networkx as nx
import numpy as np
import pytest
from cases import HOME, OFFERS, directions

import amiss
from amiss.search import plan, postings
from amiss.search.plan import Found, Plan


def trees(rng, count, labels="CCCCNO"):
    graphs = []
    for _ in range(count):
        graph = nx.Graph((node, max(0, node - rng.integers(1, 3))) for node in range(1, rng.integers(6, 12)))
        nx.set_node_attributes(graph, dict(enumerate(rng.choice(list(labels), len(graph)).tolist())), "label")
        graphs.append(graph)
    return graphs


KINDS = {
    "vectors": (directions, lambda rng, count: directions(rng, count, turn=10)),
    "text": (HOME, OFFERS),
    "graphs": (trees, lambda rng, count: trees(rng, count, "NO")),
}


@pytest.fixture(params=KINDS)
def staged(request, rng, monkeypatch):
    """A model with two quick stages or more; and normal items and odd ones."""
    monkeypatch.setattr(plan, "FIRST_EFFORT", 24)
    monkeypatch.setattr(plan, "MAX_EXACT", 100)
    monkeypatch.setattr(postings, "CANDIDATES_PER_EFFORT", 1 / 2)
    normal, odd = KINDS[request.param]
    model = amiss.fit(normal(rng, 3000), kind=request.param, method="neighbors")
    assert len(model.baselines.groups[0].detector.plan.efforts) >= 2
    return model, normal(rng, 2000), odd(rng, 40)


def test_the_rate_holds_and_odd_items_alarm(staged):
    model, normal, odd = staged
    assert 0.03 < model.check(normal, rate=0.05)["alarm"].mean() < 0.07
    assert model.check(odd, rate=0.05)["alarm"].mean() > 0.7


def test_push_and_a_saved_model_give_the_scores_of_check(staged, tmp_path):
    model, normal, odd = staged
    model.save(tmp_path / "model")
    for items in (normal[:100], odd):
        scores = model.check(items)["score"].tolist()
        assert amiss.load(tmp_path / "model").check(items)["score"].tolist() == scores
        stream = model.stream()
        assert [stream.push(item).score for item in items] == scores


def test_only_borderline_items_are_searched_exactly():
    truth = np.linspace(0, 1, 6400)
    searched = {}

    def measure_of(scores):
        def measure(rows, effort):
            rows = np.arange(len(scores)) if rows is None else rows
            searched[effort] = rows
            return Found(scores[rows] + (1 / effort if effort else 0), rows, scores[rows])

        return measure

    fitted, held_out = Plan.fit(measure_of(truth), exact_effort=100_000)
    assert [len(rows) for rows in searched.values()] == [6400, 800, 100]
    assert (held_out[-100:] == truth[-100:]).all()
    assert (fitted.run(measure_of(truth)).scores == held_out).all()

    fitted.run(measure_of(np.array([0.5, 0.9, 0.995, 3.0])))
    assert [rows.tolist() for rows in searched.values()] == [[0, 1, 2, 3], [1, 2, 3], [2]]
