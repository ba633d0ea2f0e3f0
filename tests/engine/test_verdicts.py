"""The verdict on a whole input, and the figures of `evaluate`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import amiss
from amiss import samples


def grounds(model, data):
    return model.check_into(data, None).grounds()


@pytest.mark.parametrize("ordered", [False, True])
def test_clean_input_of_any_length_is_rarely_amiss(rng, ordered):
    wrong = []
    for _ in range(40):
        model = amiss.fit(rng.normal(size=(1500, 4)), ordered=ordered)
        wrong.append([bool(grounds(model, rng.normal(size=(count, 4)))) for count in (10, 10_000)])
    short, long = np.mean(wrong, axis=0)
    assert short <= 0.05
    assert long <= (0.23 if ordered else 0.05)  # a stream of 10,000 rows counts as 0.23 months


def test_one_wild_row_or_many_mild_ones_are_amiss(rng):
    model, new = amiss.fit(rng.normal(size=(3000, 4))), rng.normal(size=(2000, 4))
    assert "more numerous" in grounds(model, new.clip(-2.2, 2.2) * 1.3)[0]
    new[7, 0] = 15
    assert grounds(model, new) == ["its alarms are stronger than chance gives"]


def test_evaluate_counts_rows_as_they_are(service):
    normal, later = service
    later["broken"] = False
    later.loc[300:309, "broken"] = later.loc[900:909, "broken"] = True  # the second is no real fault
    later.loc[302:309, "latency_ms"] += 100
    later.loc[1500:1599, "memory_mb"] += 300  # nobody labelled this one
    model = amiss.fit(normal)
    found, result, broken = amiss.evaluate(model, later, "broken"), model.check(later), later["broken"]
    scores = model.check(later, frozen=True)["score"]
    assert found.auroc == pytest.approx(roc_auc_score(broken, scores))
    assert found.average_precision == pytest.approx(average_precision_score(broken, scores))
    assert found.false_alarms == result["alarm"][~broken].mean()
    assert found.normal_shifted == result["shifted"][~broken].mean() > 0.03
    assert (found.episodes, found.episodes_caught, found.delay_rows, found.delay_seconds) == (2, 1, 2, 600)
    assert found.false_incidents == result["incident"].nunique() - 1
    assert found.false_incidents_a_day == pytest.approx(found.false_incidents / 7, rel=0.01)


def test_evaluate_needs_a_label_that_the_model_did_not_learn(rng):
    frame = pd.DataFrame({"x": rng.random(100), "bad": rng.random(100) < 0.1})
    with pytest.raises(amiss.AmissError, match="no label column"):
        amiss.fit(frame).evaluate(frame)
    with pytest.raises(amiss.AmissError, match="cannot be the label"):
        amiss.fit(frame).evaluate(frame, "bad")


def test_evaluate_on_normal_data_alone_gives_the_false_alarms():
    normal, today = samples.metrics()
    found = amiss.fit(normal, by="service").evaluate(today[:100])
    assert np.isnan(found.auroc)
    assert "false incidents: 0, where a budget of 1/month allows about 0.012" in repr(found)


def test_the_evaluate_command(command, shop):
    assert (
        "episodes caught by an incident: 3 of 3" in command("evaluate", shop / "shop.amiss", shop / "today.csv").stdout
    )


def test_messages_that_alarm_for_different_numbers_are_listed_apart():
    def log(statuses):
        return [f"2026-03-02T00:00:{n % 60:02}Z INFO GET /users/{n} status {each}" for n, each in enumerate(statuses)]

    episodes = amiss.fit(log([200] * 500)).check_into(log([304] * 30 + [500]), None).alarmed
    assert {each.cause: each.rows for each in episodes} == {"304": 30, "500": 1}


def test_a_columns_name_does_not_change_the_verdict(service):
    normal, later = (part.rename(columns={"errors": "settling after 30 min"}) for part in service)
    later.loc[50, "settling after 30 min"] = 5000
    summary = amiss.fit(normal).check_into(later[:100], None)
    assert summary.grounds() == ["1 incident"]
    assert summary.episodes[0].reason.startswith("settling after 30 min 5,000")
