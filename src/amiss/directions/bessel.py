"""What the von Mises-Fisher distribution needs of the Bessel function I_v(κ), where v = d/2 − 1.

I_v itself overflows or underflows over most of the range, so it is never formed. With s = hypot(v, κ), a power
series serves small s (DLMF 10.25.2), and Debye's expansion serves the rest (DLMF 10.41.3).
"""

import math
from functools import cache

import numpy as np
from numpy.polynomial import Polynomial

from amiss.core.arrays import Floats

DEBYE_FROM = 50.0  # the least s at which Debye's expansion is used
DEBYE_TERMS = 10  # reach double precision from there on
SERIES_TERMS = 80  # at κ = 50 the last is under 1e-30 of the sum


def log_density_at_mode(dimension: int, kappa: float) -> float:
    """κ + ln c, with the normalising constant c = κ^v / ((2π)^(v+1)·I_v(κ))."""
    v = dimension / 2 - 1
    s = math.hypot(v, kappa)
    if s < DEBYE_FROM:
        log_area = math.log(2) + (v + 1) * math.log(math.pi) - math.lgamma(v + 1)
        return kappa - log_area - math.log(_power_series(v, kappa))
    leading = v * math.log((v + s) / math.tau) - v * v / (s + kappa) + math.log(s / math.tau) / 2
    return leading - math.log1p(_debye_series(v, s)[0])


def mean_cosine(dimension: int, kappa: float) -> tuple[float, float]:
    """The mean of μᵀx, which is A = I_(v+1)(κ)/I_v(κ), and 1 − A. Each keeps its digits when it is tiny."""
    v = dimension / 2 - 1
    s = math.hypot(v, kappa)
    if s < DEBYE_FROM:
        cosine = kappa / dimension * _power_series(v + 1, kappa) / _power_series(v, kappa)
        return cosine, 1 - cosine
    # 1 − A is the derivative by κ of the log density at the mode, and s − κ = v²/(s + κ).
    series, slope = _debye_series(v, s)
    correction = kappa / s / s * (0.5 + slope / (1 + series))
    cosine = kappa / (v + s) - correction
    complement = (v + v * v / (s + kappa)) / (v + s) + correction
    return cosine, complement


def _power_series(v: float, kappa: float) -> float:
    """I_v(κ)·Γ(v+1)/(κ/2)^v. Every term is positive, so nothing cancels."""
    k = np.arange(1, SERIES_TERMS)
    return 1 + float(np.cumprod(kappa * kappa / (4 * k * (v + k))).sum())


def _debye_series(v: float, s: float) -> tuple[float, float]:
    """S = Σ u_j(p)/v^j over j ≥ 1 with p = v/s, and −s·dS/ds.

    As v may be 0, each term c·p^k/v^j is taken as c·p^(k−j)/s^j. It is proportional to s^−k.
    """
    coefficients, j, k = _debye_coefficients()
    terms = coefficients * (v / s) ** (k - j) * (1 / s) ** j
    return float(terms.sum()), float(terms @ k)


@cache
def _debye_coefficients() -> tuple[Floats, Floats, Floats]:
    """The coefficient of p^k in Debye's polynomial u_j, with j and k, by the recurrence DLMF 10.41.9."""
    p = Polynomial([0, 1])
    u = Polynomial([1])
    terms = []
    for j in range(1, DEBYE_TERMS + 1):
        u = p**2 * (1 - p**2) * u.deriv() / 2 + ((1 - 5 * p**2) * u).integ() / 8
        terms += [(u.coef[k], j, k) for k in range(j, 3 * j + 1, 2)]
    coefficients, orders, powers = np.array(terms).T
    return coefficients, orders, powers
