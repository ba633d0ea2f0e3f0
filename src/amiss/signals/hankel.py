"""Multiply vectors by the lag covariance H Hᵀ of a series, in O(n log n), inside compiled code.

H[i, j] = x[i + j] is a Hankel matrix, so a product with H or Hᵀ is a correlation with x. numba has no FFT,
so this file holds Pease's (1968): every stage has the same unit-stride loop, which suits SIMD. Its
frequencies come out in bit-reversed order, and stay so, as they are only multiplied and transformed back.
A complex array is two real rows, and since x is real, the two rows carry two independent vectors.
"""

from functools import lru_cache

import numpy as np

from amiss.arrays import Floats
from amiss.compiled import vector_kernel


@lru_cache(maxsize=8)
def twiddles_for(length: int) -> Floats:
    """The cosines and sines, (stages, 2, size / 2), of the shortest transform that holds `length` samples."""
    stages = np.arange((length - 1).bit_length())[:, None]
    half = 2 ** (len(stages) - 1)
    angles = -np.pi / half * (np.arange(half) >> stages << stages)
    return np.stack([np.cos(angles), np.sin(angles)], axis=1)


@vector_kernel
def transform(data: Floats, spare: Floats, twiddles: Floats) -> tuple[Floats, Floats]:
    """The FFT of `data` (2, size). Both buffers are overwritten; the one with the result is returned first."""
    half = twiddles.shape[2]
    for stage in range(len(twiddles)):
        upper_real, upper_imag = data[0, half:], data[1, half:]
        for i in range(half):
            a, b, c, d = data[0, i], data[1, i], upper_real[i], upper_imag[i]
            cos, sin = twiddles[stage, 0, i], twiddles[stage, 1, i]
            spare[0, 2 * i], spare[0, 2 * i + 1] = a + c, (a - c) * cos - (b - d) * sin
            spare[1, 2 * i], spare[1, 2 * i + 1] = b + d, (a - c) * sin + (b - d) * cos
        data, spare = spare, data
    return data, spare


@vector_kernel
def correlate(data: Floats, spare: Floats, spectrum: Floats, twiddles: Floats) -> None:
    """Replace each row v of `data` by Σ_j x[i + j] v[j], given the transform of x over its size."""
    half = twiddles.shape[2]
    data, spare = transform(data, spare, twiddles)
    for i in range(2 * half):  # with the conjugate spectrum, a second forward transform correlates
        a, b, c, d = data[0, i], data[1, i], spectrum[0, i], spectrum[1, i]
        data[0, i], data[1, i] = a * c + b * d, b * c - a * d
    for stage in range(len(twiddles) - 1, -1, -1):  # the transposed stages, which take bit-reversed input
        upper_real, upper_imag = spare[0, half:], spare[1, half:]
        for i in range(half):
            a, b, c, d = data[0, 2 * i], data[1, 2 * i], data[0, 2 * i + 1], data[1, 2 * i + 1]
            cos, sin = twiddles[stage, 0, i], twiddles[stage, 1, i]
            c, d = c * cos - d * sin, c * sin + d * cos
            spare[0, i], spare[1, i], upper_real[i], upper_imag[i] = a + c, b + d, a - c, b - d
        data, spare = spare, data


@vector_kernel
def multiply(
    basis: Floats, first: int, stop: int, columns: int, spectrum: Floats, work: Floats, twiddles: Floats
) -> None:
    """Set basis[i, 1] to H Hᵀ basis[i, 0] for the one or two i from `first` to `stop`. `work` is (2, 2, size)."""
    data, window = work[0], basis.shape[2]
    data.fill(0.0)
    for row in range(stop - first):
        for i in range(window):
            data[row, i] = basis[first + row, 0, i]
    correlate(data, work[1], spectrum, twiddles)
    data[0, columns:].fill(0.0)
    data[1, columns:].fill(0.0)
    correlate(data, work[1], spectrum, twiddles)
    for row in range(stop - first):
        for i in range(window):
            basis[first + row, 1, i] = data[row, i]
