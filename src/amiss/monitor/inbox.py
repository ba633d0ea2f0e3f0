"""Answer a monitor while it runs. Requests pass through its state folder, so only its owner can ask."""

import json
import os
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from amiss.core.storage import atomic
from amiss.errors import AmissError
from amiss.monitor.checkpoint import INBOX
from amiss.monitor.groups import answering
from amiss.monitor.groups.answering import Request
from amiss.monitor.groups.registry import GroupRegistry

MESSAGE = atomic.FileType("request or reply", lambda _: False)  # each has a new name
REPLY_SECONDS = 120.0  # to wait for a reply: an answer may have to read a long range from the source
POLL_SECONDS = 0.05  # between looks for it


def ask(folder: Path, request: Request) -> Path:
    """Leave a request, and return the place of its reply."""
    inbox = folder / INBOX
    if not inbox.is_dir() or not os.access(inbox, os.W_OK):
        raise AmissError(f"there is no monitor's state that you may write in {folder}; run this as the monitor's user")
    path = inbox / f"{time.time_ns()}-{secrets.token_hex(4)}.request"
    with atomic.replacing(path, MESSAGE) as handle:
        # The folder is the guard, and the monitor must read what root leaves. The mode is set through the descriptor,
        # since the folder's owner could put a link in place of the name. Windows has no such modes.
        if os.chmod in os.supports_fd:
            os.chmod(handle.fileno(), 0o644)  # noqa: PTH101
        handle.write(json.dumps(msgspec.structs.asdict(request)).encode())
    return path.with_suffix(".reply")


def wait(reply: Path, seconds: float = REPLY_SECONDS) -> str:
    """Wait for a reply, and return its text. A refusal is raised, and a request that gets no reply is withdrawn."""
    deadline = time.monotonic() + seconds
    while not reply.exists():
        if time.monotonic() > deadline:
            reply.with_suffix(".request").unlink(missing_ok=True)
            raise AmissError("the monitor did not answer, and the request is withdrawn; see its log, and ask again")
        time.sleep(POLL_SECONDS)
    content = json.loads(reply.read_text("utf-8"))
    reply.unlink()
    if not content["done"]:
        raise AmissError(content["text"])
    return str(content["text"])


def serve(registry: GroupRegistry, save: Callable[[], bool]) -> None:
    """Carry out the requests that wait, oldest first, and reply to each. `save` returns whether it worked."""
    for path in sorted((registry.config.folder / INBOX).glob("*.request")):
        try:
            reply = {"done": True, "text": _carry_out(registry, path, save)}
        except (ValueError, msgspec.ValidationError, OSError) as error:  # an `AmissError` is a `ValueError`
            reply = {"done": False, "text": str(error)}
        path.unlink(missing_ok=True)
        with suppress(AmissError), atomic.replacing(path.with_suffix(".reply"), MESSAGE) as handle:
            handle.write(json.dumps(reply).encode())


def _carry_out(registry: GroupRegistry, path: Path, save: Callable[[], bool]) -> str:
    """Do what a request's file asks, and return the reply. It counts as done only once it is on disk."""
    request = msgspec.convert(json.loads(path.read_text("utf-8")), Request)
    text = answering.carry_out(registry, request, time.time())
    if not save():
        raise AmissError("the monitor did that, but cannot save its state; free its disk")
    registry.undo_files.keep_only(registry.answer_log.answers)
    return text
