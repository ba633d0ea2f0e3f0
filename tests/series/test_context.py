"""Columns that explain the others, in streams and among independent rows."""

import numpy as np
import pandas as pd
import pytest
from figures import DATES, IS_LATER, amiss_days, on, visits

import amiss
from amiss.series import context

IS_PROMOTED = (np.random.default_rng(3).random(len(DATES)) < 0.07) | on("2024-03-12")


@pytest.mark.parametrize(
    "promotion",
    [IS_PROMOTED, IS_PROMOTED.astype(int), np.where(IS_PROMOTED, 1, np.nan), np.where(IS_PROMOTED, "flyer", "none")],
)
def test_a_promotion_is_expected_to_work(promotion):
    normal, later = visits(np.where(IS_PROMOTED & ~on("2024-03-12"), 1.7, 1), promotion=promotion)
    model = amiss.fit(normal, calendar="DE-BY", context="promotion")
    result = model.check(later)
    assert "2024-03-12" in amiss_days(result)
    assert result["amiss"][IS_PROMOTED[IS_LATER]].sum() <= 3
    assert "promotion" not in set(result["cause"])


def test_a_context_beyond_training_allows_what_it_did_before():
    normal, later = visits(np.where(IS_PROMOTED, 1.7, 1), promotion=IS_PROMOTED.astype(int))
    model = amiss.fit(normal, calendar="DE-BY", context="promotion")
    result = model.check(later.assign(promotion=10 * later["promotion"]))
    assert not result["amiss"][IS_PROMOTED[IS_LATER]].any()


def server(rows=4000, seed=0):
    """The processor follows a request rate that wanders, and a deploy slows it by no fixed amount."""
    rng = np.random.default_rng(seed)
    rate = 200 * np.exp(np.convolve(rng.normal(0, 0.05, rows + 99), np.ones(100), "valid"))
    deploy = np.repeat(rng.random(rows // 5) < 0.03, 5)
    return pd.DataFrame({
        "time": pd.date_range("2025-01-06", periods=rows, freq="5min"),
        "rate": rate,
        "deploy": deploy.astype(int),
        "cpu": 5 + 0.05 * rate + rng.normal(0, 0.3, rows),
        "latency": rng.normal(80, 2, rows) + deploy * rng.uniform(10, 60, rows),
    })  # fmt: skip


@pytest.fixture(scope="module")
def model():
    return amiss.fit(server()[:3000], context=["rate", "deploy"])


def causes(model, frame):
    return list(amiss.incidents(model.check(frame, budget="1/year"))["cause"])


def test_what_the_context_explains_opens_nothing(model):
    later = server()[3000:].copy()
    more = later["rate"] * later.index.isin(range(3300, 3400))
    later["rate"] += more
    later["cpu"] += 0.05 * more
    assert causes(model, later) == []


def test_a_change_that_it_does_not_explain_is_told_though_within_the_usual_range(model):
    later = server()[3000:].copy()
    later.loc[3300:3330, "cpu"] += 4
    assert later.loc[3300:3330, "cpu"].max() < server()[:3000]["cpu"].max()
    assert causes(model, later) == ["cpu"]


def test_a_gap_in_the_context_is_no_fault(model):
    later = server()[3000:].copy()
    later.loc[3300:3330, ["rate", "deploy"]] = np.nan
    assert causes(model, later) == []


def test_an_input_without_its_context_is_refused(model):
    with pytest.raises(amiss.AmissError, match="rate"):
        model.check(server()[3000:].drop(columns="rate"))


def test_push_follows_the_context_as_check_does(model):
    later = server()[3000:3400]
    stream = model.stream()
    pushed = [stream.push(row).score for row in later.to_dict("records")]
    assert pushed == pytest.approx(list(model.check(later)["score"]))


def test_an_update_keeps_the_context(tmp_path):
    model = amiss.fit(server()[:2500], context=["rate", "deploy"])
    model.update(server()[2500:3000])
    model.save(tmp_path / "m.amiss")
    assert causes(amiss.load(tmp_path / "m.amiss"), server()[3000:]) == []


def flats(count, seed):
    rng = np.random.default_rng(seed)
    area = rng.uniform(25, 160, count)
    town = rng.choice(["north", "south", "harbour"], count)
    rent = area * np.where(town == "harbour", 22, 12) * rng.lognormal(0, 0.05, count)
    return pd.DataFrame({"area": area, "town": town, "rent": rent, "floor": rng.normal(5, 2, count)})


def test_independent_rows_are_judged_given_their_context():
    model = amiss.fit(flats(2000, 0), context=["area", "town"])
    later = flats(500, 1)
    later.loc[0] = 40, "north", 1200, 5  # an ordinary rent, but not for this flat
    later.loc[1] = 400, "north", 4800, 5  # larger than any, at the usual rate
    later.loc[2] = 80, "hills", 1300, 5  # a new town
    result = model.check(later)
    assert list(result["amiss"][:3]) == [True, False, False]
    assert float(result["reason"][0].partition("expected about ")[2]) == pytest.approx(480, rel=0.1)
    assert set(result["cause"].dropna()) <= {"rent", "floor"}
    assert result["amiss"].mean() < 0.03
    assert model.stream().push(later.iloc[0].to_dict()).score == pytest.approx(result["score"][0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"context": "aera"}, "area"),
        ({"context": ["area", "town", "rent", "floor"]}, "column"),
        ({"context": "area", "method": "radius"}, "context"),
        ({"calendar": "US"}, "calendar"),
    ],
)
def test_a_context_or_calendar_that_cannot_serve_is_refused(options, message):
    with pytest.raises(amiss.AmissError, match=message):
        amiss.fit(flats(200, 0), **options)


def test_columns_that_spell_out_the_time_are_no_metrics():
    frame = server()[["time", "cpu"]]
    times = frame["time"].dt
    frame = frame.assign(Year=times.year, month=times.month, hour=times.hour, weekday=times.day_name())
    assert "columns: cpu\n" in str(amiss.fit(frame))
    assert "columns: cpu, hour\n" in str(amiss.fit(frame, columns=["cpu", "hour"]))


def test_an_hour_without_a_time_beside_it_is_a_feature():
    frame = flats(300, 0).assign(hour=np.random.default_rng(0).integers(8, 18, 300))
    assert amiss.fit(frame).check(frame[:1].assign(hour=2))["cause"][0] == "hour"


@pytest.mark.parametrize("count", [1, 2, 7])
@pytest.mark.parametrize("is_category", [False, True])
def test_an_influence_matches_a_plain_version(rng, count, is_category):
    knots = np.sort(rng.normal(size=count))
    effects = np.sort(rng.normal(size=(count, 2)))
    places = np.r_[knots, rng.normal(0, 3, 50), np.nan]
    plain = np.column_stack([np.interp(places, knots, own) for own in effects.T])
    for edge, inner, beyond in [(0, 1, np.minimum), (-1, -2, np.maximum)] * (count > 1):
        slope = np.mean(effects[edge] - effects[inner]) / (knots[edge] - knots[inner])
        further = context.STEEPER * slope * beyond(places - knots[edge], 0)
        plain += np.c_[np.minimum(further, 0), np.maximum(further, 0)]
    plain[~np.isin(places, knots) if is_category else np.isnan(places)] = effects.min(), effects.max()
    assert context.Influence("x", is_category, False, knots, effects).at(places) == pytest.approx(plain)
