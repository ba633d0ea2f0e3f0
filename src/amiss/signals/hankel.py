"""Multiply vectors by the lag covariance H Hᵀ of a series, in O(n log n), inside compiled code.

H[i, j] = x[i + j] is a Hankel matrix, so a product with H or Hᵀ is a correlation with x. numba has no FFT,
so this file holds Pease's (1968): every stage has the same unit-stride loop, which suits SIMD. Its
frequencies come out in bit-reversed order, and stay so, as they are only multiplied and transformed back.
A complex array is two real rows, and since x is real, the two rows carry two independent vectors.
"""

from functools import lru_cache

import numpy as np

from amiss.core.arrays import Floats
from amiss.core.compiled import vector_inlined, vector_kernel


@lru_cache(maxsize=8)
def twiddles_for(length: int) -> Floats:
    """The cosines and sines, (stages, 2, size / 2), of the shortest transform that holds `length` samples."""
    stages = np.arange((length - 1).bit_length())[:, None]
    half = 2 ** (len(stages) - 1)
    turns = np.arange(half) >> stages << stages  # rounded down to a multiple of 2 ** stage
    angles = -np.pi / half * turns
    return np.stack([np.cos(angles), np.sin(angles)], axis=1)


@vector_kernel
def transform(data: Floats, spare: Floats, twiddles: Floats) -> tuple[Floats, Floats]:
    """The FFT of `data` (2, size). Both buffers are overwritten; the one with the result is returned first."""
    half = twiddles.shape[2]
    for stage in range(len(twiddles)):
        cos = twiddles[stage, 0]
        sin = twiddles[stage, 1]
        _split(data[0], data[1], data[0, half:], data[1, half:], cos, sin, spare[0], spare[1])
        data, spare = spare, data
    return data, spare


@vector_kernel
def correlate(data: Floats, spare: Floats, spectrum: Floats, twiddles: Floats) -> None:
    """Replace each row v of `data` by Σ_j x[i + j] v[j], given the transform of x over its size."""
    half = twiddles.shape[2]
    data, spare = transform(data, spare, twiddles)
    real = data[0]
    imag = data[1]
    for i in range(2 * half):  # with the conjugate spectrum, a second forward transform correlates
        re = real[i]
        im = imag[i]
        spectrum_re = spectrum[0, i]
        spectrum_im = spectrum[1, i]
        real[i] = re * spectrum_re + im * spectrum_im
        imag[i] = im * spectrum_re - re * spectrum_im
    for stage in range(len(twiddles) - 1, -1, -1):
        cos = twiddles[stage, 0]
        sin = twiddles[stage, 1]
        _join(spare[0], spare[1], spare[0, half:], spare[1, half:], cos, sin, data[0], data[1])
        data, spare = spare, data


@vector_inlined
def _split(a: Floats, b: Floats, c: Floats, d: Floats, cos: Floats, sin: Floats, real: Floats, imag: Floats) -> None:
    """One stage: interleave the sums and the turned differences of the halves a + ib and c + id."""
    for i in range(len(cos)):
        sum_re = a[i] + c[i]
        sum_im = b[i] + d[i]
        difference_re = a[i] - c[i]
        difference_im = b[i] - d[i]
        turned_re = difference_re * cos[i] - difference_im * sin[i]
        turned_im = difference_re * sin[i] + difference_im * cos[i]
        real[2 * i] = sum_re
        real[2 * i + 1] = turned_re
        imag[2 * i] = sum_im
        imag[2 * i + 1] = turned_im


@vector_inlined
def _join(a: Floats, b: Floats, c: Floats, d: Floats, cos: Floats, sin: Floats, real: Floats, imag: Floats) -> None:
    """The transpose of `_split`. These stages, last first, are the FFT of bit-reversed input."""
    for i in range(len(cos)):
        even_re = real[2 * i]
        even_im = imag[2 * i]
        turned_re = real[2 * i + 1] * cos[i] - imag[2 * i + 1] * sin[i]
        turned_im = real[2 * i + 1] * sin[i] + imag[2 * i + 1] * cos[i]
        a[i] = even_re + turned_re
        b[i] = even_im + turned_im
        c[i] = even_re - turned_re
        d[i] = even_im - turned_im


@vector_kernel
def multiply(
    basis: Floats, first: int, stop: int, columns: int, spectrum: Floats, work: Floats, twiddles: Floats
) -> None:
    """Set basis[i, 1] to H Hᵀ basis[i, 0] for the one or two i from `first` to `stop`. `work` is (2, 2, size)."""
    data = work[0]
    window = basis.shape[2]
    data.fill(0.0)
    for row in range(stop - first):
        for i in range(window):
            data[row, i] = basis[first + row, 0, i]
    correlate(data, work[1], spectrum, twiddles)
    data[0, columns:].fill(0.0)  # Hᵀv ends here, and the rest has wrapped around
    data[1, columns:].fill(0.0)
    correlate(data, work[1], spectrum, twiddles)
    for row in range(stop - first):
        for i in range(window):
            basis[first + row, 1, i] = data[row, i]
