"""False incidents against the budget, on healthy generated streams of several kinds of noise."""

import numpy as np
import pandas as pd
from common import one_thread, print_table
from scipy.signal import lfilter

import amiss

DAY, METRICS, STREAMS, DAYS = 288, 3, 20, 30  # rows five minutes apart; the days that are checked

NOISES = {
    "Gaussian": lambda rng, shape: rng.normal(100, 5, shape),
    "Heavy-tailed (Student's t, 4)": lambda rng, shape: 100 + 3 * rng.standard_t(4, shape),
    "Counts (Poisson, 2)": lambda rng, shape: rng.poisson(2, shape),
    "Drifting (AR(1), 0.995)": lambda rng, shape: (
        100 + lfilter([0.5], [1, -0.995], rng.normal(size=shape), axis=0) + rng.normal(size=shape)
    ),
}
BUDGETS = ("1/year", "1/month", "1/week", "1/day")


def false_incidents(noise, history):
    """The mean number in a month, at each budget."""
    counts = []
    for seed in range(STREAMS):
        frame = pd.DataFrame(noise(np.random.default_rng(seed), ((history + DAYS) * DAY, METRICS))).add_prefix("metric")
        frame["time"] = pd.date_range("2026-03-02", periods=len(frame), freq="5min")
        model = amiss.fit(frame[: history * DAY])
        counts.append([model.check(frame[history * DAY :], budget=each)["incident"].nunique() for each in BUDGETS])
    return np.mean(counts, axis=0)


if __name__ == "__main__":
    one_thread()
    rows = [("Allowed", "", "0.1", "1.0", "4.3", "30.0")]
    for name, noise in NOISES.items():
        for label, days in (("A day", 1), ("A month", 30)):
            rows.append((name, label, *(f"{count:.1f}" for count in false_incidents(noise, days))))
    print_table(["Noise", "History", *BUDGETS], rows)
