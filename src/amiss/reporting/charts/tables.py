"""Show an independent row: its columns most to blame, beside what was expected."""

from collections.abc import Callable

import numpy as np

from amiss.alerting.tracker import Incident
from amiss.core.formatting import percent
from amiss.engine.result import UNJUDGED_SCORE
from amiss.items.rows import Column
from amiss.reporting.charts.figures import Detail
from amiss.reporting.charts.findings import Findings

MAX_PARTS = 5
BLAMED = 0.1  # the share of the blame from which a filter finds a row by that column


def blamed_columns(findings: Findings, episode: Incident) -> list[str]:
    if episode.peak.size == UNJUDGED_SCORE:
        return episode.named
    parts = findings.explanation(episode).parts
    blamed = [str(name) for name, share in zip(parts.part, parts.share, strict=True) if share >= BLAMED]
    return list(filter(None, dict.fromkeys([*episode.named, *blamed])))


def item_detail(findings: Findings, episode: Incident) -> Detail:
    if episode.peak.size == UNJUDGED_SCORE:  # its reason quotes an unreadable cell
        return Detail()
    columns = {column.name: column for column in findings.summary.schema.columns}

    def shown(write: Callable[[float, float], str], value: object, beside: object) -> str:
        if isinstance(value, float):
            return write(value, beside if isinstance(beside, float) else np.nan)
        return "" if value is None else str(value)

    _, names, values, expected, shares = findings.explanation(episode).parts
    rows = []
    for at in np.argsort(-shares, kind="stable")[:MAX_PARTS]:
        column = columns.get(name := str(names[at]), Column(name))
        observed = shown(column.as_written, values[at], expected[at])
        rows.append((name, observed, shown(column.format, expected[at], values[at]), percent(shares[at].round(3))))
    return Detail(parts=[("column", "observed", "expected", "share of the blame"), *rows])
