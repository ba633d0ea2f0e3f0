"""scikit-learn, other libraries' frames, and threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from cases import CASES, HOME, OFFERS, slow_table, table, tangles, trees
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import amiss
from amiss.sklearn import Detector, TextEncoder, WlFeatures


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([Detector()])
def test_scikit_learns_own_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # or that check skips itself
    check(estimator)


@pytest.mark.parametrize(
    ("steps", "normal", "strange"),
    [
        ([StandardScaler()], lambda rng, n: rng.normal(size=(n, 4)), lambda rng, n: rng.normal(6, 1, (n, 4))),
        ([], table, slow_table),
        ([], HOME, OFFERS),
        ([TextEncoder()], HOME, OFFERS),
        ([], trees, tangles),
        ([WlFeatures()], trees, tangles),
    ],
)
def test_in_a_pipeline(rng, steps, normal, strange):
    pipeline = clone(make_pipeline(*steps, Detector(rate=0.05))).fit(normal(rng, 300))
    assert (pipeline.predict(strange(rng, 20)) == -1).all()
    assert np.mean(pipeline.predict(normal(rng, 300)) == 1) > 0.9


def test_predict_is_the_models_alarm(rng):
    detector, new = Detector(rate=0.1).fit(table(rng, 300)), table(rng, 500)
    assert list(detector.predict(new) == -1) == list(detector.model_.check(new, rate=0.1)["alarm"])


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.astype({"zone": "category", "service": "category"}),
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).lazy(),
        pa.Table.from_pandas,
    ],
)
def test_every_frame_gives_one_result(service, convert):
    normal, later = (each.assign(service="api", zone=np.resize(["NA", "EU", None], len(each))) for each in service)
    normal.loc[::50, "errors"] = later.loc[::70, "errors"] = None
    expected = amiss.fit(normal, by="service").check(later)
    found = amiss.fit(convert(normal), by="service").check(convert(later))
    pd.testing.assert_frame_equal(found.loc[:, "amiss":], expected.loc[:, "amiss":])


@pytest.mark.parametrize("name", CASES)
def test_threads_may_share_a_model_that_was_just_loaded(rng, tmp_path, name):
    case = CASES[name]
    model, new = (amiss.fit(case.normal(rng, case.size), kind=case.kind, **case.options), case.strange(rng, 100))
    model.save(tmp_path / "model")
    with ThreadPoolExecutor(6) as pool:
        for found in pool.map(amiss.load(tmp_path / "model").check, [new] * 6):
            pd.testing.assert_frame_equal(found, model.check(new))
