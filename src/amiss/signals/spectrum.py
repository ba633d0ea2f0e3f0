"""Singular spectrum transformation: how far the main patterns of a series have turned since `lag` samples ago.

Idé and Sugiyama, *Anomaly Detection and Change Detection* (2015), chapter 9.
"""

from collections import deque
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from amiss.core.arrays import Floats, Records
from amiss.errors import AmissError, check_count
from amiss.signals.hankel import twiddles_for
from amiss.signals.memory import floats_in
from amiss.signals.subspace import COUNTERS, NEGLIGIBLE, TINY, track

Score = Literal["book", "frobenius"]

SPARE_VECTORS = 5  # tracked beyond the rank, so that a rising pattern is known before it counts
MIN_SPREAD = 1e-4  # as a share of the level; under it, the cut by eigenvalue starts to remove the variation


def sst(
    x: ArrayLike,
    window: int = 50,
    columns: int = 50,
    lag: int = 25,
    rank: int = 5,
    exact: bool = False,
    score: Score = "book",
) -> Floats:
    """Score each sample by how far the leading subspace of the series has turned since `lag` samples before.

    The present trajectory matrix holds the last `columns` windows, and the past one is that of `lag` samples
    before. U and Q are their `rank` leading left singular vectors, without those that have no energy.

    Args:
        x: Finite samples of one channel, (n,): at least `window + columns + lag - 1`.
        window: The length of each column of a trajectory matrix, in samples: 2 or more.
        columns: How many consecutive windows make a matrix.
        lag: How many samples the past matrix lies behind the present one.
        rank: How many singular vectors to compare: under `window`, and at most `columns`.
        exact: Take an SVD at every sample, in place of tracking the subspace, which is much faster.
        score: "book" for 1 − σ_max(UᵀQ)², or "frobenius" for 1 − ‖UᵀQ‖² / rank.

    Returns:
        Scores from 0 to 1, (n,). The first `window + columns + lag - 2` are NaN.

    Examples:
        >>> t = np.arange(200)
        >>> scores = sst(np.r_[np.sin(t / 2), np.sin(t)], window=20, columns=20, lag=20, rank=2)
        >>> scores.shape, int(np.isnan(scores).sum())
        ((400,), 58)
        >>> bool(200 < np.nanargmax(scores) < 260)
        True
    """
    _check_options(window, columns, lag, rank, score)
    values = _as_series(x)
    needed = window + columns + lag - 1
    if len(values) < needed:
        raise AmissError(
            f"sst needs window + columns + lag - 1 = {needed} samples, and has {len(values)}: "
            "give a longer series, or lower those options"
        )
    frobenius = score == "frobenius"
    if frobenius and 0 < np.ptp(values) < MIN_SPREAD * np.abs(values).max():
        raise AmissError("the series varies too little beside its level to be scored: subtract its mean")
    if exact:
        return _by_definition(values, window, columns, lag, rank, frobenius)
    return advance(values, start(window, columns, lag, rank), window, columns, lag, rank, frobenius)


class SstStream:
    """`sst` for a sample at a time, in constant memory.

    Args:
        window: The length of each column of a trajectory matrix, in samples: 2 or more.
        columns: How many consecutive windows make a matrix.
        lag: How many samples the past matrix lies behind the present one.
        rank: How many singular vectors to compare: under `window`, and at most `columns`.
        score: "book" or "frobenius", as for `sst`.

    Examples:
        >>> stream, x = SstStream(window=8, columns=8, lag=4, rank=2), np.sin(np.arange(60) ** 2 / 50)
        >>> np.allclose([stream.push(sample) for sample in x], sst(x, 8, 8, 4, 2), equal_nan=True)
        True
    """

    def __init__(
        self, window: int = 50, columns: int = 50, lag: int = 25, rank: int = 5, score: Score = "book"
    ) -> None:
        _check_options(window, columns, lag, rank, score)
        self._options = window, columns, lag, rank, score == "frobenius"
        self._memory = start(window, columns, lag, rank)

    def push(self, sample: float) -> float:
        """Score the next sample.

        Args:
            sample: A finite number. Any other is refused, and leaves the stream as it was.

        Returns:
            The score that `sst` gives this sample: NaN until there are samples enough.

        Examples:
            >>> stream = SstStream(window=2, columns=1, lag=1, rank=1)
            >>> print(*(round(stream.push(sample), 2) for sample in (1, 1, -1)))
            nan nan 1.0
        """
        return float(advance(_as_series([sample]), self._memory, *self._options)[0])


def _check_options(window: int, columns: int, lag: int, rank: int, score: str = "book") -> None:
    """Refuse options that define no score."""
    check_count("window", window, least=2)
    check_count("columns", columns)
    check_count("lag", lag)
    most = min(window - 1, columns)
    if check_count("rank", rank) > most:
        raise AmissError(f"rank must be under window and at most columns, so {most} at most, not {rank}")
    if score not in ("book", "frobenius"):
        raise AmissError(f"score must be 'book' or 'frobenius', not {score!r}")


def start(window: int, columns: int, lag: int, rank: int, cut: float = NEGLIGIBLE) -> Floats:
    """The whole state of a tracker that has seen nothing, as one flat array.

    Its scores will leave out the vectors whose eigenvalue is under `cut` times the largest.
    """
    _check_options(window, columns, lag, rank)
    memory = np.zeros(_layout(window, columns, lag, rank)[-1])
    counters, _, basis, _ = _parts(memory, window, columns, lag, rank)
    counters["unit"] = TINY  # so the first sample that is not 0 sets the scale
    counters["cut"] = cut
    basis[:, 0] = np.eye(len(basis), window)
    return memory


def advance(x: Floats, memory: Floats, window: int, columns: int, lag: int, rank: int, frobenius: bool) -> Floats:
    """Score the next finite samples (n,), and update `memory` in place. How a series is cut makes no difference."""
    samples = np.require(x, np.float64, ["C", "W", "E"])  # one array type, so one compilation
    state = _parts(memory, window, columns, lag, rank)
    return track(samples, *state, twiddles_for(int(window + columns - 1)), bool(frobenius))


def _layout(window: int, columns: int, lag: int, rank: int) -> tuple[int, int, int, int]:
    """Where each part of the memory ends: the counters, the recent samples, the basis and the past subspaces."""
    vectors = min(rank + SPARE_VECTORS, window) + 2  # with the room to widen the basis
    counters_end = floats_in(COUNTERS)
    recent_end = counters_end + window + columns
    basis_end = recent_end + vectors * 2 * window
    return counters_end, recent_end, basis_end, basis_end + lag * rank * window


def _parts(memory: Floats, window: int, columns: int, lag: int, rank: int) -> tuple[Records, Floats, Floats, Floats]:
    """The memory as the four arrays that `track` updates."""
    counters_end, recent_end, basis_end, size = _layout(window, columns, lag, rank)
    if memory.shape != (size,):
        raise AmissError("this SST state was made with another window, columns, lag or rank: start a new one")
    counters = memory[:counters_end].view(COUNTERS)
    recent = memory[counters_end:recent_end]
    basis = memory[recent_end:basis_end].reshape(-1, 2, window)
    history = memory[basis_end:].reshape(lag, rank, window)
    return counters, recent, basis, history


def _as_series(x: ArrayLike) -> Floats:
    """Convert to floats, and refuse anything but one channel of finite, real numbers."""
    try:
        values = np.asarray(x).astype(np.float64, casting="unsafe" if np.isrealobj(x) else "safe")
    except (TypeError, ValueError) as error:
        raise AmissError(f"sst takes real numbers: {error}") from error
    if values.ndim != 1:
        raise AmissError(f"sst takes one channel, not an array of shape {values.shape}: pass one column")
    is_finite = np.isfinite(values)
    if not is_finite.all():
        row = int(is_finite.argmin())
        raise AmissError(f"sample {row} is {values[row]}: sst needs finite values, so fill or drop it")
    return values


def _by_definition(x: Floats, window: int, columns: int, lag: int, rank: int, frobenius: bool) -> Floats:
    """The scores by an SVD at every sample: slow, and the specification of the tracker."""
    scores = np.full(len(x), np.nan)
    subspaces: deque[Floats] = deque(maxlen=int(lag) + 1)
    matrices = sliding_window_view(sliding_window_view(x, window), columns, axis=0)
    for row, matrix in enumerate(matrices, start=window + columns - 2):
        vectors, sizes, _ = np.linalg.svd(matrix, full_matrices=False)
        subspaces.append(vectors[:, np.flatnonzero(sizes[:rank] > NEGLIGIBLE**0.5 * sizes[0])])
        if len(subspaces) > lag:
            scores[row] = _distance(subspaces[0], subspaces[-1], frobenius)
    return scores


def _distance(past: Floats, present: Floats, frobenius: bool) -> float:
    """The score of two orthonormal bases (window, up to rank). An empty basis scores 0 with another, else 1."""
    cosines = past.T @ present
    if not cosines.size:
        return float(any(cosines.shape))
    shared = np.sum(cosines**2) / max(cosines.shape) if frobenius else np.linalg.norm(cosines, 2) ** 2
    score = float(1 - shared)
    return score if score > NEGLIGIBLE else 0.0
