"""The page of each command."""

from amiss.core.formatting import counted, figure, listing, percent
from amiss.engine.baselines import Baselines
from amiss.reporting.charts import calls, changes, drifts, scores, streams
from amiss.reporting.charts.figures import Detail, Section
from amiss.reporting.charts.findings import Findings
from amiss.reporting.charts.time_axis import Clock, Span
from amiss.reporting.charts.timelines import Panel, stacked
from amiss.reporting.curves import Curve
from amiss.reporting.drifts import Drift
from amiss.reporting.excerpt import MAX_ALARMS, MAX_INCIDENTS
from amiss.reporting.html import headers
from amiss.reporting.html.entries import LEFT_OUT, group_noun, listing_of
from amiss.reporting.html.page import Entry, Header, Listing, Page, Report
from amiss.reporting.outcome import Outcome
from amiss.reporting.suspects import Suspects
from amiss.schema.batch import title_of
from amiss.signals.changepoints.search import Changes

DRIFT_SIZE = "A size of 0.4 is large: like a share that goes from 5% to 17%, or from 50% to 69%."
LEADING = 3  # drifted columns, or suspects, whose entries are open when the page loads


def of_check(outcome: Outcome) -> Report:
    """Of a check, a scan or an evaluation that was gathered for a report."""
    assert outcome.excerpt is not None
    findings = Findings(outcome.excerpt)
    summary = outcome.summary
    schema = summary.schema
    baselines = findings.result.baselines
    if outcome.evaluator:
        figures = outcome.figures()
        header = headers.of_evaluation(figures, schema.noun, summary.source)
        first = [scores.against_labels(outcome.evaluator, figures)]
    else:
        header = headers.of_check(findings)
        groups = [group.name for group in baselines.groups]
        first = [*streams.groups_against_time(findings), *calls.sections(summary, groups)]
    sections = summary.presenter.overview(findings)
    if schema.tells_items:
        sections += scores.histogram(findings)
    fitted = [*baselines.describe(), *summary.advice()]
    if schema.ordered:
        fitted.insert(0, summary.against_chance() + (f" {headers.SHIFTED}" if summary.shifted else ""))
    return Page(header, listing_of(findings, outcome.evaluator), fitted, first, sections, summary.not_judged()).report()


def of_changes(found: Changes) -> Report:
    """Of a search for change points."""
    clock = Clock.of(found.schema, found.data)
    ranked = changes.strongest_first(found)
    listed = ranked[:MAX_INCIDENTS]
    entries = []
    for change in listed:
        time = change.span.start
        entry = Entry(
            address=change.span.address,
            tag=f"change {change.number}",
            reason=change.span.label,
            where=[clock.tell(time), f"a change of {change.sort}", f"strength {figure(change.strength, digits=2)}"],
            detail=Detail([changes.around(found, change, len(listed))]),
            notes=[f"It begins at {found.data.table.place(change.row)}. A strength of 1 is just enough to count."],
            group=title_of(change.group.name),
            metrics=[change.channel],
            times=[(time, time)],
        )
        entries.append(entry)
    header = Header(False, "No change", [found.verdict()])
    if entries:
        strongest = entries[0]
        headline = ", ".join(filter(None, [strongest.group, strongest.reason]))
        header = Header(True, headline, [f"That is the strongest change, at {strongest.where[0]}. {found.verdict()}"])
    heading = counted(len(ranked), "change")
    note = _left_out(len(entries), len(ranked))
    shown = Listing(heading, entries, clock, note, opened=0, group=group_noun(found.schema.by), part="channel")
    fitted = [f"method: {found.method}", *found.schema.describe()]
    return Page(header, shown, fitted, [changes.section(found, listed)]).report()


def of_drift(drift: Drift) -> Report:
    """Of a test for drift."""
    entries = []
    for number, (group, topic, change) in enumerate(drift.ranked[:MAX_ALARMS], 1):
        where = ["drifted" if change.amiss else "no drift", f"size {change.size:.2f}"]
        if change.gaps_before + change.gaps_after > 0:
            where.append(f"gaps {percent(change.gaps_before)}, now {percent(change.gaps_after)}")
        detail = Detail(drifts.before_and_after(drift.groups[group], topic))
        entries.append(Entry(f"column-{number}", change.column, change.reason, where, detail, [], title_of(group)))
    drifted = list(dict.fromkeys(change.column for _, _, change in drift.ranked if change.amiss))
    if drifted:
        headline = f"Drift in {listing(drifted, LEADING)}"
    elif drift.amiss:
        headline = "Drift: new groups"
    else:
        headline = "No drift"
    heading = f"{counted(len(drift.ranked), 'column')}, the most changed first"
    note = f"{DRIFT_SIZE} {_left_out(len(entries), len(drift.ranked))}".strip()
    shown = Listing(heading, entries, None, note, opened=min(LEADING, len(drifted)), group=group_noun(drift.schema.by))
    return Page(Header(drift.amiss, headline, [drift.verdict()]), shown, list(drift.schema.describe())).report()


def of_suspects(suspects: Suspects, baselines: Baselines) -> Report:
    """Of a ranking of causes."""
    clock = Clock(baselines.schema.time or "time", suspects.display)
    start = Span(suspects.start, suspects.start, is_moment=True)
    rows = suspects.frame.to_dict("records")
    hit = [at for at, row in enumerate(rows) if row["suspect"]]
    entries = []
    for rank, at in enumerate(hit[:MAX_ALARMS], 1):
        row = rows[at]
        curve = Curve.of(row["metric"], suspects.seconds, suspects.series[at])
        entry = Entry(
            address=f"suspect-{rank}",
            tag=f"suspect {rank}",
            reason=row["reason"],
            where=[f"moved at {clock.tell(suspects.onsets[at])}", f"score {figure(row['score'], digits=2)}"],
            detail=Detail([stacked([Panel(curve, [start])], clock)]),
            notes=["The dashed line is the start of the trouble."],
            group=title_of(suspects.groups[at]),
            metrics=[row["metric"]],
        )
        entries.append(entry)
    graph = []
    headline = "No suspect"
    if entries:
        graph = calls.graph(suspects.calls, [group.name for group in baselines.groups], suspects.hit)
        headline = f"{entries[0].group}: {entries[0].reason}"
    heading = f"{counted(len(hit), 'suspect')}, the likeliest first"
    note = _left_out(len(entries), len(hit))
    shown = Listing(heading, entries, None, note, opened=LEADING, group=group_noun(baselines.schema.by))
    header = Header(suspects.is_amiss, headline, [suspects.verdict()])
    return Page(header, shown, list(baselines.describe()), [Section("The calls", "", graph)]).report()


def _left_out(listed: int, total: int) -> str:
    """Return the note for a list that is not complete, or else nothing."""
    return LEFT_OUT.format(listed) if listed < total else ""
