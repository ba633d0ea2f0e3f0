"""What every method of every kind promises. A method listed in `amiss.schema.kinds` is tested here unasked."""

import copy
import html
import pickle
from contextlib import nullcontext
from types import SimpleNamespace

import manual
import numpy as np
import pandas as pd
import pytest
from cases import CASES, each, joined

import amiss
from amiss.schema import kinds

COLUMNS = ["amiss", "cause", "reason", "score", "p_value", "alarm", "shifted", "incident"]
PAIRS = [(name, method) for name, case in CASES.items() for method in kinds.get(case.kind).methods]
PAIRS.remove(("stream", "neighbors"))  # it judges each row alone
EXAMPLE = "example"  # the method that docs/contributing.md adds


@pytest.fixture(scope="module", params=[*PAIRS, ("vectors", EXAMPLE)], ids="-".join)
def given(request, tmp_path_factory):
    name, method = request.param
    listed = manual.example_method(tmp_path_factory.mktemp(EXAMPLE)) if method == EXAMPLE else nullcontext(method)
    with listed as method:
        yield fitted(CASES[name], method)


def fitted(case, method):
    rng = np.random.default_rng(1)

    def fit(data):
        return amiss.fit(data, kind=case.kind, method=method, **case.options)

    normal = case.normal(rng, case.size)
    quiet = case.size // 6
    mixed = joined(case.normal(rng, quiet), case.strange(rng, quiet // 2))
    model = fit(normal)
    return SimpleNamespace(
        case=case, fit=fit, normal=normal, mixed=mixed, quiet=quiet, model=model, result=model.check(mixed, 0.05)
    )


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found[COLUMNS], expected[COLUMNS], rtol=1e-4, atol=1e-6)


def test_every_kind_has_a_case():
    assert {case.kind for case in CASES.values()} == set(kinds.NAMES)


def test_the_result_has_the_promised_columns(given):
    result = given.result
    assert list(result["row"]) == list(range(len(given.mixed)))
    assert np.isfinite(result["score"]).all()
    assert result["p_value"].between(0, 1).all()
    assert result["alarm"].equals(result["p_value"] <= 0.05)
    assert result["amiss"].equals(result["alarm"] | result["shifted"])
    assert result["cause"].notna().equals(result["amiss"])
    assert (result["reason"].str.len() > 0).equals(result["amiss"])


def test_strange_items_score_higher_and_are_amiss(given):
    usual, strange = given.result[: given.quiet], given.result[given.quiet :]
    assert strange["amiss"].mean() > 0.7
    usual, strange = usual["score"], strange["score"][~strange["shifted"]]  # a shifted row is scored from its new level
    assert strange.median() > usual.quantile(0.9)


def test_the_rate_holds(given):
    rng, case = np.random.default_rng(2), given.case
    models = [given.model, *(given.fit(case.normal(rng, case.size)) for _ in range(3))]
    shares = [model.check(case.normal(rng, 2 * case.size), rate=0.1)["alarm"].mean() for model in models]
    assert np.mean(shares) < 0.14
    assert np.mean(shares) > 0.05 or case.kind == "log"  # whose known events never alarm


def test_checking_changes_neither_the_model_nor_the_input(given, tmp_path):
    data = copy.deepcopy(given.mixed)
    given.model.save(tmp_path / "before")
    assert_same(given.model.check(data, 0.05), given.result)
    given.model.save(tmp_path / "after")
    assert np.load(tmp_path / "before")["digest"].tobytes() == np.load(tmp_path / "after")["digest"].tobytes()
    if isinstance(data, pd.DataFrame | np.ndarray):
        assert pd.DataFrame(data).equals(pd.DataFrame(given.mixed))


def test_fitting_again_gives_the_same_model(given):
    assert_same(given.fit(given.normal).check(given.mixed, 0.05), given.result)


def test_no_item_depends_on_later_ones(given):
    assert_same(given.model.check(given.mixed[: given.quiet + 5], 0.05), given.result[: given.quiet + 5])


def test_single_items_equal_the_batch(given):
    stream = given.model.stream(0.05)
    pushed = pd.DataFrame([stream.push(item) for item in each(given.mixed)])
    assert list(pushed.columns) == list(given.result.columns)
    assert_same(pushed.astype(given.result.dtypes), given.result)


def test_a_saved_or_pickled_model_gives_the_same_result(given, tmp_path):
    given.model.save(tmp_path / "model")
    for other in (amiss.load(tmp_path / "model"), pickle.loads(pickle.dumps(given.model))):
        assert_same(other.check(given.mixed, 0.05), given.result)
        assert repr(other) == repr(given.model)


def test_shares_of_the_blame_add_up(given):
    parts = given.model.explain(given.mixed, 0.05)
    assert list(parts.columns) == ["row", "part", "value", "expected", "share"]
    assert np.allclose(parts.groupby("row")["share"].sum().reindex(given.result["row"]), 1)
    assert (parts["share"] >= 0).all()
    worst = given.result["score"].idxmax()
    assert parts[parts["row"] == worst]["part"].iloc[0] == given.result["cause"][worst]


def test_the_report_gives_a_reason(given):
    page = html.unescape(amiss.report(given.model, given.mixed, rate=0.05).html)
    assert any(reason in page for reason in given.result["reason"].dropna())


def test_update_accepts_and_does_not_forget(given, tmp_path):
    rng, case = np.random.default_rng(3), given.case
    given.model.save(tmp_path / "model")
    model = amiss.load(tmp_path / "model")
    model.update(case.strange(rng, case.size))
    assert model.check(case.strange(rng, case.size // 2), 0.05)["amiss"].mean() < 0.2
    assert model.check(case.normal(rng, case.size // 2), 0.05)["amiss"].mean() < 0.2


def test_too_little_data_says_how_much_is_needed(given):
    with pytest.raises(amiss.AmissError, match="at least 40"):
        given.fit(given.normal[:39])


def test_the_least_data_is_enough(given):
    assert np.isfinite(given.fit(given.normal[:40]).check(given.mixed)["score"]).all()
