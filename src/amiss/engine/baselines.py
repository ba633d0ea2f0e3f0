"""All that a model knows, as one value that never changes: learning makes a new one."""

import inspect
import secrets
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np
from msgspec import field

from amiss import kinds
from amiss._utils.formatting import counted, listing, suggestion
from amiss._utils.progress import steps
from amiss.base import MIN_SAMPLES, Detector
from amiss.engine import cadence
from amiss.engine.cadence import Cadence
from amiss.errors import AmissError, log
from amiss.io.table import Table
from amiss.schema import labels
from amiss.schema.batch import Batch, learnable
from amiss.schema.schema import Key, Schema, key_of, title_of
from amiss.storage import archive
from amiss.storage.atomic import PathLike
from amiss.storage.records import Record

FORMAT = archive.Format("model", "restore it from a copy, or fit it again")


class TooLittle(AmissError):
    """No group has normal items enough. `count` is the most that any has."""

    def __init__(self, message: str, count: int = 0) -> None:
        super().__init__(message)
        self.count = count


def new_identity() -> str:
    return secrets.token_hex(16)


class GroupModel(Record):
    """One group's detector, and how many items it has learnt."""

    name: Key
    count: int
    method: str
    detector: Any  # a Detector, of the class that `method` names
    cadence: Cadence | None = None  # of a stream with times
    identity: str = field(default_factory=new_identity)  # ties states to this fit; `update` keeps it


class Baselines(Record):
    schema: Schema
    method: str | None  # as the user chose it
    options: dict[str, Any]
    groups: tuple[GroupModel, ...] = ()
    too_small: tuple[Key, ...] = ()
    history: tuple[str, ...] = ()  # what was learnt, from where
    identity: str = field(default_factory=new_identity)  # ties states to this model

    def __post_init__(self) -> None:
        detector = self.detector_class
        known = list(inspect.signature(detector.fit).parameters)[1:]
        for option in self.options.keys() - known:
            way_out = suggestion(option, known) if known else "it has none"
            raise AmissError(f"the method {detector.method} has no option {option!r}; {way_out}")

    @property
    def detector_class(self) -> type[Detector[Any]]:
        return kinds.detector_class(self.schema.kind, self.method)

    @cached_property
    def detectors(self) -> dict[Key, Detector[Any]]:
        return {key: group.detector for key, group in self.by_key.items()}

    @cached_property
    def by_key(self) -> dict[Key, GroupModel]:
        return {key_of(group.name): group for group in self.groups}

    def normal_part(self, table: Table) -> tuple[Batch, str]:
        """Read the rows that no label marks, and say what they are."""
        schema, note = self.schema, ""
        label = labels.column_of(table.frame, schema)
        if label is not None:
            marked = labels.marked(table.frame[label], schema.normal_label)
            if marked.all():
                raise AmissError(
                    f"{label!r} marks every {schema.noun} of {table.name} as abnormal; "
                    "to learn them all the same, remove that column"
                )
            if marked.any():
                note = f", without {marked.sum():,} that {label} marks"
                log.warning(f"Left out {counted(int(marked.sum()), schema.noun)} that {label!r} marks.")
                table = table.take(np.flatnonzero(~marked))
        data = learnable(table, schema)
        if repeated := len(table) - len(data.unreadable) - sum(len(group.rows) for group in data.groups.values()):
            note += f", without {repeated:,} that came twice"
        if data.unreadable:
            note += f", without {len(data.unreadable):,} that could not be read"
            log.warning(f"Left out what could not be read: {data.unreadable_places()}.")
        return data, f"{counted(len(table) - len(data.unreadable) - repeated, schema.noun)} of {table.name}{note}"

    def knowing(self, data: Batch) -> Self:
        """These baselines with what the data adds: levels of categories, and how its times are written."""
        schema = self.schema.replace(columns=getattr(data.items, "columns", self.schema.columns))
        if data.times is not None and schema.dated is None:
            schema = schema.replace(dated=not np.isnan(data.times.clock[0]), date_order=data.times.date_order)
        return self.replace(schema=schema)

    def learning(self, data: Batch, source: str) -> Self:
        """These baselines with more normal data: known groups are updated, and new ones fitted."""
        schema = self.knowing(data).schema
        groups = dict(self.by_key)
        small = {
            key: group for key, group in data.groups.items() if key not in groups and len(group.rows) < MIN_SAMPLES
        }
        if len(small) == len(data.groups):
            raise self._too_little(data)
        if small:
            log.warning(
                f"No baseline for {listing(f'{title_of(g.name)} ({len(g.rows)})' for g in small.values())}: "
                f"a group needs {counted(MIN_SAMPLES, schema.noun)}. Give it one with amiss update."
            )
        for key in steps([key for key in data.groups if key not in small], "Learning"):
            name, rows = data.groups[key]
            items, known = data.items[rows], groups.get(key)
            detector = known.detector.update(items) if known else self.fitted(items)
            group = known or GroupModel(name, 0, detector.method, detector)
            group = group.replace(count=group.count + len(rows), method=detector.method, detector=detector)
            if schema.ordered and data.times is not None:
                group = group.replace(cadence=cadence.updated(group.cadence, data.times.seconds[rows]))
            groups[key] = group
        waiting = {key_of(name): name for name in (*self.too_small, *(group.name for group in small.values()))}
        too_small = tuple(name for key, name in waiting.items() if key not in groups)
        history = (*self.history, source)
        return self.replace(schema=schema, groups=tuple(groups.values()), too_small=too_small, history=history)

    def holding(self, groups: Iterable[GroupModel], source: str) -> Self:
        """These decisions, with detectors that were fitted elsewhere."""
        return self.replace(groups=tuple(groups), history=(source,))

    def fitted(self, items: Any) -> Detector[Any]:
        """A new detector, by this model's method and options."""
        if self.method is None and self.detector_class.is_large(items):
            return kinds.detector_class(self.schema.kind, kinds.WHEN_LARGE[self.schema.kind]).fit(items)
        return self.detector_class.fit(items, **self.options)

    def describe(self) -> Iterator[str]:
        """Every decision and what was learnt, a line each."""
        schema = self.schema
        options = "".join(f", {name}={value}" for name, value in self.options.items())
        yield f"learnt from: {'; then '.join(self.history[:1] + self.history[1:][-3:])}"
        yield from schema.describe()
        methods = dict.fromkeys(group.method for group in self.groups)
        large = ", as the data is large" * (methods.keys() != {self.detector_class.method})
        yield f"method: {listing(methods)}{large}{options}"
        if schema.by:
            yield f"groups: {len(self.groups):,}, by {listing(schema.by)}"
        for group in self.groups[:10]:
            facts = "; ".join([counted(group.count, schema.noun), *group.detector.facts()])
            yield f"  {title_of(group.name)}: {facts}" if schema.by else f"baseline: {facts}"
        if self.groups[10:]:
            yield f"  and {len(self.groups) - 10:,} more"
        if self.too_small:
            small = listing(map(title_of, self.too_small))
            yield f"no baseline, with under {counted(MIN_SAMPLES, schema.noun)}: {small}"

    def save(self, path: PathLike) -> None:
        archive.write(path, FORMAT, self)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        return cls.of_archive(archive.read(path, FORMAT))

    @classmethod
    def of_archive(cls, file: archive.Archive) -> Self:
        saved = file.build(file.content, cls)
        groups = [
            group.replace(detector=file.build(group.detector, kinds.detector_class(saved.schema.kind, group.method)))
            for group in saved.groups
        ]
        if not all(group.detector.takes(saved.schema.columns, saved.schema.width) for group in groups):
            raise file.damaged()
        return saved.replace(groups=tuple(groups))

    def _too_little(self, data: Batch) -> TooLittle:
        name, rows = max(data.groups.values(), key=lambda group: len(group.rows), default=((), ()))
        have = counted(len(rows), f"normal {self.schema.noun}")
        where = f" in its largest group, {title_of(name)}" if self.schema.by else ""
        way_out = f". For one baseline of all groups, give --categories {','.join(self.schema.by)}" if where else ""
        return TooLittle(
            f"{data.table.name} has {have}{where}; a baseline needs at least {MIN_SAMPLES}{way_out}", len(rows)
        )
