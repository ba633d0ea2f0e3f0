"""Say what has changed in a batch: as a whole, and in each column."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints
from amiss.core.formatting import percent
from amiss.drift import testing
from amiss.drift.tally import Tally

MAX_NAMED_P = 0.01  # A reason names only the shares that have moved with a p-value this low.
MAX_NAMED = 3  # It names at most so many.
NO_CHANGE = "no share has moved beyond chance"
# The sorts of question, from the easiest to understand. A reason gives the first sort that shows the change well.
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
    """What has changed in one group's tally. It is one of so many `batches`, for which the p-values allow.

    `noun` is what an item is called. Questions are numbered as in `Profile.answers`. Each has a *topic*, which is a
    numeric column, a category or a space, numbered in that order. The topic of a pair is its first column.
    """

    def __init__(self, tally: Tally, noun: str, batches: int) -> None:
        self.tally = tally
        self.nearest = testing.nearest(tally.profile, tally.counts, tally.total)
        self._comparison = self.nearest.comparison
        self._noun = noun
        self._batches = batches
        self._is_drift = self._comparison.are_drifts(batches)
        self.amiss = bool(self._is_drift.any())
        self.p_value = min(1.0, batches * self._comparison.p_value())

    def reason(self) -> str:
        """Describe the batch's largest changes. A pair that one column's change explains is a last resort."""
        is_asked = np.ones(len(self._is_drift), bool)
        is_asked[self.tally.profile.of_pairs] = self._blamed.any(axis=1)
        return self._reason_among(np.flatnonzero(is_asked)) or self._reason_among(np.flatnonzero(~is_asked))

    def columns(self) -> dict[int, ColumnChange]:
        """Return each topic's change. A row's numbers together are listed only if nothing else shows the drift."""
        profile = self.tally.profile
        names = [*(column.name for column in self.tally.columns), *self.tally.spaces]
        changes = {}
        for topic, questions in enumerate(self._questions_by_topic()):
            is_blamed = (self._blamed & (profile.questions.pairs.pairs == topic)).any(axis=1)
            name = names[topic] or f"(whole {self._noun}s)"
            changes[topic] = self._change(name, topic, np.r_[questions, profile.of_pairs[is_blamed]])
        named = {topic: change for topic, change in changes.items() if names[topic] is not None}
        if self.amiss and not any(change.amiss for change in named.values()):
            return changes
        return named

    def levels_of(self, topic: int) -> tuple[list[str], Floats, Floats]:
        """Return a category's levels, of which the last stands for all others, and their shares before and after."""
        profile = self.tally.profile
        levels = self.tally.columns[topic].levels or ()
        asked = np.flatnonzero(profile.questions.levels[:, 0] == topic - len(profile.questions.bins.cuts))
        names = [levels[code] for code in profile.questions.levels[asked[:-1], 1].tolist()]
        places = len(profile.ranges.column) + asked
        return [*names, "(rare or new)"], self._comparison.before[places], self._comparison.after[places]

    def histograms_of(self, topic: int) -> tuple[Floats, Floats]:
        """Return a numeric column's shares in each bin and, last, of gaps: before and after."""
        histograms_in = self.tally.profile.questions.histograms_in
        before = histograms_in(self.nearest.counts)[topic] / self.nearest.total
        return before, histograms_in(self.tally.counts)[topic] / self.tally.total

    def _questions_by_topic(self) -> list[Ints]:
        """List each topic's questions, without the pairs."""
        questions = np.delete(np.arange(len(self._topics)), self.tally.profile.of_pairs)
        questions = questions[np.argsort(self._topics[questions], kind="stable")]
        starts = np.flatnonzero(np.diff(self._topics[questions])) + 1
        return np.split(questions, starts)

    def _change(self, name: str, topic: int, questions: Ints) -> ColumnChange:
        """Sum up a topic's questions. The size is that of its largest drift, or else of its surest change."""
        sizes = self._comparison.sizes[questions]
        p_values = self._comparison.p_values[questions]
        is_drift = self._is_drift[questions]
        surest = np.lexsort((-sizes, p_values))[0]
        size = sizes[is_drift].max() if is_drift.any() else sizes[surest]
        p_value = min(1.0, self._batches * float(p_values.min()))
        reason = self._reason_among(questions) if p_value <= MAX_NAMED_P else NO_CHANGE
        return ColumnChange(name, bool(is_drift.any()), p_value, float(size), reason, *self._gaps(topic))

    def _gaps(self, topic: int) -> tuple[float, float]:
        """Return a topic's share of gaps before and after. A space has none, and gives NaN."""
        if topic < len(self.tally.profile.questions.bins.cuts):
            before, after = self.histograms_of(topic)
            return float(before[-1]), float(after[-1])
        if topic >= len(self.tally.columns):
            return np.nan, np.nan
        names, before, _ = self.levels_of(topic)
        gaps_before = float(before[names.index("")]) if "" in names else 0.0
        return gaps_before, self.tally.gaps[topic] / self.tally.total

    def _reason_among(self, questions: Ints) -> str:
        """Describe the largest significant changes among some questions, rises first. It is empty if there are none."""
        comparison = self._comparison
        sizes = comparison.sizes
        has_grown = comparison.after > comparison.before
        sure = questions[comparison.p_values[questions] <= MAX_NAMED_P]
        if not len(sure):
            return ""
        if comparison.is_large[sure].any():
            sure = sure[comparison.is_large[sure]]
        prominent = sure[sizes[sure] >= sizes[sure].max() / 2]
        sort = self._sorts[prominent].min()
        candidates = sure[self._sorts[sure] == sort].tolist()
        candidates.sort(key=lambda question: (not has_grown[question], -sizes[question]))

        # Each topic is told once. Only clusters are told both ways, since what shrank does not follow from what grew.
        sentences: dict[tuple[int, bool], str] = {}
        for question in candidates:
            key = int(self._topics[question]), bool(sort == CLUSTER and has_grown[question])
            if key not in sentences and len(sentences) < MAX_NAMED:
                sentences[key] = self._sentence(question)
        return "; ".join(sentences.values())

    def _sentence(self, question: int) -> str:
        """Describe one question's change, such as `rows with price over 30 rose from 5% to 17%`."""
        before = self._comparison.before[question]
        after = self._comparison.after[question]
        has_grown = after > before
        # An axis is named by a word of the batch, which says nothing of what has gone from it.
        is_nameless = self._sorts[question] == AXIS and not has_grown
        phrase = "" if is_nameless else self._phrase(question)
        subject = f"{self._noun}s {phrase or 'with one feature in common'}"
        verb = "rose" if has_grown else "fell"
        return f"{subject} {verb} from {percent(before)} to {percent(after)}"

    def _phrase(self, question: int) -> str:
        """Describe the items that answer yes. A range that one value has swollen also names that value."""
        tally = self.tally
        ranges = tally.profile.ranges
        if question >= len(ranges.column):
            return tally.phrases[question - len(ranges.column)]
        j = int(ranges.column[question])
        start = int(ranges.start[question])
        stop = int(ranges.stop[question])
        column = tally.columns[j]
        phrase = tally.profile.questions.bins.phrase(j, start, stop, column)

        _, after = self.histograms_of(j)
        shares = after[start:stop]
        mode = tally.modes[j, start + shares.argmax()]
        is_one_value = 2 * shares.max() > shares.sum() and not np.isnan(mode)
        if is_one_value and self._comparison.after[question] > self._comparison.before[question]:
            value = column.as_written(mode)
            if phrase != value:
                phrase += f", now mostly {value},"
        return f"with {column.name} {phrase}"

    @cached_property
    def _topics(self) -> Ints:
        """Each question's topic."""
        profile = self.tally.profile
        questions = profile.questions
        of_levels = len(questions.bins.cuts) + questions.levels[:, 0]
        of_spaces = np.repeat(np.arange(len(questions.spaces)), [space.size for space in questions.spaces])
        of_pairs = questions.pairs.pairs[:, 0]
        return np.concatenate([profile.ranges.column, of_levels, of_pairs, len(self.tally.columns) + of_spaces])

    @cached_property
    def _sorts(self) -> Ints:
        """Each question's sort: `COLUMN`, `CLUSTER` or `AXIS`."""
        of_spaces = []
        for space in self.tally.profile.questions.spaces:
            of_spaces += [CLUSTER] * (len(space.centres) + 1)
            of_spaces += [AXIS] * len(space.median)
        of_columns = [COLUMN] * (len(self._is_drift) - len(of_spaces))
        return np.array(of_columns + of_spaces)

    @cached_property
    def _blamed(self) -> Bools:
        """(pairs, 2): the columns to which each pair's change is put down.

        A column that has changed by itself explains its pairs. Otherwise it is the one that has broken with more of its
        partners; or both.
        """
        profile = self.tally.profile
        pairs = profile.questions.pairs.pairs
        is_own_drift = self._is_drift.copy()
        is_own_drift[profile.of_pairs] = False
        is_unexplained = np.asarray(~np.isin(pairs, self._topics[is_own_drift]).any(axis=1))
        broken_pairs = pairs[is_unexplained & self._is_drift[profile.of_pairs]]
        partners_lost = np.bincount(broken_pairs.ravel(), minlength=len(self.tally.columns))[pairs]
        has_lost_most = partners_lost >= partners_lost[:, ::-1]
        return np.asarray(is_unexplained[:, None] & has_lost_most)
