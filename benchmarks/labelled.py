"""Real series with labelled faults, and how the incidents that open in them are scored.

The folder holds kpis/aiops.parquet and kpis/microsoft.parquet (series, timestamp, value, label), nab/*.csv.gz
(timestamp, value, and `label` inside each published window), and metrics/asd and metrics/smd as `metrics_accuracy.py`
takes them.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

import amiss
from amiss.core.arrays import runs

WEEK = pd.Timedelta(weeks=1)
FALSE_WEIGHT = 0.11  # in NAB's standard profile, where a miss weighs 1
SERVERS = {"asd": "5min", "smd": "1min"}
EARLY_ROWS, NEAR_ROWS = 60, 10


def reward(place):
    """NAB's scaled sigmoid. `place` is −1 at a window's start, and 0 at its end."""
    return np.where(place > 3, -1, 2 / (1 + np.exp(5 * np.minimum(place, 3))) - 1)


class Series(NamedTuple):
    history: pd.DataFrame  # with whatever faults it holds
    later: pd.DataFrame
    labels: np.ndarray  # of the later rows
    past_labels: np.ndarray

    @property
    def weeks(self):
        return np.ptp(self.later["timestamp"].to_numpy()) / WEEK

    @property
    def is_hourly(self):
        return self.later["timestamp"].diff().median() >= pd.Timedelta(minutes=50)


def cut(frame, learnt):
    values = frame[["timestamp", "value"]].reset_index(drop=True)
    labels = frame["label"].to_numpy(bool)
    return Series(values[:learnt], values[learnt:].reset_index(drop=True), labels[learnt:], labels[:learnt])


def single_metrics(folder):
    """Each set's series. AIOps learns from two weeks, Microsoft's from 35%, and NAB from 15% or 750 rows."""
    aiops, microsoft = (
        [frame for _, frame in pd.read_parquet(folder / "kpis" / f"{name}.parquet").groupby("series")]
        for name in ("aiops", "microsoft")
    )
    nab = [pd.read_csv(file, parse_dates=["timestamp"]) for file in sorted((folder / "nab").glob("*.csv.gz"))]
    return {
        "AIOps": [cut(each, (each["timestamp"] < each["timestamp"].min() + 2 * WEEK).sum()) for each in aiops],
        "Microsoft": [cut(each, int(0.35 * len(each))) for each in microsoft],
        "NAB": [cut(each, min(750, int(0.15 * len(each)))) for each in nab],
    }


def onsets_of(series):
    """The later rows at which amiss opens an incident."""
    return amiss.incidents(amiss.fit(series.history).check(series.later))["first_row"].to_numpy(int)


def hits(series, onsets):
    """(faults, onsets): whether each incident opened in each fault.

    Labels within 30 rows are one fault, or within 3 if they are hourly. An incident may open 5 rows, or 2, outside it.
    """
    apart, slack = (3, 2) if series.is_hourly else (30, 5)
    labelled = np.flatnonzero(series.labels)
    faults = np.split(labelled, np.flatnonzero(np.diff(labelled) > apart + 1) + 1) if len(labelled) else []
    found = [(rows[0] - slack <= onsets) & (onsets <= rows[-1] + slack) for rows in faults]
    return np.array(found, bool).reshape(len(faults), len(onsets))


def counts(all_series, all_onsets):
    """The faults, those that were caught, and the false incidents."""
    found = list(map(hits, all_series, all_onsets))
    caught = sum(each.any(axis=1).sum() for each in found)
    false = sum((~each.any(axis=0)).sum() for each in found)
    return sum(map(len, found)), caught, false


def f1_score(all_series, all_onsets):
    """F1 of incidents against faults, and false incidents a week. A second incident for one fault costs too."""
    faults, caught, false = counts(all_series, all_onsets)
    return 2 * caught / (faults + sum(map(len, all_onsets))), false / sum(each.weeks for each in all_series)


def nab_score(all_series, all_onsets):
    """NAB's standard profile, from 0 to 1, and false incidents a week."""
    points = windows = false = 0
    for series, onsets in zip(all_series, all_onsets, strict=True):
        starts, stops = np.array(runs(series.labels), int).reshape(-1, 2).T
        for start, stop in zip(starts, stops, strict=True):
            hits = onsets[(start <= onsets) & (onsets < stop)]
            points += reward((hits.min() - stop) / (stop - start)) / reward(-1.0) if len(hits) else -1
            windows += 1
        for onset in onsets[~series.labels[onsets]]:
            last = np.searchsorted(stops, onset, "right") - 1
            place = (onset - stops[last] + 1) / (stops[last] - starts[last] - 1) if last >= 0 else np.inf
            points += FALSE_WEIGHT * reward(place)
            false += 1
    return (points + windows) / (2 * windows), false / sum(each.weeks for each in all_series)


def figures(sets, onsets):
    """Each set's score and its false incidents a week, given the `onsets` in each of its series."""
    return {name: (nab_score if name == "NAB" else f1_score)(sets[name], onsets[name]) for name in sets}


def own_figures(sets):
    return figures(sets, {name: list(map(onsets_of, own)) for name, own in sets.items()})


def cells(found):
    """Such as `0.72 (0.57)`, for each set."""
    return [
        f"{100 * score:.1f} ({false:.2f})" if name == "NAB" else f"{score:.3f} ({false:.2f})"
        for name, (score, false) in found.items()
    ]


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
