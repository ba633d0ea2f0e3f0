import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from amiss.errors import AmissError
from amiss.signals.hankel import multiply, transform, twiddles_for
from amiss.signals.spectrum import SstStream, advance, sst, start

SMALL = {"window": 20, "columns": 14, "lag": 9, "rank": 3}
FIRST = 20 + 14 + 9 - 2
either_form = pytest.mark.parametrize("exact", [True, False])
either_score = pytest.mark.parametrize("score", ["book", "frobenius"])


def noise(n=600):
    return np.random.default_rng(0).normal(size=n)


def wave(n=600):
    return np.sin(np.cumsum(np.where(np.arange(n) < n / 2, 0.3, 0.7))) + noise(n) / 10


def naive(x, window, columns, lag, rank, score):
    matrices = sliding_window_view(sliding_window_view(x, window), columns, axis=0)
    bases = np.linalg.svd(matrices, full_matrices=False)[0][:, :, :rank]
    squares = np.linalg.svd(bases[:-lag].mT @ bases[lag:], compute_uv=False) ** 2
    return 1 - (squares[:, 0] if score == "book" else squares.mean(axis=1))


@pytest.mark.parametrize(("window", "columns"), [(2, 1), (9, 8), (5, 40), (70, 31)])
def test_fft_products_match_the_matrix(window, columns):
    x, basis = noise(window + columns - 1), noise(4 * window).reshape(2, 2, window)
    twiddles = twiddles_for(len(x))
    work = np.zeros((2, 2, 2 * twiddles.shape[2]))
    work[0, 0, : len(x)] = x
    spectrum = transform(work[0], work[1], twiddles)[0] / work.shape[2]
    multiply(basis, 0, 2, columns, spectrum, work, twiddles)
    matrix = sliding_window_view(x, columns)
    np.testing.assert_allclose(basis[:, 1], basis[:, 0] @ matrix @ matrix.T, atol=1e-9)


@either_form
@either_score
@pytest.mark.parametrize("make", [wave, noise])
@pytest.mark.parametrize("options", [(20, 14, 9, 3), (12, 40, 5, 1), (40, 30, 50, 5), (4, 6, 1, 2), (9, 2, 3, 2)])
def test_scores_match_the_definition(make, options, score, exact):
    scores, expected = sst(make(), *options, exact=exact, score=score), naive(make(), *options, score)
    first = sum(options[:3]) - 2
    assert np.isnan(scores[:first]).all()
    assert np.abs(scores[first:] - expected).mean() < (1e-6 if exact else 0.01) * expected.mean()


@either_form
@either_score
@pytest.mark.parametrize("calm", [np.zeros(600), np.full(600, 7), np.sin(np.arange(600) / 3)])
@pytest.mark.parametrize("before", [0, 1, 1e12])
def test_flat_stretches_and_pure_sines_score_zero(before, calm, score, exact):
    scores = sst(np.r_[before * noise(100), calm], **SMALL, exact=exact, score=score)
    assert not scores[100 + FIRST :].any()


@either_form
def test_the_end_of_silence_scores_one(exact):
    assert sst(np.r_[np.zeros(100), noise(50)], **SMALL, exact=exact)[100] == 1


@either_form
@pytest.mark.parametrize("scale", [1e9, 1e-9, 1e200, 1e-200])
def test_units_do_not_matter(scale, exact):
    scaled, plain = (sst(wave() * factor, **SMALL, exact=exact) for factor in (scale, 1))
    np.testing.assert_allclose(scaled, plain, atol=1e-3)


def test_a_huge_level_persists_and_hides_the_rest():
    assert not sst(1e9 + wave(), **SMALL)[FIRST:].any()
    with pytest.raises(AmissError, match="subtract its mean"):
        sst(1e9 + wave(), score="frobenius")


def test_integers_lists_and_pandas_series_work():
    counts = (100 * wave()).astype(np.int16)
    for x in (counts, counts.tolist(), pd.Series(counts), pd.Series(counts, dtype="Int64")):
        np.testing.assert_array_equal(sst(x), sst(counts.astype(float)))


@either_score
def test_a_stream_gives_the_batchs_scores(score):
    stream = SstStream(**SMALL, score=score)
    with pytest.raises(AmissError, match="finite"):
        stream.push(np.nan)
    np.testing.assert_array_equal([stream.push(x) for x in wave()], sst(wave(), **SMALL, score=score))


def test_the_memory_is_the_whole_state():
    memory, scores = start(**SMALL), []
    for piece in np.split(wave(), [0, 1, 30, 256, 257, 411]):
        memory = memory.copy()
        scores.extend(advance(piece, memory, **SMALL, frobenius=False))
    np.testing.assert_array_equal(scores, sst(wave(), **SMALL))
    with pytest.raises(AmissError, match="another window"):
        advance(wave(), memory, 50, 50, 25, 5, False)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (np.r_[noise(), np.nan], {}, "sample 600 is nan"),
        (np.r_[np.inf, noise()], {}, "sample 0 is inf"),
        (noise(123), {}, "124 samples"),
        (noise().reshape(-1, 2), {}, "one channel"),
        (["a"] * 200, {}, "real numbers"),
        (noise() * 1j, {}, "real numbers"),
        (noise(), {"window": 2.5}, "window"),
        (noise(), {"lag": 0}, "lag"),
        (noise(), {"rank": 50}, "49 at most"),
        (noise(), {"score": "best"}, "frobenius"),
    ],
)
def test_mistakes_are_named(x, options, message):
    with pytest.raises(AmissError, match=message):
        sst(x, **options)
