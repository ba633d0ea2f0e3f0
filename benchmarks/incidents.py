"""Incidents on labelled data: NAB by its own scoring, and servers at several budgets.

Usage: incidents.py FOLDER. It holds nab/*.csv.gz (timestamp, value, and `label` inside each published window), and
metrics/asd and metrics/smd as `metrics_accuracy.py` takes them.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from common import one_thread, print_table

import amiss
from amiss._utils.arrays import runs

WEEK = pd.Timedelta(weeks=1)
FALSE_WEIGHT = 0.11  # in NAB's standard profile, where a miss weighs 1
SERVERS = {"asd": "5min", "smd": "1min"}
EARLY_ROWS, NEAR_ROWS = 60, 10


def reward(place):
    """NAB's scaled sigmoid. `place` is −1 at a window's start, and 0 at its end."""
    return np.where(place > 3, -1, 2 / (1 + np.exp(5 * np.minimum(place, 3))) - 1)


def nab(folder):
    """The score, the anomalies caught and their number, false incidents a week, and the share of healthy rows amiss."""
    points, caught, count, false, weeks, shares = 0.0, 0, 0, 0, 0.0, []
    for file in sorted(folder.glob("*.csv.gz")):
        frame = pd.read_csv(file, parse_dates=["timestamp"])
        labels, learnt = frame.pop("label").to_numpy(bool), min(750, int(0.15 * len(frame)))
        result = amiss.fit(frame[:learnt]).check(frame[learnt:])
        onsets = learnt + amiss.incidents(result)["first_row"].to_numpy(int)
        starts, stops = np.array(runs(labels), int).reshape(-1, 2).T
        for start, stop in zip(starts, stops, strict=True):
            hits = onsets[(start <= onsets) & (onsets < stop)]
            points += reward((hits.min() - stop) / (stop - start)) / reward(-1.0) if len(hits) else -1
            caught, count = caught + bool(len(hits)), count + 1
        for onset in onsets[~labels[onsets]]:
            last = np.searchsorted(stops, onset, "right") - 1
            place = (onset - stops[last] + 1) / (stops[last] - starts[last] - 1) if last >= 0 else np.inf
            points, false = points + FALSE_WEIGHT * reward(place), false + 1
        weeks += np.ptp(frame["timestamp"][learnt:].to_numpy()) / WEEK
        shares.append(result["amiss"].to_numpy()[~labels[learnt:]].mean())
    return 100 * (points + count) / (2 * count), caught, count, false / weeks, np.median(shares)


def fitted_servers(folder):
    """Each server's model, its later rows and their labels. The files have no times, so they get their sets' steps."""
    for name, step in SERVERS.items():
        for place in sorted((folder / name).iterdir()):
            train, test = (pd.read_csv(place / f"{part}.csv.gz") for part in ("train", "test"))
            times = pd.date_range("2026-03-02", periods=len(train) + len(test), freq=step)
            labels = test.pop("label").to_numpy(bool)
            yield amiss.fit(train.assign(time=times[: len(train)])), test.assign(time=times[len(train) :]), labels


def servers(fitted, budget):
    """The episodes caught and their number, false incidents a week, and the median share of healthy rows amiss.

    Only an incident's early rows count, so that one long incident cannot claim every episode.
    """
    caught, count, false, weeks, shares = 0, 0, 0, 0.0, []
    for model, test, labels in fitted:
        result = model.check(test, budget=budget)
        is_early = (result["row"] - result.groupby("incident")["row"].transform("min") <= EARLY_ROWS).to_numpy(bool)
        is_near = pd.Series(labels).rolling(2 * NEAR_ROWS + 1, min_periods=1, center=True).max() > 0
        false += (~is_near[is_early].groupby(result["incident"]).any()).sum()
        hits = [is_early[start:stop].any() for start, stop in runs(labels)]
        caught, count, weeks = caught + sum(hits), count + len(hits), weeks + np.ptp(test["time"].to_numpy()) / WEEK
        shares.append(result["amiss"][~labels].mean())
    return caught, count, false / weeks, np.median(shares)


if __name__ == "__main__":
    one_thread()
    data = Path(sys.argv[1])
    score, *figures = nab(data / "nab")
    fitted = list(fitted_servers(data / "metrics"))
    found = {"NAB, 1/month": figures} | {
        f"Servers, {budget}": servers(fitted, budget) for budget in ("1/month", "2/month", "1/week", "1/day")
    }
    print(f"NAB score: {score:.1f}\n")
    print_table(
        ["Data and budget", "Caught", "False incidents a week", "Healthy rows amiss"],
        [
            (name, f"{hit} of {count}", f"{false:.2f}", f"{share:.1%}")
            for name, (hit, count, false, share) in found.items()
        ],
    )
