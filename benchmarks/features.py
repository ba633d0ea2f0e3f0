"""Time optional features through Python, the command and `push`, at a usual size and at ten times that.

Name some features to run only those.
"""

import json
import logging
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import chdir, closing
from pathlib import Path

import generated
import networkx as nx
import numpy as np
import pandas as pd
from common import best_time, one_thread, print_table

import amiss
from amiss import samples

PUSHED = 500
MONITOR = """by = ["service"]
interval = "1m"
normal = [2026-03-02, 2026-03-03]

[sql]
url = "shop.db"
query = "select * from metrics where time between :start and :end"
"""


def hourly(rng, count, start):
    """Five shops' orders and visits, and their promotions."""
    frame = generated.services(rng, 5, count // 5, 2)
    frame["time"] = pd.date_range(start, periods=count // 5, freq="h").repeat(5)
    frame["promotion"] = (rng.random(count) < 0.05) * 1
    frame["metric0"] += 0.3 * frame["promotion"]
    return frame


def marked(frame, rng):
    """With a label, and a fault in every 500th row."""
    is_fault = np.arange(len(frame)) % 500 == 250
    frame = frame.assign(label=is_fault * 1)
    frame.loc[is_fault, "metric0"] += rng.normal(0.6, 0.1, is_fault.sum())
    return frame


def with_answers(rng, count, start):
    return marked(generated.services(rng, 5, count // 5, start=start), rng)


def with_known_faults(rng, count, _):
    return marked(pd.DataFrame(generated.correlated(rng, count, 12)).add_prefix("metric"), rng)


def wrapped_log(rng, count, start):
    lines = samples.log(rng, count, start=start)
    records = ({"log": f"{line}\n", "stream": "stdout", "time": f"{line[:19]}Z"} for line in lines)
    return list(map(json.dumps, records))


def weighted_graphs(rng, count, _):
    edges = generated.trees(rng, count)
    return edges.assign(weight=rng.lognormal(3, 0.2, len(edges)))


# The usual count of items, how to draw so many from a start, and the choices of `fit`.
FEATURES = {
    "calendar": (10_000, hourly, {"calendar": "US", "ignore": "promotion"}),
    "context": (10_000, hourly, {"context": "promotion"}),
    "answers": (20_000, with_answers, {"label": "label"}),
    "known-faults": (10_000, with_known_faults, {"label": "label"}),
    "wrapped-log": (10_000, wrapped_log, {}),
    "weighted-graphs": (2500, weighted_graphs, {}),
}


def command(*arguments):
    subprocess.run([sys.executable, "-m", "amiss", *map(str, arguments)], check=True, capture_output=True)


def saved(data, name):
    if isinstance(data, list):
        path = Path(f"{name}.log")
        path.write_text("\n".join(data) + "\n")
    else:
        path = Path(f"{name}.csv")
        data.to_csv(path, index=False)
    return path


def items_of(data):
    """The first items, as `push` takes them."""
    if isinstance(data, list):
        return data[:PUSHED]
    if "graph" not in data:
        return data[:PUSHED].to_dict("records")
    graphs = []
    for _, edges in data[data["graph"] < PUSHED].groupby("graph"):
        graph = nx.from_pandas_edgelist(edges, edge_attr="weight")
        for end in ("source", "target"):
            nx.set_node_attributes(graph, dict(zip(edges[end], edges[f"{end}_label"], strict=True)), "label")
        graphs.append(graph)
    return graphs


def fit_and_check(name, scale):
    """Seconds in Python and by the commands, and microseconds for a push."""
    count, draw, choices = FEATURES[name]
    rng = np.random.default_rng(0)
    new = draw(rng, scale * count, "2026-06-01")
    normal_path = saved(draw(rng, scale * count, "2023-03-02"), "normal")
    new_path = saved(new, "new")
    options = [f"--{key}={value}" for key, value in choices.items()]

    def by_commands():
        command("fit", normal_path, "-o", "model", *options)
        command("check", "model", new_path)

    in_python = best_time(lambda: amiss.fit(normal_path, **choices).check(new_path), 2)
    seconds = best_time(by_commands, 2)
    model = amiss.load("model")
    items = items_of(new)
    return in_python, seconds, 1e6 * best_time(lambda: list(map(model.stream().push, items)), 2) / len(items)


def drift(_, scale):
    rng = np.random.default_rng(0)
    model = amiss.fit(generated.correlated(rng, scale * 10_000, 12))
    model.save("model")
    path = saved(pd.DataFrame(generated.correlated(rng, scale * 10_000, 12)).add_prefix("x"), "new")
    return best_time(lambda: model.drift(path), 2), best_time(lambda: command("drift", "model", path), 2), None


def replay(_, scale):
    """A day is learnt, and the next replayed."""
    with closing(sqlite3.connect("shop.db")) as database:
        frame = generated.services(np.random.default_rng(0), scale * 5, 2 * 1440)
        frame.to_sql("metrics", database, index=False, if_exists="replace")
    Path("watch.toml").write_text(MONITOR)
    return None, best_time(lambda: command("replay", "watch.toml", "--from=2026-03-03", "--to=2026-03-04"), 2), None


def timed(name):
    work = {"drift": drift, "replay": replay}.get(name, fit_and_check)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        pairs = list(zip(work(name, 1), work(name, 10), strict=True))
    return name, *("" if usual is None else f"{usual:.3g}, {large / usual:.1f}" for usual, large in pairs)


if __name__ == "__main__":
    one_thread()
    logging.disable(logging.WARNING)
    header = ["The time, and times as long at ten times the size", "Python, s", "The command, s", "`push`, µs"]
    print_table(header, map(timed, sys.argv[1:] or [*FEATURES, "drift", "replay"]))
