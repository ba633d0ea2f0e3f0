"""Systematic dirt in a scan, and cells that cannot be read."""

import numpy as np
import pandas as pd
import pytest
from cases import orders, table

import amiss


@pytest.mark.parametrize("share", [0.02, 0.2])
@pytest.mark.parametrize(
    ("column", "value"), [("amount", -1), ("age", 999), ("age", 0), ("stars", 99), ("postage", -999)]
)
def test_a_scan_finds_a_placeholder(rng, share, column, value):
    frame, is_dirty = orders(rng, 1500), rng.random(1500) < share
    frame.loc[is_dirty, column] = value
    result = amiss.scan(frame)
    assert result["alarm"][is_dirty].all()
    assert result["alarm"][~is_dirty].mean() < 0.025
    assert f"{column} is {value} in {is_dirty.sum()} rows" in amiss.summary(result).verdict


@pytest.mark.parametrize("factor", [1000, 0.001])
def test_a_scan_finds_a_wrong_unit(rng, factor):
    frame, is_dirty = orders(rng, 1500), rng.random(1500) < 0.15
    frame.loc[is_dirty, "amount"] *= factor
    result = amiss.scan(frame)
    assert result["alarm"][is_dirty].mean() > 0.95
    assert "amount is odd in" in amiss.summary(result).verdict


def test_columns_that_one_failure_filled_do_not_bear_each_other_out(rng):
    frame = orders(rng, 1500).assign(height=rng.normal(170, 8, 1500).round())
    frame.loc[:149, ["age", "height"]] = 0
    result = amiss.scan(frame)
    assert result["alarm"][:150].all()
    assert {"age is 0 in 150 rows", "height is 0 in 150 rows"} <= set(amiss.summary(result).lines)


@pytest.mark.parametrize("amounts", [lambda own: 100 * own, lambda own: 5000.0], ids=["spread", "flat"])
def test_a_second_population_stays_normal(rng, amounts):
    frame, is_trade = orders(rng, 1500), rng.random(1500) < 0.15
    frame.loc[is_trade, "amount"] = amounts(frame["amount"][is_trade])
    frame["buyer"] = np.where(is_trade, "trade", "private")
    assert amiss.scan(frame)["alarm"][is_trade].mean() < 0.05


def test_two_modes_of_a_lone_column_stay_normal(rng):
    assert amiss.scan({"wait": np.r_[rng.normal(2, 0.3, 850), rng.normal(200, 9, 150)]})["alarm"].mean() < 0.03


@pytest.mark.parametrize("copies", [1, 2, 5])
@pytest.mark.parametrize(("column", "level"), [("country", "n.k."), ("country", "Britain"), ("currency", "GBP")])
def test_copies_of_a_wrong_level_do_not_vouch_for_each_other(rng, copies, column, level):
    frame = orders(rng, 333)
    wrong = frame.index[frame["country"] == "Germany"][:copies]
    frame.loc[wrong, column] = level
    assert amiss.scan(frame)["alarm"][wrong].all()


def test_a_common_misspelling_is_dirt_and_a_small_level_is_not(rng):
    frame = orders(rng, 1500)
    rows = frame.index[frame["country"] == "Germany"][:90]
    for level, share in (("Gremany", 1), ("Austria", 0)):
        frame.loc[rows, "country"] = level
        assert amiss.scan(frame)["alarm"][rows].mean() == pytest.approx(share, abs=0.06)


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("cell", ["unknown", "5'7\"", ">9000"])
def test_an_unreadable_cell_alarms_in_its_row(rng, ordered, cell):
    model, clean = amiss.fit(table(rng, 600), ordered=ordered), table(rng, 200)
    dirty = clean.astype({"cpu": object})
    dirty.loc[150, "cpu"] = cell
    result, stream = model.check(dirty), model.stream()
    pushed = pd.DataFrame(map(stream.push, dirty.to_dict("records")))
    for found in (result, pushed, amiss.scan(dirty, ordered=ordered)):
        assert found.loc[150, ["alarm", "amiss", "cause"]].tolist() == [True, True, "cpu"]
        assert found["reason"][150] == f'cpu is "{cell}", which is not a number'
        assert found["alarm"].mean() < 0.1
    np.testing.assert_allclose(pushed["p_value"], result["p_value"], rtol=1e-6)
    np.testing.assert_array_equal(result["score"][:150], model.check(clean)["score"][:150])
    assert "cpu is unreadable in 1 row" in amiss.summary(result).verdict
    assert model.explain(dirty).query("row == 150")[["part", "value"]].to_numpy().tolist() == [["cpu", cell]]
    assert "cpu is unreadable in 1 row" in amiss.report(model, dirty).html


def test_the_few_cells_with_a_unit_are_the_unreadable_ones(rng):
    frame = orders(rng, 600).astype({"weight": str})
    frame.loc[[7, 8], "weight"] = "3 kg", "heavy"
    result = amiss.scan(frame)
    assert list(result.index[result["p_value"] == 0]) == [7, 8]
    assert "has a unit" in result["reason"][7]


def test_what_is_still_refused(rng):
    frame = orders(rng, 300)
    model, dirty = amiss.fit(frame), frame.astype({"age": object})
    dirty.loc[9, "age"] = "old"
    for refused in (amiss.fit, model.update, amiss.changes):
        with pytest.raises(amiss.AmissError, match="row 9: 'old' in column 'age' is not a number"):
            refused(dirty)
    with pytest.raises(amiss.AmissError, match="row 0: 'old' in column 'age'"):
        model.check(frame.assign(age="old"))


def test_a_price_of_nines_is_no_placeholder(rng):
    frame, is_top = orders(rng, 1500), rng.random(1500) < 0.1
    frame = frame.assign(amount=frame["amount"].mask(is_top, 999), product=np.where(is_top, "ultra", "basic"))
    assert amiss.scan(frame)["alarm"][is_top].mean() < 0.05


def test_one_bad_cell_does_not_change_how_another_is_read(rng):
    model = amiss.fit({"income": rng.normal(38_000, 3000, 500).round()})
    result = model.check({"income": ["35k", "$40000", *["38000"] * 20]})
    assert list(np.flatnonzero(result["alarm"])) == [1]
