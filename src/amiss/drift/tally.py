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

MIN_COPIES = 10  # A reason says that a cluster is nearly all the same if it holds so many copies of one item,
NEARLY_ALL = 0.9  # and those are this share of it.
SAME_NEARNESS = 1e-5  # Copies lie equally near their centre, but for rounding. Only such items are compared in full.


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
        """Count one chunk's items. `positions` are their rows in the input, by which a reason refers to them."""
        questions = profile.questions
        columns = [*traits.numeric, *traits.categories]
        counts, modes, placements = questions.counted(traits)

        phrases = _of_levels(questions, traits)
        for j, k in questions.pairs.pairs.tolist():
            phrases.append(f"in which {columns[j].name} and {columns[k].name} go together as usual")
        for space, points, placed in zip(questions.spaces, traits.spaces, placements, strict=True):
            phrases += _of_space(space, points, placed, positions)

        gap_codes = [_code_of_gap(category) for category in traits.categories]
        gaps = np.r_[questions.histograms_in(counts)[:, -1], (traits.codes == gap_codes).sum(axis=0)]
        spaces = [None if points.needs_scaling else points.column for points in traits.spaces]
        return cls(profile, counts, len(positions), modes, gaps, phrases, columns, spaces)

    def merged(self, other: "Tally") -> "Tally":
        """Add another chunk's tally. Each example comes from the chunk in which its question had the larger share."""
        questions = self.profile.questions
        lead = self.counts / self.total - other.counts / other.total
        modes = np.where(questions.histograms_in(lead) >= 0, self.modes, other.modes)
        both = zip(questions.others_in(lead).tolist(), self.phrases, other.phrases, strict=True)
        phrases = [mine if ahead >= 0 else theirs for ahead, mine, theirs in both]
        return replace(
            self,
            counts=self.counts + other.counts,
            total=self.total + other.total,
            gaps=self.gaps + other.gaps,
            modes=modes,
            phrases=phrases,
        )


def _code_of_gap(category: Column) -> int:
    """The code of a category's empty level, or −1, which no item has."""
    levels = category.levels or ()
    return levels.index("") if "" in levels else -1


def _of_levels(questions: Questions, traits: Traits) -> list[str]:
    """Return a phrase for each question about a level. That about all other levels names the commonest of those."""
    phrases = []
    for j, code in questions.levels.tolist():
        name = traits.categories[j].name
        levels = traits.categories[j].levels or ()
        if code >= 0:
            phrases.append(f"with {name} {levels[code] or 'missing'}")
            continue
        others = np.bincount(traits.codes[:, j], minlength=len(levels))
        others[questions.named_levels(j)] = 0
        if not others.any():
            phrases.append(f"with a rare or new {name}")
        elif levels[others.argmax()]:
            phrases.append(f"with a rare or new {name}, such as {levels[others.argmax()]},")
        else:
            phrases.append(f"with {name} missing, rare or new")
    return phrases


def _of_space(space: Space, points: Points, placed: Placed, positions: Ints) -> list[str]:
    """Return a phrase for each cluster, for the items that are far from all, and for each axis."""
    phrases = []
    for cluster, is_member in enumerate(space.members(placed).T):
        rows = np.flatnonzero(is_member)
        if not len(rows):
            phrases.append("")
            continue
        typical = int(rows[np.argsort(placed.nearness[rows], kind="stable")[len(rows) // 2]])
        example = f"row {positions[typical]}" if points.example is None else points.example(typical)
        is_far = cluster == len(space.centres)
        phrase = f"unlike any usual ones, such as {example}" if is_far else f"like {example}"
        if _are_nearly_all_copies(rows, typical, points, placed):
            phrase += ", now nearly all the same,"
        elif is_far:
            phrase += ","
        phrases.append(phrase)
    return phrases + [points.axes.get(axis, "") for axis in range(len(space.median))]


def _are_nearly_all_copies(rows: Ints, typical: int, points: Points, placed: Placed) -> bool:
    """Whether nearly all of these rows are copies of the `typical` one."""
    equally_near = rows[np.abs(placed.nearness[rows] - placed.nearness[typical]) < SAME_NEARNESS]
    copies = np.count_nonzero((points.matrix[equally_near] == points.matrix[typical]).all(axis=1))
    return bool(copies >= max(MIN_COPIES, NEARLY_ALL * len(rows)))
