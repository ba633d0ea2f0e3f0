"""A check's findings, arranged for drawing."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from amiss._utils.arrays import Ints
from amiss.base import Detector
from amiss.engine.result import Result
from amiss.reporting.excerpt import Excerpt
from amiss.reporting.summary import Summary
from amiss.schema.batch import Key, title_of
from amiss.streaming.tracker import Incident


class Group(NamedTuple):
    title: str  # empty without `by`
    rows: Ints
    detector: Any
    episodes: list[Incident]  # worst first


@dataclass(frozen=True)
class Findings:
    excerpt: Excerpt

    @property
    def result(self) -> Result:
        return self.excerpt.result

    @property
    def summary(self) -> Summary:
        return self.excerpt.summary

    @cached_property
    def positions(self) -> Ints:
        """In the input, of the excerpt's rows."""
        return self.result.batch.table.positions()

    def row_of(self, position: int) -> int:
        return int(np.searchsorted(self.positions, position).clip(max=len(self.positions) - 1))

    def edges(self, episode: Incident) -> Ints:
        """Its first row and its last."""
        return np.array([self.row_of(episode.first), self.row_of(episode.last)])

    @cached_property
    def groups(self) -> dict[Key, Group]:
        """Those with a baseline, worst first."""
        models, present, episodes = self.result.baselines.by_key, self.result.batch.groups, defaultdict(list)
        for episode in self.summary.episodes:
            episodes[self.result.baselines.schema.key_of(episode.group)].append(episode)
        return {
            key: Group(title_of(present[key].name), present[key].rows, models[key].detector, episodes[key])
            for key in dict.fromkeys([*episodes, *present])
            if key in models
        }

    def alarms(self, group: Group, most: int) -> Ints:
        """A group's strongest alarms, and others from all through it."""
        verdicts = self.result.verdicts
        rows = group.rows[verdicts.p_values[group.rows] <= self.result.params.rate]
        strongest = rows[np.argsort(-verdicts.scores[rows], kind="stable")[: most // 2]]
        return rows if len(rows) <= most else np.union1d(strongest, rows[:: 1 + 2 * len(rows) // most])

    def parts(self, detector: Detector[Any], rows: Ints, which: Ints | None = None) -> pd.DataFrame:
        """The blame against the baseline for some of a run of rows, each item's largest share first."""
        reading = detector.score(self.result.batch.items[rows], detector.start())
        parts = reading.explain(np.arange(len(rows)) if which is None else which, None).parts
        return pd.DataFrame(parts._asdict()).sort_values(["item", "share"], ascending=[True, False])
