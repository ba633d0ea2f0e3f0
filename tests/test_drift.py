"""A batch as a whole, for each kind of independent item."""

import numpy as np
import pandas as pd
import pytest
from cases import CASES, HOME, OFFERS, joined, orders, shrink, table
from scipy import sparse, stats

import amiss
from amiss.drift.bins import Bins
from amiss.drift.testing import p_values_of

INDEPENDENT = [CASES[name] for name in ("rows", "text", "vectors", "graphs")]
each_kind = pytest.mark.parametrize("case", INDEPENDENT, ids=lambda case: case.kind)


def test_the_test_is_no_bolder_than_fishers(rng):
    for learnt, total in ((30, 50), (3000, 50), (300, 10_000)):
        for share in rng.random(40) ** 3:
            known, count = rng.binomial(learnt, share), rng.binomial(total, min(1, 2 * share))
            found = p_values_of(np.array([known]), learnt, np.array([count]), total).item()
            tails = stats.hypergeom(learnt + total, known + count, total)
            exact = min(1, 2 * min(tails.cdf(count), tails.sf(count - 1)))
            assert exact / 3 < found < max(3 * exact, exact**0.7) or exact < 1e-12


@each_kind
def test_clean_batches_seldom_drift(case, rng):
    models = [amiss.fit(case.normal(rng, size), kind=case.kind) for size in (40, 200, 600)]
    found = [model.drift(case.normal(rng, size)) for model in models for size in [1, *[50] * 20, *[400] * 5, 3000]]
    assert sum(each.p_value <= 0.01 for each in found) <= 2
    assert not any(each.amiss for each in found)


@each_kind
def test_a_sort_that_grows_is_told_until_it_is_accepted(case, rng, tmp_path):
    def mixed(usual, other):
        return joined(case.normal(rng, usual), case.strange(rng, other))

    amiss.fit(mixed(540, 60), kind=case.kind).save(tmp_path / "model")
    model, batch = amiss.load(tmp_path / "model"), mixed(60, 240)
    drift, summary = model.drift(batch), model.check_into(batch, None)
    assert drift.p_value < 1e-9
    assert drift.amiss
    assert " rose from " in drift.reason
    assert drift.reason in summary.verdict()
    model.update(batch)
    assert not model.drift(mixed(60, 240)).amiss
    assert not model.drift(mixed(270, 30)).amiss
    assert model.drift(mixed(0, 300)).amiss


def test_reasons_say_what_grew(rng):
    model, rows = amiss.fit(table(rng, 4000)), table(rng, 1000)
    assert model.drift(rows.assign(zone="EU")).reason.startswith("rows with zone EU rose from ")
    assert model.drift(rows.assign(wait=rows["wait"] + 2)).reason.startswith("rows with wait over ")
    assert "new zone, such as SA, rose from 0% to 100%" in model.drift(rows.assign(zone="SA")).reason
    assert model.drift(rows.assign(cpu=rng.permutation(rows["cpu"]))).amiss
    vectors = rng.normal(size=(1000, 30))
    reason = amiss.fit(vectors, kind="vectors").drift(np.tile(vectors[0], (500, 1))).reason
    assert ", now nearly all the same, rose from " in reason
    batch = HOME(rng, 100) + OFFERS(rng, 400)
    reason = amiss.fit(HOME(rng, 950) + OFFERS(rng, 50)).drift(batch).reason
    assert any(f'texts like "{text[:50]}' in reason for text in batch[100:])


def test_a_certain_but_small_drift_is_no_verdict(rng):
    model, rows = amiss.fit(table(rng, 10_000)), table(rng, 10_000, shift=0.4)
    assert (drift := model.drift(rows)).p_value < 1e-6
    assert not drift.amiss
    assert "drifted" not in model.check_into(rows, None).verdict()


def test_groups_and_chunks(rng, tmp_path, monkeypatch):
    model, rows = amiss.fit(table(rng, 2000), by="zone"), table(rng, 2000)
    rows.loc[rows["zone"] == "EU", "wait"] += 3
    rows.to_csv(tmp_path / "rows.csv", index=False)
    whole = model.drift(tmp_path / "rows.csv")
    assert whole.reason.startswith("in EU, rows with wait over ")
    assert "in NA" not in whole.reason
    shrink(monkeypatch, 20_000, fits=False)
    assert model.drift(tmp_path / "rows.csv") == whole


@pytest.mark.parametrize("width", [50, 20_000])
def test_a_sparse_batch_is_as_a_dense_one(rng, width):
    normal, new = (sparse.random_array((200, width), density=10 / width, rng=rng, format="csr") for _ in "ab")
    model = amiss.fit(normal)
    assert model.drift(new).p_value == pytest.approx(model.drift(new.toarray()).p_value)


def test_a_stream_has_no_drift(rng):
    with pytest.raises(amiss.AmissError, match="independent items"):
        amiss.fit(table(rng, 100), ordered=True).drift(pd.DataFrame())


def test_salts_and_isotopes_are_their_parents(rng):
    smiles = [f"{'C' * rng.integers(2, 9)}{rng.choice(['O', 'N', 'C(=O)O'])}" for _ in range(600)]
    model = amiss.fit({"smiles": smiles[:300]})
    assert not model.drift({"smiles": [f"{each}.Cl" for each in smiles[300:]]}).amiss
    assert not model.check({"smiles": [f"[2H]{smiles[0]}"]})["alarm"].item()


def drifted(model, batch):
    columns = model.drift(batch).columns
    return set(columns["column"][columns["amiss"]])


@pytest.mark.parametrize("size", [500, 20_000])
def test_each_change_is_put_down_to_its_columns(rng, size):
    model, batch, some = amiss.fit(orders(rng, 4000)), orders(rng, size), rng.random(size) < 0.3
    assert not drifted(model, batch)
    assert not drifted(model, batch.astype(dict.fromkeys(["amount", "weight"], np.float32)))
    for name, column in (
        ("amount", batch["amount"].mask(some, 61.87)),
        ("stars", batch["stars"].mask(some, 2.98)),
        ("age", batch["age"].astype(object).mask(some, "unknown")),
        ("weight", batch["weight"] * 2.2),
        ("currency", batch["currency"].mask(some, "USD")),
    ):
        assert drifted(model, batch.assign(**{name: column})) == {name}
    for name, other in (("postage", "weight"), ("currency", "country")):
        apart = batch.assign(**{name: rng.permutation(batch[name])})
        assert drifted(model, apart) == {name, other}
        assert f"{other} and {name} go together as usual fell" in model.drift(apart).reason
    assert ", now mostly 61.87, rose" in model.drift(batch.assign(amount=batch["amount"].mask(some, 61.87))).reason


def test_a_column_that_leaves_several_partners_is_named_alone(rng):
    def sizes(count):
        return pd.DataFrame(rng.normal(size=(count, 1)) + rng.normal(0, 0.4, (count, 4)), columns=list("abcd"))

    batch = sizes(1000)
    assert drifted(amiss.fit(sizes(4000)), batch.assign(c=rng.permutation(batch["c"]))) == {"c"}


def test_the_table_has_each_groups_gaps(rng):
    model, batch = amiss.fit(orders(rng, 3000), by="currency"), orders(rng, 2000)
    batch.loc[batch["currency"] == "GBP", ["age", "country"]] = None
    columns = model.drift(batch).columns
    assert list(columns) == ["currency", "column", "amiss", "p_value", "size", "reason", "gaps_before", "gaps_after"]
    assert len(columns) == 12
    assert columns[:2][["currency", "amiss", "gaps_before", "gaps_after"]].to_numpy().tolist() == 2 * [
        ["GBP", True, 0, 1]
    ]
    assert columns["p_value"].min() == model.drift(batch).p_value


@each_kind
def test_every_drift_has_a_row_that_says_so(case, rng):
    drift = amiss.fit(case.normal(rng, 600), kind=case.kind).drift(batch := case.strange(rng, 300))
    assert drift.columns["amiss"][0]
    assert "Drift in" in amiss.report(drift, batch).html


def test_the_histograms_count_as_a_plain_loop_does(rng):
    values = np.c_[rng.normal(size=900), rng.integers(0, 4, 900), np.full(900, np.nan), rng.zipf(2, 900)].astype(float)
    bins = Bins.fit(values[:300])
    values[rng.random(values.shape) < 0.1] = np.nan
    values[:2] = [[np.inf], [-np.inf]]
    expected = np.zeros(bins.shape)
    for (_, j), value in np.ndenumerate(values):
        passed = (value > bins.cuts[j]) | ((value == bins.cuts[j]) & bins.is_below[j])
        expected[j, -1 if np.isnan(value) else passed.sum()] += 1
    np.testing.assert_array_equal(bins.histograms(values).counts, expected)


def test_the_command(rng, tmp_path, command):
    amiss.fit(orders(rng, 2000)).save(tmp_path / "model")
    orders(rng, 500).to_csv(tmp_path / "same.csv", index=False)
    orders(rng, 500).assign(age=40).to_csv(tmp_path / "moved.csv", index=False)
    assert command("drift", "model", "same.csv", "-o", "out.csv", "--fail-if-amiss").stdout.startswith("Nothing has")
    said = command("drift", "model", "moved.csv", "-o", "out.csv", "--fail-if-amiss", status=1).stdout
    assert said.splitlines()[3].split()[:2] == ["age", "yes"]
    assert pd.read_csv(tmp_path / "out.csv").loc[0, ["column", "amiss"]].tolist() == ["age", True]


def test_many_rows_of_a_new_group_are_a_drift(rng, caplog):
    model, batch = amiss.fit(orders(rng, 2000), by="currency"), orders(rng, 1000)
    batch.loc[:9, "currency"] = "USD"
    assert not model.drift(batch).amiss
    assert "no baseline for 10 rows of USD" in caplog.text
    batch.loc[:399, "currency"] = "USD"
    assert repr(model.drift(batch)) == "Something has drifted in the data: no baseline for 400 rows of USD."
