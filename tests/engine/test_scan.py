import numpy as np
import pytest

import amiss
from amiss import samples
from amiss.metrics.birch import Birch
from amiss.metrics.stream import MetricStream
from amiss.samples import DAY


def with_quiet_weekends(frame):
    return with_half_the_load(frame, frame["timestamp"].dt.day_of_week >= 5)


def with_half_the_load(frame, rows):
    frame.loc[rows, "cpu_percent"] -= frame["requests"][rows] / 50
    frame.loc[rows, "requests"] /= 2
    return frame


@pytest.mark.parametrize(
    ("detector", "scoring", "options"),
    [
        (MetricStream, "step", {"ordered": True}),
        (MetricStream, "step", {"ordered": True, "baseline": 200}),
        (Birch, "score", {"method": "birch"}),
    ],
)
def test_no_row_is_judged_by_a_model_that_saw_it(rng, monkeypatch, detector, scoring, options):
    learnt, overlaps, fit, read = {}, [], detector.fit.__func__, getattr(detector, scoring)

    def watched_fit(cls, rows):
        fitted = fit(cls, rows)
        learnt[fitted.whitener.gains.tobytes()] = set(rows.values[:, 0])
        return fitted

    def watched_read(self, rows, *more, **named):
        overlaps.append(len(learnt[self.whitener.gains.tobytes()] & set(rows.values[:, 0])))
        return read(self, rows, *more, **named)

    monkeypatch.setattr(detector, "fit", classmethod(watched_fit))
    monkeypatch.setattr(detector, scoring, watched_read)
    values = rng.normal(size=(600, 3))
    values[450:] += 9
    amiss.scan(values, **options)
    assert set(overlaps) == {0}


@pytest.mark.parametrize("share", [0.01, 0.04])
def test_one_fault_repeated_does_not_vouch_for_itself(rng, share):
    rows, faulty = rng.normal(size=(3000, 6)), rng.random(3000) < share
    rows[faulty, 2] += 14
    alarms = amiss.scan(rows)["alarm"]
    assert alarms[faulty].all()
    assert 0.003 < alarms[~faulty].mean() < 0.02


def test_a_failure_that_fills_the_end_is_amiss_whatever_the_label_says(service):
    data = service[0].assign(label=0)
    data.loc[1400:, "latency_ms"] += 100
    data.loc[:700, "label"] = 1
    result = amiss.scan(data)
    assert result["amiss"][1400:].all()
    assert result["amiss"][:1400].mean() < 0.03
    assert result["incident"][1410:].notna().all()


@pytest.mark.parametrize("hour", [0, 6, 9, 15, 20])
def test_the_daily_cycle_in_a_file_of_one_day_is_no_shift_but_a_step_is(rng, hour):
    day = samples.service(rng, 1, start=f"2026-03-02 {hour}:00")
    assert amiss.scan(day)["amiss"].mean() < 0.1
    day.loc[200:, "latency_ms"] += 200
    assert amiss.scan(day)["amiss"][200:].mean() > 0.9


def test_weekends_are_no_shift(rng):
    assert amiss.scan(with_quiet_weekends(samples.service(rng, 14)))["amiss"].mean() < 0.02


def test_a_sundays_load_on_a_tuesday_is_blamed_on_the_load(rng):
    frame, tuesday = with_quiet_weekends(samples.service(rng, 21)), np.arange(24) + 15 * DAY + DAY // 2
    result = amiss.fit(frame[: 14 * DAY]).check(with_half_the_load(frame, tuesday)[14 * DAY :])
    assert result["cause"][tuesday].isin(["requests", "cpu_percent"]).all()
    assert result["amiss"][-2 * DAY :].mean() < 0.04


@pytest.mark.parametrize("baseline", [2 * DAY, "576", "2d", "47h 60min"])
def test_a_baseline_trusts_the_start(service, baseline):
    data = service[0]
    data.loc[2 * DAY + 10 :, "memory_mb"] += 200
    result, expected = amiss.scan(data, baseline=baseline), amiss.fit(data[: 2 * DAY]).check(data[2 * DAY :])
    assert result["p_value"][2 * DAY :].equals(expected["p_value"])
    assert result["amiss"][: 2 * DAY].mean() < 0.03


@pytest.mark.parametrize(("baseline", "message"), [(10, "at least 40"), ("1y", "like 90s"), ("9d", "is all of")])
def test_a_useless_baseline_is_refused(service, baseline, message):
    with pytest.raises(amiss.AmissError, match=message):
        amiss.scan(service[0], baseline=baseline)


def test_the_command(command, shop):
    done = command("scan", shop / "today.csv", "--by", "service", "--fail-if-amiss", status=1)
    assert done.stdout.startswith("Something is amiss")
    assert "label, never a feature: label" in done.stderr


@pytest.mark.parametrize("copies", [5, 20, 80])
def test_a_burst_of_one_message_cannot_vouch_for_itself(copies):
    lines = list(samples.text()[0].iloc[:400, 0])
    lines[150 : 150 + copies] = [f"2027-01-12T00:01:00 ERROR db connection refused on port {n}" for n in range(copies)]
    alarms = amiss.scan(lines)["alarm"]
    assert alarms[150 : 150 + copies].all()
    assert alarms.sum() - copies < 12


def test_a_sorted_file_of_messages_is_not_all_bursts(rng):
    words = ["apples", "bread", "cheese", "dates", "eggs", "flour", "grapes", "honey"]
    assert amiss.scan(sorted(f"please buy {word} today" for word in rng.choice(words, 400)))["alarm"].mean() < 0.03
