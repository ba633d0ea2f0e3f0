"""Accept a new normal while the monitor runs. Requests pass through its state folder, so only its owner can ask."""

import json
import os
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from amiss.errors import AmissError
from amiss.monitor.checkpoint import INBOX
from amiss.monitor.groups import accepting
from amiss.monitor.groups.registry import GroupRegistry
from amiss.storage import atomic

MESSAGE = atomic.FileType("request or answer", lambda _: False)  # each has a new name


class Request(msgspec.Struct):
    """To accept an incident; or else a range of time, of one group or of all."""

    group: tuple[str, ...] | None = None
    start: float = 0.0
    end: float = 0.0
    incident: str | None = None


def ask(folder: Path, request: Request) -> Path:
    """Leave a request, and return the place of its answer."""
    if not (inbox := folder / INBOX).is_dir() or not os.access(inbox, os.W_OK):
        raise AmissError(f"there is no monitor's state that you may write in {folder}; run this as the monitor's user")
    path = inbox / f"{time.time_ns()}-{secrets.token_hex(4)}.request"
    with atomic.replacing(path, MESSAGE) as handle:
        os.fchmod(handle.fileno(), 0o644)  # the folder is the guard, and the monitor must read what root leaves
        handle.write(json.dumps(msgspec.structs.asdict(request)).encode())
    return path.with_suffix(".answer")


def wait(answer: Path, seconds: float) -> str:
    deadline = time.monotonic() + seconds
    while not answer.exists():
        if time.monotonic() > deadline:
            answer.with_suffix(".request").unlink(missing_ok=True)
            raise AmissError("the monitor did not answer, and the request is withdrawn; see its log, and ask again")
        time.sleep(0.05)
    said = json.loads(answer.read_text("utf-8"))
    answer.unlink()
    if not said["done"]:
        raise AmissError(said["text"])
    return str(said["text"])


def serve(registry: GroupRegistry, save: Callable[[], bool]) -> None:
    """Carry out the requests that wait. One is answered as done only when it is on disk."""
    for request in sorted((registry.config.folder / INBOX).glob("*.request")):
        try:
            given = msgspec.convert(json.loads(request.read_text("utf-8")), Request)
            if given.incident is not None:
                text = accepting.accept_incident(registry, given.incident, time.time())
            else:
                text = accepting.accept_range(registry, given.group, given.start, given.end, time.time())
            answer = {"done": save(), "text": text}
            if not answer["done"]:
                answer["text"] = "the monitor accepted the rows, but cannot save its state; free its disk"
        except (ValueError, msgspec.ValidationError, OSError) as error:
            answer = {"done": False, "text": str(error)}
        request.unlink(missing_ok=True)
        with suppress(AmissError), atomic.replacing(request.with_suffix(".answer"), MESSAGE) as handle:
            handle.write(json.dumps(answer).encode())
