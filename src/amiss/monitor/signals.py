"""Turn the signals that the process gets into requests, which the monitor follows when it safely can."""

import signal
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager


class Stop(BaseException):
    """A signal to stop, raised only while the monitor waits."""


class Signals:
    """What the process has been asked to do. It outlives a monitor that is reloaded."""

    def __init__(self) -> None:
        self.is_waiting = False
        self.is_stopping = False
        self.wants_reload = False

    def catching_stops(self) -> AbstractContextManager[None]:
        def stop(*_: object) -> None:
            self.is_stopping = True
            if self.is_waiting:
                raise Stop

        return _catching(["SIGTERM", "SIGINT"], stop)

    def catching_reloads(self) -> AbstractContextManager[None]:
        def reload(*_: object) -> None:
            self.wants_reload = True

        return _catching(["SIGHUP"], reload)

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Let a signal to stop cut in. Anywhere else it would leave the state half changed."""
        self.is_waiting = True
        try:
            self.raise_if_stopping()
            yield
        finally:
            self.is_waiting = False

    def raise_if_stopping(self) -> None:
        if self.is_stopping:
            raise Stop


@contextmanager
def _catching(names: list[str], handler: Callable[..., None]) -> Iterator[None]:
    """Handle those of the named signals that this system has."""
    previous = {number: signal.signal(number, handler) for number in signal.Signals if number.name in names}
    try:
        yield
    finally:
        for number, previous_handler in previous.items():
            signal.signal(number, previous_handler)
