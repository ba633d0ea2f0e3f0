"""The monitor's state folder: its model, and all else that it needs to carry on."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from amiss.engine.baselines import Baselines
from amiss.engine.checker import CheckerState
from amiss.errors import AmissError
from amiss.monitor.config import Config, check_metrics
from amiss.monitor.groups import GroupRegistry, WatchedGroup, untrained
from amiss.monitor.paging import Notice
from amiss.monitor.sources.feeds import Feed
from amiss.monitor.sources.history import TIME, History
from amiss.schema.batch import key_of
from amiss.storage import archive, atomic
from amiss.storage.records import Record, Shape
from amiss.streaming.tracker import Incident

FORMAT = archive.Format("monitor", "delete it: the monitor keeps its model, and starts afresh from that")
MODEL, STATE = "model.amiss", "monitor.state"


class Checkpoint(Record):
    streams: CheckerState  # as `check --state` keeps them
    groups: list[WatchedGroup]
    outage: Incident | None
    serial: int
    waiting: list[Notice]
    cursor: float | None  # the source has been read up to here
    recording: Annotated[NDArray[np.uint8], Shape("bytes")]  # the latest rows of a source without history


@contextmanager
def held(folder: Path) -> Iterator[None]:
    """Make the folder, for its owner alone, and keep other monitors out of it."""
    try:
        for each in (folder, folder / "inbox"):
            each.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise AmissError(f"cannot use the state folder {folder}: {error.strerror}; set `state` to another") from None
    with atomic.locked(folder / STATE, "another monitor; stop that one, or give each its own `state`"):
        yield


def is_held(folder: Path) -> bool:
    try:
        with atomic.locked(folder / STATE, "a monitor"):
            return False
    except AmissError:
        return True


def restore(config: Config, source: History) -> tuple[GroupRegistry, float | None, list[Notice]]:
    """The groups, how far the source has been read, and the notices that may not have been delivered."""
    folder = config.folder
    registry = GroupRegistry(config, source, _baselines(config, folder))
    if not (folder / STATE).exists():
        return registry, None, []
    file = archive.read(folder / STATE, FORMAT)
    saved = file.build(file.content, Checkpoint)
    if not registry.baselines.groups and any(len(group.name) != len(config.by) for group in saved.groups):
        return registry, None, []  # `by` was put right before anything was learnt
    if saved.streams.model != registry.baselines.identity:
        raise AmissError(f"{folder / STATE} belongs to another model; delete it to start afresh from {MODEL}")
    registry = GroupRegistry(config, source, registry.baselines, saved.streams)
    registry.outage, registry.serial = saved.outage, saved.serial
    registry.groups = {key_of(group.name): group for group in saved.groups}
    if isinstance(source, Feed):
        source.restore(saved.recording)
        registry.clock = saved.cursor
    return registry, saved.cursor, saved.waiting


def save(registry: GroupRegistry, cursor: float | None, waiting: list[Notice], with_model: bool) -> None:
    """The model goes first. A state that is a little older than its model is still valid."""
    if with_model:
        registry.baselines.save(registry.config.folder / MODEL)
    recording = registry.source.packed() if isinstance(registry.source, Feed) else np.empty(0, np.uint8)
    streams, groups = registry.checker.saved(), list(registry.groups.values())
    archive.write(
        registry.config.folder / STATE,
        FORMAT,
        Checkpoint(streams, groups, registry.outage, registry.serial, waiting, cursor, recording),
    )


def _baselines(config: Config, folder: Path) -> Baselines:
    """The folder's own model, which has learnt since; or else the one to start from."""
    given = None if config.model is None else Baselines.load(config.model)
    own = Baselines.load(folder / MODEL) if (folder / MODEL).exists() else None
    if own and not own.groups and own.schema.by != tuple(config.by):
        own = own.replace(schema=untrained(config).schema)
    baselines, afresh = own or given or untrained(config), f"move {folder} away to start afresh"
    schema = baselines.schema
    if own and given and own.identity != given.identity:
        raise AmissError(f"model: the monitor started from another model than {config.model}; {afresh}")
    if not (schema.kind.needs_time and schema.ordered):
        raise AmissError("model: the monitor needs a model of a stream of metrics; fit one on rows with times")
    if schema.by != tuple(config.by):
        raise AmissError(
            f"by: the model's groups are by {list(schema.by)}; say the same{f', or {afresh}' if own else ''}"
        )
    names = [column.name for column in schema.columns]
    if (
        names
        and config.prometheus
        and (odd := {*names} ^ (config.prometheus.queries.keys() - {*schema.left_out, *config.ignore}))
    ):
        raise AmissError(f"prometheus.queries and the model differ in {sorted(odd)}; make them agree, or {afresh}")
    if names:
        check_metrics(config, names)
    return baselines.replace(schema=schema.replace(time=TIME, dated=True))
