"""The usual weight of each type of edge, and how far an edge lies from it, given its graph's load.

Weights are compared on the scale `asinh(weight / unit)`: a logarithm that also takes zero and negative numbers.
A graph's load is the median of how far its edges lie above their usual weights, as all do in a busy hour.
"""

from typing import Annotated, NamedTuple, Self

import numpy as np
import pandas as pd

from amiss._utils.arrays import Bools, Floats, Ints, owners_of
from amiss.graphs.colours import Hashes
from amiss.graphs.weighted_edges import WeightedEdges
from amiss.storage.records import Record, Shape

TAIL = 0.005  # of a type's weights lie beyond each end of its range
MIN_NAMED, MIN_LABELLED = 10, 5  # edges of a type by name, and of one by label, for it to have a range
DOUBT = 5  # a range from n edges is widened by DOUBT / n
MIN_WIDTH = 0.05  # of each side of a range: a change of 5% is never more than its edge
MIN_FOLLOWING = 3  # edges, for a graph's load to be told from a change in one of them
STEADY = 0.5  # a type is steady if it varies under this much of what it would with the load taken out
SIGNED_SHARE = 0.01  # of the weights: if more are negative, the scale is linear up to the typical weight
MAX_RATIO = 1e300  # of a weight to the unit


class Deviations(NamedTuple):
    """A deviation is 0 at the usual value, and 1 at either end of the usual range."""

    of_edges: Floats  # (edges,); 0 for an edge whose type has no range
    ranges: Floats  # (edges, 2): the ends of each edge's usual range at its graph's load
    of_loads: Floats  # (graphs,)
    loads: Floats  # (graphs,): the log of a factor on the usual weights
    largest: Floats  # (graphs,): of a graph's edges and its load, and at least 1: all within the ranges is alike


class WeightRanges(Record):
    unit: float
    is_signed: bool  # whether a normal weight was negative
    types: Annotated[Hashes, Shape("types")]  # ascending
    usual: Annotated[Floats, Shape("types")]  # the median, on the scale
    follows: Annotated[Bools, Shape("types")]  # the load. A health check, say, does not.
    widths: Annotated[Floats, Shape("types", 2)]  # of the range, below and above the usual weight
    load_widths: Annotated[Floats, Shape(2)]

    @classmethod
    def fit(cls, edges: WeightedEdges, is_accepted: Bools, tail: float = TAIL) -> Self:
        """From normal graphs. The ranges leave out `tail` at each end, but nothing of a graph that `is_accepted`."""
        unit = _unit_of(edges.weights)
        scaled = _scaled(edges.weights, unit)
        types = np.union1d(_common(edges.by_name, MIN_NAMED), _common(edges.by_label, MIN_LABELLED))
        count = len(types)
        # Each edge teaches both its types, since a new name is judged by its labels.
        places = np.r_[_places(types, edges.by_name), _places(types, edges.by_label)]
        taught = np.tile(np.arange(len(scaled)), 2)[places >= 0]
        places = places[places >= 0]
        graphs = owners_of(edges.starts)[taught]

        usual = _quantiles(scaled[taught], places, count, [0.5])[:, 0]
        offsets = scaled[taught] - usual[places]
        is_signed = bool((edges.weights < 0).any())
        draft = cls(unit, is_signed, types, usual, np.ones(count, bool), np.ones((count, 2)), np.ones(2))
        rough_loads = draft.deviations(edges).loads[graphs]
        without_load = np.bincount(places, np.abs(offsets - rough_loads), count)
        draft = draft.replace(follows=np.bincount(places, np.abs(offsets), count) >= STEADY * without_load)

        loads = draft.deviations(edges).loads
        offsets -= loads[graphs] * draft.follows[places]
        widths = _widths(offsets, places, count, is_accepted[graphs], tail)
        if (edges.weights % 1 == 0).all():  # counts cannot differ by less than 1
            neighbours = unit * np.sinh(usual)[:, None] + [-1, 1]
            widths = np.maximum(widths, np.abs(_scaled(neighbours, unit) - usual[:, None]))
        load_widths = _widths(loads, np.zeros(len(loads), np.int64), 1, is_accepted, tail)[0]
        return draft.replace(widths=widths, load_widths=load_widths)

    def is_consistent(self) -> bool:
        return self.unit > 0 and bool((self.widths > 0).all() and (self.load_widths > 0).all())

    def deviations(self, edges: WeightedEdges) -> Deviations:
        """An edge is compared with those of its names if training had enough, and else with those of its labels."""
        places = _places(self.types, edges.by_name)
        places[places < 0] = _places(self.types, edges.by_label[places < 0])
        judged = np.flatnonzero(places >= 0)
        places = places[judged]
        graphs = owners_of(edges.starts)[judged]
        offsets = _scaled(edges.weights[judged], self.unit) - self.usual[places]

        follows = self.follows[places]
        loads = _quantiles(offsets[follows], graphs[follows], len(edges), [0.5])[:, 0]
        loads[np.bincount(graphs[follows], minlength=len(edges)) < MIN_FOLLOWING] = 0
        shifts = loads[graphs] * follows

        of_edges = np.zeros(len(edges.weights))
        of_edges[judged] = _in_widths(offsets - shifts, self.widths[places])
        ranges = np.full((len(edges.weights), 2), np.nan)
        ranges[judged] = self._unscaled((self.usual[places] + shifts)[:, None] + self.widths[places] * [-1, 1])
        of_loads = _in_widths(loads, self.load_widths)
        largest = of_loads.clip(min=1)
        np.maximum.at(largest, graphs, of_edges[judged])
        return Deviations(of_edges, ranges, of_loads, loads, largest)

    def _unscaled(self, scaled: Floats) -> Floats:
        with np.errstate(over="ignore"):
            weights = self.unit * np.sinh(scaled)
        return np.asarray(weights if self.is_signed else weights.clip(min=0))


def _unit_of(weights: Floats) -> float:
    """Half the least weight, which puts zero a step below it; or, for signed weights, the typical one."""
    sizes = np.abs(weights[weights != 0])
    if not len(sizes):
        return 1.0
    if np.mean(weights < 0) > SIGNED_SHARE:
        return float(np.median(sizes))
    return max(float(sizes.min()) / 2, 1 / MAX_RATIO)


def _scaled(weights: Floats, unit: float) -> Floats:
    limit = unit * MAX_RATIO
    return np.asarray(np.arcsinh(weights.clip(-limit, limit) / unit))


def _common(types: Hashes, least: int) -> Hashes:
    places, distinct = pd.factorize(types)
    return np.asarray(distinct[np.bincount(places) >= least])


def _places(types: Hashes, wanted: Hashes) -> Ints:
    """The position of each among the ascending `types`, or −1."""
    if not len(types):
        return np.full(len(wanted), -1)
    places = np.searchsorted(types, wanted).clip(max=len(types) - 1)
    return np.where(types[places] == wanted, places, -1)


def _quantiles(values: Floats, groups: Ints, count: int, shares: list[float]) -> Floats:
    """(count, shares): the quantiles of each group's values, interpolated as NumPy does; 0 for an empty group."""
    order = np.argsort(values)
    ascending = values[order[np.argsort(groups[order].astype(np.min_scalar_type(count)), kind="stable")]]
    sizes = np.bincount(groups, minlength=count)
    filled = np.flatnonzero(sizes)
    firsts = (np.cumsum(sizes) - sizes)[filled, None]
    ranks = (sizes[filled, None] - 1) * np.array(shares)
    below = ascending[firsts + np.floor(ranks).astype(np.int64)]
    above = ascending[firsts + np.ceil(ranks).astype(np.int64)]
    quantiles = np.zeros((count, len(shares)))
    quantiles[filled] = below + (above - below) * (ranks % 1)
    return quantiles


def _widths(offsets: Floats, groups: Ints, count: int, is_accepted: Bools, tail: float) -> Floats:
    """(count, 2): how far each group's range reaches below 0, and above it."""
    widths = _quantiles(offsets, groups, count, [tail, 1 - tail]) * [-1, 1]
    accepted = _quantiles(offsets[is_accepted], groups[is_accepted], count, [0, 1]) * [-1, 1]
    doubt = 1 + DOUBT / np.bincount(groups, minlength=count).clip(min=1)
    return np.asarray(np.maximum(widths, accepted).clip(min=MIN_WIDTH) * doubt[:, None])


def _in_widths(offsets: Floats, widths: Floats) -> Floats:
    return np.asarray(np.abs(offsets) / np.where(offsets < 0, widths[..., 0], widths[..., 1]))
