"""A log is told of by its templates."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

from amiss._utils.formatting import counted, duration
from amiss.alerting.tracker import Incident
from amiss.engine.result import Result
from amiss.logs.new_errors import NEW_ERROR
from amiss.reporting.logs.counts import LogCounts
from amiss.reporting.presenters import Presenter, shortened
from amiss.reporting.summary import FAR_BEYOND_CHANCE, Summary

if TYPE_CHECKING:
    from amiss.reporting.charts.figures import Chart, Detail, Section
    from amiss.reporting.charts.findings import Findings
    from amiss.reporting.charts.plots import Plotted


class LogPresenter(Presenter):
    odd_noun = "odd template"

    def repeat_key(self, result: Result, row: int, subject: str) -> Hashable:
        return result.item_columns["template"][row], result.verdicts.causes[row]

    def length(self, episode: Incident, noun: str, has_duration: bool) -> str:
        """Not all of an incident's events carry it, so they are not counted."""
        return duration(episode.end - episode.start) if has_duration else "brief"

    def ground(self, summary: Summary) -> str:
        odd = sum(each.p_value <= FAR_BEYOND_CHANCE / 10 for each in summary.alarmed)
        return f"{counted(odd, 'template')} that {'is' if odd == 1 else 'are'} new or odd" if odd else ""

    def cells(self, summary: Summary, alarm: Incident) -> dict[str, str]:
        return {
            "first": summary.beginning(alarm),
            "count": f"{alarm.rows:,}",
            "template": shortened(template_of(summary, alarm)),
            "reason": alarm.reason,
        }

    def headline(self, findings: "Findings", incident: Incident) -> str:
        if incident.cause != NEW_ERROR:
            return incident.peak.phrase
        return f"A new error: {findings.result.item_columns['template'][findings.row_of(incident)]}"

    def gatherer(self) -> LogCounts:
        return LogCounts()

    def detail(self, findings: "Findings", episode: Incident) -> "Detail":
        from amiss.reporting.logs.charts import event_detail

        return event_detail(findings, episode)

    def overview(self, findings: "Findings") -> "list[Section]":
        from amiss.reporting.logs.charts import sections

        return sections(findings, [template_of(findings.summary, each) for each in findings.summary.alarmed])

    def plot(self, plotted: "Plotted") -> "Chart":
        from amiss.reporting.logs.charts import counts

        return counts(plotted)


def template_of(summary: Summary, alarm: Incident) -> str:
    key = summary.repeat_key_of(alarm)
    return str(key[0]) if isinstance(key, tuple) else ""
