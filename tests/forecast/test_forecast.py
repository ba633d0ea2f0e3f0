"""What each metric is expected to be, and what follows from that for a whole model."""

import numpy as np
import pandas as pd
import pytest

import amiss
from amiss import samples
from amiss.forecast import kernels
from amiss.forecast import layout as at
from amiss.forecast.model import Forecast
from amiss.samples import DAY
from amiss.streaming import envelope, incidents


def series(values, step="5min", **more):
    return pd.DataFrame({"time": pd.date_range("2026-03-02", periods=len(values), freq=step), "x": values, **more})


def checked(frame, learnt, **options):
    return amiss.fit(frame[:learnt]).check(frame[learnt:], **options)


def test_the_kernel_matches_a_naive_version(rng):
    """Frozen, on one metric that may be negative and has no pattern; until its first excursion ends."""
    times = np.arange(5000) * 60.0
    values = rng.normal(size=(5000, 1)).clip(-2.5, 2.5)
    values[4500:] = rng.normal(9, 1, (500, 1))
    forecast = Forecast.fit(values[:4400], times[:4400], np.full(4400, np.nan), 60)
    found = forecast.follow(values[4500:4520], times[:20], np.full(20, np.nan), forecast.memory.copy(), adapt=False)

    residuals = values[4500:4520, 0] - forecast.coefficients[0, at.BASE]
    bounds = forecast.memory[0, at.ENVELOPES :].reshape(at.VIEWS, 2, envelope.SIZE)[:, :, envelope.BOUND]
    severity = 0
    for span, weight, (high, low) in zip(at.SPANS, kernels.WEIGHTS, bounds, strict=True):
        view = pd.Series([0, *residuals]).ewm(span=span, adjust=False).mean()[1:].to_numpy()
        excess = ((view - high) / max(high + low, forecast.coefficients[0, at.MIN_WIDTH])).clip(0, 4)
        severity += weight * np.log1p(4 * excess) / 4
    assert found[:, 0, incidents.SEVERITY] == pytest.approx(severity)
    assert found[:, 0, at.EXPECTED] == pytest.approx(0, abs=0.1)


@pytest.mark.parametrize(("step", "count"), [("1s", 20_000), ("1h", 2000), ("1D", 700), ("7D", 200), ("MS", 100)])
def test_a_dip_in_steady_growth_is_told_at_any_pace(rng, step, count):
    frame = series(1000 * 2 ** (np.arange(count) / count * (step != "1s")) * rng.normal(1, 0.01, count), step)
    frame.loc[count - 10, "x"] *= 0.8
    result = checked(frame, count // 2)
    assert pd.notna(result["incident"][count - 10])
    assert result["amiss"].mean() < 0.06


def test_a_check_months_later_needs_no_state(rng):
    frame = series(500 + 0.05 * np.arange(120 * DAY) + rng.normal(0, 0.5, 120 * DAY))
    model, later = amiss.fit(frame[: 14 * DAY]), frame[-DAY:].reset_index(drop=True)
    assert "steady growth of x by 14 a day" in repr(model)
    later.loc[100:105, "x"] -= 30
    [incident] = amiss.incidents(model.check(later)).itertuples()
    assert (incident.first_row, incident.cause) == (100, "x")


@pytest.mark.parametrize("jitter", [0, 8])
def test_a_job_is_expected_at_its_hour_alone(rng, jitter):
    values = rng.normal(20, 1, (21, 1440))
    for day, start in enumerate(120 + rng.integers(0, jitter + 1, 21)):
        values[day, start : start + 12] += 0 if day == 17 else 40
    values[19, 800:812] += 40
    table = amiss.incidents(checked(series(values.ravel(), "min"), 14 * 1440, budget="1/year"))
    assert list(table["start"].dt.strftime("%d %H")) == ["19 02", "21 13"]


def test_a_weak_monday_is_told_though_it_is_a_usual_friday(rng):
    weekly = np.resize([1.25, 1.1, 1, 1, 0.8, 0.6, 0.7], 400)
    frame = series(1000 * weekly * rng.normal(1, 0.03, 400), "1D")
    frame.loc[350, "x"] *= 0.65
    for result in (checked(frame, 200), amiss.scan(frame)):
        assert pd.notna(result["incident"][350])
        assert result["amiss"].mean() < 0.04
    assert pd.notna(checked(frame, 200, frozen=True)["incident"][350])


def test_a_volume_of_nothing_is_told_each_time(rng):
    frame = series(rng.lognormal(9, 0.7, 2000).round(), "h")
    frame.loc[1100::200, "x"] = 0
    assert checked(frame, 1000)["incident"][frame["x"] == 0].nunique() == 5


def test_steps_like_past_deploys_and_slow_creep_are_absorbed_but_a_leak_is_not(rng):
    rows = np.arange(60 * DAY)
    level = 800 * np.cumprod(1 + (rows % (2 * DAY) == 100) * rng.choice([-0.03, 0.03], len(rows)))
    frame = series(
        level + rng.normal(0, 2, len(rows)), creep=100 + 0.3 * (rows / DAY - 14).clip(0) + rng.normal(size=len(rows))
    )
    result = checked(frame, 14 * DAY)
    assert result["incident"].nunique() <= 3
    assert result["amiss"].mean() < 0.02
    frame.loc[50 * DAY :, "x"] += np.arange(10 * DAY) / 3
    assert checked(frame, 14 * DAY)["shifted"][-5 * DAY :].all()


def test_the_expected_value_does_not_move_towards_a_fault(service):
    normal, later = service
    later.loc[300:1500, "latency_ms"] *= 3
    parts = amiss.fit(normal).explain(later).query("300 <= row <= 1500 and part == 'latency_ms'")
    assert parts["expected"].between(95, 135).all()


def test_times_that_carry_a_named_zone_use_it(rng):
    local = pd.date_range("2026-03-15", periods=28 * DAY, freq="5min", tz="UTC").tz_convert("Europe/Berlin")
    frame = pd.DataFrame(
        {"time": local, "x": 200 + 800 * ((local.hour >= 9) & (local.hour < 17)) + rng.normal(0, 9, len(local))}
    )
    assert "Europe/Berlin" in repr(model := amiss.fit(frame[: 13 * DAY]))
    assert model.check(frame[13 * DAY :])["incident"].nunique() <= 1


def test_a_model_does_not_grow_with_its_history(rng):
    sizes = [len(amiss.fit(samples.service(rng, days)).baselines.groups[0].detector.start()) for days in (7, 100)]
    assert sizes[0] == sizes[1]


def office(rng, count):
    hours = np.arange(count) % DAY / 12
    return rng.poisson(np.where((hours > 8) & (hours < 17), 200, 1))


LASTING = {
    "counts stop": (lambda rng, count: rng.poisson(10, count), lambda values: 0 * values),
    "skewed values triple": (lambda rng, count: rng.lognormal(4, 0.5, count), lambda values: 3 * values),
    "rare errors turn common": (
        lambda rng, count: rng.poisson(0.01, count),
        lambda values: values + np.arange(len(values)) % 7,
    ),
    "a daily cycle dies": (
        lambda rng, count: (100 + 90 * np.sin(np.arange(count) / DAY * 2 * np.pi) + rng.normal(0, 3, count)).clip(1),
        lambda values: 0 * values,
    ),
}


@pytest.mark.parametrize("name", LASTING)
def test_a_lasting_failure_is_one_incident_and_never_a_habit(rng, name):
    healthy, broken = LASTING[name]
    values = healthy(rng, 30 * DAY).astype(float)
    for stretch in (slice(15 * DAY, 25 * DAY), slice(28 * DAY, 28 * DAY + 30)):
        values[stretch] = broken(values[stretch])
    result = checked(series(values), 14 * DAY)
    assert result["incident"].loc[15 * DAY : 25 * DAY].nunique() == 1
    assert result["amiss"].loc[23 * DAY : 25 * DAY].mean() > 0.8
    assert result["amiss"].loc[25 * DAY + 20 : 28 * DAY - 1].mean() < 0.04
    assert result["incident"].loc[28 * DAY : 28 * DAY + 30].notna().any()


def test_an_office_that_stays_dark_is_amiss_each_day(rng):
    values = office(rng, 28 * DAY)
    values[15 * DAY :] = 0
    assert checked(series(values), 14 * DAY)["amiss"].loc[27 * DAY + 120 : 27 * DAY + 190].all()


def test_one_failure_among_many_metrics_lasts_and_is_named_alone(rng):
    frame = series(rng.normal(100, 5, 20 * DAY), **{f"m{j}": rng.normal(100, 5, 20 * DAY) for j in range(40)})
    frame.loc[15 * DAY :, "x"] += 40
    result = checked(frame, 14 * DAY)
    assert result["shifted"][-DAY:].mean() > 0.95
    assert ";" not in amiss.incidents(result).nlargest(1, "rows")["reason"].item()


def test_a_scan_takes_a_counts_long_tail_for_normal(rng):
    assert amiss.scan(series(rng.normal(50, 2, 21 * DAY), errors=rng.poisson(0.3, 21 * DAY)))["incident"].nunique() <= 3


def test_a_check_that_begins_in_a_fault_recovers(rng):
    frame = series(rng.normal(1000, 10, 60 * DAY))
    later = frame[-DAY:].reset_index(drop=True)
    later.loc[:2, "x"] = 500
    result = amiss.fit(frame[: 7 * DAY]).check(later)
    assert result["incident"][:3].notna().all()
    assert result["amiss"][10:].mean() < 0.04


def fitted(values, step):
    """The forecast of (rows, columns), which lie `step` seconds apart from a midnight on."""
    times = np.arange(len(values)) * float(step)
    return Forecast.fit(values.astype(float), times, times, step)


@pytest.mark.parametrize(("step", "days"), [(60, 2), (300, 14), (3600, 28)])
def test_noise_has_no_profile_however_skewed(rng, step, days):
    size = days * 86_400 // step, 20
    values = np.c_[rng.poisson(0.3, size), rng.poisson(1, size), rng.lognormal(0, 1, size), rng.normal(size=size)]
    assert fitted(values, step).profiles[:, at.SEASON].any(axis=1).mean() < 0.05


def test_a_pattern_in_counts_or_in_one_hour_alone_is_learnt(rng):
    hours = np.arange(14 * 24) % 24
    values = np.c_[rng.poisson(2 + 1.5 * np.sin(hours * np.pi / 12)), rng.normal(20 + 5 * (hours == 3))]
    assert fitted(values, 3600).facts(("counts", "backup")) == ["daily or weekly pattern in counts, backup"]


@pytest.mark.parametrize("shape", ["weekend", "office"])
@pytest.mark.parametrize("has_job", [False, True])
def test_a_sharp_edge_of_the_profile_is_not_listed_as_a_job(rng, shape, has_job):
    days, hours = np.divmod(np.arange(14 * DAY) / 12 + 2, 24)
    is_weekend = (days + 3) % 7 > 4
    levels = {
        "weekend": (1 + 0.6 * np.sin((hours - 9) * np.pi / 12)) * np.where(is_weekend, 0.5, 1),
        "office": np.where((hours >= 9) & (hours < 17) & ~is_weekend, 3, 1),
    }
    job = 1 + has_job * ((hours >= 5) & (hours < 5.25))
    forecast = fitted((levels[shape] * job * rng.lognormal(0, 0.03, len(hours)))[:, None], 300)
    assert len(forecast.jobs) > has_job
    assert [fact[:-3] for fact in forecast.facts(("x",))[1:]] == ["scheduled jobs: x after 02"] * has_job
