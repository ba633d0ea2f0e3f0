"""Say what has changed in a batch: as a whole, and in each column."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints
from amiss.core.formatting import percent
from amiss.drift import testing
from amiss.drift.tally import Tally

MAX_NAMED_P = 0.01  # a reason names only the shares that have moved with a p-value this low
MAX_NAMED = 3
NO_CHANGE = "no share has moved beyond chance"
# What a question is about. That is also what is told first, if several shares have moved.
COLUMN, CLUSTER, AXIS = range(3)


class ColumnChange(NamedTuple):
    """A row of `Drift.columns`."""

    column: str
    amiss: bool
    p_value: float
    size: float
    reason: str
    gaps_before: float  # shares; NaN where no gap can be
    gaps_after: float


class Changes:
    """Of one group's tally, which is one of so many `batches`.

    Each question has a topic: a number, a category or a space, counted in that order. A pair's is its first column.
    """

    def __init__(self, tally: Tally, noun: str, batches: int) -> None:
        self.tally = tally
        self.nearest = testing.nearest(tally.profile, tally.counts, tally.total)
        self._found = self.nearest.comparison
        self._noun = noun
        self._batches = batches
        self._is_plain = self._found.are_plain(batches)
        self.amiss = bool(self._is_plain.any())
        self.p_value = min(1.0, batches * self._found.p_value())

    def reason(self) -> str:
        """What grew most, and what shrank, of the shares that have surely moved."""
        is_asked = np.ones(len(self._is_plain), bool)
        is_asked[self.tally.profile.of_pairs] = self._blamed.any(axis=1)
        return self._reason_among(np.flatnonzero(is_asked)) or self._reason_among(np.flatnonzero(~is_asked))

    def columns(self) -> dict[int, ColumnChange]:
        """By topic. A row's numbers together are listed only if nothing else shows their change."""
        tally, profile = self.tally, self.tally.profile
        is_own = np.ones(len(self._is_plain), bool)
        is_own[profile.of_pairs] = False
        order = np.flatnonzero(is_own)[np.argsort(self._topics[is_own], kind="stable")]
        names = [*(each.name for each in tally.columns), *tally.spaces]
        found = {}
        for topic, own in enumerate(np.split(order, np.flatnonzero(np.diff(self._topics[order])) + 1)):
            pairs = profile.of_pairs[(self._blamed & (profile.questions.pairs.pairs == topic)).any(axis=1)]
            found[topic] = self._change(names[topic] or f"(whole {self._noun}s)", topic, np.r_[own, pairs])
        named = {topic: change for topic, change in found.items() if names[topic] is not None}
        return found if self.amiss and not any(change.amiss for change in named.values()) else named

    def levels_of(self, topic: int) -> tuple[list[str], Floats, Floats]:
        """A category's levels, of which the last stands for all others; and their shares before and after."""
        profile, levels = self.tally.profile, self.tally.columns[topic].levels or ()
        asked = np.flatnonzero(profile.questions.levels[:, 0] == topic - len(profile.questions.bins.cuts))
        names = [levels[code] for code in profile.questions.levels[asked[:-1], 1].tolist()]
        places = len(profile.ranges.column) + asked
        return [*names, "(rare or new)"], self._found.before[places], self._found.after[places]

    def histograms_of(self, topic: int) -> tuple[Floats, Floats]:
        """A number's shares in each bin and of gaps, before and after."""
        histograms_in = self.tally.profile.questions.histograms_in
        before = histograms_in(self.nearest.counts)[topic] / self.nearest.total
        return before, histograms_in(self.tally.counts)[topic] / self.tally.total

    def _change(self, name: str, topic: int, questions: Ints) -> ColumnChange:
        found, plain = self._found, questions[self._is_plain[questions]]
        surest = questions[np.lexsort((-found.sizes[questions], found.p_values[questions]))[0]]
        size = found.sizes[plain].max() if len(plain) else found.sizes[surest]
        p_value = min(1.0, self._batches * float(found.p_values[questions].min()))
        reason = self._reason_among(questions) if p_value <= MAX_NAMED_P else NO_CHANGE
        return ColumnChange(name, bool(len(plain)), p_value, float(size), reason, *self._gaps(topic))

    def _gaps(self, topic: int) -> tuple[float, float]:
        if topic < len(self.tally.profile.questions.bins.cuts):
            before, after = self.histograms_of(topic)
            return float(before[-1]), float(after[-1])
        if topic >= len(self.tally.columns):
            return np.nan, np.nan
        names, before, _ = self.levels_of(topic)
        return float(before[names.index("")]) if "" in names else 0.0, self.tally.gaps[topic] / self.tally.total

    def _reason_among(self, questions: Ints) -> str:
        found, told = self._found, dict[tuple[int, bool], str]()
        sizes, grew = found.sizes, found.after > found.before
        sure = questions[found.p_values[questions] <= MAX_NAMED_P]
        if not len(sure):
            return ""
        sure = sure[found.is_large[sure]] if found.is_large[sure].any() else sure
        rank = self._ranks[sure[sizes[sure] >= sizes[sure].max() / 2]].min()
        for at in sorted(sure[self._ranks[sure] == rank].tolist(), key=lambda at: (not grew[at], -sizes[at])):
            topic = int(self._topics[at])
            is_told = (topic, grew[at]) in told or (rank != CLUSTER and (topic, not grew[at]) in told)
            if not is_told and len(told) < MAX_NAMED:
                phrase = self._phrase(at) if grew[at] or rank != AXIS else ""
                shares = f"from {percent(found.before[at])} to {percent(found.after[at])}"
                moved = f"{'rose' if grew[at] else 'fell'} {shares}"
                told[topic, grew[at]] = f"{self._noun}s {phrase or 'with one feature in common'} {moved}"
        return "; ".join(told.values())

    def _phrase(self, question: int) -> str:
        tally, ranges = self.tally, self.tally.profile.ranges
        if question >= len(ranges.column):
            return tally.phrases[question - len(ranges.column)]
        j, start, stop = (int(each[question]) for each in ranges[:3])
        column, phrase = tally.columns[j], tally.profile.questions.bins.phrase(j, start, stop, tally.columns[j])
        shares = self.histograms_of(j)[1][start:stop]
        mode = tally.modes[j, start + shares.argmax()]
        is_one_value = 2 * shares.max() > shares.sum() and not np.isnan(mode)
        if is_one_value and self._found.after[question] > self._found.before[question]:
            value = column.as_written(mode)
            phrase += "" if phrase == value else f", now mostly {value},"
        return f"with {column.name} {phrase}"

    @cached_property
    def _topics(self) -> Ints:
        profile, questions = self.tally.profile, self.tally.profile.questions
        of_levels = len(questions.bins.cuts) + questions.levels[:, 0]
        of_spaces = np.repeat(np.arange(len(questions.spaces)), [each.size for each in questions.spaces])
        of_pairs = questions.pairs.pairs[:, 0]
        return np.concatenate([profile.ranges.column, of_levels, of_pairs, len(self.tally.columns) + of_spaces])

    @cached_property
    def _ranks(self) -> Ints:
        spaces = self.tally.profile.questions.spaces
        of_spaces = [
            rank for each in spaces for rank in [CLUSTER] * (len(each.centres) + 1) + [AXIS] * len(each.median)
        ]
        return np.array([COLUMN] * (len(self._is_plain) - len(of_spaces)) + of_spaces)

    @cached_property
    def _blamed(self) -> Bools:
        """(pairs, 2): the columns to which each pair's change is put down.

        A column that has changed by itself explains its pairs. Otherwise it is the one that has broken with more of its
        partners; or both.
        """
        profile, count = self.tally.profile, len(self.tally.columns)
        pairs, is_own = profile.questions.pairs.pairs, self._is_plain.copy()
        is_own[profile.of_pairs] = False
        is_open = np.asarray(~np.isin(pairs, self._topics[is_own]).any(axis=1))
        broken = np.bincount(pairs[is_open & self._is_plain[profile.of_pairs]].ravel(), minlength=count)[pairs]
        return np.asarray(is_open[:, None] & (broken >= broken[:, ::-1]))
