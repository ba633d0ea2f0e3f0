"""All in which one run of the engine may differ from another."""

from dataclasses import dataclass, field

import numpy as np

from amiss.alerting import budget as budgets
from amiss.alerting.paging import Paging
from amiss.errors import AmissError


@dataclass(frozen=True)
class CheckParams:
    """The settings of one run. A check, a scan, `push`, the monitor and a cluster's worker differ only in these."""

    rate: float = 0.01  # the share of normal items that may alarm
    frozen: bool = False  # whether a stream is judged by its baseline alone, and learns nothing as it goes
    budget: str = budgets.DEFAULT  # the false incidents that a group may have, such as "1/week"
    history: int = 100  # how many of a group's latest rows are known again when a later batch repeats them
    max_history: int = 0  # more, up to this, after a long batch: the next export may overlap all of it
    first_incident: int = 1  # the number that the run's first incident gets
    incident_step: int = 1  # between their numbers: workers that share an input each take their own
    paging: Paging = field(default_factory=Paging)  # which incidents are worth telling
    calls: tuple[tuple[str, str], ...] = ()  # who calls whom, for ranking the suspects of an outage
    with_ranges: bool = False  # a result also has each metric's expected range, for drawing
    with_changes: bool = False  # findings also have how far each metric is off, for a pool

    def __post_init__(self) -> None:
        if not isinstance(self.rate, int | float | np.floating) or not 0 < self.rate < 1:
            raise AmissError(f"the rate must lie between 0 and 1, not {self.rate!r}; 0.01 means 1% false alarms")
        budgets.per_second(self.budget)  # refuses a budget that cannot be read
        object.__setattr__(self, "rate", float(self.rate))
