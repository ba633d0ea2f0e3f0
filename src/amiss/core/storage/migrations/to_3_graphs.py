"""From format 2 to format 3, for graphs: a detector now knows its graphs' sizes."""

import numpy as np

from amiss.core.storage.migrations.to_3_forecasts import Tree

FAMILIES = 8  # of labels


def give_sizes(detector: Tree) -> None:
    """Size did not count, so every size is usual and moves no score. The graphs' edges were not counted.

    A model of format 1 had no adjustment, which is one that changes nothing.
    """
    detector["edge_counts"] = np.full(len(detector["index"]["ids"]), np.nan)
    adjustment = detector.get("adjustment") or {"floors": np.zeros(FAMILIES), "median": 0.0, "tiny": 0.0}
    detector["adjustment"] = {"floors": adjustment["floors"]}
    detector["size"] = {
        "references": np.zeros((1, 2)),
        "low": np.zeros(2),
        "high": np.full(2, 2.0**53),
        "tiny": adjustment["tiny"],
        "median": adjustment["median"],
    }
