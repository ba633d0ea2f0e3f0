"""Inputs too large for memory. The limits are lowered, so that small ones count."""

import re
from functools import reduce

import numpy as np
import pandas as pd
import pytest
from cases import HOME, OFFERS, directions, shrink
from pages import charts_in

import amiss
from amiss import samples
from amiss.fitting import sample
from amiss.io import chunking
from amiss.metrics.clusters import Clusters


@pytest.fixture
def small(monkeypatch):
    return lambda fits=False: shrink(monkeypatch, 6000, fits)


def by_day_part(frame, path):
    path.mkdir()
    for number, rows in enumerate(np.array_split(frame.index, 3)):
        frame.loc[rows].to_csv(path / f"{number}.csv.gz", index=False)


@pytest.mark.parametrize(
    "write",
    [
        lambda frame, path: frame.to_parquet(path, row_group_size=200),
        lambda frame, path: frame.assign(note='a "long"\nnote').to_csv(path, index=False),
        lambda frame, path: frame.sort_values("service", kind="stable").to_csv(path, index=False, sep=";", decimal=","),
        lambda frame, path: frame.to_json(path, orient="records", lines=True, date_format="iso"),
        by_day_part,
    ],
)
def test_a_check_in_chunks_equals_one_in_memory(shop, tmp_path, small, write):
    model, path = amiss.load(shop / "shop.amiss"), tmp_path / "today"
    write(samples.metrics()[1], path)
    expected, summary = model.check(path), model.check_into(path, None)
    small()
    pd.testing.assert_frame_equal(model.check(path), expected)
    found = model.check_into(path, tmp_path / "result.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "result.parquet"), expected)
    assert repr(found) == repr(summary)
    assert [(each.last, each.reason) for each in found.incidents] == [
        (each.last, each.reason) for each in summary.incidents
    ]


def test_text_and_vectors_in_chunks(rng, tmp_path, small):
    (tmp_path / "texts").write_text("\n".join(HOME(rng, 500) + OFFERS(rng, 5)), "utf-8")
    np.save(tmp_path / "vectors.npy", directions(rng, 500))
    models = {"texts": amiss.fit(HOME(rng, 200)), "vectors.npy": amiss.fit(directions(rng, 200), kind="vectors")}
    expected = {name: model.check(tmp_path / name) for name, model in models.items()}
    small()
    for name, model in models.items():
        pd.testing.assert_frame_equal(model.check(tmp_path / name), expected[name])


def test_a_stream_out_of_order_is_read_whole_if_it_fits_and_else_refused(shop, tmp_path, small, monkeypatch):
    model, path = amiss.load(shop / "shop.amiss"), tmp_path / "today.csv"
    samples.metrics()[1][::-1].to_csv(path, index=False)
    expected = model.check(path)
    small()
    with pytest.raises(amiss.AmissError, match=r"today.csv, line \d+ is older.*time order"):
        model.check_into(path, tmp_path / "result.csv")
    assert not (tmp_path / "result.csv").exists()
    monkeypatch.undo()
    small(fits=True)
    pd.testing.assert_frame_equal(model.check(path), expected)


def test_a_bad_cell_far_down_is_named_by_its_line(shop, tmp_path, small):
    today = samples.metrics()[1].astype({"errors": object})
    today.loc[700, "errors"] = "many"
    today.to_csv(tmp_path / "today.csv", index=False)
    small()
    with pytest.raises(amiss.AmissError, match="line 702: 'many'"):
        amiss.load(shop / "shop.amiss").update(tmp_path / "today.csv")
    result = amiss.load(shop / "shop.amiss").check(tmp_path / "today.csv")
    assert result["reason"][700] == 'errors is "many", which is not a number'
    assert "today.csv, line 702" in repr(amiss.summary(result))


@pytest.mark.parametrize("method", ["birch", "radius"])
@pytest.mark.parametrize("ordered", [False, True])
def test_a_fit_in_chunks_holds_its_rate_and_finds_faults(rng, tmp_path, small, monkeypatch, ordered, method):
    frame = samples.service(rng, 250).drop(columns="errors").assign(label=0)
    normal, later = frame[:50_000].copy(), frame[50_000:].reset_index(drop=True)
    normal.loc[::25, ["latency_ms", "label"]] = 200, 1
    normal.to_parquet(tmp_path / "normal")
    later.loc[::1000, "latency_ms"] = 200
    small()
    monkeypatch.setattr(chunking, "CHUNK_BYTES", 200_000)
    monkeypatch.setattr(sample, "SAMPLE_ROWS", 10_000)
    model = amiss.fit(tmp_path / "normal", ordered=ordered, method=method)
    alarms = model.check(later, frozen=True)["alarm"]
    assert "48,000 rows" in repr(model)
    assert alarms[::1000].all()
    assert 0.003 < alarms.mean() < 0.02


def test_pooled_clusters_do_not_collapse_in_many_dimensions(rng):
    sketches = [Clusters.none(32).grown(rng.normal(size=(4000, 32)), 400) for _ in range(30)]
    pooled = reduce(lambda first, second: first.merged(400, second), sketches)
    assert pooled.weights.sum() == 120_000
    assert len(pooled.weights) <= 400
    assert pooled.weights.max() <= 4000  # no chunk swallows the others


@pytest.fixture
def long_stream(rng, tmp_path, monkeypatch):
    """A model, and a file with five labelled faults whose sample is a fifth of it."""
    frame = samples.service(rng, 200).drop(columns="errors").assign(label=0)
    later = frame[5000:].reset_index(drop=True)
    for start in range(5000, 50_000, 10_000):
        later.loc[start : start + 20, ["latency_ms", "label"]] = 300, 1
    later.to_parquet(tmp_path / "later")
    monkeypatch.setattr(sample, "SAMPLE_ROWS", 10_000)
    return amiss.fit(frame[:5000]), tmp_path / "later", later


def test_an_evaluation_in_chunks_equals_one_in_memory(long_stream, monkeypatch):
    model, path, _ = long_stream
    expected = model.evaluate(path)
    shrink(monkeypatch, 40_040, fits=False)
    assert model.evaluate(path) == expected
    monkeypatch.setattr("amiss.reporting.evaluation.MAX_RANKED", 3000)
    sampled = model.evaluate(path)
    assert (sampled.auroc, sampled.average_precision) == pytest.approx(
        (expected.auroc, expected.average_precision), abs=0.05
    )


@pytest.mark.parametrize("baseline", [None, 4000, "14d"])
def test_a_scan_in_chunks_holds_its_rate_and_finds_faults(long_stream, monkeypatch, baseline):
    _, path, later = long_stream
    shrink(monkeypatch, 200_000, fits=False)
    result = amiss.scan(path, baseline=baseline)
    assert list(result["row"]) == list(later.index)
    assert result["amiss"][later["label"] == 1].all()
    assert 0.003 < result["alarm"][later["label"] == 0].mean() < 0.02


def test_an_update_in_chunks_accepts_what_its_sample_lacks(long_stream, monkeypatch):
    model, path, later = long_stream
    later = later.assign(latency_ms=later["latency_ms"] + np.linspace(0, 30, len(later)))
    later.to_parquet(path)
    assert model.check(later, frozen=True)["alarm"].mean() > 0.3
    shrink(monkeypatch, 200_000, fits=False)
    model.update(path)
    assert model.baselines.groups[0].count == 5000 + (later["label"] == 0).sum()
    assert model.check(later[later["label"] == 0], frozen=True)["alarm"].mean() < 0.02


def test_a_report_in_chunks_lists_and_draws_the_same_incidents(long_stream, monkeypatch):
    model, path, _ = long_stream
    expected = amiss.report(model, path, label="label")
    shrink(monkeypatch, 100_000, fits=False)
    found, listed = amiss.report(model, path, label="label"), re.compile(r'<summary class="entry">.*?</p>', re.DOTALL)
    assert listed.findall(found.html) == listed.findall(expected.html) != []
    for own, whole in zip(charts_in(found.html, "episode"), charts_in(expected.html, "episode"), strict=True):
        assert own["data"] == whole["data"]


def test_a_step_that_needs_every_row_says_so_first(rng, tmp_path, small):
    (tmp_path / "texts").write_text("\n".join(HOME(rng, 500)), "utf-8")
    small()
    with pytest.raises(amiss.AmissError, match=r"too large for this machine's memory.*all its items at once"):
        amiss.fit(tmp_path / "texts")
    assert len(amiss.scan(tmp_path / "texts")) == 500
