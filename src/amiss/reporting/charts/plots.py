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
from amiss.reporting.curves import Curve, Curves, times_of
from amiss.schema.batch import Batch, Key, title_of
from amiss.schema.schema import Schema

MAX_PANELS = 8  # in one figure
INCIDENT_WEIGHT = 1000.0  # of a row in an incident against a lone alarm, in ranking the groups
MAX_ALARMS = 300  # that are marked in one panel
NOTEBOOK_WIDTH = 100  # characters


@dataclass(frozen=True)
class Plotted:
    """A result's frame, joined to its input."""

    result: pd.DataFrame  # perhaps only some of the rows; its index is their position in the input
    batch: Batch  # all of the input
    schema: Schema
    curves: Curves | None = None  # with the expected ranges, if the model is at hand

    @cached_property
    def groups(self) -> dict[Key, Ints]:
        """Each group's rows in the result. The groups with the most rows in incidents, or amiss, come first."""
        is_kept = np.zeros(len(self.batch.table), bool)
        is_kept[self.result.index] = True
        weights = np.zeros(len(self.batch.table))
        weights[self.result.index] = self.result["amiss"] + INCIDENT_WEIGHT * self.result["incident"].notna()
        rows_of = {key: rows[is_kept[rows]] for key, (_, rows) in self.batch.groups.items() if is_kept[rows].any()}
        worst_first = sorted(rows_of, key=lambda key: -weights[rows_of[key]].sum())
        return {key: rows_of[key] for key in worst_first}

    def spans(self, rows: pd.DataFrame) -> list[Span]:
        """The incidents among some of the result's rows, the longest first."""
        timed = rows.assign(at=times_of(self.batch, rows.index.to_numpy()))
        incidents = timed.groupby("incident")["at"].agg(["min", "max", "size"]).sort_values("size", ascending=False)
        return [Span(start, end) for start, end in incidents[["min", "max"]].to_numpy().tolist()]

    def describe(self, at: int) -> str:
        """The hover text of the result's row at this place."""
        row = self.result.iloc[at]
        carried = (*self.schema.by, *self.schema.ids, *(column.name for column in self.schema.columns[:1]))
        names = (*map(carried_name, carried), "reason")
        cells = [str(row[name]) for name in names if name in row and pd.notna(row[name])]
        return "; ".join([f"row {row['row']}", *cells])


def rarities(plotted: Plotted) -> Chart:
    """Draw how rare each item is. Any kind can be drawn so."""
    result = plotted.result
    return scores.rarities(
        result["row"].to_numpy(), result["p_value"].to_numpy(), result["amiss"].to_numpy(), plotted.describe
    )


def directions(plotted: Plotted) -> Chart:
    """Draw vectors in the two directions in which they differ most."""
    result = plotted.result
    quiet, alarms = scores.some_of(np.arange(len(result)), result["p_value"].to_numpy(), result["amiss"].to_numpy())
    units = cast(Vectors, plotted.batch.items).units
    rows = result.index.to_numpy()
    return projection(units, rows[quiet], rows[alarms], list(map(plotted.describe, alarms)))


def columns(plotted: Plotted) -> Chart:
    """Draw the worst series of a stream, each in a panel."""
    panels, plotted = _of_all_groups(plotted)
    schema = plotted.schema
    results = {key: plotted.result.loc[rows] for key, rows in list(plotted.groups.items())[:MAX_PANELS]}
    needed, spare = _ranked_series(results, [column.name for column in schema.columns if not column.is_text])
    chosen = [*needed, *spare][:MAX_PANELS]

    without_ranges = Curves(schema.columns, len(results))
    for key, result in results.items():
        curves = plotted.curves
        if curves is None or key not in curves.groups:
            curves = without_ranges
            curves.add_rows(key, plotted.batch, plotted.groups[key])
        names = [name for group, name in chosen if group == key]
        spans = plotted.spans(result)
        times = times_of(plotted.batch, plotted.groups[key])
        for name, curve in zip(names, curves.of(key, names), strict=True):
            alarms = _alarm_marks(plotted, result, name, curve)
            if schema.by:
                curve = curve._replace(title=f"{title_of(plotted.batch.groups[key].name)}: {curve.title}")
            curve = curve.between(times.min(), times.max()).thinned(points_for(MAX_PANELS))
            panels.append(Panel(curve, spans, alarms))
    is_part = len(plotted.groups) > len(results) or len(needed) > MAX_PANELS
    note = f"The worst {MAX_PANELS} series. For others, plot only their rows of the result." if is_part else ""
    chart = stacked(panels, Clock.of(schema, plotted.batch), note=note, width=NOTEBOOK_WIDTH)
    return chart if chart.traces else rarities(plotted)


def _ranked_series(
    results: dict[Key, pd.DataFrame], drawable: list[str]
) -> tuple[list[tuple[Key, str]], list[tuple[Key, str]]]:
    """Return the series that should be drawn, and those that may fill spare panels, each as a group and a column.

    The first are each group's worst column, and then every incident's cause. The spare ones are the causes of other
    alarms, and then the rest.
    """
    leading = []
    of_incidents = []
    others = []
    for key, result in results.items():
        causes = [(key, name) for name in _causes(result) if name in drawable]
        rest = [(key, name) for name in [*result["cause"].value_counts().index, *drawable] if name in drawable]
        leading += [*causes, *rest][:1]
        of_incidents += causes
        others += rest
    needed = dict.fromkeys([*leading, *of_incidents])
    return list(needed), [series for series in dict.fromkeys(others) if series not in needed]


def _alarm_marks(plotted: Plotted, result: pd.DataFrame, name: str, curve: Curve) -> list[tuple[float, float, str]]:
    """Return the time, the value and the reason of the strongest alarms that a group's `result` blames on a column."""
    alarms = result[result["alarm"] & (result["cause"] == name)].nsmallest(MAX_ALARMS, "p_value")
    rows = alarms.index.to_numpy()
    times = times_of(plotted.batch, rows)
    j = [column.name for column in plotted.schema.columns].index(name)
    values = curve.values_at(times) if curve.is_rise else plotted.batch.rows.values[rows, j]
    return list(zip(times, values, alarms["reason"], strict=True))


def _of_all_groups(plotted: Plotted) -> tuple[list[Panel], Plotted]:
    """The panels of the incidents of all groups together, and the result without those."""
    key = all_groups(plotted.schema.by)
    if not key or plotted.curves is None or key not in plotted.curves.groups:
        return [], plotted
    result = plotted.result
    is_pooled = result["incident_reason"].astype(str).str.contains(TOGETHER, regex=False, na=False)
    pooled = result[is_pooled]
    panels = [Panel(curve, plotted.spans(pooled)) for curve in plotted.curves.of(key, dict.fromkeys(_causes(pooled)))]
    return panels, replace(plotted, result=result.assign(incident=result["incident"].mask(is_pooled)))


def _causes(result: pd.DataFrame) -> list[str]:
    """The commonest cause of each incident, the longest first."""
    counts = result.groupby(["incident", "cause"]).size().sort_values(ascending=False, kind="stable")
    return list(counts.reset_index(name="rows").drop_duplicates("incident")["cause"])
