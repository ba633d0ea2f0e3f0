"""Show an independent row: its columns most to blame, beside what was expected."""

import numpy as np

from amiss._utils.formatting import figure, percent
from amiss.alerting.tracker import Incident
from amiss.reporting.charts.figures import Detail
from amiss.reporting.charts.findings import Findings

MAX_PARTS = 5


def item_detail(findings: Findings, episode: Incident) -> Detail:
    def shown(value: object, beside: object) -> str:
        if isinstance(value, float):
            return figure(value, beside if isinstance(beside, float) else np.nan)
        return "" if value is None else str(value)

    _, names, values, expected, shares = findings.explanation(episode).parts
    rows = [
        (str(names[at]), shown(values[at], expected[at]), shown(expected[at], values[at]), percent(shares[at].round(3)))
        for at in np.argsort(-shares, kind="stable")[:MAX_PARTS]
    ]
    return Detail(parts=[("column", "observed", "expected", "share of the blame"), *rows])
