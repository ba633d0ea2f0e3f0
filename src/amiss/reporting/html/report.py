"""Put a report together, and write it."""

import html
from collections.abc import Callable
from dataclasses import dataclass
from importlib import resources
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import jinja2
from markupsafe import Markup

from amiss._utils.formatting import before_and_after, counted, figure, moment, rarity
from amiss.engine import checker
from amiss.engine.result import Checked
from amiss.io.inputs import input_files
from amiss.io.options import FormOptions, Source
from amiss.model import Model, as_model
from amiss.reporting import evaluation
from amiss.reporting.episodes import Episode
from amiss.reporting.evaluation import Evaluated
from amiss.reporting.html import directions, graphs, scores, tables, timelines
from amiss.reporting.html.figures import Detail, Section
from amiss.reporting.html.findings import Findings, Group
from amiss.reporting.summary import Summary
from amiss.schema.batch import data_of
from amiss.signals.changepoints.search import Changes
from amiss.storage import atomic

MAX_LISTED, MAX_DETAILED = 200, 30

# For each kind: what shows one episode, and what shows the whole input.
PICTURES: dict[str, tuple[Callable[[Findings, Group, Episode], Detail], Callable[[Findings], list[Section]]]] = {
    "metrics": (tables.metrics_detail, tables.metrics_sections),
    "signal": (tables.signal_detail, tables.signal_sections),
    "text": (directions.text_detail, lambda _: []),
    "vectors": (tables.item_detail, directions.vector_sections),
    "graphs": (graphs.graph_detail, lambda _: []),
}


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(100).strip().lower().startswith(b"<!doctype html>") and b"<footer>amiss " in file.read()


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


def report(
    model: Model, data: Any, path: atomic.PathLike | None = None, rate: float = 0.01,
    *, frozen: bool = False, label: str | None = None, **form: Unpack[FormOptions],
) -> Report:  # fmt: skip
    """Check data, and make a page of what was found. With a `label`, the page also evaluates the model.

    The page shows parts of the data, and is written to `path` if one is given.
    """
    baselines, source = as_model(model).baselines, Source.of(data, form)
    if path is not None:
        atomic.check_destination(path, REPORT, input_files(source))
    if label is None:
        page = of_check(checker.check(baselines, data_of(source, baselines.schema), rate, frozen))
    else:
        page = of_evaluation(evaluation.evaluate(baselines, source, label, rate, frozen))
    if path is not None:
        page.save(path)
    return page


def of_check(checked: Checked, first: list[Section] | None = None) -> Report:
    schema = checked.baselines.schema
    findings = Findings(checked, summary := Summary(schema, checked.rate).add(checked))
    (detail, overview), episodes = PICTURES[schema.kind], summary.episodes
    entries = [
        _entry(summary, each, detail(findings, findings.groups[each.group], each) if at < MAX_DETAILED else Detail())
        for at, each in enumerate(episodes[:MAX_LISTED])
    ]
    return _page(
        is_amiss=bool(summary.grounds()),
        verdict=summary.verdict(),
        chance=summary.against_chance(),
        unjudged=summary.more_silences() + summary.not_judged(),
        bars={"found": summary.alarms, "by chance": summary.rate * summary.rows},
        first=first or [],
        heading="Incidents, worst first" if schema.ordered else "Alarms, strangest first",
        entries=entries,
        unlisted=len(episodes) - len(entries),
        opened=3 if schema.kind == "graphs" else int(len(entries) <= 5),
        sections=[*overview(findings), scores.histogram(findings)] if findings.groups else [],
        fitted=list(checked.baselines.describe()),
    )


def of_evaluation(found: Evaluated) -> Report:
    return of_check(found.checked, [scores.curves(found)])


def of_changes(found: Changes) -> Report:
    ranked = found.result.nlargest(MAX_LISTED, "strength").to_dict("records")
    entries = [
        Entry(
            each["change"],
            [*(str(each.get(name, "")) for name in found.schema.by), f"row {each['row']:,}"]
            + [moment(each["time"])] * (found.data.times is not None)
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


def _entry(summary: Summary, episode: Episode, detail: Detail) -> Entry:
    schema = summary.schema
    if schema.ordered:
        tag, where = (episode.title, [episode.beginning, episode.length(schema.noun), *["shifted"] * episode.shifted])
    else:
        tag, where = (
            f"row {episode.first}",
            [rarity(episode.p_value), *[counted(episode.rows, "time")] * (episode.rows > 1)],
        )
    subject = [episode.subject[:200]] * bool(episode.subject and not detail.marked)
    return Entry(
        tag if episode.number is None else f"incident {tag}",
        [episode.group] * bool(schema.by) + subject + where,
        episode.reason,
        detail,
    )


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
