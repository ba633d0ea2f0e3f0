"""How often `changes` finds a change where there is none.

Usage: changes_false.py FOLDER, which holds NAME.npz with `train`: a real recording's stretch without an anomaly.
"""

import sys
from pathlib import Path

import numpy as np
from common import one_thread, print_table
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


if __name__ == "__main__":
    one_thread()
    rows = ([name, *(false_share(draw, length) for length in LENGTHS)] for name, draw in STEADY.items())
    print_table(["Series with a false change", *(f"{length:,} samples" for length in LENGTHS)], rows)
    print(f"\n{in_recordings(Path(sys.argv[1]))}")
