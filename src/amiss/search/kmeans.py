"""Spherical k-means: clusters of directions, each around the mean direction of its rows."""

import numpy as np

from amiss.search.index import Index
from amiss.search.inverted_file import Cells
from amiss.search.units import UnitVectors

CELLS_PER_ROOT = 2  # an inverted file of n rows has this times √n cells
ROWS_PER_CELL = 24  # are sampled to place their centres
ROUNDS = 4  # are enough for cells, which only speed a search


def refined(centres: UnitVectors, units: UnitVectors, rounds: int) -> UnitVectors:
    """Lloyd's algorithm: move each centre to the mean direction of the rows that are nearest it, for some rounds.

    It stops early once no row changes its cluster. A centre with no rows is dropped.
    """
    previous = None
    for _ in range(rounds):
        clusters, _distances = Index(centres).closest(units)
        if previous is not None and (clusters == previous).all():
            break
        means, lengths = UnitVectors.scaled(units.sums(clusters, len(centres)))
        if lengths.any():
            centres = means[np.flatnonzero(lengths > 0)]
        previous = clusters
    return centres


def cells_of(units: UnitVectors) -> Cells:
    """Cluster a sample of dense rows, and file every row under its nearest centre."""
    count = int(CELLS_PER_ROOT * len(units) ** 0.5)
    order = np.random.default_rng(0).permutation(len(units))
    sample = units[order[: ROWS_PER_CELL * count]]
    centres = refined(sample[:count], sample, ROUNDS)
    members, _ = Index(centres).closest(units)
    return Cells(centres.values, members)
