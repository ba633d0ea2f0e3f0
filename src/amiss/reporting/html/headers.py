"""The top of a page: the trouble by its name, and the figures that say how sure that is."""

from amiss.alerting.outages import is_of_all
from amiss.alerting.tracker import Incident
from amiss.core.formatting import counted, figure, percent, rarity
from amiss.reporting.charts.findings import Findings
from amiss.reporting.evaluation import Evaluation
from amiss.reporting.html.page import Comparison, Header
from amiss.schema.batch import title_of

SHIFTED = "Shifted means that the values stayed away from normal for a long time."
LONGEST = 140  # characters of a headline


def of_check(findings: Findings) -> Header:
    summary, is_amiss = findings.summary, findings.summary.amiss
    headline, lead = _trouble(findings) if is_amiss else ("Nothing is amiss" if summary.rows else "Nothing new", "")
    count = len(summary.incidents)
    headline = _shortened(headline) + (f" (1 of {count:,} incidents)" if count > 1 else "")
    lines = [f"{lead} {summary.verdict(with_outage=False)}".strip()]
    more = [*summary.of_columns(), *summary.highest(findings.excerpt.listed)]
    if summary.schema.ordered:  # only its incidents count
        return Header(is_amiss, headline, [*lines, *more])
    by_chance = Comparison("alarms", summary.alarms, "by chance alone", summary.rate * summary.rows)
    comparisons = [by_chance] if summary.schema.kind.alarms_by_chance else []
    return Header(is_amiss, headline, [*lines, summary.against_chance(), *more], comparisons)


def of_evaluation(found: Evaluation, noun: str, source: str) -> Header:
    """False incidents and false alarms beside those that were asked for."""
    said, comparisons = [], []
    if found.is_stream:
        allowed = figure(found.allowed_incidents, digits=2)
        said.append(f"{counted(found.false_incidents, 'false incident')}, where the budget allows about {allowed}")
        comparisons.append(
            Comparison("false incidents", found.false_incidents, f"budget of {found.budget}", found.allowed_incidents)
        )
    if found.normal:
        said.append(f"{percent(found.false_alarms)} false alarms, where {percent(found.rate)} was asked")
        comparisons.append(Comparison("false alarms", 100 * found.false_alarms, "rate asked", 100 * found.rate, "%"))
    if found.episodes:
        faults = counted(found.episodes, "labelled fault")
        caught = f"An incident caught {found.episodes_told:,} of the {faults} in {source}."
    elif found.abnormal:
        caught = f"Of the {counted(found.abnormal, f'abnormal {noun}')} in {source}, {percent(found.caught)} alarm."
    else:
        caught = f"No {noun} of {source} is labelled abnormal."
    has_caught_none = not found.episodes_told if found.episodes else found.caught == 0
    if has_caught_none:
        return Header(True, caught, [f"{'; '.join(said)}."] if said else [], comparisons)
    return Header(not found.keeps_its_promises(), "; ".join(said) or caught, [caught] if said else [], comparisons)


def _trouble(findings: Findings) -> tuple[str, str]:
    """The headline, and a sentence on it."""
    summary, listed = findings.summary, findings.excerpt.listed
    if outage := summary.leading_outage:
        first = outage.suspects[0]
        start = findings.clock.tell(outage.incidents[0].start)
        lead = f"Look there first: {summary.extent(outage)} were hit, the first at {start}."
        return _named(first, first.lead.phrase), f"From {findings.clock.tell(first.lead_start)}. {lead}"
    if listed and (worst := listed[0]).number:
        return _named(worst, summary.presenter.headline(findings, worst)), _when(findings, worst)
    if summary.silences:
        return summary.silences[0].describe(), ""
    if of_columns := summary.column_grounds():
        return of_columns[0], ""
    if summary.drift.amiss and not (listed and summary.is_beyond_chance(listed[0])):
        return f"The batch has drifted: {summary.drift.reason}", ""
    if listed and (summary.grounds()[1:] or not summary.not_judged()):
        worst = listed[0]
        lead = f"That is the strangest {summary.schema.noun}: {rarity(worst.p_value)} normal ones are so odd."
        return _named(worst, summary.presenter.headline(findings, worst)), lead
    return summary.not_judged()[0], ""


def _when(findings: Findings, incident: Incident) -> str:
    """A sentence on an incident's time, and on that of the part in the headline."""
    start = beginning(findings, incident)
    length = findings.summary.length(incident)
    if incident.lead_start > incident.start:
        return f"From {findings.clock.tell(incident.lead_start)}, in an incident that began at {start}."
    return f"From {start}, for {length}." if length else f"At {start}."


def beginning(findings: Findings, episode: Incident) -> str:
    return f"row {episode.first}" if findings.result.batch.times is None else findings.clock.tell(episode.start)


def _named(episode: Incident, phrase: str) -> str:
    return f"{title_of(episode.group)}: {phrase}" if episode.group and not is_of_all(episode.group) else phrase


def _shortened(text: str) -> str:
    return text if len(text) <= LONGEST or " " not in text[LONGEST:] else text[: text.index(" ", LONGEST)] + " …"
