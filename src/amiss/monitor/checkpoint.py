"""The monitor's state folder: a model that `amiss check` can read, a snapshot of all else, and a journal since then.

Every row changes every stream's state, but the rows are a thousandth of its size. So a checkpoint adds an entry to the
journal: the new rows, and the few groups that judging those again would not restore. Now and then a snapshot replaces
the journal.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from amiss.core.arrays import Bools, Ints
from amiss.core.storage import archive, atomic
from amiss.core.storage.records import Record, Shape
from amiss.engine.baselines import Baselines, new_identity
from amiss.engine.checker import CheckerState
from amiss.errors import AmissError
from amiss.monitor.config import Config
from amiss.monitor.groups import judging
from amiss.monitor.groups.registry import Books, GroupRegistry, NewRows, WatchedGroup, untrained
from amiss.monitor.notices import Notice
from amiss.monitor.sources.feeds import Feed, packed, unpacked
from amiss.monitor.sources.history import TIME, History, joined

FORMAT = archive.Format("monitor", "delete it: the monitor keeps its model, and starts afresh from that")
ENTRY_FORMAT = archive.Format("journal", "delete the folder that it is in: the monitor reads on from its last snapshot")
MODEL, STATE, JOURNAL, INBOX = "model.amiss", "monitor.state", "journal", "inbox"
MAX_BATCHES, MAX_CELLS = 100, 5_000_000  # in the journal, which a restart judges again
MAX_TOUCHED = 0.25  # of the groups, in one entry


class Progress(Record):
    """What is small enough to write whole each time."""

    groups: list[WatchedGroup]
    books: Books
    waiting: list[Notice]  # that may not have been delivered
    cursor: float | None  # the source has been read up to here
    remembered: dict[str, str]  # by the source


class Snapshot(Record):
    streams: CheckerState  # as `check --state` keeps them
    progress: Progress
    recording: Annotated[NDArray[np.uint8], Shape("bytes")]  # the latest rows of a source without history
    identity: str  # begins the names of its journal's entries


class StoredRows(Record):
    frame: Annotated[NDArray[np.uint8], Shape("bytes")]
    judged: Annotated[Ints, Shape("judged")]
    excused: Annotated[Bools, Shape("rows", "columns")] | None


class Entry(Record):
    rows: list[StoredRows]
    baselines: Baselines  # of the groups whose own have changed
    streams: CheckerState  # of those, and of the groups with incidents
    restarted: list[tuple[str, ...]]  # the keys of all these; one that has no stream here starts afresh
    forgotten: list[tuple[str, ...]]
    progress: Progress


@contextmanager
def held(folder: Path) -> Iterator[None]:
    """Make the folder, for its owner alone, and keep other monitors out of it."""
    make_folder(folder)
    with atomic.locked(folder / STATE, "another monitor; stop that one, or give each its own `state`"):
        yield


def make_folder(folder: Path) -> None:
    try:
        for each in (folder, folder / INBOX, folder / JOURNAL):
            each.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise AmissError(f"cannot use the state folder {folder}: {error.strerror}; set `state` to another") from None


def is_held(folder: Path) -> bool:
    try:
        with atomic.locked(folder / STATE, "a monitor"):
            return False
    except AmissError:
        return True


class Checkpoints:
    """Writes one registry's checkpoints. The first is a snapshot."""

    def __init__(self, registry: GroupRegistry) -> None:
        self.registry, self.folder = registry, registry.config.folder
        self._identity: str | None = None  # of the last snapshot, if entries may follow it
        self._in_model: Baselines | None = None
        self._in_journal = registry.baselines
        self._entries = self._batches = self._cells = 0

    def save(self, cursor: float | None, waiting: list[Notice], whole: bool = False) -> None:
        registry, before = self.registry, self._in_journal
        progress = Progress(list(registry.groups.values()), registry.books, waiting, cursor, registry.source.remembered)
        unsaved, touched = (
            registry.unsaved,
            registry.touched | {key for key in registry.groups if not registry.is_calm(key)},
        )
        registry.unsaved, registry.touched = [], set()
        identity, self._identity = self._identity, None  # so that a save that fails is followed by a snapshot
        self._batches += max(1, len(unsaved))
        self._cells += sum(each.frame.size for each in unsaved)
        is_long = self._batches > MAX_BATCHES or self._cells > MAX_CELLS
        is_wide = len(touched) > MAX_TOUCHED * len(registry.groups) or registry.schema != before.schema
        is_wide = is_wide or registry.baselines.pool is not before.pool
        if whole or identity is None or is_long or is_wide:
            self._identity = self._write_snapshot(progress)
        else:
            now = registry.baselines.by_key
            changed = tuple(model for key, model in now.items() if before.by_key.get(key) is not model)
            entry = Entry(
                [StoredRows(packed(frame), judged, excused) for frame, judged, excused in unsaved],
                registry.baselines.replace(groups=changed, pool=None),  # which changes only with a snapshot
                registry.checker.saved(touched),
                sorted(touched),
                sorted(before.by_key.keys() - now.keys()),
                progress,
            )
            archive.write(self.folder / JOURNAL / f"{identity}-{self._entries:04}", ENTRY_FORMAT, entry)
            self._identity, self._entries = identity, self._entries + 1
        self._in_journal = registry.baselines

    def _write_snapshot(self, progress: Progress) -> str:
        """The model goes first. A state that is a little older than its model is still valid."""
        registry, identity = self.registry, new_identity()
        if registry.baselines is not self._in_model:
            registry.baselines.save(self.folder / MODEL)
            self._in_model = registry.baselines
        recording = packed(joined(registry.source.frames if isinstance(registry.source, Feed) else []))
        archive.write(self.folder / STATE, FORMAT, Snapshot(registry.checker.saved(), progress, recording, identity))
        for entry in (self.folder / JOURNAL).glob("*-*"):
            entry.unlink(missing_ok=True)
        self._entries = self._batches = self._cells = 0
        return identity


def restore(config: Config, source: History) -> tuple[GroupRegistry, float | None, list[Notice]]:
    """The groups, how far the source has been read, and the notices that may not have been delivered."""
    folder, stored = config.folder, _baselines(config)
    baselines = stored.replace(schema=stored.schema.replace(exact_groups=config.has_history))
    if not (folder / STATE).exists():
        return GroupRegistry(config, source, baselines), None, []
    file = archive.read(folder / STATE, FORMAT)
    saved = file.build(file.content, Snapshot)
    if not baselines.groups and any(len(group.name) != len(config.by) for group in saved.progress.groups):
        return GroupRegistry(config, source, baselines), None, []  # `by` was put right before anything was learnt
    if saved.streams.model != baselines.identity:
        raise AmissError(f"{folder / STATE} belongs to another model; delete it to start afresh from {MODEL}")
    keys = {key: baselines.schema.key_of(model.name) for key, model in stored.by_key.items()}
    streams = saved.streams.replace(groups=[(keys.get(key, key), state) for key, state in saved.streams.groups])
    registry, progress = GroupRegistry(config, source, baselines, streams), saved.progress
    registry.books = progress.books  # for its answers, by which the journal's rows were judged
    if isinstance(source, Feed):
        source.frames = list(filter(len, [unpacked(saved.recording)]))
    for path in sorted((folder / JOURNAL).glob(f"{saved.identity}-*")):
        progress = _replayed(registry, archive.read(path, ENTRY_FORMAT))
    registry.groups = {baselines.schema.key_of(group.name): group for group in progress.groups}
    registry.books, source.remembered = progress.books, dict(progress.remembered)
    registry.clock = progress.cursor if isinstance(source, Feed) else None
    return registry, progress.cursor, progress.waiting


def _replayed(registry: GroupRegistry, file: archive.Archive) -> Progress:
    entry, checker = file.build(file.content, Entry), registry.checker
    changed = entry.baselines.with_detectors(file)
    if changed.schema.columns != registry.schema.columns:  # it stopped between a new model and its snapshot
        return entry.progress
    for rows in entry.rows:
        judging.replay(registry, NewRows(frame := unpacked(rows.frame), rows.judged, rows.excused))
        if isinstance(registry.source, Feed):
            registry.source.keep(frame)
    models = registry.baselines.by_key | changed.by_key
    checker.baselines = changed.replace(
        groups=tuple(each for key, each in models.items() if key not in entry.forgotten), pool=registry.baselines.pool
    )
    for key in entry.restarted:
        checker.restart(key)
    checker.resume(entry.streams)
    registry.books = entry.progress.books
    for key in checker.states if registry.books.answers else ():  # their examples are now other objects
        checker.reconsider(key)
    return entry.progress


def _baselines(config: Config) -> Baselines:
    """The folder's own model, which has learnt since; or else the one to start from."""
    folder = config.folder
    given = None if config.model is None else Baselines.load(config.model)
    own = Baselines.load(folder / MODEL) if (folder / MODEL).exists() else None
    if own and not own.groups and own.schema.by != tuple(config.by):
        own = own.replace(schema=untrained(config).schema)
    baselines, afresh = own or given or untrained(config), f"move {folder} away to start afresh"
    schema = baselines.schema
    if own and given and own.identity != given.identity:
        raise AmissError(f"model: the monitor started from another model than {config.model}; {afresh}")
    wanted = "log" if config.log else "metrics"
    if not schema.ordered or (schema.columns and schema.kind_name != wanted):
        what = "a log" if config.log else "a stream of metrics"
        raise AmissError(f"model: the monitor needs a model of {what}; fit one on {schema.noun}s with times")
    if schema.by != tuple(config.by):
        way_out = f", or {afresh}" if own else ""
        raise AmissError(f"by: the model's groups are by {list(schema.by)}; say the same{way_out}")
    return baselines.replace(schema=schema.replace(time=TIME, dated=True))
