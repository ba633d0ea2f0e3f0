"""`amiss.plot`, and plots in a real notebook."""

import nbclient
import nbformat
import numpy as np
import pandas as pd
import plotly.graph_objects as go
import pytest

import amiss
from amiss import samples


@pytest.fixture(scope="module")
def checked():
    normal, today = samples.metrics()
    return (model := amiss.fit(normal)), model.check(today), today


def titles(figure):
    return [each.text for each in figure.layout.annotations]


@pytest.mark.parametrize("how", ["check", "scan"])
@pytest.mark.parametrize("kind", ["metrics", "rows", "text", "vectors", "graphs"])
def test_the_alarms_of_each_kind_are_marked_with_their_reasons(kind, how):
    normal, today = getattr(samples, "metrics" if kind == "rows" else kind)()
    choices = {"ordered": False} if kind == "rows" else {"kind": kind}
    result = amiss.fit(normal, **choices).check(today) if how == "check" else amiss.scan(today, **choices)
    figure = amiss.plot(result, today)
    assert isinstance(figure, go.Figure)
    told = "".join(text.replace("<br>", "") for each in figure.data if each.name == "alarm" for text in each.hovertext)
    assert result["reason"][result["p_value"].idxmin()] in told


@pytest.mark.parametrize(("sample", "kind"), [("signal", "signal"), ("text", None), ("metrics", None)])
def test_a_streams_incidents_are_shaded(sample, kind):
    normal, today = getattr(samples, sample)()
    result = amiss.fit(normal, kind=kind).check(today)
    shaded = {each.x0 if kind else pd.Timestamp(each.x0) for each in amiss.plot(result, today).layout.shapes}
    assert shaded == set(amiss.incidents(result)["start"])


def test_changes_are_marked():
    signal = np.random.default_rng(0).normal(size=1000) + 8 * (np.arange(1000) >= 600)
    figure = amiss.plot(amiss.changes(signal), signal)
    assert [each.x0 for each in figure.layout.shapes] == [600]
    assert np.allclose(figure.data[0].y, signal, atol=0.01)
    assert not amiss.plot(amiss.changes(signal[:500]), signal[:500]).layout.shapes


def test_the_model_adds_the_expected_range(checked):
    model, result, today = checked
    assert "expected range" not in {each.name for each in amiss.plot(result, today).data}
    assert 890 < np.mean(amiss.plot(result, today, model).data[1].y) < 910


def test_some_rows_of_a_result_choose_what_is_drawn(checked):
    _, result, today = checked
    figure = amiss.plot(result[(result["service"] == "search") & (result["timestamp"] < "2026-03-09 06:00")], today)
    assert titles(figure)[0] == "search: cpu_percent"
    assert list(figure.data[0].y) == list(today["cpu_percent"][today["service"] == "search"][:72])


def test_a_result_from_a_file_and_a_shuffled_frame_draw_alike(checked, tmp_path):
    model, result, today = checked
    expected = amiss.plot(result, today)
    result.to_csv(tmp_path / "result.csv", index=False)
    assert amiss.plot(pd.read_csv(tmp_path / "result.csv"), today) == expected
    shuffled = today.sample(frac=1, random_state=0)
    assert amiss.plot(model.check(shuffled), shuffled).data[0] == expected.data[0]


def test_mistakes_are_named(checked):
    model, result, today = checked
    for arguments, problem in [
        ((today, result), "not a result"),
        ((model, today), "not a result"),
        ((result, today[:100]), "give the data that it came from"),
        ((result, today.sort_values("service")), "in that order"),
        ((result[:0], today), "no rows to draw"),
        ((pd.concat([result, result]), today), "several inputs"),
    ]:
        with pytest.raises(amiss.AmissError, match=problem):
            amiss.plot(*arguments)


def test_ten_plots_in_a_notebook_carry_no_script_each():
    setup = "import amiss; normal, today = amiss.samples.metrics(); result = amiss.fit(normal).check(today)"
    cells = list(map(nbformat.v4.new_code_cell, [setup, *["amiss.plot(result, today)"] * 10]))
    notebook = nbclient.execute(nbformat.v4.new_notebook(cells=cells))
    assert all("application/vnd.plotly.v1+json" in cell.outputs[-1].data for cell in notebook.cells[1:])
    assert len(nbformat.writes(notebook)) < 4e6


def test_each_incidents_cause_has_a_panel_with_its_alarms_marked():
    normal, today = (each.assign(zone="a") for each in samples.metrics())
    today.loc[(today["service"] == "cart") & (today.index < 60), "zone"] = "b"
    today.loc[(today["service"] == "cart") & (today.index // 60 == 3), "errors"] = np.nan
    result = amiss.fit(normal).check(today)
    figure = amiss.plot(result, today)
    assert {f"{each.service}: {each.cause}" for each in amiss.incidents(result).itertuples()} <= set(titles(figure))
    marks = {
        text: y for each in figure.data if each.name == "alarm" for text, y in zip(each.hovertext, each.y, strict=True)
    }
    assert marks["zone b, never seen before"] == 1
    assert {y for text, y in marks.items() if "errors missing" in text} == {0}
