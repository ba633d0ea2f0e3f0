"""How vectors, text and graphs scale, what their quick search loses, and the inverted file beside faiss's.

Usage: search.py [vectors] [faint-vectors] [text] [graphs] [faiss]
"""

import sys
import time

import numpy as np
from common import best_times, one_thread, print_table
from generated import embeddings, messages, trees
from sklearn.metrics import roc_auc_score

import amiss
from amiss.search.plan import index_of
from amiss.search.units import UnitVectors

SAMPLE = 2000  # normal items, and as many odd ones, that are also searched exactly


def vectors_of(topics, strength):
    def draw(rng, count):
        sizes = np.diff([*range(0, count, 50_000), count])  # in blocks, to save memory
        return np.vstack([embeddings(rng, size, topics, strength) for size in sizes])

    return draw


def odd_messages(rng, count):
    """Every third word is spelt backwards."""
    split = (message.split() for message in messages(rng, count))
    return [" ".join(word if at % 3 else word[::-1] for at, word in enumerate(words)) for words in split]


def normal_graphs(rng, count):
    return amiss.read_graphs(trees(rng, count))


def odd_graphs(rng, count):
    """The commonest label is a little rarer."""
    return amiss.read_graphs(trees(rng, count, "CCCCCNNOSF"))


KINDS = {
    "vectors": (vectors_of(range(100), 0.9), vectors_of(range(100, 400), 0.9), 100_000),
    "faint-vectors": (vectors_of(range(100), 0.55), vectors_of(range(100, 400), 0.55), 100_000),
    "text": (messages, odd_messages, 100_000),
    "graphs": (normal_graphs, odd_graphs, 10_000),
}


def areas(model, normal, odd):
    """The AUROC of a model; and of the same with its plan of search made exact."""
    group = model.baselines.groups[0]
    exact = group.detector.replace(plan=group.detector.plan.exact())
    exact_model = amiss.Model(model.baselines.replace(groups=[group.replace(detector=exact)]))
    is_odd = np.arange(len(normal) + len(odd)) >= len(normal)
    for each in (model, exact_model):
        yield roc_auc_score(is_odd, np.r_[each.check(normal)["score"], each.check(odd)["score"]])


def scaling(kind):
    normal_of, odd_of, smaller = KINDS[kind]
    rng = np.random.default_rng(0)
    amiss.fit(normal_of(rng, 12_000)).check(normal_of(rng, 1000))  # compile
    first = None
    for count in (smaller, 10 * smaller):
        normal = normal_of(rng, count)
        new = normal_of(rng, count)
        start = time.process_time()
        model = amiss.fit(normal)
        share = model.check(new, rate=0.01)["alarm"].mean()
        seconds = time.process_time() - start
        first = first or seconds
        area, exact_area = areas(model, normal_of(rng, SAMPLE), odd_of(rng, SAMPLE))
        times = f"{seconds:.1f}", f"{seconds / first:.1f}"
        yield kind, f"{count:,}", *times, f"{share:.2%}", f"{area:.4f}", f"{exact_area:.4f}"


def beside_faiss(kind):
    """For each effort, faiss gets the most probes whose recall is still no higher, with its better number of cells."""
    import faiss

    units = UnitVectors.scaled(KINDS[kind][0](np.random.default_rng(0), 100_000 + SAMPLE))[0]
    stored, queries = units[SAMPLE:], units[:SAMPLE]
    index = index_of(stored)
    exact = index.nearest(queries, 3)[0]

    def recall(found):
        return (found[:, :, None] == exact[:, None]).any(axis=1).mean()

    peers = []
    for cells in (int(len(stored) ** 0.5), int(4 * len(stored) ** 0.5)):
        peer = faiss.index_factory(stored.width, f"IVF{cells},Flat", faiss.METRIC_INNER_PRODUCT)
        peer.train(stored.values)
        peer.add(stored.values)
        peer.nprobe = 1
        peers.append(peer)

    for effort in (2048, 16_384):
        own = recall(index.nearest(queries, 3, effort)[0])
        for peer in peers:
            while peer.nprobe < peer.nlist:
                more = faiss.SearchParametersIVF(nprobe=int(1.15 * peer.nprobe) + 1)
                if recall(peer.search(queries.values, 3, params=more)[1]) > own:
                    break
                peer.nprobe = more.nprobe
        works = [lambda effort=effort: index.nearest(queries, 3, effort)]
        works += [lambda peer=peer: peer.search(queries.values, 3) for peer in peers]
        ours, *theirs = (1e6 * seconds / len(queries) for seconds in best_times(works, repeats=3))
        yield kind, f"{effort:,}", f"{own:.1%}", f"{ours:.0f}", f"{min(theirs):.0f}", f"{min(theirs) / ours:.1f}"


if __name__ == "__main__":
    one_thread()
    parts = sys.argv[1:] or [*KINDS, "faiss"]
    header = ["Kind", "Fitted, and checked", "Seconds", "Times the first", "Alarms at 1%", "AUROC", "If exact"]
    print_table(header, (row for kind in KINDS if kind in parts for row in scaling(kind)))
    if "faiss" in parts:
        header = ["Kind", "Effort", "Recall of the 3 nearest", "µs a query", "faiss's", "Times faster"]
        print_table(header, (row for kind in ("vectors", "faint-vectors") for row in beside_faiss(kind)))
