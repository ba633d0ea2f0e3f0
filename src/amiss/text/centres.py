"""`vmf` and `mixture` for text: the methods for vectors, on TF-IDF."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar, Self, TypeVar

import numpy as np

from amiss.core.arrays import Floats, Ints
from amiss.detector import Calibration
from amiss.directions.mixture import COMPONENTS, Mixture
from amiss.directions.vectors import VectorDetector, Vectors
from amiss.directions.vmf import Vmf
from amiss.errors import AmissError
from amiss.search.units import UnitVectors
from amiss.text.corpus import Corpus, Texts
from amiss.text.detector import TextDetector
from amiss.text.terms import cut_by

MAX_TEXTS = 20_000  # are drawn to place the centres, which bounds the time of a fit
MIN_OUTLIER_SCORE = 0.5  # a text that is nearer than this to a centre is never trimmed from training

Inner = TypeVar("Inner", Vmf, Mixture)


class TextByVectors(TextDetector):
    """Hands the texts' TF-IDF vectors to an `inner` detector of vectors."""

    inner: VectorDetector

    def is_consistent(self) -> bool:
        return self.inner.stored.width == len(self.corpus.vocabulary) + 1

    @property
    def calibration(self) -> Calibration:
        return self.inner.calibration

    @property
    def directions(self) -> UnitVectors:
        return self.inner.stored

    @property
    def outlier_cutoff(self) -> float:
        return max(self.inner.outlier_cutoff, MIN_OUTLIER_SCORE)

    def measure(self, masked: list[str], texts: Texts) -> tuple[Floats, Ints]:
        scores, nearest, _ = self.inner.measure(self.corpus.weigh(masked).units)
        return scores, nearest

    def facts(self) -> list[str]:
        return [*super().facts(), *self.inner.facts()]


class TextVmf(TextByVectors):
    """Scores a text by its cosine with the mean direction of the normal texts."""

    method: ClassVar[str] = "vmf"
    inner: Vmf

    @classmethod
    def fit(cls, texts: Texts, words: bool = False, log: bool | None = None) -> Self:
        corpus = _corpus(texts, words, log)
        return cls(corpus, _learn(corpus, Vmf.learn))

    def update(self, texts: Texts) -> Self:
        corpus, _ = self.corpus.added(texts)
        return type(self)(corpus, _learn(corpus, Vmf.learn))


class TextMixture(TextByVectors):
    """Scores a text by its cosine with the nearest centre of a cluster of normal texts."""

    method: ClassVar[str] = "mixture"
    inner: Mixture

    @classmethod
    def fit(cls, texts: Texts, components: int = COMPONENTS, words: bool = False, log: bool | None = None) -> Self:
        corpus = _corpus(texts, words, log)
        return cls(corpus, _learn(corpus, partial(Mixture.learn, components=components)))

    def update(self, texts: Texts) -> Self:
        corpus, _ = self.corpus.added(texts)
        return type(self)(corpus, _learn(corpus, partial(Mixture.learn, components=self.inner.components)))


def _corpus(texts: Texts, words: bool, log: bool | None) -> Corpus:
    if texts.embed is not None:
        raise AmissError("only the method neighbors takes an embedding model; drop --method or --embed")
    return Corpus.fit(texts, cut_by(words), log)[0]


def _learn(corpus: Corpus, learn: Callable[[Vectors], Inner]) -> Inner:
    """Learn from leave-one-out TF-IDF vectors, since new texts also hold terms that were never seen.

    Single texts that `update` accepted are added afterwards, so that a few of them can have centres of their own.
    """
    duplicates = corpus.duplicates
    is_single = duplicates.counts == 1
    is_accepted = is_single & (duplicates.accepted > 0)
    is_left_out = is_single & duplicates.calibrating

    def vectors(rows: Ints) -> Vectors:
        return Vectors(corpus.stored(rows, is_left_out[rows]).units, rows)

    all_rows = np.arange(len(duplicates))
    copies = np.repeat(all_rows, np.where(is_accepted, 0, duplicates.counts))
    if not len(copies):
        return learn(vectors(all_rows))
    sample = np.random.default_rng(0).permutation(copies)[:MAX_TEXTS]
    inner = learn(vectors(sample))
    if is_accepted.any():
        return inner.with_more(vectors(all_rows[is_accepted]))
    return inner
