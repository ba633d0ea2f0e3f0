"""Time `stream.push` beside river's HalfSpaceTrees."""

import numpy as np
import pandas as pd
from common import best_times, one_thread, print_table
from generated import correlated
from river.anomaly import HalfSpaceTrees

import amiss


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
    print_table(["Work", "amiss", "Peer", "Times faster"], pushes(rng))
