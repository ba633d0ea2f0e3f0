"""Logs beside Drain3: accuracy on real ones split by time, speed on 100,000 lines, and the growth to 5,000,000.

Usage: logs.py FOLDER, which holds NAME.csv.gz with 2,000 rows of `line` and `template`.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import best_times, one_thread, peak_memory, print_table
from drain3 import TemplateMiner
from drain3.masking import MaskingInstruction
from drain3.template_miner_config import TemplateMinerConfig

import amiss

VARIABLE = r"(?<!\S)[^\s\d]*+\d\S*|\b(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|Mon|Tue|Wed|Thu|Fri|Sat|Sun)\b"


def own(normal, later):
    return amiss.fit(normal).check(later)["alarm"].to_numpy()


def drain(normal, later):
    """With words that hold a digit, and dates, masked. A line alarms if no template is similar enough to take it."""
    config = TemplateMinerConfig()
    config.masking_instructions = [MaskingInstruction(VARIABLE, "*")]
    miner = TemplateMiner(config=config)
    for line in normal.read_text().splitlines():
        miner.add_log_message(line)
    return np.array([miner.match(line, "fallback") is None for line in later.read_text().splitlines()])


def saved(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def accuracy(method, logs, scratch):
    false = known = caught = new = 0
    for frame in logs:
        first, second = frame[:1000], frame[1000:]
        alarms = method(saved(scratch / "a.log", first["line"]), saved(scratch / "b.log", second["line"]))
        is_known = second["template"].isin(first["template"]).to_numpy()
        found = pd.Series(alarms[~is_known]).groupby(second["template"].to_numpy()[~is_known]).any()
        false, known, caught, new = (
            false + alarms[is_known].sum(),
            known + is_known.sum(),
            caught + found.sum(),
            new + len(found),
        )
    return f"{false / known:.2%}", f"{caught} of {new}"


def write_long(path, lines, count, seed):
    """Real messages, drawn at random, at twenty a second."""
    rng, messages = np.random.default_rng(seed), lines.str.split(" ", n=2).str[2].to_numpy()
    with path.open("w") as file:
        for first in range(0, count, 100_000):
            stamps = np.datetime64("2026-03-02", "ms") + 50 * (seed * count + first + np.arange(100_000))
            file.writelines(map("{} {}\n".format, np.datetime_as_string(stamps), rng.choice(messages, 100_000)))
    return path


def growth(lines, count, scratch):
    normal, later = (write_long(scratch / f"{seed}.log", lines, count, seed) for seed in (0, 1))
    command, start = [sys.executable, "-m", "amiss"], time.perf_counter()
    peak = max(
        peak_memory([*command, "fit", normal, "-o", scratch / "model"]),
        peak_memory([*command, "check", scratch / "model", later, "-o", scratch / "result.parquet"]),
    )
    return f"{count:,}", f"{time.perf_counter() - start:.1f}", f"{peak:.0f}"


if __name__ == "__main__":
    one_thread()
    logs = {file.name.partition(".")[0]: pd.read_csv(file) for file in sorted(Path(sys.argv[1]).glob("*.csv.gz"))}
    with tempfile.TemporaryDirectory() as name:
        scratch, methods = Path(name), {"amiss": own, "Drain3": drain}
        files = [write_long(scratch / f"{seed}.log", logs["Hadoop"]["line"], 100_000, seed) for seed in (0, 1)]
        times = best_times([lambda each=each: each(*files) for each in methods.values()], 3)
        rows = [
            (title, *accuracy(method, logs.values(), scratch), f"{seconds:.2f}")
            for (title, method), seconds in zip(methods.items(), times, strict=True)
        ]
        print_table(["Method", "Known lines alarmed", "New templates caught", "Seconds for 100,000 + 100,000"], rows)
        print()
        sizes = [growth(logs["Hadoop"]["line"], count, scratch) for count in (500_000, 5_000_000)]
        print_table(["Lines fitted, and checked", "Seconds", "Peak MB"], sizes)
