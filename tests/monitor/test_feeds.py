"""What a followed log and standard input make of their lines."""

import json
import sys
import time

import pandas as pd
import pytest

from amiss.errors import AmissError
from amiss.monitor.config import Config, LogSection, Section
from amiss.monitor.running import source_of
from amiss.monitor.sources.history import TIME, seconds_of

NOON = pd.Timestamp("2026-03-02T12:00:00Z").timestamp()


def event(second, **fields):
    return {"time": f"2026-03-02T12:00:{second:02}Z", "level": "error", "msg": "card was declined"} | fields


@pytest.fixture
def log(tmp_path):
    (path := tmp_path / "app.log").touch()
    source = source_of(Config(log=LogSection(str(path))))
    yield source
    source.close()


def followed(log, records):
    log.path.write_text("".join(json.dumps(each) + "\n" for each in records))
    return pd.concat([log.take(0), log.take(0)], ignore_index=True)


def test_a_lone_record_with_a_list_of_records_in_it_is_one_event(log):
    frame = followed(log, [event(7, errors=[{"code": 1}, {"code": 2}])])
    assert frame["msg"].tolist() == ["card was declined"]
    assert seconds_of(frame).tolist() == [NOON + 7]


def test_an_unreadable_time_costs_no_other_event_its_own(log):
    records = [event(second) for second in range(20)]
    records[5]["time"], records[12]["time"] = "soon", None
    expected = [{5: 4, 12: 11}.get(second, second) for second in range(20)]
    assert (seconds_of(followed(log, records)) - NOON).tolist() == expected


def test_events_without_one_readable_time_are_dated_as_they_come(log, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: NOON)
    log.config.time = "time"
    assert seconds_of(followed(log, [event(1, time="soon"), event(2, time="later")])).tolist() == [NOON, NOON]


def test_a_log_that_cannot_be_opened_is_not_tried_again_at_once(log, monkeypatch):
    slept = []
    monkeypatch.setattr(time, "sleep", slept.append)
    monkeypatch.setattr(time, "monotonic", lambda: 100.0)
    log.path.unlink()
    for _ in range(2):
        with pytest.raises(AmissError, match="cannot read"):
            log.take(0.5)
    assert slept == [0, 0.5]


def test_standard_input_names_nested_fields_as_a_file_does(tmp_path, monkeypatch):
    record = {"time": "2026-03-02T12:00:00Z", "k8s": {"pod": "api"}, "disk": {"used": 7}, "tags": ["a"]}
    (path := tmp_path / "input").write_text(json.dumps(record) + "\n")
    with path.open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        frame = source_of(Config(by=["k8s.pod"], stdin=Section())).take(30)
    assert frame.drop(columns=TIME).to_dict("records") == [{"k8s.pod": "api", "disk.used": 7}]
