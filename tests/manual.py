"""The manual's pages and examples, and the generated files that the examples name."""

import re
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import amiss
from amiss import registry, samples
from amiss.schema import kinds

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

# The sample rows are long past, so their groups must be neither silent nor forgotten.
WATCH = """
state = "state"
by = ["service"]
interval = "5m"
normal = [2026-03-02, 2026-03-09]
since = 2026-03-09
silent_after = "99999d"
forget_after = "99999d"

[sql]
url = "shop.db"
query = "select * from metrics where timestamp between :start and :end"
"""


def blocks(page):
    """The language and the text of each fenced block."""
    return FENCE.findall(page.read_text("utf-8"))


def write_files(folder):
    normal, today = samples.metrics()
    tables = {"normal": normal, "today": today}
    tables["steady"], tables["trace"] = samples.signal()
    tables["known"], tables["new"] = samples.graphs()
    for name, frame in tables.items():
        frame.to_csv(folder / f"{name}.csv", index=False)
    for name, log, vectors in zip(("normal", "today"), samples.text(), samples.vectors(), strict=True):
        (folder / f"{name}.log").write_text("\n".join(log["text"]) + "\n")
        np.save(folder / f"{name}.npy", vectors[["x", "y", "z"]].to_numpy())
    amiss.fit(folder / "normal.csv", by="service").save(folder / "shop.amiss")
    with closing(sqlite3.connect(folder / "shop.db")) as database:
        pd.concat([normal, today.drop(columns="label")]).to_sql("metrics", database, index=False)
    (folder / "watch.toml").write_text(WATCH)


@contextmanager
def example_method(folder):
    """Do as the contributing page says, with `folder` as part of the package: add its file, and its line."""
    page = blocks(ROOT / "docs" / "contributing.md")
    [source] = [text for language, text in page if language == "python"]
    [change] = [text for language, text in page if language == "diff"]
    added = "\n".join(line[1:] for line in change.splitlines() if line.startswith("+"))
    [(package, module)] = re.findall(r"from ([\w.]+)\.(\w+) import", added)
    (folder / f"{module}.py").write_text(source, "utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(f"{package}.__path__", [*amiss.directions.__path__, str(folder)])
        patch.setitem(kinds.METHODS, "vectors", dict(kinds.METHODS["vectors"]))
        exec(added, dict(vars(registry)))
        yield list(kinds.METHODS["vectors"])[-1]
