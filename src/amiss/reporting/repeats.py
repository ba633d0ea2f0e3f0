"""Count the rows and the ids that come twice in an input, where they never did in training."""

from collections import defaultdict

import numpy as np

from amiss.core.arrays import Ints
from amiss.core.calibration import chance
from amiss.core.formatting import counted
from amiss.engine.result import Result
from amiss.schema.uniqueness import Uniqueness, hashes_of, repeats_in

MAX_ROWS = 5_000_000  # that are remembered, at 8 bytes for each and for each id
BEYOND_CHANCE = 0.005  # how often a clean input may seem to have too many equal rows


class Repeats:
    """Gathers the hashes of an input's rows and ids, chunk by chunk."""

    def __init__(self) -> None:
        self._training: Uniqueness | None = None
        self._rows: list[Ints] = []
        self._ids: dict[str, list[Ints]] = defaultdict(list)

    def add(self, result: Result) -> None:
        training = result.baselines.uniqueness
        self._training = training
        if training is None or (training.twin_chance is None and not training.ids) or self._is_full:
            return
        ids = [name for name in training.ids if name in result.batch.table.frame]
        hashes = hashes_of(result.batch, result.baselines.schema.by, ids)
        self._rows.append(hashes.rows)
        for name, id_hashes in hashes.ids.items():
            self._ids[name].append(id_hashes)

    def merge(self, other: "Repeats") -> None:
        if not self._is_full:
            self._rows += other._rows
            for name, parts in other._ids.items():
                self._ids[name] += parts

    @property
    def are_faults(self) -> bool:
        """Whether repeats make the input amiss. In a scan, no training says that they should not occur."""
        return self._training is not None and self._training.is_trained

    def phrases(self) -> list[str]:
        """Return a phrase on the equal rows, if they are more than chance gives, and one for each repeated id."""
        if self._training is None or not self._rows:
            return []
        phrases = []
        if self._training.twin_chance is not None:
            rows = np.concatenate(self._rows)
            twins = repeats_in(rows)
            by_chance = self._training.twin_chance * len(rows) ** 2 / 2  # for each pair of rows
            if twins and chance.tail_probability(twins, by_chance, 2 * by_chance) <= BEYOND_CHANCE:
                phrases.append(f"{counted(twins, 'row')} {'repeats' if twins == 1 else 'repeat'} an earlier one")
        for name, parts in self._ids.items():
            count = repeats_in(np.concatenate(parts))
            if count:
                phrases.append(f"{name} is repeated in {counted(count, 'row')}")
        return phrases

    @property
    def _is_full(self) -> bool:
        return sum(map(len, self._rows)) >= MAX_ROWS
