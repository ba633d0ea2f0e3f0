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

RARE_SHARE = 0.01  # of the texts, those with the rarest templates, are suspects
TERMS = {"characters": "character", "words": "word", "both": "word and character"}


class TextDetector(Detector[Texts]):
    """Scores texts as TF-IDF vectors, and blames their words. A subclass says what they are compared with."""

    corpus: Corpus

    @property
    @abstractmethod
    def directions(self) -> UnitVectors:
        """The TF-IDF vectors that texts are compared with: normal texts, or centres."""

    @abstractmethod
    def measure(self, masked: list[str], texts: Texts) -> tuple[Floats, Ints]:
        """The scores of masked texts, and the nearest of the directions."""

    def score(self, texts: Texts) -> Scores:
        position_of: dict[str, int] = {}  # each distinct masked text is scored once
        codes = np.array(
            [position_of.setdefault(text, len(position_of)) for text in self.corpus.masked(texts)], np.int64
        )
        results = [self.measure(block, texts) for block in blocks_of(position_of)]
        scores = np.concatenate([scores for scores, _ in results])[codes]
        nearest = np.concatenate([nearest for _, nearest in results])[codes]
        masked = np.array(list(position_of), dtype=object)[codes]
        return Scores(scores, partial(self._explain, texts, masked, nearest))

    @classmethod
    def suspects(cls, texts: Texts) -> Suspects:
        """The lines whose templates are in the rarest 1%. A repeated odd line would be its own nearest neighbour."""
        tidied = [tidy(text) for text in texts.texts]
        masked = Masking.fit(tidied, None).apply(tidied)
        codes, _ = pd.factorize(np.array(masked, dtype=object))
        copies = np.bincount(codes)[codes]
        fewest_common = np.sort(copies)[int(RARE_SHARE * len(copies))]
        return Suspects(copies < fewest_common, np.zeros(len(copies), bool))

    def facts(self) -> list[str]:
        corpus = self.corpus
        facts = [counted(len(corpus.duplicates), "distinct text"), f"{TERMS[corpus.cut]} TF-IDF"]
        if corpus.masking.is_log:
            kept = counted(len(corpus.masking.steady), "steady number")
            facts.append(f"a log: ids, times and numbers are masked, but for {kept}")
        return facts

    def _explain(self, texts: Texts, masked: np.ndarray, nearest: Ints, which: Ints, _: Floats | None) -> Explanation:
        forms = list(masked[which])
        usual = self.directions[nearest[which]]
        return word_blame.explain(list(texts.texts[which]), forms, self.corpus.weigh(forms), usual, self.corpus.cut)
