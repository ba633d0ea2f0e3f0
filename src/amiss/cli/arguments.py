"""The commands and their options."""

import argparse
from collections.abc import Callable
from typing import Any, NoReturn

import amiss
from amiss.errors import AmissError

ABOUT = "Learn what normal looks like, then say what is amiss and why, at a false-alarm rate you choose."
START = "Start with `amiss demo`. Exit status: 0 done, 1 amiss (with --fail-if-amiss), 2 a wrong input or call."
DEMOS = "metrics", "business", "rows", "log", "text", "vectors", "signal", "graphs"


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise AmissError(f"{message}; see {self.prog} --help")


def parser() -> Parser:
    top = Parser(prog="amiss", description=ABOUT, epilog=START)
    top.add_argument("--version", action="version", version=f"amiss {amiss.__version__}")
    commands = top.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, about: str, *files: str, module: str = "commands") -> Parser:
        sub = commands.add_parser(name, help=about, description=about[0].upper() + about[1:] + ".", allow_abbrev=False)
        sub.set_defaults(module=module, command=name)
        for file in files:
            many: dict[str, Any] = {} if file == "MODEL" else {"nargs": "+"}
            sub.add_argument("model" if file == "MODEL" else "data", metavar=file, help=FILES[file], **many)
        if set(files) - {"MODEL"}:
            _form_options(sub)
            _range_options(
                sub.add_argument_group("to read from a monitor's source, give its TOML file as the data").add_argument
            )
        return sub

    demo = command("demo", "fit and check generated sample data", module="demo")
    demo.add_argument("kind", nargs="?", default="metrics", choices=DEMOS)
    demo.add_argument("--folder", help="where to put the files (default: a new temporary folder)")

    fit = command("fit", "learn what normal looks like", "NORMAL")
    fit.add_argument("-o", "--output", metavar="MODEL", required=True, help="the model file to write")
    _fit_options(fit)

    check = command("check", "say what is amiss, and why", "MODEL", "DATA")
    _check_options(check)
    check.add_argument("--state", metavar="FILE", help="carry streams on from the last check with this file")

    scan = command("scan", "say what is amiss in one file, with no separate normal data", "DATA")
    _check_options(scan)
    scan.add_argument("--baseline", metavar="ROWS|DURATION", help="trust the start as normal, such as 500 or 2h")
    _fit_options(scan)

    drift = command("drift", "say which columns of a batch have moved as a whole", "MODEL", "DATA")
    _output_options(drift)

    for shared in (fit, check):
        shared.add_argument(
            "--dask", metavar="local|ADDRESS", help="work on a Dask cluster; check's -o is then a folder"
        )
    for judging in (check, scan, drift):
        judging.add_argument("--fail-if-amiss", action="store_true", help="exit 1 if the input as a whole is amiss")

    update = command("update", "accept more data as normal", "MODEL", "DATA")
    update.add_argument(
        "-o", "--output", metavar="MODEL", help="write here; without it the old model is kept as MODEL.previous"
    )

    update.add_argument("--label", metavar="COLUMN", help="marks abnormal rows, if it is not the column of fit")

    evaluate = command("evaluate", "score a model on labelled data", "MODEL", "DATA")
    evaluate.add_argument("--label", metavar="COLUMN", help="the column that marks abnormal rows")
    _check_options(evaluate)

    causes = command("causes", "rank the groups as suspects for an outage", "MODEL", "DATA")
    causes.add_argument("--start", dest="onset", metavar="TIME", help="when the trouble began (default: found)")
    _output_options(causes)
    for ranking in (check, scan, causes):
        ranking.add_argument("--calls", metavar="FILE", help="who calls whom, in the columns caller and callee")

    changes = command("changes", "say when a series' behaviour changed", "DATA")
    changes.add_argument("--method", default="auto", help="auto (the default), sst or cusum")
    changes.add_argument("--lenient", action="store_true", help="also give doubtful changes")
    changes.add_argument("--window", type=int, help="for sst and cusum (default: chosen from the data)")
    _output_options(changes)
    _column_options(changes.add_argument)

    watch = command("watch", "monitor this machine, Prometheus, a database, a log or standard input", module="watching")
    watch.add_argument("--once", action="store_true", help="catch up and stop, as for cron")
    watch.add_argument("--learn", metavar="DURATION", help="how long a new group learns before it is judged")
    watch.add_argument("--web", metavar="[HOST:]PORT", help="serve a live page, by default on 127.0.0.1")
    watch.add_argument(
        "--write", metavar="FILE", help="with --prometheus: write what it finds as a file to edit, and stop"
    )
    _access_options(watch)

    replay = command("replay", "list the pages that a monitor would have sent, and send none", module="watching")
    _range_options(replay.add_argument, required=True)
    replay.add_argument("--budget", help="in place of the file's")
    replay.add_argument("-o", "--output", metavar="FILE", help="write a row for each page: .csv, .jsonl or .parquet")
    replay.add_argument("--report", metavar="FILE.html", help="write a page with charts, which opens offline")

    accept = command(
        "accept", "tell a monitor that something was normal, or that a deploy is coming", module="watching"
    )
    accept.add_argument(
        "--incident", metavar="N", help="its rows were normal; or the group or metric it misses is gone"
    )
    accept.add_argument("--every", metavar="DURATION", help="make the range a window that recurs, such as 1d or 1w")
    dismiss = command("dismiss", "tell a monitor that an incident was not worth a page", module="watching")
    dismiss.add_argument("--incident", metavar="N", required=True, help="its like in that metric then stays quiet")
    confirm = command("confirm", "tell a monitor of a real fault, which it may have missed", module="watching")
    confirm.add_argument("--incident", metavar="N", help="it is never learnt, and its like pages")
    for ranged in (accept, confirm):
        ranged.add_argument("--group", action="append", metavar="VALUE", help="once for each `by` column")
        ranged.add_argument("--metric", action="append", metavar="NAME", help="this one alone; may be repeated")
        _range_options(ranged.add_argument)
    undo = command("undo", "take back an accept, a dismissal, a confirmation or a window", module="watching")
    status = command("status", "show what a monitor knows; exit 1 if it is not running", module="watching")
    for live in (watch, replay, accept, dismiss, confirm, undo, status):
        live.add_argument("config", metavar="CONFIG", nargs="?", help="a TOML file (default: watch this machine)")
        live.add_argument("--prometheus", metavar="URL", help="in place of a file: find its jobs and their metrics")
        live.add_argument("--log", metavar="FILE", help="in place of a file: follow this log, or - for standard input")
    undo.add_argument("number", metavar="NUMBER", nargs="?", type=int, help="as status lists it (default: the last)")

    command("info", "show what a model learnt, and from what", "MODEL")
    return top


FILES = {
    "NORMAL": "data from a healthy period: files, a folder, a glob, or - for standard input",
    "MODEL": "a file that amiss fit wrote",
    "DATA": "files, a folder, a glob, or - for standard input",
}


def _form_options(command: Parser) -> None:
    group = command.add_argument_group("how the file is written (only needed when a message asks)")
    add, add_order = group.add_argument, group.add_mutually_exclusive_group().add_argument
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
    add("--by", **COLUMNS, help="treat each group, such as a service, on its own (default: what tells series apart)")
    add("--time", metavar="COLUMN", help="the time column")
    add("--timezone", metavar="ZONE", default="UTC", help="of the time of day, and of times without an offset")
    add("--columns", **COLUMNS, help="use these alone, separated by commas")
    add("--ignore", **COLUMNS, help="leave these out")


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
    add("--categories", **COLUMNS, help="their numbers are codes, not amounts")
    add("--label", metavar="COLUMN", help="marks abnormal rows, whose like is then found better")
    add("--context", **COLUMNS, help="they explain the others, and never alarm: a promotion, a temperature")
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


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _rate(text: str) -> float:
    try:
        rate = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        rate = 0
    if not 0 < rate < 1:
        raise argparse.ArgumentTypeError(f"must lie between 0 and 1, not {text}; 0.01 means 1% false alarms")
    return rate


def _option(text: str) -> tuple[str, Any]:
    from amiss.core import json_text  # so that --help does not load msgspec

    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"write it as NAME=VALUE, not {text}")
    try:
        return name.replace("-", "_"), json_text.decode(value)
    except ValueError:
        return name.replace("-", "_"), value


COLUMNS: dict[str, Any] = {"metavar": "COLUMNS", "action": "extend", "type": _names}
