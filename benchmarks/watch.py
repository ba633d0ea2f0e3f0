"""What the monitor costs: a large fleet, a long run, and watching this machine."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from common import one_thread, print_table

from amiss.monitor import checkpoint
from amiss.monitor.config import Config
from amiss.monitor.groups import GroupRegistry, untrained
from amiss.monitor.sources.history import TIME, History, stamps_of

METRICS, START, LEARNT = 20, 1.7e9, 1440


class Generated(History):
    """Stands for a store, whose own time is not the monitor's."""

    page = 1e9

    def __init__(self, services):
        self.names, self.rng = [f"service{k}" for k in range(services)], np.random.default_rng(0)

    def settled(self, now):
        return now

    def window(self, start, end, names=None):
        seconds, names = np.arange(start, end, 60), names or self.names
        values = pd.DataFrame(self.rng.normal(100, 5, (len(seconds) * len(names), METRICS))).add_prefix("metric")
        return values.assign(**{TIME: stamps_of(np.repeat(seconds, len(names))), "service": names * len(seconds)})


def fleet_of(services, folder):
    config, source = Config(by=["service"], state=folder, silent_after=1e9), Generated(services)
    registry = GroupRegistry(config, source, untrained(config))
    for first in range(0, services, 20):
        registry.learn_history(source.window(START - 60 * LEARNT, START, source.names[first : first + 20]), START)
    return registry


def run(registry, first, count, at_once=1):
    """The mean processor time of a tick."""
    spent = 0
    for tick in range(first, first + count, at_once):
        frame = registry.source.window(START + 60 * tick, end := START + 60 * (tick + at_once))
        start = time.process_time()
        registry.take(frame, end)
        registry.sweep(end)
        registry.notices.clear()
        spent += time.process_time() - start
    return spent / count


def megabytes():
    return f"{psutil.Process().memory_info().rss / 1e6:.0f} MB"


def large(folder):
    run(registry := fleet_of(1000, folder), 0, 200, at_once=5)
    tick, saves = run(registry, 200, 30), []
    for _ in range(3):
        start = time.process_time()
        checkpoint.save(registry, None, [], with_model=False)
        saves.append(time.process_time() - start)
    print(f"{tick:.3f} s a tick, {min(saves):.3f} s a checkpoint, {megabytes()}")


def long(folder):
    """Ten ticks a pass, as when catching up, so that the run ends in minutes."""
    run(registry := fleet_of(100, folder), 0, 10_000, at_once=10)
    early = megabytes()
    run(registry, 10_000, 90_000, at_once=10)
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
    "100 services of 20 metrics": long,
    "This machine, every 5 s": this_machine,
}

if __name__ == "__main__":
    one_thread()
    if sys.argv[1:]:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[sys.argv[1]](scratch)
    else:
        rows = [(name, subprocess.check_output([sys.executable, __file__, name], text=True).strip()) for name in PARTS]
        print_table(["Watching", "Costs"], rows)
