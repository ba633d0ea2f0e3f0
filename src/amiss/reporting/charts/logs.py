"""Draw a log: how often its templates came over time, and the words to blame in an event."""

from dataclasses import replace

import pandas as pd

from amiss._utils.formatting import duration
from amiss.alerting.tracker import Incident
from amiss.reporting.charts.figures import Detail, Section, points_for
from amiss.reporting.charts.findings import Findings, span_of
from amiss.reporting.charts.texts import text_detail
from amiss.reporting.charts.timelines import Panel, stacked
from amiss.reporting.curves import MIN_MARGIN, Curve
from amiss.reporting.log_counts import OTHERS, LogCounts

OPEN, MAX_CHARTS = 4, 60
ALL = "all events"


def event_detail(findings: Findings, episode: Incident) -> Detail:
    """Charts of the counts of the templates that it blames, or else of its own. A lone event also shows its text."""
    tally, marked = findings.excerpt.log_counts, Detail() if episode.number else text_detail(findings, episode)
    if not len(counts := tally.filled):
        return marked
    own = findings.result.item_columns["template"][findings.row_of(episode)]
    blamed = [name for cause in episode.named if (name := template_in(cause)) in counts]
    names = blamed[:2] or [own if own in counts and episode.cause != ALL else ALL]
    spans = [span_of(episode).unlinked()] if episode.number else []
    most = points_for(len(findings.excerpt.listed))
    margin = max(MIN_MARGIN * tally.width, (episode.end - episode.start) / 2) if episode.number else float("inf")
    curves = {name: curve_of(tally, name).between(episode.start - margin, episode.end + margin) for name in names}
    charts = [stacked([Panel(each.thinned(most), spans)], findings.clock, name) for name, each in curves.items()]
    return replace(marked, charts=charts)


def sections(findings: Findings) -> list[Section]:
    """All events; then the templates of incidents, those that alarmed, and the commonest."""
    tally, summary = findings.excerpt.log_counts, findings.summary
    if not len(counts := tally.filled):
        return []
    incidents = [each for each in findings.excerpt.listed if each.number]
    named = [
        *(template_in(cause) for each in incidents for cause in each.causes),
        *map(summary.template, summary.alarmed),
    ]
    names = [name for name in dict.fromkeys([*named, *_commonest(counts)]) if name in counts and name != OTHERS]
    spans = list(map(span_of, incidents))
    charts = [
        stacked([Panel(curve_of(tally, name), spans)], findings.clock, name) for name in [ALL, *names[:MAX_CHARTS]]
    ]
    note = "How often each template came. Incidents are shaded: choose one to open it."
    return [Section("Counts over time", note, charts[:OPEN], charts[OPEN:])]


def template_in(cause: str) -> str:
    """An incident's cause names a template in quotes."""
    return cause[1:-1]


def curve_of(tally: LogCounts, template: str) -> Curve:
    counts = tally.filled[template] if template in tally.filled else tally.filled.sum(axis=1)
    return Curve.of(
        f"events in {duration(tally.width)}", counts.index.to_numpy() + tally.width / 2, counts.to_numpy(float)
    )


def _commonest(counts: pd.DataFrame) -> list[str]:
    return list(counts.sum().sort_values(ascending=False).index)
