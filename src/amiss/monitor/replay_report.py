"""What a replay found, in words and as a page."""

from collections.abc import Iterator

from amiss.core.formatting import counted, duration
from amiss.detector import MAX_PHRASES
from amiss.io.values import times
from amiss.monitor.notices import iso
from amiss.monitor.replay import Paged, Replay
from amiss.reporting.charts.figures import Detail, Section, points_for
from amiss.reporting.charts.time_axis import Clock, Span
from amiss.reporting.charts.timelines import Panel, overview, stacked
from amiss.reporting.excerpt import MAX_INCIDENTS
from amiss.reporting.html.page import Entry, Header, Listing, Page, Report
from amiss.schema.batch import title_of

MAX_LINES = 50


def lines_of(found: Replay) -> Iterator[str]:
    for page in found.pages[:MAX_LINES]:
        incident = page.incident
        where = f" in {title_of(incident.group)}" if incident.group else ""
        what = f"incident {page.name}{where}, {_length(page, found.config.step)}"
        yield f"{iso(page.told // 1)} {incident.level}: {what}: {incident.told_reason}"
    if found.pages[MAX_LINES:]:
        yield f"And {len(found.pages) - MAX_LINES:,} more. To get them all, add -o FILE."
    yield _headline(found)
    yield from _notes(found)


def report_of(found: Replay) -> Report:
    clock = Clock("time", times.Display(times.zone(found.config.timezone)))
    ranked = sorted(found.pages, key=lambda each: (each.incident.level != "critical", -each.incident.severity))
    entries: list[Entry] = []
    lanes: dict[str, list[Span]] = {}
    for page in ranked[:MAX_INCIDENTS]:
        address = f"incident-{page.name}"
        if any(each.address == address for each in entries):  # it was told twice
            address += f"-{len(entries)}"
        span = Span(page.incident.start, page.incident.end, address, f"incident {page.name}")
        lanes.setdefault(title_of(page.incident.group) or "all", []).append(span)
        entries.append(_entry(found, page, span, clock))
    chart = overview(dict(lanes), {}, clock.axis(found.start, found.end), "Choose a bar to open it.") if lanes else None
    note = f"The worst {MAX_INCIDENTS:,} are listed." if ranked[MAX_INCIDENTS:] else ""
    return Page(
        Header(bool(entries), _headline(found), list(_notes(found))),
        Listing(counted(len(ranked), "page"), entries, clock, note, size="longest"),
        list(found.registry.baselines.describe()),
        [Section("Where and when", "", [chart])] if chart else [],
    ).report()


def _entry(found: Replay, page: Paged, span: Span, clock: Clock) -> Entry:
    incident = page.incident
    key = found.registry.schema.key_of(incident.group)
    names = list(dict.fromkeys([incident.told_as or "", *incident.named]))[:MAX_PHRASES]
    panels = []
    if found.curves is not None:
        for curve in found.curves.of(key, names, [] if incident.topic else [incident]):
            shown = curve if incident.topic else curve.between(*found.curves.around(key, span.start, span.end))
            panels.append(Panel(shown.thinned(points_for(len(found.pages) * len(names))), [span.unlinked()]))
    return Entry(
        address=span.address,
        tag=span.label,
        reason=incident.told_reason,
        where=[clock.tell(incident.start // 1), _length(page, found.config.step), incident.level],
        detail=Detail([stacked(panels, clock)]),
        notes=[f"It is told at {clock.tell(page.told // 1)}."],
        group=title_of(incident.group),
        metrics=names,
        times=[(span.start, span.end)],
        size=span.end - span.start,
    )


def _length(page: Paged, interval: float) -> str:
    if page.is_open:
        return "still open"
    return (
        f"for {duration(page.incident.seconds(interval))}" if page.incident.end > page.incident.start else "for one row"
    )


def _headline(found: Replay) -> str:
    critical = sum(each.incident.level == "critical" for each in found.pages)
    pages = counted(len(found.pages), "page") + (f", {critical:,} of them critical," if critical else "")
    return f"{pages} in {duration(found.end - found.start)}, at a budget of {found.config.budget}."


def _notes(found: Replay) -> Iterator[str]:
    others = (f"{count:,} at {budget}" for budget, count in found.counts.items() if budget != found.config.budget)
    yield f"Other budgets give {', '.join(others)}."
    if found.answers:
        yield f"It follows the monitor's {counted(found.answers, 'answer')}, from its start."
    if any(each.name.startswith("replay") for each in found.pages):
        yield "A page named replay-N is not among the monitor's open and recent incidents; the others have its numbers."
