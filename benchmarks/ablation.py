"""What each part of the metrics path earns: the figures with that part alone taken out.

Usage: ablation.py FOLDER [PART ...], with the folder that `incidents.py` takes. Kernels compile their tuning
numbers in, so each variant runs in a process of its own, with its own cache.
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from common import one_thread, print_table

NEVER = 1e9
# Other values for `IncidentParams`; or an attribute in `amiss`, and what stands in for it.
PARTS = {
    "Nothing": {},
    "The weekly profile": {"min_reliability": NEVER, "slot_errors": NEVER},
    "Doubts of the profile": {"doubt_deviations": NEVER},
    "Jobs": {"job_deviations": NEVER},
    "The trend": {"trend_errors": NEVER},
    "Tolerance for steps": {"tolerance": 0.0, "past_steps": 0.0},
    "Creep": {"creep": 0.0},
    "The value view": {"value_weight": 0.0},
    "The mean view": {"mean_weight": 0.0},
    "The level views": {"level_weight": 0.0},
    "The ratio views": {"ratio_weight": 0.0},
    "The joint score's severity": {"joint_weight": 0.0},
    "Recent excursions": {"half_life": 1.0},
    "The cap on training's outages": {"max_outlier": NEVER},
    "The allowance for short history": {"young_view": 0.0, "young_joint": 0.0},
    "The usual severity": {"usual_weight": 0.0, "usual_tail": 0.0, "usual_plain": 0.0},
    "Dropping light clusters": ("metrics.birch.LIGHT_SHARE", 0.0),
    "Choosing the first levels": ("metrics.birch.Birch._initialise_levels", lambda *_: None),
    "A wider unit for wandering": ("metrics.ranges.unit_of", lambda _, low, high, __: (high - low) / 6),
    "The clusters' clock": ("metrics.encoding.clock_size_of", lambda _: 0),
}
HEADER = [
    "Without", "NAB score", "NAB: false a week", "Servers: caught", "Servers: false a week", "AUROC",
    "Shop: false a month", "Shop: told", "Shop: rows amiss", "Shop: first rows amiss",
]  # fmt: skip


def shop():
    """A generated service that grows, deploys and runs a nightly job, with an outage in training and plain faults."""
    from amiss import fit, samples

    false, told, amiss, first = [], [], [], []
    for seed in range(8):
        rng, day = np.random.default_rng(seed), samples.DAY
        frame = samples.service(rng, 44)
        rows = np.arange(len(frame))
        frame["disk_gb"] = 500 + 0.05 * rows + rng.normal(0, 0.5, len(rows))
        frame["memory_mb"] *= np.cumprod(1 + (rows % (3 * day) == 170) * rng.uniform(-0.04, 0.04, len(rows)))
        frame["cpu_percent"] += 40 * np.isin(rows % day, (24, 25))
        frame.loc[2000:2011, "latency_ms"] *= 40
        model, later = fit(frame[: 14 * day]), frame[14 * day :].reset_index(drop=True)
        healthy = model.check(later)
        false.append(healthy["incident"].nunique())
        amiss.append(healthy["amiss"].mean())
        first += [model.check(later[start : start + 10])["amiss"].mean() for start in range(0, 2000, 100)]
        faults = [("latency_ms", 1.5), ("requests", 0.5), ("disk_gb", 0.97), ("memory_mb", 1.3), ("cpu_percent", 0.4)]
        starts = [*(np.arange(1, 5) * 5 * day + 130), 26 * day + 24]  # the last is a job that does not run
        for start, (column, factor) in zip(starts, faults, strict=True):
            later.loc[start : start + (1 if column == "cpu_percent" else 11), column] *= factor
        incidents = model.check(later)["incident"]
        told += [incidents[start : start + 12].notna().any() for start in starts]
    return f"{np.mean(false):.1f}", f"{sum(told)} of {len(told)}", f"{np.mean(amiss):.1%}", f"{np.mean(first):.1%}"


def auroc(folder):
    """The mean of the sets' means."""
    from sklearn.metrics import roc_auc_score

    from amiss import fit

    def area(place):
        train, test = (pd.read_csv(place / f"{part}.csv.gz") for part in ("train", "test"))
        return roc_auc_score(test.pop("label"), fit(train, ordered=True).check(test, 1e-9, frozen=True)["score"])

    return np.mean([np.mean(list(map(area, (folder / name).iterdir()))) for name in ("asd", "smd", "skab")])


def measure(data, part):
    from amiss.streaming import params

    if isinstance(change := PARTS[part], dict):
        params.PARAMS = params.PARAMS._replace(**change)
    else:
        patch(f"amiss.{change[0]}", change[1]).start()
    import incidents

    score, _, _, false, _ = incidents.nab(data / "nab")
    caught, _, wrong, _ = incidents.servers(incidents.fitted_servers(data / "metrics"), "1/month")
    print(
        part,
        f"{score:.1f}",
        f"{false:.2f}",
        caught,
        f"{wrong:.2f}",
        f"{auroc(data / 'metrics'):.3f}",
        *shop(),
        sep="\t",
    )


def in_own_process(part):
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"ABLATED": part, "NUMBA_CACHE_DIR": cache}
        return subprocess.check_output([sys.executable, *sys.argv[:2]], env=environment, text=True).strip().split("\t")


if __name__ == "__main__":
    one_thread()
    if "ABLATED" in os.environ:
        measure(Path(sys.argv[1]), os.environ["ABLATED"])
    else:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            print_table(HEADER, pool.map(in_own_process, sys.argv[2:] or PARTS))
