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
    groups, owners = list(found.data.groups.values()), np.zeros(len(found.data.table), np.int64)
    for number, group in enumerate(groups):
        owners[group.rows] = number
    changes, times = [], times_of(found.data, found.result["row"].to_numpy()).tolist()
    for number, (each, time) in enumerate(zip(found.result.to_dict("records"), times, strict=True), 1):
        reason = f"{each['channel']}: {before_and_after(each['change'], each['before'], each['after'])}"
        span, group = Span(time, time, f"change-{number}", reason, is_moment=True), groups[owners[each["row"]]]
        changes.append(Change(number, group, each["row"], each["channel"], each["change"], each["strength"], span))
    return sorted(changes, key=lambda each: -each.strength)


def around(found: Changes, change: Change, charts: int) -> Chart:
    at = int(np.argmax(change.group.rows == change.row))
    curve = _curve(found, change.group.rows[max(0, at - MARGIN) : at + MARGIN], change.channel)
    panel = Panel(curve.thinned(points_for(charts)), [change.span.unlinked()])
    return stacked([panel], Clock.of(found.schema, found.data))


def panels_by_group(found: Changes, changes: list[Change]) -> dict[str, list[Panel]]:
    """The groups with the strongest changes first, each with the channels that changed and then the others."""
    groups = {each.name: each for each in (*(change.group for change in changes), *found.data.groups.values())}
    chosen, panels = list(groups.values())[:MAX_GROUPS], {}
    for name, rows in chosen:
        own = [each for each in changes if each.group.name == name]
        channels = dict.fromkeys([*(each.channel for each in own), *(each.name for each in found.schema.columns)])
        shown = list(channels)[:MAX_PANELS]
        spans = {channel: [each.span for each in own if each.channel == channel] for channel in shown}
        most = points_for(len(chosen) * len(shown))
        panels[title_of(name)] = [Panel(_curve(found, rows, each).thinned(most), spans[each]) for each in shown]
    return panels


def section(found: Changes, changes: list[Change]) -> Section:
    clock = Clock.of(found.schema, found.data)
    charts = [stacked(panels, clock, title) for title, panels in panels_by_group(found, changes).items()]
    note = "A dashed line marks the first sample after each change: choose one to open it."
    return Section("The series", note, charts[:OPEN], charts[OPEN:], by_group=bool(found.schema.by))


def _curve(found: Changes, rows: Ints, channel: str) -> Curve:
    j = [column.name for column in found.schema.columns].index(channel)
    return Curve.of(channel, times_of(found.data, rows), found.data.rows.values[rows, j])
