"""Times that are written with their offset show the local clock, though they name no zone."""

import numpy as np
import pandas as pd
import pytest

import amiss


def office(rng, start, days):
    """Its load is high from nine to five in Berlin, where the clocks go back on 25 October."""
    stamps = pd.date_range(start, periods=days * 288, freq="5min", tz="Europe/Berlin")
    load = np.where((stamps.hour >= 9) & (stamps.hour < 17), 500, 100) + rng.normal(0, 5, len(stamps))
    return pd.DataFrame({"timestamp": [each.isoformat() for each in stamps], "load": load})


@pytest.mark.parametrize("trained", ["2026-10-01", "2026-10-15"])
def test_daylight_saving_opens_no_incident(rng, trained):
    model, later = amiss.fit(office(rng, trained, 21)), office(rng, "2026-11-09", 3)
    result, stream = model.check(later), model.stream()
    assert result["incident"].count() == 0
    assert [stream.push(row).score for row in later.to_dict("records")] == pytest.approx(list(result["score"]))


@pytest.mark.parametrize("zone", ["UTC", "America/New_York"])
def test_the_same_times_in_a_far_offset_give_the_same_result(rng, zone):
    model, later = amiss.fit(office(rng, "2026-02-01", 14)), office(rng, "2026-02-16", 1)
    written = [each.isoformat() for each in pd.to_datetime(later["timestamp"]).dt.tz_convert(zone)]
    assert list(model.check(later.assign(timestamp=written))["score"]) == list(model.check(later)["score"])
