"""Logs beside Drain3: accuracy on real ones split by time, speed in several wrappings, and the growth to 5,000,000.

Usage: logs.py FOLDER, which holds NAME.csv.gz with 2,000 rows of `line` and `template`.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import best_time, best_times, one_thread, peak_memory, print_table
from drain3 import TemplateMiner
from drain3.masking import MaskingInstruction
from drain3.template_miner_config import TemplateMinerConfig

import amiss

VARIABLE = r"(?<!\S)[^\s\d]*+\d\S*|\b(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|Mon|Tue|Wed|Thu|Fri|Sat|Sun)\b"

UP_TO_CLOCK = r"^.*?\d\d[:.]\d\d[:.]\d\d[.,]?\d* "
TIMED = "Hadoop", "Apache"  # logs of many templates, and of few
LINES, PUSHED = 100_000, 5_000
FORMATS = {  # each writes a line from a time and a message
    "A prefix": "{} {}".format,
    "logfmt": lambda stamp, text: f"ts={stamp}Z level=info msg={json.dumps(text)}",
    "JSON": lambda stamp, text: json.dumps({"ts": f"{stamp}Z", "level": "info", "msg": text}),
    "A prefix in CRI": "{0}Z stdout F {0} {1}".format,
    "A prefix in RFC 5424": "<14>1 {0}Z web1 shop 812 - - {0} {1}".format,
    "JSON in Docker": lambda stamp, text: json.dumps(
        {"log": FORMATS["JSON"](stamp, text) + "\n", "stream": "stdout", "time": f"{stamp}Z"}
    ),
}
MESSAGE_OF = {  # the least that Drain3's user would write to peel each
    "A prefix": lambda line: line.partition(" ")[2],
    "logfmt": lambda line: line.partition(' msg="')[2][:-1],
    "JSON": lambda line: json.loads(line)["msg"],
    "A prefix in CRI": lambda line: line.split(" ", 4)[4],
    "A prefix in RFC 5424": lambda line: line.split(" ", 8)[8],
    "JSON in Docker": lambda line: json.loads(json.loads(line)["log"])["msg"],
}


def own(normal, later):
    return amiss.fit(normal).check(later)["alarm"].to_numpy()


def drain(normal, later, message_of=str):
    """With words that hold a digit, and dates, masked. A line alarms if no template is similar enough to take it."""
    config = TemplateMinerConfig()
    config.masking_instructions = [MaskingInstruction(VARIABLE, "*")]
    miner = TemplateMiner(config=config)
    for line in normal.read_text().splitlines():
        miner.add_log_message(message_of(line))
    return np.array([miner.match(message_of(line), "fallback") is None for line in later.read_text().splitlines()])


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


def write_long(path, messages, count, seed, line_of=FORMATS["A prefix"]):
    """Real messages, drawn at random, at twenty a second."""
    rng = np.random.default_rng(seed)
    with path.open("w") as file:
        for first in range(0, count, LINES):
            stamps = np.datetime64("2026-03-02", "ms") + 50 * (seed * count + first + np.arange(LINES))
            lines = map(line_of, np.datetime_as_string(stamps), rng.choice(messages, LINES))
            file.writelines(f"{line}\n" for line in lines)
    return path


def speed(title, messages, scratch):
    """How many times as fast as Drain3 amiss is, and the microseconds of a `push`."""
    normal, later = (write_long(scratch / f"{seed}.log", messages, LINES, seed, FORMATS[title]) for seed in (0, 1))
    ours, theirs = best_times([lambda: own(normal, later), lambda: drain(normal, later, MESSAGE_OF[title])], 2)
    model = amiss.fit(normal)
    lines = later.read_text().splitlines()[:PUSHED]
    pushing = best_time(lambda: list(map(model.stream().push, lines)), 3)
    return f"{theirs / ours:.1f} ({ours:.2f} s)", f"{1e6 * pushing / PUSHED:.0f} µs"


def growth(messages, count, scratch):
    normal, later = (write_long(scratch / f"{seed}.log", messages, count, seed) for seed in (0, 1))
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
        scratch = Path(name)
        methods = {"amiss": own, "Drain3": drain}
        rows = [(title, *accuracy(method, logs.values(), scratch)) for title, method in methods.items()]
        print_table(["Method", "Known lines alarmed", "New templates caught"], rows)
        print()
        many, few = (logs[each]["line"].str.replace(UP_TO_CLOCK, "", regex=True).to_numpy(object) for each in TIMED)
        header = ["Times Drain3's speed", TIMED[0], "`push`", TIMED[1], "`push`"]
        print_table(header, ((each, *speed(each, many, scratch), *speed(each, few, scratch)) for each in FORMATS))
        print()
        sizes = [growth(many, count, scratch) for count in (500_000, 5_000_000)]
        print_table(["Lines fitted, and checked", "Seconds", "Peak MB"], sizes)
