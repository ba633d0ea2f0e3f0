"""The von Mises-Fisher distribution: the normal distribution's counterpart for directions."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from amiss.core.arrays import Floats
from amiss.directions.bessel import log_density_at_mode, mean_cosine
from amiss.errors import AmissError

ROUNDING = 1e-22  # unit rows with a smaller mean squared distance from their mean are one direction
MAX_CONCENTRATION = 1e300  # leaves room for its products in a float


class VonMisesFisher:
    """The density c·exp(κ·μᵀx) on the unit sphere in d ≥ 2 dimensions.

    Only direction counts: μ and all rows are scaled to unit length.

    Args:
        mean_direction: μ, (d,).
        concentration: κ ≥ 0. At 0 the density is uniform.

    Examples:
        >>> VonMisesFisher([3, 4], concentration=10).mean_direction.tolist()
        [0.6, 0.8]
    """

    def __init__(self, mean_direction: ArrayLike, concentration: float) -> None:
        direction = _numbers(mean_direction)
        if direction.ndim != 1 or len(direction) < 2 or not (np.isfinite(direction).all() and direction.any()):
            raise AmissError("mean_direction must be one vector of 2 or more finite numbers, not all zero")
        kappa = _numbers(concentration)
        if kappa.ndim or not 0 <= kappa <= MAX_CONCENTRATION:
            raise AmissError(f"concentration must be a number from 0 to {MAX_CONCENTRATION}, not {kappa}")
        self.mean_direction: Floats = _unit_rows(direction)[0]
        self.concentration = float(kappa)

    @property
    def dimension(self) -> int:
        return len(self.mean_direction)

    def __repr__(self) -> str:
        return f"VonMisesFisher(dimension={self.dimension}, concentration={self.concentration:.6g})"

    @classmethod
    def fit(cls, X: ArrayLike | sparse.sparray) -> Self:
        """Estimate μ and κ by maximum likelihood.

        Args:
            X: Dense or sparse rows, (n, d): at least two, none zero, and not all of one direction.

        Returns:
            The fitted distribution, which is uniform if the rows cancel exactly.

        Examples:
            >>> VonMisesFisher.fit([[1, 0.1], [1, -0.1]]).mean_direction.tolist()
            [1.0, 0.0]
        """
        rows = _unit_rows(X)
        if rows.shape[0] < 2:
            raise AmissError(f"fitting a concentration needs at least 2 rows, not {rows.shape[0]}")
        mean = rows.sum(axis=0) / rows.shape[0]
        length = float(np.linalg.norm(mean))
        spread = _spread(rows, mean)
        if spread < ROUNDING:
            raise AmissError("all rows point the same way, so the concentration is infinite; give rows that vary")
        if length == 0:
            return cls(np.eye(1, len(mean))[0], 0)
        return cls(mean, _concentration(len(mean), length, spread))

    def logpdf(self, X: ArrayLike | sparse.sparray) -> Floats:
        """The log density, per unit of surface area.

        Args:
            X: Dense or sparse rows, (n, d), or one vector, (d,).

        Returns:
            One value for each row, (n,).

        Examples:
            >>> VonMisesFisher([1, 0], concentration=2).logpdf([[1, 0], [0, 1]]).round(2).tolist()
            [-0.66, -2.66]
        """
        rows = _unit_rows(X)
        self._expect_dimension(rows.shape[1])
        if sparse.issparse(rows):
            distances = np.maximum(1 - rows @ self.mean_direction, 0)
        else:
            rows -= self.mean_direction  # |x − μ|²/2 is 1 − μᵀx, and keeps its digits near the mode
            distances = np.vecdot(rows, rows) / 2
        drop: Floats = self.concentration * distances
        return log_density_at_mode(self.dimension, self.concentration) - drop

    def sample(self, count: int, seed: int | np.random.Generator | None = None) -> Floats:
        """Draw random directions, by Wood's method (1994).

        Args:
            count: How many to draw.
            seed: An integer or a NumPy generator. By default, each call differs.

        Returns:
            Unit rows, (count, d).

        Examples:
            >>> VonMisesFisher([0, 0, 1], concentration=50).sample(4, seed=0).shape
            (4, 3)
        """
        if not isinstance(count, int | np.integer) or count < 0:
            raise AmissError(f"count must be a whole number, 0 or more, not {count!r}")
        rng = np.random.default_rng(seed)
        distances = _sample_distances(self.dimension, self.concentration, count, rng)
        rows = rng.standard_normal((count, self.dimension))
        rows[:, 0] = 0
        rows *= np.sqrt(distances * (2 - distances) / np.vecdot(rows, rows))[:, None]
        # The rows are drawn around the end of the first axis that is farther from μ, then reflected onto μ.
        pole = -math.copysign(1, self.mean_direction[0])
        rows[:, 0] = pole * (1 - distances)
        normal = self.mean_direction.copy()
        normal[0] -= pole
        rows -= np.outer(rows @ normal, 2 * normal / (normal @ normal))
        return rows

    def kl(self, other: "VonMisesFisher") -> float:
        """The Kullback-Leibler divergence KL(self ‖ other).

        Args:
            other: A distribution of the same dimension.

        Returns:
            The divergence in nats: 0 or more.

        Examples:
            >>> round(VonMisesFisher([1, 0], 2).kl(VonMisesFisher([0, 1], 2)), 2)
            1.4
        """
        self._expect_dimension(other.dimension)
        cosine, distance = mean_cosine(self.dimension, self.concentration)
        between_means = float(np.square(self.mean_direction - other.mean_direction).sum()) / 2
        at_own_mode = log_density_at_mode(self.dimension, self.concentration)
        at_other_mode = log_density_at_mode(self.dimension, other.concentration)
        # Let ν be the other's μ. The mean of x is cosine·μ, so that of 1 − νᵀx is distance + cosine·(1 − νᵀμ).
        from_spread = (other.concentration - self.concentration) * distance
        from_direction = other.concentration * cosine * between_means
        return max(0.0, at_own_mode - at_other_mode + from_spread + from_direction)

    def _expect_dimension(self, dimension: int) -> None:
        if dimension != self.dimension:
            raise AmissError(f"the distribution has {self.dimension} dimensions, but was given {dimension}")


def _numbers(values: ArrayLike) -> Floats:
    try:
        return np.array(values, np.float64)
    except (TypeError, ValueError) as error:
        raise AmissError(f"expected numbers, in rows of one length: {error}") from error


def _unit_rows(X: Any) -> Any:
    """A copy of X with rows of unit length: an array, or CSR if X is sparse."""
    rows = X if sparse.issparse(X) else np.atleast_2d(_numbers(X))
    if rows.ndim != 2 or rows.shape[1] < 2:
        raise AmissError(f"expected rows of 2 or more numbers, not the shape {rows.shape}")
    # Dividing by the largest entry first keeps the squares from overflowing or vanishing.
    if sparse.issparse(rows):
        rows = sparse.csr_array(rows, dtype=np.float64, copy=True)
        rows.sum_duplicates()
        counts = np.diff(rows.indptr)
        rows.data /= np.repeat(_checked_magnitudes(abs(rows).max(axis=1).toarray().ravel()), counts)
        rows.data /= np.repeat(np.sqrt(rows.power(2).sum(axis=1)), counts)
    else:
        rows /= _checked_magnitudes(np.abs(rows).max(axis=1))[:, None]
        rows /= np.sqrt(np.vecdot(rows, rows))[:, None]
    return rows


def _checked_magnitudes(largest: Floats) -> Floats:
    """Pass each row's largest magnitude through, but refuse a row that is zero or not finite."""
    for faulty, fault in ((~np.isfinite(largest), "holds NaN or infinity"), (largest == 0, "is all zeros")):
        if faulty.any():
            raise AmissError(f"row {faulty.argmax()} {fault}, so it has no direction; leave it out")
    return largest


def _spread(rows: Any, mean: Floats) -> float:
    """The mean squared distance of unit rows from their mean: 1 − |mean|², without the cancellation."""
    count, dimension = rows.shape
    if not sparse.issparse(rows):
        return float(np.square(rows - mean).sum() / count)
    zeros = count - np.bincount(rows.indices, minlength=dimension)
    return float((np.square(rows.data - mean[rows.indices]).sum() + zeros @ mean**2) / count)


def _concentration(dimension: int, length: float, spread: float) -> float:
    """The κ whose mean cosine A is the mean's length r. Matching A/(1 − A) keeps the digits at both ends."""
    from scipy.optimize import brentq  # slow to import

    odds = length * (1 + length) / spread
    guess = length * (dimension - length**2) / spread  # Banerjee et al. (2005)

    def excess(factor: float) -> float:
        cosine, distance = mean_cosine(dimension, factor * guess)
        return cosine / distance / odds - 1

    return guess * float(brentq(excess, 0.5, 2, xtol=1e-15))


def _sample_distances(dimension: int, kappa: float, count: int, rng: np.random.Generator) -> Floats:
    """Draws of 1 − μᵀx. Wood's rejection step is rewritten in these terms, as μᵀx rounds to 1 at large κ."""
    half = (dimension - 1) / 2
    b = half / (kappa + math.hypot(kappa, half))
    peak = 2 * b / (1 + b)  # the distance at which the envelope touches the density
    distances = np.empty(0)
    while len(distances) < count:
        missing = count - len(distances)
        z = rng.beta(half, half, missing)
        drawn = 2 * b * z / (1 - z + b * z)
        shift = drawn - peak
        log_chance = 2 * half * np.log1p((1 - peak) * shift / (peak * (2 - peak))) - kappa * shift
        is_accepted = log_chance >= -rng.standard_exponential(missing)
        distances = np.r_[distances, drawn[is_accepted]]
    return distances
