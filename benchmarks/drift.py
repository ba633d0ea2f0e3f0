"""How often clean batches drift at 1%, for each kind and size; and how often a sort that grows is found."""

import numpy as np
import pandas as pd
from common import one_thread, print_table

import amiss

SORTS, TRAINING, MODELS = 10, 2000, 5
BATCHES = {50: 40, 1000: 20, 100_000: 10}  # for each model
CENTRES = np.random.default_rng(0).normal(size=(SORTS, 64))
WORDS = np.array(["".join(each) for each in np.random.default_rng(0).choice(list("abcdefghilmnoprstu"), (3000, 6))])


def rows(rng, sorts):
    numbers = CENTRES[sorts, :4] + rng.normal(0, 0.5, (len(sorts), 4))
    shops = (rng.zipf(1.3, len(sorts)) % 500).astype(str)
    return pd.DataFrame(numbers, columns=list("abcd")).assign(amount=rng.lognormal(3, 1, len(sorts)), shop="s" + shops)


def vectors(rng, sorts):
    return CENTRES[sorts] + rng.normal(size=(len(sorts), 64))


def texts(rng, sorts):
    """Half of a text's words are common to all sorts."""
    places = rng.zipf(1.3, (len(sorts), 8)) % 250 + 250 * (1 + sorts[:, None]) * (rng.random((len(sorts), 8)) < 0.5)
    return list(map(" ".join, WORDS[places].tolist()))


def graphs(rng, sorts):
    """Random trees of eight nodes, half of which have their sort's label."""
    starts = 8 * np.arange(len(sorts))[:, None]
    parents, children = starts + rng.integers(np.arange(1, 8), size=(len(sorts), 7)), starts + np.arange(1, 8)
    labels = np.where(rng.random((len(sorts), 8)) < 0.5, sorts[:, None], SORTS).ravel()
    return amiss.GraphBatch.from_edges(np.full(len(sorts), 8), parents.ravel(), children.ravel(), labels)


def figures(kind, draw):
    rng, clean, found = np.random.default_rng(1), {size: [] for size in BATCHES}, []
    grown = [0.3, *[0.7 / (SORTS - 1)] * (SORTS - 1)]
    for _ in range(MODELS):
        model = amiss.fit(draw(rng, rng.integers(SORTS, size=TRAINING)), kind=kind)
        for size, count in BATCHES.items():
            clean[size] += [
                model.drift(draw(rng, rng.integers(SORTS, size=size))).p_value <= 0.01 for _ in range(count)
            ]
        found += [model.drift(draw(rng, rng.choice(SORTS, 500, p=grown))).p_value <= 0.01 for _ in range(10)]
    return [f"{sum(each)} of {len(each)}" for each in (*clean.values(), found)]


if __name__ == "__main__":
    one_thread()
    kinds = {"metrics": rows, "vectors": vectors, "text": texts, "graphs": graphs}
    header = ["Kind", *(f"Clean, {size:,} items" for size in BATCHES), "A sort from 10% to 30% of 500"]
    print_table(header, [(kind, *figures(kind, draw)) for kind, draw in kinds.items()])
