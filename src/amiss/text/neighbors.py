"""The default for text: the distance to the three nearest normal texts, plus the share of n-grams never seen."""

from functools import cached_property
from typing import Annotated, ClassVar, Self

import numpy as np

from amiss._utils.arrays import Floats, Ints
from amiss.calibration.conformal import Conformal
from amiss.directions.search import Index
from amiss.directions.units import UnitVectors
from amiss.items.duplicates import NEIGHBORS
from amiss.storage.records import Shape
from amiss.text.corpus import MAX_TEXTS, Corpus, Texts
from amiss.text.detector import TextDetector

MIN_SPREAD = 0.01
NOVEL = 0.6  # a line of a new kind scores more than this, and a variant of a known one less


class TextNeighbors(TextDetector):
    """With an embedding model, the score is the larger of two z-scores: by character n-grams, and by embeddings."""

    method: ClassVar[str] = "neighbors"
    meanings: UnitVectors | None  # the stored texts' embeddings
    norms: Annotated[Floats, Shape(2, "scores")]  # the held-out scores' mean and deviation, for n-grams and embeddings
    calibration: Conformal

    @classmethod
    def fit(cls, texts: Texts, log: bool | None = None) -> Self:
        corpus, stored = Corpus.fit(texts, words=False, log=log)
        return cls._calibrated(corpus, None if texts.embed is None else UnitVectors.scaled(texts.embed(stored))[0])

    def is_consistent(self) -> bool:
        texts = len(self.corpus.duplicates)
        return self.meanings is None or (len(self.meanings) == texts and self.norms.shape == (2, 2))

    def update(self, texts: Texts) -> Self:
        (corpus, new), meanings = self.corpus.added(texts), self.meanings
        if meanings is not None and texts.embed is not None and new:
            meanings = meanings.joined(UnitVectors.scaled(texts.embed(new))[0])
        return self._calibrated(corpus, meanings)

    @property
    def directions(self) -> UnitVectors:
        return self._index.stored

    @property
    def outlier_cutoff(self) -> float:
        median, high = self.calibration.threshold(0.5), self.calibration.threshold(0.2)
        least = NOVEL if self.meanings is None else (NOVEL - self.norms[0, 0]) / self.norms[1, 0]
        return max(float(least), median + 6 * (high - median))

    def measure(self, masked: list[str], texts: Texts) -> tuple[Floats, Ints]:
        weighted, duplicates = self.corpus.weigh(masked), self.corpus.duplicates
        nearest, distances = self._index.nearest(weighted.units, NEIGHBORS)
        scores = duplicates.mean_distance(nearest, distances) + weighted.unseen
        if self.meanings is not None and texts.embed is not None:
            embedded = UnitVectors.scaled(texts.embed(masked))[0]
            semantic = duplicates.mean_distance(*Index(self.meanings).nearest(embedded, NEIGHBORS))
            scores = _max_z_score(np.c_[scores, semantic], self.norms)
        return scores, nearest[:, 0]

    @cached_property
    def _index(self) -> Index:
        return Index(self.corpus.stored().units)

    @classmethod
    def _calibrated(cls, corpus: Corpus, meanings: UnitVectors | None) -> Self:
        duplicates = corpus.duplicates
        held, left_out = duplicates.held_out(MAX_TEXTS), corpus.stored(left_out=duplicates.counts == 1)
        nearest, distances = Index(corpus.stored().units).nearest(left_out.units[held], NEIGHBORS + 1)
        scores = duplicates.mean_distance(nearest, distances, own=held) + left_out.unseen[held]
        counts = duplicates.counts[held]
        if meanings is None:
            return cls(corpus, None, np.empty((2, 0)), Conformal.of(scores, counts))
        semantic = duplicates.mean_distance(*Index(meanings).nearest(meanings[held], NEIGHBORS + 1), own=held)
        both = np.c_[scores, semantic]
        mean = np.average(both, axis=0, weights=counts)
        spread = np.sqrt(np.average((both - mean) ** 2, axis=0, weights=counts))
        norms = np.array([mean, np.maximum(spread, MIN_SPREAD)])
        return cls(corpus, meanings, norms, Conformal.of(_max_z_score(both, norms), counts, slack=1e-4))


def _max_z_score(both: Floats, norms: Floats) -> Floats:
    return np.asarray(((both - norms[0]) / norms[1]).max(axis=1))
