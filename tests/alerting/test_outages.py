"""An outage is more than a coincidence."""

import numpy as np
import pandas as pd
import pytest

import amiss
from amiss.alerting.outages import Fleet, Onset, together

DAY = 86_400.0


@pytest.mark.parametrize(
    ("groups", "severities", "is_outage"),
    [(50, [3, 3], False), (3, [3, 3], True), (50, [3] * 6, True), (50, [80, 60], True), (1000, [80, 3], False)],
)
def test_it_takes_more_incidents_or_worse_ones_in_a_larger_fleet(groups, severities, is_outage):
    onsets = [Onset(60.0 * n, n, severity) for n, severity in enumerate(severities)]
    assert together(onsets, Fleet(groups, 300, DAY)) == [list(range(len(onsets)))] * is_outage


def test_incidents_of_one_group_are_no_outage():
    assert together([Onset(60.0 * n, "api", 90) for n in range(4)], Fleet(3, 300, DAY)) == []


@pytest.mark.parametrize(("each_day", "most_in_ten_months"), [(2, 1), (20, 2), (100, 10)])
def test_incidents_at_random_times_seldom_make_one(each_day, most_in_ten_months):
    rng = np.random.default_rng(each_day)
    found = 0
    for _ in range(10):
        starts = rng.uniform(0, 30 * DAY, 30 * each_day)
        onsets = [Onset(start, rng.integers(60), 2 + rng.exponential(2)) for start in starts]
        found += len(together(onsets, Fleet(60, 300, 30 * DAY)))
    assert found <= most_in_ten_months


def test_a_real_fault_leads_two_blips_that_came_together():
    rng = np.random.default_rng(0)
    times = pd.date_range("2025-03-03", periods=900, freq="5min")
    latency = rng.normal(100, 3, (900, 50))
    latency[700, [3, 4]] += 35
    latency[800:830, 9] += 200
    names = [f"s{n}" for n in range(50)]
    frame = pd.DataFrame({"time": np.repeat(times, 50), "service": names * 900, "latency": latency.ravel()})
    model = amiss.fit(frame[:30_000], by="service")
    found = amiss.incidents(model.check(frame[30_000:]))
    assert set(found["service"]) >= {"s3", "s4", "s9"}
    assert found["outage"].isna().all()
    assert model.causes(frame[30_000:])["service"].iloc[0] == "s9"
