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


def of_check(outcome: Outcome) -> Report:
    """Of a check, a scan or an evaluation that was gathered for a report."""
    assert outcome.excerpt is not None
    findings, summary, schema = Findings(outcome.excerpt), outcome.summary, outcome.summary.schema
    baselines = findings.result.baselines
    if outcome.evaluator:
        header = headers.of_evaluation(figures := outcome.figures(), schema.noun, summary.source)
        first = [scores.against_labels(outcome.evaluator, figures)]
    else:
        header = headers.of_check(findings)
        first = [*streams.groups_against_time(findings), *calls.sections(summary, [g.name for g in baselines.groups])]
    sections = summary.presenter.overview(findings)
    sections += scores.histogram(findings) if schema.tells_items else []
    fitted = list(baselines.describe())
    if schema.ordered:
        fitted.insert(0, summary.against_chance() + (f" {headers.SHIFTED}" if summary.shifted else ""))
    fitted += summary.advice()
    return Page(header, listing_of(findings, outcome.evaluator), fitted, first, sections, summary.not_judged()).report()


def of_changes(found: Changes) -> Report:
    ranked, clock = changes.strongest_first(found), Clock.of(found.schema, found.data)
    listed = ranked[:MAX_INCIDENTS]
    entries = [
        Entry(
            each.span.address, f"change {each.number}", each.span.label,
            [clock.tell(each.span.start), f"a change of {each.sort}", f"strength {figure(each.strength, digits=2)}"],
            Detail([changes.around(found, each, len(listed))]),
            [f"It begins at {found.data.table.place(each.row)}. A strength of 1 is just enough to count."],
            title_of(each.group.name), [each.channel], [(each.span.start, each.span.start)],
        )
        for each in listed
    ]  # fmt: skip
    header = Header(False, "No change", [found.verdict()])
    if entries:
        headline = ", ".join(filter(None, [entries[0].group, entries[0].reason]))
        header = Header(True, headline, [f"That is the strongest change, at {entries[0].where[0]}. {found.verdict()}"])
    note = LEFT_OUT.format(len(listed)) if ranked[MAX_INCIDENTS:] else ""
    shown = Listing(
        counted(len(ranked), "change"), entries, clock, note, 0, group=group_noun(found.schema.by), part="channel"
    )
    fitted = [f"method: {found.method}", *found.schema.describe()]
    return Page(header, shown, fitted, [changes.section(found, listed)]).report()


def of_drift(found: Drift) -> Report:
    entries = []
    for number, (group, topic, change) in enumerate(found.ranked[:MAX_ALARMS], 1):
        where = ["drifted" if change.amiss else "no drift", f"size {change.size:.2f}"]
        if change.gaps_before + change.gaps_after > 0:
            where.append(f"gaps {percent(change.gaps_before)}, now {percent(change.gaps_after)}")
        detail = Detail(drifts.before_and_after(found.groups[group], topic))
        entries.append(Entry(f"column-{number}", change.column, change.reason, where, detail, [], title_of(group)))
    drifted = list(dict.fromkeys(change.column for _, _, change in found.ranked if change.amiss))
    other = "Drift: new groups" if found.amiss else "No drift"
    header = Header(found.amiss, f"Drift in {listing(drifted, 3)}" if drifted else other, [found.verdict()])
    note = f"{DRIFT_SIZE} {LEFT_OUT.format(len(entries)) if found.ranked[MAX_ALARMS:] else ''}".strip()
    heading = f"{counted(len(found.ranked), 'column')}, the most changed first"
    listed = Listing(heading, entries, None, note, min(3, len(drifted)), group=group_noun(found.schema.by))
    return Page(header, listed, list(found.schema.describe())).report()


def of_suspects(found: Suspects, baselines: Baselines) -> Report:
    clock, start = Clock(baselines.schema.time or "time", found.display), Span(found.start, found.start, is_moment=True)
    ranked = zip(found.groups, found.frame.to_dict("records"), found.series, found.onsets, strict=True)
    hit = [each for each in ranked if each[1]["suspect"]]
    entries = [
        Entry(
            f"suspect-{rank}", f"suspect {rank}", each["reason"],
            [f"moved at {clock.tell(onset)}", f"score {figure(each['score'], digits=2)}"],
            Detail([stacked([Panel(Curve.of(each["metric"], found.seconds, series), [start])], clock)]),
            ["The dashed line is the start of the trouble."], title_of(group), [each["metric"]],
        )
        for rank, (group, each, series, onset) in enumerate(hit[:MAX_ALARMS], 1)
    ]  # fmt: skip
    graph = calls.graph(found.calls, [group.name for group in baselines.groups], found.hit) if found.hit else []
    headline = f"{entries[0].group}: {entries[0].reason}" if entries else "No suspect"
    note = LEFT_OUT.format(len(entries)) if found.hit[MAX_ALARMS:] else ""
    heading = f"{counted(len(found.hit), 'suspect')}, the likeliest first"
    shown = Listing(heading, entries, None, note, 3, group=group_noun(baselines.schema.by))
    header = Header(found.is_amiss, headline, [found.verdict()])
    return Page(header, shown, list(baselines.describe()), [Section("The calls", "", graph)]).report()
