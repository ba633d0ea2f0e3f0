"""What the columns of real tables are taken for, and how their values are shown."""

import numpy as np
import pandas as pd
import pytest
from cases import orders, shrink

import amiss


def schema_of(frame, **choices):
    return amiss.fit(frame, **choices).baselines.schema


@pytest.mark.parametrize(("widest", "is_sorted"), [(3, True), (3, False), (900, True)])
def test_a_serial_number_with_gaps_is_an_id(rng, widest, is_sorted):
    serials = 70_000 + np.cumsum(rng.integers(1, widest + 1, 800))
    assert schema_of(orders(rng, 800).assign(ref=serials if is_sorted else rng.permutation(serials))).ids == ("ref",)


@pytest.mark.parametrize("draw", ["normal", "gumbel", "laplace"])
def test_a_sorted_amount_is_no_id(rng, draw):
    assert not schema_of(orders(rng, 800).assign(pay=np.sort(getattr(rng, draw)(5e5, 5e4, 800).round()))).ids


def test_a_counter_is_no_id(rng):
    frame = pd.DataFrame({"sent": np.cumsum(rng.integers(1, 4, 800)), "cpu": rng.random(800)})
    assert not schema_of(frame, ordered=True).ids


def test_postcodes_that_begin_with_zero_are_codes(rng):
    frame = orders(rng, 400).assign(area=rng.choice(["02134", "02139", "01002", "10001"], 400))
    assert "categories: country (Britain, France, Germany), currency (EUR, GBP), area (01002" in repr(amiss.fit(frame))


def test_a_label_of_ordinary_words_is_a_category(rng):
    model = amiss.fit(orders(rng, 400).assign(label=rng.choice(["gift", "standard"], 400)))
    assert model.baselines.schema.label is None
    assert model.baselines.groups[0].count == 400


def test_dated_records_with_a_season_are_no_stream(rng):
    days = np.sort(rng.integers(0, 200, 900))
    frame = orders(rng, 900).assign(booked=pd.Timestamp("2026-01-01") + pd.to_timedelta(days, unit="D"))
    frame["amount"] += 300 * np.sin(days / 30) ** 2
    assert "kind: table, each row judged alone" in repr(amiss.fit(frame))


def test_a_table_can_be_asked_for_by_name(rng):
    model = amiss.fit(orders(rng, 99).set_axis(pd.date_range("2026", periods=99)), kind="table")
    assert (model.kind, model.method) == ("metrics", "neighbors")


@pytest.mark.parametrize("choices", [{}, {"method": "birch"}, {"by": "currency"}])
def test_a_large_fit_knows_the_levels_that_its_sample_missed(rng, tmp_path, monkeypatch, choices):
    frame, rare = orders(rng, 30_000), [f"isle{n}" for n in range(10)]
    frame.loc[rng.choice(frame.index[frame["currency"] == "EUR"], 20, replace=False), "country"] = 2 * rare
    frame.to_csv(tmp_path / "all.csv", index=False)
    shrink(monkeypatch, 200_000, fits=False)
    for limit in ("SAMPLE_ROWS", "GROUP_SAMPLE_ROWS"):
        monkeypatch.setattr(f"amiss.fitting.sample.{limit}", 500)
    model = amiss.fit(tmp_path / "all.csv", **choices)
    reasons = model.check(frame[:11].assign(country=[*rare, "Mars"], currency="EUR"))["reason"].fillna("")
    assert list(reasons.str.contains("never seen")) == [False] * 10 + [True]


def test_values_are_shown_as_they_were_written(rng):
    frame = pd.DataFrame(
        {"built": rng.integers(1990, 2010, 500), "price": rng.choice([109_000, 250_500, 999_999], 500)}
    )
    model = amiss.fit(frame)
    odd = pd.DataFrame({"built": [2207, 2000], "price": [109_000, 10_900_000.25]})
    year, price = model.check(odd)["reason"]
    assert year.startswith("built 2207, expected about 200")
    assert price.startswith("price 10,900,000.25, ")
    for name, expected in model.explain(frame).groupby("part")["expected"]:
        assert set(expected) <= set(frame[name])


def test_expected_values_lose_no_digit_to_single_precision(rng):
    frame = orders(rng, 900)[["amount", "weight", "postage"]]
    for name, expected in amiss.fit(frame).explain(frame).groupby("part")["expected"]:
        assert set(expected) <= set(frame[name])


def test_a_label_of_classes(rng):
    frame = orders(rng, 400).assign(label=np.where(np.arange(400) < 20, 2, 1))
    assert schema_of(frame).label is None
    assert amiss.fit(frame, label="label").baselines.groups[0].count == 380
