"""Groups that each move too little to be told, and plainly move together."""

import re
from operator import itemgetter

import numpy as np
import pandas as pd
import pytest
from figures import shops

import amiss

FALL = np.ones((400, 30))
FALL[370:375] = 0.88
NORMAL, LATER = shops(FALL)


@pytest.fixture(scope="module")
def model():
    return amiss.fit(NORMAL, by="shop")


def of_all(result):
    found = amiss.incidents(result)
    return found[found["shop"] == "(all)"]


def test_a_small_loss_everywhere_is_one_incident(model):
    (incident,) = of_all(model.check(LATER)).itertuples()
    assert str(incident.start.date()) == "2025-01-05"
    assert incident.cause == "sales"
    assert incident.reason.startswith("30 shops together: sales 1")
    assert "below expected" in incident.reason


def test_it_names_the_groups_that_carry_the_change(model):
    fall = np.ones((400, 30))
    fall[370:375, :22] = 0.82
    reason = of_all(model.check(shops(fall)[1]))["reason"].item()
    named = [int(each) for each in re.findall(r"shop-(\d+)", reason)]
    assert len(named) == 3
    assert max(named) < 22


@pytest.mark.parametrize("seed", range(4))
def test_healthy_groups_open_none(seed):
    normal, later = shops(seed=seed)
    assert of_all(amiss.fit(normal, by="shop").check(later)).empty


def test_a_few_groups_that_fail_are_not_all(model):
    fall = np.ones((400, 30))
    fall[370:373, :4] = 0.05
    found = amiss.incidents(model.check(shops(fall)[1]))
    assert set(found["shop"]) >= {"shop-0", "shop-1", "shop-2", "shop-3"}
    assert "(all)" not in set(found["shop"])


def test_what_groups_usually_do_together_is_no_news():
    weather = np.random.default_rng(5).lognormal(0, 0.1, (400, 1))
    normal, later = shops(weather)
    assert of_all(amiss.fit(normal, by="shop").check(later)).empty


def test_the_order_of_the_rows_does_not_matter(model):
    columns = ["start", "end", "reason", "severity"]
    by_shop = of_all(model.check(LATER.sort_values(["shop", "date"])))
    assert by_shop[columns].values.tolist() == of_all(model.check(LATER))[columns].values.tolist()


def test_push_and_short_checks_see_what_one_check_sees(model, tmp_path):
    columns = ["amiss", "incident", "reason"]
    whole = model.check(LATER)[columns].astype(object)
    whole = whole.where(whole.notna(), None).values.tolist()
    stream = model.stream()
    assert [itemgetter(*columns)(stream.push(row)) for row in LATER.to_dict("records")] == [tuple(row) for row in whole]
    model.save(tmp_path / "m.amiss")
    loaded = amiss.load(tmp_path / "m.amiss")
    parts = [loaded.check(LATER[at : at + 233], state=tmp_path / "state") for at in range(0, len(LATER), 233)]
    joined = pd.concat(parts)[columns].astype(object)
    assert joined.where(joined.notna(), None).values.tolist() == whole


def test_an_update_keeps_the_pool():
    model = amiss.fit(NORMAL[:-900], by="shop")
    model.update(NORMAL[-900:])
    assert len(of_all(model.check(LATER))) == 1


def test_a_report_and_a_plot_draw_the_groups_mean(model):
    assert "30 shops together" in amiss.report(model, LATER).html
    assert "the groups' mean" in str(amiss.plot(model.check(LATER), LATER, model).layout)


def test_a_scan_sees_it():
    assert len(of_all(amiss.scan(pd.concat([NORMAL, LATER], ignore_index=True), by="shop"))) == 1


def test_an_evaluation_credits_it_to_every_group(model):
    figures = model.evaluate(LATER.assign(label=LATER["date"].between("2025-01-05", "2025-01-09")))
    assert (figures.episodes_told, figures.episodes) == (30, 30)


def test_a_weekend_is_no_suspect(model):
    assert not model.causes(shops()[1][-600:])["suspect"].any()
    fall = np.ones((400, 30))
    fall[380:, 11] = 0.3
    first = model.causes(shops(fall)[1]).iloc[0]
    assert (first["shop"], str(first["onset"].date())) == ("shop-11", "2025-01-15")
