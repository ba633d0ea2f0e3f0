"""The monitor's state folder: a model that `amiss check` can read, a snapshot of all else, and a journal since then.

Every row changes every stream's state, but the rows are a thousandth of its size. So a checkpoint adds an entry to the
journal: the new rows, and the few groups that judging those again would not restore. Now and then a snapshot replaces
the journal.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import field
from numpy.typing import NDArray

from amiss.core.arrays import Bools, Ints
from amiss.core.storage import archive, atomic
from amiss.core.storage.records import Record, Shape
from amiss.engine.baselines import Baselines, new_identity
from amiss.engine.checker import CheckerState
from amiss.errors import AmissError
from amiss.monitor.config import Config
from amiss.monitor.groups import judging
from amiss.monitor.groups.fleet import untrained
from amiss.monitor.groups.registry import GroupRegistry
from amiss.monitor.groups.unsaved import NewRows
from amiss.monitor.notices import Notice
from amiss.monitor.sources.feeds import Feed, packed, unpacked
from amiss.monitor.sources.history import TIME, History, joined
from amiss.monitor.state import MonitorState, WatchedGroup
from amiss.schema.batch import Key

FORMAT = archive.Format("monitor", "delete it: the monitor keeps its model, and starts afresh from that")
ENTRY_FORMAT = archive.Format("journal", "delete the folder that it is in: the monitor reads on from its last snapshot")

# The names in a state folder.
MODEL = "model.amiss"
STATE = "monitor.state"
JOURNAL = "journal"
INBOX = "inbox"

# A restart judges the journal's rows again. So a snapshot replaces it once it holds more than either of these.
MAX_BATCHES = 100
MAX_CELLS = 5_000_000
MAX_CHANGED = 0.25  # of the groups. An entry with more of them would be hardly cheaper than a snapshot.


class Progress(Record, kw_only=True):
    """What is small enough to write whole each time."""

    groups: list[WatchedGroup]
    state: MonitorState = field(name="books")  # what belongs to no one group
    waiting: list[Notice]  # that may not have been delivered
    cursor: float | None  # the source has been read up to this time
    remembered: dict[str, str]  # what the source has found out about its server


class Snapshot(Record):
    """All of a monitor's state but its model."""

    streams: CheckerState  # as `check --state` keeps them
    progress: Progress
    recording: Annotated[NDArray[np.uint8], Shape("bytes")]  # the latest rows of a source without history
    identity: str  # begins the names of its journal's entries


class StoredRows(Record):
    """`NewRows`, with its frame packed."""

    frame: Annotated[NDArray[np.uint8], Shape("bytes")]
    judged: Annotated[Ints, Shape("judged")]
    excused: Annotated[Bools, Shape("rows", "columns")] | None


class Entry(Record):
    """One file of the journal: what has changed since the checkpoint before it."""

    rows: list[StoredRows]
    baselines: Baselines  # of the groups whose baselines have changed
    streams: CheckerState  # of those, and of the groups with incidents
    restarted: list[tuple[str, ...]]  # the keys of all these; one that has no stream here starts afresh
    forgotten: list[tuple[str, ...]]
    progress: Progress


class Restored(NamedTuple):
    registry: GroupRegistry
    cursor: float | None  # how far the source has been read
    waiting: list[Notice]  # that may not have been delivered


@contextmanager
def held(folder: Path) -> Iterator[None]:
    """Make the folder, for its owner alone, and keep other monitors out of it."""
    make_folder(folder)
    with atomic.locked(folder / STATE, "another monitor; stop that one, or give each its own `state`"):
        yield


def make_folder(folder: Path) -> None:
    try:
        for path in (folder, folder / INBOX, folder / JOURNAL):
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise AmissError(f"cannot use the state folder {folder}: {error.strerror}; set `state` to another") from None


def is_held(folder: Path) -> bool:
    """Whether a monitor is running on the folder."""
    try:
        with atomic.locked(folder / STATE, "a monitor"):
            return False
    except AmissError:
        return True


class Checkpoints:
    """Writes one monitor's checkpoints. The first is a snapshot."""

    def __init__(self, registry: GroupRegistry) -> None:
        self._registry = registry
        self._fleet = registry.fleet
        self._folder = registry.config.folder
        self._snapshot: str | None = None  # the identity of the last one, if entries may follow it
        self._in_model_file: Baselines | None = None
        self._last_saved = registry.fleet.baselines
        # What the journal holds.
        self._entries = 0
        self._batches = 0
        self._cells = 0

    def save(self, cursor: float | None, waiting: list[Notice], whole: bool = False) -> None:
        """Add an entry to the journal; or, if that will not do or the state is wanted `whole`, write a snapshot."""
        fleet = self._fleet
        progress = Progress(
            groups=list(fleet.groups.values()),
            state=self._registry.state(),
            waiting=waiting,
            cursor=cursor,
            remembered=self._registry.source.remembered,
        )
        unsaved = self._registry.unsaved
        rows = unsaved.rows
        changed = unsaved.keys | {key for key in fleet.groups if not fleet.is_calm(key)}
        self._batches += max(1, len(rows))
        self._cells += unsaved.cells
        unsaved.clear()

        snapshot = self._snapshot
        self._snapshot = None  # so that a save that fails is followed by a snapshot
        if whole or snapshot is None or self._needs_snapshot(changed):
            snapshot = self._write_snapshot(progress)
        else:
            self._write_entry(snapshot, rows, changed, progress)
        self._snapshot = snapshot
        self._last_saved = fleet.baselines

    def _needs_snapshot(self, changed: set[Key]) -> bool:
        baselines = self._fleet.baselines
        is_journal_long = self._batches > MAX_BATCHES or self._cells > MAX_CELLS
        have_many_changed = len(changed) > MAX_CHANGED * len(self._fleet.groups)
        has_shared_part_changed = (
            baselines.schema != self._last_saved.schema or baselines.pool is not self._last_saved.pool
        )
        return is_journal_long or have_many_changed or has_shared_part_changed

    def _write_entry(self, snapshot: str, rows: list[NewRows], changed: set[Key], progress: Progress) -> None:
        baselines = self._fleet.baselines
        saved_models = self._last_saved.by_key
        new_models = tuple(model for key, model in baselines.by_key.items() if saved_models.get(key) is not model)
        entry = Entry(
            rows=[StoredRows(packed(frame), judged, excused) for frame, judged, excused in rows],
            baselines=baselines.replace(groups=new_models, pool=None),  # the pool changes only with a snapshot
            streams=self._fleet.checker.saved(changed),
            restarted=sorted(changed),
            forgotten=sorted(saved_models.keys() - baselines.by_key.keys()),
            progress=progress,
        )
        archive.write(self._folder / JOURNAL / f"{snapshot}-{self._entries:04}", ENTRY_FORMAT, entry)
        self._entries += 1

    def _write_snapshot(self, progress: Progress) -> str:
        """Write everything, empty the journal, and return the snapshot's identity.

        The model goes first, since a state that is a little older than its model is still valid.
        """
        baselines = self._fleet.baselines
        if baselines is not self._in_model_file:
            baselines.save(self._folder / MODEL)
            self._in_model_file = baselines
        source = self._registry.source
        frames = source.frames if isinstance(source, Feed) else []
        snapshot = Snapshot(self._fleet.checker.saved(), progress, packed(joined(frames)), new_identity())
        archive.write(self._folder / STATE, FORMAT, snapshot)
        for entry in (self._folder / JOURNAL).glob("*-*"):
            entry.unlink(missing_ok=True)
        self._entries = 0
        self._batches = 0
        self._cells = 0
        return snapshot.identity


def restore(config: Config, source: History) -> Restored:
    """A monitor as its folder's snapshot and journal left it; or, if there are none, a new one."""
    folder = config.folder
    stored = _starting_baselines(config)
    baselines = stored.replace(schema=stored.schema.replace(exact_groups=config.has_history))
    snapshot = _read_snapshot(config, baselines)
    if snapshot is None:
        return Restored(GroupRegistry(config, source, baselines), None, [])

    # The model may have keyed its groups otherwise than this source does.
    new_keys = {key: baselines.schema.key_of(model.name) for key, model in stored.by_key.items()}
    streams = [(new_keys.get(key, key), state) for key, state in snapshot.streams.groups]
    registry = GroupRegistry(config, source, baselines, snapshot.streams.replace(groups=streams))
    progress = snapshot.progress
    registry.resume(progress.state)  # for its answers, by which the journal's rows were judged
    if isinstance(source, Feed):
        recording = unpacked(snapshot.recording)
        source.frames = [recording] if len(recording) else []
    for path in sorted((folder / JOURNAL).glob(f"{snapshot.identity}-*")):
        progress = _apply_entry(registry, archive.read(path, ENTRY_FORMAT))

    registry.resume(progress.state)
    registry.fleet.groups = {baselines.schema.key_of(group.name): group for group in progress.groups}
    source.remembered = dict(progress.remembered)
    if isinstance(source, Feed):
        registry.clock.seconds = progress.cursor
    return Restored(registry, progress.cursor, progress.waiting)


def _read_snapshot(config: Config, baselines: Baselines) -> Snapshot | None:
    """The folder's snapshot, if it has one that is of any use. One of another model is refused."""
    path = config.folder / STATE
    if not path.exists():
        return None
    file = archive.read(path, FORMAT)
    snapshot = file.build(file.content, Snapshot)
    if not baselines.groups and any(len(group.name) != len(config.by) for group in snapshot.progress.groups):
        return None  # `by` was put right before anything was learnt
    if snapshot.streams.model != baselines.identity:
        raise AmissError(f"{path} belongs to another model; delete it to start afresh from {MODEL}")
    return snapshot


def _apply_entry(registry: GroupRegistry, file: archive.Archive) -> Progress:
    """Judge an entry's rows again, and then put in the baselines and the streams that it holds whole."""
    fleet = registry.fleet
    entry = file.build(file.content, Entry)
    changed = entry.baselines.with_detectors(file)
    if changed.schema.columns != fleet.schema.columns:  # the monitor stopped between a new model and its snapshot
        return entry.progress
    for rows in entry.rows:
        frame = unpacked(rows.frame)
        judging.judge_again(fleet, NewRows(frame, rows.judged, rows.excused))
        if isinstance(registry.source, Feed):
            registry.source.keep(frame)

    models = fleet.baselines.by_key | changed.by_key
    kept = tuple(model for key, model in models.items() if key not in entry.forgotten)
    fleet.baselines = changed.replace(groups=kept, pool=fleet.baselines.pool)
    for key in entry.restarted:
        fleet.checker.restart(key)
    fleet.checker.resume(entry.streams)
    registry.resume(entry.progress.state)
    if registry.answer_log.answers:  # their examples are now other objects than those that the engine holds
        for key in fleet.checker.states:
            fleet.checker.reconsider(key)
    return entry.progress


def _starting_baselines(config: Config) -> Baselines:
    """The folder's model, which has gone on learning; or else the file's `model`; or else an empty one."""
    folder = config.folder
    given = None if config.model is None else Baselines.load(config.model)
    saved = Baselines.load(folder / MODEL) if (folder / MODEL).exists() else None
    if saved and not saved.groups and saved.schema.by != tuple(config.by):  # `by` was put right in time
        saved = saved.replace(schema=untrained(config).schema)
    baselines = saved or given or untrained(config)
    schema = baselines.schema

    afresh = f"move {folder} away to start afresh"
    if saved and given and saved.identity != given.identity:
        raise AmissError(f"model: the monitor started from another model than {config.model}; {afresh}")
    wanted_kind = "log" if config.log else "metrics"
    if not schema.ordered or (schema.columns and schema.kind_name != wanted_kind):
        what = "a log" if config.log else "a stream of metrics"
        raise AmissError(f"model: the monitor needs a model of {what}; fit one on {schema.noun}s with times")
    if schema.by != tuple(config.by):
        way_out = f", or {afresh}" if saved else ""
        raise AmissError(f"by: the model's groups are by {list(schema.by)}; say the same{way_out}")
    return baselines.replace(schema=schema.replace(time=TIME, dated=True))
