"""Sample this machine's CPU, memory, disk, network and open files."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from amiss.items.rows import Column
from amiss.monitor.config import Config
from amiss.monitor.sources.feeds import Feed
from amiss.monitor.sources.history import TIME, stamps_of


class Host(Feed):
    """One row each interval, from psutil. Byte counters become rates."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._last_time = time.monotonic()
        self._last_counters = self._counters()
        self._due = time.monotonic() + min(1.0, config.step)
        psutil.cpu_percent()  # the first call only starts the measurement

    def column(self, name: str) -> Column:
        return Column(name, is_counter=False)

    def take(self, wait: float) -> pd.DataFrame:
        time.sleep(min(wait, max(0.0, self._due - time.monotonic())))
        now = time.monotonic()
        if now < self._due:
            return pd.DataFrame()
        self._due = now + self.config.step
        rates = self._rates(now)
        row = {
            "cpu_percent": psutil.cpu_percent(),
            "load": psutil.getloadavg()[0],
            "memory_percent": psutil.virtual_memory().percent,
            "swap_percent": psutil.swap_memory().percent,
            "disk_percent": psutil.disk_usage(Path.home().anchor).percent,
            "processes": len(psutil.pids()),
            "open_files": _open_files(),
        }
        return pd.DataFrame({TIME: stamps_of(np.array([time.time()])), **row, **rates})

    def _rates(self, now: float) -> dict[str, float]:
        """Kilobytes a second since the last call. A counter that is new, or has been reset, gives 0."""
        counters = self._counters()
        rates = {}
        for name, count in counters.items():
            increase = max(0, count - self._last_counters.get(name, count))
            rates[name] = increase / 1000 / (now - self._last_time)
        self._last_time = now
        self._last_counters = counters
        return rates

    @staticmethod
    def _counters() -> dict[str, int]:
        """Bytes since boot, under the name of the rate that each gives. A machine may lack either device."""
        counters: dict[str, int] = {}
        if disk := psutil.disk_io_counters():
            counters |= {"disk_read_kb_per_s": disk.read_bytes, "disk_write_kb_per_s": disk.write_bytes}
        if network := psutil.net_io_counters():
            counters |= {"received_kb_per_s": network.bytes_recv, "sent_kb_per_s": network.bytes_sent}
        return counters


def _open_files() -> int:
    """Count the open files: on Linux all, and elsewhere those of the processes that this user may look at."""
    table = Path("/proc/sys/fs/file-nr")
    if table.exists():
        count = int(table.read_text("ascii").split()[0])
        if count:  # some sandboxes always say 0
            return count
    counter = "num_handles" if psutil.WINDOWS else "num_fds"
    return sum(process.info[counter] or 0 for process in psutil.process_iter([counter]))
