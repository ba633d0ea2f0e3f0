"""From format 2 to format 3, for vectors and text: a detector has a plan of its search, which was always exact."""

import numpy as np

from amiss.core.storage.migrations.to_3_forecasts import Tree


def exact_plan() -> Tree:
    return {"cells": None, "efforts": np.empty(0, np.int64), "floors": np.empty(0), "ceilings": np.empty(0)}


def bring_text(detector: Tree) -> None:
    """Texts were cut into words or into characters, never both. Their length did not count."""
    corpus = detector["corpus"]
    corpus["cut"] = "words" if corpus.pop("words") else "characters"
    if "norms" not in detector:  # only the method `neighbors` has them
        return
    norms = detector.pop("norms")
    detector["plan"] = exact_plan()
    detector["length_charge"] = 0.0
    if detector["meanings"] is not None:
        detector["meanings"] = {"stored": detector["meanings"], "plan": exact_plan(), "norms": norms}
