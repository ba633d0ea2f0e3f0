"""The costs, the test and the search of the method `auto`, against naive versions."""

from itertools import combinations, pairwise

import numpy as np
import pytest

from amiss.signals.changepoints.binseg import BinarySegmentation
from amiss.signals.changepoints.costs import autoregression, block_scan
from amiss.signals.changepoints.costs.base import Split
from amiss.signals.changepoints.costs.linear import LinearCost
from amiss.signals.changepoints.costs.matches import block_edges, match
from amiss.signals.changepoints.noise import long_run_deviation
from amiss.signals.changepoints.significance import Significance


def noise(length, seed=0):
    return np.random.default_rng(seed).normal(size=length)


def squared_error(terms, target):
    terms = np.column_stack(terms)
    return np.sum((target - terms @ np.linalg.lstsq(terms, target)[0]) ** 2)


def test_links_lead_to_the_best_correlated_blocks():
    channel, width = noise(240), 8
    edges = block_edges(240)
    matches = match(channel, edges, width, queries=40)
    correlations = np.corrcoef(np.lib.stride_tricks.sliding_window_view(channel, width))
    centres = np.arange(len(correlations)) + width // 2
    queries, links = matches.links(3, 17, split=9)
    assert len(links) > 20
    for centre, linked in zip(matches.centres[queries], links, strict=True):
        row = np.where(abs(centres - centre) >= width, correlations[centre - width // 2], -1)
        best = {block: row[centres // 12 == block].max() for block in {*range(3, 17)} - {8, 9, centre // 12}}
        assert [best[block] for block in linked] == pytest.approx(sorted(best.values())[:-4:-1], abs=0.0011)


def test_split_scores_are_standard_over_all_orders_of_the_blocks():
    square = noise((8, 8))
    likeness = block_scan.centred(square + square.T)
    orders = [[*left, *sorted({*range(8)} - {*left})] for left in combinations(range(8), 4)]
    scores = [block_scan.split_scores(likeness[np.ix_(order, order)])[4] for order in orders]
    assert (np.mean(scores), np.var(scores)) == pytest.approx((0, 1))


def test_link_counts_count_each_link_both_ways():
    matches = match(noise(240), block_edges(240), width=8, queries=40)
    queries, links = matches.links(3, 17)
    expected = np.zeros((14, 14))
    for own, linked in zip(matches.own_blocks[queries], links, strict=True):
        expected[own - 3, linked - 3] += 1
        expected[linked - 3, own - 3] += 1
    assert matches.link_counts(3, 17) == pytest.approx(expected)


def test_a_drift_leaves_no_score_but_two_regimes_do():
    blocks = np.arange(40)
    drift = np.exp(-np.abs(blocks[:, None] - blocks) / 10)
    regimes = (blocks[:, None] < 20) == (blocks < 20)
    scores = [block_scan.split_scores(block_scan.without_drift(each))[20] for each in (drift, 1.0 * regimes)]
    assert scores[0] == pytest.approx(0, abs=1e-6)
    assert scores[1] > 10


@pytest.mark.parametrize("seed", range(4))
def test_the_best_split_saves_the_most_squared_error(seed):
    values = noise(60, seed).cumsum()
    cost = LinearCost(values, "level", channel=0, penalty=1.0, slope_penalty=2.0, min_size=3)
    scaled = values / long_run_deviation(values)

    def error(segment):
        flat, time = np.ones(len(segment)), np.arange(len(segment))
        return min(squared_error([flat], segment), squared_error([flat, time], segment) + 2.0)

    for start, stop in (0, 60), (7, 31), (50, 56):
        constant = (stop - start) * scaled[start:stop].var()
        rows = range(start + 3, stop - 2)
        gains = {row: constant - error(scaled[start:row]) - error(scaled[row:stop]) for row in rows}
        [best] = cost.best_splits(np.array([[start, stop]]), 1e-9)
        assert best == (start, max(gains, key=gains.get), stop)
        assert cost.gain(best) == pytest.approx(gains[best.row])
        assert cost.best_splits(np.array([[start, stop]]), 1.01 * gains[best.row]) == []


@pytest.mark.parametrize("seed", range(4))
def test_the_break_ratio_compares_the_best_regressions_with_and_without_it(seed):
    values, time = noise(100, seed).cumsum() + 5 * (np.arange(100) >= 40), np.arange(2, 100)
    lagged = [values[1:-1], values[:-2]]

    def best(extra_terms):
        criteria = []
        for lags in 1, 2:
            for degree in range(6):
                trend = [(time / 100) ** power for power in range(degree + 1)]
                error = squared_error([*trend, *lagged[:lags], *extra_terms], values[2:])
                criteria.append((98 - 2 - 5) * np.log(error) + autoregression.TERM_PENALTY * (lags + degree))
        return min(criteria)

    expected = best([]) - best([time >= 40, np.maximum(time - 40, 0), time == 40])
    assert autoregression.break_ratio(values, 40) == pytest.approx(expected, rel=1e-4)


def test_a_step_passes_the_test_and_a_ramp_of_the_same_height_does_not():
    time, split = np.arange(400), Split(0, 200, 400)
    step, ramp = (LinearCost.of_level(noise(400) + 4 * rise, 0) for rise in (time >= 200, time / 400))
    test = Significance(series=1, lenient=False)
    assert ramp.gain(split) > test.bar(ramp)
    assert test.strength(ramp, split) < 1 < test.strength(step, split)
    assert Significance(series=100, lenient=False).strength(step, split) < test.strength(step, split)


@pytest.mark.parametrize("seed", range(8))
def test_each_change_passes_the_test_between_its_neighbours(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(60, 300, 6)
    values = rng.normal(size=sizes.sum()) + np.repeat(rng.uniform(2, 5, 6) * [1, -1, 1, -1, 1, -1], sizes)
    cost, test = LinearCost.of_level(values, 0), Significance(series=1, lenient=False)
    changes = BinarySegmentation([cost], test).changes(len(values))
    rows = [change.row for change in changes]
    assert rows == pytest.approx(sizes.cumsum()[:-1], abs=3)
    for change, ((start, row), (_, stop)) in zip(changes, pairwise(pairwise([0, *rows, len(values)])), strict=True):
        assert change.strength == test.strength(cost, Split(start, row, stop)) >= 1
