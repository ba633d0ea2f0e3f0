"""The time and the memory of every operation of every kind, at a usual size and at ten times that.

Usage: sweep.py [time] [memory] [KIND ...]
"""

import copy
import logging
import sys
import tracemalloc

import generated
import numpy as np
import pandas as pd
from common import best_time, one_thread, print_table

import amiss
from amiss import samples

OPERATIONS = "fit", "check", "scan", "explain", "update", "evaluate", "drift", "causes", "changes", "report", "push"
# The usual count of items, and how to draw so many, earlier or later.
KINDS = {
    "rows": (10_000, lambda rng, count, _: pd.DataFrame(generated.correlated(rng, count, 12)).add_prefix("x")),
    "stream": (20_000, lambda rng, count, start: generated.services(rng, 5, count // 5, start=start)),
    "log": (10_000, lambda rng, count, start: pd.DataFrame({"line": samples.log(rng, count, start=start)})),
    "text": (2000, lambda rng, count, _: pd.DataFrame({"text": generated.messages(rng, count)})),
    "vectors": (2000, lambda rng, count, _: pd.DataFrame({"vector": list(generated.embeddings(rng, count))})),
    "signal": (10_000, lambda rng, count, _: pd.DataFrame({"pulse": generated.pulse(rng, count)})),
    "graphs": (500, lambda rng, count, _: generated.trees(rng, count)),
    "groups": (20, lambda rng, count, start: generated.services(rng, count, 288, start=start)),
    "columns": (30, lambda rng, count, _: pd.DataFrame(generated.correlated(rng, 3000, count)).add_prefix("x")),
}


def operations(kind, count):
    """Both the normal data and the new have `count` items. A tenth of the new are pushed."""
    rng, draw, choices = np.random.default_rng(0), KINDS[kind][1], {"kind": "signal"} if kind == "signal" else {}
    normal, new = draw(rng, count, "2026-03-02"), draw(rng, count, "2026-06-01")
    model, labelled = amiss.fit(normal, **choices), new.assign(label=(new.get("graph", new.index) % 100 == 0) * 1)
    if kind == "graphs":
        graphs = amiss.read_graphs(new)
        items = [graphs[np.array([at])] for at in range(count // 10)]
    else:
        items = new[: count // 10].to_dict("records") if new.shape[1] > 1 else list(new.iloc[: count // 10, 0])
    found = {
        "fit": lambda: amiss.fit(normal, **choices),
        "check": lambda: model.check(new),
        "scan": lambda: amiss.scan(new, **choices),
        "explain": lambda: model.explain(new),
        "update": lambda: copy.copy(model).update(new),
        "evaluate": lambda: model.evaluate(labelled),
        "report": lambda: amiss.report(model, new),
        "push": lambda: list(map(model.stream().push, items)),
    }
    if kind in ("rows", "columns", "text", "vectors", "graphs"):
        found["drift"] = lambda: model.drift(new)
    if kind in ("groups", "columns"):
        del found["push"]
    if kind in ("stream", "groups"):
        found["causes"] = lambda: model.causes(new)
    if kind in ("stream", "signal"):
        found["changes"] = lambda: amiss.changes(new)
    return found


def times(usual, large):
    short, long = best_time(usual, 3), best_time(large, 1)
    long = min(long, best_time(large, 2)) if long < 3 else long
    return f"{short:.2g} s, {long / short:.1f}"


def peak_of(work):
    """The most bytes that Python, NumPy and the kernels hold at once, beyond what they held before."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def memories(usual, large):
    usual()  # loads its kernels
    small = peak_of(usual)
    return f"{small / 1e6:.2g} MB, {peak_of(large) / small:.1f}"


def swept(kind, measure):
    count = KINDS[kind][0]
    usual, large = operations(kind, count), operations(kind, 10 * count)
    return f"{kind}, {count:,}", *(measure(usual[name], large[name]) if name in usual else "" for name in OPERATIONS)


MEASURES = {"time": times, "memory": memories}

if __name__ == "__main__":
    one_thread()
    logging.disable(logging.WARNING)
    kinds = [each for each in KINDS if each in sys.argv] or KINDS
    for name in [each for each in MEASURES if each in sys.argv] or MEASURES:
        rows = (swept(kind, MEASURES[name]) for kind in kinds)
        print_table([f"The {name}, and times as much at ten times the size", *OPERATIONS], rows)
        print()
