"""What each command does with its arguments. Each has a function of its name, which may return an exit status."""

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


def fit(args: Namespace) -> None:
    atomic.check_destination(args.output, baselines.FORMAT.file_type, _inputs(args))
    with terminal.working():
        learn = partial(amiss.dask.fit, client=args.dask) if args.dask else amiss.fit
        model = learn(_source(args), method=args.method, **_choices(args), **_options(args))
        model.save(args.output)
    for line in model.baselines.describe():
        terminal.say(line)
    terminal.say(f"Wrote {args.output}.")


def check(args: Namespace) -> int:
    _check_outputs(args)
    model = load(args.model)
    source = _source(args)
    if not args.dask:
        run = checking(model.baselines, _params(args), args.state)
        summary = _run(args, partial(run_check, source, run))
        return _status(args, summary)
    if args.state or args.report or args.calls or args.start:
        raise AmissError("--dask goes with neither --state nor --report, nor with --calls or --from; drop one")
    params = _params(args)
    with terminal.working():
        summary = amiss.dask.check(
            model, source, args.output, args.dask, params.rate, budget=params.budget, frozen=params.frozen
        )
    _say(args, summaries.of_check(summary))
    return _status(args, summary)


def scan(args: Namespace) -> int:
    _check_outputs(args)
    source = _source(args)  # before the choices, which a monitor's file fills in
    choices = ColumnChoices(**_choices(args))
    run = scanning(_params(args), args.baseline, choices, args.method, _options(args))
    summary = _run(args, partial(run_check, source, run))
    return _status(args, summary)


def evaluate(args: Namespace) -> None:
    _check_outputs(args)
    source = _source(args)
    model = load(args.model)
    _run(args, partial(evaluated, source, model.baselines, args.label, _params(args)))


def drift(args: Namespace) -> int:
    _check_outputs(args)
    with terminal.working():
        result = drift_of(load(args.model).baselines, _source(args))
    if args.report:
        _save(args, _pages().of_drift(result))
    if args.output:
        write.write(result.columns, args.output)
    _say(args, summaries.of_drift(result))
    return int(args.fail_if_amiss and result.amiss)


def changes(args: Namespace) -> None:
    from amiss.signals.changepoints import search

    _check_outputs(args)
    with terminal.working():
        source = _source(args)
        choices = ColumnChoices("signal", **_choices(args))
        result = search.found(source, args.method, args.lenient, args.window, choices)
    if args.report:
        _save(args, _pages().of_changes(result))
    if args.output:
        write.write(result.result, args.output)
    _say(args, summaries.of_changes(result))


def causes(args: Namespace) -> None:
    _check_outputs(args)
    with terminal.working():
        model = load(args.model).baselines
        ranking = suspects.ranked(model, _source(args), args.onset, call_graph.read(args.calls))
    if args.report:
        _save(args, _pages().of_suspects(ranking, model))
    if args.output:
        write.write(ranking.frame, args.output)
    _say(args, summaries.of_suspects(ranking))


def update(args: Namespace) -> None:
    _refuse_a_watched_model(Path(args.output or args.model).expanduser())
    with terminal.working():
        before, after = update_file(args.model, _source(args), args.output, args.label)
    terminal.say(f"Accepted as normal: {after.history[-1]}.")
    for group in after.groups[len(before.groups) :]:
        terminal.say(f"New baseline: {'/'.join(group.name)}")
    kept = "" if args.output else f" The old model is kept as {args.model}.previous."
    terminal.say(f"Wrote {args.output or args.model}.{kept}")


def info(args: Namespace) -> None:
    for line in load(args.model).baselines.describe():
        terminal.say(line)


def _run(args: Namespace, work: Callable[..., Outcome]) -> Summary:
    """Run a check, and write and print what was asked for. `work` is a partial `run_check` or `evaluated`."""
    with ExitStack() as progress:

        def tell(outcome: Outcome) -> None:
            progress.close()
            if args.report:
                _save(args, _pages().of_check(outcome))
            if outcome.evaluator:
                _say(args, outcome.figures().describe())
            else:
                _say(args, summaries.of_check(outcome.summary))

        progress.enter_context(terminal.working())
        return work(args.output, for_report=bool(args.report), tell=tell).summary


def _status(args: Namespace, summary: Summary) -> int:
    """The exit status: 1 if the input is amiss and --fail-if-amiss was given."""
    return int(args.fail_if_amiss and summary.amiss)


def _save(args: Namespace, page: "Report") -> None:
    page.save(args.report)
    terminal.note(f"Wrote the report {args.report}")


def _pages() -> ModuleType:
    """Import what makes reports, which is slow, and so waits until one is asked for."""
    from amiss.reporting.html import report

    return report


def _params(args: Namespace) -> CheckParams:
    """The user's options. Where those are silent, a monitor's file that `_source` has read decides."""
    params: CheckParams = getattr(args, "monitor_params", CheckParams())
    return replace(
        params,
        rate=params.rate if args.rate is None else args.rate,
        budget=params.budget if args.budget is None else args.budget,
        calls=call_graph.read(getattr(args, "calls", None)) or params.calls,
        frozen=args.frozen,
        with_ranges=bool(args.report),
    )


def _say(args: Namespace, summary: Iterable[str]) -> None:
    """Print a summary: on standard error if the rows go to standard output."""
    stream = sys.stderr if args.output == write.STANDARD_OUTPUT else sys.stdout
    for line in summary:
        terminal.say(line, stream)


def _check_outputs(args: Namespace) -> None:
    """Refuse a wrong output before any work is done."""
    in_use = _inputs(args)
    if args.output:
        write.check_destination(args.output, in_use)
    if args.report:
        from amiss.reporting.html.page import REPORT

        atomic.check_destination(args.report, REPORT, [*in_use, *filter(None, [args.output])])


def _inputs(args: Namespace) -> list[atomic.PathLike]:
    """The files that the command reads, which no output may replace."""
    named = (getattr(args, name, None) for name in ("model", "state", "calls"))
    return [*Source([Path(name) for name in args.data]).files, *filter(None, named)]


def _refuse_a_watched_model(path: Path) -> None:
    """Refuse to update a running monitor's model, since it would write its own over the update."""
    if path.name == "model.amiss" and path.with_name("monitor.state").exists():
        from amiss.monitor import checkpoint

        if checkpoint.is_held(path.parent):
            raise AmissError(f"{path} belongs to a running monitor; use amiss accept, or stop the monitor first")


def _source(args: Namespace) -> Source:
    """The data that the arguments name: files, or with --from a range of a monitor's source."""
    first = args.data[0]
    if args.start is not None:
        from amiss.cli import watching

        return Source(watching.history(args))
    if first.endswith(".toml"):
        raise AmissError(f"{first} names a source; say which of its rows to read with --from, such as --from 7d")
    if args.end != "now":
        raise AmissError(f"--to goes with --from and a monitor's TOML file, and {first} is read whole; drop it")
    form = {name: getattr(args, name) for name in ReadKeywords.__optional_keys__}
    if len(args.data) == 1:
        return Source.of(first, form)
    return Source.of([Path(name) for name in args.data], form)


def _choices(args: Namespace) -> dict[str, Any]:
    """The options that say what columns mean, of those that this command has."""
    return {field.name: getattr(args, field.name) for field in fields(ColumnChoices) if hasattr(args, field.name)}


def _options(args: Namespace) -> dict[str, Any]:
    """The method's own options, from --option."""
    for name, _ in args.options:
        if hasattr(args, name):
            raise AmissError(f"{name} is not an option of a method; write --{name} instead")
    return dict(args.options)
