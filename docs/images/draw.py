"""Draw the manual's two pictures again from real results: .venv/bin/python docs/images/draw.py"""

import shutil
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

import amiss
from amiss import samples

FOLDER = Path(__file__).parent


def five_words():
    rows = samples.service(np.random.default_rng(7), 15)[["timestamp", "latency_ms"]]
    normal, today = rows[: 14 * samples.DAY], rows[14 * samples.DAY :].reset_index(drop=True)
    today.loc[120:127, "latency_ms"] += 70
    today.loc[205:, "latency_ms"] += 45
    result = (model := amiss.fit(normal)).check(today)
    figure, shifted = amiss.plot(result, today, model), today[result["shifted"]]
    marker = {"color": "#E69F00", "size": 5}
    figure.add_scatter(x=shifted["timestamp"], y=shifted["latency_ms"], name="shifted", mode="markers", marker=marker)
    lone = result.index[result["alarm"] & result["incident"].isna()]
    labels = {
        lone[0]: ("An <b>alarm</b>. The <b>rate</b> says how<br>many healthy rows have one.", 20, -80),
        123: ("An <b>incident</b>. The <b>budget</b> says how<br>many a healthy service opens.", -20, -45),
        shifted.index[20]: ("An incident that lasts<br>is <b>shifted</b>.", 0, -70),
    }
    for row, (text, right, down) in labels.items():
        figure.add_annotation(x=today["timestamp"][row], y=today["latency_ms"][row], text=text, ax=right, ay=down)
    return figure.update_layout(height=360, font_size=13, yaxis_range=[75, 235]).to_html()


if __name__ == "__main__":
    normal, today = samples.metrics()
    pages = {"words": (five_words(), 380), "report": (amiss.report(amiss.fit(normal), today).html, 880)}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, (html, height) in pages.items():
            page = browser.new_page(viewport={"width": 1040, "height": height})
            page.set_content(html)
            page.wait_for_timeout(2000)
            page.screenshot(path=FOLDER / f"{name}.png")
