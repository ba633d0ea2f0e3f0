"""Turns scores into p-values, for every kind of data."""

from amiss.calibration.conformal import Conformal, folds

__all__ = ["Conformal", "folds"]
