"""Generated data of any size, for the benchmarks of speed."""

import numpy as np
import pandas as pd

from amiss import samples


def correlated(rng, rows, columns):
    """Metrics between 0 and 1 that eight hidden loads drive."""
    mixing = np.random.default_rng(1).normal(size=(8, columns))
    return 0.5 + (rng.normal(size=(rows, 8)) @ mixing + rng.normal(size=(rows, columns))) / 40


def services(rng, groups, rows, columns=5, start="2026-03-02"):
    """Each has a row a minute."""
    frame = pd.DataFrame(correlated(rng, groups * rows, columns)).add_prefix("metric")
    stamps = pd.date_range(start, periods=rows, freq="min")
    return frame.assign(time=np.repeat(stamps, groups), service=np.tile([f"s{k}" for k in range(groups)], rows))


def embeddings(rng, count, topics=range(100), strength=0.9):
    """Unit vectors in 384 dimensions: topics of uneven size and tightness, each spread along a few directions."""
    shared = np.random.default_rng(1)
    centres, spreads = shared.normal(size=(400, 384)), shared.uniform(0.8, 1.6, 400)
    axes, shares = shared.normal(size=(24, 384)), 1 / np.sqrt(np.arange(1, len(topics) + 1))
    chosen = rng.choice(topics, count, p=shares / shares.sum())
    noise = rng.normal(size=(count, 24)) @ axes / 5 + rng.normal(size=(count, 384))
    points = (strength * centres[chosen] + spreads[chosen, None] * noise).astype(np.float32)
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def messages(rng, count):
    """Of 4 to 16 made-up words, whose letters and words are as uneven as a language's."""
    shared, letters = np.random.default_rng(1), 1 / np.arange(2, 28)
    spelt = shared.choice(list("etaoinshrdlcumwfgypbvkjxqz"), (30_000, 8), p=letters / letters.sum())
    words = np.array(
        ["".join(each[:size]) for each, size in zip(spelt, shared.integers(2, 9, len(spelt)), strict=True)]
    )
    shares = 1 / np.arange(1, len(words) + 1)
    drawn = rng.choice(len(words), (count, 16), p=shares / shares.sum())
    return [" ".join(words[row[: rng.integers(4, 17)]]) for row in drawn]


def pulse(rng, count):
    return samples.heartbeat(rng, np.arange(count) / 60)


def trees(rng, count, alphabet="CCCCCCNOSF"):
    """A table of edges: random trees of 15 to 30 nodes, with five labels."""
    sizes = rng.integers(15, 31, count)
    graph, first = np.repeat(np.arange(count), sizes), np.repeat(np.cumsum(sizes) - sizes, sizes)
    node, labels = np.arange(len(graph)) - first, rng.choice(list(alphabet), len(graph))
    parent = (node - 1 - rng.integers(3, size=len(node))).clip(min=0)
    edges = {"graph": graph, "source": parent, "target": node}
    return pd.DataFrame(edges | {"source_label": labels[first + parent], "target_label": labels})[node > 0]
