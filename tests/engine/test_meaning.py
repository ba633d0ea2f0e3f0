"""What `fit` takes each column for, and how `check` reads later input."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import amiss
from amiss import samples


def schema_of(data, **choices):
    return amiss.fit(data, **choices).baselines.schema


def features(schema):
    return [column.name for column in schema.columns]


def test_ids_times_and_labels_are_never_features(service, rng):
    normal, count = service[0], len(service[0])
    frame = normal.assign(
        trace=[rng.bytes(6).hex() for _ in range(count)],
        seq=10 * np.arange(count),
        user_id=rng.integers(500, size=count),
        rack_id=rng.integers(3, size=count),
        stored_at=normal["timestamp"].astype("int64") // 10**6,
        label=0,
        nothing=np.nan,
    )
    model = amiss.fit(frame.sample(frac=1, random_state=0))
    schema = model.baselines.schema
    assert features(schema) == [*normal.columns[1:], "rack_id", "nothing"]
    assert (schema.time, schema.ids, schema.label) == ("timestamp", ("trace", "seq", "user_id"), "label")
    assert "left out: stored_at (another time)" in repr(model)
    assert "always empty, so any value is news: nothing" in repr(model)
    assert list(model.check(frame).columns[:5]) == ["row", "timestamp", "trace", "seq", "user_id"]


def test_a_duration_named_time_is_a_feature(rng):
    assert features(schema_of({"time": rng.random(100), "size": rng.random(100)})) == ["time", "size"]
    assert schema_of({"time": np.arange(100) / 10, "size": rng.random(100)}).time == "time"


@pytest.mark.parametrize(("normal", "mark"), [(0, 1), (False, True), ("ok", "broken"), (1, -1), ("up", "down")])
def test_marked_rows_are_left_out_and_counted(rng, caplog, normal, mark):
    frame = pd.DataFrame(
        {"x": np.r_[rng.normal(size=300), rng.normal(9, 1, 50)], "label": [normal] * 300 + [mark] * 50}
    )
    assert amiss.fit(frame).check(frame)["alarm"][300:].all()
    assert "Left out 50 rows" in caplog.text


def test_rows_may_come_in_any_order_and_keep_their_index():
    normal, today = samples.metrics()
    expected = amiss.fit(normal, by="service").check(today)
    shuffled = today.sample(frac=1, random_state=0)
    result = amiss.fit(normal.sample(frac=1, random_state=1), by="service").check(shuffled)
    assert result.index.equals(shuffled.index)
    pd.testing.assert_frame_equal(result.sort_index().drop(columns="row"), expected.drop(columns="row"))


def test_incidents_are_numbered_across_groups_in_order_of_time():
    normal, today = samples.metrics()
    opened = amiss.fit(normal, by="service").check(today).dropna(subset="incident").drop_duplicates("incident")
    assert list(opened["incident"]) == list(range(1, len(opened) + 1))
    assert set(opened["service"]) == {"cart", "checkout", "search"}


def test_every_form_of_input_gives_one_result(service, tmp_path):
    normal, later = service
    model = amiss.fit(normal)
    later.to_csv(tmp_path / "a.csv.gz", index=False)
    later.to_parquet(tmp_path / "b")
    forms = [
        tmp_path / "a.csv.gz",
        tmp_path / "b",
        later.set_index("timestamp").rename_axis(None),
        later.iloc[:, ::-1].assign(note="x").rename(columns={"errors": "Errors"}),
        later.to_dict("records"),
        pl.from_pandas(later),
    ]
    for form in forms:
        assert model.check(form)["score"].to_numpy() == pytest.approx(model.check(later)["score"].to_numpy())


def test_the_time_of_day_is_taken_in_the_models_zone(service):
    normal, later = service
    model = amiss.fit(normal, timezone="Asia/Tokyo")
    stamps = later["timestamp"].dt.tz_localize("Asia/Tokyo").dt.tz_convert("America/Lima")
    expected = model.check(later)["score"]
    assert model.check(later.assign(timestamp=stamps.astype(str)))["score"].equals(expected)
    stream = model.stream()
    pushed = [stream.push(row).score for row in later.assign(timestamp=stamps)[:20].to_dict("records")]
    assert pushed == list(expected[:20])


def test_a_small_or_unknown_group_has_no_baseline_until_it_is_given_one(service, caplog):
    normal, later = service
    model = amiss.fit(pd.concat([normal.assign(host="big"), normal[:39].assign(host="small")]), by="host")
    assert "small (39)" in caplog.text
    stream = model.stream()
    for host in ("small", "new"):
        result = model.check(later.assign(host=host))
        assert result["alarm"].all()
        assert set(zip(result["cause"], result["reason"], strict=True)) == {("host", "no baseline; run amiss update")}
        assert stream.push({**later.iloc[0], "host": host}).alarm
    model.update(normal.assign(host="small"))
    assert model.check(later.assign(host="small"))["alarm"].mean() < 0.03
    assert not stream.push({**later.iloc[1], "host": "small"}).alarm


def test_a_carried_column_whose_name_is_taken_is_renamed(rng):
    frame = pd.DataFrame({"x": rng.random(100), "cause": "a"})
    assert list(amiss.fit(frame, by="cause").check(frame)["input_cause"]) == ["a"] * 100


def test_a_late_row_does_not_disturb_a_stream(service):
    normal, later = service
    model, rows = amiss.fit(normal), later[:50].to_dict("records")
    stream = model.stream()
    scores = [stream.push(row).score for row in rows[:40]]
    assert stream.push({**rows[3], "latency_ms": 900}).alarm
    assert scores + [stream.push(row).score for row in rows[40:]] == list(model.check(rows)["score"])


def test_series_that_share_their_times_get_a_baseline_each():
    normal, today = samples.metrics()[:2]
    found = amiss.fit(normal)
    assert "by service" in repr(found)
    pd.testing.assert_frame_equal(found.check(today), amiss.fit(normal, by="service").check(today))
    for choices in ({"by": []}, {"categories": "service"}, {"ordered": False}):
        assert amiss.fit(normal, **choices).baselines.schema.by == ()


def test_series_may_be_named_by_numbers_or_by_two_columns_but_events_are_not_series(rng):
    stamps = pd.date_range("2026-03-02", periods=200, freq="min").repeat(4)
    frame = pd.DataFrame({"time": stamps, "load": rng.normal(size=800), "errors": rng.integers(3, size=800)})

    def groups(**more):
        return amiss.fit(frame.assign(**more)).baselines.schema.by

    assert groups(machine=[1, 2, 3, 4] * 200) == ("machine",)
    assert groups(zone=list("eeww") * 200, app=list("abab") * 200) == ("zone", "app")
    assert groups(route=rng.choice(list("abcd"), 800)) == ()
    assert groups(route=rng.choice(list("abcdefghijklmnopq"), 800)) == ()


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"by": "servce"}, "no column 'servce'"),
        ({"method": "brich"}, "did you mean 'birch'"),
        ({"kind": "metric"}, "did you mean 'metrics'"),
        ({"max_cluster": 3}, "did you mean 'max_clusters'"),
        ({"max_clusters": 0}, "at least 1"),
        ({"timezone": "Mars/Olympus"}, "unknown timezone"),
        ({"columns": ["errors"], "ignore": ["errors"]}, "no column to learn from"),
    ],
)
def test_a_wrong_choice_is_named(service, choices, message):
    with pytest.raises(amiss.AmissError, match=message):
        amiss.fit(service[0], **choices)


def test_a_log_with_a_constant_number_is_one_and_unused_text_is_told(rng, caplog):
    log = pd.DataFrame({"pid": 12, "level": "info", "msg": [f"served request ok {n}" for n in range(60)]})
    assert (schema_of(log).kind_name, caplog.text) == ("log", "")
    assert (
        schema_of(log.assign(took=rng.random(60)).rename(columns={"msg": "note"}), ordered=True).kind_name == "metrics"
    )
    assert "--columns note" in caplog.text


def test_a_column_of_lists_is_vectors(rng, tmp_path):
    matrix = rng.normal(1, 1, (100, 20))
    frame = pd.DataFrame({"emb": list(matrix), "id": range(100), "shop": ["a", "b"] * 50, "label": 0})
    frame.to_parquet(tmp_path / "t")
    schema = schema_of(tmp_path / "t", by="shop")
    assert (schema.kind_name, schema.width, schema.ids, schema.label) == ("vectors", 20, ("id",), "label")
    models = amiss.fit(frame), amiss.fit(matrix, kind="vectors")
    scores = [list(m.check(x)["score"]) for m in models for x in (-matrix, frame.assign(emb=(-matrix).tolist()))]
    assert scores[1:] == scores[:-1]
    with pytest.raises(amiss.AmissError, match=r"row 1: .* not a list of 20 numbers"):
        models[0].check(frame[:2].assign(emb=[matrix[0], matrix[1, :5]]))


def test_records_are_flattened_and_other_nested_cells_left_out(rng):
    schema = schema_of(pd.DataFrame({"disk": [{"used": x} for x in rng.random(60)], "tags": [["a"], []] * 30}))
    assert (features(schema), schema.left_out) == (["disk.used"], {"tags": "nested"})


@pytest.mark.parametrize(
    ("name", "size"),
    [("response_time_ns", 5e8), ("cpu_time", 1e9), ("build_time", 1e9), ("unix_sockets", 100), ("epoch_loss", 1)],
)
def test_a_metric_with_a_name_like_a_time_is_a_feature(rng, name, size):
    assert features(schema_of({name: rng.normal(size, size / 100, 60)})) == [name]


def test_id_names_in_any_style(rng):
    names = ["OrderID", "userId", "Order ID", "paid", "GRID"]
    assert schema_of({name: rng.integers(500, size=60) for name in names}).ids == tuple(names[:3])


def test_series_that_are_polled_in_turn_are_groups_too(rng):
    normal = samples.metrics()[0]
    normal["timestamp"] += pd.to_timedelta(rng.uniform(0, 3, len(normal)), unit="s")
    assert amiss.fit(normal).baselines.schema.by == ("service",)
    alone = normal[normal["service"] == "cart"].drop(columns="service")
    modes = {"day": alone["timestamp"].dt.day_name(), "mode": rng.choice(["a", "b"], len(alone))}
    assert amiss.fit(alone.assign(**modes)).baselines.schema.by == ()


def test_records_with_a_message_are_a_log_unless_they_have_many_metrics(rng):
    frame = pd.DataFrame(
        {"ms": rng.normal(size=1500), "message": [f"cache miss for key {n // 3}" for n in range(1500)]}
    )
    assert amiss.fit(frame).baselines.schema.kind_name == "text"
    schema = amiss.fit(frame.assign(**dict(zip("abc", rng.normal(size=(3, 1500)), strict=True)))).baselines.schema
    assert (schema.kind_name, schema.ids) == ("metrics", ("message",))
    assert [column.name for column in schema.columns if column.is_text] == ["message"]


def test_arguments_in_the_wrong_place_are_named(service, rng):
    model, vectors = amiss.fit(service[0]), amiss.fit(rng.normal(size=(100, 8)), kind="vectors")
    for call, message in (
        (lambda: amiss.evaluate(service[1], model), "model first"),
        (lambda: amiss.report(service[1], model), "model first"),
        (lambda: model.evaluate(service[1], np.zeros(len(service[1]), bool)), "name of a column"),
        (lambda: vectors.check(np.ones(8)), "for one vector"),
        (lambda: amiss.fit(samples.text()[0]).check(service[1]), "model is of log"),
    ):
        with pytest.raises(amiss.AmissError, match=message):
            call()


def test_only_the_rows_own_time_stands_in_for_the_fitted_one(service):
    normal, later = service
    model, bare = amiss.fit(normal), later.drop(columns="timestamp")
    assert model.check(bare.assign(Time=later["timestamp"]))["score"].equals(model.check(later)["score"])
    for other in ({"deployed_at": "2026-01-01 10:00"}, {"deployed_at": later["timestamp"]}, {"date": "2026-03-09"}):
        with pytest.raises(amiss.AmissError, match="no column 'timestamp'"):
            model.check(bare.assign(**other))


@pytest.mark.parametrize("label", ["label", "broken"])
def test_a_label_is_no_dimension_of_vectors(rng, label):
    model = amiss.fit(rng.normal(1, 0.2, (200, 6)), kind="vectors")
    frame = pd.DataFrame(np.r_[rng.normal(1, 0.2, (90, 6)), rng.normal(0, 1, (10, 6))], columns=list("abcdef"))
    frame[label] = [0] * 90 + [1] * 10
    assert model.evaluate(frame.assign(doc_id=range(100)), label).auroc > 0.99
    with pytest.raises(amiss.AmissError, match="has 5 dimensions"):
        model.evaluate(frame.drop(columns="f"), label)
