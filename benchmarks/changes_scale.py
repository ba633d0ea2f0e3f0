"""Find changes in 100,000 and in 1,000,000 generated samples: how many, how precisely, and at what cost."""

import sys

import numpy as np
from common import best_time, one_thread, peak_memory, print_table

import amiss

SORTS = ("level", "spread", "shape")
CASES = (*SORTS, "mixed", "none")
SHORTEST = 2000
MARGIN = 200


def recording(case, length, seed=0):
    """Values, and the rows of one change per 20,000 samples, at random but at least `SHORTEST` apart.

    Noise steps by 1 to 3 deviations, or is scaled by 1.5 to 2.5. A noisy wave's period is scaled by 1.3 to
    1.8. In the mixture, each change does one of the three to a noisy wave.
    """
    rng, count = np.random.default_rng(seed), 0 if case == "none" else length // 20_000
    sizes = SHORTEST + rng.multinomial(length - SHORTEST * (count + 1), rng.dirichlet(np.ones(count + 1)))
    states = [(0.0, 1.0, 40.0)]
    for sort in rng.choice(SORTS, count) if case == "mixed" else [case] * count:
        level, gain, period = states[-1]
        if sort == "level":
            level += gain * rng.uniform(1, 3) * rng.choice([-1, 1])
        elif sort == "spread":
            gain *= rng.uniform(1.5, 2.5) ** (1 if gain < 1 else -1)
        else:
            period *= rng.uniform(1.3, 1.8) ** (1 if period < 40 else -1)
        states.append((level, gain, period))
    level, gain, period = np.repeat(states, sizes, axis=0).T
    values = rng.normal(size=length)
    if case in ("shape", "mixed", "none"):
        values = np.sin(2 * np.pi * np.cumsum(1 / period)) + 0.3 * values
    return level + gain * values, sizes.cumsum()[:-1]


def timed(values, repeats):
    results = []
    seconds = best_time(lambda: results.append(amiss.changes(values)), repeats)
    return seconds, results[0]["row"].to_numpy()


def measure(case):
    short, _ = timed(recording(case, 100_000)[0], repeats=2)
    values, truth = recording(case, 1_000_000)
    long, found = timed(values, repeats=1)
    errors = np.array([np.abs(found - row).min(initial=len(values)) for row in truth])
    errors = errors[errors <= MARGIN]
    placed = f"{np.median(errors):.0f} / {errors.max()}" if len(errors) else ""
    return (
        case,
        f"{len(errors)} of {len(truth)}",
        len(found) - len(errors),
        placed,
        f"{long:.1f}",
        f"{long / short:.1f}",
    )


if __name__ == "__main__":
    one_thread()
    if sys.argv[1:] == ["--once"]:
        amiss.changes(recording("mixed", 1_000_000)[0])
    else:
        header = ["Changes", "Found", "False", "Rows off, median / most", "Seconds", "Times 100,000's"]
        print_table(header, map(measure, sys.argv[1:] or CASES))
        print(f"\nPeak memory, mixed: {peak_memory([sys.executable, __file__, '--once']):.0f} MB")
