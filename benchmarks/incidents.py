"""Incidents on labelled series, each set with settings that were chosen on the other sets; and servers by budget.

Usage: incidents.py FOLDER, with the folder that `labelled.py` describes.
"""

import sys
from pathlib import Path
from unittest.mock import patch

import labelled
import numpy as np
from common import one_thread, print_table
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import uniform_filter1d

from amiss.series import tuning

DRAWS = 30
SPREAD = 1.5  # each drawn number lies within this factor of its default
WINDOW, EXTENSION = 256, 5  # rows, of the spectral residual


def drawn_settings():
    """Every tuning number at random. The defaults themselves are not among the draws."""
    rng = np.random.default_rng(0)
    for _ in range(DRAWS):
        yield tuning.Tuning(*(number * SPREAD ** rng.uniform(-1, 1) for number in tuning.TUNING))


def with_settings(sets, settings):
    with patch.object(tuning, "TUNING", settings):
        return labelled.own_figures(sets)


def chosen_on_others(candidates):
    """For each set, its figures under the candidate that scores best on the other sets."""

    def chosen_for(name):
        return max(candidates, key=lambda found: sum(score for other, (score, _) in found.items() if other != name))

    return {name: chosen_for(name)[name] for name in candidates[0]}


def all_values(series):
    return np.r_[series.history["value"], series.later["value"]].astype(float)


def spectral_residual(series):
    """Microsoft's detector (Ren et al., KDD 2019): each row's saliency in the window that ends with it."""
    values = all_values(series)
    windows = sliding_window_view(np.r_[np.full(WINDOW - 1, values[0]), values], WINDOW)[len(series.history) :]
    scores = []
    for some in np.array_split(windows, 1 + len(windows) // 4096):
        slope = ((some[:, -2, None] - some[:, -3:-8:-1]) / np.arange(1, 6)).mean(axis=1)
        following = some[:, -6] + EXTENSION * slope
        spectrum = np.fft.fft(np.c_[some, np.repeat(following[:, None], EXTENSION, axis=1)])
        log_amplitude = np.log(np.abs(spectrum) + 1e-8)
        saliency = np.abs(np.fft.ifft(spectrum * np.exp(-uniform_filter1d(log_amplitude, 3, axis=1))))[:, :WINDOW]
        scores.append(saliency[:, -1] / (saliency.mean(axis=1) + 1e-8))
    return np.concatenate(scores)


def half_space_trees(series):
    """River's, on each value and its step."""
    from river.anomaly import HalfSpaceTrees

    values, learnt = all_values(series), len(series.history)
    features = {"value": values, "step": np.diff(values, prepend=values[0])}
    limits = {name: (own[:learnt].min(), own[:learnt].max() + 1e-9) for name, own in features.items()}
    forest = HalfSpaceTrees(window_size=min(250, learnt // 2), limits=limits, seed=0)
    scores = []
    for value, step in zip(*(own.tolist() for own in features.values()), strict=True):
        row = {"value": value, "step": step}
        scores.append(forest.score_one(row))
        forest.learn_one(row)
    return np.array(scores[learnt:])


def peer_candidates(sets, score):
    """The figures at each of some thresholds. An incident opens at a high row after 30 others, or 3 if hourly."""
    scores = {name: list(map(score, own)) for name, own in sets.items()}
    pooled = np.concatenate([each for own in scores.values() for each in own])

    def onsets(series, own, threshold):
        high = np.flatnonzero(own >= threshold)
        return high[np.diff(high, prepend=-np.inf) > (3 if series.is_hourly else 30)]

    for threshold in np.quantile(pooled, 1 - np.geomspace(1e-5, 0.03, DRAWS)):
        found = {
            name: [onsets(*each, threshold) for each in zip(sets[name], scores[name], strict=True)] for name in sets
        }
        yield labelled.figures(sets, found)


def single_metrics(sets):
    candidates = {
        "amiss": lambda: [with_settings(sets, each) for each in drawn_settings()],
        "Spectral residual": lambda: list(peer_candidates(sets, spectral_residual)),
        "river's HalfSpaceTrees": lambda: list(peer_candidates(sets, half_space_trees)),
    }
    for name, make in candidates.items():
        yield f"{name}, chosen on the other sets", *labelled.cells(chosen_on_others(make()))
    yield "amiss with its defaults, chosen on all three", *labelled.cells(labelled.own_figures(sets))


def servers(folder):
    fitted = list(labelled.fitted_servers(folder))
    for budget in ("1/month", "1/week", "1/day"):
        caught, count, false, share = labelled.servers(fitted, budget)
        yield budget, f"{caught} of {count}", f"{false:.2f}", f"{share:.1%}"


if __name__ == "__main__":
    one_thread()
    data = Path(sys.argv[1])
    sets = labelled.single_metrics(data)
    print_table(["Score (false incidents a week)", *sets], single_metrics(sets))
    print()
    print_table(["Budget", "Caught", "False incidents a week", "Healthy rows amiss"], servers(data / "metrics"))
