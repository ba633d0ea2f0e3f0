"""Draw series with their changes."""

from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Ints
from amiss.core.formatting import before_and_after
from amiss.reporting.charts.figures import Chart, Section, points_for
from amiss.reporting.charts.streams import MAX_GROUPS, MAX_PANELS, OPEN
from amiss.reporting.charts.time_axis import Clock, Span
from amiss.reporting.charts.timelines import Panel, stacked
from amiss.reporting.curves import Curve, times_of
from amiss.schema.batch import Group, title_of
from amiss.signals.changepoints.search import Changes

MARGIN = 300  # samples on each side of a change, in its own chart


class Change(NamedTuple):
    number: int  # from 1, in the result's order
    group: Group
    row: int
    channel: str
    sort: str
    strength: float
    span: Span


def strongest_first(found: Changes) -> list[Change]:
    """Turn the rows of a frame of changes into `Change`s, the strongest first."""
    groups = list(found.data.groups.values())
    group_of_row = np.zeros(len(found.data.table), np.int64)
    for at, group in enumerate(groups):
        group_of_row[group.rows] = at
    times = times_of(found.data, found.result["row"].to_numpy()).tolist()
    changes = []
    for number, (row, time) in enumerate(zip(found.result.to_dict("records"), times, strict=True), 1):
        reason = f"{row['channel']}: {before_and_after(row['change'], row['before'], row['after'])}"
        span = Span(time, time, f"change-{number}", reason, is_moment=True)
        group = groups[group_of_row[row["row"]]]
        changes.append(Change(number, group, row["row"], row["channel"], row["change"], row["strength"], span))
    return sorted(changes, key=lambda change: -change.strength)


def around(found: Changes, change: Change, charts: int) -> Chart:
    """Draw a channel around its change, as one of so many `charts`."""
    at = int(np.argmax(change.group.rows == change.row))
    curve = _curve(found, change.group.rows[max(0, at - MARGIN) : at + MARGIN], change.channel)
    panel = Panel(curve.thinned(points_for(charts)), [change.span.unlinked()])
    return stacked([panel], Clock.of(found.schema, found.data))


def panels_by_group(found: Changes, changes: list[Change]) -> dict[str, list[Panel]]:
    """The groups with the strongest changes first, each with the channels that changed and then the others."""
    groups = {group.name: group for group in (*(change.group for change in changes), *found.data.groups.values())}
    chosen = list(groups.values())[:MAX_GROUPS]
    all_channels = [column.name for column in found.schema.columns]
    panels = {}
    for name, rows in chosen:
        in_group = [change for change in changes if change.group.name == name]
        channels = list(dict.fromkeys([*(change.channel for change in in_group), *all_channels]))[:MAX_PANELS]
        most = points_for(len(chosen) * len(channels))
        of_group = []
        for channel in channels:
            spans = [change.span for change in in_group if change.channel == channel]
            of_group.append(Panel(_curve(found, rows, channel).thinned(most), spans))
        panels[title_of(name)] = of_group
    return panels


def section(found: Changes, changes: list[Change]) -> Section:
    clock = Clock.of(found.schema, found.data)
    charts = [stacked(panels, clock, title) for title, panels in panels_by_group(found, changes).items()]
    note = "A dashed line marks the first sample after each change: choose one to open it."
    return Section("The series", note, charts[:OPEN], charts[OPEN:], by_group=bool(found.schema.by))


def _curve(found: Changes, rows: Ints, channel: str) -> Curve:
    j = [column.name for column in found.schema.columns].index(channel)
    return Curve.of(channel, times_of(found.data, rows), found.data.rows.values[rows, j])
