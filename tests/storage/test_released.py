"""What a release stored opens in every later one, and answers as it did. `fixtures/make.py` wrote the files."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from fixtures import make

import amiss

FIXTURES = Path(make.__file__).parent
VERDICTS = ["amiss", "cause", "reason", "score", "p_value", "alarm", "shifted", "incident", "incident_reason"]
ONE_NUMBER = "categories", "table"  # whose expected values in version 2 depended on the processor


def released(pattern):
    paths = sorted(FIXTURES.glob(f"v*/{pattern}"))
    return pytest.mark.parametrize("path", paths, ids=[f"{path.parent.name}-{path.stem}" for path in paths])


def input_of(path):
    """A file; or, for the models of one method each, items in JSON."""
    items = path.with_suffix(".json")
    return json.loads(items.read_text()) if items.exists() else path.with_suffix(".input")


def incident_starts(result):
    return [result["incident"].index(number) for number in sorted(set(result["incident"]) - {None})]


def assert_same(found, expected, version):
    """Independent items answer exactly as they did. A stream's incidents follow today's rule."""
    if version == "v1":
        found["reason"] = [each and each.replace(" ms", "") for each in found["reason"]]  # reasons have gained units
        found.pop("incident_reason", None)
    is_stream = found.pop("incident_severity", None) is not None
    assert list(found) == list(expected)
    if is_stream:
        assert_stream_agrees(found, expected, version)
    for name, column in expected.items():
        if is_stream and name in VERDICTS:
            continue
        tolerance = {"score": {"abs": 1e-6}, "p_value": {"abs": 0}}.get(name)
        assert found[name] == (column if tolerance is None else pytest.approx(column, rel=1e-4, **tolerance)), name


def assert_stream_agrees(found, expected, version):
    """Version 2 scores rested on its forecasts, which a migration can only approach. Version 1 had none."""
    both = [row for row, alarms in enumerate(zip(found["alarm"], expected["alarm"], strict=True)) if all(alarms)]
    agreeing = sum(found["cause"][row] == expected["cause"][row] for row in both)
    assert agreeing >= len(both) * (1 if version == "v1" else 0.8)
    assert np.mean(np.equal(found["alarm"], expected["alarm"])) > 0.9
    if version == "v1":
        outside = [row for row, number in enumerate(found["incident"]) if number is None]  # an incident lifts scores
        scores, scores_before = (np.array(each["score"], float)[outside] for each in (found, expected))
        assert scores == pytest.approx(scores_before, rel=1e-4, abs=1e-6)
    else:
        starts, starts_before = incident_starts(found), incident_starts(expected)
        sooner = 150 if "template" in found else 2  # a log's flood is now told on its own lines
        assert all(any(-sooner <= start - before <= 2 for start in starts) for before in starts_before)
        assert len(starts) <= len(starts_before) + 1


@released("*.amiss")
@pytest.mark.parametrize("saved_again", [False, True])
def test_a_model_and_its_state_answer_as_they_did(path, saved_again, tmp_path, request):
    if path.stem == "meaning":
        request.getfixturevalue("minilm")
    model, expected = amiss.load(path), json.loads(path.with_suffix(".answers").read_text())
    if saved_again:
        model.save(tmp_path / "model")
        model = amiss.load(tmp_path / "model")
    has_state = path.with_suffix(".state").exists() and path.with_suffix(".input").exists()
    state = shutil.copy(path.with_suffix(".state"), tmp_path) if has_state else None
    for way, found in make.answers(model, input_of(path), state).items():
        if path.parent.name == "v2" and path.stem in ONE_NUMBER:
            for answers in (found, expected[way]):
                answers["reason"] = [each and each.partition("expected about")[0] for each in answers["reason"]]
        if path.parent.name == "v2" and path.stem == "table":  # a cell is now quoted with all its digits
            for answers in (found, expected[way]):
                answers["reason"] = [each and re.sub(r"\d[\d,.]*(?=, |$)", "", each) for each in answers["reason"]]
        assert_same(found, expected[way], path.parent.name)
    model.update(input_of(path))


@released("*.drift")
def test_a_model_finds_the_drift_that_it_found(path, request):
    if path.stem == "meaning":
        request.getfixturevalue("minilm")
    found = make.drift(amiss.load(path.with_suffix(".amiss")), input_of(path))
    expected = json.loads(path.read_text())
    assert found.pop("p_value") == pytest.approx(expected.pop("p_value"), rel=0.5, abs=0)  # more questions are asked
    assert found == expected


def test_a_state_of_rows_without_times_carries_on(tmp_path):
    path = FIXTURES / "v1" / "metrics-birch.amiss"
    state = shutil.copy(path.with_suffix(".state"), tmp_path)
    expected = json.loads(path.with_suffix(".answers").read_text())["followed"]["p_value"]
    assert list(amiss.load(path).check(input_of(path)[7:], state=state)["p_value"]) == pytest.approx(expected[7:])


def gist(notices):
    return sorted((each["incident"], each["event"], *each["group"].values(), each["cause"]) for each in notices)


def resumed(path, folder, *arguments):
    """What a stored monitor tells, which must be what it would have told."""
    shutil.copytree(path / "state", folder / "state")
    told = make.watch(folder, *arguments)
    assert gist(told) == gist(json.loads((path / "told.json").read_text()))
    return told


@released("fleet")
def test_a_monitor_tells_what_it_would_have_told(path, tmp_path):
    told = resumed(path, tmp_path, (path / "input.jsonl").read_text())
    [end] = [each["end"] for each in told if each["incident"] == "1"]
    assert end == {"v1": "2026-03-02T03:31:00Z", "v2": "2026-03-02T03:29:00Z"}[path.parent.name]  # the fault, 03:29
    assert "groups: 4" in repr(amiss.load(tmp_path / "state" / "model.amiss"))


@released("killed")
def test_a_killed_monitor_keeps_its_journal_its_open_incident_and_what_it_accepted(path, tmp_path):
    told = resumed(path, tmp_path, (path / "input.jsonl").read_text())
    assert gist(told) == [
        ("2", "resolved", "search", "cpu"),
        ("3", "opened", "cart", "cpu"),
        ("3", "resolved", "cart", "cpu"),
    ]


@released("follower")
def test_a_monitor_of_a_log_reads_on_where_it_stopped(path, tmp_path):
    shutil.copy(path / "input.txt", tmp_path / "app.log")
    told = resumed(path, tmp_path, "", make.LOG_MONITOR)
    assert ["corrupt" in each["reason"] for each in told if each["event"] == "opened"] == [True]
