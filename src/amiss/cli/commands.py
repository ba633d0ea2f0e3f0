"""What each command does with its arguments."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import amiss
from amiss.alerting import calls as call_graph
from amiss.cli import summaries, terminal
from amiss.core.storage import atomic
from amiss.engine import baselines
from amiss.engine.driver import checking
from amiss.engine.params import CheckParams
from amiss.errors import AmissError
from amiss.fitting.scan import scanning
from amiss.io import write
from amiss.io.options import ReadKeywords
from amiss.io.source import Source
from amiss.model import load, update_file
from amiss.reporting import suspects
from amiss.reporting.drifts import drift_of
from amiss.reporting.outcome import Outcome, evaluated, run_check
from amiss.reporting.summary import Summary
from amiss.schema.columns import ColumnChoices

if TYPE_CHECKING:
    from amiss.reporting.html.page import Report


def fit(given: Namespace) -> None:
    atomic.check_destination(given.output, baselines.FORMAT.file_type, _inputs(given))
    with terminal.working():
        learn = partial(amiss.dask.fit, client=given.dask) if given.dask else amiss.fit
        model = learn(_source(given), method=given.method, **_choices(given), **_options(given))
        model.save(given.output)
    for line in model.baselines.describe():
        terminal.say(line)
    terminal.say(f"Wrote {given.output}.")


def check(given: Namespace) -> int:
    _check_outputs(given)
    model, source = load(given.model), _source(given)
    if not given.dask:
        return _status(
            given, _run(given, partial(run_check, source, checking(model.baselines, _params(given), given.state)))
        )
    if given.state or given.report or given.calls or given.start:
        raise AmissError("--dask goes with neither --state nor --report, nor with --calls or --from; drop one")
    params = _params(given)
    with terminal.working():
        summary = amiss.dask.check(
            model, source, given.output, given.dask, params.rate, budget=params.budget, frozen=params.frozen
        )
    _say(given, summaries.of_check(summary))
    return _status(given, summary)


def scan(given: Namespace) -> int:
    _check_outputs(given)
    source = _source(given)  # before the choices, which a monitor's file fills in
    choices = ColumnChoices(**_choices(given))
    run = scanning(_params(given), given.baseline, choices, given.method, _options(given))
    return _status(given, _run(given, partial(run_check, source, run)))


def evaluate(given: Namespace) -> None:
    _check_outputs(given)
    _run(given, partial(evaluated, _source(given), load(given.model).baselines, given.label, _params(given)))


def drift(given: Namespace) -> int:
    _check_outputs(given)
    with terminal.working():
        found = drift_of(load(given.model).baselines, _source(given))
    if given.report:
        _save(given, _pages().of_drift(found))
    if given.output:
        write.write(found.columns, given.output)
    _say(given, summaries.of_drift(found))
    return int(given.fail_if_amiss and found.amiss)


def changes(given: Namespace) -> None:
    from amiss.signals.changepoints import search

    _check_outputs(given)
    with terminal.working():
        source = _source(given)
        found = search.found(
            source, given.method, given.lenient, given.window, ColumnChoices("signal", **_choices(given))
        )
    if given.report:
        _save(given, _pages().of_changes(found))
    if given.output:
        write.write(found.result, given.output)
    _say(given, summaries.of_changes(found))


def causes(given: Namespace) -> None:
    _check_outputs(given)
    with terminal.working():
        model = load(given.model).baselines
        found = suspects.ranked(model, _source(given), given.onset, call_graph.read(given.calls))
    if given.report:
        _save(given, _pages().of_suspects(found, model))
    if given.output:
        write.write(found.frame, given.output)
    _say(given, summaries.of_suspects(found))


def update(given: Namespace) -> None:
    _refuse_a_watched_model(Path(given.output or given.model).expanduser())
    with terminal.working():
        before, after = update_file(given.model, _source(given), given.output, given.label)
    terminal.say(f"Accepted as normal: {after.history[-1]}.")
    for group in after.groups[len(before.groups) :]:
        terminal.say(f"New baseline: {'/'.join(group.name)}")
    kept = "" if given.output else f" The old model is kept as {given.model}.previous."
    terminal.say(f"Wrote {given.output or given.model}.{kept}")


def info(given: Namespace) -> None:
    for line in load(given.model).baselines.describe():
        terminal.say(line)


def _run(given: Namespace, work: Callable[..., Outcome]) -> Summary:
    """Do a `run_check` that has its source, and write and say what was asked for."""
    with ExitStack() as progress:

        def tell(found: Outcome) -> None:
            progress.close()
            if given.report:
                _save(given, _pages().of_check(found))
            _say(given, found.figures().describe() if found.evaluator else summaries.of_check(found.summary))

        progress.enter_context(terminal.working())
        return work(given.output, for_report=bool(given.report), tell=tell).summary


def _status(given: Namespace, summary: Summary) -> int:
    return int(given.fail_if_amiss and summary.amiss)


def _save(given: Namespace, page: "Report") -> None:
    page.save(given.report)
    terminal.note(f"Wrote the report {given.report}")


def _pages() -> ModuleType:
    from amiss.reporting.html import report

    return report


def _params(given: Namespace) -> CheckParams:
    """The user's options. Where those are silent, a monitor's file that `_source` has read decides."""
    params: CheckParams = getattr(given, "monitor_params", CheckParams())
    return replace(
        params,
        rate=params.rate if given.rate is None else given.rate,
        budget=params.budget if given.budget is None else given.budget,
        calls=call_graph.read(getattr(given, "calls", None)) or params.calls,
        frozen=given.frozen,
        with_ranges=bool(given.report),
    )


def _say(given: Namespace, summary: Iterable[str]) -> None:
    for line in summary:
        terminal.say(line, sys.stderr if given.output == write.STANDARD_OUTPUT else sys.stdout)


def _check_outputs(given: Namespace) -> None:
    """Refuse a wrong output before any work is done."""
    in_use = _inputs(given)
    if given.output:
        write.check_destination(given.output, in_use)
    if given.report:
        from amiss.reporting.html.page import REPORT

        atomic.check_destination(given.report, REPORT, [*in_use, *filter(None, [given.output])])


def _inputs(given: Namespace) -> list[atomic.PathLike]:
    named = (getattr(given, name, None) for name in ("model", "state", "calls"))
    return [*Source([Path(name) for name in given.data]).files, *filter(None, named)]


def _refuse_a_watched_model(path: Path) -> None:
    """A running monitor would write its own model over the update."""
    if path.name == "model.amiss" and path.with_name("monitor.state").exists():
        from amiss.monitor import checkpoint

        if checkpoint.is_held(path.parent):
            raise AmissError(f"{path} belongs to a running monitor; use amiss accept, or stop the monitor first")


def _source(given: Namespace) -> Source:
    first = given.data[0]
    if given.start is not None:
        from amiss.cli import watching

        return Source(watching.history(given))
    if first.endswith(".toml"):
        raise AmissError(f"{first} names a source; say which of its rows to read with --from, such as --from 7d")
    if given.end != "now":
        raise AmissError(f"--to goes with --from and a monitor's TOML file, and {first} is read whole; drop it")
    form = {name: getattr(given, name) for name in ReadKeywords.__optional_keys__}
    return Source.of([Path(name) for name in given.data] if given.data[1:] else first, form)


def _choices(given: Namespace) -> dict[str, Any]:
    return {field.name: getattr(given, field.name) for field in fields(ColumnChoices) if hasattr(given, field.name)}


def _options(given: Namespace) -> dict[str, Any]:
    if taken := [name for name, _ in given.options if hasattr(given, name)]:
        raise AmissError(f"{taken[0]} is not an option of a method; write --{taken[0]} instead")
    return dict(given.options)
