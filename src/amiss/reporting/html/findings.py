"""A check's findings, arranged for drawing."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from amiss._utils.arrays import Ints
from amiss.base import Detector
from amiss.engine.result import Checked
from amiss.reporting.episodes import Episode
from amiss.reporting.summary import Summary
from amiss.schema.schema import title_of


class Group(NamedTuple):
    title: str  # empty without `by`
    rows: Ints
    detector: Any
    episodes: list[Episode]  # worst first


@dataclass(frozen=True)
class Findings:
    checked: Checked
    summary: Summary

    @cached_property
    def groups(self) -> dict[str, Group]:
        """Those with a baseline, worst first."""
        detectors, episodes = self.checked.baselines.detectors, defaultdict(list)
        for episode in self.summary.episodes:
            episodes[episode.group].append(episode)
        known = {
            title_of(name): (rows, detectors[key])
            for key, (name, rows) in self.checked.data.groups.items()
            if key in detectors
        }
        return {title: Group(title, *known[title], episodes[title]) for title in dict.fromkeys([*episodes, *known])}

    def alarms(self, group: Group, most: int) -> Ints:
        """A group's strongest alarms, and others from all through it."""
        sheet = self.checked.sheet
        rows = group.rows[sheet.p_values[group.rows] <= self.checked.rate]
        strongest = rows[np.argsort(-sheet.scores[rows], kind="stable")[: most // 2]]
        return rows if len(rows) <= most else np.union1d(strongest, rows[:: 1 + 2 * len(rows) // most])

    def parts(self, detector: Detector[Any], rows: Ints, which: Ints | None = None) -> pd.DataFrame:
        """The blame against the baseline for some of a run of rows, each item's largest share first."""
        reading = detector.score(self.checked.data.items[rows], detector.start())
        parts = reading.explain(np.arange(len(rows)) if which is None else which, None).parts
        return pd.DataFrame(parts._asdict()).sort_values(["item", "share"], ascending=[True, False])
