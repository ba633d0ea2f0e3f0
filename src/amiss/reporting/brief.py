"""The verdict on an input, as a result's frame carries it."""

import json
from dataclasses import asdict, dataclass
from typing import Self

import pandas as pd

from amiss.errors import AmissError
from amiss.reporting.summary import Summary


@dataclass(frozen=True)
class Brief:
    """What the command says first of a check or a scan. It prints as that.

    Attributes:
        amiss: Whether the input as a whole is amiss. `--fail-if-amiss` exits by it.
        verdict: The sentence that says so, and why.
        alarms: How many items alarm,
        rows: and how many were judged.
        lines: The verdict, and the lines that follow it.
    """

    amiss: bool
    verdict: str
    alarms: int
    rows: int
    lines: list[str]

    @classmethod
    def of(cls, summary: Summary) -> Self:
        lines = summary.lines()
        return cls(summary.amiss, lines[0], summary.alarms, summary.rows, lines)

    def as_json(self) -> str:
        return json.dumps(asdict(self))

    def __repr__(self) -> str:
        return "\n".join(self.lines)


def summary(result: pd.DataFrame) -> Brief:
    """Give the verdict on a whole input: chance alone gives some alarms, so their number does not tell it.

    Args:
        result: What `check` or `scan` gave, with all its rows.

    Returns:
        The verdict that the command prints. Its `amiss` is true if the input as a whole is.

    Examples:
        >>> import amiss, numpy as np
        >>> model = amiss.fit({"rate": np.random.default_rng(0).normal(6, 1, 500)})
        >>> found = amiss.summary(model.check({"rate": [6, -999, 5, -999, -999]}))
        >>> found.amiss, found.lines[2]
        (True, 'rate is -999 in 3 rows')
    """
    origin = result.attrs.get("amiss", {}) if isinstance(result, pd.DataFrame) else {}
    if "brief" not in origin:
        raise AmissError("that is no result, or has lost its verdict in a file; give the frame that check or scan gave")
    if origin["length"] != len(result):
        raise AmissError("a verdict is on a whole input; give all the rows of its result, or check these rows alone")
    return Brief(**json.loads(origin["brief"]))
