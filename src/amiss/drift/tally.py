"""Count a batch's answers chunk by chunk, with the examples that will put them in words."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from amiss.core.arrays import Floats, Ints
from amiss.drift.profile import Profile, Questions
from amiss.drift.spaces import Placed, Space
from amiss.drift.traits import Points, Traits
from amiss.items.rows import Column

MIN_COPIES = 10  # of one item, for a reason to say that its cluster is nearly all the same


@dataclass(frozen=True)
class Tally:
    """The counts of `total` items of one group, by its profile's questions."""

    profile: Profile
    counts: Floats
    total: int
    modes: Floats  # of the histograms
    gaps: Floats  # of each column, counted apart from the questions
    phrases: list[str]  # for each question after the ranges. It follows the items' noun, and may be empty.
    columns: Sequence[Column]  # the numbers, and then the categories
    spaces: Sequence[str | None]  # each one's column; "" if it is of whole items, and None if of a row's numbers

    @classmethod
    def of(cls, profile: Profile, traits: Traits, positions: Ints) -> Self:
        """`positions` are the items' own in the input."""
        questions, columns = profile.questions, [*traits.numeric, *traits.categories]
        counts, modes, placed = questions.counted(traits)
        phrases = _of_levels(questions, traits)
        for j, k in questions.pairs.pairs.tolist():
            phrases.append(f"in which {columns[j].name} and {columns[k].name} go together as usual")
        for each in zip(questions.spaces, traits.spaces, placed, strict=True):
            phrases += _of_space(*each, positions)
        empty = [
            levels.index("") if "" in levels else -1 for levels in (each.levels or () for each in traits.categories)
        ]
        gaps = np.r_[questions.histograms_in(counts)[:, -1], (traits.codes == empty).sum(axis=0)]
        spaces = [None if points.needs_scaling else points.column for points in traits.spaces]
        return cls(profile, counts, len(positions), modes, gaps, phrases, columns, spaces)

    def merged(self, other: "Tally") -> "Tally":
        """Each example comes from the part in which its question had the larger share."""
        questions = self.profile.questions
        lead = self.counts / self.total - other.counts / other.total
        modes = np.where(questions.histograms_in(lead) >= 0, self.modes, other.modes)
        both = zip(questions.others_in(lead).tolist(), self.phrases, other.phrases, strict=True)
        phrases = [own if ahead >= 0 else theirs for ahead, own, theirs in both]
        counts, total, gaps = self.counts + other.counts, self.total + other.total, self.gaps + other.gaps
        return replace(self, counts=counts, total=total, gaps=gaps, modes=modes, phrases=phrases)


def _of_levels(questions: Questions, traits: Traits) -> list[str]:
    phrases = []
    for j, code in questions.levels.tolist():
        name, levels = traits.categories[j].name, traits.categories[j].levels or ()
        if code >= 0:
            phrases.append(f"with {name} {levels[code] or 'missing'}")
            continue
        others = np.bincount(traits.codes[:, j], minlength=len(levels))
        others[questions.levels[questions.levels[:, 0] == j, 1][:-1]] = 0
        if others.any() and not levels[others.argmax()]:
            phrases.append(f"with {name} missing, rare or new")
        else:
            such = f", such as {levels[others.argmax()]}," if others.any() else ""
            phrases.append(f"with a rare or new {name}{such}")
    return phrases


def _of_space(space: Space, points: Points, placed: Placed, positions: Ints) -> list[str]:
    def shown(row: int) -> str:
        return f"row {positions[row]}" if points.example is None else points.example(row)

    phrases = []
    for at, rows in enumerate(map(np.flatnonzero, space.members(placed).T)):
        is_far, phrase = at == len(space.centres), ""
        if len(rows):
            typical = rows[np.argsort(placed.nearness[rows], kind="stable")[len(rows) // 2]]
            alike = rows[np.abs(placed.nearness[rows] - placed.nearness[typical]) < 1e-5]
            copies = np.count_nonzero((points.matrix[alike] == points.matrix[typical]).all(axis=1))
            is_repeated = copies >= max(MIN_COPIES, 0.9 * len(rows))
            phrase = f"{'unlike any usual ones, such as' if is_far else 'like'} {shown(int(typical))}"
            phrase += ", now nearly all the same," if is_repeated else "," if is_far else ""
        phrases.append(phrase)
    return phrases + [points.axes.get(axis, "") for axis in range(len(space.median))]
