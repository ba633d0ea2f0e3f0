"""Run the real commands on generated data."""

import shlex
import tempfile
from argparse import Namespace
from contextlib import chdir
from pathlib import Path

from amiss import samples
from amiss.cli import run, terminal
from amiss.errors import AmissError
from amiss.io import write

SAMPLES = {"rows": "orders", "log": "text", "text": "messages"}  # in `samples`, where the name is another
OPTIONS = {
    "metrics": ("--by", "service"),
    "signal": ("--kind", "signal"),
    "business": ("--calendar", "US", "--context", "promotion"),
}


def demo(args: Namespace) -> None:
    """Write a kind's sample files into an empty folder, and run the commands that a user would."""
    folder = _empty_folder(args.folder)
    sample = getattr(samples, SAMPLES.get(args.kind, args.kind))
    suffix = "log" if args.kind == "log" else "csv"
    normal = f"normal.{suffix}"
    today = f"today.{suffix}"
    files = dict(zip((normal, today), sample(), strict=True))
    commands = [
        ["fit", normal, *OPTIONS.get(args.kind, ()), "-o", "demo.amiss"],
        ["check", "demo.amiss", today, "--report", "report.html"],
    ]
    if args.kind == "signal":
        commands.append(["changes", today])
    if args.kind == "metrics":
        files |= dict(zip(("fleet.csv", "outage.csv", "calls.csv"), samples.cascade(), strict=True))
        commands += [
            ["fit", "fleet.csv", "-o", "fleet.amiss"],
            ["check", "fleet.amiss", "outage.csv", "--calls", "calls.csv", "--report", "outage.html"],
        ]

    terminal.say(f"{sample.__doc__} The files are in {folder}.")
    with chdir(folder):
        for path, frame in files.items():
            if path.endswith(".log"):
                Path(path).write_text("".join(f"{line}\n" for line in frame["text"]), "utf-8")
            else:
                write.write(frame, path)
        for command in commands:
            terminal.say()
            terminal.say(f"$ amiss {shlex.join(command)}")
            run(command)
    terminal.say()
    terminal.say(f"Open the report: {folder / 'report.html'}")
    if "outage.csv" in files:
        terminal.say(f"And that of an outage, with its suspects: {folder / 'outage.html'}")


def _empty_folder(name: str | None) -> Path:
    """Make the named folder, which must hold nothing; or for None a temporary one."""
    if name is None:
        return Path(tempfile.mkdtemp(prefix="amiss-demo-"))
    folder = Path(name).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise AmissError(f"cannot make the folder {name}: {error.strerror}; choose another place") from error
    if any(folder.iterdir()):
        raise AmissError(f"{name} is not empty, and the demo overwrites nothing; name a new folder")
    return folder
