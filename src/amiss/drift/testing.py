"""Compares a batch's counts with the normal ones, and adds a batch to those.

A share has drifted if its change is both significant and large. On many items, any difference at all is significant.
"""

import math
from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints
from amiss.core.calibration.conformal import SMALLEST_P
from amiss.core.statistics import cohens_h
from amiss.detector import MIN_SAMPLES
from amiss.drift.profile import Profile, Questions
from amiss.drift.traits import Traits

CERTAIN = 0.001  # A share has surely moved if its p-value is at most this.
MAX_ITEMS = 10_000  # A sample of so many items is counted at a time. More would only show changes too small to matter.
MAX_SEEDS = 1000  # At most so many items choose the questions.
ITEMS_PER_SEED = 4  # They are one in so many of the normal items, so that most are left to be counted.
MAX_MAKE_UPS = 16  # A profile keeps so many, which bounds its size.


class Comparison(NamedTuple):
    """One entry for each question."""

    before: Floats  # shares
    after: Floats
    sizes: Floats  # how far each has moved, as Cohen's h
    p_values: Floats  # which allow for how many questions were asked
    is_large: Bools

    @classmethod
    def of(
        cls, profile: Profile, normal_counts: Floats, normal_total: float, counts: Floats, total: float
    ) -> "Comparison":
        """Compare the `counts` of `total` items with those of some normal items."""
        normal_yes = profile.answers(normal_counts)
        yes = profile.answers(counts)
        before = normal_yes / normal_total
        after = yes / total
        sizes = np.abs(cohens_h(before, after))
        p_values = profile.factors * p_values_of(normal_yes, normal_total, yes, total)
        return cls(before, after, sizes, p_values.clip(SMALLEST_P, 1), sizes >= profile.bars)

    def p_value(self) -> float:
        """The p-value of the batch, which is that of its surest question."""
        return float(self.p_values.min(initial=1))

    def are_drifts(self, batches: int = 1) -> Bools:
        """Whether each share has moved both surely and far, in one of so many batches."""
        return np.asarray(self.is_large & (self.p_values * batches <= CERTAIN))


class Nearest(NamedTuple):
    """The normal make-up that a batch is most like. All of them together count as the first."""

    place: int
    counts: Floats
    total: float
    comparison: Comparison


def p_values_of(normal_yes: Floats, normal_total: float, yes: Floats, total: float) -> Floats:
    """Test whether two samples have one share of yes, for each question.

    It is the likelihood-ratio test of a 2 × 2 table, with Yates's correction, which keeps it safe on few items.
    """
    pooled = (normal_yes + yes) / (normal_total + total)
    expected = np.array([total * pooled, total * (1 - pooled), normal_total * pooled, normal_total * (1 - pooled)])
    excess = yes - total * pooled
    corrected = np.sign(excess) * (np.abs(excess) - 0.5).clip(min=0)
    observed = expected + np.array([[1], [-1], [-1], [1]]) * corrected
    terms = observed * np.log(observed.clip(min=1e-300) / expected.clip(min=1e-300))
    half_statistics = terms.sum(axis=0).clip(min=0)
    # With one degree of freedom, χ² passes G with the chance erfc(√(G / 2)).
    return np.array([math.erfc(root) for root in np.sqrt(half_statistics).tolist()])


def nearest(profile: Profile, counts: Floats, total: float) -> Nearest:
    """Compare a batch with each normal make-up, and with all of them together. Returns the one that fits best."""

    def compared(place: int, normal_counts: Floats, normal_total: float) -> Nearest:
        comparison = Comparison.of(profile, normal_counts, normal_total, counts, total)
        return Nearest(place, normal_counts, normal_total, comparison)

    def distance(candidate: Nearest) -> tuple[bool, float, float]:
        comparison = candidate.comparison
        return bool(comparison.are_drifts().any()), -comparison.p_value(), comparison.sizes.max()

    candidates = [compared(place, profile.counts[place], profile.totals[place]) for place in range(len(profile.totals))]
    if len(candidates) > 1:
        candidates.append(compared(0, profile.counts.sum(axis=0), profile.totals.sum()))
    return min(candidates, key=distance)


def some_of(count: int, most: int = MAX_ITEMS) -> Ints:
    """The positions of a random sample of up to `most` among `count` items."""
    return np.sort(np.random.default_rng(count).permutation(count)[:most])


def updated_profile(profile: Profile | None, traits: Traits) -> Profile:
    """Return the profile with more normal items, or a first one.

    Items that have drifted from every make-up become a new one. Any others join the one that they are most like.
    """
    if profile is None:
        return _first_profile(traits)
    count = len(traits.amounts)
    if count < MIN_SAMPLES:  # So few were picked out by the user, and are no sample of normal batches.
        return profile
    counts = profile.questions.counted(traits).counts
    best = nearest(profile, counts, count)
    if best.comparison.are_drifts().any() and len(profile.totals) < MAX_MAKE_UPS:
        return Profile(profile.questions, np.vstack([profile.counts, counts]), np.append(profile.totals, count))
    all_counts = profile.counts.copy()
    all_counts[best.place] += counts
    totals = profile.totals.copy()
    totals[best.place] += count
    return Profile(profile.questions, all_counts, totals)


def _first_profile(traits: Traits) -> Profile:
    """Let a random part of the items, the *seeds*, choose the questions, and count the answers of the rest."""
    count = len(traits.amounts)
    seeds = min(MAX_SEEDS, count // ITEMS_PER_SEED)
    is_seed = np.random.default_rng(0).permutation(count) < seeds
    questions = Questions.fit(traits, is_seed)
    counts = questions.counted(traits, ~is_seed).counts
    return Profile(questions, counts[None], np.array([float(count - seeds)]))
