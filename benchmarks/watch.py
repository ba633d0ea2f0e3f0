"""What the monitor costs: a large fleet, a long run, and watching this machine."""

import os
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
from amiss.monitor.groups import judging
from amiss.monitor.groups.fleet import untrained
from amiss.monitor.groups.registry import GroupRegistry
from amiss.monitor.sources.history import TIME, History, Reading, stamps_of

METRICS = 20  # of each service
START = 1.8e9  # when judging begins, in seconds since 1970
TICK = 60  # seconds between rows
TICKS_A_DAY = 1440


class Generated(History):
    """Stands for a store, whose own time is not the monitor's."""

    page = 6000.0

    def __init__(self, services):
        super().__init__()
        self.names = [f"service{k}" for k in range(services)]
        self.rng = np.random.default_rng(0)

    def settled(self, now):
        return now

    def read(self, start, end, only=None):
        seconds = np.arange(start, end, TICK)
        values = pd.DataFrame(self.rng.normal(100, 5, (len(seconds) * len(self.names), METRICS))).add_prefix("metric")
        labels = {TIME: stamps_of(np.repeat(seconds, len(self.names))), "service": self.names * len(seconds)}
        return Reading(values.assign(**labels), {})


class Bench:
    """A monitor's parts without its loop, once they have learnt a day of so many services."""

    def __init__(self, services, folder):
        config = Config(by=["service"], state=folder)
        checkpoint.make_folder(config.folder)
        self.registry = GroupRegistry(config, Generated(services), untrained(config))
        self.registry.learner.learn_history(START - TICK * TICKS_A_DAY, START, START)
        self.checkpoints = checkpoint.Checkpoints(self.registry)
        self.now = START

    def run(self, ticks, at_once=1):
        """Judge the next ticks, and return the processor time of each pass, with its checkpoint."""
        spent = []
        for _ in range(ticks // at_once):
            end = self.now + TICK * at_once
            frame = self.registry.source.read(self.now, end).frame
            started = time.process_time()
            judging.take(self.registry, frame)
            self.registry.silences.sweep(end)
            self.checkpoints.save(end, [])
            self.registry.notifier.take_notices()
            spent.append(time.process_time() - started)
            self.now = end
        return spent


def megabytes():
    return f"{psutil.Process().memory_info().rss / 1e6:.0f} MB"


def peak_megabytes():
    """The most memory that this process has held. Each system reports that in its own way."""
    if sys.platform == "win32":
        peak = psutil.Process().memory_info().peak_wset
    else:
        import resource

        unit = 1 if sys.platform == "darwin" else 1024
        peak = unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return f"{peak / 1e6:.0f} MB"


def large(folder):
    """A large fleet, for long enough to hold two snapshots."""
    bench = Bench(1000, folder)
    bench.run(5)
    ticks = bench.run(200)
    print(
        f"{np.mean(ticks):.3f} s a tick, and {max(ticks):.2f} s with a snapshot; "
        f"{megabytes()}, at most {peak_megabytes()}"
    )


def with_page(folder):
    """The large fleet again, with its live page."""
    from amiss.monitor.web import server

    bench = Bench(1000, folder)
    registry = bench.registry
    fleet = registry.fleet
    params_without_page = fleet.checker.params
    monitor = SimpleNamespace(
        registry=registry,
        config=registry.config,
        queues=[],
        warnings={},
        cursor=None,
        failing_since=None,
        is_saved=True,
    )
    section = WebSection()
    ticks = []
    pauses = []
    with server.serving(section, fleet) as publisher:
        for _ in range(24):  # fill the charts, an hour at a time
            bench.run(60, at_once=60)
            publisher.publish(monitor)
        for _ in range(40):
            ticks += bench.run(1)
            registry.notifier.serial += 1  # so that a new board is made
            started = time.process_time()
            publisher.publish(monitor)
            pauses.append(time.process_time() - started)
        front_page, group_page = seconds_to_open(section.address)
    memory = megabytes()

    fleet.checker.params = params_without_page
    fleet.observers = []
    for key in fleet.checker.states:
        fleet.checker.reconsider(key)
    alone = np.median(bench.run(40))
    print(
        f"A tick takes {np.median(ticks) / alone:.2f} times as long, and {1000 * np.median(pauses):.0f} ms follow it; "
        f"{memory}. "
        f"In Chromium it opens in {front_page:.2f} s, and a service's charts in {group_page:.2f} s."
    )


def seconds_to_open(address):
    """How long a browser takes to show the front page's last tile, and the last open chart of one service."""
    from playwright.sync_api import sync_playwright

    seconds = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for query, last_element in (("", ".tile >> nth=999"), ("?group=service7", ".chart.drawn >> nth=5")):
            page = browser.new_page()
            started = time.perf_counter()
            page.goto(address + query)
            page.wait_for_selector(last_element, state="attached")
            seconds.append(time.perf_counter() - started)
    return seconds


def long(folder):
    """Whether memory grows. It judges ten ticks a pass, as when catching up, so that the run ends in minutes."""
    bench = Bench(100, folder)
    bench.run(10_000, at_once=10)
    early = megabytes()
    bench.run(90_000, at_once=10)
    print(f"{early} after 10,000 ticks, {megabytes()} after 100,000")


def this_machine(folder):
    """The command itself: first made to learn quickly, and then measured with its default settings."""
    processor_share(folder, 'learn = "2s"\ninterval = "50ms"\n', measured_seconds=0)
    print(f"{processor_share(folder, '', measured_seconds=65):.1f}% of a core")


def processor_share(folder, settings, measured_seconds):
    """Run `amiss watch`, let it settle, and return the percentage of a core that it then uses."""
    path = Path(folder) / "watch.toml"
    path.write_text(settings + 'state = "state"')
    call = [sys.executable, "-m", "amiss", "watch", path]
    with subprocess.Popen(call, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as running:
        time.sleep(15)
        share = psutil.Process(running.pid).cpu_percent(measured_seconds)
        running.terminate()
    return share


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
