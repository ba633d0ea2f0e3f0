"""Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006), which scikit-learn grows and plain arrays hold."""

from typing import Annotated, Any, Self

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints, Singles
from amiss.core.compiled import kernel
from amiss.core.storage.records import Record, Shape, are_indices

TREES = 100
MIN_LEAF_ITEMS = 3  # so that no leaf learns one item by heart
MIN_FAULT_LEAVES = 3  # leaves are smaller if the faults could not fill so many


class Forest(Record):
    """All trees' nodes in one list. An item's vote is the mean share of faults in its leaves."""

    width: int  # features
    roots: Annotated[Ints, Shape("trees")]
    features: Annotated[Ints, Shape("nodes")]  # −1 at a leaf
    thresholds: Annotated[Floats, Shape("nodes")]
    children: Annotated[Ints, Shape("nodes", 2)]  # for a value up to the threshold, and over it
    shares: Annotated[Floats, Shape("nodes")]  # of faults, which weigh as much in all as the normal items

    @classmethod
    def fit(cls, matrix: Singles, is_fault: Bools) -> tuple[Self, Floats]:
        """Grow a forest on (items, features). Returns it, and each item's vote by the trees that did not see it."""
        from sklearn.tree import ExtraTreeClassifier  # slow to import

        rng = np.random.default_rng(0)
        weights = np.where(is_fault, 1 / is_fault.sum(), 1 / (~is_fault).sum())
        leaf_items = min(MIN_LEAF_ITEMS, max(1, int(is_fault.sum()) // MIN_FAULT_LEAVES))
        by_column = np.asfortranarray(matrix)
        trees = []
        vote_sums = np.zeros(len(matrix))
        vote_counts = np.zeros(len(matrix))
        for seed in range(TREES):
            copies = rng.poisson(1, len(matrix))  # a bootstrap sample, as weights
            classifier = ExtraTreeClassifier(min_samples_leaf=leaf_items, random_state=seed)
            tree = classifier.fit(by_column, is_fault[:, None], copies * weights).tree_
            trees.append(tree)
            unseen = np.flatnonzero(copies == 0)
            vote_sums[unseen] += tree.value[tree.apply(matrix[unseen]), 0, 1]
            vote_counts[unseen] += 1
        return cls._of_trees(trees, matrix.shape[1]), vote_sums / vote_counts.clip(min=1)

    @classmethod
    def _of_trees(cls, trees: list[Any], width: int) -> Self:
        """Join scikit-learn's trees into one list of nodes."""
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        children = [
            np.c_[tree.children_left, tree.children_right] + root for tree, root in zip(trees, roots, strict=True)
        ]
        return cls(
            width=width,
            roots=roots,
            features=np.concatenate([tree.feature for tree in trees]).clip(min=-1).astype(np.int64),
            thresholds=np.concatenate([tree.threshold for tree in trees]),
            children=np.concatenate(children).astype(np.int64),
            shares=np.concatenate([tree.value[:, 0, 1] for tree in trees]),
        )

    def is_consistent(self) -> bool:
        """A child follows its parent, so that every walk ends."""
        forks = np.flatnonzero(self.features >= 0)
        return (
            len(self.roots) > 0
            and are_indices(self.roots, len(self.features))
            and are_indices(self.features, self.width, least=-1)
            and are_indices(self.children[forks], len(self.features))
            and bool((self.children[forks] > forks[:, None]).all())
        )

    def votes(self, matrix: Singles) -> Floats:
        """Return each item's vote, from 0 for normal to 1 for a fault."""
        return self._walked(matrix, np.empty((0, 0)))

    def gains(self, matrix: Singles) -> Floats:
        """Return (items, features): how far the forks on each feature raised each vote (Saabas's attribution)."""
        gains = np.zeros(matrix.shape)
        self._walked(matrix, gains)
        return gains

    def _walked(self, matrix: Singles, gains: Floats) -> Floats:
        if matrix.shape[1] != self.width:
            raise ValueError(f"the forest has {self.width} features, and the items have {matrix.shape[1]}")
        return _walk(matrix, self.roots, self.features, self.thresholds, self.children, self.shares, gains)


@kernel
def _walk(
    matrix: Singles, roots: Ints, features: Ints, thresholds: Floats, children: Ints, shares: Floats, gains: Floats
) -> Floats:
    """Walk each item down every tree, and return its vote. It also adds to the `gains`, unless those are empty."""
    votes = np.zeros(len(matrix))
    for root in roots:
        for row in range(len(matrix)):
            node = root
            while features[node] >= 0:
                side = 1 if matrix[row, features[node]] > thresholds[node] else 0
                child = children[node, side]
                if len(gains):
                    gains[row, features[node]] += (shares[child] - shares[node]) / len(roots)
                node = child
            votes[row] += shares[node] / len(roots)
    return votes
