"""Drift by column beside Evidently's `DataDriftPreset`: how many verdicts are right, and how fast they come."""

import os
import warnings

os.environ["DO_NOT_TRACK"] = "1"  # or Evidently reports its use

import numpy as np
import pandas as pd
from common import best_times, one_thread, print_table
from evidently import Report
from evidently.presets import DataDriftPreset

import amiss

TRAINING = 5000
TRIALS = {500: 20, 100_000: 3}  # for each size of batch


def orders(rng, rows):
    plan = rng.choice(3, rows, p=[0.5, 0.3, 0.2])
    weight = rng.lognormal(1, 0.5, rows)
    return pd.DataFrame({
        "plan": np.array(["basic", "plus", "family"])[plan],
        "region": rng.choice(list("ABCDEFGH"), rows),
        "age": rng.integers(18, 80, rows),
        "items": 1 + rng.poisson(2, rows),
        "amount": rng.lognormal(4, 0.8, rows).round(2),
        "rating": rng.normal(4, 0.5, rows).round(2),
        "weight": weight.round(2),
        "postage": (2 * weight + rng.normal(0, 0.8, rows)).round(2),
    })  # fmt: skip


def changed(rng, batch):
    """Each change: its title, the columns that it touches, and the batch with it."""
    some = rng.random(len(batch)) < 0.3
    rating = batch["rating"]
    changes = {
        "A mean moves by 0.3 deviations": {"rating": rating + 0.15},
        "A mean moves by 1 deviation": {"rating": rating + 0.5},
        "A spread doubles": {"rating": 2 * rating - 4},
        "30% are replaced by the mean": {"amount": batch["amount"].mask(some, round(batch["amount"].mean(), 2))},
        "30% are missing": {"amount": batch["amount"].mask(some)},
        "30% get one level": {"region": batch["region"].mask(some, "A")},
    }
    yield "Nothing", set(), batch
    for title, columns in changes.items():
        yield title, set(columns), batch.assign(**columns)
    yield "Two columns come apart", {"weight", "postage"}, batch.assign(postage=rng.permutation(batch["postage"]))


def own(model, batch):
    columns = model.drift(batch).columns
    return set(columns["column"][columns["amiss"]])


def peer(normal, batch):
    """By its own tests of each column, at their defaults."""
    found = Report([DataDriftPreset()], include_tests=True).run(batch, normal).dict()
    failed = (test["metric_config"]["params"] for test in found["tests"] if test["status"] == "FAIL")
    return {params["column"] for params in failed if "column" in params}


def verdicts(size):
    """For each change, the trials in which each library named exactly its columns."""
    rng, right = np.random.default_rng(size), {}
    for _ in range(TRIALS[size]):
        normal = orders(rng, TRAINING)
        model = amiss.fit(normal)
        for title, columns, batch in changed(rng, orders(rng, size)):
            right.setdefault(title, []).append([own(model, batch) == columns, peer(normal, batch) == columns])
    return {title: "{}, {}".format(*np.sum(each, axis=0)) for title, each in right.items()}


def speeds(size):
    rng = np.random.default_rng(0)
    normal, batch = orders(rng, TRAINING), orders(rng, size)
    model = amiss.fit(normal)
    runs = [lambda: own(model, batch), lambda: own(amiss.fit(normal), batch), lambda: peer(normal, batch)]
    alone, with_fit, theirs = best_times(runs, 5)
    return f"{size:,}", f"{theirs / alone:.1f} ({1000 * alone:.0f} ms)", f"{theirs / with_fit:.1f}"


if __name__ == "__main__":
    one_thread()
    warnings.simplefilter("ignore")
    found = pd.DataFrame({f"{size:,} rows, of {trials}": verdicts(size) for size, trials in TRIALS.items()})
    print_table(["Right: amiss, Evidently", *found], found.reset_index().to_numpy().tolist())
    print()
    print_table(["Rows", "Times Evidently's speed", "With `fit`"], map(speeds, TRIALS))
