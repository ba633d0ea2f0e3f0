"""Graph kernels beside GraKeL's, the blame on withheld nitro groups, and a million graphs.

Usage: graphs_speed.py FOLDER, which holds MUTAG.zip, NCI109.zip and BBBP.csv.
"""

import resource
import sys
import time
from pathlib import Path

import grakel
import numpy as np
import pandas as pd
from common import best_time, one_thread, print_table
from rdkit import Chem

import amiss
from amiss.items.graphs import Shapes


def for_grakel(batch):
    found = []
    for row in range(len(batch)):
        labels = dict(enumerate(batch.nodes(row)[1]))
        neighbors = {node: [] for node in labels}
        for u, v in batch.edges(row).tolist():
            neighbors[u].append(v)
            neighbors[v].append(u)
        found.append([neighbors, labels])
    return found


def kernels(folder):
    wl, rows = (lambda given: grakel.WeisfeilerLehman(n_iter=3).fit_transform(given)), []
    for title, name, own, peer in (
        ("WL", "MUTAG", amiss.graphs.wl_kernel, wl),
        ("Shortest path", "MUTAG", amiss.graphs.shortest_path_kernel, grakel.ShortestPath().fit_transform),
        ("WL", "NCI109", amiss.graphs.wl_kernel, wl),
    ):
        batch = amiss.read_graphs(folder / f"{name}.zip")
        given = for_grakel(batch)
        equal = np.array_equal(own(batch), peer(given))
        ours, theirs = (best_time(lambda f=own, b=batch: f(b)), best_time(lambda f=peer, g=given: f(g), repeats=2))
        rows.append((title, name, "yes" if equal else "no", f"{ours:.3f}", f"{theirs:.2f}", f"{theirs / ours:.1f}"))
    print_table(["Kernel", "Set", "Equal", "Seconds", "GraKeL's", "Times faster"], rows)


def nitro(folder):
    table, pattern = pd.read_csv(folder / "BBBP.csv")[["smiles"]], Chem.MolFromSmarts("[N+](=O)[O-]")
    binaries = amiss.read_graphs(table).molecules
    atoms = [set().union(*Chem.Mol(each).GetSubstructMatches(pattern)) if each else set() for each in binaries]
    has = np.array([bool(each) for each in atoms])
    worst = amiss.fit(table[~has]).explain(table[has]).groupby("row")["part"].first().str.extract(r"(\d+)")[0]
    hits = [int(atom) in group for atom, group in zip(worst, filter(None, atoms), strict=True)]
    print(f"The atom most blamed is in the nitro group in {sum(hits)} of {len(hits)} molecules.")


def mutated(batch, count, rng):
    """Real molecules, in each of which four atoms in ten take another's element."""
    parts = []
    for _ in range(0, count, 50_000):
        shapes = batch.shapes.take(rng.integers(len(batch), size=min(count, 50_000)))
        codes = np.where(
            rng.random(len(shapes.node_codes)) < 0.4, rng.permutation(shapes.node_codes), shapes.node_codes
        )
        parts.append(shapes.replace(node_codes=codes))
    return amiss.GraphBatch(Shapes.joined(parts), np.arange(count))


def million(folder):
    rng, real = np.random.default_rng(0), amiss.read_graphs(folder / "NCI109.zip")
    normal, new = mutated(real, 1_000_000, rng), mutated(real, 2000, rng)
    start = time.process_time()
    model = amiss.fit(normal)
    fitted = time.process_time()
    share = model.check(new, rate=0.05)["alarm"].mean()
    each, peak = ((time.process_time() - fitted) / len(new), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)
    distinct = len(model.baselines.groups[0].detector.index)
    row = f"{distinct:,}", f"{fitted - start:.0f}", f"{peak:.1f}", f"{1000 * each:.1f}", f"{share:.1%}"
    print_table(["Distinct of 1,000,000", "Seconds to fit", "Peak GB", "ms a graph checked", "Alarms at 5%"], [row])


if __name__ == "__main__":
    one_thread()
    for part in (kernels, nitro, million):
        part(Path(sys.argv[1]))
        print(flush=True)
