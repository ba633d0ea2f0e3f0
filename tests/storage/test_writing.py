"""Nothing that amiss writes costs data, an update, or a terminal."""

import csv
import os
import pty
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import servers

import amiss
from amiss import samples
from amiss.cli import main
from amiss.core.storage import atomic
from amiss.io import write

COMMAND = [sys.executable, "-m", "amiss"]


@pytest.fixture
def folder(shop, tmp_path, monkeypatch):
    """The current folder, with the model m, and data/a.csv and data/b.csv."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(shop / "shop.amiss", "m")
    Path("data").mkdir()
    today = pd.read_csv(shop / "today.csv").drop(columns="label")
    today[:432].to_csv("data/a.csv", index=False)
    today[432:].to_csv("data/b.csv", index=False)
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "call",
    [
        "check m data -o data/a.csv",
        "scan data/*.csv -o data/a.csv",
        "check m -o data/a.csv data/b.csv",
        "check m data/b.csv --report data/a.csv",
        "check m data/b.csv --report m",
        "check m data/b.csv --state data/a.csv",
        "check m data/b.csv -o r.csv --report r.csv",
        "evaluate m data/b.csv -o data/a.csv",
        "changes data/b.csv -o data/a.csv",
        "fit data/b.csv -o data/a.csv",
        "fit data/b.csv -o notes.amiss",
        "update m data/b.csv -o data/a.csv",
        "update m data/b.csv",
        "scan result.csv -o linked.csv",
        "check m data/b.csv -o annotated.csv",
        "check m data/b.csv -o labelled.csv",
    ],
)
def test_the_command_replaces_no_input_and_no_other_data(folder, capsys, call):
    result = amiss.load("m").check("data/a.csv")
    result.to_csv("result.csv", index=False)
    result.assign(owner="me", ticket=7).to_csv("annotated.csv", index=False)
    result.assign(verdict="real").to_csv("labelled.csv", index=False)
    os.link("result.csv", "linked.csv")
    for name in ("notes.amiss", "m.previous"):
        Path(name).write_text("my notes")
    before = contents(folder)
    assert main(call.split()) == 2
    assert "choose another name" in capsys.readouterr().err
    assert contents(folder) == before


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.check_into("data/a.csv", "data/a.csv"),
        lambda model: model.check_into(pd.read_csv("data/a.csv"), "data/a.csv"),
        lambda model: amiss.report(model, "data/a.csv", "data/a.csv"),
        lambda model: amiss.report(model, "data/b.csv").save("data/a.csv"),
        lambda model: model.save("data/a.csv"),
    ],
)
def test_python_has_the_same_guard(folder, call):
    before = contents(folder)
    with pytest.raises(amiss.AmissError, match="choose another name"):
        call(amiss.load("m"))
    assert contents(folder) == before


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_each_output_replaces_an_earlier_one_or_an_empty_file(folder, ending):
    Path("log").write_text("\n".join(samples.text()[1]["text"]))
    Path(output := f"r.{ending}").touch()
    for call in ("check m data", "scan log", "changes data/b.csv", "check m data/a.csv"):
        assert main([*call.split(), "-o", output, "--report", "page"]) == 0
    Path("m").write_bytes(Path("m").read_bytes()[:300])
    assert main(["fit", "data", "-o", "m"]) == 0


def new_service(name, rows=20_000):
    frame = samples.metrics()[0].query("service == 'cart'").sample(rows, replace=True, random_state=0)
    return frame.assign(service=name, timestamp=pd.date_range("2026-04-01", periods=rows, freq="5min"))


def test_updates_at_once_take_turns(folder):
    for name in "xyz":
        new_service(name).to_csv(f"{name}.csv", index=False)
    running = [subprocess.Popen([*COMMAND, "update", "m", f"{name}.csv"], stdout=subprocess.DEVNULL) for name in "xyz"]
    assert [each.wait() for each in running] == [0, 0, 0]
    assert "groups: 6" in repr(amiss.load("m"))
    assert "groups: 5" in repr(amiss.load("m.previous"))
    assert not list(folder.glob("*.lock"))


def test_saving_an_update_does_not_undo_another(folder):
    first, second, untouched = (amiss.load("m") for _ in range(3))
    for name in "xy":
        first.update(new_service(name, 50))
        first.save("m")
    second.update(new_service("z", 50))
    with pytest.raises(amiss.AmissError, match="has changed since"):
        second.save("m")
    assert "groups: 5" in repr(amiss.load("m"))
    untouched.save("m")  # going back is no accident
    assert "groups: 3" in repr(amiss.load("m"))


def test_an_update_that_does_not_fit_on_the_disk_changes_neither_file(folder):
    assert main(["update", "m", "data/a.csv"]) == 0
    new_service("x").to_csv("x.csv", index=False)
    before, size = contents(folder), Path("m").stat().st_size

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    done = subprocess.run([*COMMAND, "update", "m", "x.csv"], preexec_fn=limit, capture_output=True, check=False)
    assert (done.returncode, b"cannot write m" in done.stderr) == (2, True)
    assert contents(folder) == before


def test_a_running_monitors_model_is_not_updated_behind_its_back(folder, capsys):
    shutil.copy("m", "model.amiss")
    Path("monitor.state").touch()
    with atomic.locked("monitor.state", "this test"):
        assert main(["update", "model.amiss", "data"]) == 2
    assert "amiss accept" in capsys.readouterr().err


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
@pytest.mark.parametrize(
    "call",
    [
        [*COMMAND, "check", "m", "-", "-o", "r.csv"],
        [sys.executable, "-c", "import amiss; amiss.load('m').check_into('-', 'r.csv')"],
    ],
    ids=["command", "python"],
)
@pytest.mark.usefixtures("fatal_hangups")
@pytest.mark.skipif(sys.platform != "linux", reason="it watches /proc/locks")
def test_a_signal_leaves_no_draft_for_good(folder, call, number):
    with subprocess.Popen(call, stdin=subprocess.PIPE) as process:
        servers.until(lambda: list(folder.glob(".*.part")))
        [draft] = folder.glob(".*.part")
        os.utime(draft, (0, 0))
        servers.until(lambda: process.poll() is None and str(draft.stat().st_ino) in Path("/proc/locks").read_text())
        assert main(["check", "m", "data", "-o", "r.csv"]) == 0
        assert draft.exists()  # its writer is alive
        process.send_signal(number)
        assert process.wait() == -number
    assert draft.exists() == (number == signal.SIGKILL)
    assert main(["check", "m", "data", "-o", "r.csv"]) == 0
    assert not draft.exists()


@pytest.mark.parametrize(("error", "status", "said"), [(MemoryError, 2, "out of memory"), (KeyError, 3, "Traceback")])
def test_a_failure_never_exits_as_amiss_does(folder, monkeypatch, capsys, error, status, said):
    def fail(*_):
        raise error

    monkeypatch.setattr("amiss.schema.infer.infer", fail)
    assert main(["scan", "data", "--fail-if-amiss"]) == status
    assert said in capsys.readouterr().err


TEXTS = ["download at 10%\r=2+2", "=1+1", "two\nlines", "\x1b[2J\x1b]0;title\x07 cleared"]


@pytest.fixture
def messages(folder):
    amiss.fit([f"request {row} served from cache ok" for row in range(100)]).save("m")
    pd.DataFrame({"message": TEXTS}).to_json("t.jsonl", orient="records", lines=True)


def test_each_text_stays_in_its_cell(messages):
    assert main(["check", "m", "t.jsonl", "-o", "r.csv"]) == main(["check", "m", "t.jsonl", "-o", "r.csv"]) == 0
    with Path("r.csv").open(newline="") as file:
        assert [row["text"] for row in csv.DictReader(file)] == [TEXTS[0], "'=1+1", *TEXTS[2:]]
    assert pd.read_csv("r.csv")["alarm"].dtype == bool


def test_a_terminal_gets_no_control_code_and_a_pipe_gets_the_text(messages):
    call, (screen, terminal) = [*COMMAND, "check", "m", "t.jsonl", "-o", "-"], pty.openpty()
    subprocess.run(call, stdout=terminal, stderr=subprocess.DEVNULL, check=True)
    shown = os.read(screen, 10_000)
    for each in (screen, terminal):
        os.close(each)
    assert rb"\x1b[2J\x1b]0;title\x07 cleared" in shown
    assert b"\x1b" not in shown
    assert TEXTS[3].encode() in subprocess.run(call, capture_output=True, check=True).stdout


def test_a_column_of_notes_is_kept_whatever_columns_the_new_result_has(folder):
    result = amiss.load("m").check("data/a.csv")
    result.drop(columns="incident_reason").assign(verdict="real").to_csv("r.csv", index=False)
    with pytest.raises(amiss.AmissError, match="has a column 'verdict'"):
        write.write(result, "r.csv")
    result.insert(1, "order_id", 7)
    with pytest.raises(amiss.AmissError, match="has a column 'verdict'"):
        write.write(result, "r.csv")
    assert set(pd.read_csv("r.csv")["verdict"]) == {"real"}


def test_a_result_keeps_the_permissions_of_the_one_that_it_replaces(folder):
    model, before = amiss.load("m"), os.umask(0o022)
    try:
        model.check_into("data/a.csv", "r.csv")
        Path("r.csv").chmod(0o660)
        model.check_into("data/b.csv", "r.csv")
    finally:
        os.umask(before)
    assert Path("r.csv").stat().st_mode & 0o777 == 0o660
