"""Track the leading eigenvectors of a sliding lag covariance C = H Hᵀ, and score how far they have turned.

The *basis* is (vectors, 2, window): orthonormal vectors v, each beside its product C v. One sample changes C
by rank 2, so the products follow in O(window). The basis is then widened by two vectors at a time, first the
entering and the leaving column and then the worst residuals, and cut back to its best vectors (Rayleigh-Ritz).
"""

import numpy as np

from amiss.core.arrays import Floats
from amiss.core.compiled import vector_inlined, vector_kernel
from amiss.signals.hankel import multiply, transform

NEGLIGIBLE = 1e-11  # an eigenvalue under this share of the largest, or a score under it, is rounding error
TIGHTEST, LOOSEST = 0.005, 0.03  # limits on a residual over its eigengap, which bounds the vector's error
MIN_EIGENGAP = 0.02  # as a share of the eigenvalue: near-ties are not worth resolving
MAX_ROUNDS = 30
LEAD_IN = 64  # samples before the first whole matrix, in which the basis settles
REFRESH_EVERY = 256

# The counters: samples so far, their scale, the most energy since the scale was set, the last score,
# and the share of the largest eigenvalue under which a vector is cut.
SEEN, UNIT, PEAK, SCORE, CUT = range(5)


@vector_kernel
def track(
    x: Floats, counters: Floats, recent: Floats, basis: Floats, history: Floats, twiddles: Floats, frobenius: bool
) -> Floats:
    """Score each sample of `x`, updating the state in place.

    `recent` is the last window + columns samples, and `history` (lag, rank, window) a ring of past subspaces.
    The last two places of `basis` are room to widen it. The series is taken to be 0 before it starts.
    """
    (lag, rank, window), size = history.shape, 2 * twiddles.shape[2]
    columns, kept = len(recent) - window, len(basis) - 2
    first_tracked = window + columns - 2 - LEAD_IN
    scores, scaled, values = np.empty(len(x)), np.empty(len(recent)), np.empty(len(basis))
    work, spectrum, rotated = np.empty((2, 2, size)), np.empty((2, size)), np.empty(basis.shape)
    for t in range(len(x)):
        seen = int(counters[SEEN])
        counters[SEEN] += 1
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
        tolerance = min(max(np.sqrt(counters[SCORE]) / 2, TIGHTEST), LOOSEST)  # a score is a squared sine
        for _ in range(MAX_ROUNDS):
            stop = _orthonormalise(basis, kept, kept + 2)
            multiply(basis, kept, stop, columns, spectrum, work, twiddles)
            _rayleigh_ritz(basis, stop, values, rotated)
            if not _expand_by_residuals(basis, values, rank, tolerance):
                break
        counters[SCORE] = _score(basis, values, history[seen % lag], counters[CUT], frobenius)
        scores[t] = counters[SCORE] if seen >= window + columns + lag - 2 else np.nan
    return scores


@vector_inlined
def _append(sample: float, counters: Floats, recent: Floats, scaled: Floats, window: int) -> bool:
    """Append a sample, and put the recent ones in `scaled`. True if a change of scale has made the products stale."""
    last, energy = len(recent) - 1, 0.0
    for i in range(last):
        recent[i] = recent[i + 1]
    recent[last] = sample
    most, inverse = min(window, last + 1 - window), 1 / counters[UNIT]
    for i in range(last + 1):
        scaled[i] = recent[i] * inverse
        energy += min(min(i, last + 1 - i), most) * scaled[i] * scaled[i]  # the trace of C
    if counters[PEAK] / 100 <= energy < 1e30:
        counters[PEAK] = max(counters[PEAK], energy)
        return False
    unit = 1e-300
    for i in range(1, last + 1):
        unit = max(unit, abs(recent[i]))
    for i in range(1, last + 1):
        scaled[i] = recent[i] / unit
    scaled[0] = 0.0  # it has left the matrix, and may dwarf the rest
    counters[UNIT], counters[PEAK] = unit, 1.0 if unit > 1e-300 else 0.0
    return True


@vector_kernel
def _find_spectrum(samples: Floats, spectrum: Floats, work: Floats, twiddles: Floats) -> None:
    """The transform of the samples that fill H, scaled as `multiply` needs it."""
    data, size = work[0], work.shape[2]
    data.fill(0.0)
    for i in range(len(samples)):
        data[0, i] = samples[i]
    data = transform(data, work[1], twiddles)[0]
    for i in range(size):
        spectrum[0, i], spectrum[1, i] = data[0, i] * (1 / size), data[1, i] * (1 / size)


@vector_inlined
def _slide(basis: Floats, entering: Floats, leaving: Floats) -> None:
    """Update the products for C + entering enteringᵀ − leaving leavingᵀ, and put both columns in the spare places."""
    kept, window = len(basis) - 2, len(entering)
    for row in range(kept):
        gained = lost = 0.0
        for i in range(window):
            gained += basis[row, 0, i] * entering[i]
            lost += basis[row, 0, i] * leaving[i]
        for i in range(window):
            basis[row, 1, i] += gained * entering[i] - lost * leaving[i]
    for i in range(window):
        basis[kept, 0, i], basis[kept + 1, 0, i] = entering[i], leaving[i]


@vector_inlined
def _orthonormalise(basis: Floats, first: int, stop: int) -> int:
    """Gram-Schmidt on vectors `first` to `stop`, dropping those that add nothing. Returns the new stop."""
    window, place = basis.shape[2], first
    for candidate in range(first, stop):
        vector, before = basis[place, 0], 0.0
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
    kept, window = len(basis) - 2, basis.shape[2]
    small = np.empty((count, count))
    for a in range(count):
        for b in range(a + 1):
            total = 0.0
            for i in range(window):
                total += basis[a, 1, i] * basis[b, 0, i]
            small[a, b] = small[b, a] = total
    flat, result = basis.reshape(-1, 2 * window), rotated.reshape(-1, 2 * window)
    np.dot(_diagonalise(small, values)[:kept], flat[:count], result[:kept])
    for row in range(kept):
        for i in range(2 * window):
            flat[row, i] = result[row, i]


@vector_kernel
def _diagonalise(matrix: Floats, values: Floats) -> Floats:
    """The eigenvectors, as rows, of a small symmetric matrix, which is overwritten. Fills `values`, largest first.

    Jacobi's rotations beat LAPACK here, as the matrix is nearly diagonal already.
    """
    count, noise = len(matrix), 0.0
    vectors = np.zeros((count, count))
    for p in range(count):
        vectors[p, p] = 1.0
        noise += 1e-32 * matrix[p, p] * matrix[p, p]
    for _ in range(30):
        settled = True
        for p in range(count):
            for q in range(p):
                pp, qq, pq = matrix[p, p], matrix[q, q], matrix[p, q]
                if pq * pq <= 1e-10 * abs(pp * qq) + noise:
                    continue
                settled, half = False, (qq - pp) / 2
                tan = pq / (half + np.copysign(np.sqrt(half * half + pq * pq), half))
                cos = 1 / np.sqrt(1 + tan * tan)
                sin = tan * cos
                for i in range(count):
                    a, b, c, d = matrix[p, i], matrix[q, i], vectors[p, i], vectors[q, i]
                    matrix[p, i] = matrix[i, p] = cos * a - sin * b
                    matrix[q, i] = matrix[i, q] = sin * a + cos * b
                    vectors[p, i], vectors[q, i] = cos * c - sin * d, sin * c + cos * d
                matrix[p, p], matrix[q, q] = pp - tan * pq, qq + tan * pq
                matrix[p, q] = matrix[q, p] = 0.0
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
def _expand_by_residuals(basis: Floats, values: Floats, rank: int, tolerance: float) -> bool:
    """Put the two worst residuals C v − λ v in the basis's spare places. False if every one is small enough."""
    kept, window = len(basis) - 2, basis.shape[2]
    worst = second = rank
    worst_error = second_error = 0.0
    for row in range(rank):
        value, squares = values[row], 0.0
        for i in range(window):
            residual = basis[row, 1, i] - value * basis[row, 0, i]
            squares += residual * residual
        eigengap = max(value - values[rank], MIN_EIGENGAP * value)
        error = np.sqrt(squares) / (eigengap + NEGLIGIBLE * values[0] + 1e-100)
        if error > worst_error:
            worst, worst_error, second, second_error = row, error, worst, worst_error
        elif error > second_error:
            second, second_error = row, error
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
    cosines, present_rank, past_rank, shared = np.zeros((rank, rank)), 0, 0.0, 0.0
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
    larger_rank = max(present_rank, int(past_rank + 0.5))
    if larger_rank == 0:
        return 0.0
    score = 1 - shared / larger_rank if frobenius else _least_squared_sine(cosines)
    return min(score, 1.0) if score > NEGLIGIBLE else 0.0


@vector_kernel
def _least_squared_sine(cosines: Floats) -> float:
    """1 − σ_max(M)², as the least eigenvalue of I − M Mᵀ, which keeps a small score's digits."""
    rank = len(cosines)
    sines, values = np.zeros((rank, rank)), np.empty(rank)
    for a in range(rank):
        sines[a, a] = 1.0
        for b in range(rank):
            for i in range(rank):
                sines[a, b] -= cosines[a, i] * cosines[b, i]
    _diagonalise(sines, values)
    return float(values[rank - 1])
