"""Count a batch's answers chunk by chunk, and say in words which share has moved."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from amiss._utils.arrays import Floats, Ints
from amiss._utils.formatting import figure, percent
from amiss.drift.profile import OVER, UNDER, Placed, Profile, Questions, Space
from amiss.drift.testing import LARGE, Comparison, nearest
from amiss.drift.traits import Points, Traits

MAX_NAMED_P = 0.01  # a reason names only the shares that have moved with a p-value this low
MAX_NAMED = 3
MIN_COPIES = 10  # of one item, for a reason to say that its cluster is nearly all the same
# What is told first, if several shares have moved.
COLUMN, CLUSTER, AXIS = range(3)


class Subject(NamedTuple):
    """What one question is about."""

    rank: int  # `COLUMN`, `CLUSTER` or `AXIS`
    topic: str  # only one question of a topic is told for each direction
    phrase: str  # follows the items' noun; empty if no item of the batch shows what it is


@dataclass
class Tally:
    """How many of one group's items, out of `total`, answer yes to each of its profile's questions."""

    profile: Profile
    counts: Floats
    total: int
    subjects: list[Subject]

    @classmethod
    def of(cls, profile: Profile, traits: Traits, positions: Ints) -> Self:
        """`positions` are the items' own in the input."""
        questions = profile.questions
        placed = [space.placed(points.matrix) for space, points in zip(questions.spaces, traits.spaces, strict=True)]
        subjects = _of_columns(questions, traits)
        for at, each in enumerate(zip(questions.spaces, traits.spaces, placed, strict=True)):
            subjects += _of_space(str(at), *each, positions)
        return cls(profile, questions.counts(traits, slice(None), placed), len(positions), subjects)

    def merged(self, other: "Tally") -> "Tally":
        """Each example comes from the part in which its question had the larger share."""
        is_own = self.counts / self.total >= other.counts / other.total
        subjects = [both[not own] for own, *both in zip(is_own.tolist(), self.subjects, other.subjects, strict=True)]
        return Tally(self.profile, self.counts + other.counts, self.total + other.total, subjects)

    def comparison(self) -> Comparison:
        return nearest(self.profile, self.counts, self.total)[1]

    def reason(self, noun: str) -> str:
        """What grew most, and what shrank, of the shares that have surely moved."""
        found, told = self.comparison(), dict[tuple[str, bool], str]()
        sizes, grew = found.sizes, found.after > found.before
        sure = [at for at in np.flatnonzero(found.deviates > 2).tolist() if found.p_value(at) <= MAX_NAMED_P]
        sure = [at for at in sure if sizes[at] >= LARGE] or sure
        rank = min((self.subjects[at].rank for at in sure if sizes[at] >= sizes[sure].max() / 2), default=0)
        for at in sorted(sure, key=lambda at: (not grew[at], -sizes[at])):
            own, topic, phrase = self.subjects[at]
            phrase = phrase if phrase and (grew[at] or own != AXIS) else "with one feature in common"
            shares = f"{'rose' if grew[at] else 'fell'} from {percent(found.before[at])} to {percent(found.after[at])}"
            if own == rank and (own == CLUSTER or not any(topic == other for other, _ in told)):
                told.setdefault((topic, bool(grew[at])), f"{noun}s {phrase} {shares}")
        return "; ".join(list(told.values())[:MAX_NAMED])


def _of_columns(questions: Questions, traits: Traits) -> list[Subject]:
    subjects = [
        Subject(COLUMN, name, f"with {name} {side} {figure(cut)}{f' {unit}' if unit else ''}")
        for side, cuts in zip(["under"] * len(UNDER) + ["over"] * len(OVER), questions.cuts.tolist(), strict=True)
        for (name, unit), cut in zip(((each.name, each.unit) for each in traits.numeric), cuts, strict=True)
    ]
    subjects += [Subject(COLUMN, each.name, f"with {each.name} missing") for each in traits.numeric]
    for j, code in questions.levels.tolist():
        name, levels = traits.categories[j].name, traits.categories[j].levels or ()
        if code >= 0:
            subjects.append(Subject(COLUMN, name, f"with {name} {levels[code] or 'missing'}"))
            continue
        others = traits.codes[~np.isin(traits.codes[:, j], questions.levels[questions.levels[:, 0] == j, 1]), j]
        such = f", such as {levels[np.bincount(others).argmax()] or 'none'}," if len(others) else ""
        subjects.append(Subject(COLUMN, name, f"with a rare or new {name}{such}"))
    return subjects


def _of_space(topic: str, space: Space, points: Points, placed: Placed, positions: Ints) -> list[Subject]:
    def shown(row: int) -> str:
        return f"row {positions[row]}" if points.example is None else points.example(row)

    subjects = []
    for at, rows in enumerate(map(np.flatnonzero, space.members(placed).T)):
        is_far, phrase = at == len(space.centres), ""
        if len(rows):
            typical = rows[np.argsort(placed.nearness[rows], kind="stable")[len(rows) // 2]]
            alike = rows[np.abs(placed.nearness[rows] - placed.nearness[typical]) < 1e-5]
            copies = np.count_nonzero((points.matrix[alike] == points.matrix[typical]).all(axis=1))
            is_repeated = copies >= max(MIN_COPIES, 0.9 * len(rows))
            phrase = f"{'unlike any usual ones, such as' if is_far else 'like'} {shown(int(typical))}"
            phrase += ", now nearly all the same," if is_repeated else "," if is_far else ""
        subjects.append(Subject(CLUSTER, topic, phrase))
    axes = range(len(space.median))
    return subjects + [Subject(AXIS, topic, points.axes.get(axis, "")) for axis in axes]
