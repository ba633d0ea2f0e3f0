import numpy as np
import pandas as pd
import pytest
from cases import batch_of

import amiss
from amiss.metrics import blame
from amiss.samples import DAY
from amiss.search.tiles import tiles_of

METHODS = [("birch", False), ("birch", True), ("radius", False), ("radius", True), ("neighbors", False)]
NOON = np.arange(8) + 2 * DAY + DAY // 2


def blamed(result, rows, *causes):
    return (result["alarm"] & result["cause"].isin(causes)).to_numpy()[rows].mean()


def baseline(model):
    return model.baselines.groups[0].detector


def test_birch_scores_the_whitened_distance_to_the_nearest_centre(rng):
    normal, new = rng.normal(size=(2, 500, 5)) @ rng.normal(size=(5, 5))
    model = amiss.fit(normal, method="birch")
    detector = baseline(model)
    points = (new - detector.encoder.scales[0]) / detector.encoder.scales[1]
    naive = np.linalg.norm((points[:, None] - detector.centres) @ detector.whitener.matrix, axis=2).min(axis=1)
    assert model.check(new)["score"].to_numpy() == pytest.approx(naive)


def test_radius_asks_whether_any_cluster_holds_the_row(rng):
    normal, new = rng.normal(size=(2, 500, 3))
    model = amiss.fit(normal, method="radius")
    detector, result = baseline(model), model.check(new)
    points = (new - detector.encoder.scales[0]) / normal.std(axis=0)
    margins = np.linalg.norm(points[:, None] - detector.centres, axis=2) - detector.fitted.radii
    assert result["score"].to_numpy() == pytest.approx(margins.min(axis=1))
    assert list(result["outside"]) == list((margins > 0).all(axis=1))


def test_weighted_distances_match_a_naive_version(rng):
    points, weights, centres = rng.random((9, 4)), rng.random((9, 4)).round(), rng.random((6, 4))
    allowed = rng.random((9, 6)) < 0.7
    naive = np.where(allowed, (weights[:, None] * (points[:, None] - centres) ** 2).sum(axis=2), np.inf)
    assert blame.squared_distances(points, tiles_of(centres), allowed, weights) == pytest.approx(naive)


def test_levels_follow_their_values_and_restart_at_a_jump(rng):
    values = rng.normal(size=300)
    model = amiss.fit(values, ordered=True)
    values[100:120] += 50
    values[200:203] += 50
    encoder = baseline(model).encoder
    coded, levels = encoder.encode_training(batch_of(values, model.baselines.schema).items).T
    level, count, naive = np.median(coded[:20]), 10, []
    for row, value in enumerate(coded):
        count = 1 if row in (100, 120, 200) else count + 1
        if row == 203:  # the spike is over
            level, count = naive[199], 10
        level += max(0.1, 1 / count) * (value - level)
        naive.append(level)
    assert levels == pytest.approx(naive)


def test_a_mild_fault_in_a_smooth_column_leaves_no_long_tail(service):
    normal, later = service
    night = NOON - DAY // 3
    later.loc[night, "cpu_percent"] += 35
    alarms = amiss.fit(normal).check(later)["alarm"]
    assert alarms[night].all()
    assert alarms[night + 12].sum() <= 1


@pytest.mark.parametrize(
    ("column", "value", "reason"),
    [
        ("latency_ms", 412.0, r"latency_ms 412, expected about 1[12]\d"),
        ("latency_ms", np.inf, "latency_ms infinite"),
        ("latency_ms", -np.inf, "latency_ms minus infinite"),
        ("memory_mb", np.nan, r"memory_mb missing, expected about 1,[45]\d\d"),
        ("restarts", 1.0, "restarts 1, expected 0"),
        ("region", "APAC", "region APAC, never seen before"),
        ("cpu_percent", 30.0, r"cpu_percent 30, expected about [56]\d"),  # usual at night
    ],
)
def test_a_fault_alarms_with_a_reason_in_the_users_units(service, column, value, reason):
    normal, later = (frame.assign(restarts=0.0, region="NA") for frame in service)
    later.loc[NOON, column] = value
    result = amiss.fit(normal).check(later)
    assert blamed(result, NOON, column) == 1
    assert result["reason"][NOON[:1]].str.match(reason).all()
    assert np.isfinite(result["score"]).all()


def test_night_load_at_noon_is_blamed_on_the_load(service):
    normal, later = service
    model = amiss.fit(normal)
    for day in range(5):
        noon = NOON + day * DAY
        faulty = later.copy()
        faulty.loc[noon, ["requests", "cpu_percent"]] = 450, 26
        assert blamed(model.check(faulty), noon, "requests", "cpu_percent") == 1


def test_the_row_after_a_spike_blames_no_innocent_column(service):
    normal, later = service
    later.loc[100, "latency_ms"] = 1e9
    result = amiss.fit(normal).check(later)
    assert set(result["cause"][100:105].dropna()) == {"latency_ms"}
    assert result["amiss"][110:160].mean() < 0.1


def test_a_lasting_failure_stays_amiss_and_hides_no_second_fault(service):
    normal, later = service
    later.loc[200:1499, "latency_ms"] += 100
    later.loc[1000:1005, "memory_mb"] += 200
    later.loc[1800:1805, "latency_ms"] += 100
    result = amiss.fit(normal).check(later)
    assert result["amiss"][200:1500].all()
    assert blamed(result, slice(1000, 1006), "memory_mb") == 1
    assert result["incident"][1003] > result["incident"][990]
    assert not result["shifted"][1530:].any()
    assert blamed(result, slice(1800, 1806), "latency_ms") == 1


def test_an_outage_left_in_training_hides_no_smaller_fault(service):
    normal, later = service
    normal.loc[1000:1059, "latency_ms"] += 5000
    later.loc[NOON, "latency_ms"] += 80
    assert blamed(amiss.fit(normal).check(later, rate=0.001), NOON, "latency_ms") == 1


def test_counters_are_judged_by_their_rise_across_resets_and_gaps(service, rng):
    both = pd.concat(service, ignore_index=True)
    both["sent"] = rng.normal(1000, 20, len(both)).cumsum()
    both["crashes"] = rng.poisson(0.05, len(both)).cumsum()
    both["uptime"] = 300.5 * np.arange(len(both))
    normal, later = both[: 7 * DAY], both[7 * DAY :].reset_index(drop=True)
    later.loc[500:, "sent"] -= later["sent"][500]
    later.loc[900:, "sent"] += 5000
    result = amiss.fit(normal).check(later.drop(range(700, 712)))
    assert not result["alarm"][[500, 712]].any()
    assert result["reason"][900].startswith("sent rose by")
    assert result["amiss"].mean() < 0.03


def test_a_repeated_reading_of_a_counter_is_not_a_rise_of_nothing(service, rng):
    both = pd.concat(service, ignore_index=True)
    both["sent"] = rng.normal(1000, 20, len(both)).cumsum()
    normal, later = both[: 7 * DAY], both[7 * DAY :]
    twice = pd.concat([later, later[5::10]]).sort_index()
    assert amiss.fit(normal).check(twice, frozen=True)["alarm"].mean() < 0.03


@pytest.mark.parametrize(("method", "ordered"), METHODS)
@pytest.mark.parametrize("values", [[7.0], [0.0], [0.0, 1.0]])
def test_columns_with_few_values(rng, values, method, ordered):
    model = amiss.fit(rng.choice(values, (500, 2)), ordered=ordered, method=method)
    new = rng.choice(values, (2000, 2))
    new[-1, 0] = 30
    alarms = model.check(new)["alarm"]
    assert alarms[:-1].mean() <= 0.02
    assert alarms.iloc[-1]


@pytest.mark.parametrize("method", ["birch", "neighbors", "radius"])
def test_infinite_values_in_training_are_not_learnt(rng, method):
    normal = rng.normal(size=(500, 3))
    normal[::50, 1] = np.inf
    model = amiss.fit(normal, method=method)
    model.update(normal[:60])
    assert list(model.check([[0, np.inf, 0], [0, 20, 0], [0, 0, 0]])["alarm"]) == [True, True, False]


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_units_do_not_matter(rng, scale, offset):
    normal, new = rng.normal(size=(2, 1000, 3))
    alarms = amiss.fit(normal * scale + offset).check(new * 1.5 * scale + offset)["alarm"]
    assert (alarms == amiss.fit(normal).check(new * 1.5)["alarm"]).mean() > 0.97


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_radius_standardises_columns_of_any_size(rng, scale):
    normal, new = rng.normal(size=(2, 500, 3))
    scores = amiss.fit(normal * scale, method="radius").check(new * scale)["score"]
    assert list(scores) == pytest.approx(list(amiss.fit(normal, method="radius").check(new)["score"]))


@pytest.mark.parametrize("wild", [1e6, 1e300])
def test_a_wild_cell_in_training_does_not_blind_radius_to_its_column(rng, wild):
    normal = rng.normal(size=(500, 3))
    normal[50, 0] = wild
    model = amiss.fit(normal, method="radius")
    assert baseline(model).encoder.scales[1, 0] == pytest.approx(np.delete(normal[:, 0], 50).std())
    assert list(model.check([[12, 0, 0], [0, 0, 0]])["alarm"]) == [True, False]


@pytest.mark.parametrize("count", [1, 30])
@pytest.mark.parametrize("method", ["birch", "radius"])
def test_a_few_accepted_rows_count_and_blunt_nothing(service, method, count):
    normal, later = service
    accepted, other = (later[:count].assign(latency_ms=later["latency_ms"] + 200), later[:30].assign(memory_mb=1700))
    model = amiss.fit(normal, method=method)
    model.update(accepted)
    assert not model.check(accepted)["amiss"].any()
    assert model.check(other, rate=0.001)["alarm"].all()


def test_update_accepts_only_what_it_was_shown(service):
    normal, later = (frame.assign(region="EU", restarts=0) for frame in service)
    later = later.assign(region="APAC", restarts=1)
    model = amiss.fit(normal)
    model.update(later[:500])
    later.loc[1000, "region"], later.loc[1200, "restarts"] = "LATAM", 9
    result = model.check(later)
    assert result["amiss"][500:1000].mean() < 0.04
    assert list(result["cause"][[1000, 1200]]) == ["region", "restarts"]


def test_the_model_does_not_grow_with_the_data(rng, tmp_path):
    for count in (20_000, 80_000):
        amiss.fit(rng.normal(size=(count, 4))).save(tmp_path / str(count))
    assert (tmp_path / "80000").stat().st_size < 1.3 * (tmp_path / "20000").stat().st_size


@pytest.mark.parametrize("copies", [5, 10])
@pytest.mark.parametrize("method", ["birch", "neighbors", "radius"])
def test_copied_rows_keep_the_rate(rng, method, copies):
    normal, more = np.repeat(rng.normal(size=(2, 120, 4)), copies, axis=1)
    new = rng.normal(size=(1000, 4))
    model = amiss.fit(normal, method=method)
    assert model.check(new)["alarm"].mean() < 0.04
    assert model.check(new + 6)["alarm"].mean() > 0.95
    model.update(more + 6)
    assert model.check(new + 6)["alarm"].mean() < 0.04
    normal[:copies] = 8
    alarms = amiss.scan(normal, method=method)["alarm"]
    assert alarms[:copies].all()
    assert alarms[copies:].mean() < 0.05


def test_a_stream_given_twice_keeps_the_rate(service):
    normal, later = service
    model = amiss.fit(pd.concat([normal, normal]))
    assert model.check(later)["alarm"].mean() < 0.03
    assert model.check(pd.concat([later, later]))["alarm"].mean() < 0.03


@pytest.mark.parametrize(("method", "ordered"), METHODS)
@pytest.mark.parametrize("tail", ["zipf", "even"])
def test_a_long_tail_keeps_the_rate_and_blinds_no_number(rng, tail, method, ordered):
    codes = rng.zipf(1.5, 2300) if tail == "zipf" else rng.integers(300, size=2300)
    frame = pd.DataFrame({"x": rng.normal(size=2300), "u": [f"/p{code}" for code in codes]})
    frame.loc[2295:, "x"] = 8
    result = amiss.fit(frame[:300], method=method, ordered=ordered).check(frame[300:])
    assert result["alarm"][:-5].mean() < 0.04
    assert blamed(result, slice(-5, None), "x") == 1


def test_one_old_outage_makes_no_novelty_ordinary(service):
    normal, later = (frame.assign(state="ok") for frame in service)
    normal.loc[100:129, "state"], normal.loc[100:129, "cpu_percent"] = ["down", "slow"] * 15, np.nan
    later.loc[500, "state"], later.loc[900, "memory_mb"] = "lost", np.nan
    reasons = amiss.fit(normal).check(later)["reason"]
    assert reasons[500] == "state lost, never seen before"
    assert reasons[900].startswith("memory_mb missing")


def test_gaps_that_roam_over_the_columns_keep_the_rate(rng):
    values = np.where(rng.random((2300, 60)) < 0.002, np.nan, rng.normal(size=(2300, 60)))
    assert amiss.fit(values[:300]).check(values[300:])["alarm"].mean() < 0.03


@pytest.mark.parametrize("method", ["birch", "radius"])
def test_a_counter_that_falls_is_not_called_missing(rng, method):
    rises = rng.normal(100, 5, 700)
    rises[600:] = -100
    rises[599] = 125
    frame = pd.DataFrame({"a": rng.normal(size=700), "b": rises.cumsum()})
    reasons = amiss.fit(frame[:500], ordered=True, method=method).check(frame[500:], frozen=True)["reason"]
    assert reasons.str.contains("b fell or restarted").any()
    assert not reasons.str.contains("missing").any()


@pytest.mark.parametrize("method", ["birch", "radius"])
def test_an_expected_value_comes_from_one_regime(rng, method):
    frame = pd.DataFrame(rng.normal([45, 100], [3, 5], (1610, 2)), columns=["cpu", "lat"])
    frame.loc[1000:1309, "lat"] += 100
    frame.loc[1020::20, "lat"] -= 25
    model = amiss.fit(frame[:1000], ordered=True, method=method)
    model.update(frame[1000:1010])
    reasons = model.check(frame[1010:])["reason"]
    expected = reasons.str.extract(r"^lat .*expected about ([\d.]+)")[0].dropna().astype(float)
    assert len(expected) > 10
    assert not expected.between(120, 180).any()
    assert method == "radius" or reasons.str.startswith("cpu").mean() < 0.02


def test_an_accepted_level_is_normal_at_any_time_of_the_week(rng):
    frame = amiss.samples.service(rng, 21)
    model = amiss.fit(frame[: 14 * DAY])
    later = frame[14 * DAY :].reset_index(drop=True)
    later["memory_mb"] += 300
    model.update(later[100:106])
    assert model.check(later[106:])["amiss"].mean() < 0.03
    for column, change in (("memory_mb", 300), ("memory_mb", -150), ("latency_ms", 100)):
        faulty = later.copy()
        faulty.loc[NOON, column] += change
        assert blamed(model.check(faulty), NOON, column) == 1


def test_an_independent_row_may_lack_its_time(rng):
    times = pd.Timestamp("2026-01-01") + pd.to_timedelta(rng.uniform(0, 30, 600), "D")
    frame = pd.DataFrame({"time": times, "amount": rng.normal(size=600)})
    frame.loc[5:9, "time"] = pd.NaT
    result = amiss.fit(frame, kind="table", method="birch").check(frame)
    assert np.isfinite(result["score"]).all()
