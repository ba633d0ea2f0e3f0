"""The size of large reports, and the time that Chromium takes to draw them, beside a page with Plotly alone."""

import shutil
import tempfile
import time
from importlib import resources
from pathlib import Path

import numpy as np
import pandas as pd
from common import print_table
from playwright.sync_api import sync_playwright

import amiss


def registry(rng, groups, rows, faults):
    frame = pd.DataFrame(rng.normal(100, 5, (groups * rows, 6))).add_prefix("metric")
    frame["service"] = np.repeat([f"service{k}" for k in range(groups)], rows)
    frame["timestamp"] = np.tile(pd.date_range("2026-03-02", periods=rows, freq="s"), groups)
    for start in rng.integers(len(frame) - 20, size=faults):
        frame.loc[start : start + 15, f"metric{rng.integers(6)}"] += 100
    return frame


if __name__ == "__main__":
    rng, rows = np.random.default_rng(0), []
    plotly = (resources.files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser, path = (
            playwright.chromium.launch(executable_path=shutil.which("chromium")),
            Path(folder) / "page.html",
        )
        for name, groups, count in (
            ("Plotly alone", 0, 0),
            ("1,000,000 rows", 4, 250_000),
            ("1,000 groups", 1000, 300),
        ):
            if groups:
                model = amiss.fit(registry(rng, groups, min(count, 5000), 0), by="service")
                path.unlink()  # a report replaces no other page
                amiss.report(model, registry(rng, groups, count, 500), path)
            else:
                path.write_text(f"<script>{plotly}</script>", "utf-8")
            page, start = browser.new_page(), time.perf_counter()
            page.goto(path.as_uri())
            page.screenshot()
            rows.append((name, f"{path.stat().st_size / 1e6:.1f}", f"{time.perf_counter() - start:.1f}"))
    print_table(["Page", "MB", "Seconds to open"], rows)
