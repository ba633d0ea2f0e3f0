"""Compare two sets of answers: is some share surely different, and by much?"""

import math
from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints
from amiss.core.calibration.conformal import SMALLEST_P
from amiss.detector import MIN_SAMPLES
from amiss.drift.profile import Profile, Questions
from amiss.drift.traits import Traits

CERTAIN = 0.001  # the p-value from which a share has surely moved
MAX_ITEMS = 10_000  # that are counted at a time
MAX_SEEDS = 1000  # the items that choose the questions
MAX_MAKE_UPS = 16


class Comparison(NamedTuple):
    """One entry for each question."""

    before: Floats  # shares
    after: Floats
    sizes: Floats  # how far each has moved, as Cohen's h
    p_values: Floats  # which allow for how many questions were asked
    is_large: Bools

    @classmethod
    def of(cls, profile: Profile, known: Floats, learnt: float, counts: Floats, total: float) -> "Comparison":
        normal, new = profile.answers(known), profile.answers(counts)
        before, after = normal / learnt, new / total
        sizes = 2 * np.abs(np.arcsin(np.sqrt(after)) - np.arcsin(np.sqrt(before)))
        p_values = (profile.factors * p_values_of(normal, learnt, new, total)).clip(SMALLEST_P, 1)
        return cls(before, after, sizes, p_values, sizes >= profile.bars)

    def p_value(self) -> float:
        """Of the surest question."""
        return float(self.p_values.min(initial=1))

    def are_plain(self, batches: int = 1) -> Bools:
        """Whether each share has moved both surely and far, in one of so many batches."""
        return np.asarray(self.is_large & (self.p_values * batches <= CERTAIN))


class Nearest(NamedTuple):
    """The normal make-up that a batch is most like. All of them together count as the first."""

    place: int
    counts: Floats
    total: float
    comparison: Comparison


def p_values_of(known: Floats, learnt: float, counts: Floats, total: float) -> Floats:
    """The likelihood-ratio test of each 2 × 2 table, with Yates's correction, which keeps it safe on few items."""
    shares = (known + counts) / (learnt + total)
    excess = counts - total * shares
    excess = np.sign(excess) * (np.abs(excess) - 0.5).clip(min=0)
    expected = np.array([total * shares, total * (1 - shares), learnt * shares, learnt * (1 - shares)])
    observed = expected + np.array([[1], [-1], [-1], [1]]) * excess
    terms = observed * np.log(observed.clip(min=1e-300) / expected.clip(min=1e-300))
    return np.array(list(map(math.erfc, np.sqrt(terms.sum(axis=0).clip(min=0)).tolist())))


def nearest(profile: Profile, counts: Floats, total: float) -> Nearest:
    normals = [*enumerate(zip(profile.counts, profile.totals, strict=True))]
    normals += [(0, (profile.counts.sum(axis=0), profile.totals.sum()))] if normals[1:] else []
    found = (Nearest(at, *normal, Comparison.of(profile, *normal, counts, total)) for at, normal in normals)

    def distance(each: Nearest) -> tuple[bool, float, float]:
        return bool(each.comparison.are_plain().any()), -each.comparison.p_value(), each.comparison.sizes.max()

    return min(found, key=distance)


def some_of(count: int, most: int = MAX_ITEMS) -> Ints:
    """The positions of a random sample of up to `most` among `count` items."""
    return np.sort(np.random.default_rng(count).permutation(count)[:most])


def learnt(profile: Profile | None, traits: Traits) -> Profile:
    """The profile with more normal items; or a first one."""
    count = len(traits.amounts)
    if profile is None:
        is_seed = np.random.default_rng(0).permutation(count) < min(MAX_SEEDS, count // 4)
        questions = Questions.fit(traits, is_seed)
        counts = questions.counted(traits, ~is_seed).counts
        return Profile(questions, counts[None], np.array([float(count - is_seed.sum())]))
    if count < MIN_SAMPLES:  # so few were picked out by the user, and are no sample of normal batches
        return profile
    counts = profile.questions.counted(traits).counts
    at, _, _, comparison = nearest(profile, counts, count)
    is_new = bool(comparison.are_plain().any()) and len(profile.totals) < MAX_MAKE_UPS
    joined, totals = np.pad(profile.counts, ((0, int(is_new)), (0, 0))), np.pad(profile.totals, (0, int(is_new)))
    joined[-1 if is_new else at] += counts
    totals[-1 if is_new else at] += count
    return Profile(profile.questions, joined, totals)
