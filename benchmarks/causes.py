"""Where the true cause of real faults ranks, beside N-sigma and BARO's scorer; and the time for a large fleet.

Usage: causes.py FOLDER, whose folders each hold normal.csv.gz, windows.csv.gz, cases.csv and calls.csv.
"""

import logging
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from common import best_times, one_thread, print_table

import amiss


def by_scaling(centre, spread):
    """Each service's largest distance from the centre after the start, scaled by the normal data."""

    def scores(normal, model, window, calls, start):
        usual = normal.drop(columns="time").groupby("service")
        later = window[window["time"] >= start].drop(columns="time").set_index("service")
        scaled = (later - centre(usual).reindex(later.index)) / spread(usual).replace(0, 1).reindex(later.index)
        return scaled.abs().groupby("service").max().max(axis=1).dropna()

    return scores


def own(with_calls, with_start):
    def scores(normal, model, window, calls, start):
        return model.causes(window, start if with_start else None, calls if with_calls else None).set_index("service")[
            "score"
        ]

    return scores


METHODS = {
    "amiss": own(False, False),
    "amiss, with the start": own(False, True),
    "amiss, with the calls": own(True, False),
    "amiss, with both": own(True, True),
    "N-sigma, with the start": by_scaling(lambda usual: usual.mean(), lambda usual: usual.std()),
    "BARO's scorer, with the start": by_scaling(lambda u: u.median(), lambda u: u.quantile(0.75) - u.quantile(0.25)),
}


def places(folder):
    """(faults, methods). Ties count against."""
    normal, windows, cases, calls = (
        pd.read_csv(folder / name) for name in ("normal.csv.gz", "windows.csv.gz", "cases.csv", "calls.csv")
    )
    model, found = amiss.fit(normal, by="service", time="time"), []
    for case in cases.itertuples():
        window = windows[windows["case"] == case.case].drop(columns="case")
        ranked = (method(normal, model, window, calls, case.start) for method in METHODS.values())
        found.append([(each >= each[case.service]).sum() if case.service in each else np.inf for each in ranked])
    return np.array(found)


def fleet():
    rng, services = np.random.default_rng(0), [f"service{k}" for k in range(1000)]
    rows = pd.DataFrame(rng.normal(100, 5, (360_000, 20))).add_prefix("metric")
    rows = rows.assign(time=pd.date_range("2026-03-02", periods=360, freq="min").repeat(1000), service=services * 360)
    model, later = amiss.fit(rows[:300_000], by="service"), rows[300_000:].copy()
    later.loc[(later.index >= 330_000) & (later.index % 1000 < 50), "metric3"] += 100
    calls = [(services[k], services[k // 3]) for k in range(1, 1000)]
    for title, window in (("an hour", later), ("30 minutes", later[15_000:45_000])):
        check, causes = best_times([lambda w=window: model.check(w), lambda w=window: model.causes(w, calls=calls)], 3)
        print(f"\n1,000 services of 20 metrics, {title}: {causes:.2f} s, {causes / check:.1f} times their check")


if __name__ == "__main__":
    one_thread()
    logging.disable(logging.WARNING)
    found = {folder.name: places(folder) for folder in sorted(Path(sys.argv[1]).iterdir()) if folder.is_dir()}
    found["all"] = np.concatenate(list(found.values()))
    rows = [
        (name, *(f"{(each[:, at] <= 1).sum()} / {(each[:, at] <= 3).sum()}" for each in found.values()))
        for at, name in enumerate(METHODS)
    ]
    print_table(["First / in the first three", *(f"{name} ({len(each)})" for name, each in found.items())], rows)
    fleet()
