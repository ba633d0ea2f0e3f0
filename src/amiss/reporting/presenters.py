"""How each kind is told of and drawn. Charts are imported only when asked for, since most runs draw nothing."""

from collections.abc import Hashable
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, ClassVar, Protocol

from amiss._utils.formatting import counted, duration, rarity
from amiss.alerting.tracker import Incident
from amiss.engine.result import Result
from amiss.kinds import Kind

if TYPE_CHECKING:
    from amiss.reporting.charts.figures import Chart, Detail, Section
    from amiss.reporting.charts.findings import Findings
    from amiss.reporting.charts.plots import Plotted
    from amiss.reporting.summary import Summary


class Gatherer(Protocol):
    """Keeps something of each chunk, for a kind's charts."""

    def add(self, result: Result) -> None: ...


class Presenter:
    """It serves any independent items. A kind's own changes what it must."""

    odd_noun: ClassVar[str] = "alarm"  # what an entry of `Summary.alarmed` is called

    def repeat_key(self, result: Result, row: int, subject: str) -> Hashable:
        """What an alarm shares with those that count as its repeats; or None, if it stands alone."""
        return None

    def length(self, episode: Incident, noun: str, has_duration: bool) -> str:
        rows = counted(episode.rows, noun)
        return f"{duration(episode.end - episode.start)}, {rows}" if has_duration else rows

    def ground(self, summary: "Summary") -> str:
        """Why its alarms alone make the input amiss, whatever chance would give; or nothing."""
        return ""

    def cells(self, summary: "Summary", alarm: Incident) -> dict[str, str]:
        """An alarm's line of the terminal's table, under its headings."""
        has_id = not summary.schema.ordered and (summary.schema.ids or summary.has_subjects)
        named = {"id": shortened(summary.subject(alarm))} if has_id else {}
        return {"row": str(alarm.first), "how rare": rarity(alarm.p_value), **named, "reason": alarm.reason}

    def headline(self, findings: "Findings", incident: Incident) -> str:
        return incident.peak.phrase

    def gatherer(self) -> Gatherer | None:
        return None

    def detail(self, findings: "Findings", episode: Incident) -> "Detail":
        """Of one incident or alarm in a report."""
        from amiss.reporting.charts.tables import item_detail

        return item_detail(findings, episode)

    def overview(self, findings: "Findings") -> "list[Section]":
        """Of the whole input there."""
        return []

    def plot(self, plotted: "Plotted") -> "Chart":
        """Of a result's frame, for `amiss.plot`."""
        from amiss.reporting.charts.plots import rarities

        return rarities(plotted)


class SeriesPresenter(Presenter):
    """Of metrics and signals."""

    def detail(self, findings: "Findings", episode: Incident) -> "Detail":
        from amiss.reporting.charts.streams import detail

        return detail(findings, episode)

    def overview(self, findings: "Findings") -> "list[Section]":
        from amiss.reporting.charts.streams import sections

        return sections(findings)

    def plot(self, plotted: "Plotted") -> "Chart":
        from amiss.reporting.charts.plots import columns

        return columns(plotted)


class VectorPresenter(Presenter):
    def overview(self, findings: "Findings") -> "list[Section]":
        from amiss.reporting.charts.directions import vector_sections

        return vector_sections(findings)

    def plot(self, plotted: "Plotted") -> "Chart":
        from amiss.reporting.charts.plots import directions

        return directions(plotted)


class TextPresenter(Presenter):
    def repeat_key(self, result: Result, row: int, subject: str) -> Hashable:
        """A number that the message masks may be the reason, so repeats of one message share that too."""
        return result.baselines.schema.kind.message_of(subject), result.verdicts.reasons[row]

    def cells(self, summary: "Summary", alarm: Incident) -> dict[str, str]:
        return {
            "row": str(alarm.first),
            "how rare": rarity(alarm.p_value),
            "count": f"{alarm.rows:,}",
            "reason": alarm.reason,
            "text": shortened(summary.subject(alarm)),
        }

    def detail(self, findings: "Findings", episode: Incident) -> "Detail":
        from amiss.reporting.charts.texts import text_detail

        return text_detail(findings, episode)


class GraphPresenter(Presenter):
    def detail(self, findings: "Findings", episode: Incident) -> "Detail":
        from amiss.reporting.charts.graphs import graph_detail

        return graph_detail(findings, episode)


@cache
def presenter_of(kind: Kind) -> Presenter:
    presenter: Presenter = resolve_name(kind.presenter)()
    return presenter


def shortened(text: str, most: int = 90) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
