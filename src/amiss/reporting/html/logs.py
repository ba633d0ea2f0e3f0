"""Draw a log: how often its templates came over time, and the words to blame in an event."""

import numpy as np
import pandas as pd

from amiss._utils.formatting import duration
from amiss.reporting.html.directions import text_detail
from amiss.reporting.html.figures import BLUE, Chart, Detail, Section, band, line, time_axis, when
from amiss.reporting.html.findings import Findings, Group
from amiss.reporting.log_counts import OTHERS
from amiss.streaming.tracker import Incident

OPEN, MAX_CHARTS = 5, 60


def event_detail(findings: Findings, group: Group, episode: Incident) -> Detail:
    if not episode.number:
        return text_detail(findings, group, episode)
    counts = findings.excerpt.log_counts.filled()
    blamed = [name for cause in episode.causes if (name := cause[1:-1]) in counts][:2]
    shown = {name: counts[name] for name in blamed} or {"all events": counts.sum(axis=1)}
    return Detail([_chart(findings, name, own, [episode]) for name, own in shown.items() if len(own)])


def sections(findings: Findings) -> list[Section]:
    """All events; then the templates of incidents, those that alarmed, and the commonest."""
    tally, summary = findings.excerpt.log_counts, findings.summary
    if not len(counts := tally.filled()):
        return []
    named = [
        *(cause[1:-1] for each in summary.incidents for cause in each.causes),
        *map(summary.template, summary.alarmed),
    ]
    names = [
        name for name in dict.fromkeys([*named, *counts.sum().sort_values(ascending=False).index]) if name in counts
    ]
    shown = {"all events": counts.sum(axis=1)} | {name: counts[name] for name in names[:MAX_CHARTS] if name != OTHERS}
    charts = [_chart(findings, name, own, summary.incidents) for name, own in shown.items()]
    note = f"Events of each template in {duration(tally.width)}. Incidents are shaded."
    return [Section("Counts over time", note, charts[:OPEN], charts[OPEN:])]


def _chart(findings: Findings, title: str, counts: pd.Series, incidents: list[Incident]) -> Chart:
    data, bins = findings.result.batch, counts.index.to_numpy()
    is_dated = time_axis(data).get("type") == "date"
    x = (np.datetime_as_string(bins.astype(np.int64).astype("datetime64[s]")) if is_dated else bins).tolist()
    shapes = [band(*when(data, findings.edges(each))) for each in incidents[:50]]
    layout = {"xaxis": time_axis(data), "yaxis": {"rangemode": "tozero"}, "shapes": shapes}
    return Chart(title[:160], [line(x, counts.to_numpy(float), "events", BLUE, showlegend=False)], layout, 150)
