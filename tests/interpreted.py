"""Fit and check small data with every method. Run as a script, it pickles the results to the file that is named."""

import pickle
import sys
from functools import partial
from pathlib import Path

import numpy as np
from cases import CASES, joined

import amiss
from amiss import samples
from amiss.schema import kinds


def of_case(name, method):
    case = CASES[name]
    rng = np.random.default_rng(1)
    size = min(case.size // 3, 400)
    normal = case.normal(rng, size)
    mixed = joined(case.normal(rng, size // 4), case.strange(rng, size // 8))
    model = amiss.fit(normal, kind=case.kind, method=method, **case.options)
    return model.check(mixed, 0.05)


def of_untidy_service():
    """Times, a daily season, a gap, blanks and constants: where Python would raise and machine code would not."""
    frame = samples.service(np.random.default_rng(1), 5)[::3].reset_index(drop=True)
    frame = frame.assign(replicas=3.0, errors=0.0)
    frame.loc[::17, "cpu_percent"] = np.nan
    frame.loc[430:450, "latency_ms"] *= 5
    frame.loc[460:, "errors"] = 4.0
    frame = frame.drop(index=range(200, 210))
    return amiss.fit(frame[:380]).check(frame[380:], 0.05)


RUNS = {
    f"{name}-{method}": partial(of_case, name, method)
    for name, case in CASES.items()
    for method in kinds.get(case.kind).methods
}
del RUNS["stream-neighbors"]  # it judges each row alone
RUNS["untidy-service"] = of_untidy_service

if __name__ == "__main__":
    results = {name: run() for name, run in RUNS.items()}
    Path(sys.argv[1]).write_bytes(pickle.dumps(results))
