"""The budget: how many false incidents a healthy group may give."""

import re

from amiss.errors import AmissError

DEFAULT = "1/month"
PERIODS = {"hour": 3600.0, "day": 86400.0, "week": 7 * 86400.0, "month": 30 * 86400.0, "year": 365 * 86400.0}


def per_second(budget: str) -> float:
    """Convert a budget, which is a count, a slash and a period, to incidents a second.

    >>> per_second("2/hour") * 3600
    2.0
    """
    match = re.fullmatch(r"\s*(\d+(?:\.\d*)?|\.\d+)\s*/\s*([a-z]+)\s*", str(budget).lower())
    if match is None or match[2] not in PERIODS or not float(match[1]):
        raise AmissError(
            f"the budget must be a count above 0, a slash, and hour, day, week, month or year, not {budget!r}; "
            "1/month means one false incident a month for each group"
        )
    return float(match[1]) / PERIODS[match[2]]
