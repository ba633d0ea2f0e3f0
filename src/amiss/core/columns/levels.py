"""How rare each level of a category is, and whether new ones are usual."""

import math

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints

NEVER_SEEN = 100.0  # the rarity of what training neither showed nor hinted at. That of a share s is −ln s.
NOVEL_SHARE = 0.001  # of the rows: fewer novelties than this may all alarm
RARE_ROWS, RARE_SHARE = 10, 0.02  # in a long tail, a level needs both for a place of its own


def rarities(counts: Ints) -> Floats:
    """Of each level, and last of any new one. New levels come as often as those seen once (Good and Turing)."""
    shares = np.cumsum(np.bincount(counts, counts)) / counts.sum()
    new = -math.log(shares[1] / 2) if shares[1] else NEVER_SEEN
    return np.append(np.where(counts > 0, -np.log(shares[counts].clip(min=1e-300)), new), new)


def own_levels(codes: Ints, fold: Ints, ordered: bool) -> tuple[Ints, bool]:
    """The levels that get a place of their own, and whether the category has a long tail."""
    novel = in_one_fold(codes, fold)
    if not keeps_coming(novel, fold, ordered):
        return np.unique(codes), False
    return np.flatnonzero(np.bincount(codes[~novel]) >= max(RARE_ROWS, RARE_SHARE * len(codes))), True


def in_one_fold(codes: Ints, fold: Ints) -> Bools:
    """Whether each code occurs in its own fold alone, and so would be new if that were held out."""
    seen = np.zeros((codes.max(initial=0) + 1, fold.max(initial=0) + 1), dtype=bool)
    seen[codes, fold] = True
    return np.asarray(seen.sum(axis=1)[codes] == 1)


def keeps_coming(novel: Bools, fold: Ints, ordered: bool) -> bool:
    """Whether unseen values are frequent and spread over the folds, and so normal, not one or two outages."""
    return bool(novel.mean() >= NOVEL_SHARE and len(np.unique(fold[novel])) >= (3 if ordered else 2))
