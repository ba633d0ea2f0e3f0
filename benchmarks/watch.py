"""What the monitor costs: a large fleet, a long run, and watching this machine."""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
from common import one_thread, print_table

from amiss.monitor import checkpoint
from amiss.monitor.config import Config, WebSection
from amiss.monitor.groups import judging, learning, silence
from amiss.monitor.groups.registry import GroupRegistry, untrained
from amiss.monitor.sources.history import TIME, History, Reading, stamps_of

METRICS, START, LEARNT = 20, 1.8e9, 1440


class Generated(History):
    """Stands for a store, whose own time is not the monitor's."""

    page = 6000.0

    def __init__(self, services):
        super().__init__()
        self.names, self.rng = [f"service{k}" for k in range(services)], np.random.default_rng(0)

    def settled(self, now):
        return now

    def read(self, start, end, only=None):
        seconds = np.arange(start, end, 60)
        values = pd.DataFrame(self.rng.normal(100, 5, (len(seconds) * len(self.names), METRICS))).add_prefix("metric")
        labels = {TIME: stamps_of(np.repeat(seconds, len(self.names))), "service": self.names * len(seconds)}
        return Reading(values.assign(**labels), {})


def fleet_of(services, folder):
    config = Config(by=["service"], state=folder)
    checkpoint.make_folder(config.folder)
    registry = GroupRegistry(config, Generated(services), untrained(config))
    learning.learn_history(registry, START - 60 * LEARNT, START, START)
    return registry, checkpoint.Checkpoints(registry)


def run(registry, checkpoints, first, count, at_once=1):
    """The processor time of each pass, with its checkpoint."""
    spent = []
    for tick in range(first, first + count, at_once):
        frame = registry.source.read(START + 60 * tick, end := START + 60 * (tick + at_once)).frame
        start = time.process_time()
        judging.take(registry, frame)
        silence.sweep(registry, end)
        checkpoints.save(end, [])
        registry.notices.clear()
        spent.append(time.process_time() - start)
    return spent


def megabytes():
    return f"{psutil.Process().memory_info().rss / 1e6:.0f} MB"


def large(folder):
    """Long enough to hold two snapshots."""
    run(*(fleet := fleet_of(1000, folder)), 0, 5)
    ticks, peak = run(*fleet, 5, 200), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    print(
        f"{np.mean(ticks):.3f} s a tick, and {max(ticks):.2f} s with a snapshot; {megabytes()}, at most {peak:.0f} MB"
    )


def with_page(folder):
    """The large fleet again, with its live page."""
    from playwright.sync_api import sync_playwright

    from amiss.monitor.web import server

    registry, _ = fleet = fleet_of(1000, folder)
    plain = registry.checker.params
    monitor = SimpleNamespace(registry=registry, config=registry.config, queues=[], warnings={}, cursor=None)
    monitor.failing_since, monitor.is_saved = None, True
    with server.serving(section := WebSection(), registry) as publisher, sync_playwright() as playwright:
        for hour in range(24):
            run(*fleet, 60 * hour, 60, at_once=60)
            publisher.publish(monitor)
        ticks, pauses = [], []
        for tick in range(1440, 1480):
            ticks += run(*fleet, tick, 1)
            registry.books.serial += 1  # so that there is news
            started = time.process_time()
            publisher.publish(monitor)
            pauses.append(time.process_time() - started)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        opening = []
        for query, last in (("", ".tile >> nth=999"), ("?group=service7", ".chart.drawn >> nth=5")):
            page, started = browser.new_page(), time.perf_counter()
            page.goto(section.address + query)
            page.wait_for_selector(last, state="attached")
            opening.append(time.perf_counter() - started)
    memory = megabytes()
    registry.checker.params, registry.observers = plain, []
    for key in registry.checker.states:
        registry.checker.reconsider(key)
    alone = np.median(run(*fleet, 1480, 40))
    print(
        f"A tick takes {np.median(ticks) / alone:.2f} times as long, and {1000 * np.median(pauses):.0f} ms follow it; "
        f"{memory}. "
        f"In Chromium it opens in {opening[0]:.2f} s, and a service's charts in {opening[1]:.2f} s."
    )


def long(folder):
    """Ten ticks a pass, as when catching up, so that the run ends in minutes."""
    run(*(fleet := fleet_of(100, folder)), 0, 10_000, at_once=10)
    early = megabytes()
    run(*fleet, 10_000, 90_000, at_once=10)
    print(f"{early} after 10,000 ticks, {megabytes()} after 100,000")


def this_machine(folder):
    settings = f"{folder}/watch.toml"
    call = [sys.executable, "-m", "amiss", "watch", settings]
    for text, warm, measured in (
        ('learn = "2s"\ninterval = "50ms"\n', 15, 0),
        ("", 15, 65),
    ):  # learn quickly, then as by default
        Path(settings).write_text(text + 'state = "state"')
        with subprocess.Popen(call, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as running:
            time.sleep(warm)
            share = psutil.Process(running.pid).cpu_percent(measured)
            running.terminate()
    print(f"{share:.1f}% of a core")


PARTS = {
    "1,000 services of 20 metrics": large,
    "The same, with the live page": with_page,
    "100 services of 20 metrics": long,
    "This machine, every 5 s": this_machine,
}

if __name__ == "__main__":
    one_thread()
    if sys.argv[1:]:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[sys.argv[1]](scratch)
    else:
        os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"  # as `amiss watch` sets it
        rows = [(name, subprocess.check_output([sys.executable, __file__, name], text=True).strip()) for name in PARTS]
        print_table(["Watching", "Costs"], rows)
