"""amiss works without the calls that only Linux, or only POSIX, has."""

import enum
import json
import os
import select
import signal
import sys
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import filelock
import pytest
from fixtures.make import LOG_MONITOR, log_lines, told_in, with_error
from monitoring import watch_once

from amiss.core.storage import atomic
from amiss.errors import AmissError
from amiss.monitor import inbox
from amiss.monitor.checkpoint import INBOX
from amiss.monitor.config import Config, LogSection
from amiss.monitor.groups.answering import Request
from amiss.monitor.running import source_of
from amiss.monitor.sources.open_files import open_shared, read_at
from amiss.monitor.sources.pipe import PipeReader

ABSENT = {
    os: ["fchmod", "fchown", "pread", "pwrite", "fork", "mkfifo", "sched_getaffinity", "set_blocking", "O_DIRECTORY"],
    signal: ["SIGHUP", "SIGKILL", "SIGPIPE", "SIGUSR1", "pthread_sigmask"],
    select: ["select", "poll", "epoll"],  # Windows has `select`, but only for sockets
}
TEXT = atomic.FileType("text", lambda _: True)


@pytest.fixture(autouse=True)
def without_posix(monkeypatch):
    # filelock has other code for Windows, so its code for this system keeps the whole of `os`.
    whole_os = SimpleNamespace(**vars(os))
    for name, module in list(sys.modules.items()):
        if name.startswith(filelock.__name__) and vars(module).get("os") is os:
            monkeypatch.setattr(module, "os", whole_os)

    signals = {name: getattr(signal, name).value for name in ("SIGINT", "SIGTERM")}
    monkeypatch.setattr(signal, "Signals", enum.IntEnum("Signals", signals))
    monkeypatch.setattr(os, "supports_fd", {os.stat})
    for module, names in ABSENT.items():
        for name in names:
            monkeypatch.delattr(module, name, raising=False)


def test_a_monitor_follows_a_log_through_a_rotation_and_a_restart(rng, tmp_path):
    path = tmp_path / "app.log"
    lines = log_lines(rng, 0, 3100)
    path.write_text("".join(lines[:3000]))
    assert watch_once(tmp_path, LOG_MONITOR) == 0

    path.rename(tmp_path / "app.log.1")
    path.write_text("".join(with_error(lines[3000:], 50, "disk full")))
    assert watch_once(tmp_path, LOG_MONITOR) == 0
    assert ["disk full" in notice["reason"] for notice in told_in(tmp_path)] == [True]


def test_a_log_on_a_pipe_is_read_as_it_comes(monkeypatch):
    read_end, write_end = os.pipe()
    with os.fdopen(read_end) as stdin, closing(source_of(Config(log=LogSection("-")))) as source:
        monkeypatch.setattr(sys, "stdin", stdin)
        with os.fdopen(write_end, "wb", buffering=0) as writer:
            assert source.take(0).empty
            assert not source.is_finished
            writer.write(b"2026-03-02 12:00:00 INFO one\n2026-03-02 12:00:01 INFO two")

        words = []
        deadline = time.monotonic() + 60
        while not source.is_finished and time.monotonic() < deadline:
            words += [text.split()[-1] for text in source.take(0).get("text", ())]
    assert words == ["one", "two"]


def test_a_failure_to_read_the_pipe_reaches_the_caller():
    reader = PipeReader(-1, 1024)
    with pytest.raises(OSError):
        for _ in range(6000):
            reader.read()


def test_a_look_back_sees_what_was_overwritten_and_keeps_the_position(tmp_path):
    path = tmp_path / "app.log"
    path.write_bytes(b"one\ntwo\n")
    with open_shared(path) as file:
        assert file.read(4) == b"one\n"
        path.write_bytes(b"ONE\ntwo\n")
        assert read_at(file, 0, 4) == b"ONE\n"
        assert file.read() == b"two\n"


def test_a_request_is_left_for_the_monitor(tmp_path):
    (tmp_path / INBOX).mkdir()
    reply = inbox.ask(tmp_path, Request(verb="undo"))
    assert json.loads(reply.with_suffix(".request").read_text())["verb"] == "undo"


def test_a_write_clears_away_an_abandoned_draft(tmp_path):
    draft = tmp_path / ".out.0123abcd.part"
    draft.touch()
    os.utime(draft, (0, 0))
    with atomic.locked(tmp_path / "out", "a test"), atomic.replacing(tmp_path / "out", TEXT) as file:
        file.write(b"a\nb")
    assert (tmp_path / "out").read_bytes() == b"a\nb"
    assert not draft.exists()


@pytest.mark.parametrize(("refusals", "is_written"), [(3, True), (4, False)])
def test_a_file_that_a_reader_holds_is_replaced_when_it_lets_go(tmp_path, monkeypatch, refusals, is_written):
    replace = Path.replace
    errors = [PermissionError(13, "Access is denied")] * refusals

    def refusing(path, target):
        if errors:
            raise errors.pop()
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", refusing)
    monkeypatch.setattr(atomic, "RENAME_RETRIES", 3)
    try:
        with atomic.replacing(tmp_path / "out", TEXT) as file:
            file.write(b"new")
    except AmissError as error:
        assert "Access is denied" in str(error)
    assert [path.name for path in tmp_path.iterdir()] == ["out"] * is_written
