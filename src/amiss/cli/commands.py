"""What each command does with its arguments."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import fields
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd

from amiss.cli import summaries, terminal
from amiss.engine import baselines, checker
from amiss.engine.result import Checked
from amiss.engine.state import kept_in
from amiss.errors import AmissError
from amiss.fitting import fit as fitting
from amiss.fitting import scan as scanning
from amiss.io import write
from amiss.io.inputs import input_files
from amiss.io.options import Form, Source
from amiss.model import load, update_file
from amiss.reporting import evaluation
from amiss.reporting.summary import Summary
from amiss.schema.batch import data_of
from amiss.schema.infer import ColumnChoices
from amiss.storage import atomic


def fit(given: Namespace) -> None:
    atomic.check_destination(given.output, baselines.FORMAT.file_type, _inputs(given))
    with terminal.working():
        learn = partial(_dask().fit, client=given.dask) if given.dask else fitting.fit
        model = learn(_source(given), method=given.method, **_choices(given), **_options(given))
        model.save(given.output)
    for line in model.baselines.describe():
        terminal.say(line)
    terminal.say(f"Wrote {given.output}.")


def check(given: Namespace) -> int:
    _check_outputs(given)
    model, source = load(given.model), _source(given)
    if given.dask and (given.state or given.report):
        raise AmissError("--dask goes with neither --state nor --report; drop one")
    if given.report:  # it needs every row at once
        with kept_in(given.state, model.baselines) as state:
            with terminal.working():
                data = data_of(source, model.baselines.schema)
                checked = checker.check(model.baselines, data, given.rate, given.frozen, state)
            return _show(given, checked)

    with ExitStack() as progress:

        def tell(summary: Summary) -> None:
            progress.close()
            _say(given, summaries.of_check(summary))

        progress.enter_context(terminal.working())
        if given.dask:
            tell(summary := _dask().check(model, source, given.output, given.dask, given.rate, frozen=given.frozen))
        else:
            summary = model.check_into(
                source, given.output, given.rate, frozen=given.frozen, state=given.state, tell=tell
            )
    return int(given.fail_if_amiss and bool(summary.grounds()))


def scan(given: Namespace) -> int:
    _check_outputs(given)
    source = _source(given)  # before the choices, which a monitor's file fills in
    choices = {"method": given.method, **_choices(given), **_options(given)}
    with terminal.working():
        checked = scanning.scanned(source, given.rate, given.baseline, given.frozen, choices)
    return _show(given, checked)


def evaluate(given: Namespace) -> None:
    _check_outputs(given)
    with terminal.working():
        found = evaluation.evaluate(load(given.model).baselines, _source(given), given.label, given.rate, given.frozen)
    _write(given, found.checked.result, found.figures.describe(), lambda pages: pages.of_evaluation(found))


def changes(given: Namespace) -> None:
    from amiss.signals.changepoints import search

    _check_outputs(given)
    with terminal.working():
        found = search.found(
            _source(given), given.method, given.lenient, given.window, ColumnChoices("signal", **_choices(given))
        )
    _write(given, lambda: found.result, summaries.of_changes(found), lambda pages: pages.of_changes(found))


def update(given: Namespace) -> None:
    _refuse_a_watched_model(Path(given.output or given.model).expanduser())
    with terminal.working():
        before, after = update_file(given.model, _source(given), given.output)
    terminal.say(f"Accepted as normal: {after.history[-1]}.")
    for group in after.groups[len(before.groups) :]:
        terminal.say(f"New baseline: {'/'.join(group.name)}")
    kept = "" if given.output else f" The old model is kept as {given.model}.previous."
    terminal.say(f"Wrote {given.output or given.model}.{kept}")


def info(given: Namespace) -> None:
    for line in load(given.model).baselines.describe():
        terminal.say(line)


def _show(given: Namespace, checked: Checked) -> int:
    summary = Summary(checked.baselines.schema, checked.rate).add(checked)
    _write(given, checked.result, summaries.of_check(summary), lambda pages: pages.of_check(checked))
    return int(given.fail_if_amiss and bool(summary.grounds()))


def _write(
    given: Namespace, result: Callable[[], pd.DataFrame], summary: Iterable[str], page: Callable[[Any], Any]
) -> None:
    if given.report:
        page(import_module("amiss.reporting.html.report")).save(given.report)
        terminal.note(f"Wrote the report {given.report}")
    if given.output:
        write.write(result(), given.output)
    _say(given, summary)


def _dask() -> Any:
    return import_module("amiss.dask")


def _say(given: Namespace, summary: Iterable[str]) -> None:
    for line in summary:
        terminal.say(line, sys.stderr if given.output == write.STANDARD_OUTPUT else sys.stdout)


def _check_outputs(given: Namespace) -> None:
    """Refuse a wrong output before any work is done."""
    in_use = _inputs(given)
    if given.output:
        write.check_destination(given.output, in_use)
    if given.report:
        report = import_module("amiss.reporting.html.report").REPORT
        atomic.check_destination(given.report, report, [*in_use, *filter(None, [given.output])])


def _inputs(given: Namespace) -> list[atomic.PathLike]:
    named = (getattr(given, name, None) for name in ("model", "state"))
    return [*input_files([Path(name) for name in given.data]), *filter(None, named)]


def _refuse_a_watched_model(path: Path) -> None:
    """A running monitor would write its own model over the update."""
    if path.name == "model.amiss" and path.with_name("monitor.state").exists():
        from amiss.monitor import checkpoint

        if checkpoint.is_held(path.parent):
            raise AmissError(f"{path} belongs to a running monitor; use amiss accept, or stop the monitor first")


def _source(given: Namespace) -> Any:
    if given.start is not None:
        return import_module("amiss.cli.watching").history(given)
    if given.data[0].endswith(".toml"):
        raise AmissError(
            f"{given.data[0]} names a source; say which of its rows to read with --from, such as --from 7d"
        )
    form = Form(**{field.name: getattr(given, field.name) for field in fields(Form)})
    return Source([Path(name) for name in given.data] if given.data[1:] else given.data[0], form)


def _choices(given: Namespace) -> dict[str, Any]:
    return {field.name: getattr(given, field.name) for field in fields(ColumnChoices) if hasattr(given, field.name)}


def _options(given: Namespace) -> dict[str, Any]:
    if taken := [name for name, _ in given.options if hasattr(given, name)]:
        raise AmissError(f"{taken[0]} is not an option of a method; write --{taken[0]} instead")
    return dict(given.options)
