"""The monitor's commands, and reading a range of time from its source."""

import sys
import time
from argparse import Namespace
from pathlib import Path

import numpy as np
import pandas as pd

from amiss.alerting import budget
from amiss.alerting import calls as call_graph
from amiss.cli import terminal
from amiss.core.formatting import seconds_in
from amiss.core.storage import atomic
from amiss.engine.params import CheckParams
from amiss.errors import AmissError
from amiss.io import write
from amiss.io.table import Table
from amiss.monitor import config, config_file, running
from amiss.monitor import status as monitor_status
from amiss.monitor.groups.answering import Request
from amiss.monitor.groups.past import without_outages
from amiss.monitor.paging import FilePaging
from amiss.series.time import DAY

ACCESS_OPTIONS = "bearer_token_env", "user", "password_env", "ca_file"
ONE_CONFIG = "--from goes with one monitor's TOML file, and files of data are read whole; drop it"


class StatusPrinter:
    """A terminal gets a live line. A log gets a line whenever more than the time has changed."""

    def __init__(self) -> None:
        self._last_gist = ""
        self._last_logged = ""

    def show(self, line: str, gist: str) -> None:
        """`gist` is the status `line` without its times."""
        if sys.stderr.isatty():
            terminal.set_status(line)
        elif gist != self._last_gist and line != self._last_logged:
            terminal.note(line[0].upper() + line[1:] + ".")
            self._last_logged = line
        self._last_gist = gist


def watch(given: Namespace) -> None:
    access = config.Access(**{name: getattr(given, name) for name in ACCESS_OPTIONS})
    if given.prometheus is None and access != config.Access():
        raise AmissError("credentials on the command line go with --prometheus; a CONFIG has keys for them")
    if given.once and given.web is not None:
        raise AmissError("--once stops before anybody could open the page; drop it, or --web")
    if given.write is not None:
        if given.prometheus is None or given.config is not None:
            raise AmissError("--write needs --prometheus URL, and no CONFIG")
        running.discover(given.prometheus, access, Path(given.write), terminal.note)
        terminal.note(f"Wrote {given.write}. Edit it, and run: amiss watch {given.write}")
        return
    path = _file_of(given)
    if given.prometheus is not None:
        if not running.file_for(given.prometheus).exists():
            running.discover(given.prometheus, access, None, terminal.note)
        terminal.note(f"What is watched is in {path}. Edit it; or delete it, to look for metrics again.")
    try:
        running.watch(lambda: _with_options(given, access), given.once, terminal.say, StatusPrinter().show)
    finally:
        terminal.set_status("")


def _with_options(given: Namespace, access: config.Access) -> config.Config:
    """Read the monitor's settings, and let the command's options override them."""
    settings = _load(given)
    if given.learn is not None:
        settings.learn = config.Seconds(seconds_in(given.learn))
    if access != config.Access():  # in place of the credentials that the file was written with
        for name in ACCESS_OPTIONS:
            setattr(settings.prometheus, name, getattr(access, name))
    if given.web is not None:
        settings.web = config_file.web_at(given.web, settings.web)
    return settings


def replay(given: Namespace) -> None:
    from amiss.monitor import replay_report  # these load what draws charts
    from amiss.monitor.replay import replay as run_replay
    from amiss.reporting.html.page import REPORT

    settings = _settings_of(given)
    settings.budget = given.budget or settings.budget
    budget.per_second(settings.budget)  # refuses a wrong one before any work is done
    in_use = [settings.jsonl.path] if settings.jsonl else []
    if given.output:
        write.check_destination(given.output, in_use)
        in_use.append(given.output)
    if given.report:
        atomic.check_destination(given.report, REPORT, in_use)
    with terminal.working():
        start, end = _range(given, settings)
        result = run_replay(settings, start, end, with_curves=bool(given.report))
    if given.output:
        write.write(result.frame(), given.output)
    if given.report:
        replay_report.report_of(result).save(given.report)
        terminal.note(f"Wrote the report {given.report}")
    stream = sys.stderr if given.output == write.STANDARD_OUTPUT else sys.stdout
    for line in replay_report.lines_of(result):
        terminal.say(line, stream)


def accept(given: Namespace) -> None:
    if given.every is not None and given.start is None:
        raise AmissError("--every needs the first window, as --from TIME and --to TIME")
    every = 0.0 if given.every is None else seconds_in(given.every)
    if given.every is not None and not every:
        raise AmissError("--every must be a duration above 0, such as 1d")
    _answer(given, Request("accept", every=every))


def confirm(given: Namespace) -> None:
    if given.incident is not None and given.metric:
        raise AmissError("--metric goes with a missed fault's --from; an incident is confirmed in its own cause")
    _answer(given, Request("confirm"))


def _answer(given: Namespace, request: Request) -> None:
    """Send a request for the incident, or the range, that the arguments name."""
    settings = _settings_of(given)
    names_exactly_one = (given.incident is None) != (given.start is None)
    if not names_exactly_one or (given.incident and given.group):
        raise AmissError("give --incident N; or else --from TIME, with --group if the monitor has groups")
    request.incident = given.incident
    request.metrics = tuple(given.metric or ())
    if given.incident is None:
        is_for_all_groups = settings.by and not given.group
        request.group = None if is_for_all_groups else tuple(given.group or ())
        request.start, request.end = _range(given, settings)
    terminal.say(running.answer(settings, request, terminal.say))


def dismiss(given: Namespace) -> None:
    terminal.say(running.answer(_settings_of(given), Request("dismiss", given.incident), terminal.say))


def undo(given: Namespace) -> None:
    if given.number is None and (given.config or "").isdecimal() and not Path(given.config).exists():
        # In `amiss undo 3`, for a monitor that has no file, the number was taken for a CONFIG.
        given.number = int(given.config)
        given.config = None
    terminal.say(running.answer(_settings_of(given), Request("undo", number=given.number), terminal.say))


def status(given: Namespace) -> int:
    is_running, lines = monitor_status.read(_settings_of(given).folder)
    for line in lines:
        terminal.say(line)
    return 0 if is_running else 1


def history(given: Namespace) -> Table:
    """The rows that a monitor's source has for --from and --to, for the commands that otherwise read files.

    The monitor's settings are put into `given`, wherever the user's options leave a gap.
    """
    if given.data[1:]:
        raise AmissError(ONE_CONFIG)
    path = given.data[0]
    try:
        settings = config_file.load(path)
    except AmissError as error:
        if path.endswith(".toml"):
            raise
        raise AmissError(ONE_CONFIG) from error
    if not settings.has_history:
        raise AmissError(f"--from needs a source with history, and {path} has no [prometheus] or [sql]")

    source = running.source_of(settings)
    start, end = _range(given, settings)
    for query, problem in source.survey(start, min(end, time.time())).items():
        terminal.note(f"The query {query} {problem}")
    frame = source.fetch(start, min(end, source.settled(time.time())))
    if not len(frame):
        raise AmissError(f"the source of {path} has no rows from {given.start} to {given.end}; check its queries")

    given.monitor_params = CheckParams(
        rate=settings.rate,
        budget=settings.budget,
        paging=FilePaging(settings, source),
        calls=call_graph.read(settings.calls),
    )
    _fill_in_columns(given, settings)
    if given.command in ("fit", "update"):
        frame = _without_outages(frame, settings.by)
    return Table(frame.reset_index(drop=True), path, is_exact=True)


def _fill_in_columns(given: Namespace, settings: config.Config) -> None:
    """Let the file say what the columns mean, as far as the command has such options and they were not given."""
    if not hasattr(given, "by"):
        return
    given.by = given.by or settings.by
    given.ignore = given.ignore or settings.ignore
    if hasattr(given, "context"):
        given.context = given.context or settings.context
        given.calendar = given.calendar or settings.calendar
    if given.timezone == "UTC":
        given.timezone = settings.timezone


def _without_outages(frame: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Leave out each group's rare gaps, as the monitor does when it learns, so that the next ones alarm."""
    groups = frame.groupby(by, dropna=False).indices if by else {(): np.arange(len(frame))}
    values = frame.select_dtypes("number").to_numpy(float)
    kept = [without_outages(values, rows) for rows in groups.values()]
    return frame.iloc[np.sort(np.concatenate(kept))]


def _file_of(given: Namespace) -> str | None:
    """The path of the monitor's TOML file, if it has one."""
    if sum(option is not None for option in (given.prometheus, given.config, given.log)) > 1:
        raise AmissError("give only one of a CONFIG, --prometheus and --log")
    if given.prometheus is not None:
        return str(running.file_for(given.prometheus))
    path: str | None = given.config
    return path


def _load(given: Namespace) -> config.Config:
    path = _file_of(given)
    return config_file.load(path) if given.log is None else config_file.of_log(given.log)


def _settings_of(given: Namespace) -> config.Config:
    """The settings of a monitor that the arguments name, and that is not being started."""
    if given.prometheus is not None and not running.file_for(given.prometheus).exists():
        raise AmissError("no monitor has run on that Prometheus; give the address as amiss watch had it, or a CONFIG")
    return _load(given)


def _range(given: Namespace, settings: config.Config) -> tuple[float, float]:
    """--from and --to, in seconds since 1970."""
    start = config.moment_in(given.start, settings.timezone, time.time())
    end = config.moment_in(given.end, settings.timezone, time.time())
    is_recurring = bool(getattr(given, "every", None))
    if is_recurring and 0 <= start - end < DAY:  # it crosses midnight, as from 23:00 to 01:00
        start -= DAY
    if start >= end:
        raise AmissError(f"--from {given.start} is not before --to {given.end}")
    return start, end
