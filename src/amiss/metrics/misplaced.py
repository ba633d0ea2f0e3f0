"""Find the rows whose level is a usual one, and yet all the rest of the row says that it should be another."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints
from amiss.core.columns.dirt import STRAY_RATIO, STRAY_ROWS
from amiss.core.columns.ranges import doubled_ranks

# These three bound the cost: the first categories, their commonest levels, and the first numbers are looked at.
MAX_CATEGORIES = 24
MAX_LEVELS = 30
MAX_NUMBERS = 100
MIN_ROWS = 20  # a level with fewer has no reliable mean
FITTED_ROWS = 10_000  # enough for the discriminants
ROWS_PER_FEATURE = 5  # a discriminant with fewer would overfit
RIDGE = 0.01  # of each feature's variance
MIN_LOG_ODDS = 10.0  # of another level against the row's own
MAX_P_VALUE = 0.001  # how seldom independent categories would give so few of a pair
MAX_SHARE = 0.02  # of the rows. If more seem misplaced, the levels do not follow the other columns as simply as that.


def misplaced_levels(numbers: Floats, codes: Ints) -> Bools:
    """Which rows have a misplaced level, from their (rows, numeric columns) and their (rows, categories).

    Each category and each pair of them accuses some rows. Those that accuse the fewest are believed first.
    """
    is_misplaced = np.zeros(len(codes), bool)
    if not codes.size:
        return is_misplaced
    one_hots = [_one_hot(column) for column in codes.T[:MAX_CATEGORIES]]
    accusations = [*_against_the_rest(numbers, one_hots), *_in_stray_pairs(one_hots)]
    for is_accused in sorted(accusations, key=np.count_nonzero):
        if (is_misplaced | is_accused).mean() <= MAX_SHARE:
            is_misplaced |= is_accused
    return is_misplaced


def _in_stray_pairs(one_hots: list[Bools]) -> Iterator[Bools]:
    """For each two categories, the few rows that break a rule by which one's level fixes the other's."""
    from scipy.special import pdtr  # slow to import, and only a scan needs it

    categories = [_positions(one_hot) for one_hot in one_hots if one_hot.shape[1] > 1]
    for first, second in permutations(categories, 2):
        are_common = (first >= 0) & (second >= 0)
        pairs = np.where(are_common, first * MAX_LEVELS + second, 0)
        observed = np.bincount(pairs[are_common], minlength=MAX_LEVELS**2).reshape(MAX_LEVELS, MAX_LEVELS)
        totals = observed.sum(axis=1, keepdims=True)
        commonest = observed.max(axis=1, keepdims=True)
        expected = totals * observed.sum(axis=0) / max(1, observed.sum())
        has_rule = STRAY_RATIO * (totals - commonest) <= commonest
        is_exception = has_rule & (observed <= STRAY_ROWS) & (pdtr(observed, expected) <= MAX_P_VALUE)
        yield are_common & is_exception.ravel()[pairs]


def _against_the_rest(numbers: Floats, one_hots: list[Bools]) -> Iterator[Bools]:
    """For each category, the rows that the other columns give another level.

    It uses linear discriminant analysis, which a few wrong rows hardly move.
    """
    blocks = [*one_hots, *(_ranks(column) for column in numbers.T[:MAX_NUMBERS])]
    owners = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    features = np.hstack(blocks, dtype=np.float32)
    features -= features.mean(axis=0)
    features /= features.std(axis=0).clip(min=1e-6)
    sample = np.random.default_rng(0).permutation(len(features))[:FITTED_ROWS]
    fitted = features[sample].astype(float)
    scatter = fitted.T @ fitted

    for j, one_hot in enumerate(one_hots):
        counts = one_hot[sample].sum(axis=0)
        is_predictor = owners != j
        if len(counts) < 2 or not counts.all() or not 0 < is_predictor.sum() < len(sample) / ROWS_PER_FEATURE:
            continue
        means = (one_hot[sample].T @ fitted)[:, is_predictor] / counts[:, None]
        between = (means.T * counts) @ means
        within = (scatter[np.ix_(is_predictor, is_predictor)] - between) / len(sample)
        weights = np.zeros((len(owners), len(counts)), np.float32)
        weights[is_predictor] = np.linalg.solve(within + RIDGE * np.eye(len(within)), means.T)
        log_odds = features @ weights - np.einsum("lf,fl->l", means, weights[is_predictor]) / 2 + np.log(counts)
        of_own_level = (log_odds * one_hot).sum(axis=1)
        yield one_hot.any(axis=1) & (log_odds.max(axis=1) - of_own_level > MIN_LOG_ODDS)


def _one_hot(codes: Ints) -> Bools:
    """(rows, common levels): whether each row has each level."""
    counts = np.bincount(codes)
    common = np.argsort(-counts, kind="stable")[:MAX_LEVELS]
    return np.asarray(codes[:, None] == common[counts[common] >= MIN_ROWS])


def _positions(one_hot: Bools) -> Ints:
    """The position of each row's level among the common ones, or −1."""
    return np.where(one_hot.any(axis=1), one_hot @ np.arange(one_hot.shape[1]), -1)


def _ranks(values: Floats) -> Floats:
    """(rows, 1): each value's rank, so that no long tail decides. A gap stands in the middle."""
    is_gap = np.isnan(values)
    ordered = np.sort(values[~is_gap])
    ranks = np.where(is_gap, len(ordered), doubled_ranks(ordered, values))
    return ranks[:, None].astype(float)
