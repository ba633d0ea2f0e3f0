import numpy as np
import pandas as pd
import pytest
from cases import directions
from scipy import sparse, stats

import amiss

METHODS = ["neighbors", "mixture", "vmf"]


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def test_neighbors_score_and_name_the_nearest_row_by_its_place_in_the_input(rng):
    normal, new = unit(directions(rng, 300)), unit(directions(rng, 20, turn=9))
    frame = pd.DataFrame(normal).add_prefix("d").assign(label=(np.arange(300) < 50) * 1)
    result, cosines = amiss.fit(frame).check(new), new @ normal[50:].T
    assert result["score"].to_numpy() == pytest.approx(1 - np.sort(cosines)[:, -3:].mean(axis=1))
    assert list(result["reason"].str.extract(r"row (\d+)")[0].astype(int)) == list(50 + cosines.argmax(axis=1))


def test_vmf_is_the_published_method(rng):
    normal, new = unit(rng.normal(1, 0.3, (2, 2000, 3)))
    mean = unit(normal.mean(axis=0))
    model, scores = amiss.fit(normal, method="vmf"), 1 - normal @ mean
    degrees, scale = 2 * scores.mean() ** 2 / scores.var(), scores.var() / (2 * scores.mean())
    assert model.check(new)["p_value"].to_numpy() == pytest.approx(stats.chi2.sf((1 - new @ mean) / scale, degrees))
    assert f"χ² with {degrees:.3g} degrees of freedom" in repr(model)


def test_updating_vmf_is_close_to_fitting_on_everything(rng):
    first, second = directions(rng, 3000), directions(rng, 2000, turn=3)
    updated, whole = (amiss.fit(data, kind="vectors", method="vmf") for data in (first, np.vstack([first, second])))
    updated.update(second)
    assert updated.check(first)["p_value"].to_numpy() == pytest.approx(whole.check(first)["p_value"], abs=0.03)


@pytest.mark.parametrize("method", METHODS)
def test_sparse_rows_stay_sparse_and_score_like_dense_ones(rng, method, tmp_path):
    dense = directions(rng, 400)
    wide = sparse.hstack([sparse.csr_array(dense), sparse.csr_array((400, 10**6))], format="csr")
    amiss.fit(wide[:300], method=method).save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 200_000
    found = amiss.load(tmp_path / "model").check(wide[300:], rate=0.2)
    expected = amiss.fit(dense[:300], kind="vectors", method=method).check(dense[300:], rate=0.2)
    assert found["score"].to_numpy() == pytest.approx(expected["score"], abs=1e-5)
    assert found["cause"].equals(expected["cause"])


@pytest.mark.parametrize("method", METHODS)
def test_a_zero_vector_gets_a_reason_and_a_few_accepted_ones_count(rng, method):
    normal, odd = directions(rng, 300), directions(rng, 3, turn=10)
    normal[::10] = 0
    model = amiss.fit(normal, kind="vectors", method=method)
    assert model.check(np.zeros((1, 24)))["reason"][0] == "a zero vector, which has no direction"
    model.update(odd)
    assert method == "vmf" or not model.check(odd)["alarm"].any()
    assert model.check(-directions(rng, 5), rate=0.001)["alarm"].all()


@pytest.mark.parametrize("method", ["neighbors", "mixture"])
@pytest.mark.parametrize("times", [2, 8])
def test_a_set_given_many_times_holds_its_rate(rng, method, times):
    model = amiss.fit(np.tile(directions(rng, 1000), (times, 1)), kind="vectors", method=method)
    assert 0.02 < model.check(directions(rng, 2000), rate=0.05)["alarm"].mean() < 0.09


def test_a_broken_vector_is_named(rng, tmp_path):
    normal = unit(directions(rng, 100))
    np.save(tmp_path / "normal.npy", normal)
    model, rows = amiss.fit(tmp_path / "normal.npy"), normal.tolist()
    rows[7].pop()
    normal[5, 2] = np.nan
    for data, message in ((normal, "row 5 holds .* NaN"), (rows, "row 7 has 23"), (normal[:, 1:], "row 0 has 23 dim")):
        with pytest.raises(amiss.AmissError, match=message):
            model.check(data)
    with pytest.raises(amiss.AmissError, match="row 5"):
        amiss.fit(normal)


@pytest.mark.parametrize("width", [3, 100])
def test_scan_finds_strays_and_little_else(rng, width):
    rows = rng.normal(1, 0.3, (2000, width))
    rows[::40] = rng.normal(-0.3, 1, (50, width))
    alarms = amiss.scan(unit(rows))["alarm"].to_numpy()
    assert alarms[::40].mean() > 0.85
    assert np.delete(alarms, np.s_[::40]).mean() < 0.025


def test_a_pushed_vector_scores_alike_in_any_form_and_at_any_scale(rng):
    frame = pd.DataFrame(rng.integers(1, 9, (300, 8))).add_prefix("axis")
    stream, row = amiss.fit(frame, kind="vectors").stream(), frame.iloc[0] + 1
    forms = [row, row.to_dict(), row[::-1].to_dict(), row.to_numpy(), tuple(row), row.to_numpy() * 2.0**-1060]
    assert [stream.push(each).score for each in forms] == pytest.approx([stream.push([*row * 1.0]).score] * 6)
    with pytest.raises(amiss.AmissError, match="flat rows"):
        stream.push([1.0] * 7 + [[1.0, 2]])
