"""The detector `sst`, by singular spectrum transformation: it alarms while a signal's pattern changes."""

from functools import partial
from typing import ClassVar, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from amiss.core.arrays import Floats
from amiss.errors import check_count
from amiss.items.rows import Rows
from amiss.signals import spectrum
from amiss.signals.detector import CHANGING, ChannelModel, SignalDetector

MAX_RANK = 5
ENERGY = 0.9  # the share of the normal windows' energy that the default rank holds
MIN_SCALE = 0.001


class Subspaces(ChannelModel):
    """Scores the Frobenius form, with as many columns as the window is long and a lag of half that."""

    rank: int
    scale: float  # the 99th percentile in training

    @classmethod
    def fit(cls, pieces: list[Floats], window: int, rank: int | None) -> tuple[Self, Floats]:
        model = cls(window, _rank(pieces, window) if rank is None else check_count("rank", rank), 1.0)
        scores = model.scores_of(pieces)
        scale = max(float(np.nanquantile(scores, 0.99)), MIN_SCALE) if np.isfinite(scores).any() else 1.0
        return model.replace(scale=scale), scores / scale

    def is_consistent(self) -> bool:
        return 1 <= self.rank <= self.window

    def update(self, pieces: list[Floats]) -> tuple[Self, Floats]:
        return self, self.scores_of(pieces)

    @property
    def receptive_field(self) -> int:
        return 2 * self.window + self.window // 2

    def start(self) -> Floats:
        return spectrum.start(self.window, self.window, self.window // 2, self.rank)

    def advance(self, values: Floats, memory: Floats) -> Floats:
        scores = spectrum.advance(values, memory, self.window, self.window, self.window // 2, self.rank, True)
        faults, expected = np.full(len(values), CHANGING), np.full(len(values), np.nan)
        return np.column_stack([scores / self.scale, faults, values, expected])


class Sst(SignalDetector):
    method: ClassVar[str] = "sst"
    submodels: tuple[Subspaces, ...]

    @classmethod
    def fit(cls, rows: Rows, window: int | None = None, rank: int | None = None) -> Self:
        return cls.fit_channels(rows, window, partial(Subspaces.fit, rank=rank))


def _rank(pieces: list[Floats], window: int) -> int:
    """How many directions hold 90% of the normal windows' energy. More would only follow the noise."""
    longest = max(pieces, key=len)
    if len(longest) < window:
        return 1
    windows = sliding_window_view(longest, window)
    energies = np.cumsum(np.linalg.svd(windows[:: 1 + len(windows) // 499], compute_uv=False) ** 2)
    return min(1 + int(np.searchsorted(energies, ENERGY * energies[-1])), MAX_RANK, window // 2)
