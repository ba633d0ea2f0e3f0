"""Whole numbers that are written with leading zeros are codes."""

import numpy as np
import pandas as pd
import pytest

import amiss


def parcels(rng, codes):
    return pd.DataFrame({"zip": [f"{code:05}" for code in codes], "weight": rng.normal(5, 1, len(codes)).round(3)})


@pytest.mark.parametrize(("places", "role"), [(50_000, "ids, carried to the result: zip"), (30, "categories: zip (0")])
@pytest.mark.parametrize("step", [1, -1], ids=["zeros first", "zeros last"])
def test_padded_numbers_are_an_id_or_a_category(rng, tmp_path, either_way, places, role, step):
    codes = np.sort(rng.choice(np.linspace(1000, 99_999, places).astype(int), 1000))[::step]
    parcels(rng, codes).to_csv(path := tmp_path / "parcels.csv", index=False)
    described = str(amiss.fit(path))
    assert role in described
    assert "columns: weight\n" in described


@pytest.mark.parametrize("stray", ["07", "0700", "0", "00.5", "-07"])
def test_a_stray_zero_leaves_amounts_as_they_are(rng, stray):
    frame = pd.DataFrame({"count": [stray, *map(str, rng.integers(1, 500, 300))], "weight": rng.normal(size=301)})
    assert "columns: count, weight\n" in str(amiss.fit(frame))


def test_a_code_that_has_lost_its_zeros_is_still_known(rng):
    model = amiss.fit(parcels(rng, rng.choice([2134, 501, 90210], 500, p=[0.2, 0.2, 0.6])))
    result = model.check(pd.DataFrame({"zip": [2134, 501, 90210, 2135], "weight": 5.0}))
    assert result["alarm"].tolist() == [False, False, False, True]


@pytest.mark.parametrize(("width", "most"), [(8, 5000), (4, 1500), (2, 99)])
def test_amounts_of_a_fixed_width_score_as_plain_ones_do(rng, tmp_path, width, most):
    plain = pd.DataFrame({"count": rng.integers(1, most, 500), "weight": rng.normal(size=500).round(3)})
    plain.assign(count=plain["count"].astype(str).str.zfill(width)).to_csv(path := tmp_path / "padded.csv", index=False)
    assert list(amiss.fit(path).check(path)["score"]) == list(amiss.fit(plain).check(plain)["score"])
