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
_RESCALE = 2.0**600  # brings such a square, or one that overflows, back into range without rounding
_THRESHOLD_GROWTH = math.sqrt(1.1)  # the least factor by which a rebuild raises the threshold
_FILL_AFTER_REBUILD = 0.9  # of the cap on clusters, so that the next rebuild is some way off
_MAX_HEIGHT = 64  # every node has two entries or more, so no tree that fits in memory is higher
_SLOT_BLOCK = 8  # a node's slots are padded to a multiple of this, for SIMD loads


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
    entries = clusters + nodes
    slots = math.ceil((branching + 1) / _SLOT_BLOCK) * _SLOT_BLOCK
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
    path = np.empty(_MAX_HEIGHT, np.int64)  # the entries passed on the way down
    margins = np.empty(tree.members.shape[1])  # scratch space for a split
    done = 0
    is_rebuilding = False
    # One call of `_insert` serves new clusters and a rebuild alike, so that it is compiled in only once.
    while is_rebuilding or (done < len(centers) and tree.counts[CLUSTERS] < capacity):
        given = centers, radii, weights
        first = done
        if is_rebuilding:
            given = _heaviest_first(tree)
            first = 0
            threshold = _raised(threshold, _close_neighbor_distance(given[0]))
            _empty(tree)
        stop = _insert(tree, given[0], given[1], given[2], first, threshold, capacity, path, margins)
        if is_rebuilding:
            is_rebuilding = tree.counts[CLUSTERS] > max(1, _FILL_AFTER_REBUILD * most)
        else:
            done = stop
            is_rebuilding = tree.counts[CLUSTERS] > most
    return done, threshold


@inlined
def _raised(threshold: float, neighbor_distance: float) -> float:
    """The next threshold: strictly larger, and wide enough to merge two clusters that are so far apart."""
    grown = math.nextafter(_THRESHOLD_GROWTH * threshold, math.inf)
    return max(grown, neighbor_distance) * (1 + 1e-12)  # so that no rounding decides whether those two merge


@inlined
def _insert(
    tree: Tree, centers: Floats, radii: Floats, weights: Floats, first: int,
    threshold: float, capacity: int, path: Ints, margins: Floats,
) -> int:  # fmt: skip
    """Walk each cluster down by nearest means. The nearest in its leaf absorbs it, or it joins that leaf."""
    counts = tree.counts
    means = tree.means
    members = tree.members
    sizes = tree.sizes
    for row in range(first, len(centers)):
        new = counts[ENTRIES]  # the first free entry holds the row, and is claimed only if none absorbs it
        tree.weights[new] = weights[row]
        tree.radii[new] = radii[row]
        tree.below[new] = CLUSTER
        for column in range(centers.shape[1]):
            means[new, column] = centers[row, column]

        node = counts[ROOT]
        depth = 0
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
            node = tree.below[entry]
            depth += 1

        if node != CLUSTER:
            _add_cluster(tree, node, path, depth, margins)
            if counts[CLUSTERS] == capacity:
                return row + 1
    return len(centers)


@inlined
def _add_cluster(tree: Tree, node: int, path: Ints, depth: int, margins: Floats) -> None:
    """Add the first free entry to the leaf `node`, and split every overfull node on the path back to the root."""
    counts = tree.counts
    members = tree.members
    sizes = tree.sizes
    counts[CLUSTERS] += 1
    entry = _claim(counts, ENTRIES)
    while True:
        members[node, sizes[node]] = entry
        _lay_out(tree.means, entry, tree.laid_out, node, sizes[node])
        sizes[node] += 1
        if sizes[node] < members.shape[1]:
            return
        if depth == 0:  # the tree grows at the top alone, so all leaves stay equally deep
            path[0] = _claim(counts, ENTRIES)
            counts[ROOT] = _claim(counts, NODES)
            members[counts[ROOT], 0] = path[0]
            sizes[counts[ROOT]] = 1
            depth = 1
        depth -= 1
        entry = _claim(counts, ENTRIES)
        sibling = _claim(counts, NODES)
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
    """Copy an entry's mean to its slot. An unsigned index spares numba's check for a negative one."""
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
    size = sizes[node]
    fill = _least_fill(members.shape[1] - 1)
    near = members[node, 0]
    far = near
    for _ in range(2):  # the farthest from the first entry, then the farthest from that one
        near = far
        farthest = 0.0
        for slot in range(size):
            distance = _distance(means, near, members[node, slot])
            if distance > farthest:
                far = members[node, slot]
                farthest = distance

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
            if other < slot:  # of equal margins, the earlier slot ranks first
                rank += margins[other] <= margins[slot]
            else:
                rank += margins[other] < margins[slot]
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
    mean = means[np.uint64(entry)]
    other_mean = means[np.uint64(other)]
    if weights[entry] >= weights[other]:  # the shorter step rounds less
        share = weights[other] / total
        for column in range(len(mean)):
            mean[column] += share * (other_mean[column] - mean[column])
    else:
        share = weights[entry] / total
        for column in range(len(mean)):
            mean[column] = other_mean[column] + share * (mean[column] - other_mean[column])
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
        a = radii[cluster] / unit
        b = radii[other] / unit
        c = distance / unit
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
            best = slot
            least = distance
    return best, least


@allocating
def _heaviest_first(tree: Tree) -> tuple[Floats, Floats, Floats]:
    """The clusters' centres, radii and weights. Shell's sort compiles in a fraction of the time of NumPy's."""
    order = np.empty(tree.counts[CLUSTERS], np.int64)
    count = 0
    weights = tree.weights
    for entry in range(tree.counts[ENTRIES]):
        if tree.below[entry] == CLUSTER:
            order[count] = entry
            count += 1
    gap = count
    while gap > 1:
        gap = gap // 3 + 1
        for last in range(gap, count):
            entry = order[last]
            at = last
            while at >= gap and (weights[order[at - gap]], entry) < (weights[entry], order[at - gap]):
                order[at] = order[at - gap]
                at -= gap
            order[at] = entry

    centers = np.empty((count, tree.means.shape[1]))
    radii = np.empty(count)
    sorted_weights = np.empty(count)
    for at in range(count):
        radii[at] = tree.radii[order[at]]
        sorted_weights[at] = weights[order[at]]
        for column in range(tree.means.shape[1]):
            centers[at, column] = tree.means[order[at], column]
    return centers, radii, sorted_weights


@inlined
def _empty(tree: Tree) -> None:
    for node in range(tree.counts[NODES]):
        tree.sizes[node] = 0
    tree.counts[ENTRIES] = 0
    tree.counts[NODES] = 1
    tree.counts[CLUSTERS] = 0
    tree.counts[ROOT] = 0


@allocating
def _close_neighbor_distance(means: Floats) -> float:
    """The 33rd percentile of the distance to the nearest mean that differs, from an even sample if there are many."""
    count = min(len(means), _NEIGHBOR_SAMPLE)
    distances = np.empty(count)
    squares = np.empty(DOUBLES)
    tile = np.empty((means.shape[1], DOUBLES))
    for place in range(count):
        distances[place] = math.inf
    for first in range(0, len(means), DOUBLES):
        for lane in range(DOUBLES):
            for column in range(means.shape[1]):
                tile[column, lane] = means[min(first + lane, len(means) - 1), column]
        for place in range(count):
            sampled = place * len(means) // count
            lanes.store(squares, (0,), squares_to(means, sampled, sampled, tile, 0)[0])
            for lane in range(min(DOUBLES, len(means) - first)):
                if squares[lane] <= distances[place] ** 2:  # most are ruled out without a square root
                    distance = _distance(means, sampled, first + lane)
                    if 0 < distance < distances[place]:
                        distances[place] = distance
    percentile = highest(distances, count - count // 3)
    return percentile if percentile < math.inf else 0.0


@inlined
def _distance(means: Floats, a: int, b: int) -> float:
    """The distance between two means, even where its square would overflow or underflow."""
    square = _squared_distance(means, a, b)
    if _SMALLEST_SQUARE < square < math.inf:
        return math.sqrt(square)
    scale = 1 / _RESCALE if square > 1 else _RESCALE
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
