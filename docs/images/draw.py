"""Draw the manual's pictures again from real results: .venv/bin/python docs/images/draw.py"""

import contextlib
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright
from plotly.subplots import make_subplots

import amiss
from amiss import samples
from amiss.alerting import budget, policy

FOLDER = Path(__file__).resolve().parent
WATCH = """
state = "state"
by = ["service"]
since = "1d"
sql = {url = "shop.db", query = "select * from metrics where timestamp between :start and :end"}
"""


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


def forecast():
    rows = samples.service(np.random.default_rng(3), 16)[["timestamp", "latency_ms"]]
    rows.loc[np.isin(rows.index % samples.DAY, (24, 25, 26)), "latency_ms"] += 60
    normal, later = rows[: 14 * samples.DAY], rows[14 * samples.DAY :].reset_index(drop=True)
    later.loc[170, "latency_ms"] += 60
    later.loc[400:480, "latency_ms"] += 45
    detector = amiss.fit(normal).baselines.groups[0].detector
    times, values = later["timestamp"], later[["latency_ms"]].to_numpy(copy=True)
    seconds = times.to_numpy("datetime64[s]").astype(float)
    found = detector.forecaster.follow(values, seconds, seconds, detector.forecaster.resumed(None), True)[0][:, 0]
    [rules] = policy.rules_for(budget.per_second(budget.DEFAULT), detector.stream_params)

    figure = make_subplots(2, shared_xaxes=True, row_heights=[0.65, 0.35], vertical_spacing=0.04)
    low, high = found["expected"] - found["room"], found["expected"] + found["room"]
    figure.add_scatter(x=times, y=low, line_width=0, showlegend=False)
    figure.add_scatter(x=times, y=high, line_width=0, fill="tonexty", fillcolor="#D6E6F2", name="expected range")
    figure.add_scatter(x=times, y=values[:, 0], line={"color": "#0072B2", "width": 1.3}, name="latency_ms")
    figure.add_scatter(x=times, y=found["score"].clip(min=0), line_color="#D55E00", name="score", row=2, col=1)
    figure.add_hline(
        rules.bar,
        line={"dash": "dot", "color": "black", "width": 1},
        opacity=1,
        annotation_text="the bar",
        row=2,
        col=1,
    )
    labels = {25: "A nightly job is a habit", 170: "A spike", 440: "A lasting change is not learnt"}
    for row, text in labels.items():
        figure.add_annotation(x=times[row], y=values[row, 0], text=text, ax=50, ay=-35)
    return figure.update_layout(template="simple_white", height=440, font_size=13, margin={"t": 20, "b": 20}).to_html()


def photograph_live_page(page):
    """A real monitor, of a service whose latency has just risen."""
    rng = np.random.default_rng(0)
    minutes = np.arange(8 * 1440)
    load = 1 + 0.4 * np.sin(2 * np.pi * minutes / 1440)
    rows = pd.DataFrame({
        "timestamp": pd.date_range(end=pd.Timestamp.now("UTC").floor("min"), periods=len(minutes), freq="min"),
        "service": "checkout",
        "requests": rng.normal(200 * load, 8),
        "latency_seconds": rng.normal(0.1 + 0.03 * load, 0.004) + 0.09 * (minutes > minutes[-50]),
        "error_ratio": rng.gamma(12, 0.0002, len(minutes)),
        "memory_bytes": rng.normal(7e8 + 1e8 * load, 6e6),
    })  # fmt: skip
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        with contextlib.closing(sqlite3.connect("shop.db")) as database:
            rows.to_sql("metrics", database, index=False)
        Path("watch.toml").write_text(WATCH)
        call = [sys.executable, "-m", "amiss", "watch", "watch.toml", "--web", "9095"]
        with subprocess.Popen(call, stdout=subprocess.PIPE) as monitor:
            try:
                monitor.stdout.readline()  # the incident
                page.wait_for_timeout(3000)
                page.goto("http://127.0.0.1:9095/?group=checkout")
                page.wait_for_timeout(3000)
                page.screenshot(path=FOLDER / "live.png")
            finally:
                monitor.terminate()


if __name__ == "__main__":
    normal, today = samples.metrics()
    pages = {
        "words": (five_words(), 380),
        "forecast": (forecast(), 460),
        "report": (amiss.report(amiss.fit(normal), today).html, 880),
    }
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, (html, height) in pages.items():
            page = browser.new_page(viewport={"width": 1040, "height": height})
            page.set_content(html)
            page.wait_for_timeout(2000)
            page.screenshot(path=FOLDER / f"{name}.png")
        photograph_live_page(browser.new_page(viewport={"width": 1040, "height": 800}))
