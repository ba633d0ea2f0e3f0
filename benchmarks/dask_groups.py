"""Fit and check 10,000 services on Dask, with one worker and with two."""

import logging
import tempfile
import time
from pathlib import Path

import generated
import numpy as np
import pandas as pd
from common import print_table
from distributed import Client, LocalCluster

import amiss

SERVICES, ROWS = 10_000, 288
QUIET = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}


def fit_and_check(folder, client, output):
    """The seconds of each, on the clock."""
    start = time.perf_counter()
    model = amiss.dask.fit(folder / "normal.parquet", client, by="service")
    fitted = time.perf_counter()
    amiss.dask.check(model, folder / "new.parquet", folder / output, client)
    return fitted - start, time.perf_counter() - fitted


def written(folder, services):
    folder.mkdir()
    rng = np.random.default_rng(0)
    generated.services(rng, services, ROWS).to_parquet(folder / "normal.parquet")
    generated.services(rng, services, ROWS, start="2026-03-02 04:48").to_parquet(folder / "new.parquet")
    return folder


def verdicts_in(path):
    """Incidents are numbered by each worker, so only their rows are compared."""
    result = pd.read_parquet(path).sort_values("row", ignore_index=True)
    return result.assign(incident=result["incident"].notna())


def timings(folder):
    few = written(folder / "few", 10)
    many = written(folder / "many", SERVICES)
    for workers in (1, 2):
        with LocalCluster(n_workers=workers, threads_per_worker=1, **QUIET) as cluster, Client(cluster) as client:
            fit_and_check(few, client, f"{workers}.parquet")  # loads the kernels
            seconds = fit_and_check(many, client, f"{workers}.parquet")
        is_same = verdicts_in(many / f"{workers}.parquet").equals(verdicts_in(many / "1.parquet"))
        yield workers, *(f"{each:.1f}" for each in seconds), "yes" if is_same else "no"


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as temporary:
        print_table(["Workers", "Seconds to fit", "To check", "Same result"], timings(Path(temporary)))
