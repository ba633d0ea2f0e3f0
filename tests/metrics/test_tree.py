"""The CF-tree against a naive version that keeps its rows, and its invariants on any input."""

import doctest
import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

from amiss.errors import AmissError
from amiss.metrics import tree as tree_module
from amiss.metrics.tree import CFTree
from amiss.metrics.tree_kernels import CLUSTER, ROOT


class NaiveTree:
    """A node is a list of entries. An entry is a node, or in a leaf an array of rows."""

    def __init__(self, rows, cap, threshold, branching):
        self.root, self.threshold, self.branching = [], threshold, branching
        self.first_rows = []  # of the clusters, in the order of their creation
        for row in rows:
            self.add(row[None])
            if len(clusters_in(self.root)) > cap:
                while len(clusters_in(self.root)) > max(1, 0.9 * cap):
                    self.rebuild()

    def clusters(self):
        return sorted(clusters_in(self.root), key=lambda rows: self.first_rows.index(tuple(rows[0])))

    def add(self, rows):
        nodes = self.add_below(self.root, rows)
        self.root = nodes if len(nodes) == 2 else nodes[0]

    def add_below(self, node, rows):
        gaps = [distance(entry, rows) for entry in node]
        best = np.argmin(gaps) if node else None
        if node and isinstance(node[best], list):
            node[best], *sibling = self.add_below(node[best], rows)
            node += sibling
        elif node and gaps[best] <= self.threshold:
            node[best] = np.vstack([node[best], rows])
        else:
            node.append(rows)
            self.first_rows.append(tuple(rows[0]))
        return self.split(node) if len(node) > self.branching else [node]

    def split(self, node):
        near = max(node, key=lambda entry: distance(entry, node[0]))
        far = max(node, key=lambda entry: distance(entry, near))
        leanings = np.array([distance(entry, near) - distance(entry, far) for entry in node])
        fill = max(2, self.branching // 5)
        cut = np.clip(sum(leanings <= 0), fill, len(node) - fill)
        return [[node[slot] for slot in sorted(half)] for half in np.split(np.argsort(leanings), [cut])]

    def rebuild(self):
        clusters = self.clusters()
        gaps = sorted(min(distance(a, b) for b in clusters if b is not a) for a in clusters)
        self.threshold = max(math.sqrt(1.1) * self.threshold, gaps[len(gaps) // 3]) * (1 + 1e-12)
        self.root, self.first_rows = [], []
        for cluster in sorted(clusters, key=len, reverse=True):
            self.add(cluster)


def clusters_in(entry):
    if isinstance(entry, list):
        return [cluster for member in entry for cluster in clusters_in(member)]
    return [entry]


def distance(a, b):
    return math.dist(np.vstack(clusters_in(a)).mean(axis=0), np.vstack(clusters_in(b)).mean(axis=0))


def features(tree):
    """One row a cluster: weight, radius, centre."""
    return np.column_stack([tree.weights, tree.radii, tree.centers])


def pooled(weights, means, radii):
    """The weight, mean and radius of several clusters together."""
    mean = np.average(means, axis=0, weights=weights)
    squares = radii**2 + ((means - mean) ** 2).sum(axis=1)
    return np.array([weights.sum(), math.sqrt(np.average(squares, weights=weights)), *mean])


def assert_sound(tree, rows):
    """The tree is balanced, within its limits, and at every level a true summary of `rows`."""
    inner, unit = tree._tree, np.abs(rows).max() or 1.0
    tolerance = {"rtol": 1e-9, "atol": 1e-9 + 1e-320 / unit}  # subnormal numbers have few digits
    means, radii, depths = inner.means / unit, inner.radii / unit, []

    def visit(node, depth):
        entries = inner.members[node, : inner.sizes[node]]
        assert (2 if depth else 1) <= len(entries) <= tree.branching
        for entry in entries:
            if inner.below[entry] == CLUSTER:
                depths.append(depth)
            else:
                weight, radii[entry], *mean = visit(inner.below[entry], depth + 1)  # only clusters keep a radius
                assert_allclose([inner.weights[entry], *means[entry]], [weight, *mean], **tolerance)
        return pooled(inner.weights[entries], means[entries], radii[entries])

    whole = pooled(np.ones(len(rows)), rows / unit, np.zeros(len(rows)))
    assert_allclose(visit(inner.counts[ROOT], 0), whole, **tolerance)
    assert_allclose(pooled(tree.weights, tree.centers / unit, tree.radii / unit), whole, **tolerance)
    assert len(set(depths)) == 1
    assert len(depths) == len(tree.weights) <= tree.max_clusters


def blobs(rows, columns=3, seed=0):
    random = np.random.default_rng(seed)
    return random.normal(0, 6, (8, columns))[random.integers(8, size=rows)] + random.normal(size=(rows, columns))


@st.composite
def tables(draw):
    """Either arbitrary floats, or many rows at any scale, perhaps repeated, perhaps sorted."""
    shape = draw(st.integers(2, 300)), draw(st.integers(1, 5))
    if draw(st.booleans()):
        return draw(arrays(float, shape, elements=st.floats(-1e300, 1e300)))
    rows = blobs(*shape, seed=draw(st.integers(0, 99))).round(draw(st.sampled_from([-1, 0, 9])))
    rows *= 10.0 ** draw(st.integers(-320, 298))
    return np.sort(rows, axis=0) if draw(st.booleans()) else rows


limits = st.tuples(st.integers(1, 200), st.sampled_from([0.0, 0.5, 1e100]), st.integers(3, 20))
many = settings(derandomize=True, deadline=None, max_examples=150, database=None)


@pytest.mark.parametrize(
    ("cap", "threshold", "branching"), [(999, 0, 3), (999, 1, 4), (999, 1, 20), (40, 0, 50), (30, 0, 5), (1, 0, 3)]
)
def test_matches_the_naive_tree(cap, threshold, branching):
    rows = blobs(250)
    naive = NaiveTree(rows, cap, threshold, branching)
    tree = CFTree(cap, threshold, branching).partial_fit(rows)
    expected = [[len(c), math.sqrt(c.var(axis=0).sum()), *c.mean(axis=0)] for c in naive.clusters()]
    assert_allclose(features(tree), expected, atol=1e-9)
    assert tree.threshold == pytest.approx(naive.threshold)


@many
@given(tables(), limits)
def test_any_table_gives_a_sound_tree(rows, limits):
    assert_sound(CFTree(*limits).partial_fit(rows), rows)


@many
@given(tables(), limits, st.lists(st.integers(0, 300), max_size=6))
def test_cuts_and_pickling_change_nothing(rows, limits, cuts):
    whole, pieces = CFTree(*limits).partial_fit(rows), CFTree(*limits)
    for piece in np.split(rows, sorted(cuts)):
        pieces = pickle.loads(pickle.dumps(pieces.partial_fit(piece)))
    assert_array_equal(features(pieces), features(whole))
    assert pieces.threshold == whole.threshold


@many
@given(tables(), limits, limits)
def test_merge_summarises_both_and_leaves_the_other_alone(rows, limits, other_limits):
    tree, other = CFTree(*limits).partial_fit(rows[::2]), CFTree(*other_limits).partial_fit(rows[1::2])
    before = pickle.dumps(other)
    assert tree.merge(other) is tree
    assert_sound(tree, rows)
    assert tree.threshold >= other.threshold
    assert pickle.dumps(other) == before


def test_merge_with_nothing_and_with_itself():
    rows = blobs(200)
    tree = CFTree(30).merge(CFTree()).merge(CFTree(30).partial_fit(rows)).merge(CFTree())
    assert_sound(tree.merge(tree), np.vstack([rows, rows]))


def test_saved_clusters_come_back_exactly():
    tree = CFTree(100).partial_fit(blobs(2000))
    assert_array_equal(features(CFTree(100).add_clusters(tree.centers, tree.radii, tree.weights)), features(tree))


def test_a_light_cluster_is_not_lost_in_a_heavy_one():
    tree = CFTree(threshold=2e9).add_clusters([[1e9], [0.1]], [0, 0], [1e-30, 0.5])
    assert_allclose(features(tree), [[0.5, math.sqrt(2e-12), 0.1]], rtol=1e-9)


def test_small_spread_survives_far_from_the_origin():
    rows = 1e9 + np.random.default_rng(0).normal(0, 0.01, (20_000, 2))
    tree = CFTree(1).partial_fit(rows)
    assert_allclose(tree.centers[0] - 1e9, (rows - 1e9).mean(axis=0), atol=2e-5)
    assert_allclose(tree.radii, math.sqrt((rows - 1e9).var(axis=0).sum()), rtol=1e-4)


@pytest.mark.parametrize("scale", [2.0**-900, 2.0**900])
def test_extreme_scales_give_the_same_clusters(scale):
    rows = blobs(500, columns=1)
    plain, scaled = (CFTree(40, branching=6).partial_fit(rows), CFTree(40, branching=6).partial_fit(rows * scale))
    assert_allclose(features(scaled) / [1, scale, scale], features(plain))


def test_duplicates_share_a_cluster_of_no_radius():
    tree = CFTree(3).partial_fit(np.tile([[0.1], [0.7], [1e9]], (500, 1)))
    assert features(tree).tolist() == [[500, 0, 0.1], [500, 0, 0.7], [500, 0, 1e9]]
    assert tree.threshold == 0


@pytest.mark.parametrize("cap", [1, 2, 50])
def test_rows_that_double_forever_end(cap):
    rows = 2.0 ** np.arange(-1074, 996)[:, None]
    assert_sound(CFTree(cap, branching=3).partial_fit(rows), rows)


@pytest.mark.parametrize(("cap", "branching"), [(10**12, 3), (2500, 50), (2500, 10**12)])
def test_room_grows_with_the_clusters(cap, branching):
    rows = np.sort(blobs(3000, columns=1), axis=0)
    assert_sound(CFTree(cap, branching=branching).partial_fit(rows), rows)


def test_size_does_not_grow_with_the_rows():
    few, plenty = (pickle.dumps(CFTree(50).partial_fit(blobs(rows))) for rows in (100, 50_000))
    assert len(few) == len(plenty)


def test_any_layout_of_numbers_is_read_alike():
    rows = blobs(100).round()
    frozen = np.broadcast_to(rows, rows.shape)
    for form in (rows.tolist(), rows.astype(int), rows.astype(np.float32), np.asfortranarray(rows), frozen):
        assert_array_equal(features(CFTree(9).partial_fit(form)), features(CFTree(9).partial_fit(rows)))


def test_no_rows_give_no_clusters():
    assert features(CFTree().partial_fit(np.empty((0, 3)))).size == 0


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("partial_fit", ([[1, 2], [3, np.nan]],), r"X\[1, 1\] is nan"),
        ("partial_fit", ([[1, -np.inf]],), "is -inf"),
        ("partial_fit", ([[1, None]],), "missing"),
        ("partial_fit", ([[1, 1e308]],), "beyond"),
        ("partial_fit", ([[1, 2, 3]],), "3 columns, but this tree has 2"),
        ("partial_fit", ([1, 2],), "shape"),
        ("partial_fit", (5,), "shape"),
        ("partial_fit", ([[]],), "at least one column"),
        ("partial_fit", ([[1, 2], [3]],), "rectangular"),
        ("partial_fit", ([["a", "b"]],), "real numbers"),
        ("partial_fit", ([[1j, 2]],), "real numbers"),
        ("add_clusters", ([[1, 2]], [1, 1], [1]), "one value for each"),
        ("add_clusters", ([[1, 2]], [-1], [1]), "radii must be"),
        ("add_clusters", ([[1, 2]], [1], [0]), "weights more than 0"),
        ("add_clusters", ([[1, 2]], [1], [np.nan]), r"weights\[0\] is nan"),
        ("merge", ([[1, 2]],), "takes a CFTree"),
    ],
)
def test_bad_input_leaves_the_tree_as_it_was(method, arguments, message):
    tree = CFTree(10).partial_fit(blobs(50, columns=2))
    before = pickle.dumps(tree)
    with pytest.raises(AmissError, match=message):
        getattr(tree, method)(*arguments)
    assert pickle.dumps(tree) == before


def test_merging_another_width_keeps_the_threshold():
    tree = CFTree().partial_fit([[1, 2]])
    with pytest.raises(AmissError, match="has 1 column"):
        tree.merge(CFTree(threshold=5).partial_fit([[1]]))
    assert tree.threshold == 0


@pytest.mark.parametrize(
    ("name", "value"),
    [("max_clusters", 0), ("max_clusters", 2.5), ("branching", 2)]
    + [("threshold", value) for value in (-1, math.nan, math.inf, "1")],
)
def test_bad_parameters_are_named(name, value):
    with pytest.raises(AmissError, match=name):
        CFTree(**{name: value})


def test_the_docstring_examples_run():
    assert not doctest.testmod(tree_module).failed
