"""Gather each group's tally as batches go by, and conclude whether the input has drifted."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from amiss.core.formatting import counted, listing
from amiss.drift.changes import MAX_NAMED_P, NO_CHANGE, Changes, ColumnChange
from amiss.drift.tally import Tally
from amiss.drift.testing import some_of
from amiss.engine.baselines import Baselines
from amiss.engine.driver import in_chunks_or_whole
from amiss.errors import AmissError, log
from amiss.io.source import Source
from amiss.schema.batch import Batch, Key, title_of
from amiss.schema.schema import Schema

MAX_GROUPS = 3  # in a reason
LARGE_NEW_SHARE = 0.04  # from none, that is a size of 0.4


class RankedChange(NamedTuple):
    group: Key
    topic: int  # by which the group's `Changes` knows the column
    change: ColumnChange


@dataclass(frozen=True)
class Drift:
    """Whether a batch as a whole differs from the normal data.

    Attributes:
        p_value: How often a normal batch of this size differs as surely.
        reason: What grew or shrank, and by how much.
        amiss: Whether the drift is both certain and large. Any two real batches differ a little.
        columns: The same for each column, as a frame.
    """

    p_value: float
    reason: str
    amiss: bool
    schema: Schema = field(compare=False)
    groups: dict[Key, Changes] = field(compare=False)
    source: str = field(default="", compare=False)

    @cached_property
    def columns(self) -> pd.DataFrame:
        """A row for each column of each group, the most changed first.

        It has `column`, `amiss`, `p_value`, `size` (Cohen's h, large from 0.4), `reason`, and the shares of gaps
        `gaps_before` and `gaps_after`.
        """
        by = [f"input_{name}" if name in ColumnChange._fields else name for name in self.schema.by]
        rows = [(*group, *change) for group, _, change in self.ranked]
        return pd.DataFrame(rows, columns=[*by, *ColumnChange._fields])

    @cached_property
    def ranked(self) -> list[RankedChange]:
        """Those rows, each with its group and its topic."""
        rows = [
            RankedChange(group, topic, change)
            for group, changes in self.groups.items()
            for topic, change in changes.columns().items()
        ]
        return sorted(rows, key=lambda row: (not row.change.amiss, row.change.reason == NO_CHANGE, -row.change.size))

    def verdict(self) -> str:
        if self.amiss:
            return f"Something has drifted in {self.source}: {self.reason}."
        if self.reason == NO_CHANGE:
            return f"Nothing has drifted in {self.source}: {self.reason}."
        return f"Nothing has drifted far in {self.source}. A small change is sure: {self.reason}."

    def __repr__(self) -> str:
        return self.verdict()


class Drifts:
    """Gathers a tally of each group that has a profile."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.tallies: dict[Key, Tally] = {}

    def add(self, baselines: Baselines, batch: Batch) -> None:
        positions = batch.table.positions()
        for key, (_, rows) in batch.groups.items():
            model = baselines.by_key.get(key)
            if model is not None and model.profile is not None:
                sampled = rows[some_of(len(rows))]
                traits = baselines.schema.kind.traits(batch.items[sampled])
                self._add(model.name, Tally.of(model.profile, traits, positions[sampled]))

    def merge(self, other: "Drifts") -> None:
        for group, tally in other.tallies.items():
            self._add(group, tally)

    def concluded(self, source: str) -> Drift:
        """Test the tallies. The reason names the groups that have drifted, or else those with a small, sure change."""
        changes = {group: Changes(tally, self.schema.noun, len(self.tallies)) for group, tally in self.tallies.items()}
        drifted = [group for group in changes if changes[group].amiss]
        named = drifted or [group for group in changes if changes[group].p_value <= MAX_NAMED_P]
        named.sort(key=lambda group: changes[group].p_value)
        reasons = []
        for group in named[:MAX_GROUPS]:
            where = f"in {title_of(group)}, " if group else ""
            reasons.append(where + changes[group].reason())
        if len(named) > MAX_GROUPS:
            reasons.append(f"and in {len(named) - MAX_GROUPS:,} more")
        p_value = min((changes[group].p_value for group in changes), default=1.0)
        return Drift(p_value, "; ".join(reasons) or NO_CHANGE, bool(drifted), self.schema, changes, source)

    def _add(self, group: Key, tally: Tally) -> None:
        if group in self.tallies:
            tally = self.tallies[group].merged(tally)
        self.tallies[group] = tally


def drift_of(baselines: Baselines, source: Source) -> Drift:
    """Compare a source's make-up with that of the model's training."""
    schema = baselines.schema
    if schema.ordered:
        raise AmissError("drift is for independent items; a stream's lasting changes are incidents, which check finds")
    if all(group.profile is None for group in baselines.groups):
        raise AmissError("this model is from an earlier release, and does not know its data's make-up; fit it again")

    def work(source: Source) -> Drift:
        drifts = Drifts(schema)
        strangers = Counter[str]()  # the rows of each group that has no baseline
        total = 0
        for batch in map(schema.apply, source.chunks()):
            drifts.add(baselines, batch)
            total += len(batch.table)
            for key, (name, rows) in batch.groups.items():
                if key not in baselines.by_key:
                    strangers[title_of(name)] += len(rows)
        if not drifts.tallies:
            raise AmissError(f"{source.name} has no {schema.noun} of a group with a baseline; check the input")
        return _with_strangers(drifts.concluded(source.name), strangers, total)

    return in_chunks_or_whole(schema.expecting(source), work)


def _with_strangers(drift: Drift, strangers: Counter[str], total: int) -> Drift:
    """Groups without a baseline cannot be compared. A large share of them is itself a drift."""
    if not strangers:
        return drift
    rows = counted(strangers.total(), drift.schema.noun)
    phrase = f"no baseline for {rows} of {listing(strangers, MAX_GROUPS)}"
    if strangers.total() < LARGE_NEW_SHARE * total:
        log.warning(f"Not compared: there is {phrase}.")
        return drift
    reason = f"{drift.reason}; {phrase}" if drift.amiss else phrase
    return replace(drift, p_value=0.0, reason=reason, amiss=True)
