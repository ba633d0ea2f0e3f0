"""Put a report together, and write it."""

import html
from dataclasses import dataclass
from importlib import resources
from importlib.metadata import version
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

from amiss._utils.formatting import before_and_after, counted, figure, moment, rarity
from amiss.engine.baselines import Baselines
from amiss.reporting.excerpt import MAX_DETAILED, MAX_LISTED
from amiss.reporting.html import causes, scores, timelines
from amiss.reporting.html.figures import Chart, Detail, Section, line, upright
from amiss.reporting.html.findings import Findings
from amiss.reporting.outcome import Outcome
from amiss.reporting.summary import Summary
from amiss.reporting.suspects import Suspects
from amiss.schema.batch import title_of
from amiss.signals.changepoints.search import Changes
from amiss.storage import atomic
from amiss.streaming.tracker import Incident


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(100).strip().lower().startswith(b"<!doctype html>") and b"<footer>amiss " in file.read()


HEADINGS = {
    (True, False): "Incidents, worst first",
    (False, True): "Alarms, strangest first",
    (True, True): "Incidents, and then new or odd templates",
}
REPORT = atomic.FileType("report", _is_report)


class Entry(NamedTuple):
    """One line of the ranked list."""

    tag: str
    where: list[str]
    reason: str
    detail: Detail


@dataclass(frozen=True)
class Report:
    """A self-contained page. A notebook shows it in place."""

    html: str

    def save(self, path: atomic.PathLike) -> None:
        with atomic.replacing(path, REPORT) as handle:
            handle.write(self.html.encode(errors="replace"))

    def _repr_html_(self) -> str:
        style = "width:100%;height:800px;border:0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'

    def __repr__(self) -> str:
        return f"<amiss report of {len(self.html) / 1e6:.1f} MB>"


def of_check(outcome: Outcome) -> Report:
    """The page of a check, a scan or an evaluation that was gathered for a report."""
    assert outcome.excerpt is not None
    findings, summary, schema = Findings(outcome.excerpt), outcome.summary, outcome.summary.schema
    detail, episodes = resolve_name(schema.kind.detail), summary.episodes
    entries = [
        _entry(
            summary,
            each,
            detail(findings, findings.groups[findings.result.baselines.schema.key_of(each.group)], each)
            if at < MAX_DETAILED
            else Detail(),
        )
        for at, each in enumerate(episodes[:MAX_LISTED])
    ]
    overview = resolve_name(schema.kind.overview)(findings) if schema.kind.overview and findings.groups else []
    names = [group.name for group in findings.result.baselines.groups]
    is_log = schema.kind.content == "log"  # whose known events all score 0
    return _page(
        is_amiss=bool(summary.grounds()),
        verdict=summary.verdict(),
        chance=summary.against_chance(),
        unjudged=summary.more_silences() + summary.not_judged(),
        bars=None if is_log else {"found": summary.alarms, "by chance": summary.rate * summary.rows},
        first=[scores.curves(outcome.evaluator)] if outcome.evaluator else causes.sections(summary, names),
        heading=HEADINGS[schema.ordered, schema.tells_items],
        entries=entries,
        unlisted=len(episodes) - len(entries),
        opened=3 if schema.kind.content == "graphs" else int(len(entries) <= 5),
        sections=[*overview, scores.histogram(findings)] if findings.groups and not is_log else overview,
        fitted=list(findings.result.baselines.describe()),
    )


def of_changes(found: Changes) -> Report:
    ranked = found.result.nlargest(MAX_LISTED, "strength").to_dict("records")
    entries = [
        Entry(
            each["change"],
            [*(str(each.get(name, "")) for name in found.schema.by), f"row {each['row']:,}"]
            + ([] if found.data.times is None else [moment(each["time"])])
            + [f"strength {figure(each['strength'], digits=2)}"],
            f"{each['channel']}: {before_and_after(each['change'], each['before'], each['after'])}",
            Detail(),
        )
        for each in ranked
    ]
    return _page(
        is_amiss=bool(entries), verdict=found.verdict(), first=[timelines.of_changes(found)],
        heading="Changes, strongest first", entries=entries, unlisted=len(found.result) - len(entries), opened=0,
        sections=[], fitted=[f"method: {found.method}", *found.schema.describe()],
    )  # fmt: skip


def of_suspects(found: Suspects, baselines: Baselines) -> Report:
    times, start = list(map(_on_axis, found.shown_times)), _on_axis(found.start)
    ranked = zip(found.groups, found.frame.to_dict("records"), found.series, strict=True)
    entries = [
        Entry(
            f"suspect {rank}",
            [title_of(group), f"moved at {moment(each['onset'])}", f"score {figure(each['score'], digits=2)}"],
            each["reason"],
            Detail([Chart(each["metric"], [line(times, series, "observed")], {"shapes": [upright(start)]}, 170)]),
        )
        for rank, (group, each, series) in enumerate([each for each in ranked if each[1]["suspect"]][:MAX_DETAILED], 1)
    ]
    graph = causes.graph(found.calls, [group.name for group in baselines.groups], found.hit) if found.hit else []
    return _page(
        is_amiss=bool(entries), verdict=found.verdict(), first=[Section("The calls", "", graph)] if graph else [],
        heading="Suspects, likeliest first", entries=entries, unlisted=len(found.hit) - len(entries), opened=3,
        sections=[], fitted=list(baselines.describe()),
    )  # fmt: skip


def _on_axis(time: Any) -> Any:
    return time if isinstance(time, float) else time.tz_localize(None).isoformat()


def _entry(summary: Summary, episode: Incident, detail: Detail) -> Entry:
    if episode.number:
        tag = f"incident {summary.title(episode)}"
        where = [summary.beginning(episode), summary.length(episode), "shifted" if episode.shifted else ""]
    else:
        tag, where = (
            f"row {episode.first}",
            [rarity(episode.p_value), counted(episode.rows, "time") if episode.rows > 1 else ""],
        )
        where += [f"first at {summary.beginning(episode)}"] if summary.schema.ordered else []
        where += [episode.reason] if summary.schema.kind.content == "log" else []  # its marked text is not all of that
    subject = "" if detail.marked else summary.subject(episode)[:200]
    return Entry(tag, list(filter(None, [title_of(episode.group), subject, *where])), episode.reason, detail)


def _page(**content: Any) -> Report:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("amiss.reporting.html", "page"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    plotly = (resources.files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8")
    return Report(
        pages.get_template("page.html").render(
            plotly=Markup(plotly), version=version("amiss"), figure=figure, **content
        )
    )
