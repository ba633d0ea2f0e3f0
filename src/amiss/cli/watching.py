"""The monitor's commands, and reading a range of time from its source."""

import sys
import time
from argparse import Namespace

import numpy as np

from amiss._utils.formatting import seconds_in
from amiss.cli import terminal
from amiss.errors import AmissError
from amiss.io.table import Table
from amiss.monitor import config, running
from amiss.monitor.sources.history import PARTIAL, learnable


def watch(given: Namespace) -> None:
    settings = config.load(given.config)
    if given.learn is not None:
        settings.learn = config.Seconds(seconds_in(given.learn))
    last = ""

    def show_status(status: str, gist: str) -> None:
        """A terminal gets a live line. A log gets a line whenever more than the time has changed."""
        nonlocal last
        if sys.stderr.isatty():
            terminal.set_status(status)
        elif gist != last:
            terminal.note(status[0].upper() + status[1:] + ".")
        last = gist

    try:
        running.watch(settings, given.once, terminal.say, show_status)
    finally:
        terminal.set_status("")


def accept(given: Namespace) -> None:
    settings = config.load(given.config)
    terminal.say(running.accept(settings, given.group, *_range(given, settings), terminal.say))


def history(given: Namespace) -> Table:
    """The rows that a configuration's source has for --from and --to. Its choices fill in for the user's."""
    settings = config.load(given.data[0])
    if settings.prometheus is None and settings.sql is None:
        raise AmissError(f"--from needs a source with history, and {given.data[0]} has no [prometheus] or [sql]")
    source, (start, end) = running.source_of(settings), _range(given, settings)
    if not len(frame := source.fetch(start, min(end, source.settled(time.time())))):
        raise AmissError(
            f"the source of {given.data[0]} has no rows from {given.start} to {given.end}; check its queries"
        )
    if hasattr(given, "by"):
        given.by, given.ignore = given.by or settings.by, given.ignore or settings.ignore
        given.timezone = settings.timezone if given.timezone == "UTC" else given.timezone
    if given.handler.endswith(("fit", "update")):
        groups = frame.groupby(settings.by, dropna=False).indices if settings.by else {(): np.arange(len(frame))}
        frame = frame.iloc[np.sort(np.concatenate([learnable(frame, rows) for rows in groups.values()]))]
    return Table(frame.drop(columns=PARTIAL, errors="ignore").reset_index(drop=True), given.data[0])


def _range(given: Namespace, settings: config.Config) -> tuple[float, float]:
    start, end = (config.moment_in(each, settings.timezone, time.time()) for each in (given.start, given.end))
    if start >= end:
        raise AmissError(f"--from {given.start} is not before --to {given.end}")
    return start, end
