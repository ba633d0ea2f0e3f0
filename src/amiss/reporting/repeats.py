"""Count the rows and the ids that come twice in an input, where they never did in training."""

from collections import defaultdict

import numpy as np

from amiss.core.arrays import Ints
from amiss.core.calibration import chance
from amiss.core.formatting import counted
from amiss.engine.result import Result
from amiss.schema.uniqueness import Uniqueness, hashes_of, repeats_in

MAX_ROWS = 5_000_000  # that are remembered, at 8 bytes for each and for each id
BEYOND_CHANCE = 0.005


class Repeats:
    def __init__(self) -> None:
        self._known: Uniqueness | None = None
        self._rows: list[Ints] = []
        self._ids: dict[str, list[Ints]] = defaultdict(list)

    def add(self, result: Result) -> None:
        known = self._known = result.baselines.uniqueness
        if known is None or (known.twin_chance is None and not known.ids) or self._is_full:
            return
        present = [name for name in known.ids if name in result.batch.table.frame]
        hashes = hashes_of(result.batch, result.baselines.schema.by, present)
        self._rows.append(hashes.rows)
        for name, own in hashes.ids.items():
            self._ids[name].append(own)

    def merge(self, other: "Repeats") -> None:
        if not self._is_full:
            self._rows += other._rows
            for name, parts in other._ids.items():
                self._ids[name] += parts

    @property
    def are_faults(self) -> bool:
        """Without training, nothing says that they are."""
        return self._known is not None and self._known.is_trained

    def phrases(self) -> list[str]:
        if self._known is None or not self._rows:
            return []
        rows, phrases = np.concatenate(self._rows), []
        twins = 0 if self._known.twin_chance is None else repeats_in(rows)
        by_chance = (self._known.twin_chance or 0) * len(rows) ** 2 / 2
        if twins and chance.of_so_many(twins, by_chance, 2 * by_chance) <= BEYOND_CHANCE:
            phrases.append(f"{counted(twins, 'row')} {'repeats' if twins == 1 else 'repeat'} an earlier one")
        for name, parts in self._ids.items():
            if count := repeats_in(np.concatenate(parts)):
                phrases.append(f"{name} is repeated in {counted(count, 'row')}")
        return phrases

    @property
    def _is_full(self) -> bool:
        return sum(map(len, self._rows)) >= MAX_ROWS
