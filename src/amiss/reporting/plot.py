"""A result as one Plotly figure."""

from dataclasses import replace

import pandas as pd
import plotly.graph_objects as go

from amiss.engine.baselines import Baselines
from amiss.engine.driver import checking
from amiss.engine.params import CheckParams
from amiss.errors import AmissError
from amiss.io.source import Source
from amiss.reporting import outcome, results
from amiss.reporting.charts import changes
from amiss.reporting.charts.figures import TEMPLATE, Chart, wrapped
from amiss.reporting.charts.plots import MAX_PANELS, NOTEBOOK_WIDTH, Plotted
from amiss.reporting.charts.time_axis import Clock
from amiss.reporting.charts.timelines import stacked
from amiss.reporting.presenters import presenter_of
from amiss.signals.changepoints.search import Changes


def figure_of(result: pd.DataFrame, source: Source, baselines: Baselines | None) -> go.Figure:
    """Draw a result with the values of its source; and with a model's baselines, in their expected ranges."""
    if results.is_of_changes(result):
        chart = _of_changes(results.changes_of(result, source))
    else:
        schema, batch = results.input_of(result, source, baselines.schema if baselines else None)
        if result.empty:
            raise AmissError("the result has no rows to draw; check the filter that chose them")
        plotted = Plotted(results.by_position(result), batch, schema)
        if baselines is not None and not schema.tells_items:
            params = CheckParams(frozen=result.attrs.get("amiss", {}).get("frozen", False), with_ranges=True)
            excerpt = outcome.run_check(Source(batch.table), checking(baselines, params), for_report=True).excerpt
            plotted = replace(plotted, curves=excerpt.curves if excerpt else None)
        chart = presenter_of(schema).plot(plotted)
    figure = go.Figure(chart.traces, {"template": TEMPLATE, "height": chart.height, **chart.layout})
    if chart.note:
        title = {"text": wrapped(chart.note, NOTEBOOK_WIDTH), "font": {"size": 13}, "x": 0.01, "y": 1, "pad": {"t": 8}}
        figure.update_layout(title=title, margin_t=60, height=chart.height + 34)
    return figure


def _of_changes(found: Changes) -> Chart:
    groups = changes.panels_by_group(found, changes.strongest_first(found))
    shown = list(groups)[:MAX_PANELS]
    panels = []
    for name in shown:
        for panel in groups[name][: MAX_PANELS // len(shown)]:
            title = f"{name}: {panel.curve.title}" if name else panel.curve.title
            panels.append(panel._replace(curve=panel.curve._replace(title=title)))
    total = len(found.data.groups)
    note = f"The {len(shown)} of {total:,} groups with the strongest changes." if total > len(shown) else ""
    return stacked(panels, Clock.of(found.schema, found.data), note=note, width=NOTEBOOK_WIDTH)
