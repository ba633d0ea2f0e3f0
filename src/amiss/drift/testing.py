"""Compare two sets of answers: is some share surely different, and by much?"""

import math
from typing import NamedTuple

import numpy as np

from amiss._utils.arrays import Floats, Ints
from amiss.base import MIN_SAMPLES
from amiss.calibration.conformal import SMALLEST_P
from amiss.drift.profile import Profile, Questions
from amiss.drift.traits import Traits

CERTAIN = 0.001  # the p-value from which a share has surely moved
LARGE = 0.4  # Cohen's h: from 5% to 17%, or from 50% to 69%
MAX_ITEMS = 10_000  # that are counted at a time
MAX_SEEDS = 1000  # the items that choose the questions
MAX_MAKE_UPS = 16


class Comparison(NamedTuple):
    """One entry for each question."""

    before: Floats  # shares
    after: Floats
    deviates: Floats  # how surely each share has moved, as the size of a z-score

    @classmethod
    def of(cls, known: Floats, learnt: float, counts: Floats, total: float) -> "Comparison":
        """The likelihood-ratio test of each 2 × 2 table, with Yates's correction, which keeps it safe on few items."""
        shares = (known + counts) / (learnt + total)
        excess = counts - total * shares
        excess = np.sign(excess) * (np.abs(excess) - 0.5).clip(min=0)
        expected = np.array([total * shares, total * (1 - shares), learnt * shares, learnt * (1 - shares)])
        observed = expected + np.array([[1], [-1], [-1], [1]]) * excess
        terms = observed * np.log(observed.clip(min=1e-300) / expected.clip(min=1e-300))
        return cls(known / learnt, counts / total, np.sqrt(2 * terms.sum(axis=0).clip(min=0)))

    @property
    def sizes(self) -> Floats:
        """How far each share has moved, as Cohen's h."""
        return np.asarray(2 * np.abs(np.arcsin(np.sqrt(self.after)) - np.arcsin(np.sqrt(self.before))))

    def p_value(self, question: int | None = None) -> float:
        """Of one question, or of the surest; allowing for how many were asked (Bonferroni)."""
        deviate = self.deviates.max(initial=0) if question is None else self.deviates[question]
        return float(np.clip(len(self.deviates) * math.erfc(deviate / math.sqrt(2)), SMALLEST_P, 1))

    def is_plain(self, batches: int = 1) -> bool:
        """Whether some share has moved both surely and far, in one of so many batches."""
        large = self._replace(deviates=np.where(self.sizes >= LARGE, self.deviates, 0))
        return large.p_value() * batches <= CERTAIN


def nearest(profile: Profile, counts: Floats, total: float) -> tuple[int, Comparison]:
    """The normal make-up that a batch is most like, and how it compares. All of them together count as the first."""
    normals = [*enumerate(zip(profile.counts, profile.totals, strict=True))]
    normals += [(0, (profile.counts.sum(axis=0), profile.totals.sum()))] if normals[1:] else []
    found = ((at, Comparison.of(known, learnt, counts, total)) for at, (known, learnt) in normals)
    return min(found, key=lambda each: (each[1].is_plain(), each[1].deviates.max(initial=0)))


def some_of(count: int) -> Ints:
    """The positions of a random sample of up to `MAX_ITEMS` among `count` items."""
    return np.sort(np.random.default_rng(count).permutation(count)[:MAX_ITEMS])


def learnt(profile: Profile | None, traits: Traits) -> Profile:
    """The profile with more normal items; or a first one."""
    count = len(traits.amounts)
    if profile is None:
        is_seed = np.random.default_rng(0).permutation(count) < min(MAX_SEEDS, count // 4)
        questions = Questions.fit(traits, is_seed)
        return Profile(questions, questions.counts(traits, ~is_seed)[None], np.array([float(count - is_seed.sum())]))
    if count < MIN_SAMPLES:  # so few were picked out by the user, and are no sample of normal batches
        return profile
    counts = profile.questions.counts(traits, slice(None))
    at, comparison = nearest(profile, counts, count)
    is_new = comparison.is_plain() and len(profile.totals) < MAX_MAKE_UPS
    joined, totals = np.pad(profile.counts, ((0, int(is_new)), (0, 0))), np.pad(profile.totals, (0, int(is_new)))
    joined[-1 if is_new else at] += counts
    totals[-1 if is_new else at] += count
    return Profile(profile.questions, joined, totals)
