"""Track the leading eigenvectors of a sliding lag covariance C = H Hᵀ, and score how far they have turned.

The *basis* is (vectors, 2, window): orthonormal vectors v, each beside its product C v. One sample changes C
by rank 2, so the products follow in O(window). The basis is then widened by two vectors at a time, first the
entering and the leaving column and then the worst residuals, and cut back to its best vectors (Rayleigh-Ritz).
"""

import numpy as np

from amiss.core.arrays import Fields, Floats, Records, record_type
from amiss.core.compiled import vector_inlined, vector_kernel
from amiss.signals.hankel import multiply, transform

NEGLIGIBLE = 1e-11  # an eigenvalue under this share of the largest, or a score under it, is rounding error
# A vector is good enough when its residual over its eigengap, which bounds its error, is under a tolerance.
TIGHTEST = 0.005  # that tolerance while the score is near 0
LOOSEST = 0.03  # and while it is high
MIN_EIGENGAP = 0.02  # as a share of the eigenvalue: near-ties are not worth resolving
MAX_ROUNDS = 30  # of widening the basis, for one sample
MAX_SWEEPS = 30  # of Jacobi's rotations
LEAD_IN = 64  # samples before the first whole matrix, in which the basis settles
REFRESH_EVERY = 256  # samples, after which the products are computed afresh, so that rounding errors cannot pile up
TINY = 1e-300  # the unit of a series of zeros
MAX_FALL = 100  # if the energy falls by this factor, the products are mostly the rounding errors of larger ones
MAX_ENERGY = 1e30  # beyond this, a larger unit is chosen before anything overflows

COUNTERS = record_type(
    seen=float,  # samples so far
    unit=float,  # by which they are divided
    peak=float,  # the most energy since the unit was set
    score=float,  # the last one
    cut=float,  # the share of the largest eigenvalue under which a vector is left out
)


@vector_kernel
def track(
    x: Floats, memory: Records, recent: Floats, basis: Floats, history: Floats, twiddles: Floats, frobenius: bool
) -> Floats:
    """Score each sample of `x`, updating the state in place.

    `memory` holds one record of `COUNTERS`, `recent` the last window + columns samples, and `history` a ring of past
    subspaces, (lag, rank, window).
    The last two places of `basis` are room to widen it. The series is taken to be 0 before it starts.
    """
    counters = memory[0]
    lag, rank, window = history.shape
    size = 2 * twiddles.shape[2]
    columns = len(recent) - window
    kept = len(basis) - 2
    first_tracked = window + columns - 2 - LEAD_IN
    first_scored = window + columns + lag - 2

    scores = np.empty(len(x))
    scaled = np.empty(len(recent))
    values = np.empty(len(basis))  # the eigenvalues
    work = np.empty((2, 2, size))
    spectrum = np.empty((2, size))
    rotated = np.empty(basis.shape)
    for t in range(len(x)):
        seen = int(counters.seen)
        counters.seen += 1
        stale = _append(x[t], counters, recent, scaled, window) or seen % REFRESH_EVERY == 0
        if seen < first_tracked:
            scores[t] = np.nan
            continue
        stale = stale or seen == first_tracked
        _find_spectrum(scaled[1:], spectrum, work, twiddles)
        _slide(basis, scaled[columns:], scaled[:window])
        if stale:
            for first in range(0, kept, 2):
                stop = _orthonormalise(basis, first, min(first + 2, kept))
                multiply(basis, first, stop, columns, spectrum, work, twiddles)
        tolerance = min(max(np.sqrt(counters.score) / 2, TIGHTEST), LOOSEST)  # a score is a squared sine
        for _ in range(MAX_ROUNDS):
            stop = _orthonormalise(basis, kept, kept + 2)
            multiply(basis, kept, stop, columns, spectrum, work, twiddles)
            _rayleigh_ritz(basis, stop, values, rotated)
            if not _expand_by_residuals(basis, values, rank, tolerance):
                break
        counters.score = _score(basis, values, history[seen % lag], counters.cut, frobenius)
        scores[t] = counters.score if seen >= first_scored else np.nan
    return scores


@vector_inlined
def _append(sample: float, counters: Fields, recent: Floats, scaled: Floats, window: int) -> bool:
    """Append a sample, and put the recent ones in `scaled`. True if a change of scale has made the products stale."""
    last = len(recent) - 1
    for i in range(last):
        recent[i] = recent[i + 1]
    recent[last] = sample
    most = min(window, last + 1 - window)  # times that one sample stands in H
    inverse = 1 / counters.unit
    energy = 0.0
    for i in range(last + 1):
        scaled[i] = recent[i] * inverse
        energy += min(min(i, last + 1 - i), most) * scaled[i] * scaled[i]  # the trace of C
    if counters.peak / MAX_FALL <= energy < MAX_ENERGY:
        counters.peak = max(counters.peak, energy)
        return False
    unit = TINY
    for i in range(1, last + 1):
        unit = max(unit, abs(recent[i]))
    for i in range(1, last + 1):
        scaled[i] = recent[i] / unit
    scaled[0] = 0.0  # it has left the matrix, and may dwarf the rest
    counters.unit = unit
    counters.peak = 1.0 if unit > TINY else 0.0
    return True


@vector_kernel
def _find_spectrum(samples: Floats, spectrum: Floats, work: Floats, twiddles: Floats) -> None:
    """The transform of the samples that fill H, scaled as `multiply` needs it."""
    data = work[0]
    size = work.shape[2]
    data.fill(0.0)
    for i in range(len(samples)):
        data[0, i] = samples[i]
    data = transform(data, work[1], twiddles)[0]
    for i in range(size):
        spectrum[0, i] = data[0, i] * (1 / size)
        spectrum[1, i] = data[1, i] * (1 / size)


@vector_inlined
def _slide(basis: Floats, entering: Floats, leaving: Floats) -> None:
    """Update the products for C + entering enteringᵀ − leaving leavingᵀ, and put both columns in the spare places."""
    kept = len(basis) - 2
    window = len(entering)
    for row in range(kept):
        gained = lost = 0.0
        for i in range(window):
            gained += basis[row, 0, i] * entering[i]
            lost += basis[row, 0, i] * leaving[i]
        for i in range(window):
            basis[row, 1, i] += gained * entering[i] - lost * leaving[i]
    for i in range(window):
        basis[kept, 0, i] = entering[i]
        basis[kept + 1, 0, i] = leaving[i]


@vector_inlined
def _orthonormalise(basis: Floats, first: int, stop: int) -> int:
    """Gram-Schmidt on vectors `first` to `stop`, dropping those that add nothing. Returns the new stop."""
    window = basis.shape[2]
    place = first
    for candidate in range(first, stop):
        vector = basis[place, 0]
        before = 0.0
        for i in range(window):
            vector[i] = basis[candidate, 0, i]
            before += vector[i] * vector[i]
        after = 0.0
        for _ in range(2):
            for row in range(place):
                along = 0.0
                for i in range(window):
                    along += basis[row, 0, i] * vector[i]
                for i in range(window):
                    vector[i] -= along * basis[row, 0, i]
            after = 0.0
            for i in range(window):
                after += vector[i] * vector[i]
            if after > 0.01 * before:  # little cancelled, so one pass was enough
                break
        if after > 1e-20 * before + 1e-200:
            inverse = 1 / np.sqrt(after)
            for i in range(window):
                vector[i] *= inverse
            place += 1
    return place


@vector_kernel
def _rayleigh_ritz(basis: Floats, count: int, values: Floats, rotated: Floats) -> None:
    """Turn the first `count` vectors into the best guesses at eigenvectors, in falling order of `values`."""
    kept = len(basis) - 2
    window = basis.shape[2]
    small = np.empty((count, count))
    for a in range(count):
        for b in range(a + 1):
            total = 0.0
            for i in range(window):
                total += basis[a, 1, i] * basis[b, 0, i]
            small[a, b] = small[b, a] = total
    flat = basis.reshape(-1, 2 * window)
    result = rotated.reshape(-1, 2 * window)
    np.dot(_diagonalise(small, values)[:kept], flat[:count], result[:kept])
    for row in range(kept):
        for i in range(2 * window):
            flat[row, i] = result[row, i]


@vector_kernel
def _diagonalise(matrix: Floats, values: Floats) -> Floats:
    """The eigenvectors, as rows, of a small symmetric matrix, which is overwritten. Fills `values`, largest first.

    Jacobi's rotations beat LAPACK here, as the matrix is nearly diagonal already.
    """
    count = len(matrix)
    noise = 0.0
    vectors = np.zeros((count, count))
    for p in range(count):
        vectors[p, p] = 1.0
        noise += 1e-32 * matrix[p, p] * matrix[p, p]
    for _ in range(MAX_SWEEPS):
        settled = True
        for p in range(count):
            for q in range(p):
                coupling = matrix[p, q]
                if coupling * coupling > 1e-10 * abs(matrix[p, p] * matrix[q, q]) + noise:
                    settled = False
                    _rotate(matrix, vectors, p, q)
        if settled:
            break
    ordered = np.empty((count, count))
    for p in range(count):
        place = 0
        for q in range(count):
            place += matrix[q, q] > matrix[p, p] or (matrix[q, q] == matrix[p, p] and q < p)
        values[place] = matrix[p, p]
        for i in range(count):
            ordered[place, i] = vectors[p, i]
    return ordered


@vector_inlined
def _rotate(matrix: Floats, vectors: Floats, p: int, q: int) -> None:
    """One of Jacobi's rotations: turn the axes p and q of a symmetric matrix until its entry (p, q) is 0."""
    pp = matrix[p, p]
    qq = matrix[q, q]
    pq = matrix[p, q]
    half = (qq - pp) / 2
    tan = pq / (half + np.copysign(np.sqrt(half * half + pq * pq), half))
    cos = 1 / np.sqrt(1 + tan * tan)
    sin = tan * cos
    for i in range(len(matrix)):
        entry_p = matrix[p, i]
        entry_q = matrix[q, i]
        vector_p = vectors[p, i]
        vector_q = vectors[q, i]
        matrix[p, i] = matrix[i, p] = cos * entry_p - sin * entry_q
        matrix[q, i] = matrix[i, q] = sin * entry_p + cos * entry_q
        vectors[p, i] = cos * vector_p - sin * vector_q
        vectors[q, i] = sin * vector_p + cos * vector_q
    matrix[p, p] = pp - tan * pq
    matrix[q, q] = qq + tan * pq
    matrix[p, q] = matrix[q, p] = 0.0


@vector_inlined
def _expand_by_residuals(basis: Floats, values: Floats, rank: int, tolerance: float) -> bool:
    """Put the two worst residuals C v − λ v in the basis's spare places. False if every one is small enough."""
    kept = len(basis) - 2
    window = basis.shape[2]
    worst = second = rank
    worst_error = second_error = 0.0
    for row in range(rank):
        value = values[row]
        squares = 0.0
        for i in range(window):
            residual = basis[row, 1, i] - value * basis[row, 0, i]
            squares += residual * residual
        eigengap = max(value - values[rank], MIN_EIGENGAP * value)
        error = np.sqrt(squares) / (eigengap + NEGLIGIBLE * values[0] + 1e-100)
        if error > worst_error:
            second = worst
            second_error = worst_error
            worst = row
            worst_error = error
        elif error > second_error:
            second = row
            second_error = error
    if worst_error < tolerance:
        return False
    for place, row in ((kept, worst), (kept + 1, second)):
        for i in range(window):
            basis[place, 0, i] = basis[row, 1, i] - values[row] * basis[row, 0, i]
    return True


@vector_kernel
def _score(basis: Floats, values: Floats, past: Floats, cut: float, frobenius: bool) -> float:
    """Compare the present subspace with `past` (rank, window), and leave it there. Cut vectors are stored as 0."""
    rank, window = past.shape
    cosines = np.zeros((rank, rank))
    present_rank = 0
    past_rank = 0.0
    shared = 0.0
    while present_rank < rank and values[present_rank] > cut * values[0]:
        present_rank += 1
    for a in range(rank):
        for b in range(present_rank):
            total = 0.0
            for i in range(window):
                total += past[a, i] * basis[b, 0, i]
            cosines[a, b] = total
            shared += total * total
        for i in range(window):
            past_rank += past[a, i] * past[a, i]
            past[a, i] = basis[a, 0, i] if a < present_rank else 0.0
    larger_rank = max(present_rank, int(past_rank + 0.5))  # the past vectors have length 1 or 0
    if larger_rank == 0:
        return 0.0
    score = 1 - shared / larger_rank if frobenius else _least_squared_sine(cosines)
    return min(score, 1.0) if score > NEGLIGIBLE else 0.0


@vector_kernel
def _least_squared_sine(cosines: Floats) -> float:
    """1 − σ_max(M)², as the least eigenvalue of I − M Mᵀ, which keeps a small score's digits."""
    rank = len(cosines)
    sines = np.zeros((rank, rank))
    values = np.empty(rank)
    for a in range(rank):
        sines[a, a] = 1.0
        for b in range(rank):
            for i in range(rank):
                sines[a, b] -= cosines[a, i] * cosines[b, i]
    _diagonalise(sines, values)
    return float(values[rank - 1])
