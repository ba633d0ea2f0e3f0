"""Speed on awkward shapes, as ratios to the fastest peer or to an easier shape. Name some to run only those."""

import sys
from functools import partial

import generated
import networkx as nx
import numpy as np
import pandas as pd
from common import best_time, best_times, one_thread, print_table

import amiss
from amiss.metrics import CFTree
from amiss.signals import sst


def beside(name, ours, peers):
    theirs = ", ".join(f"{peer} {seconds:.3g} s" for peer, seconds in peers.items())
    return name, f"{ours:.3g} s", theirs, f"{min(peers.values()) / ours:.2f} times the fastest's speed"


def faster(name, own, peers, repeats):
    ours, *theirs = best_times([own, *peers.values()], repeats)
    yield beside(name, ours, dict(zip(peers, theirs, strict=True)))


def longer(name, hard, easy, repeats=3):
    slow, quick = best_times([hard, easy], repeats)
    yield name, f"{slow:.3g} s", f"{quick:.3g} s", f"{slow / quick:.1f} times as long"


def batches(rng):
    from pyod.models.ecod import ECOD
    from pyod.models.knn import KNN
    from sklearn.ensemble import IsolationForest

    normal, new = (generated.correlated(rng, 100_000, 38) for _ in range(2))
    peers = {
        "IsolationForest": lambda: IsolationForest().fit(normal).score_samples(new),
        "ECOD": lambda: ECOD().fit(normal).decision_function(new),
    }
    own = {
        "`fit` and `check`, 100,000 + 100,000 rows of 38": lambda: amiss.fit(normal).check(new),
        "The same as a stream": lambda: amiss.fit(normal, ordered=True).check(new),
    }
    *ours, forest, ecod = best_times([*own.values(), *peers.values()])
    theirs = {
        "IsolationForest": forest,
        "ECOD": ecod,
        "KNN": best_time(lambda: KNN().fit(normal).decision_function(new), 1),
    }
    for name, seconds in zip(own, ours, strict=True):
        yield beside(name, seconds, theirs)


def tree(rng):
    from betulars import Betula

    rows = rng.normal(0, 5, (600, 16))[rng.integers(600, size=200_000)] + rng.normal(size=(200_000, 16))
    peers = {"betulars": lambda: Betula(rows, maxleaves=1000).leaf_clusters}
    yield from faster("The CF-tree, 200,000 × 16 in 600 blobs", lambda: CFTree(1000).partial_fit(rows), peers, 9)


def spectrum(rng):
    from changepoynt.algorithms.sst import SST

    x = generated.pulse(rng, 6000)
    options = {"n_windows": 1000, "lag": 500, "rank": 5, "scale": False, "method": "ika", "use_fast_hankel": True}
    peers = {"`ika`": partial(SST(1000, **options).transform, x)}
    yield from faster("SST, a window of 1,000 on 6,000 samples", partial(sst, x, 1000, 1000, 500, 5), peers, 2)


def category(rng):
    plain = pd.DataFrame(generated.correlated(rng, 20_000, 8)).add_prefix("metric")
    wide = plain.assign(shop=[f"shop{k}" for k in rng.integers(990, size=len(plain))])
    for name, ordered in (("`fit` with a category of 990 levels, against none", False), ("The same as a stream", True)):
        fit = partial(amiss.fit, ordered=ordered)
        yield from longer(name, partial(fit, wide, categories="shop"), partial(fit, plain))


def columns(rng):
    wide, narrow = (generated.correlated(rng, 500, count) for count in (2000, 200))
    for name, ordered in (("`fit` of 2,000 columns by 500 rows, against 200", False), ("The same as a stream", True)):
        yield from longer(name, *(partial(amiss.fit, each, ordered=ordered) for each in (wide, narrow)), repeats=2)


def groups(rng):
    for work, count in ((amiss.fit, 2000), (amiss.scan, 500)):
        many, one = generated.services(rng, count, 100), generated.services(rng, 1, count * 100)
        name = f"`{work.__name__}` of {count:,} groups of 100 rows, against one as long"
        yield from longer(name, partial(work, many, by="service"), partial(work, one, by="service"), repeats=2)


def channels(rng):
    def recording(count):
        values = rng.normal(size=(2000, count))
        values[700:, 0] += 2
        values[1400:, 1] *= 2
        return partial(amiss.changes, values)

    yield from longer("`changes` in 100 channels, against 10", recording(100), recording(10), repeats=2)


def pushes(rng):
    def graphs(rng, count):
        found = []
        for _, edges in generated.trees(rng, count).groupby("graph"):
            found.append(graph := nx.from_pandas_edgelist(edges))
            labels = {0: edges["source_label"].iloc[0]} | dict(zip(edges["target"], edges["target_label"], strict=True))
            nx.set_node_attributes(graph, labels, "label")
        return found

    for noun, draw in (("text", generated.messages), ("vector", generated.embeddings), ("graph", graphs)):
        model, items = amiss.fit(draw(rng, 2000)), draw(rng, 1000)
        name, stream = f"`push` of 1,000 {noun}s, against their `check`", model.stream()
        yield from longer(
            name, lambda stream=stream, items=items: list(map(stream.push, items)), partial(model.check, items)
        )


if __name__ == "__main__":
    one_thread()
    shapes = {each.__name__: each for each in (batches, tree, spectrum, category, columns, groups, channels, pushes)}
    rows = (row for name in sys.argv[1:] or shapes for row in shapes[name](np.random.default_rng(0)))
    print_table(["Work, on one thread", "amiss", "Beside", "Ratio"], rows)
