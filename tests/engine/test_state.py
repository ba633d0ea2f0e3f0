from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import amiss
from amiss import samples
from amiss.core.storage import atomic


@pytest.fixture
def model(shop):
    return amiss.load(shop / "shop.amiss")


@pytest.fixture
def today():
    return samples.metrics()[1]


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found.drop(columns="row"), expected.drop(columns="row"))


@pytest.mark.parametrize("overlap", [0, 40, 10_000])
def test_many_small_checks_equal_one_long_one(model, today, tmp_path, rng, overlap):
    whole, edges = (
        model.check(today),
        np.r_[0, np.sort(rng.choice(range(1, len(today)), 25, replace=False)), len(today)],
    )
    assert whole["shifted"].any()
    for start, stop in pairwise(edges):
        rows = slice(max(0, start - overlap), stop)
        assert_same(model.check(today[rows], state=tmp_path / "state"), whole[rows])
    assert (tmp_path / "state").stat().st_mode & 0o777 == 0o600


def test_repeated_stamps_and_equal_rows_are_not_mistaken_for_rows_sent_again(model, today, tmp_path):
    today = pd.concat([today[:90], today[:90]]).sort_values("timestamp", kind="stable", ignore_index=True)
    today["timestamp"] = today["timestamp"].dt.floor("15min")
    pieces = [model.check(today[start : start + 6], state=tmp_path / "state") for start in range(0, 180, 6)]
    assert_same(pd.concat(pieces), model.check(today))


def test_a_late_row_is_judged_and_disturbs_nothing(model, today, tmp_path):
    model.check(today[:60].drop(30), state=tmp_path / "state")
    assert model.check(today[30:31].assign(latency_ms=900), state=tmp_path / "state")["alarm"].all()
    assert_same(model.check(today[60:], state=tmp_path / "state"), model.check(today.drop(30))[59:])


def test_a_stamp_from_the_future_does_not_make_every_later_row_late(model, today, tmp_path):
    wrong, stream = today[:3].assign(timestamp=pd.Timestamp("2099-03-09")), model.stream()
    model.check(wrong, state=tmp_path / "state")
    assert model.check(today, state=tmp_path / "state")["shifted"].any()
    assert any([stream.push(row).shifted for row in pd.concat([wrong, today]).to_dict("records")])  # noqa: C419


def test_a_row_pushed_again_is_not_learnt_again(model, today):
    stream, row = model.stream(), {**today.iloc[0], "latency_ms": 900}
    verdicts = [stream.push(row) for _ in range(50)]
    assert (verdicts[-1].row, verdicts[-1].alarm, verdicts[-1].incident) == (49, True, 1)
    assert not verdicts[-1].shifted


def test_nothing_is_announced_twice(command, shop):
    call = "check", shop / "shop.amiss", shop / "today.csv", "--state", "s", "--fail-if-amiss"
    assert "latency_ms" in command(*call, status=1).stdout
    again = command(*call).stdout
    assert again.startswith("Nothing new")
    assert "latency_ms" not in again


def test_an_update_keeps_the_state_and_another_model_is_refused(model, today, tmp_path):
    first = model.check(today[:800], state=tmp_path / "state")
    model.update(today[700:].drop(columns="label"))
    second = model.check(today[800:], state=tmp_path / "state")
    assert first["incident"].iloc[-3:].notna().any()
    assert not second["shifted"].any()
    relapse = model.check(today[-3:].assign(timestamp=pd.Timestamp("2026-03-10"), errors=900), state=tmp_path / "state")
    assert relapse["incident"].min() > first["incident"].max()
    with pytest.raises(amiss.AmissError, match="another model"):
        amiss.fit(today, by="service").check(today, state=tmp_path / "state")


def test_a_failed_check_leaves_the_state_as_it_was(model, today, tmp_path):
    model.check(today[:100], state=tmp_path / "state")
    before = (tmp_path / "state").read_bytes()
    with pytest.raises(amiss.AmissError):
        model.check(today[100:].assign(errors="many"), state=tmp_path / "state")
    assert (tmp_path / "state").read_bytes() == before


def test_a_second_check_is_locked_out(command, shop, tmp_path):
    with atomic.locked(tmp_path / "s", "this test"):
        assert "in use" in command("check", shop / "shop.amiss", shop / "today.csv", "--state", "s", status=2).stderr


def test_a_file_that_is_no_state_is_not_overwritten(model, today, shop):
    with pytest.raises(amiss.AmissError, match="is no state of amiss"):
        model.check(today, state=shop / "shop.amiss")


@pytest.mark.parametrize("rows", [50, 1000])  # with as many dimensions as the first baseline, and with more
def test_a_group_that_was_fitted_anew_starts_afresh(shop, today, tmp_path, rng, caplog, rows):
    first, second = amiss.load(shop / "shop.amiss"), amiss.load(shop / "shop.amiss")
    new = samples.service(rng, 5).assign(service="new")
    first.update(new[:60])
    first.check(pd.concat([today[:400], new[60:120].assign(errors=50)]), state=tmp_path / "state")
    second.update(new[:rows])
    assert second.check(new[1000:], state=tmp_path / "state")["score"].equals(second.check(new[1000:])["score"])
    assert "another baseline of new" in caplog.text
    assert second.check(today[400:], state=tmp_path / "state")["score"].equals(second.check(today)["score"][400:])
