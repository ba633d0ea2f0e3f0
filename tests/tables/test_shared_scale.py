"""Columns that share a scale share a unit, and no others do."""

import numpy as np
import pytest
from sklearn.datasets import load_digits

import amiss
from amiss.tables.scales import ColumnShapes, Scales


def units_of(numbers):
    fold = np.arange(len(numbers)) % 5
    return Scales.fit(ColumnShapes.of(numbers.astype(float), fold), np.bincount(fold)).unit


def test_a_narrow_column_on_the_same_steps_takes_the_shared_unit(rng):
    full = rng.integers(0, 13, (500, 10))
    faint = rng.integers(0, 3, 500)
    flag = rng.integers(0, 2, 500)
    fraction = np.linspace(0, 3, 500)
    wider = np.arange(500) % 61
    units = units_of(np.column_stack([full, faint, flag, fraction, wider, np.zeros(500)]))
    assert units == pytest.approx([2] * 10 + [2, 1 / 6, 0.5, 10, 0])


def test_gaps_and_a_wild_value_do_not_hide_the_scale(rng):
    numbers = np.column_stack([rng.integers(0, 61, (1000, 10)), rng.integers(0, 3, 1000)]).astype(float)
    numbers[0] = np.nan
    numbers[1, :10] = 9999
    assert units_of(numbers) == pytest.approx([10] * 11)


def test_columns_that_were_each_stretched_to_the_same_ends_share_nothing(rng):
    amounts = rng.random((500, 10))
    stretched = (amounts - amounts.min(axis=0)) / np.ptp(amounts, axis=0)
    assert units_of(np.column_stack([stretched, stretched[:, 0] / 100]))[-1] == pytest.approx(1 / 600)


def test_a_few_columns_with_the_same_ends_are_no_scale(rng):
    numbers = np.column_stack([rng.integers(0, 13, (500, 7)), rng.integers(0, 3, 500)])
    assert units_of(numbers)[-1] == pytest.approx(1 / 3)


def test_unseen_digits_are_caught_at_the_usual_rate(rng):
    pixels, digits = load_digits(return_X_y=True)
    caught = []
    false_alarms = []
    for digit in range(10):
        usual = rng.permutation(pixels[digits != digit])
        model = amiss.fit(usual[:1100])
        caught.append(model.check(pixels[digits == digit])["alarm"].mean())
        false_alarms.append(model.check(usual[1100:])["alarm"].mean())
    assert np.mean(caught) > 0.45
    assert np.mean(false_alarms) < 0.015


def test_a_narrow_column_beside_a_shared_scale_keeps_its_own_range(rng):
    def scores(count):
        marks = np.round(50 + 25 * rng.normal(size=(count, 10))).clip(0, 100)
        return np.column_stack([marks, rng.binomial(3, 0.2, count)])

    model, new = amiss.fit(scores(3000)), scores(100)
    new[:, -1] = 6
    assert model.check(new)["alarm"].all()
