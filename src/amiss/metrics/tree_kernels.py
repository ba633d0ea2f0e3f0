"""The arrays of a CF-tree, and the compiled loops that insert into it.

A cluster feature is kept as (weight, mean, radius), where weight·radius² is the sum of squared deviations.
Unlike BIRCH's sums and sums of squares, it loses no digits far from the origin; and since the radius is
never stored squared, it neither overflows nor vanishes at extreme scales.
"""

import math
from typing import NamedTuple

import numpy as np

from amiss._utils.arrays import Floats, Ints
from amiss._utils.compiled import kernel, vector_kernel

CLUSTER = -1  # in `Tree.below`: the entry is a micro-cluster, with no node below it
_SMALLEST_SQUARE = 1e-280  # a smaller sum of squares may have lost terms to underflow


class Tree(NamedTuple):
    """Nodes list entries. An entry is a cluster feature: a micro-cluster, or the sum of the node below it."""

    weights: Floats  # (entries,)
    means: Floats  # (entries, columns)
    radii: Floats  # (entries,)
    below: Ints  # (entries,) a node, or CLUSTER
    members: Ints  # (nodes, branching + 1) a node's entries; the last slot is filled only until it splits
    sizes: Ints  # (nodes,) the slots in use
    counts: Ints  # (4,) indexed by the names below


ENTRIES, NODES, CLUSTERS, ROOT = range(4)


def empty_tree(clusters: int, columns: int, branching: int) -> Tree:
    """A tree of one empty leaf, with room for `clusters` micro-clusters."""
    # Every node but the root has an entry above it and at least `fill` in it, so
    # clusters + (nodes − 1) ≥ fill·(nodes − 1).
    nodes = 1 + clusters // (_least_fill(branching) - 1)
    entries = clusters + nodes
    return Tree(
        weights=np.zeros(entries),
        means=np.zeros((entries, columns)),
        radii=np.zeros(entries),
        below=np.zeros(entries, np.int64),
        members=np.zeros((nodes, branching + 1), np.int64),
        sizes=np.zeros(nodes, np.int64),
        counts=np.array([0, 1, 0, 0], np.int64),
    )


@kernel
def _least_fill(branching: int) -> int:
    """The fewest entries that a split leaves in a node. Two or more keep the height logarithmic."""
    return max(2, branching // 5)


def insert(tree: Tree, centers: Floats, radii: Floats, weights: Floats, threshold: float, most: int) -> int:
    """Insert clusters in order until the tree holds `most`, and return how many went in."""
    centers = centers.view()
    centers.flags.writeable = False  # or numba would compile once for writable rows and once for others
    return _insert(tree, centers, radii, weights, threshold, most)


@kernel
def _insert(tree: Tree, centers: Floats, radii: Floats, weights: Floats, threshold: float, most: int) -> int:
    """Walk each cluster down by nearest means. The nearest in its leaf absorbs it, or it joins that leaf."""
    counts, means, members, sizes = tree.counts, tree.means, tree.members, tree.sizes
    path = np.empty(64, np.int64)  # a tree any higher would hold 2⁶⁴ clusters
    for row in range(len(centers)):
        new = counts[ENTRIES]  # the first free entry holds the row, and is claimed only if none absorbs it
        tree.weights[new], tree.radii[new], tree.below[new] = weights[row], radii[row], CLUSTER
        for column in range(centers.shape[1]):
            means[new, column] = centers[row, column]

        node, depth = counts[ROOT], 0
        while node != CLUSTER and sizes[node] > 0:
            entry, distance = _nearest(means, members, node, sizes[node], new)
            if tree.below[entry] == CLUSTER and distance > threshold:
                break
            _absorb(tree.weights, means, tree.radii, entry, new, distance)
            path[depth] = entry
            node, depth = tree.below[entry], depth + 1

        if node != CLUSTER:
            _add_cluster(tree, node, path, depth)
            if counts[CLUSTERS] == most:
                return row + 1
    return len(centers)


@kernel
def _add_cluster(tree: Tree, node: int, path: Ints, depth: int) -> None:
    """Add the first free entry to the leaf `node`, and split every overfull node on the path back to the root."""
    counts, members, sizes = tree.counts, tree.members, tree.sizes
    counts[CLUSTERS] += 1
    entry = _claim(counts, ENTRIES)
    while True:
        members[node, sizes[node]] = entry
        sizes[node] += 1
        if sizes[node] < members.shape[1]:
            return
        if depth == 0:  # the tree grows at the top alone, so all leaves stay equally deep
            path[0], counts[ROOT] = _claim(counts, ENTRIES), _claim(counts, NODES)
            members[counts[ROOT], 0], sizes[counts[ROOT]] = path[0], 1
            depth = 1
        depth -= 1
        entry, sibling = _claim(counts, ENTRIES), _claim(counts, NODES)
        _split(tree.means, members, sizes, node, sibling)
        _summarise(tree, path[depth], node)
        _summarise(tree, entry, sibling)
        node = tree.below[path[depth - 1]] if depth > 0 else counts[ROOT]


@kernel
def _claim(counts: Ints, kind: int) -> int:
    """Take the next free entry or node."""
    counts[kind] += 1
    return counts[kind] - 1  # type: ignore[no-any-return]


@kernel
def _split(means: Floats, members: Ints, sizes: Ints, node: int, sibling: int) -> None:
    """Share a node's entries with an empty sibling, by the nearer of two entries that lie far apart."""
    size, fill = sizes[node], _least_fill(members.shape[1] - 1)
    near = far = members[node, 0]
    for _ in range(2):  # the farthest from the first entry, then the farthest from that one
        near, farthest = far, 0.0
        for slot in range(size):
            distance = _distance(means, near, members[node, slot])
            if distance > farthest:
                far, farthest = members[node, slot], distance

    staying, margins = 0, np.empty(size)  # a negative margin: nearer to `near`
    for slot in range(size):
        entry = members[node, slot]
        margins[slot] = _distance(means, entry, near) - _distance(means, entry, far)
        staying += margins[slot] <= 0
    staying = min(max(staying, fill), size - fill)

    sizes[node] = 0
    for slot in range(size):
        rank = 0
        for other in range(size):
            rank += margins[other] <= margins[slot] if other < slot else margins[other] < margins[slot]
        home = node if rank < staying else sibling
        members[home, sizes[home]] = members[node, slot]
        sizes[home] += 1


@kernel
def _summarise(tree: Tree, entry: int, node: int) -> None:
    """Make `entry` the sum of the entries in `node`."""
    first = tree.members[node, 0]
    tree.weights[entry], tree.radii[entry], tree.below[entry] = tree.weights[first], tree.radii[first], node
    for column in range(tree.means.shape[1]):
        tree.means[entry, column] = tree.means[first, column]
    for slot in range(1, tree.sizes[node]):
        member = tree.members[node, slot]
        _absorb(tree.weights, tree.means, tree.radii, entry, member, _distance(tree.means, entry, member))


@kernel
def _absorb(weights: Floats, means: Floats, radii: Floats, entry: int, other: int, distance: float) -> None:
    """Add `other` to `entry`, whose means are `distance` apart.

    With shares p and q of the joint weight, r² = p·r₁² + q·r₂² + p·q·distance².
    """
    total = weights[entry] + weights[other]
    p, q = weights[entry] / total, weights[other] / total
    weights[entry] = total
    heavy, light = (entry, other) if p >= q else (other, entry)  # the shorter step rounds less
    step = min(p, q)
    for column in range(means.shape[1]):
        means[entry, column] = means[heavy, column] + step * (means[light, column] - means[heavy, column])
    unit = max(radii[entry], radii[other], distance)
    if unit > 0:
        a, b, c = radii[entry] / unit, radii[other] / unit, distance / unit
        radii[entry] = unit * math.sqrt(p * a * a + q * b * b + p * q * c * c)


@kernel
def _nearest(means: Floats, members: Ints, node: int, size: int, target: int) -> tuple[int, float]:
    """The entry of `node` that is nearest to `target`, and its distance."""
    best, least = members[node, 0], math.inf
    for slot in range(size):
        square = _squared_distance(means, members[node, slot], target)
        if square < least:
            best, least = members[node, slot], square
    if _SMALLEST_SQUARE < least < math.inf:
        return best, math.sqrt(least)
    least = math.inf  # the squares are out of range, and cannot be compared
    for slot in range(size):
        distance = _distance(means, members[node, slot], target)
        if distance < least:
            best, least = members[node, slot], distance
    return best, least


@kernel
def neighbor_distances(means: Floats, chosen: Ints) -> Floats:
    """Each chosen mean's distance to the nearest that differs from it, or 0 if none does."""
    distances = np.empty(len(chosen))
    for place in range(len(chosen)):
        least = math.inf
        for other in range(len(means)):
            if _squared_distance(means, chosen[place], other) > least * least:
                continue  # most are ruled out without a square root
            distance = _distance(means, chosen[place], other)
            if 0 < distance < least:
                least = distance
        distances[place] = least if least < math.inf else 0.0
    return distances


@kernel
def _distance(means: Floats, a: int, b: int) -> float:
    """The distance between two means, even where its square would overflow or underflow."""
    square = _squared_distance(means, a, b)
    if _SMALLEST_SQUARE < square < math.inf:
        return math.sqrt(square)
    scale = 2.0**-600 if square > 1 else 2.0**600
    square = 0.0
    for column in range(means.shape[1]):
        difference = (means[a, column] - means[b, column]) * scale
        square += difference * difference
    return math.sqrt(square) / scale


@vector_kernel
def _squared_distance(means: Floats, a: int, b: int) -> float:
    """The innermost loop of the tree."""
    square = 0.0
    for column in range(means.shape[1]):
        difference = means[a, column] - means[b, column]
        square += difference * difference
    return square
