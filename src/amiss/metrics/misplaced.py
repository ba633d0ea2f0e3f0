"""Find the rows whose level is a usual one, and yet all the rest of the row says that it should be another."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints
from amiss.core.columns.dirt import STRAY_RATIO, STRAY_ROWS

MAX_CATEGORIES, MAX_LEVELS, MAX_NUMBERS = 24, 30, 100  # that are looked at
MIN_ROWS = 20  # of a level
FITTED_ROWS = 10_000
RIDGE = 0.01  # of each feature's variance
SURE = 10.0  # the log odds of another level against the row's own
CERTAIN = 0.001  # how seldom independent categories would give so few of a pair
MOST = 0.02  # of the rows. If more seem misplaced, the levels do not follow the other columns as simply as that.


def misplaced_levels(numbers: Floats, codes: Ints) -> Bools:
    is_misplaced = np.zeros(len(codes), bool)
    if not codes.size:
        return is_misplaced
    members = [_members(own) for own in codes.T[:MAX_CATEGORIES]]
    for is_wrong in sorted([*_against_the_rest(numbers, members), *_in_stray_pairs(members)], key=np.count_nonzero):
        if (is_misplaced | is_wrong).mean() <= MOST:
            is_misplaced |= is_wrong
    return is_misplaced


def _in_stray_pairs(members: list[Bools]) -> Iterator[Bools]:
    """For each two categories, the few rows that break a rule by which one's level fixes the other's."""
    from scipy.special import pdtr  # slow to import, and only a scan needs it

    places = [np.where(each.any(axis=1), each @ np.arange(each.shape[1]), -1) for each in members if each.shape[1] > 1]
    for first, second in permutations(places, 2):
        is_known = (first >= 0) & (second >= 0)
        cells = np.where(is_known, first * MAX_LEVELS + second, 0)
        seen = np.bincount(cells[is_known], minlength=MAX_LEVELS**2).reshape(MAX_LEVELS, MAX_LEVELS)
        totals, commonest = seen.sum(axis=1, keepdims=True), seen.max(axis=1, keepdims=True)
        expected = totals * seen.sum(axis=0) / max(1, seen.sum())
        is_exception = (seen <= STRAY_ROWS) & (STRAY_RATIO * (totals - commonest) <= commonest)
        yield is_known & (is_exception & (pdtr(seen, expected) <= CERTAIN)).ravel()[cells]


def _against_the_rest(numbers: Floats, members: list[Bools]) -> Iterator[Bools]:
    """For each category, by linear discriminant analysis, which a few wrong rows hardly move."""
    blocks = [*members, *(_ranks(own) for own in numbers.T[:MAX_NUMBERS])]
    owners = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    features = np.hstack(blocks, dtype=np.float32)
    features -= features.mean(axis=0)
    features /= features.std(axis=0).clip(min=1e-6)
    some = np.random.default_rng(0).permutation(len(features))[:FITTED_ROWS]
    fitted = features[some].astype(float)
    scatter = fitted.T @ fitted
    for j, is_level in enumerate(members):
        counts, is_other = is_level[some].sum(axis=0), owners != j
        if len(counts) < 2 or not counts.all() or not 0 < is_other.sum() < len(some) / 5:
            continue
        means = (is_level[some].T @ fitted)[:, is_other] / counts[:, None]
        within = (scatter[np.ix_(is_other, is_other)] - (means.T * counts) @ means) / len(some)
        weights = np.zeros((len(owners), len(counts)), np.float32)
        weights[is_other] = np.linalg.solve(within + RIDGE * np.eye(len(within)), means.T)
        odds = features @ weights - np.einsum("lf,fl->l", means, weights[is_other]) / 2 + np.log(counts)
        yield is_level.any(axis=1) & (odds.max(axis=1) - (odds * is_level).sum(axis=1) > SURE)


def _members(codes: Ints) -> Bools:
    """(rows, common levels): whether each row has it."""
    counts = np.bincount(codes)
    common = np.argsort(-counts, kind="stable")[:MAX_LEVELS]
    return np.asarray(codes[:, None] == common[counts[common] >= MIN_ROWS])


def _ranks(values: Floats) -> Floats:
    """(rows, 1): each value's rank, so that no long tail decides. A gap stands in the middle."""
    known = np.sort(values[~np.isnan(values)])
    ranks = np.searchsorted(known, values) + np.searchsorted(known, values, "right")
    return np.where(np.isnan(values), len(known), ranks)[:, None].astype(float)
