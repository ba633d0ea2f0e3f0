"""CloudWatch's answers become a row for each time, oldest first."""

import json

import numpy as np
import pandas as pd
import pytest
from cases import batch_of

import amiss
from amiss.io import reading
from amiss.io.options import ReadOptions


@pytest.fixture
def frame(rng):
    times = pd.date_range("2026-03-02", periods=60, freq="5min", tz="UTC")
    return pd.DataFrame({"timestamp": times, "CPU": rng.normal(30, 3, 60), "Latency": rng.normal(900, 50, 60)})


def page(rows, status="Complete", labels=("CPU", "Latency"), stamp=pd.Timestamp.isoformat):
    stamps = list(map(stamp, rows["timestamp"][::-1]))
    results = [
        {"Id": f"m{j}", "Label": label, "Timestamps": stamps, "Values": list(rows.iloc[::-1, j]), "StatusCode": status}
        for j, label in enumerate(labels, 1)
    ]
    return {"MetricDataResults": results, "Messages": []}


def statistics(rows, unit, scale=1):
    points = [
        {"Timestamp": str(time), "Average": value / scale, "SampleCount": 5.0, "Unit": unit,
         "ExtendedStatistics": {"p99": 2 * value / scale}}
        for time, _, value in rows.sample(frac=1, random_state=0).itertuples(index=False)
    ]  # fmt: skip
    return {"Label": "Latency", "Datapoints": points}


def saved(path, *documents, indent=4):
    path.write_text("\n".join(json.dumps(document, indent=indent) for document in documents))
    return path


def assert_holds(source, frame):
    assert reading.read(source, ReadOptions()).frame.to_dict("list") == frame.to_dict("list")


@pytest.mark.parametrize("stamp", [pd.Timestamp.isoformat, str, pd.Timestamp.timestamp])
def test_metric_data_in_pages(tmp_path, frame, caplog, stamp):
    pages = [page(frame[29:], "PartialData", stamp=stamp) | {"NextToken": "abc"}, page(frame[:30], stamp=stamp)]
    merged = {"MetricDataResults": [result for each in pages for result in each["MetricDataResults"]]}
    for documents in ([page(frame, stamp=stamp)], pages, [pages], [merged]):
        assert_holds(saved(tmp_path / "answer", *documents), frame)
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


def test_a_file_for_each_page(tmp_path, frame):
    newer, older = page(frame[30:], "PartialData"), page(frame[:30])
    newer["MetricDataResults"][1] |= {"Timestamps": [], "Values": []}
    older["MetricDataResults"][1] = page(frame)["MetricDataResults"][1]
    saved(tmp_path / "1", newer, indent=None)
    saved(tmp_path / "2", older, indent=None)
    found = reading.read(tmp_path, ReadOptions()).frame.sort_values("timestamp")
    assert found.to_dict("list") == frame.to_dict("list")


def test_a_repeated_label_gets_its_id(tmp_path, frame):
    answer = saved(tmp_path / "answer", page(frame, labels=("CPU", "CPU")))
    assert_holds(answer, frame.set_axis(["timestamp", "CPU{id=m1}", "CPU{id=m2}"], axis=1))


def test_a_metric_without_samples_is_a_column_of_gaps(tmp_path, frame):
    answer = page(frame)
    answer["MetricDataResults"][1] |= {"Timestamps": [], "Values": []}
    found = batch_of(saved(tmp_path / "answer", answer), amiss.fit(frame).baselines.schema)
    np.testing.assert_array_equal(found.items.values, frame[["CPU"]].assign(Latency=np.nan))


def test_a_partial_answer_is_read_with_a_warning(tmp_path, frame, caplog):
    assert_holds(saved(tmp_path / "answer", page(frame, "PartialData")), frame)
    assert "holds only part of CPU" in caplog.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"StatusCode": "Forbidden"}, "status Forbidden for the query 'm2'"),
        ({"Values": [1.0]}, "do not pair up"),
        ({"Values": ["high"]}, "not as CloudWatch writes it"),
        ({"Id": "m1", "Label": "CPU"}, "two values of 'CPU'"),
        ({"Timestamps": ["noon"], "Values": [1.0]}, "'noon' for a time"),
    ],
)
def test_a_broken_answer_is_refused(tmp_path, frame, change, message):
    answer = page(frame)
    answer["MetricDataResults"][1] |= change
    with pytest.raises(amiss.AmissError, match=message):
        amiss.fit(saved(tmp_path / "answer", answer))


def test_statistics_are_sorted_and_converted(tmp_path, frame):
    schema = amiss.fit(saved(tmp_path / "normal", statistics(frame, "Milliseconds"))).baselines.schema
    assert [column.name for column in schema.columns] == ["Latency.Average", "Latency.p99", "Latency.SampleCount"]
    found = batch_of(saved(tmp_path / "later", statistics(frame, "Seconds", 1000)), schema)
    np.testing.assert_allclose(found.items.values, np.c_[frame["Latency"], 2 * frame["Latency"], np.full(60, 5)])
    with pytest.raises(amiss.AmissError, match="given in Bytes/Second"):
        batch_of(saved(tmp_path / "later", statistics(frame, "Bytes/Second")), schema)
    with pytest.raises(amiss.AmissError, match="no rows"):
        batch_of(saved(tmp_path / "later", statistics(frame[:0], "Seconds")), schema)
