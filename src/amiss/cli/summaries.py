"""Lay out summaries for the terminal."""

from typing import TYPE_CHECKING

from amiss.cli import terminal
from amiss.model.summary import Episode, Summary
from amiss.phrases import before_and_after, counted, duration, figure, listing, moment

if TYPE_CHECKING:
    from amiss.model.changes import Changes

MOST_INCIDENTS = 30
MOST_ITEMS = 10


def of_check(summary: Summary) -> list[str]:
    lines = [summary.verdict(), summary.against_chance()]
    episodes, most = summary.episodes, MOST_INCIDENTS if summary.schema.ordered else MOST_ITEMS
    if episodes:
        rows = [_cells(summary, episode) for episode in episodes[:most]]
        lines += ["", *terminal.columns([list(rows[0]), *(list(row.values()) for row in rows)])]
    if episodes[most:]:
        lines.append(f"These are the worst {most}. To get every {summary.schema.noun}, add -o FILE.")
    if unjudged := summary.not_judged():
        lines += ["", *unjudged]
    return lines


def of_changes(found: "Changes") -> list[str]:
    result, table = found.result, found.data.table
    where = (
        f"{counted(len(table), 'sample')} of {listing(c.name for c in found.schema.columns)} in {table.name}"
    )
    if not len(result):
        return [f"No change in {where}."]
    shown = result.loc[result["strength"].nlargest(MOST_INCIDENTS).index].sort_index()
    places = list(
        result.columns[: result.columns.get_loc("change")].drop(["time"] * bool(result["time"].isna().all()))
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
    more = [f"These are the strongest {len(shown)}. To get them all, add -o FILE."] * (
        len(shown) < len(result)
    )
    return [f"{counted(len(result), 'change')} in {where}.", "", *lines, *more]


def _cells(summary: Summary, episode: Episode) -> dict[str, str]:
    """One line of the table, under its headings."""
    schema, cells = summary.schema, {}
    if schema.ordered:
        cells["incident"] = (
            "alarm" if episode.number is None else str(episode.number) + " (goes on)" * (not episode.is_new)
        )
    else:
        cells["row"] = str(episode.first)
    if schema.by:
        cells[" / ".join(schema.by) + " " * (schema.by[0] in {*cells, "start", "length", "reason"})] = (
            episode.group
        )
    if schema.ordered:
        cells["start"] = f"row {episode.first}" if episode.start is None else moment(episode.start)
        length = counted(episode.rows, schema.noun)
        cells["length"] = f"{duration(episode.seconds)}, {length}" if episode.seconds > 0 else length
    else:
        cells["p-value"] = f"{episode.p_value:.2g}"
    if schema.kind == "text":
        return cells | {
            "count": f"{episode.rows:,}",
            "reason": episode.reason,
            "text": _shortened(episode.subject),
        }
    if schema.ids and not schema.ordered:
        cells["id"] = _shortened(episode.subject)
    return cells | {"reason": episode.reason + " (shifted)" * episode.shifted}


def _shortened(text: str, most: int = 90) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
