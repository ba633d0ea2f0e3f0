"""Stop code that runs too long. Only the thread's own CPU time counts, so a busy machine changes nothing."""

import signal
import time
from contextlib import contextmanager


class TooSlow(BaseException):
    """Not an `Exception`, so that no handler in the code under test can swallow it."""


@contextmanager
def cpu_limit(seconds):
    deadline = time.thread_time() + seconds

    def look(*_):
        if time.thread_time() > deadline:
            raise TooSlow(f"more than {seconds} s of CPU time")

    before = signal.signal(signal.SIGVTALRM, look)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds, 0.1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
