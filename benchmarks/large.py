"""Fit and check Parquet that is larger than the memory used, on one machine and on Dask."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from common import peak_memory, print_table

import amiss

PART, EVERY = 500_000, 10_000  # rows of a file, and between planted faults
COMMAND = [sys.executable, "-m", "amiss"]


def write(folder, rows, seed, faulty):
    """One stream of 16 metrics that four hidden loads drive."""
    rng, mixing = np.random.default_rng(seed), np.random.default_rng(0).normal(size=(4, 16))
    folder.mkdir()
    for first in range(0, rows, PART):
        values = 100 + rng.normal(size=(PART, 4)) @ mixing + rng.normal(size=(PART, 16))
        values[::EVERY, 3] += 20 * faulty
        frame = pd.DataFrame(values.astype(np.float32)).add_prefix("metric")
        frame["timestamp"] = pd.to_datetime(1_770_000_000 + first + np.arange(PART), unit="s")
        frame.to_parquet(folder / f"{first:09}.parquet", use_dictionary=False)


def alone(folder, rows):
    write(folder / "normal", rows, 1, faulty=False)
    write(folder / "new", rows, 2, faulty=True)
    start = time.perf_counter()
    peak = max(
        peak_memory([*COMMAND, "fit", folder / "normal", "-o", folder / "model"]),
        peak_memory([*COMMAND, "check", folder / "model", folder / "new", "-o", folder / "result.parquet"]),
    )
    seconds, alarms = (
        time.perf_counter() - start,
        pq.read_table(folder / "result.parquet", columns=["alarm"])["alarm"].to_numpy(),
    )
    false, found = alarms.reshape(-1, EVERY)[:, 10:].mean(), alarms[::EVERY].mean()
    return (f"{rows:,}", f"{seconds:.0f}", f"{rows / seconds:,.0f}", f"{peak:.0f}", f"{false:.2%}", f"{found:.0%}")


def on_dask(folder):
    from distributed import Client, LocalCluster

    model, rows = amiss.fit(next((folder / "normal").iterdir()), ordered=False), []
    for workers in (1, 2):
        quiet = {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
        with (
            LocalCluster(n_workers=workers, threads_per_worker=1, host="127.0.0.1", **quiet) as cluster,
            Client(cluster) as client,
        ):
            for turn in range(2):  # the first loads the kernels
                start = time.perf_counter()
                amiss.dask.check(model, folder / "new", folder / f"{workers}-{turn}.parquet", client)
            rows.append((workers, f"{time.perf_counter() - start:.1f}"))
    print_table(["Workers", "Seconds to check 2,000,000 independent rows"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        subprocess.run([*COMMAND, "demo", "--folder", f"{first}/demo"], check=True, capture_output=True)  # compile
        header = [
            "Rows fitted, and as many checked",
            "Seconds",
            "Rows a second",
            "Peak MB",
            "False alarms",
            "Faults found",
        ]
        print_table(header, (alone(Path(folder), rows) for folder, rows in ((first, 2_000_000), (second, 20_000_000))))
        print()
        on_dask(Path(first))
