"""Time `fit` plus `check` beside PyOD's KNN, and `stream.push` beside river's HalfSpaceTrees."""

import numpy as np
import pandas as pd
from common import best_time, best_times, one_thread, print_table
from pyod.models.knn import KNN
from river.anomaly import HalfSpaceTrees

import amiss


def correlated(rng, rows, columns):
    """Metrics between 0 and 1 that eight hidden loads drive."""
    mixing = np.random.default_rng(1).normal(size=(8, columns))
    return 0.5 + (rng.normal(size=(rows, 8)) @ mixing + rng.normal(size=(rows, columns))) / 40


def batch(rng):
    normal, new = correlated(rng, 100_000, 38), correlated(rng, 100_000, 38)
    peer = best_time(lambda: KNN().fit(normal).decision_function(new), repeats=1)
    for name, ordered in (("independent rows", False), ("a stream", True)):
        own = best_time(lambda ordered=ordered: amiss.fit(normal, ordered=ordered).check(new), repeats=2)
        yield f"fit and check, {name}", f"{own:.2f} s", f"KNN {peer:.1f} s", f"{peer / own:.1f}"


def pushes(rng, count=20_000):
    frame = pd.DataFrame(correlated(rng, 2 * count, 16)).add_prefix("metric")
    timed = frame.assign(timestamp=pd.date_range("2026-03-02", periods=len(frame), freq="min"))
    rows, trees = frame[count:].to_dict("records"), HalfSpaceTrees(seed=0)

    def peer():
        for row in rows:
            trees.score_one(row)
            trees.learn_one(row)

    for name, data in (("push", frame), ("push, with a timestamp", timed)):
        model, records = amiss.fit(data[:count], ordered=True), data[count:].to_dict("records")

        def own(model=model, records=records):
            stream = model.stream()
            for record in records:
                stream.push(record)

        ours, theirs = (1e6 * seconds / count for seconds in best_times([own, peer]))
        yield name, f"{ours:.1f} µs", f"HalfSpaceTrees {theirs:.1f} µs", f"{theirs / ours:.2f}"


if __name__ == "__main__":
    one_thread()
    rng = np.random.default_rng(0)
    print_table(["Work", "amiss", "Peer", "Times faster"], [*pushes(rng), *batch(rng)])
