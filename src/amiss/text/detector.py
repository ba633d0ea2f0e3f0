"""The base class of the detectors for text."""

from abc import abstractmethod
from functools import partial

import numpy as np
import pandas as pd

from amiss.core.arrays import Floats, Ints
from amiss.core.formatting import counted
from amiss.detector import Detector, Explanation, Scores, Suspects
from amiss.search.units import UnitVectors
from amiss.text import word_blame
from amiss.text.corpus import Corpus, Texts, blocks_of
from amiss.text.masking import Masking, tidy

RARE_SHARE = 0.01
TERMS = {"characters": "character", "words": "word", "both": "word and character"}


class TextDetector(Detector[Texts]):
    corpus: Corpus

    @property
    @abstractmethod
    def directions(self) -> UnitVectors:
        """The TF-IDF vectors that texts are compared with: normal texts, or centres."""

    @abstractmethod
    def measure(self, masked: list[str], texts: Texts) -> tuple[Floats, Ints]:
        """The scores of masked texts, and the nearest of the directions."""

    def score(self, texts: Texts) -> Scores:
        known: dict[str, int] = {}
        places = np.array([known.setdefault(text, len(known)) for text in self.corpus.masked(texts)], np.int64)
        distinct = np.array(list(known), dtype=object)
        found = [self.measure(block, texts) for block in blocks_of(known)]
        scores, nearest = (np.concatenate(side)[places] for side in zip(*found, strict=True))
        return Scores(scores, partial(self._explain, texts, distinct[places], nearest))

    @classmethod
    def suspects(cls, texts: Texts) -> Suspects:
        """The lines whose templates are in the rarest 1%. A repeated odd line would be its own nearest neighbour."""
        tidied = [tidy(text) for text in texts.texts]
        places = pd.factorize(np.array(Masking.fit(tidied, None).apply(tidied), dtype=object))[0]
        copies = np.bincount(places)[places]
        return Suspects(copies < np.sort(copies)[int(RARE_SHARE * len(copies))], np.zeros(len(copies), bool))

    def facts(self) -> list[str]:
        corpus = self.corpus
        facts = [counted(len(corpus.duplicates), "distinct text"), f"{TERMS[corpus.cut]} TF-IDF"]
        if corpus.masking.is_log:
            kept = counted(len(corpus.masking.steady), "steady number")
            facts.append(f"a log: ids, times and numbers are masked, but for {kept}")
        return facts

    def _explain(self, texts: Texts, masked: np.ndarray, nearest: Ints, which: Ints, _: Floats | None) -> Explanation:
        forms, usual = list(masked[which]), self.directions[nearest[which]]
        return word_blame.explain(list(texts.texts[which]), forms, self.corpus.weigh(forms), usual, self.corpus.cut)
