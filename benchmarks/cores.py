"""How much faster large work is on all the cores than on one, on the clock; and whether its result is the same."""

import os
import time

import generated
import numpy as np
from common import print_table
from threadpoolctl import threadpool_limits

import amiss


def works(rng):
    normal, new = (generated.services(rng, 8, 30_000, 12, start) for start in ("2026-03-02", "2026-04-06"))
    rows, more = (generated.correlated(rng, 400_000, 38) for _ in range(2))
    waves, later = (np.column_stack([generated.pulse(rng, 20_000) for _ in range(6)]) for _ in range(2))
    return {
        "Groups: `fit` and `check` of 8 streams of 30,000 × 12": lambda: amiss.fit(normal).check(new),
        "Folds: `scan` of 100,000 rows of 38": lambda: amiss.scan(rows[:100_000]),
        "Slices: `fit` and `check` of 400,000 rows of 38": lambda: amiss.fit(rows).check(more),
        "Channels: `fit` and `check` of 6 signals of 20,000": lambda: amiss.fit(waves, kind="signal").check(later),
        "Channels: `changes` in those": lambda: amiss.changes(waves * np.linspace(1, 3, len(waves)).round()[:, None]),
    }


def timed(work, threads):
    os.environ["OMP_NUM_THREADS"] = str(threads)
    with threadpool_limits(threads):
        start, result = time.perf_counter(), work()
    return time.perf_counter() - start, result


def compared(name, work, cores):
    runs = [[timed(work, threads) for threads in (1, cores)] for _ in range(4)]
    one, every = (min(seconds for seconds, _ in each) for each in zip(*runs, strict=True))
    return (
        name,
        f"{one:.2f}",
        f"{every:.2f}",
        f"{one / every:.2f}",
        "yes" if runs[0][0][1].equals(runs[0][1][1]) else "no",
    )


if __name__ == "__main__":
    cores = os.cpu_count()
    rows = (compared(name, work, cores) for name, work in works(np.random.default_rng(0)).items())
    print_table(["Work", "Seconds on one core", f"On {cores}", "Times as fast", "Same result"], rows)
