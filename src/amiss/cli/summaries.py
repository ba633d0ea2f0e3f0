"""Lay out summaries for the terminal."""

from amiss.cli import terminal
from amiss.model.summary import Episode, Summary
from amiss.phrases import counted, duration, moment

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
