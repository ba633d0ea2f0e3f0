"""A column that training left empty may stay so, or be absent. A value in it is news."""

import json

import numpy as np
import pandas as pd
import pytest

import amiss


@pytest.fixture(params=["stream", "rows"])
def frames(request, service):
    parts = (each.assign(failures=np.nan) for each in service)
    return [each[:600].drop(columns="timestamp") if request.param == "rows" else each[:600] for each in parts]


@pytest.mark.parametrize(("cell", "shown"), [(450, "450"), ("450 ms", "450"), ("out of memory", "some text")])
def test_a_value_alarms_and_is_named(frames, cell, shown):
    normal, later = frames
    later = later.assign(failures=[cell if 100 <= row < 112 else None for row in range(600)])
    model = amiss.fit(normal)
    result = model.check(later)
    assert result["amiss"][100:112].all()
    assert result["reason"][100].startswith(f"failures {shown}, expected no value")
    assert model.check_into(later, None).grounds()
    stream = model.stream()
    assert [stream.push(row).amiss for row in later[:120].to_dict("records")] == list(result["amiss"][:120])


def test_it_may_stay_empty_or_be_absent(frames):
    normal, later = frames
    model = amiss.fit(normal)
    result = model.check(later)
    assert result["alarm"].mean() < 0.04
    pd.testing.assert_frame_equal(model.check(later.drop(columns="failures")), result)


def test_update_accepts_its_values(frames):
    normal, later = frames
    later = later.assign(failures=np.where(np.arange(600) % 3, np.nan, 2))
    model = amiss.fit(normal)
    model.update(later[:300])
    assert model.check(later[300:])["alarm"].mean() < 0.04


def test_a_count_that_cloudwatch_reports_only_when_it_is_not_zero(service, tmp_path):
    def answer(name, rows, failures):
        series = {"RequestCount": rows, "HTTPCode_Target_5XX_Count": failures}
        results = [
            {
                "Id": f"m{j}",
                "Label": label,
                "Timestamps": list(map(str, own["timestamp"])),
                "Values": list(own["requests"]),
            }
            for j, (label, own) in enumerate(series.items())
        ]
        (tmp_path / name).write_text(json.dumps({"MetricDataResults": results}))
        return tmp_path / name

    normal, later = service
    model = amiss.fit(answer("normal.json", normal, normal[:0]))
    found = amiss.incidents(model.check(answer("today.json", later[:288], later[100:112])))
    assert list(found["first_row"][found["cause"] == "HTTPCode_Target_5XX_Count"]) == [100]
