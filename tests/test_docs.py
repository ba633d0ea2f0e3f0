"""The manual is true: its examples run, its links lead somewhere, and its reference leaves nothing out."""

import argparse
import inspect
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from dataclasses import fields
from pathlib import Path

import manual
import pytest
from manual import FENCE, PAGES, ROOT, blocks

import amiss
from amiss.cli import main
from amiss.cli.arguments import parser
from amiss.monitor import config, config_file
from amiss.reporting.evaluation import Evaluation
from amiss.schema import kinds

REFERENCE = (ROOT / "docs" / "reference.md").read_text("utf-8")
TARGETS = re.findall(r"^([\w./-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
PROCESS = [sys.executable, "-m", "amiss"]

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


@pytest.fixture(scope="session")
def generated(tmp_path_factory):
    manual.write_files(folder := tmp_path_factory.mktemp("manual"))
    return folder


@pytest.fixture
def files(generated, tmp_path, monkeypatch):
    """Work in a folder of one's own, which has the files that the examples name."""
    shutil.copytree(generated, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "states"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))


def commands(language, text):
    """Each command of a block as its words, with the lines of output that are shown below it."""
    text = text.replace("\\\n", " ")
    entries = re.split(r"^\$ ", text, flags=re.MULTILINE) if language == "console" else text.splitlines()
    for line, *shown in (entry.splitlines() for entry in entries if entry):
        if words := shlex.split(line, comments=True):
            yield words, shown


def run_amiss(arguments, capsys):
    """Run a command, and return what it printed. A monitor and a cluster get a process of their own."""
    if arguments[0] == "watch" and "--once" not in arguments:
        status, said = watch_until_started(arguments)
    elif "--dask" in arguments:
        done = subprocess.run([*PROCESS, *arguments], capture_output=True, text=True, check=False)
        status, said = done.returncode, done.stderr + done.stdout
    else:
        capsys.readouterr()
        try:
            status = main(arguments)
        except SystemExit as stop:  # after --help
            status = stop.code
        said = "".join(capsys.readouterr())
    assert status in ((0, 1) if {"--fail-if-amiss", "status"} & set(arguments) else (0,)), (
        f"{shlex.join(arguments)}\n{said}"
    )
    return said


def watch_until_started(arguments):
    call = [*PROCESS, *arguments]
    with subprocess.Popen(call, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as monitor:
        try:
            said = monitor.stderr.readline() + monitor.stderr.readline()  # the second comes from its loop
        finally:
            monitor.terminate()
        said += monitor.stderr.read()
    return monitor.returncode, said


def assert_shown(shown, said):
    """Each line that a page shows was printed. An ellipsis stands for anything."""
    for line in shown:
        pattern = ".*".join(re.escape(part.strip()) for part in re.split(r"…|\.\.\.", " ".join(line.split())))
        assert re.search(pattern, re.sub(" +", " ", said)), f"the page shows\n{line}\nbut it printed\n{said}"


def assert_possible(words):
    """Setting up, testing and benchmarking cannot run inside a test, but what they name must exist."""
    program, *arguments = words
    assert Path(program).name in ("make", "pip", "python", "pytest", "pre-commit"), words
    for word in arguments:
        if program == "make" and "=" not in word:
            assert word in TARGETS, words
        elif extras := re.fullmatch(r"\.\[(.*)\]", word):
            assert set(extras[1].split(",")) <= EXTRAS.keys(), words
        elif word.endswith(".py"):
            assert (ROOT / word).is_file(), words


@every_page
def test_the_examples_run(page, files, capsys, request, monkeypatch):
    names, embedding = {"__name__": "__main__"}, []
    for language, text in blocks(page):
        assert language in ("sh", "console", "python", "toml", "diff", "text"), text
        if language == "python":
            exec(compile(text, f"an example of {page.name}", "exec"), names)
        elif language == "toml":
            Path("example.toml").write_text(text, "utf-8")
            config_file.load("example.toml")
        elif language in ("sh", "console"):
            for words, shown in commands(language, text):
                if words[0] == "cd":
                    monkeypatch.chdir(words[1])
                elif "--embed" in words:
                    embedding.append(words[1:])
                elif words[0] in ("amiss", ".venv/bin/amiss"):
                    assert_shown(shown, run_amiss(words[1:], capsys))
                else:
                    assert_possible(words)
    for arguments in embedding:  # last, since without the model the test ends here
        assert request.getfixturevalue("minilm") in arguments
        run_amiss(arguments, capsys)


@every_page
def test_what_the_prose_names_exists(page):
    prose = FENCE.sub("", page.read_text("utf-8"))
    for line in re.findall(r"(?:`|^    )((?:make|pip|pytest|\S*/python) [^`\n]*)", prose, re.MULTILINE):
        assert_possible(shlex.split(line, comments=True))
    for path in re.findall(r"\b(?:src|tests|benchmarks|examples|deploy)/[\w./-]*\w", prose):
        assert (ROOT / path).exists(), path


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text("utf-8")), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def links(page):
    """The file and the anchor of each relative link."""
    for link in re.findall(r"\]\(([^):\s]+)\)", FENCE.sub("", page.read_text("utf-8"))):
        name, _, anchor = link.partition("#")
        yield (page.parent / name).resolve() if name else page, anchor


@every_page
def test_the_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists(), target
        assert not anchor or anchor in anchors(target), f"{target}#{anchor}"


def test_every_page_is_in_the_sites_menu():
    listed = re.findall(r"[\w/-]+\.md", (ROOT / "mkdocs.yml").read_text())
    assert {ROOT / "docs" / name for name in listed} == set(PAGES[1:])


def test_the_python_reference_has_every_public_name():
    documented = re.findall(r"^::: amiss\.(.*)", (ROOT / "docs" / "python.md").read_text("utf-8"), re.MULTILINE)
    assert set(amiss.__all__) <= set(documented)


def missing(names, text=REFERENCE):
    """The names that stand in none of the text's spans of code."""
    words = set(re.findall(r"[\w-]+", " ".join(re.findall("`([^`]+)`", FENCE.sub("", text)))))
    return set(names) - words


def test_the_reference_has_every_command_and_option_and_no_other():
    top = parser()
    [subs] = [action.choices for action in top._actions if isinstance(action, argparse._SubParsersAction)]
    options = {option for each in (top, *subs.values()) for option in each._option_string_actions}
    assert not missing(options)
    assert set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", REFERENCE)) <= options
    assert set(re.findall(r"^\| `amiss (\w+)", REFERENCE, re.MULTILINE)) == subs.keys()


def test_the_reference_has_the_python_interface():
    members = [name for name in vars(amiss.Model) if not name.startswith("_")]
    packages = (amiss, amiss.metrics, amiss.directions, amiss.signals, amiss.graphs)
    assert not missing([*members, *(name for package in packages for name in package.__all__)])
    calls = [getattr(amiss, name) for name in amiss.__all__] + [getattr(amiss.Model, name) for name in members]
    for call in filter(inspect.isfunction, calls):
        assert not missing(inspect.signature(call).parameters.keys() - {"self"}), call


def test_the_reference_has_every_method_and_its_options():
    for kind, methods in ((kind, kinds.get(kind).methods) for kind in kinds.NAMES):
        for method in methods:
            [row] = re.findall(rf"^\| `{kind}` \| \[`{method}`\].*", REFERENCE, re.MULTILINE)
            options = list(inspect.signature(kinds.get(kind).detector_class(method).fit).parameters)[1:]
            assert not missing(options, row), row


def test_the_reference_has_every_column(files):
    model = amiss.load("shop.amiss")
    assert not missing(set(model.check("today.csv")) - {"timestamp", "service"})
    assert not missing([*model.explain("today.csv"), *(field.name for field in fields(Evaluation))])


def test_the_monitors_page_has_every_key():
    sections = [each for each in vars(config).values() if inspect.isclass(each) and issubclass(each, config.Section)]
    keys = [key for section in sections for key in section.__struct_encode_fields__]
    assert not missing(
        keys, "".join((ROOT / "docs" / name).read_text("utf-8") for name in ("monitor.md", "sources.md"))
    )


def test_the_architecture_has_every_layer():
    [contract] = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    modules = re.findall(r"\w+", " ".join(contract["layers"]))
    assert not missing(modules, (ROOT / "docs" / "architecture.md").read_text("utf-8"))


def test_the_example_method_works_from_the_command(files, tmp_path, capsys):
    """The contract suite holds it to all the rest."""
    with manual.example_method(tmp_path) as method:
        said = run_amiss(["fit", "normal.npy", "--method", method, "-o", "new.amiss"], capsys)
        assert f"method: {method}" in said
        assert main(["check", "new.amiss", "today.npy", "--report", "new.html", "--fail-if-amiss"]) == 1
        run_amiss(["scan", "today.npy", "--method", method], capsys)
    assert "nearest normal row" in (tmp_path / "new.html").read_text("utf-8")
