"""From scores to p-values, shifts and incidents, for every kind of data."""

from amiss.calibration.conformal import Conformal, folds

__all__ = ["Conformal", "folds"]
