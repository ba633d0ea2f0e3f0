"""Read a clean CSV of 1,000,000 rows, beside `pandas.read_csv`."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import best_times, one_thread, print_table

import amiss
from amiss.engine.ordering import in_time_order
from amiss.io import reading
from amiss.io.options import ReadOptions

ROWS = 1_000_000

if __name__ == "__main__":
    one_thread()
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.lognormal(3, 1, (ROWS, 10)).round(2)).add_prefix("metric")
    frame.insert(0, "service", rng.choice(["api", "cache", "store"], ROWS))
    frame.insert(0, "timestamp", pd.date_range("2026-03-02", periods=ROWS, freq="s"))
    schema = amiss.fit(frame[:1000], by="service").baselines.schema
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder) / "clean.csv", index=False)
        works = {
            "`pandas.read_csv`": lambda: pd.read_csv(path),
            "amiss, to a table": lambda: reading.read(path, ReadOptions()),
            "amiss, with times parsed and groups sorted": lambda: in_time_order(
                schema.apply(reading.read(path, ReadOptions()))
            ),
        }
        times = best_times(list(works.values()), repeats=3)
    rows = [(name, f"{seconds:.2f}", f"{seconds / times[0]:.2f}") for name, seconds in zip(works, times, strict=True)]
    print_table(["Reader", "Seconds", "Times pandas's"], rows)
