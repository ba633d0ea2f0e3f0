"""SIGHUP at any moment of a monitor's life at most has it read its file again."""

import configparser
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import servers

pytestmark = pytest.mark.usefixtures("fatal_hangups")

ROOT = Path(__file__).parents[2]
SETTINGS = "state = 'state'\n[stdin]\n"
MODULE, FUNCTION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]["amiss"].split(":")
AS_MODULE = "import runpy; runpy.run_module('amiss', run_name='__main__')"
AS_SCRIPT = f"import sys; from {MODULE} import {FUNCTION}; sys.exit({FUNCTION}())"

# It hangs up at each module of amiss that is imported after the entry, at each file opened after that, and at the end.
AT_EVERY_STEP = """
import atexit, os, signal, sys

def hang_up():
    os.kill(os.getpid(), signal.SIGHUP)

def on_event(event, arguments):
    if event == "import" and arguments[0].startswith("amiss.") and arguments[0] != "amiss.__main__":
        hang_up()
    if event == "open" and "amiss.cli" in sys.modules:
        hang_up()

class Last:
    def __del__(self, kill=os.kill, process=os.getpid(), number=signal.SIGHUP):
        kill(process, number)  # by now Python has taken down its handlers

last = Last()
atexit.register(hang_up)
sys.addaudithook(on_event)
"""

# It hangs up once, just after the file is first read.
AFTER_READING = """
import signal
from amiss.monitor import config_file

def load_and_hang_up(path, load=config_file.load):
    config_file.load = load
    config = load(path)
    signal.raise_signal(signal.SIGHUP)
    return config

config_file.load = load_and_hang_up
"""


@pytest.mark.parametrize("entry", [AS_MODULE, AS_SCRIPT], ids=["module", "script"])
def test_no_hangup_from_the_first_import_to_the_exit_kills_it(tmp_path, entry):
    (tmp_path / "watch.toml").write_text(SETTINGS)
    call = [sys.executable, "-c", AT_EVERY_STEP + entry, "watch", "watch.toml"]
    row = '{"timestamp": "2026-03-09T10:00:00", "load": 1}\n'
    done = subprocess.run(call, cwd=tmp_path, input=row, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
    assert (tmp_path / "state" / "monitor.state").exists()


def test_a_hangup_just_after_the_file_is_read_is_not_lost(tmp_path):
    (tmp_path / "watch.toml").write_text(SETTINGS)
    call = [sys.executable, "-c", AFTER_READING + AS_MODULE, "watch", "watch.toml"]
    with servers.Process(call, tmp_path / "log", cwd=tmp_path, stdin=subprocess.PIPE) as monitor, monitor.running.stdin:
        servers.until(lambda: "Reloaded the file" in monitor.log.read_text())
        assert monitor.stop() == 0


def test_a_hangup_still_ends_another_command(tmp_path):
    call = [sys.executable, "-c", AT_EVERY_STEP + AS_MODULE, "demo"]
    assert subprocess.run(call, cwd=tmp_path, check=False).returncode == -signal.SIGHUP


def test_systemd_restarts_it_whatever_ended_it():
    unit = configparser.ConfigParser(interpolation=None, strict=False)
    unit.read(ROOT / "deploy" / "amiss.service")
    assert unit["Service"]["Restart"] == "always"
