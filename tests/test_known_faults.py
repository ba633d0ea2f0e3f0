"""Marked items teach a model of independent items to find their like."""

import numpy as np
import pandas as pd
import pytest
from cases import HOME, directions, orders, shrink

import amiss
from amiss.engine.faults.forest import Forest


def frauds(rng, count):
    """Each cell is a usual one."""
    return orders(rng, count).assign(age=rng.integers(18, 24, count), stars=5, country="Britain", currency="GBP")


def refunds(rng, count):
    return pd.DataFrame({"text": [f"{text} refund" for text in HOME(rng, count)]})


def texts(rng, count):
    return pd.DataFrame({"text": HOME(rng, count)})


def vectors(rng, count, lean=0.0):
    return pd.DataFrame(directions(rng, count) + lean * (np.arange(24) == 7)).add_prefix("x")


def chains(rng, count, ends=("O", "N", "C(=O)O", "Cl")):
    links = [rng.choice(["C", "C", "C(C)", "O", "C(O)"], rng.integers(5, 14)) for _ in range(count)]
    return pd.DataFrame({"smiles": [f"C{''.join(own)}C{rng.choice(ends)}" for own in links]})


def history(normal, faults):
    return pd.concat([normal.assign(bad=0), faults.assign(bad=1)], ignore_index=True)


@pytest.mark.parametrize(
    ("kind", "normal", "faulty"),
    [
        ("table", orders, frauds),
        ("text", texts, refunds),
        ("vectors", vectors, lambda rng, count: vectors(rng, count, 1.5)),
        ("graphs", chains, lambda rng, count: chains(rng, count, ["C(=O)N"])),
    ],
)
def test_their_like_is_found_at_the_same_rate(rng, tmp_path, kind, normal, faulty):
    training, faults = normal(rng, 1500), faulty(rng, 200)
    amiss.fit(history(training, faulty(rng, 20)), kind=kind, label="bad").save(tmp_path / "model")
    model = amiss.load(tmp_path / "model")
    result, alone = model.check(faults, 0.02), amiss.fit(training, kind=kind).check(faults, 0.02)
    assert "finds the like of 20 known faults" in repr(model)
    assert result["alarm"].mean() > max(0.7, min(0.95, alone["alarm"].mean() + 0.2))
    assert model.check(normal(rng, 2000), 0.02)["alarm"].mean() < 0.035
    stream = model.stream(0.02)
    pushed = pd.DataFrame(map(stream.push, faults[:20].to_dict("records")))
    np.testing.assert_allclose(pushed["p_value"], result["p_value"][:20], rtol=1e-4)
    assert list(pushed["reason"].fillna("")) == list(result["reason"][:20].fillna(""))


@pytest.fixture
def taught(rng):
    return amiss.fit(history(orders(rng, 2000), frauds(rng, 20)), label="bad")


def test_the_reason_names_what_the_faults_share(rng, taught):
    rows = frauds(rng, 50)
    result = taught.check(rows).query("alarm")
    assert result["reason"].str.match("like the known faults, with (age|stars|country|currency)").mean() > 0.9
    leading = taught.explain(rows).groupby("row")["part"].first()
    assert (leading[result.index] == result["cause"]).mean() > 0.9
    assert "like the known faults" in amiss.report(taught, rows).html


def test_a_fault_of_a_new_sort_is_still_found(rng, taught):
    result = taught.check(orders(rng, 50).assign(postage=90))
    assert result["alarm"].all()
    assert set(result["cause"]) == {"postage"}


def test_an_update_has_the_last_word(rng, taught):
    alarming = (rows := frauds(rng, 30))[taught.check(rows)["alarm"]]
    taught.update(alarming[:1])
    assert list(taught.check(alarming[:1])["alarm"]) == [False]
    assert taught.check(alarming[1:])["alarm"].mean() > 0.7

    def others(count):
        return orders(rng, count).assign(age=rng.integers(74, 80, count), stars=1, country="France", currency="EUR")

    assert taught.check(others(100))["alarm"].mean() < 0.1
    taught.update(others(30).assign(bad=1))
    assert taught.check(others(100), 0.03)["alarm"].mean() > 0.7


def test_too_few_faults_change_nothing(rng, caplog):
    normal, later = orders(rng, 500), orders(rng, 100)
    model = amiss.fit(history(normal, frauds(rng, 2)), label="bad")
    assert "2 known faults, with too few" in repr(model)
    assert "teach nothing yet" in caplog.text
    pd.testing.assert_frame_equal(model.check(later), amiss.fit(normal).check(later))


def test_faults_teach_their_own_group_in_a_large_file(rng, tmp_path, monkeypatch):
    history(orders(rng, 6000), frauds(rng, 30)).to_csv(tmp_path / "all.csv", index=False)
    shrink(monkeypatch, 40_000, fits=False)
    model = amiss.fit(tmp_path / "all.csv", label="bad", by="currency")
    assert {group.name: group.is_taught for group in model.baselines.groups} == {("EUR",): False, ("GBP",): True}
    assert model.check(frauds(rng, 100), 0.06)["alarm"].mean() > 0.7


def test_the_forest_votes_as_a_plain_walk_does(rng):
    matrix = rng.normal(size=(200, 5)).astype(np.float32)
    forest, _ = Forest.fit(matrix, matrix[:, 2] > 1)

    def leaf(node, row):
        if forest.features[node] < 0:
            return forest.shares[node]
        return leaf(forest.children[node, int(row[forest.features[node]] > forest.thresholds[node])], row)

    votes = [np.mean([leaf(root, row) for root in forest.roots]) for row in matrix[:30]]
    np.testing.assert_allclose(forest.votes(matrix[:30]), votes)
    np.testing.assert_allclose(
        forest.gains(matrix[:30]).sum(axis=1) + forest.shares[forest.roots].mean(), votes, atol=1e-12
    )
    assert not forest.replace(children=np.zeros_like(forest.children)).is_consistent()
