"""Keep the baselines' columns those that the source gives, as queries are added, edited and removed."""

import math
from collections.abc import Mapping, Sequence

import pandas as pd

from amiss.core.formatting import listing, suggestion
from amiss.engine.baselines import GroupModel
from amiss.errors import AmissError, log
from amiss.io.table import plain_name
from amiss.io.values import cells
from amiss.items.rows import Column, Rows
from amiss.metrics import reshaping
from amiss.metrics.encoding_kernels import COUNTER, GAUGE, IGNORED
from amiss.metrics.stream import MetricStream
from amiss.monitor.config import Mismatch
from amiss.monitor.config_file import check_metrics
from amiss.monitor.groups import lapses
from amiss.monitor.groups.registry import WHOLE_BASELINE, GroupRegistry, Lesson, WatchedGroup
from amiss.monitor.sources.history import FOLD, TIME, seconds_of
from amiss.schema.batch import Key
from amiss.schema.calendars import holidays_of

AT_ONCE = Lesson(-math.inf, -math.inf)


def column_of(registry: GroupRegistry, name: str) -> Column:
    """A column of numbers, as the file and the source describe it."""
    column = (registry.source.column(name) or Column(name)).replace(origin=registry.source.origin_of(name))
    rule = registry.config.rule_for(name, registry.source.query_of(name))
    column = column.replace(declared_measure=rule.unit or column.declared_measure)
    return column if rule.type is None else column.replace(is_counter=rule.type == "counter")


def is_ignored(registry: GroupRegistry, name: str) -> bool:
    """Whether a column is not to be judged."""
    return not {name, registry.source.query_of(name)}.isdisjoint([*registry.config.ignore, *registry.config.context])


def check_rules(registry: GroupRegistry) -> None:
    """Refuse a rule for a metric that there is not. Prometheus's are known before anything starts."""
    if registry.config.prometheus is None:
        check_metrics(registry.config, [*(each.name for each in registry.schema.columns), *registry.schema.header])


def drop_stale(registry: GroupRegistry, now: float) -> None:
    """Drop the columns that are gone, or that mean something else now. `add_new` finds those that come again."""
    if not (columns := registry.schema.columns):
        return
    stale = [
        each.name
        for j, each in enumerate(columns)
        if not registry.source.still_gives(each) or is_ignored(registry, each.name) or _is_mistaken(registry, j)
    ]
    if stale:
        drop(registry, stale, now, "its query has changed")
    described = ((each, column_of(registry, each.name)) for each in registry.schema.columns)
    kept = (each.replace(origin=own.origin, declared_measure=own.declared_measure) for each, own in described)
    if (schema := registry.schema.replace(columns=tuple(kept))) != registry.schema:
        registry.checker.baselines = registry.baselines.replace(schema=schema)


def follow_circumstances(registry: GroupRegistry) -> None:
    """Take up the file's `context` and `calendar`. If they have changed, every group is fitted again."""
    config, schema = registry.config, registry.schema
    if not schema.columns or (config.model and not (config.context or config.calendar)):
        return
    kept = [each for each in schema.context if registry.source.query_of(each.name) in config.context]
    covered = {registry.source.query_of(each.name) for each in kept}
    context = (*kept, *(Column(name) for name in config.context if name not in covered))
    calendar = None if config.calendar is None else holidays_of(config.calendar, config.timezone)
    if (context, calendar) == (schema.context, schema.calendar):
        return
    log.info("The context or the calendar has changed, so each group is learnt again from the source's past.")
    registry.checker.baselines = registry.baselines.replace(schema=schema.replace(context=context, calendar=calendar))
    registry.set_baselines(model.replace(count=0) for model in registry.baselines.groups)  # any history will do
    for group in registry.groups.values():
        group.lessons[WHOLE_BASELINE] = Lesson(-math.inf, group.latest)


def drop(registry: GroupRegistry, names: Sequence[str], now: float, note: str) -> None:
    """Forget some metrics, and resolve the incidents that are of those alone."""
    log.info(f"Dropped what was learnt of {listing(names)}.")
    for name in names:
        lapses.resolve(registry, registry.source.query_of(name), now, note)
    for key, state in registry.checker.states.items():
        ended = [slot for slot, each in state.tracker.open.items() if each.causes.keys() <= set(names)]
        for _, incident in state.tracker.close(ended):
            registry.tell("resolved", incident, note)
            registry.keep_fault(incident.group, incident.start, now)
        state.track.incidents.close(ended)
        registry.touched.add(key)
    for group in registry.groups.values():
        group.lessons = {subject: each for subject, each in group.lessons.items() if subject not in names}
    _set_columns(registry, [each for each in registry.schema.columns if each.name not in names])


def add_new(registry: GroupRegistry, frame: pd.DataFrame) -> None:
    """Give each new column of numbers its place. It accepts every value until its lesson is learnt."""
    schema, config = registry.schema, registry.config
    if not schema.columns or config.is_piped:
        return
    known = {TIME, FOLD, *(each.name for each in schema.columns)}
    others = {
        *(each.name for each in schema.context),
        *schema.by,
        *schema.ids,
        schema.label or "",
        *(schema.left_out if config.model else ()),
    }
    others = set(map(plain_name, others | {each.name for each in schema.columns if not registry.is_named_query(each)}))
    new = [name for name in frame if name not in known and plain_name(name) not in others]
    new = [name for name in new if not is_ignored(registry, name) and cells.holds_numbers(frame[name])]
    if new := [name for name in new if frame[name].notna().any()]:
        add(registry, new, float(seconds_of(frame).min()))


def add(registry: GroupRegistry, names: Sequence[str], now: float) -> None:
    """Add columns, and plan to learn them."""
    log.info(f"Learning {listing(names)} from the source's past.")
    _set_columns(registry, [*registry.schema.columns, *(column_of(registry, name) for name in names)])
    for key, model in registry.baselines.by_key.items():
        if key not in registry.groups:  # of a given model, and not yet heard from
            registry.groups[key] = WatchedGroup(model.name, now, heard=now, was_absent=True)
        registry.groups[key].lessons |= dict.fromkeys(names, AT_ONCE)


def named(registry: GroupRegistry, names: Sequence[str]) -> tuple[str, ...]:
    """The columns that an answer's metrics stand for. A query's name stands for all that it gives."""
    known = [each.name for each in registry.schema.columns]
    found = []
    for name in names:
        own = [column for column in known if name in (column, registry.source.query_of(column))]
        if not own:
            raise AmissError(f"there is no metric {name!r}; {suggestion(name, known)}")
        found += own
    return tuple(dict.fromkeys(found))


def reshape(registry: GroupRegistry, key: Key, names: Sequence[str], learnt: Mapping[str, Rows]) -> GroupModel:
    """A group's baseline with these columns, some of them learnt anew. Its stream is changed to suit."""
    model, state = registry.baselines.by_key[key], registry.checker.states.get(key)
    if not isinstance(model.detector, MetricStream):
        raise Mismatch(f"model: the method {model.method} cannot change its metrics; fit a model of the new ones")
    detector, track = reshaping.reshaped(model.detector, state.track if state else None, names, learnt)
    if state is not None and track is not None:
        registry.checker.restart(key, state.replace(track=track, side_track=None))
    return model.replace(detector=detector)


def _set_columns(registry: GroupRegistry, columns: Sequence[Column]) -> None:
    if not columns:  # nothing is left to keep
        registry.forget(dict.fromkeys(registry.groups, "every query has changed"))
        registry.checker.baselines = registry.baselines.replace(groups=(), pool=None)
    names = [each.name for each in columns]
    registry.set_baselines([reshape(registry, key, names, {}) for key in registry.baselines.by_key])
    schema = registry.schema.replace(
        columns=tuple(columns), header=tuple(dict.fromkeys([*registry.schema.header, *names]))
    )
    registry.checker.baselines = registry.baselines.replace(schema=schema)


def _is_mistaken(registry: GroupRegistry, j: int) -> bool:
    """Whether some group took a gauge for a counter, or the reverse."""
    is_counter = column_of(registry, registry.schema.columns[j].name).is_counter
    wrong = () if is_counter is None else (GAUGE, IGNORED) if is_counter else (COUNTER, IGNORED)
    detectors = (model.detector for model in registry.baselines.groups)
    return any(isinstance(each, MetricStream) and each.encoder.roles[j] in wrong for each in detectors)
