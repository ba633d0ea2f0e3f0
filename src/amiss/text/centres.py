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

MAX_TEXTS = 20_000  # are drawn to place the centres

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
        return max(self.inner.outlier_cutoff, 0.5)

    def measure(self, masked: list[str], texts: Texts) -> tuple[Floats, Ints]:
        return self.inner.measure(self.corpus.weigh(masked).units)[:2]

    def facts(self) -> list[str]:
        return [*super().facts(), *self.inner.facts()]


class TextVmf(TextByVectors):
    method: ClassVar[str] = "vmf"
    inner: Vmf

    @classmethod
    def fit(cls, texts: Texts, words: bool = False, log: bool | None = None) -> Self:
        return cls(corpus := _corpus(texts, words, log), _learn(corpus, Vmf.learn))

    def update(self, texts: Texts) -> Self:
        return type(self)(corpus := self.corpus.added(texts)[0], _learn(corpus, Vmf.learn))


class TextMixture(TextByVectors):
    method: ClassVar[str] = "mixture"
    inner: Mixture

    @classmethod
    def fit(cls, texts: Texts, components: int = COMPONENTS, words: bool = False, log: bool | None = None) -> Self:
        return cls(corpus := _corpus(texts, words, log), _learn(corpus, partial(Mixture.learn, components=components)))

    def update(self, texts: Texts) -> Self:
        corpus = self.corpus.added(texts)[0]
        return type(self)(corpus, _learn(corpus, partial(Mixture.learn, components=self.inner.components)))


def _corpus(texts: Texts, words: bool, log: bool | None) -> Corpus:
    if texts.embed is not None:
        raise AmissError("only the method neighbors takes an embedding model; drop --method or --embed")
    return Corpus.fit(texts, cut_by(words), log)[0]


def _learn(corpus: Corpus, learn: Callable[[Vectors], Inner]) -> Inner:
    """Learn from leave-one-out TF-IDF vectors, since new texts also hold terms that were never seen."""
    duplicates = corpus.duplicates
    accepted = (duplicates.accepted > 0) & (duplicates.counts == 1)
    left_out = (duplicates.counts == 1) & duplicates.calibrating

    def vectors(rows: Ints) -> Vectors:
        return Vectors(corpus.stored(rows, left_out[rows]).units, rows)

    copies = np.repeat(np.arange(len(duplicates)), np.where(accepted, 0, duplicates.counts))
    if not len(copies):
        return learn(vectors(np.arange(len(duplicates))))
    inner = learn(vectors(np.random.default_rng(0).permutation(copies)[:MAX_TEXTS]))
    return inner.with_more(vectors(np.flatnonzero(accepted))) if accepted.any() else inner
