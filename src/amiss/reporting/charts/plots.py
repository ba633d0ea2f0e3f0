"""One chart of a result's frame, for each kind. A result holds no values, so those come from its input."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd

from amiss.alerting.outages import TOGETHER, all_groups
from amiss.core.arrays import Ints
from amiss.directions.vectors import Vectors
from amiss.engine.result import carried_name
from amiss.reporting.charts import scores
from amiss.reporting.charts.directions import projection
from amiss.reporting.charts.figures import Chart, points_for
from amiss.reporting.charts.time_axis import Clock, Span
from amiss.reporting.charts.timelines import Panel, stacked
from amiss.reporting.curves import Curves, times_of
from amiss.schema.batch import Batch, Key, title_of
from amiss.schema.schema import Schema

MAX_PANELS = 8
MAX_ALARMS = 300  # that are marked in one panel
NOTEBOOK_WIDTH = 100  # characters


@dataclass(frozen=True)
class Plotted:
    result: pd.DataFrame  # perhaps only some of the rows; its index is their position in the input
    batch: Batch  # all of the input
    schema: Schema
    curves: Curves | None = None  # with the expected ranges, if the model is at hand

    @cached_property
    def groups(self) -> dict[Key, Ints]:
        """Each group's rows in the result. The groups with the most rows in incidents, or amiss, come first."""
        is_kept, weights = np.zeros(len(self.batch.table), bool), np.zeros(len(self.batch.table))
        is_kept[self.result.index] = True
        weights[self.result.index] = self.result["amiss"] + 1000.0 * self.result["incident"].notna()
        found = {key: rows[is_kept[rows]] for key, (_, rows) in self.batch.groups.items() if is_kept[rows].any()}
        return dict(sorted(found.items(), key=lambda each: -weights[each[1]].sum()))

    def spans(self, own: pd.DataFrame) -> list[Span]:
        """The incidents among some of the result's rows, the longest first."""
        edges = (
            own.assign(at=times_of(self.batch, own.index.to_numpy()))
            .groupby("incident")["at"]
            .agg(["min", "max", "size"])
        )
        return [Span(*each) for each in edges.sort_values("size", ascending=False)[["min", "max"]].to_numpy().tolist()]

    def describe(self, at: int) -> str:
        """The hover text of the result's row at this place."""
        each = self.result.iloc[at]
        shown = *self.schema.by, *self.schema.ids, *(column.name for column in self.schema.columns[:1])
        own = [each[name] for name in (*map(carried_name, shown), "reason") if name in each and pd.notna(each[name])]
        return "; ".join([f"row {each['row']}", *map(str, own)])


def rarities(plotted: Plotted) -> Chart:
    result = plotted.result
    return scores.rarities(
        result["row"].to_numpy(), result["p_value"].to_numpy(), result["amiss"].to_numpy(), plotted.describe
    )


def directions(plotted: Plotted) -> Chart:
    result = plotted.result
    quiet, alarms = scores.some_of(np.arange(len(result)), result["p_value"].to_numpy(), result["amiss"].to_numpy())
    units, rows = cast(Vectors, plotted.batch.items).units, result.index.to_numpy()
    return projection(units, rows[quiet], rows[alarms], list(map(plotted.describe, alarms)))


def columns(plotted: Plotted) -> Chart:
    """The columns to blame for incidents; then those to blame for other alarms; and then the others."""
    panels, plotted = _of_all_groups(plotted)
    schema, known = plotted.schema, plotted.curves
    batch = plotted.batch
    drawable = {column.name: j for j, column in enumerate(schema.columns) if not column.is_text}
    own = {key: plotted.result.loc[rows] for key, rows in list(plotted.groups.items())[:MAX_PANELS]}
    of_incidents = [(key, name) for key in own for name in _causes(own[key])]
    others = [(key, name) for key in own for name in [*own[key]["cause"].value_counts().index, *drawable]]
    firsts = [
        next((each for each in [*of_incidents, *others] if each[0] == key and each[1] in drawable), None) for key in own
    ]
    wanted = [each for each in dict.fromkeys([*firsts, *of_incidents]) if each and each[1] in drawable]
    chosen = [each for each in dict.fromkeys([*wanted, *others]) if each[1] in drawable][:MAX_PANELS]

    bare = Curves(schema.columns, len(own))
    for key, result in own.items():
        curves = known if known is not None and key in known.groups else bare
        if curves is bare:
            bare.add_rows(key, batch, plotted.groups[key])
        names, spans = [name for group, name in chosen if group == key], plotted.spans(result)
        times = times_of(batch, plotted.groups[key])
        for name, curve in zip(names, curves.of(key, names), strict=True):
            alarms = result[result["alarm"] & (result["cause"] == name)].nsmallest(MAX_ALARMS, "p_value")
            at = alarms.index.to_numpy()
            values = curve.values_at(times_of(batch, at)) if curve.is_rise else batch.rows.values[at, drawable[name]]
            marks = list(zip(times_of(batch, at), values, alarms["reason"], strict=True))
            title = f"{title_of(batch.groups[key].name)}: {curve.title}" if schema.by else curve.title
            curve = curve._replace(title=title).between(times.min(), times.max()).thinned(points_for(MAX_PANELS))
            panels.append(Panel(curve, spans, marks))
    is_part = len(plotted.groups) > len(own) or len(wanted) > MAX_PANELS
    note = f"The worst {MAX_PANELS} series. For others, plot only their rows of the result." if is_part else ""
    chart = stacked(panels, Clock.of(schema, batch), note=note, width=NOTEBOOK_WIDTH)
    return chart if chart.traces else rarities(plotted)


def _of_all_groups(plotted: Plotted) -> tuple[list[Panel], Plotted]:
    """The panels of the incidents of all groups together, and the result without those."""
    key = all_groups(plotted.schema.by)
    if not key or plotted.curves is None or key not in plotted.curves.groups:
        return [], plotted
    result = plotted.result
    is_pooled = result["incident_reason"].astype(str).str.contains(TOGETHER, regex=False, na=False)
    pooled = result[is_pooled]
    panels = [Panel(each, plotted.spans(pooled)) for each in plotted.curves.of(key, dict.fromkeys(_causes(pooled)))]
    return panels, replace(plotted, result=result.assign(incident=result["incident"].mask(is_pooled)))


def _causes(result: pd.DataFrame) -> list[str]:
    """The commonest cause of each incident, the longest first."""
    counts = result.groupby(["incident", "cause"]).size().sort_values(ascending=False, kind="stable")
    return list(counts.reset_index(name="rows").drop_duplicates("incident")["cause"])
