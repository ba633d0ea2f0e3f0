"""The commands and their options."""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

import amiss
from amiss.errors import AmissError

ABOUT = "Learn what normal looks like, then say what is amiss and why, at a false-alarm rate you choose."
START = "Start with `amiss demo`. Exit status: 0 done, 1 amiss (with --fail-if-amiss), 2 a wrong input or call."
DEMOS = "metrics", "business", "rows", "log", "text", "vectors", "signal", "graphs"
FILES = {
    "NORMAL": "data from a healthy period: files, a folder, a glob, or - for standard input",
    "MODEL": "a file that amiss fit wrote",
    "DATA": "files, a folder, a glob, or - for standard input",
}


class Parser(argparse.ArgumentParser):
    """Raises `AmissError` for a wrong call, so that it is reported like any other mistake."""

    def error(self, message: str) -> NoReturn:
        raise AmissError(f"{message}; see {self.prog} --help")


if TYPE_CHECKING:
    Commands = argparse._SubParsersAction[Parser]


def parser() -> Parser:
    """Build the parser. The commands are listed in the order in which they are added."""
    top = Parser(prog="amiss", description=ABOUT, epilog=START)
    top.add_argument("--version", action="version", version=f"amiss {amiss.__version__}")
    commands = top.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for add_command in (
        *(_demo, _fit, _check, _scan, _drift, _update, _evaluate, _causes, _changes),
        *(_watch, _replay, _accept, _dismiss, _confirm, _undo, _status, _info),
    ):
        add_command(commands)
    return top


def _command(commands: "Commands", name: str, about: str, *files: str, module: str = "commands") -> Parser:
    """Add a command that takes these `FILES`. The function of its name in `amiss.cli.<module>` carries it out."""
    description = about[0].upper() + about[1:] + "."
    command = commands.add_parser(name, help=about, description=description, allow_abbrev=False)
    command.set_defaults(module=module, command=name)
    for file in files:
        if file == "MODEL":
            command.add_argument("model", metavar=file, help=FILES[file])
        else:
            command.add_argument("data", metavar=file, help=FILES[file], nargs="+")
            _form_options(command)
            group = command.add_argument_group("to read from a monitor's source, give its TOML file as the data")
            _range_options(group.add_argument)
    return command


def _demo(commands: "Commands") -> None:
    demo = _command(commands, "demo", "fit and check generated sample data", module="demo")
    demo.add_argument("kind", nargs="?", default="metrics", choices=DEMOS)
    demo.add_argument("--folder", help="where to put the files (default: a new temporary folder)")


def _fit(commands: "Commands") -> None:
    fit = _command(commands, "fit", "learn what normal looks like", "NORMAL")
    fit.add_argument("-o", "--output", metavar="MODEL", required=True, help="the model file to write")
    _fit_options(fit)
    _dask_option(fit)


def _check(commands: "Commands") -> None:
    check = _command(commands, "check", "say what is amiss, and why", "MODEL", "DATA")
    _check_options(check)
    check.add_argument("--state", metavar="FILE", help="carry streams on from the last check with this file")
    _dask_option(check)
    _fail_option(check)
    _calls_option(check)


def _scan(commands: "Commands") -> None:
    scan = _command(commands, "scan", "say what is amiss in one file, with no separate normal data", "DATA")
    _check_options(scan)
    scan.add_argument("--baseline", metavar="ROWS|DURATION", help="trust the start as normal, such as 500 or 2h")
    _fit_options(scan)
    _fail_option(scan)
    _calls_option(scan)


def _drift(commands: "Commands") -> None:
    drift = _command(commands, "drift", "say which columns of a batch have moved as a whole", "MODEL", "DATA")
    _output_options(drift)
    _fail_option(drift)


def _update(commands: "Commands") -> None:
    add = _command(commands, "update", "accept more data as normal", "MODEL", "DATA").add_argument
    add("-o", "--output", metavar="MODEL", help="write here; without it the old model is kept as MODEL.previous")
    add("--label", metavar="COLUMN", help="marks abnormal rows, if it is not the column of fit")


def _evaluate(commands: "Commands") -> None:
    evaluate = _command(commands, "evaluate", "score a model on labelled data", "MODEL", "DATA")
    evaluate.add_argument("--label", metavar="COLUMN", help="the column that marks abnormal rows")
    _check_options(evaluate)


def _causes(commands: "Commands") -> None:
    causes = _command(commands, "causes", "rank the groups as suspects for an outage", "MODEL", "DATA")
    causes.add_argument("--start", dest="onset", metavar="TIME", help="when the trouble began (default: found)")
    _output_options(causes)
    _calls_option(causes)


def _changes(commands: "Commands") -> None:
    changes = _command(commands, "changes", "say when a series' behaviour changed", "DATA")
    changes.add_argument("--method", default="auto", help="auto (the default), sst or cusum")
    changes.add_argument("--lenient", action="store_true", help="also give doubtful changes")
    changes.add_argument("--window", type=int, help="for sst and cusum (default: chosen from the data)")
    _output_options(changes)
    _column_options(changes.add_argument)


def _watch(commands: "Commands") -> None:
    about = "monitor this machine, Prometheus, a database, a log or standard input"
    watch = _command(commands, "watch", about, module="watching")
    add = watch.add_argument
    add("--once", action="store_true", help="catch up and stop, as for cron")
    add("--learn", metavar="DURATION", help="how long a new group learns before it is judged")
    add("--web", metavar="[HOST:]PORT", help="serve a live page, by default on 127.0.0.1")
    add("--write", metavar="FILE", help="with --prometheus: write what it finds as a file to edit, and stop")
    _access_options(watch)
    _monitor_options(watch)


def _replay(commands: "Commands") -> None:
    about = "list the pages that a monitor would have sent, and send none"
    replay = _command(commands, "replay", about, module="watching")
    _range_options(replay.add_argument, required=True)
    replay.add_argument("--budget", help="in place of the file's")
    replay.add_argument("-o", "--output", metavar="FILE", help="write a row for each page: .csv, .jsonl or .parquet")
    replay.add_argument("--report", metavar="FILE.html", help="write a page with charts, which opens offline")
    _monitor_options(replay)


def _accept(commands: "Commands") -> None:
    about = "tell a monitor that something was normal, or that a deploy is coming"
    accept = _command(commands, "accept", about, module="watching")
    add = accept.add_argument
    add("--incident", metavar="N", help="its rows were normal; or the group or metric it misses is gone")
    add("--every", metavar="DURATION", help="make the range a window that recurs, such as 1d or 1w")
    _scope_options(accept)
    _monitor_options(accept)


def _dismiss(commands: "Commands") -> None:
    dismiss = _command(commands, "dismiss", "tell a monitor that an incident was not worth a page", module="watching")
    dismiss.add_argument("--incident", metavar="N", required=True, help="its like in that metric then stays quiet")
    _monitor_options(dismiss)


def _confirm(commands: "Commands") -> None:
    about = "tell a monitor of a real fault, which it may have missed"
    confirm = _command(commands, "confirm", about, module="watching")
    confirm.add_argument("--incident", metavar="N", help="it is never learnt, and its like pages")
    _scope_options(confirm)
    _monitor_options(confirm)


def _undo(commands: "Commands") -> None:
    about = "take back an accept, a dismissal, a confirmation or a window"
    undo = _command(commands, "undo", about, module="watching")
    _monitor_options(undo)
    undo.add_argument("number", metavar="NUMBER", nargs="?", type=int, help="as status lists it (default: the last)")


def _status(commands: "Commands") -> None:
    status = _command(commands, "status", "show what a monitor knows; exit 1 if it is not running", module="watching")
    _monitor_options(status)


def _info(commands: "Commands") -> None:
    _command(commands, "info", "show what a model learnt, and from what", "MODEL")


def _dask_option(command: Parser) -> None:
    command.add_argument("--dask", metavar="local|ADDRESS", help="work on a Dask cluster; check's -o is then a folder")


def _fail_option(command: Parser) -> None:
    command.add_argument("--fail-if-amiss", action="store_true", help="exit 1 if the input as a whole is amiss")


def _calls_option(command: Parser) -> None:
    command.add_argument("--calls", metavar="FILE", help="who calls whom, in the columns caller and callee")


def _monitor_options(command: Parser) -> None:
    """Add the ways to say which monitor is meant."""
    add = command.add_argument
    add("config", metavar="CONFIG", nargs="?", help="a TOML file (default: watch this machine)")
    add("--prometheus", metavar="URL", help="in place of a file: find its jobs and their metrics")
    add("--log", metavar="FILE", help="in place of a file: follow this log, or - for standard input")


def _scope_options(command: Parser) -> None:
    """Add the ways to say which group, metrics and range of time an answer is about."""
    command.add_argument("--group", action="append", metavar="VALUE", help="once for each `by` column")
    command.add_argument("--metric", action="append", metavar="NAME", help="this one alone; may be repeated")
    _range_options(command.add_argument)


def _form_options(command: Parser) -> None:
    group = command.add_argument_group("how the file is written (only needed when a message asks)")
    add = group.add_argument
    add_order = group.add_mutually_exclusive_group().add_argument
    add("--encoding", help="such as utf-8 or cp1252")
    add(
        "--delimiter",
        type=lambda text: "\t" if text in ("tab", "\\t") else text,
        help="between cells: a character, or tab",
    )
    add("--header", action=argparse.BooleanOptionalAction, help="the first row names the columns")
    add("--decimal", metavar="MARK", help=". or ,")
    add_order("--day-first", action="store_const", const=True, help="01/02/2026 is in February")
    add_order("--month-first", dest="day_first", action="store_const", const=False, help="01/02/2026 is in January")
    add_order("--year-first", action="store_const", const=True, help="26/03/04 is in 2026")
    add("--sheet", help="of a workbook")


def _access_options(command: Parser) -> None:
    add = command.add_argument_group("credentials for --prometheus, which go into the file that it writes").add_argument
    add("--bearer-token-env", metavar="VARIABLE", help="the environment variable that holds a token")
    add("--user", help="for basic authentication")
    add("--password-env", metavar="VARIABLE", help="the environment variable that holds that user's password")
    add("--ca-file", metavar="FILE", help="the PEM certificates to trust")


def _range_options(add: Callable[..., object], required: bool = False) -> None:
    add(
        "--from",
        dest="start",
        metavar="TIME",
        required=required,
        help="such as 2026-03-02T14:00Z, or 7d for so long ago",
    )
    add("--to", dest="end", metavar="TIME", default="now", help="(default: now)")


def _column_options(add: Callable[..., object]) -> None:
    add(
        "--by",
        **_column_list(),
        help="treat each group, such as a service, on its own (default: what tells series apart)",
    )
    add("--time", metavar="COLUMN", help="the time column")
    add("--timezone", metavar="ZONE", default="UTC", help="of the time of day, and of times without an offset")
    add("--columns", **_column_list(), help="use these alone, separated by commas")
    add("--ignore", **_column_list(), help="leave these out")


def _fit_options(command: Parser) -> None:
    add = command.add_argument_group("what the data means (by default, its content decides)").add_argument
    add("--kind", help="table (of independent rows), metrics, log, text, vectors, signal or graphs")
    add("--method", help="a method of that kind, in place of the default")
    _column_options(add)
    add(
        "--ordered",
        action=argparse.BooleanOptionalAction,
        help="rows are a stream (default: if their times make a series)",
    )
    add("--categories", **_column_list(), help="their numbers are codes, not amounts")
    add("--label", metavar="COLUMN", help="marks abnormal rows, whose like is then found better")
    add("--context", **_column_list(), help="they explain the others, and never alarm: a promotion, a temperature")
    add("--calendar", metavar="PLACE|FILE", help="the holidays: of a country such as US or DE-BY, or in a file")
    add("--embed", metavar="NAME|FOLDER", help="for text, also judge meaning with this ONNX sentence model")
    _method_options(command)


def _method_options(command: Parser) -> None:
    command.add_argument(
        "--option", dest="options", metavar="NAME=VALUE", action="append", type=_option, default=[],
        help="one of the method's own options",
    )  # fmt: skip


def _check_options(command: Parser) -> None:
    add = command.add_argument
    add("--rate", type=_rate, help="the share of normal items that may alarm (default: 0.01)")
    add("--budget", help="the false incidents a healthy group may give (default: 1/month)")
    add("--frozen", action="store_true", help="judge a stream by the fitted baseline alone")
    _output_options(command)


def _output_options(command: Parser) -> None:
    add = command.add_argument
    add("-o", "--output", metavar="FILE", help="write every row: .csv, .jsonl, .parquet, or - for CSV on stdout")
    add("--report", metavar="FILE.html", help="write a page with charts, which opens offline")


def _column_list() -> dict[str, Any]:
    """The settings of an option that takes names of columns, separated by commas or given again."""
    return {"metavar": "COLUMNS", "action": "extend", "type": _names}


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _rate(text: str) -> float:
    """Parse a share that is written like 0.01 or 1%."""
    try:
        rate = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        rate = 0
    if not 0 < rate < 1:
        raise argparse.ArgumentTypeError(f"must lie between 0 and 1, not {text}; 0.01 means 1% false alarms")
    return rate


def _option(text: str) -> tuple[str, Any]:
    """Parse NAME=VALUE. The value is read as JSON if it can be, and else kept as text."""
    from amiss.core import json_text  # so that --help does not load msgspec

    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"write it as NAME=VALUE, not {text}")
    try:
        return name.replace("-", "_"), json_text.decode(value)
    except ValueError:
        return name.replace("-", "_"), value
