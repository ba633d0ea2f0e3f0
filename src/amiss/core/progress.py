"""Let long work say how far it is. Nobody listens unless the command sets `listener`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import TypeVar

Step = TypeVar("Step")

listener: ContextVar[Callable[[str, int, int], None] | None] = ContextVar("listener", default=None)


def steps(work: Sequence[Step], doing: str) -> Iterator[Step]:
    """Go through `work`, and tell the listener what is being done, how much is done, and of how much."""
    tell = listener.get()
    for done, step in enumerate(work):
        if tell is not None:
            tell(doing, done, len(work))
        yield step


def ticking(work: Iterable[Step], doing: str) -> Iterator[Step]:
    """Like `steps`, for work of unknown length. The steps inside it go unreported."""
    tell = listener.get()
    for done, step in enumerate(work, start=1):
        if tell is not None:
            tell(f"{doing} {done:,}", 0, 1)
        listener.set(None)
        try:
            yield step
        finally:
            listener.set(tell)
