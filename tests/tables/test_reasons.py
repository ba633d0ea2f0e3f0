"""A reason blames the number that is wrong, and expects one that is possible."""

import numpy as np
import pandas as pd
import pytest

import amiss
from amiss.tables import snapping


def orders(rng, count):
    product, quantity = rng.integers(30, size=count), rng.choice([1, 1, 1, 2, 2, 3, 4], count)
    price = 5.99 + 4 * product
    return pd.DataFrame({"sku": [f"p{each}" for each in product], "quantity": quantity, "price": price}).assign(
        total=(quantity * price).round(2)
    )


@pytest.mark.parametrize("noise", [0, 1, 4])
@pytest.mark.parametrize(("column", "factor"), [("total", 100), ("price", 100), ("quantity", 50)])
def test_the_wrong_factor_of_a_product_is_blamed(rng, noise, column, factor):
    normal, later = (
        orders(rng, count).assign(**{f"x{j}": rng.normal(size=count) for j in range(noise)}) for count in (3000, 100)
    )
    later[column] *= factor
    result = amiss.fit(normal).check(later)
    assert (result["cause"] == column).mean() > 0.95
    for name, expected in result["reason"].str.extractall(r"(\w+) \S+, expected about ([-\d.]+)").to_numpy():
        assert np.isclose(normal[name], float(expected), rtol=0.005).any()


def test_a_category_tells_which_number_is_wrong(rng):
    model = amiss.fit(orders(rng, 3000).assign(gift=rng.choice(list("abcdef"), 3000)))
    wrong_total = pd.DataFrame([{"sku": "p28", "quantity": 4, "price": 117.99, "total": 23.96, "gift": "a"}])
    assert model.check(wrong_total)["reason"][0] == "total 23.96, expected about 472"
    assert model.check(wrong_total.assign(sku="p0"))["reason"][0] == "price 117.99, expected about 5.99"
    parts = model.explain(wrong_total).sort_values("share").iloc[-1]
    assert parts["expected"] == pytest.approx(471.96, rel=1e-5)


def test_both_are_named_where_the_relation_is_not_linear(rng):
    angle = rng.uniform(0, 2 * np.pi, 2000)
    model = amiss.fit(pd.DataFrame({"x": np.cos(angle), "y": np.sin(angle)}), kind="metrics")
    [reason] = model.check(pd.DataFrame([{"x": 0.3, "y": 0.3}]))["reason"]
    assert sorted(each[:21] for each in reason.split("; or ")) == ["x 0.3, expected about", "y 0.3, expected about"]


def test_both_are_named_where_either_may_be_wrong(rng):
    net = rng.integers(10, 100, 2000)
    model = amiss.fit(pd.DataFrame({"net": net, "gross": 1.2 * net, "age": rng.normal(40, 5, 2000)}))
    reasons = model.check(pd.DataFrame({"net": [80, 80], "gross": [60, 600], "age": 40}))["reason"]
    assert sorted(reasons[0].split("; or ")) == ["gross 60, expected about 96", "net 80, expected about 50"]
    assert reasons[1] == "gross 600, expected about 96"


@pytest.mark.parametrize("stored", [1, 2, 7, 64])
def test_the_nearest_values_match_a_naive_version(rng, stored):
    columns, points = np.sort(rng.normal(size=(3, stored)).astype(np.float32)), rng.normal(0, 2, (50, 3))
    naive = [[own[np.abs(own - value).argmin()] for own, value in zip(columns, row, strict=True)] for row in points]
    np.testing.assert_array_equal(snapping.nearest_values(columns, points), naive)


def test_with_no_other_number_to_go_by_the_median_is_expected(rng):
    normal = pd.DataFrame({"amount": rng.normal(500, 40, 2000).round(), "country": rng.choice(["FR", "DE"], 2000)})
    [reason] = amiss.fit(normal).check(pd.DataFrame({"amount": [900], "country": ["FR"]}))["reason"]
    assert float(reason.removeprefix("amount 900, expected about ")) == pytest.approx(normal["amount"].median(), abs=2)
