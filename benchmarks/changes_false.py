"""How often `changes` finds a change where there is none, and how its time grows with the channels.

Usage: changes_false.py FOLDER, which holds NAME.npz with `train`: a real recording's stretch without an anomaly.
"""

import sys
from pathlib import Path

import numpy as np
from common import best_time, one_thread, print_table
from scipy.signal import lfilter

import amiss

DRAWS = 100
LENGTHS = 100, 500, 2000
STEADY = {
    "White noise": lambda rng, length: rng.normal(size=length),
    "AR(0.9)": lambda rng, length: lfilter([1], [1, -0.9], rng.normal(size=length)),
    "A random walk": lambda rng, length: rng.normal(size=length).cumsum(),
    "A noisy sine": lambda rng, length: np.sin(np.arange(length) / rng.uniform(3, 12)) + rng.normal(0, 0.3, length),
    "Heavy tails": lambda rng, length: rng.standard_t(3, length),
    "Sparse counts": lambda rng, length: rng.poisson(0.1, length).astype(float),
}


def false_share(draw, length):
    rng = np.random.default_rng(1234)
    return f"{np.mean([not amiss.changes(draw(rng, length)).empty for _ in range(DRAWS)]):.0%}"


def in_recordings(folder):
    """In the first 10,000 samples of each."""
    counts = [len(amiss.changes(np.load(path)["train"][:10_000].astype(float))) for path in folder.glob("*.npz")]
    return f"{sum(counts)} changes, in {np.count_nonzero(counts)} of {len(counts)} recordings"


def seconds_for(channels):
    """2,000 samples of noise, with a step in one channel."""
    values = np.random.default_rng(0).normal(size=(2000, channels))
    values[1200:, 0] += 3
    return best_time(lambda: amiss.changes(values), 2)


if __name__ == "__main__":
    one_thread()
    rows = ([name, *(false_share(draw, length) for length in LENGTHS)] for name, draw in STEADY.items())
    print_table(["Series with a false change", *(f"{length:,} samples" for length in LENGTHS)], rows)
    print(f"\n{in_recordings(Path(sys.argv[1]))}")
    few, many = seconds_for(10), seconds_for(100)
    print(f"10 channels take {few:.2f} s, and 100 take {many:.2f} s: {many / few:.1f} times as long")
