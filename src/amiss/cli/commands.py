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
from amiss.errors import AmissError
from amiss.io import files, results
from amiss.io.form import Form, Source
from amiss.model import checking, evaluation, fitting, scanning
from amiss.model.data import data_of
from amiss.model.deciding import Choices
from amiss.model.model import load
from amiss.model.sheet import Checked
from amiss.model.state import kept_in
from amiss.model.summary import Summary


def fit(given: Namespace) -> None:
    _check_model_output(given.output, given.data)
    with terminal.working():
        learn = partial(_dask().fit, client=given.dask) if given.dask else fitting.fit
        model = learn(_source(given), method=given.method, **_choices(given), **_options(given))
        model.save(given.output)
    for line in model.baselines.describe():
        terminal.say(line)
    terminal.say(f"Wrote {given.output}.")


def check(given: Namespace) -> int:
    _check_outputs(given, [given.model, *given.data, given.state])
    model, source = load(given.model), _source(given)
    if given.dask and (given.state or given.report):
        raise AmissError("--dask goes with neither --state nor --report; drop one")
    if given.report:  # it needs every row at once
        with kept_in(given.state, model.baselines) as state:
            with terminal.working():
                data = data_of(source, model.baselines.schema)
                checked = checking.check(model.baselines, data, given.rate, given.frozen, state)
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
    _check_outputs(given, given.data)
    source = _source(given)  # before the choices, which a monitor's file fills in
    choices = {"method": given.method, **_choices(given), **_options(given)}
    with terminal.working():
        checked = scanning.scanned(source, given.rate, given.baseline, given.frozen, choices)
    return _show(given, checked)


def evaluate(given: Namespace) -> None:
    _check_outputs(given, [given.model, *given.data])
    with terminal.working():
        found = evaluation.evaluate(load(given.model).baselines, _source(given), given.label, given.rate, given.frozen)
    _write(given, found.checked.result, found.figures.describe(), lambda pages: pages.of_evaluation(found))


def changes(given: Namespace) -> None:
    from amiss.model import changes

    _check_outputs(given, given.data)
    with terminal.working():
        found = changes.found(
            _source(given), given.method, given.lenient, given.window, Choices("signal", **_choices(given))
        )
    _write(given, lambda: found.result, summaries.of_changes(found), lambda pages: pages.of_changes(found))


def update(given: Namespace) -> None:
    output, previous = given.output or given.model, f"{given.model}.previous"
    if given.output:
        _check_model_output(output, given.data)
    else:
        files.check_writable(output)
    with terminal.working():
        model = load(given.model)
        before = len(model.baselines.groups)
        model.update(_source(given))
        if not given.output:
            with files.replacing(previous, private=True) as handle:
                handle.write(Path(given.model).expanduser().read_bytes())
        model.save(output)
    terminal.say(f"Accepted as normal: {model.baselines.history[-1]}.")
    for group in model.baselines.groups[before:]:
        terminal.say(f"New baseline: {'/'.join(group.name)}")
    terminal.say(f"Wrote {output}." + ("" if given.output else f" The old model is kept as {previous}."))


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
        page(import_module("amiss.pictures.report")).save(given.report)
        terminal.note(f"Wrote the report {given.report}")
    if given.output:
        results.write(result(), given.output)
    _say(given, summary)


def _dask() -> Any:
    return import_module("amiss.dask")


def _say(given: Namespace, summary: Iterable[str]) -> None:
    for line in summary:
        terminal.say(line, sys.stderr if given.output == results.STANDARD_OUTPUT else sys.stdout)


def _check_outputs(given: Namespace, inputs: list[str | None]) -> None:
    if given.output:
        results.check_destination(given.output)
    if given.report:
        files.check_writable(given.report)
    _keep_apart([given.output, given.report], inputs)
    if given.report and _holds_something(given.report) and Path(given.report).suffix.lower() not in (".html", ".htm"):
        raise AmissError(f"{given.report} is there already, and is no report; name one such as report.html")


def _check_model_output(output: str, inputs: list[str | None]) -> None:
    """A model replaces nothing but a model: `-o *.csv`, with the name forgotten, must not cost a data file."""
    files.check_writable(output)
    _keep_apart([output], inputs)
    if _holds_something(output) and Path(output).suffix != ".amiss":
        try:
            load(output)
        except AmissError:
            raise AmissError(f"{output} is there already, and is no model; name one such as normal.amiss") from None


def _holds_something(name: str) -> bool:
    return (path := Path(name).expanduser()).is_file() and path.stat().st_size > 0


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
    return {field.name: getattr(given, field.name) for field in fields(Choices) if hasattr(given, field.name)}


def _options(given: Namespace) -> dict[str, Any]:
    if taken := [name for name, _ in given.options if hasattr(given, name)]:
        raise AmissError(f"{taken[0]} is not an option of a method; write --{taken[0]} instead")
    return dict(given.options)


def _keep_apart(outputs: list[str | None], inputs: list[str | None]) -> None:
    """Refuse to write over an input, or to write two things to one file."""
    taken = {Path(name).expanduser().resolve() for name in inputs if name}
    for name in filter(None, outputs):
        if (path := Path(name).expanduser().resolve()) in taken and name != results.STANDARD_OUTPUT:
            raise AmissError(f"{name} would be overwritten, and this command also uses it; choose another name")
        taken.add(path)
