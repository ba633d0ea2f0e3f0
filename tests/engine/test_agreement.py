"""Every entry point gives one stream the same rows and the same incidents, however the stream is cut."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import amiss
from amiss.monitor import config
from amiss.monitor.groups import judging
from amiss.monitor.groups.registry import GroupRegistry
from amiss.monitor.running import source_of
from amiss.monitor.sources.history import TIME

ZONE = "Europe/Paris"
FALL_BACK = pd.Timestamp("2025-10-26 01:00", tz="UTC")
COLUMNS = ["amiss", "cause", "reason", "score", "p_value", "alarm", "shifted", "incident", "incident_reason"]


def rows(rng, start, count):
    """Two hosts, a row each in five minutes. `instant` is the truth, and `time` the local clock without an offset."""
    instants = pd.date_range(start, periods=count, freq="5min").repeat(2)
    frame = pd.DataFrame({"time": instants.tz_convert(ZONE).tz_localize(None), "host": ["a", "b"] * count})
    return frame.assign(cpu=rng.normal(50, 2, 2 * count).round(3), wait=rng.normal(9, 1, 2 * count).round(3)), instants


def troubled(rng):
    """A stream in order of arrival, its true instants, and the places of the rows that arrive out of order."""
    frame, instants = rows(rng, FALL_BACK - pd.Timedelta("20h"), 450)
    frame["instant"], frame["arrival"] = instants, np.arange(len(frame), dtype=float)
    for start in (*rng.integers(20, 800, 4), 470):  # the last fault spans the repeated hour
        frame.loc[start : start + rng.integers(10, 90), rng.choice(["cpu", "wait"])] += 25
    is_plain = (frame["instant"] - FALL_BACK).abs() > pd.Timedelta("3h")
    late, future = rng.choice(frame.index[is_plain][5:], (2, 4), replace=False)
    frame.loc[late, "arrival"] += rng.integers(4, 30, 4) + 0.3
    frame.loc[future, "instant"] += pd.Timedelta(days=26_000)
    frame["time"] = frame["instant"].dt.tz_convert(ZONE).dt.tz_localize(None)
    resent = [frame[start : start + 12].assign(arrival=start + 14.5) for start in (*rng.integers(0, 850, 3), 462, 484)]
    frame = pd.concat([frame, *resent]).sort_values("arrival", kind="stable", ignore_index=True)
    return frame.drop(columns=["arrival", "instant"]), frame["instant"], np.flatnonzero(frame["instant"].diff() < "0s")


def pushed(model, frame):
    stream = model.stream()
    verdicts = pd.DataFrame([stream.push(row) for row in frame.to_dict("records")], index=frame.index)
    return verdicts[COLUMNS].astype({"incident": "Int64", "cause": "str", "reason": "str", "incident_reason": "str"})


def watched(model, chunks):
    """The monitor's notices, and each host's last p-value after each chunk."""
    settings = config.Config(by=["host"], timezone=ZONE, stdin=config.Section())
    baselines = model.baselines.replace(schema=model.baselines.schema.replace(time=TIME))
    registry, latest = GroupRegistry(settings, source_of(settings), baselines), []
    for chunk in chunks:
        records = chunk.astype({"time": str}).to_dict("records")
        judging.take(registry, registry.source._frame([(1, 0.0, record) for record in records]))
        latest.append({key[0]: group.p_value for key, group in registry.fleet.groups.items()})
    still_open = [each for key in registry.fleet.groups for each in registry.fleet.incidents_of(key)]
    resolved = (each.incident for each in registry.notifier.notices if each.event == "resolved" and not each.is_outage)
    return [*resolved, *still_open], latest


def facts(incidents):
    return {each.number: (each.group, each.start, each.end, each.rows, each.p_value, each.reason) for each in incidents}


@pytest.mark.parametrize("seed", range(6))
def test_every_entry_point_agrees(seed, tmp_path):
    rng = np.random.default_rng(seed)
    model = amiss.fit(rows(rng, FALL_BACK - pd.Timedelta("9D"), 1000)[0], by="host", timezone=ZONE)
    frame, instants, out_of_order = troubled(rng)
    # A chunk is sorted before it is checked, so a row is only late if it comes in a later chunk.
    cuts = np.unique([0, *rng.integers(0, len(frame), 12), 485, *out_of_order, len(frame)])
    chunks = [frame[start:stop] for start, stop in pairwise(cuts)]
    expected = pushed(model, frame)
    assert expected["incident"].nunique() >= 4

    with_state = pd.concat(model.check(chunk, state=tmp_path / "state") for chunk in chunks)
    pd.testing.assert_frame_equal(with_state[COLUMNS], expected)

    summarised, written = {}, []
    for chunk in chunks:
        summarised |= facts(model.check_into(chunk, tmp_path / "rows.parquet", state=tmp_path / "other").incidents)
        written.append(pd.read_parquet(tmp_path / "rows.parquet"))
    pd.testing.assert_frame_equal(pd.concat(written, ignore_index=True)[COLUMNS], expected)
    assert summarised.keys() == set(expected["incident"].dropna())

    incidents, latest = watched(model, chunks)
    assert facts(incidents) == summarised
    for stop, p_values in zip(cuts[1:], latest, strict=True):
        so_far = instants[:stop][instants.dt.year < 2090]
        assert (
            p_values == expected["p_value"][so_far.groupby(frame["host"]).idxmax()].set_axis(list(p_values)).to_dict()
        )

    in_order = instants.sort_values(kind="stable").index
    pd.testing.assert_frame_equal(
        model.check(frame).loc[in_order, COLUMNS], pushed(model, frame.assign(time=instants).loc[in_order])
    )


def test_equal_events_of_one_moment_all_count(rng):
    def events(count):
        seconds = np.sort(rng.integers(0, count // 8, count))
        return pd.DataFrame(
            {"time": pd.Timestamp("2026-03-02") + pd.to_timedelta(seconds, "s"), "size": rng.poisson(30, count)}
        )

    model, later = amiss.fit(events(3000)), events(3000)
    assert later.duplicated().sum() > 300
    assert model.check_into(later, None).repeated <= 1


def test_a_stream_that_really_jumps_ahead_is_followed_again(rng):
    model = amiss.fit(rows(rng, "2026-03-02 00:00Z", 500)[0], by="host")
    before, after = (rows(rng, start, 100)[0] for start in ("2026-04-02 00:00Z", "2098-04-02 00:00Z"))
    result = model.check(pd.concat([before, after.assign(cpu=90)], ignore_index=True))
    assert result["incident"][230:].notna().all()


def coarse_wave(rng, start, count=3000):
    stamps = pd.Timestamp(start) + pd.to_timedelta(np.arange(count) // 50, "s")
    return pd.DataFrame({"time": stamps, "x": (np.sin(np.arange(count) / 6) + rng.normal(0, 0.05, count)).round(1)})


def test_samples_that_share_a_time_keep_their_order_and_their_number(rng):
    model, later = amiss.fit(coarse_wave(rng, "2026-03-02"), kind="signal"), coarse_wave(rng, "2026-03-03")
    assert model.check(later[::-1])["amiss"].mean() < 0.05
    assert model.check_into(pd.concat([later[:2000], later[1500:]]), None).rows == pytest.approx(3000, abs=3)
    stuck = model.check_into(later.assign(x=later["x"].where(later.index >= 1000, 0)), None)
    assert stuck.repeated <= 3
    assert stuck.grounds()


def test_overlapping_exports_of_whole_numbers_count_once_in_the_repeated_hour(rng, tmp_path):
    def counts(start, count):
        return rows(rng, start, count)[0].drop(columns="wait").assign(cpu=rng.poisson(50, 2 * count))

    model = amiss.fit(counts(FALL_BACK - pd.Timedelta("9D"), 500), by="host", timezone=ZONE)
    later = counts(FALL_BACK - pd.Timedelta("2h"), 48)
    summaries = [model.check_into(later[max(0, at - 6) : at + 2], None, state=tmp_path / "s") for at in range(0, 96, 2)]
    assert sum(each.rows for each in summaries) == 96
    assert not any(each.silences for each in summaries)


def test_a_scan_names_its_input(rng, tmp_path):
    rows(rng, "2026-03-02 00:00Z", 5)[0].to_csv(tmp_path / "ten.csv", index=False)
    with pytest.raises(amiss.AmissError, match=r"^\S*ten.csv has 10 rows"):
        amiss.scan(tmp_path / "ten.csv", by=[])
