"""What columns mean does not depend on a file's size, order or repeats."""

import numpy as np
import pandas as pd
import pytest
from cases import shrink

import amiss
from amiss.fitting import survey


def registry(rng, rows, names):
    count = rows * len(names)
    return pd.DataFrame({
        "timestamp": pd.date_range("2026-03-02", periods=rows, freq="min").repeat(len(names)),
        "seq": np.arange(count),
        "trace": [rng.bytes(6).hex() for _ in range(count)],
        "host": np.tile(names, rows),
        "mode": rng.choice(["a", "b"], count),
        "cpu": rng.normal(30, 3, count).round(2),
    })  # fmt: skip


def meaning(model):
    schema = model.baselines.schema
    return schema.by, schema.time, schema.ids, [column.name for column in schema.columns], schema.left_out


MEANING = ("host",), "timestamp", ("seq", "trace"), ["mode", "cpu"], {}


def test_overlapping_exports_give_the_model_of_one_clean_export(rng):
    frame = registry(rng, 500, ["a", "b", "c"])
    model = amiss.fit(pd.concat([frame[start : start + 600] for start in range(0, 1000, 100)]))
    assert meaning(model) == MEANING
    assert "1,500 rows of the data, without 4,500 that came twice" in repr(model)
    pd.testing.assert_frame_equal(model.check(frame), amiss.fit(frame).check(frame))


def test_equal_events_are_all_learnt(rng):
    stamps = pd.date_range("2026-03-02", periods=100, freq="s").repeat(8)
    assert "800 rows" in repr(amiss.fit(pd.DataFrame({"timestamp": stamps, "size": rng.integers(5, size=800)})))


def test_repeats_do_not_turn_an_id_into_a_category(rng):
    frame = registry(rng, 300, ["a"])[["trace", "cpu"]]
    assert amiss.fit(pd.concat([frame, frame])).baselines.schema.ids == ("trace",)


@pytest.mark.parametrize("names", [["a", "b", "c"], [7, 19, 23], [f"host{n}" for n in range(40)]])
@pytest.mark.parametrize("order", ["time", "host", "random", "newest first"])
def test_a_large_file_means_the_same_in_any_order(rng, tmp_path, monkeypatch, names, order):
    frame = registry(rng, 12_000 // len(names), names).assign(added=rng.normal(size=12_000))
    frame.loc[~frame.index.isin(range(5000, 7000)), "added"] = np.nan  # in the middle only
    frame = {
        "time": frame,
        "host": frame.sort_values(["host", "timestamp"]),
        "random": frame.sample(frac=1, random_state=0),
        "newest first": frame[::-1],
    }[order]
    frame.to_parquet(tmp_path / "t", index=False)
    expected = meaning(amiss.fit(tmp_path / "t"))
    shrink(monkeypatch, 150_000)
    monkeypatch.setattr(survey, "WINDOW_CELLS", 20_000)
    assert meaning(amiss.fit(tmp_path / "t")) == expected == (*MEANING[:3], ["mode", "cpu", "added"], {})


def test_over_a_thousand_groups(rng):
    assert meaning(amiss.fit(registry(rng, 40, [f"pod-{n}" for n in range(1001)]))) == MEANING


def test_series_that_come_and_go(rng):
    frame = registry(rng, 600, ["a", "b", "c"])
    churning = frame.assign(host=frame["host"] + ((frame.index + frame.index % 3 * 40) // 150).astype(str))
    assert meaning(amiss.fit(churning)) == MEANING
    late = frame[(frame["host"] == "a") | ((frame["host"] == "b") & (frame.index > 1400))]
    assert amiss.fit(late).baselines.schema.by == ("host",)


def test_series_too_short_for_baselines_are_not_mixed_unless_asked(rng):
    frame = registry(rng, 30, ["a", "b", "c"])
    with pytest.raises(amiss.AmissError, match=r"30 normal rows in its largest group.*--categories host"):
        amiss.fit(frame)
    assert amiss.fit(frame, categories="host").baselines.schema.by == ()


def test_overlapping_exports_that_round_differently_keep_their_groups(rng):
    frame = registry(rng, 500, ["a", "b", "c"]).drop(columns=["seq", "trace"])
    assert amiss.fit(pd.concat([frame[:1000], frame[500:].round({"cpu": 1})])).baselines.schema.by == ("host",)
