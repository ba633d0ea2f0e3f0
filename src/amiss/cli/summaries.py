"""Lay out summaries for the terminal."""

from typing import TYPE_CHECKING

from amiss.alerting.tracker import Incident
from amiss.cli import terminal
from amiss.core.formatting import before_and_after, counted, figure, moment
from amiss.drift.changes import NO_CHANGE
from amiss.reporting.drifts import Drift
from amiss.reporting.summary import Summary
from amiss.reporting.suspects import Suspects
from amiss.schema.batch import title_of

if TYPE_CHECKING:
    from amiss.signals.changepoints.search import Changes

MAX_INCIDENTS = 30
MAX_ITEMS = 10
MAX_OUTAGES = 5


def of_check(summary: Summary) -> list[str]:
    lines = [summary.verdict()] if summary.schema.ordered else [summary.verdict(), summary.against_chance()]
    for at, outage in enumerate(summary.outages[:MAX_OUTAGES]):
        lead = "" if outage is summary.leading_outage else f"Also {summary.headline(outage)}. "  # as the verdict did
        lines.insert(1 + at, f"{lead}Other suspects: {'; '.join(outage.others())}.")
    if silences := summary.more_silences():
        lines += ["", *silences]
    if of_columns := summary.of_columns():
        lines += ["", *of_columns]
    for episodes, most in ((summary.incidents, MAX_INCIDENTS), (summary.alarmed, MAX_ITEMS)):
        if rows := [_cells(summary, episode) for episode in episodes[:most]]:
            lines += ["", *terminal.columns([[name.strip() for name in rows[0]], *(list(r.values()) for r in rows)])]
        if episodes[most:]:
            lines.append(f"These are the worst {most}. To get every {summary.schema.noun}, add -o FILE.")
    if summary.schema.ordered:  # its incidents come first
        lines += ["", summary.against_chance()] if summary.episodes else [summary.against_chance()]
    lines += summary.highest([*summary.incidents[:MAX_INCIDENTS], *summary.alarmed[:MAX_ITEMS]])
    lines += summary.advice()
    if unjudged := summary.not_judged():
        lines += ["", *unjudged]
    return lines


def of_drift(found: Drift) -> list[str]:
    """The columns that have surely changed, by much or by little."""
    changed = [(group, change) for group, _, change in found.ranked if change.reason != NO_CHANGE]
    rows = [
        [change.column, *group, "yes" if change.amiss else "small", f"{change.size:.2f}", change.reason]
        for group, change in changed[:MAX_INCIDENTS]
    ]
    lines = [found.verdict()]
    if rows:
        lines += ["", *terminal.columns([["column", *found.schema.by, "drift", "size", "reason"], *rows])]
    if changed[MAX_INCIDENTS:]:
        lines.append(f"These are the largest {MAX_INCIDENTS}. To get them all, add -o FILE.")
    if rows and (steady := len(found.ranked) - len(changed)):
        lines.append(f"No change beyond chance in {counted(steady, 'other column')}.")
    return lines


def of_suspects(found: Suspects) -> list[str]:
    rows = [
        [title_of(group), figure(each["score"], digits=2), moment(each["onset"]), each["reason"]]
        for group, each in zip(found.groups, found.frame.to_dict("records"), strict=True)
        if each["suspect"]
    ]
    if not rows:
        return [found.verdict()]
    more = [f"These are the first {MAX_ITEMS}. To get every group, add -o FILE."] if rows[MAX_ITEMS:] else []
    return [
        found.verdict(),
        "",
        *terminal.columns([["suspect", "score", "moved at", "reason"], *rows[:MAX_ITEMS]]),
        *more,
    ]


def of_changes(found: "Changes") -> list[str]:
    if not len(result := found.result):
        return [found.verdict()]
    shown = result.loc[result["strength"].nlargest(MAX_INCIDENTS).index].sort_index()
    places = list(
        result.columns[: result.columns.get_loc("change")].drop(["time"] if result["time"].isna().all() else [])
    )
    rows = [
        [
            *(moment(change[name]) for name in (*places, "change", "channel")),
            figure(change["strength"], digits=2),
            before_and_after(change["change"], change["before"], change["after"]),
        ]
        for change in shown.to_dict("records")
    ]
    lines = terminal.columns([[*places, "change", "channel", "strength", "before and after"], *rows])
    more = [f"These are the strongest {len(shown)}. To get them all, add -o FILE."] if len(shown) < len(result) else []
    return [found.verdict(), "", *lines, *more]


def _cells(summary: Summary, episode: Incident) -> dict[str, str]:
    """One line of the table, under its headings. The group comes second."""
    if episode.number:
        cells = {
            "incident": summary.title(episode),
            "start": summary.beginning(episode),
            "length": summary.length(episode) or "brief",
            "reason": summary.presenter.reason(episode) + (" (shifted)" if summary.is_shift(episode) else ""),
        }
    else:
        cells = summary.presenter.cells(summary, episode)
    first, *rest = cells.items()
    heading = " / ".join(summary.schema.by) + " "  # the space keeps it apart from the other headings
    return dict([first, *([(heading, title_of(episode.group))] if summary.schema.by else []), *rest])
