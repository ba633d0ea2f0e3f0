"""The command, run as a process; and its refusals, which are many, in this one."""

import io
import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest

import amiss
from amiss.cli import main


def test_help_loads_nothing_heavy():
    code = "import sys, amiss.cli; amiss.cli.parser(); print({'numpy', 'pandas', 'numba', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_demo_finds_its_three_faults(command):
    summary = command("demo", "--folder", "demo").stdout
    for line in ("checkout .* latency_ms 4", "search .* cpu_percent", r"cart .* memory_mb .*\(shifted\)"):
        assert re.search(line, summary)


def test_fit_and_info_tell_the_same_decisions(command, shop):
    fitted = command("fit", shop / "normal.csv", "--by", "service", "--ignore", "errors", "-o", "m").stdout
    assert "left out: errors (ignored)" in fitted
    assert fitted == command("info", "m").stdout + "Wrote m.\n"


def test_csv_on_standard_output_moves_the_summary_aside(command, shop):
    done = command("check", shop / "shop.amiss", shop / "today.csv", "--rate", "5%", "-o", "-")
    assert len(pd.read_csv(io.StringIO(done.stdout))) == 864
    assert "chance alone would give about 43 at a rate of 5%" in done.stderr


@pytest.mark.parametrize(
    ("name", "read"),
    [("r.csv", pd.read_csv), ("r.parquet", pd.read_parquet), ("r.jsonl", lambda path: pd.read_json(path, lines=True))],
)
def test_every_row_is_written(shop, tmp_path, name, read):
    assert main(["check", str(shop / "shop.amiss"), str(shop / "today.csv"), "-o", str(tmp_path / name)]) == 0
    expected, found = amiss.load(shop / "shop.amiss").check(shop / "today.csv"), read(tmp_path / name)
    assert list(found.columns) == list(expected.columns)
    assert list(found["p_value"]) == pytest.approx(list(expected["p_value"]), rel=1e-9, abs=0)


def test_update_keeps_the_old_model(command, shop, tmp_path):
    shutil.copy(shop / "shop.amiss", tmp_path / "m")
    assert "Left out 82 rows" in command("update", "m", shop / "today.csv").stderr
    assert (tmp_path / "m.previous").read_bytes() == (shop / "shop.amiss").read_bytes()
    assert (tmp_path / "m.previous").stat().st_mode & 0o777 == 0o600
    assert "782 rows" in repr(amiss.load(tmp_path / "m"))


def test_a_lone_wild_row_and_an_unknown_group_are_in_the_summary(shop, tmp_path, capsys):
    today = pd.read_csv(shop / "today.csv")[:90]
    today.loc[89, "errors"] = 5000
    today.loc[:2, "service"] = "billing"
    today.to_csv(tmp_path / "t.csv", index=False)
    main(["check", str(shop / "shop.amiss"), str(tmp_path / "t.csv")])
    lines = capsys.readouterr().out.splitlines()
    assert re.match("1 .* 1 row +errors 5,000", lines[-5])
    assert lines[-1] == "3 rows of billing: no baseline; run amiss update"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("check m absent.csv -o old.csv", "cannot read absent.csv: No such file"),
        ("check today.csv m", "today.csv is not an amiss model"),
        ("check m short.csv -o old.csv", "short.csv has no column 'errors'"),
        ("check m header.csv -o old.csv", "header.csv has no rows"),
        ("check m today.csv --rate 2", "between 0 and 1"),
        ("check m today.csv -o nowhere/r.csv", "there is no folder"),
        ("check m today.csv -o r.doc", "end its name with .csv"),
        ("check m today.csv -o today.csv", "would be overwritten"),
        ("check m today.csv --to 2026-03-09T12:00", "today.csv is read whole; drop it"),
        ("check m today.csv --from 2026-03-09T12:00", "--from goes with one monitor's TOML file"),
        ("fit word.csv -o m", "word.csv, line 7: 'oops' in column 'errors' is not a number"),
        ("fit today.csv -o .", "it is a folder"),
        ("fit today.csv", "required: -o"),
        ("update m word.csv", "line 7: 'oops'"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_files_whole(shop, tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    shutil.copy(shop / "shop.amiss", "m")
    today = pd.read_csv(shop / "today.csv").drop(columns="label")
    word = today.assign(errors=today["errors"].astype(object).mask(today.index == 5, "oops"))
    frames = {
        "today": today,
        "old": amiss.load("m").check(today),
        "short": today.drop(columns="errors"),
        "header": today[:0],
        "word": word,
    }
    for name, frame in frames.items():
        frame.to_csv(f"{name}.csv", index=False)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert main(arguments.split()) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert message in err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
