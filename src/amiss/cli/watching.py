"""The monitor's commands, and reading a range of time from its source."""

import sys
import time
from argparse import Namespace
from pathlib import Path

import numpy as np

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

    def load() -> config.Config:
        settings = config_file.load(path) if given.log is None else config_file.of_log(given.log)
        if given.learn is not None:
            settings.learn = config.Seconds(seconds_in(given.learn))
        for name in ACCESS_OPTIONS if access != config.Access() else ():  # in place of those that it was written with
            setattr(settings.prometheus, name, getattr(access, name))
        if given.web is not None:
            settings.web = config_file.web_at(given.web, settings.web)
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


def replay(given: Namespace) -> None:
    from amiss.monitor import replay_report  # these load what draws charts
    from amiss.monitor.replay import replay as replayed
    from amiss.reporting.html.page import REPORT

    settings = _settings_of(given)
    settings.budget = given.budget or settings.budget
    budget.per_second(settings.budget)
    in_use = [settings.jsonl.path] if settings.jsonl else []
    if given.output:
        write.check_destination(given.output, in_use)
    if given.report:
        atomic.check_destination(given.report, REPORT, [*in_use, *filter(None, [given.output])])
    with terminal.working():
        found = replayed(settings, *_range(given, settings), with_curves=bool(given.report))
    if given.output:
        write.write(found.frame(), given.output)
    if given.report:
        replay_report.report_of(found).save(given.report)
        terminal.note(f"Wrote the report {given.report}")
    for line in replay_report.lines_of(found):
        terminal.say(line, sys.stderr if given.output == write.STANDARD_OUTPUT else sys.stdout)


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
    if (given.incident is None) == (given.start is None) or (given.incident and given.group):
        raise AmissError("give --incident N; or else --from TIME, with --group if the monitor has groups")
    request.incident = given.incident
    request.metrics = tuple(given.metric or ())
    if given.incident is None:
        request.group = tuple(given.group or ()) if given.group or not settings.by else None
        request.start, request.end = _range(given, settings)
    terminal.say(running.answer(settings, request, terminal.say))


def dismiss(given: Namespace) -> None:
    terminal.say(running.answer(_settings_of(given), Request("dismiss", given.incident), terminal.say))


def undo(given: Namespace) -> None:
    if given.number is None and (given.config or "").isdecimal() and not Path(given.config).exists():
        given.number = int(given.config)  # of a monitor that has no file
        given.config = None
    terminal.say(running.answer(_settings_of(given), Request("undo", number=given.number), terminal.say))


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
        paging=FilePaging(settings, source),
        calls=call_graph.read(settings.calls),
    )
    if hasattr(given, "by"):
        given.by, given.ignore = given.by or settings.by, given.ignore or settings.ignore
        if hasattr(given, "context"):
            given.context = given.context or settings.context
            given.calendar = given.calendar or settings.calendar
        given.timezone = settings.timezone if given.timezone == "UTC" else given.timezone
    if given.command in ("fit", "update"):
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
    if start >= end and getattr(given, "every", None) and start - end < DAY:  # such as from 23:00 to 01:00
        start -= DAY
    if start >= end:
        raise AmissError(f"--from {given.start} is not before --to {given.end}")
    return start, end
