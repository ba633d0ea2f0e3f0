import time
from contextlib import contextmanager

import pytest

from amiss.monitor import checkpoint, config_file, running
from amiss.monitor.loop import Monitor
from amiss.monitor.outputs.destinations import outputs_of
from amiss.monitor.signals import Signals


class Replay:
    """A monitor of a real server, which is taken through that server's past."""

    def __init__(self, monitor):
        self.monitor = monitor
        self.registry = monitor.registry

    def until(self, stamp, tick=None):
        """Read on to a time, a `tick` of seconds at a time."""
        monitor = self.monitor
        source = monitor.source
        end = stamp.timestamp()
        now = min(end, monitor.cursor or end)
        while True:
            now = min(end, now + (tick or 1e12))
            holder = getattr(source, "section", source)
            holder.delay = time.time() - now  # so that the source takes `now` for the present
            monitor.due = 0
            monitor.step(once=True)
            while not monitor.is_done(once=True):
                monitor.step(once=True)
            if now == end:
                return self


@pytest.fixture
def replay(tmp_path):
    @contextmanager
    def started(settings, killed=False):
        (tmp_path / "watch.toml").write_text(f'state = "state"\njsonl.path = "notices.jsonl"\n{settings}')
        config = config_file.load(str(tmp_path / "watch.toml"))
        with checkpoint.held(config.folder):
            monitor = Monitor(config, running.source_of(config), outputs_of(config, print, True), Signals())
            try:
                yield Replay(monitor)
                monitor.save_and_tell(whole=not killed)
            finally:
                for queue in monitor.queues:
                    queue.finish(time.monotonic() + 10)

    return started
