"""The arrays of a CF-tree, and the compiled loops that insert into it.

A cluster feature is kept as (weight, mean, radius), where weight·radius² is the sum of squared deviations.
Unlike BIRCH's sums and sums of squares, it loses no digits far from the origin; and since the radius is
never stored squared, it neither overflows nor vanishes at extreme scales.
"""

import math
from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Floats, Ints
from amiss.core.compiled import allocating, inlined, kernel, vector_inlined
from amiss.core.statistics import highest
from amiss.search import lanes
from amiss.search.exact import nearest_column
from amiss.search.lanes import DOUBLES
from amiss.search.tiles import aligned, squares_to

CLUSTER = -1  # in `Tree.below`: the entry is a micro-cluster, with no node below it
_NEIGHBOR_SAMPLE = 128  # the clusters whose nearest neighbours set a new threshold
_SMALLEST_SQUARE = 1e-280  # a smaller sum of squares may have lost terms to underflow


class Tree(NamedTuple):
    """Nodes list entries. An entry is a cluster feature: a micro-cluster, or the sum of the node below it."""

    weights: Floats  # (entries,)
    means: Floats  # (entries, columns)
    radii: Floats  # (entries,) of the micro-clusters alone: a walk down needs only means
    below: Ints  # (entries,) a node, or CLUSTER
    members: Ints  # (nodes, branching + 1) a node's entries; the last slot is filled only until it splits
    laid_out: Floats  # (nodes, columns, slots) their means again, side by side for `nearest_column`
    sizes: Ints  # (nodes,) the slots in use
    counts: Ints  # (4,) indexed by the names below


ENTRIES, NODES, CLUSTERS, ROOT = range(4)


def empty_tree(clusters: int, columns: int, branching: int) -> Tree:
    """A tree of one empty leaf, with room for `clusters` micro-clusters."""
    # Every node but the root has an entry above it and at least `fill` in it, so
    # clusters + (nodes − 1) ≥ fill·(nodes − 1).
    nodes = 1 + clusters // (_least_fill(branching) - 1)
    entries, slots = clusters + nodes, -(-(branching + 1) // 8) * 8
    return Tree(
        weights=np.zeros(entries),
        means=np.zeros((entries, columns)),
        radii=np.zeros(entries),
        below=np.zeros(entries, np.int64),
        members=np.zeros((nodes, branching + 1), np.int64),
        laid_out=aligned((nodes + 1 + DOUBLES // (max(columns, 1) * slots), columns, slots)),
        sizes=np.zeros(nodes, np.int64),
        counts=np.array([0, 1, 0, 0], np.int64),
    )


@inlined
def _least_fill(branching: int) -> int:
    """The fewest entries that a split leaves in a node. Two or more keep the height logarithmic."""
    return max(2, branching // 5)


@kernel
def insert(
    tree: Tree, centers: Floats, radii: Floats, weights: Floats, threshold: float, capacity: int, most: int
) -> tuple[int, float]:
    """Insert clusters in order, until the tree must grow its `capacity`. Returns how many went in, and the threshold.

    With more than `most` clusters, it raises the threshold and reinserts them, until a tenth of that cap is free.
    This ends, since the threshold grows geometrically and no distance is infinite.
    """
    path, margins = np.empty(64, np.int64), np.empty(tree.members.shape[1])  # no tree is higher, or has fuller nodes
    done, is_rebuilding = 0, False
    while is_rebuilding or (done < len(centers) and tree.counts[CLUSTERS] < capacity):
        given, first = (centers, radii, weights), done
        if is_rebuilding:
            given, first = _heaviest_first(tree), 0
            threshold = max(math.nextafter(math.sqrt(1.1) * threshold, math.inf), _close_neighbor_distance(given[0]))
            threshold *= 1 + 1e-12  # so that no rounding decides whether those two neighbours merge
            _empty(tree)
        stop = _insert(tree, given[0], given[1], given[2], first, threshold, capacity, path, margins)
        done = done if is_rebuilding else stop
        is_rebuilding = tree.counts[CLUSTERS] > (max(1, 0.9 * most) if is_rebuilding else most)
    return done, threshold


@inlined
def _insert(
    tree: Tree, centers: Floats, radii: Floats, weights: Floats, first: int,
    threshold: float, capacity: int, path: Ints, margins: Floats,
) -> int:  # fmt: skip
    """Walk each cluster down by nearest means. The nearest in its leaf absorbs it, or it joins that leaf."""
    counts, means, members, sizes = tree.counts, tree.means, tree.members, tree.sizes
    for row in range(first, len(centers)):
        new = counts[ENTRIES]  # the first free entry holds the row, and is claimed only if none absorbs it
        tree.weights[new], tree.radii[new], tree.below[new] = weights[row], radii[row], CLUSTER
        for column in range(centers.shape[1]):
            means[new, column] = centers[row, column]

        node, depth = counts[ROOT], 0
        while node != CLUSTER and sizes[node] > 0:
            slot, distance = _nearest(means, members, tree.laid_out, node, sizes[node], new)
            entry = members[node, slot]
            if tree.below[entry] == CLUSTER and distance > threshold:
                break
            if tree.below[entry] == CLUSTER:
                _widen(tree.weights, tree.radii, entry, new, distance)
            _absorb(tree.weights, means, entry, new)
            _lay_out(means, entry, tree.laid_out, node, slot)
            path[depth] = entry
            node, depth = tree.below[entry], depth + 1

        if node != CLUSTER:
            _add_cluster(tree, node, path, depth, margins)
            if counts[CLUSTERS] == capacity:
                return row + 1
    return len(centers)


@inlined
def _add_cluster(tree: Tree, node: int, path: Ints, depth: int, margins: Floats) -> None:
    """Add the first free entry to the leaf `node`, and split every overfull node on the path back to the root."""
    counts, members, sizes = tree.counts, tree.members, tree.sizes
    counts[CLUSTERS] += 1
    entry = _claim(counts, ENTRIES)
    while True:
        members[node, sizes[node]] = entry
        _lay_out(tree.means, entry, tree.laid_out, node, sizes[node])
        sizes[node] += 1
        if sizes[node] < members.shape[1]:
            return
        if depth == 0:  # the tree grows at the top alone, so all leaves stay equally deep
            path[0], counts[ROOT] = _claim(counts, ENTRIES), _claim(counts, NODES)
            members[counts[ROOT], 0], sizes[counts[ROOT]] = path[0], 1
            depth = 1
        depth -= 1
        entry, sibling = _claim(counts, ENTRIES), _claim(counts, NODES)
        _split(tree.means, members, sizes, node, sibling, margins)
        parent = tree.below[path[depth - 1]] if depth > 0 else counts[ROOT]
        for above, below in ((path[depth], node), (entry, sibling)):
            _summarise(tree, above, below)
        for changed in (node, sibling, parent):
            for slot in range(sizes[changed]):
                _lay_out(tree.means, members[changed, slot], tree.laid_out, changed, slot)
        node = parent


@inlined
def _lay_out(means: Floats, entry: int, laid_out: Floats, node: int, slot: int) -> None:
    for column in range(means.shape[1]):
        laid_out[np.uint64(node), column, np.uint64(slot)] = means[np.uint64(entry), column]


@inlined
def _claim(counts: Ints, kind: int) -> int:
    """Take the next free entry or node."""
    counts[kind] += 1
    return counts[kind] - 1  # type: ignore[no-any-return]


@inlined
def _split(means: Floats, members: Ints, sizes: Ints, node: int, sibling: int, margins: Floats) -> None:
    """Share a node's entries with an empty sibling, by the nearer of two entries that lie far apart."""
    size, fill = sizes[node], _least_fill(members.shape[1] - 1)
    near = far = members[node, 0]
    for _ in range(2):  # the farthest from the first entry, then the farthest from that one
        near, farthest = far, 0.0
        for slot in range(size):
            distance = _distance(means, near, members[node, slot])
            if distance > farthest:
                far, farthest = members[node, slot], distance

    staying = 0  # a negative margin: nearer to `near`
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


@inlined
def _summarise(tree: Tree, entry: int, node: int) -> None:
    """Make `entry` the sum of the entries in `node`."""
    first = tree.members[node, 0]
    tree.weights[entry] = tree.weights[first]
    tree.below[entry] = node
    for column in range(tree.means.shape[1]):
        tree.means[entry, column] = tree.means[first, column]
    for slot in range(1, tree.sizes[node]):
        _absorb(tree.weights, tree.means, entry, tree.members[node, slot])


@inlined
def _absorb(weights: Floats, means: Floats, entry: int, other: int) -> None:
    """Add the weight of `other` to `entry`, and move its mean."""
    total = weights[entry] + weights[other]
    own = means[np.uint64(entry)]
    theirs = means[np.uint64(other)]
    if weights[entry] >= weights[other]:  # the shorter step rounds less
        share = weights[other] / total
        for column in range(len(own)):
            own[column] += share * (theirs[column] - own[column])
    else:
        share = weights[entry] / total
        for column in range(len(own)):
            own[column] = theirs[column] + share * (own[column] - theirs[column])
    weights[entry] = total


@inlined
def _widen(weights: Floats, radii: Floats, cluster: int, other: int, distance: float) -> None:
    """Give `cluster` the radius that it has once it absorbs `other`, whose mean is `distance` away.

    With shares p and q of the joint weight, r² = p·r₁² + q·r₂² + p·q·distance².
    """
    total = weights[cluster] + weights[other]
    p = weights[cluster] / total
    q = weights[other] / total
    unit = max(radii[cluster], radii[other], distance)
    if unit > 0:
        a, b, c = radii[cluster] / unit, radii[other] / unit, distance / unit
        radii[cluster] = unit * math.sqrt(p * a * a + q * b * b + p * q * c * c)


@inlined
def _nearest(means: Floats, members: Ints, laid_out: Floats, node: int, size: int, target: int) -> tuple[int, float]:
    """The slot of `node` whose entry is nearest to `target`, and its distance."""
    best, least = nearest_column(means, target, laid_out[node], size)
    if _SMALLEST_SQUARE < least < math.inf:
        return best, math.sqrt(least)
    least = math.inf  # the squares are out of range, and cannot be compared
    for slot in range(size):
        distance = _distance(means, members[node, slot], target)
        if distance < least:
            best, least = slot, distance
    return best, least


@allocating
def _heaviest_first(tree: Tree) -> tuple[Floats, Floats, Floats]:
    """The clusters' centres, radii and weights. Shell's sort compiles in a fraction of the time of NumPy's."""
    order, count, weights = np.empty(tree.counts[CLUSTERS], np.int64), 0, tree.weights
    for entry in range(tree.counts[ENTRIES]):
        if tree.below[entry] == CLUSTER:
            order[count], count = entry, count + 1
    gap = count
    while gap > 1:
        gap = gap // 3 + 1
        for last in range(gap, count):
            entry, at = order[last], last
            while at >= gap and (weights[order[at - gap]], entry) < (weights[entry], order[at - gap]):
                order[at], at = order[at - gap], at - gap
            order[at] = entry
    found = np.empty((count, tree.means.shape[1])), np.empty(count), np.empty(count)
    for at in range(count):
        found[1][at], found[2][at] = tree.radii[order[at]], weights[order[at]]
        for column in range(tree.means.shape[1]):
            found[0][at, column] = tree.means[order[at], column]
    return found


@inlined
def _empty(tree: Tree) -> None:
    for node in range(tree.counts[NODES]):
        tree.sizes[node] = 0
    tree.counts[ENTRIES], tree.counts[NODES], tree.counts[CLUSTERS], tree.counts[ROOT] = 0, 1, 0, 0


@allocating
def _close_neighbor_distance(means: Floats) -> float:
    """The 33rd percentile of the distance to the nearest mean that differs, from an even sample if there are many."""
    count = min(len(means), _NEIGHBOR_SAMPLE)
    distances, squares, tile = np.empty(count), np.empty(DOUBLES), np.empty((means.shape[1], DOUBLES))
    for place in range(count):
        distances[place] = math.inf
    for first in range(0, len(means), DOUBLES):
        for lane in range(DOUBLES):
            for column in range(means.shape[1]):
                tile[column, lane] = means[min(first + lane, len(means) - 1), column]
        for place in range(count):
            own = place * len(means) // count
            lanes.store(squares, (0,), squares_to(means, own, own, tile, 0)[0])
            for lane in range(min(DOUBLES, len(means) - first)):
                if squares[lane] <= distances[place] ** 2:  # most are ruled out without a square root
                    distance = _distance(means, own, first + lane)
                    distances[place] = distance if 0 < distance < distances[place] else distances[place]
    found = highest(distances, count - count // 3)
    return found if found < math.inf else 0.0


@inlined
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


@vector_inlined
def _squared_distance(means: Floats, a: int, b: int) -> float:
    square = 0.0
    for column in range(means.shape[1]):
        difference = means[a, column] - means[b, column]
        square += difference * difference
    return square
