"""Accuracy and false alarms on public sets of graphs, and what becomes of changes planted in real molecules.

Usage: graphs_accuracy.py FOLDER, which holds BBBP.csv and the zipped TU sets.
"""

import logging
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from common import one_thread, print_table
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

import amiss

METHODS = ("residual", "neighbors")
TINY = ["C", "O", "N", "CC", "CO", "CCO", "CCN", "CCC", "CCCl", "CC(C)=O", "CC(=O)O", "CCOCC", "c1ccccc1"]


def one_class(batch, is_normal, method):
    """The mean AUROC of five folds, and the p-values of the normal graphs that they held out."""
    areas, p_values = [], []
    for known, held in StratifiedKFold(5, shuffle=True, random_state=0).split(is_normal, is_normal):
        result = amiss.fit(batch[known[is_normal[known]]], method=method).check(batch[held])
        areas.append(roc_auc_score(~is_normal[held], result["score"]))
        p_values.extend(result["p_value"][is_normal[held]])
    return np.mean(areas), p_values


def public_sets(folder):
    rows, areas, p_values = [], {method: [] for method in METHODS}, {method: [] for method in METHODS}
    for path in [*sorted(folder.glob("*.zip")), folder / "BBBP.csv"]:
        batch = amiss.read_graphs(path)
        batch = batch[batch.shapes.sizes > 0]
        for method in METHODS:
            for label in np.unique(batch.labels)[::-1]:
                area, held = one_class(batch, batch.labels == label, method)
                areas[method].append(area)
                p_values[method] += held
        rows.append([path.stem, *(f"{areas[method][-2]:.2f} / {areas[method][-1]:.2f}" for method in METHODS)])
    rows.append(["Mean", *(f"{np.mean(areas[method]):.3f}" for method in METHODS)])
    for rate in (0.01, 0.05):
        shares = (np.mean(np.array(p_values[method]) <= rate) for method in METHODS)
        rows.append([f"False alarms at {rate:.0%}", *(f"{share:.1%}" for share in shares)])
    print_table(["AUROC, larger / smaller label normal", *METHODS], rows)


def planted(folder):
    smiles = pd.read_csv(folder / "BBBP.csv")["smiles"].drop_duplicates()
    smiles = smiles[(amiss.read_graphs(smiles).shapes.sizes > 0) & ~smiles.str.contains(".", regex=False)]
    alarms = {}
    for seed in range(5):
        known = smiles.sample(frac=0.7, random_state=seed)
        new = smiles.drop(known.index)
        cases = {
            "Unchanged": new,
            "As a hydrochloride": new + ".Cl",
            "As a mesylate": new + ".CS(=O)(=O)O",
            "As a mercury salt": new + ".[Hg+2]",
            "As a picrate": new + ".Oc1c(cc(cc1N(=O)=O)N(=O)=O)N(=O)=O",
            "With a silyl group for a fluorine": new[new.str.contains("F")].str.replace("F", "[SiH3]", n=1),
            "Common molecules of one to six atoms": pd.Series(TINY),
        }
        for method in METHODS:
            model = amiss.fit(list(known), kind="graphs", method=method)
            for name, case in cases.items():
                alarms.setdefault(name, {}).setdefault(method, []).extend(model.check(list(case))["alarm"])
    rows = [[name, *(f"{np.mean(found[method]):.1%}" for method in METHODS)] for name, found in alarms.items()]
    print_table(["Alarms at 1%", *METHODS], rows)


if __name__ == "__main__":
    one_thread()
    logging.getLogger("amiss").setLevel("ERROR")
    for part in (public_sets, planted):
        part(Path(sys.argv[1]))
        print(flush=True)
