"""The size of large reports, and the times that Chromium takes to open and to filter them."""

import shutil
import tempfile
import time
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


# Until the frame after the list, and the overview, have been drawn again.
FILTER = """async () => {
    const start = performance.now(), field = document.querySelector('[name=metric]');
    field.value = 'metric1';
    field.dispatchEvent(new Event('input', {bubbles: true}));
    for (const _ of [1, 2]) await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() - start;
}"""

if __name__ == "__main__":
    rng, rows = np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser, path = playwright.chromium.launch(executable_path=shutil.which("chromium")), Path(folder) / "page.html"
        for name, groups, count, faults in (
            ("1,000 rows", 2, 500, 20),
            ("1,000,000 rows", 4, 250_000, 1500),
            ("1,000 groups", 1000, 300, 1500),
        ):
            model = amiss.fit(registry(rng, groups, min(count, 5000), 0), by="service")
            later, start = registry(rng, groups, count, faults), time.perf_counter()
            amiss.report(model, later, path)
            written, page, start = time.perf_counter() - start, browser.new_page(), time.perf_counter()
            page.goto(path.as_uri())
            page.wait_for_selector(".episode .chart.drawn")
            opened = time.perf_counter() - start
            page.wait_for_timeout(1500)
            listed, size = page.locator(".episode").count(), path.stat().st_size / 1e6
            rows.append(
                (name, f"{listed:,}", f"{size:.1f}", f"{written:.1f}", f"{opened:.1f}", f"{page.evaluate(FILTER):.0f}")
            )
    print_table(
        ["Input", "Incidents listed", "MB", "Seconds to check and write", "Seconds to open", "ms to filter"], rows
    )
