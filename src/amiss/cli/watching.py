"""The monitor's commands, and reading a range of time from its source."""

import sys
import time
from argparse import Namespace
from pathlib import Path

import numpy as np

from amiss._utils.formatting import seconds_in
from amiss.causes import calls as call_graph
from amiss.cli import terminal
from amiss.engine.params import CheckParams
from amiss.errors import AmissError
from amiss.io.table import Table
from amiss.monitor import config, config_file, inbox, running
from amiss.monitor import status as monitor_status
from amiss.monitor.groups.past import without_outages

ONE_CONFIG = "--from goes with one monitor's TOML file, and files of data are read whole; drop it"


def watch(given: Namespace) -> None:
    if given.write is not None:
        if given.prometheus is None or given.config is not None:
            raise AmissError("--write needs --prometheus URL, and no CONFIG")
        running.discover(given.prometheus, Path(given.write), terminal.note)
        terminal.note(f"Wrote {given.write}. Edit it, and run: amiss watch {given.write}")
        return
    path = _file_of(given)
    if given.prometheus is not None:
        if not running.file_for(given.prometheus).exists():
            running.discover(given.prometheus, None, terminal.note)
        terminal.note(f"What is watched is in {path}. Edit it; or delete it, to look for metrics again.")

    def load() -> config.Config:
        settings = config_file.load(path) if given.log is None else config_file.of_log(given.log)
        if given.learn is not None:
            settings.learn = config.Seconds(seconds_in(given.learn))
        return settings

    last = noted = ""

    def show_status(status: str, gist: str) -> None:
        """A terminal gets a live line. A log gets a line whenever more than the time has changed."""
        nonlocal last, noted
        if sys.stderr.isatty():
            terminal.set_status(status)
        elif gist != last and status != noted:
            terminal.note(status[0].upper() + status[1:] + ".")
            noted = status
        last = gist

    try:
        running.watch(load, given.once, terminal.say, show_status)
    finally:
        terminal.set_status("")


def accept(given: Namespace) -> None:
    settings = _settings_of(given)
    if (given.incident is None) == (given.start is None) or (given.incident and given.group):
        raise AmissError("give --incident N; or else --from TIME, with --group if the monitor has groups")
    if given.incident is not None:
        request = inbox.Request(incident=given.incident)
    else:
        request = inbox.Request(
            tuple(given.group or ()) if given.group or not settings.by else None, *_range(given, settings)
        )
    terminal.say(running.accept(settings, request, terminal.say))


def status(given: Namespace) -> int:
    is_running, lines = monitor_status.read(_settings_of(given).folder)
    for line in lines:
        terminal.say(line)
    return 0 if is_running else 1


def history(given: Namespace) -> Table:
    """The rows that a configuration's source has for --from and --to. Its choices fill in for the user's."""
    if given.data[1:]:
        raise AmissError(ONE_CONFIG)
    try:
        settings = config_file.load(given.data[0])
    except AmissError as error:
        if given.data[0].endswith(".toml"):
            raise
        raise AmissError(ONE_CONFIG) from error
    if not settings.has_history:
        raise AmissError(f"--from needs a source with history, and {given.data[0]} has no [prometheus] or [sql]")
    source, (start, end) = running.source_of(settings), _range(given, settings)
    for name, problem in source.survey(start, min(end, time.time())).items():
        terminal.note(f"The query {name} {problem}")
    if not len(frame := source.fetch(start, min(end, source.settled(time.time())))):
        raise AmissError(
            f"the source of {given.data[0]} has no rows from {given.start} to {given.end}; check its queries"
        )
    given.monitor_params = CheckParams(
        rate=settings.rate,
        budget=settings.budget,
        matters=lambda _, deviation: settings.admits(deviation, source.query_of(deviation.part)),
        calls=call_graph.read(settings.calls),
    )
    if hasattr(given, "by"):
        given.by, given.ignore = given.by or settings.by, given.ignore or settings.ignore
        given.timezone = settings.timezone if given.timezone == "UTC" else given.timezone
    if given.handler.endswith(("fit", "update")):
        groups = frame.groupby(settings.by, dropna=False).indices if settings.by else {(): np.arange(len(frame))}
        values = frame.select_dtypes("number").to_numpy(float)
        frame = frame.iloc[np.sort(np.concatenate([without_outages(values, rows) for rows in groups.values()]))]
    return Table(frame.reset_index(drop=True), given.data[0], is_exact=True)


def _file_of(given: Namespace) -> str | None:
    if sum(each is not None for each in (given.prometheus, given.config, given.log)) > 1:
        raise AmissError("give only one of a CONFIG, --prometheus and --log")
    return str(running.file_for(given.prometheus)) if given.prometheus is not None else given.config


def _settings_of(given: Namespace) -> config.Config:
    if given.prometheus is not None and not running.file_for(given.prometheus).exists():
        raise AmissError("no monitor has run on that Prometheus; give the address as amiss watch had it, or a CONFIG")
    path = _file_of(given)
    return config_file.load(path) if given.log is None else config_file.of_log(given.log)


def _range(given: Namespace, settings: config.Config) -> tuple[float, float]:
    start, end = (config.moment_in(each, settings.timezone, time.time()) for each in (given.start, given.end))
    if start >= end:
        raise AmissError(f"--from {given.start} is not before --to {given.end}")
    return start, end
