"""The summary of a table: like alarms, repeats and the highest score, from the command and in Python."""

import pickle

import numpy as np
import pandas as pd
import pytest
from cases import orders, shrink

import amiss
from amiss import samples


def numbered(rng, count, first=0):
    return orders(rng, count).assign(order_id=first + np.arange(count))


def test_python_gives_the_verdict_that_the_command_prints(rng, tmp_path, command, monkeypatch):
    model, today = amiss.fit(numbered(rng, 2000)), numbered(rng, 1000, 5000)
    assert not amiss.summary(model.check(today)).amiss
    today.loc[:199, "amount"] = -999
    today.loc[700, "age"] = 400
    today.to_csv(tmp_path / "today.csv", index=False)
    model.save(tmp_path / "model")
    said = command("check", "model", "today.csv", "--fail-if-amiss", status=1).stdout
    monkeypatch.chdir(tmp_path)
    found = amiss.summary(model.check("today.csv"))
    assert found.amiss
    assert said.splitlines()[:2] == found.lines[:2]
    assert "amount is -999 in 200 rows" in found.verdict
    assert said.count("amount -999, expected") == 1
    assert "age 400" in said


def test_the_verdict_goes_with_the_whole_result(rng, tmp_path):
    result = amiss.scan(orders(rng, 300))
    result.to_parquet(tmp_path / "result.parquet")
    for copy in (pd.read_parquet(tmp_path / "result.parquet"), pickle.loads(pickle.dumps(result.sort_values("score")))):
        assert amiss.summary(copy) == amiss.summary(result)
    with pytest.raises(amiss.AmissError, match="all the rows"):
        amiss.summary(result[:10])
    with pytest.raises(amiss.AmissError, match="no result"):
        amiss.summary(orders(rng, 5))


def test_a_known_rare_level_is_no_finding(rng):
    def with_islands(count):
        frame = orders(rng, count)
        return frame.assign(country=frame["country"].mask(rng.random(count) < 0.001, "Malta"))

    result = amiss.fit(with_islands(5000)).check(with_islands(9000), 0.02)
    assert result["reason"].str.contains("Malta").sum() >= 3
    assert not any(line.startswith("country is") for line in amiss.summary(result).lines)


def test_repeats_are_named_where_training_had_none(rng, tmp_path, monkeypatch):
    model, today = amiss.fit(numbered(rng, 2000)), numbered(rng, 1000, 5000)
    twice = pd.concat([today, today[:30]], ignore_index=True)
    both = "30 rows repeat an earlier one, order_id is repeated in 30 rows"
    assert both in amiss.summary(model.check(twice)).verdict
    assert "30 rows repeat an earlier one" in amiss.summary(amiss.scan(twice)).lines
    assert "repeat" not in amiss.summary(amiss.scan(twice)).verdict
    twice.to_csv(tmp_path / "twice.csv", index=False)
    shrink(monkeypatch, 5000, fits=False)
    assert both in model.check_into(tmp_path / "twice.csv", None).verdict()
    model.update(twice)
    assert "repeat" not in repr(amiss.summary(model.check(twice)))


def test_rows_that_are_equal_by_chance_are_no_repeats(rng):
    def dice(count):
        return pd.DataFrame(rng.integers(0, 60, (count, 3)), columns=list("abc"))

    later = dice(20_000)
    assert later.duplicated().sum() > 100
    assert "repeat" not in repr(amiss.summary(amiss.fit(dice(200).drop_duplicates()).check(later)))


def test_the_highest_score_is_listed_among_many_incidents():
    normal, today = samples.metrics()
    today.loc[800, "cpu_percent"] = 1048
    summary = amiss.fit(normal).check_into(today, None)
    assert "row 800" in summary.highest([])[0]
    assert "cpu_percent 1,048" in summary.highest([])[0]
    others = [each for each in summary.incidents if "1,048" not in each.reason]
    assert summary.highest(others)
    assert not summary.highest(summary.incidents) or len(others) == len(summary.incidents)


def test_the_record_of_a_skewed_column_seldom_makes_a_clean_table_amiss(rng):
    scans = (amiss.scan({"pay": rng.lognormal(10, 0.4, 600), "size": rng.normal(size=600)}) for _ in range(30))
    assert sum(amiss.summary(result).amiss for result in scans) <= 4
