"""Learn that a range of a group's rows was normal, or that a group is gone; and take that back.

A baseline cannot unlearn. So a file keeps the baseline from before each such answer, and the rows that it accepted.
To take one back is to return to that baseline, and to accept the later answers' rows again.
"""

from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from amiss.core.formatting import counted
from amiss.core.storage import archive
from amiss.core.storage.records import Record, Shape
from amiss.detector import MIN_SAMPLES
from amiss.engine.baselines import Baselines, GroupModel
from amiss.engine.follower import FollowerState
from amiss.errors import AmissError
from amiss.fitting.learning import fit_groups
from amiss.metrics import reshaping
from amiss.metrics.stream import MetricStream
from amiss.monitor.answers import Answer
from amiss.monitor.groups import metrics, past
from amiss.monitor.groups.learning import learn, settle_schema
from amiss.monitor.groups.registry import WHOLE_BASELINE, Accepted, GroupRegistry, WatchedGroup
from amiss.monitor.sources.feeds import packed, unpacked
from amiss.schema.batch import Batch, Group, Key

FORMAT = archive.Format("answer", "restore it from a copy; without it, that answer cannot be taken back")
FOLDER = "answers"


class Before(Record):
    """A group as it was before an answer, and the rows that this accepted."""

    baselines: Baselines  # of that group alone; or of none, if it had no baseline
    group: WatchedGroup
    rows: Annotated[NDArray[np.uint8], Shape("bytes")]


def accept_rows(registry: GroupRegistry, answer: Answer, end: float) -> int:
    """Learn the rows of an answer's group, from its start to `end`. An open incident that they reach ends.

    Returns how many they are.
    """
    key = registry.schema.key_of(answer.group or ())
    frame, batch = _rows_of(registry, key, answer.start, end)
    count = len(batch.groups[key].rows) if batch else 0
    model = registry.baselines.by_key.get(key)
    needed = 1 if model else MIN_SAMPLES
    if batch is None or count < needed:
        raise AmissError(
            f"the source has {counted(count, 'row')} for that range, outside any confirmed fault, "
            f"and this needs {needed}; widen it"
        )
    if answer.metrics and not (model and isinstance(model.detector, MetricStream)):
        raise AmissError("only a group that is judged by forecasts can accept one metric alone; drop --metric")
    _keep(registry, answer.number, key, model, frame)
    if model and answer.metrics:
        registry.set_baselines([updated(registry, model, batch, answer.metrics)])
    else:
        learn(registry, batch, {key: batch.groups[key].rows})
    group = registry.groups[key]
    group.accepted = [*group.accepted, Accepted(answer.start, end, answer.metrics, answer.number)]
    _end_incidents(registry, key, answer, end)
    return count


def accept_as_gone(registry: GroupRegistry, answer: Answer) -> None:
    key = registry.schema.key_of(answer.group or ())
    _keep(registry, answer.number, key, registry.baselines.by_key.get(key), pd.DataFrame())
    registry.forget({key: "accepted as gone"})


def updated(registry: GroupRegistry, model: GroupModel, batch: Batch, names: tuple[str, ...]) -> GroupModel:
    """A baseline that accepts the rows of a batch of one group: in the named metrics, or with none, in all."""
    ((_, rows),) = batch.groups.values()
    if names and isinstance(model.detector, MetricStream):
        return model.replace(detector=reshaping.accepting_only(model.detector, batch.rows[rows], names))
    key = registry.schema.key_of(model.name)
    own = Batch(batch.table, batch.items, batch.times, {key: Group(model.name, rows)}, {})
    return fit_groups(registry.baselines.replace(groups=(model,)), own, "").by_key[key]


def take_back(registry: GroupRegistry, answer: Answer) -> None:
    """Undo an answer in its group, and in the siblings that have begun from that group's baseline since."""
    before = _read(registry, answer.number)
    own_key = registry.schema.key_of(before.group.name)
    if not len(unpacked(before.rows)):  # it was accepted as gone
        if own_key not in registry.groups:
            registry.groups[own_key] = before.group.replace(silence=None)
            _return_to(registry, own_key, before, [])
        return
    heirs = {
        key: numbers[numbers.index(answer.number) + 1 :]
        for key, group in registry.groups.items()
        if answer.number in (numbers := [each.answer for each in group.accepted])
    }
    later = {number: _read(registry, number) for numbers in heirs.values() for number in numbers}  # or fail whole
    has_lasted = _moved_a_level(registry, before, answer)
    for key, numbers in heirs.items():
        group = registry.groups[key]
        if has_lasted:  # it opened no incident meanwhile, and a refit must not take it for normal
            registry.keep_fault(group.name, answer.start, group.latest)
        group.accepted = [each for each in group.accepted if each.answer != answer.number]
        _return_to(registry, key, before, [(number, later[number]) for number in numbers])


def discard_unused_files(registry: GroupRegistry) -> None:
    """Call this once the answers have been saved."""
    used = {_path(registry, each.number) for each in registry.books.answers}
    for path in set((registry.config.folder / FOLDER).glob("[0-9]*")) - used:
        path.unlink(missing_ok=True)


def _moved_a_level(registry: GroupRegistry, before: Before, answer: Answer) -> bool:
    """Whether an answer made a new level normal."""
    if not before.baselines.groups or not isinstance(before.baselines.groups[0].detector, MetricStream):
        return False
    model = _with_todays_columns(registry, before.group.replace(), before)
    batch = _batch_of(registry, registry.schema.key_of(model.name), unpacked(before.rows))
    if batch is None:
        return False
    old, new = model.detector, updated(registry, model, batch, answer.metrics).detector
    assert isinstance(old, MetricStream) and isinstance(new, MetricStream)
    return not np.array_equal(old.forecaster.traits["levels"], new.forecaster.traits["levels"])


def _return_to(registry: GroupRegistry, key: Key, before: Before, later: list[tuple[int, Before]]) -> None:
    group = registry.groups[key]
    if not before.baselines.groups:
        registry.forget({key: "its baseline was taken back"})
        return
    current = registry.baselines.by_key.get(key)
    group.lessons = dict(before.group.lessons)
    model = _with_todays_columns(registry, group, before).replace(name=group.name)
    limits = {each.answer: each.metrics for each in group.accepted}
    for number, kept in later:
        frame = unpacked(kept.rows)
        owner = registry.schema.key_of(kept.group.name)
        if owner == key:
            _keep(registry, number, key, model, frame)
        batch = _batch_of(registry, owner, frame)
        if batch is not None:
            shared = _still_watched(registry, kept)
            is_whole = len(shared) == len(registry.schema.columns)
            model = updated(registry, model, batch, limits[number] or (() if is_whole else shared))
    registry.set_baselines([model])

    state = registry.checker.states.get(key)
    is_same_fit = current and current.identity == model.identity and before.baselines.schema == registry.schema
    if state is not None and is_same_fit:
        if isinstance(model.detector, MetricStream) and state.track.detector.forecast is not None:
            model.detector.forecaster.leave_lost_levels(state.track.detector.forecast)
    else:
        for incident in registry.incidents_of(key):
            registry.tell("resolved", incident, "its baseline has changed")
        registry.checker.restart(key)


def _with_todays_columns(registry: GroupRegistry, group: WatchedGroup, before: Before) -> GroupModel:
    """An earlier baseline, without the metrics that have been dropped or edited. New ones are to be learnt."""
    (model,) = before.baselines.groups
    names = [each.name for each in registry.schema.columns]
    kept = _still_watched(registry, before)
    if not isinstance(model.detector, MetricStream) or model.detector.names == kept == tuple(names):
        return model
    group.lessons = {subject: each for subject, each in group.lessons.items() if subject in (WHOLE_BASELINE, *kept)}
    group.lessons |= {name: metrics.AT_ONCE for name in names if name not in kept}
    stale = model.detector.replace(names=tuple(name if name in kept else "" for name in model.detector.names))
    return model.replace(detector=reshaping.reshaped(stale, None, names, {})[0])


def _still_watched(registry: GroupRegistry, before: Before) -> tuple[str, ...]:
    """The metrics of that time which mean the same today."""
    names = {each.name for each in registry.schema.columns}
    columns = before.baselines.schema.columns
    return tuple(each.name for each in columns if each.name in names and registry.source.still_gives(each))


def _end_incidents(registry: GroupRegistry, key: Key, answer: Answer, end: float) -> None:
    """Resolve the open incidents that an accepted range reaches. Other metrics' forecasts go on as they were."""
    state = registry.checker.states.get(key)
    slots = [
        slot
        for slot, incident in (state.tracker.open.items() if state else ())
        if end > incident.start and answer.start <= incident.end
        if not answer.metrics or not incident.causes.keys().isdisjoint(answer.metrics)
    ]
    if state is None or not slots:
        return
    detector = registry.baselines.by_key[key].detector
    track = state.track
    for _, incident in state.tracker.close(slots if isinstance(detector, MetricStream) else list(state.tracker.open)):
        registry.tell("resolved", incident, "accepted as normal")
        registry.keep_fault(incident.group, incident.start, incident.end)  # for its other metrics, or an undo
    if not isinstance(detector, MetricStream) or track.detector.forecast is None:
        registry.checker.restart(key)
        return
    columns = track.incidents.columns_of(slots)
    if answer.metrics:
        columns = columns[np.isin(np.array(detector.names)[columns], answer.metrics)]
    detector.forecaster.end_excursions(track.detector.forecast, columns)
    track.incidents.close(slots)
    track.detector.memory = detector.start().memory
    track.follower = FollowerState.start(detector.stream_params.dimensions)


def _rows_of(registry: GroupRegistry, key: Key, start: float, end: float) -> tuple[pd.DataFrame, Batch | None]:
    for frame in filter(len, past.shards(registry, start, end, {registry.family_of(key)})):
        settle_schema(registry, frame)
        batch = _batch_of(registry, key, frame)
        if batch is not None:
            return frame, batch
    return pd.DataFrame(), None


def _batch_of(registry: GroupRegistry, key: Key, frame: pd.DataFrame) -> Batch | None:
    """The rows of one group that may be accepted, if it has any."""
    batch = past.learnable(registry, frame, with_outages=True)
    if key not in batch.groups:
        return None
    rows = registry.without_confirmed(key, batch.groups[key].rows, batch.rows.seconds)
    return batch.with_rows({key: rows}) if len(rows) else None


def _keep(registry: GroupRegistry, number: int, key: Key, model: GroupModel | None, frame: pd.DataFrame) -> None:
    baselines = registry.baselines.replace(groups=(model,) if model else (), pool=None)
    path = _path(registry, number)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    archive.write(path, FORMAT, Before(baselines, registry.groups[key], packed(frame)))


def _read(registry: GroupRegistry, number: int) -> Before:
    file = archive.read(_path(registry, number), FORMAT)
    before = file.build(file.content, Before)
    return before.replace(baselines=before.baselines.with_detectors(file))


def _path(registry: GroupRegistry, number: int) -> Path:
    return registry.config.folder / FOLDER / str(number)
