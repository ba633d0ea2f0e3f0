"""Gather each group's tally as batches go by, and conclude whether the input has drifted."""

from dataclasses import dataclass

from amiss.drift.tally import Tally
from amiss.drift.testing import some_of
from amiss.engine.baselines import Baselines
from amiss.engine.driver import in_chunks_or_whole
from amiss.errors import AmissError
from amiss.io.source import Source
from amiss.schema.batch import Batch, title_of

MAX_GROUPS = 3  # in a reason


@dataclass(frozen=True)
class Drift:
    """Whether a batch as a whole differs from the normal data.

    Attributes:
        p_value: How often a normal batch of this size differs as surely.
        reason: What grew or shrank, and by how much.
        amiss: Whether the drift is both certain and large. Any two real batches differ a little.
    """

    p_value: float
    reason: str
    amiss: bool


class Drifts:
    def __init__(self, noun: str) -> None:
        self.noun, self.tallies = noun, dict[str, Tally]()

    def add(self, baselines: Baselines, batch: Batch) -> None:
        positions = batch.table.positions()
        for key, (name, rows) in batch.groups.items():
            if (model := baselines.by_key.get(key)) is not None and model.profile is not None:
                traits = baselines.schema.kind.traits(batch.items[rows := rows[some_of(len(rows))]])
                self._add(title_of(name), Tally.of(model.profile, traits, positions[rows]))

    def merge(self, other: "Drifts") -> None:
        for group, tally in other.tallies.items():
            self._add(group, tally)

    def concluded(self) -> Drift:
        found = {group: tally.comparison() for group, tally in self.tallies.items()}
        p_values = {group: min(1.0, len(found) * each.p_value()) for group, each in found.items()}
        plain = [group for group, each in found.items() if each.is_plain(len(found))]
        worst = sorted(plain or [group for group in found if p_values[group] <= 0.01], key=p_values.__getitem__)
        reasons = [
            f"{group and f'in {group}, '}{self.tallies[group].reason(self.noun)}" for group in worst[:MAX_GROUPS]
        ]
        reasons += [f"and in {len(worst) - MAX_GROUPS:,} more"] if worst[MAX_GROUPS:] else []
        reason = "; ".join(reasons) or "no share has moved beyond chance"
        return Drift(min(p_values.values(), default=1.0), reason, bool(plain))

    def _add(self, group: str, tally: Tally) -> None:
        self.tallies[group] = self.tallies[group].merged(tally) if group in self.tallies else tally


def drift_of(baselines: Baselines, source: Source) -> Drift:
    schema = baselines.schema
    if schema.ordered:
        raise AmissError("drift is for independent items; a stream's lasting changes are incidents, which check finds")
    if all(group.profile is None for group in baselines.groups):
        raise AmissError("this model is from an earlier release, and does not know its data's make-up; fit it again")

    def work(source: Source) -> Drift:
        drifts = Drifts(schema.noun)
        for table in source.chunks():
            drifts.add(baselines, schema.apply(table))
        if not drifts.tallies:
            raise AmissError(f"{source.name} has no {schema.noun} of a group with a baseline; check the input")
        return drifts.concluded()

    return in_chunks_or_whole(schema.expecting(source), work)
