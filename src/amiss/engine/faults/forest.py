"""Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006), which scikit-learn grows and plain arrays hold."""

from typing import Annotated, Self

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints, Singles
from amiss.core.compiled import kernel
from amiss.core.storage.records import Record, Shape, are_indices

TREES, ROWS_A_LEAF = 100, 3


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
        """The forest; and each item's vote by the trees that did not see it."""
        from sklearn.tree import ExtraTreeClassifier

        rng, grown = np.random.default_rng(0), []
        sums, counts = np.zeros((2, len(matrix)))
        weights = np.where(is_fault, 1 / is_fault.sum(), 1 / (~is_fault).sum())
        leaf = min(ROWS_A_LEAF, max(1, int(is_fault.sum()) // ROWS_A_LEAF))
        by_column = np.asfortranarray(matrix)
        for seed in range(TREES):
            copies = rng.poisson(1, len(matrix))
            tree = ExtraTreeClassifier(min_samples_leaf=leaf, random_state=seed)
            grown.append(tree.fit(by_column, is_fault[:, None], copies * weights).tree_)
            unseen = np.flatnonzero(copies == 0)
            sums[unseen] += tree.tree_.value[tree.tree_.apply(matrix[unseen]), 0, 1]
            counts[unseen] += 1
        roots = np.cumsum([0, *(tree.node_count for tree in grown[:-1])])
        children = [
            np.c_[tree.children_left, tree.children_right] + root for tree, root in zip(grown, roots, strict=True)
        ]
        forest = cls(
            matrix.shape[1],
            roots,
            np.concatenate([tree.feature for tree in grown]).clip(min=-1).astype(np.int64),
            np.concatenate([tree.threshold for tree in grown]),
            np.concatenate(children).astype(np.int64),
            np.concatenate([tree.value[:, 0, 1] for tree in grown]),
        )
        return forest, sums / counts.clip(min=1)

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
        return self._walked(matrix, np.empty((0, 0)))

    def gains(self, matrix: Singles) -> Floats:
        """(items, features): how far the forks on each feature raised each vote (Saabas's attribution)."""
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
    """Each item's vote. It also adds to the `gains`, unless those are empty."""
    votes = np.zeros(len(matrix))
    for root in roots:
        for row in range(len(matrix)):
            node = root
            while features[node] >= 0:
                child = children[node, 1 if matrix[row, features[node]] > thresholds[node] else 0]
                if len(gains):
                    gains[row, features[node]] += (shares[child] - shares[node]) / len(roots)
                node = child
            votes[row] += shares[node] / len(roots)
    return votes
