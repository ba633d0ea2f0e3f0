"""Spherical k-means: clusters of directions, each around the mean direction of its rows."""

import numpy as np

from amiss.search.index import Index
from amiss.search.inverted_file import Cells
from amiss.search.units import UnitVectors

CELLS_PER_ROOT = 2  # times √rows: the cells of an inverted file
ROWS_PER_CELL = 24  # are sampled to place the centres,
ROUNDS = 4  # in so many rounds


def refined(centres: UnitVectors, units: UnitVectors, rounds: int) -> UnitVectors:
    """Move each centre to the mean of the rows that are nearest it, again and again. One with no rows is dropped."""
    last = None
    for _ in range(rounds):
        members = Index(centres).nearest(units, 1)[0].ravel()
        if last is not None and (members == last).all():
            break
        means, lengths = UnitVectors.scaled(units.sums(members, len(centres)))
        if lengths.any():
            centres = means[np.flatnonzero(lengths > 0)]
        last = members
    return centres


def cells_of(units: UnitVectors) -> Cells:
    """File dense rows by their nearest centre."""
    count = int(CELLS_PER_ROOT * len(units) ** 0.5)
    sample = units[np.random.default_rng(0).permutation(len(units))[: ROWS_PER_CELL * count]]
    centres = refined(sample[:count], sample, ROUNDS)
    return Cells(centres.values, Index(centres).nearest(units, 1)[0].ravel())
