"""Alarms at 1% on real recordings, before and after their first change.

Usage: signal_drift.py FOLDER, which holds SERIES.csv.gz and annotations.json.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from common import print_table

import amiss


def shares(path, changes):
    """Fit on the first half of the first segment, and check on to the end of the second."""
    values = pd.read_csv(path)
    first, second, *_ = *changes, len(values)
    model, half = amiss.fit(values[: first // 2], kind="signal"), first - first // 2
    results = [model.check(values[first // 2 : second], frozen=frozen)[["alarm", "amiss"]] for frozen in (False, True)]
    return [[*result[:half].mean(), *result[half:].mean()] for result in results]


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    marks = json.loads((folder / "annotations.json").read_text())
    means = np.mean(
        [shares(folder / f"{name}.csv.gz", entry["changes"]["truth"]) for name, entry in marks.items()], axis=0
    )
    rows = [(name, *(f"{share:.1%}" for share in row)) for name, row in zip(("Followed", "Frozen"), means, strict=True)]
    print_table(["Stream", "Alarms before", "Amiss before", "Alarms after", "Amiss after"], rows)
