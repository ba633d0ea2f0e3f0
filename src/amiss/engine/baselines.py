"""All that a model knows, as one value that never changes: learning makes a new one."""

import inspect
import secrets
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Self

from msgspec import field

from amiss.alerting.examples import Example
from amiss.alerting.silence import Cadence
from amiss.core.formatting import counted, listing, suggestion
from amiss.core.storage import archive
from amiss.core.storage.atomic import PathLike
from amiss.core.storage.records import Record
from amiss.detector import MIN_SAMPLES, Detector, Items, StreamDetector
from amiss.drift.profile import Profile
from amiss.engine.faults.known import KnownFaults
from amiss.engine.pool import PoolModel
from amiss.errors import AmissError
from amiss.schema.batch import Key, title_of
from amiss.schema.schema import Schema
from amiss.schema.uniqueness import Uniqueness

FORMAT = archive.Format("model", "restore it from a copy, or fit it again")


if TYPE_CHECKING:
    StoredDetector = Detector[Items]
else:  # msgspec leaves it as plain data, until `Baselines.of_archive` knows its class
    StoredDetector = object


def new_identity() -> str:
    return secrets.token_hex(16)


class GroupModel(Record):
    """One group's detector, and how many items it has learnt."""

    name: Key
    count: int
    method: str
    detector: "StoredDetector"  # of the class that `method` names
    cadence: Cadence | None = None  # of a stream with times
    identity: str = field(default_factory=new_identity)  # ties states to this fit; `update` keeps it
    profile: Profile | None = None  # of independent items
    examples: tuple[Example, ...] = ()  # from the faults that a stream's history had marked
    faults: KnownFaults | None = None  # the independent items that a label had marked

    @property
    def is_taught(self) -> bool:
        """Whether known faults score its items too."""
        return self.faults is not None and self.faults.likeness is not None

    def taught_by(self) -> list[str]:
        """A phrase on its known faults, if it has any."""
        if self.faults is None or not len(self.faults.faults):
            return []
        known = counted(len(self.faults.faults), "known fault")
        return [f"finds the like of {known}" if self.is_taught else f"{known}, with too few examples to teach yet"]

    @property
    def stream_detector(self) -> StreamDetector[Items]:
        """The detector, of a group that is a stream."""
        assert isinstance(self.detector, StreamDetector)
        return self.detector


class Baselines(Record):
    schema: Schema
    method: str | None  # as the user chose it
    options: dict[str, object]
    groups: tuple[GroupModel, ...] = ()
    too_small: tuple[Key, ...] = ()
    history: tuple[str, ...] = ()  # what was learnt, from where
    identity: str = field(default_factory=new_identity)  # ties states to this model
    pool: PoolModel | None = None  # of a stream's groups together, if they are many
    uniqueness: Uniqueness | None = None  # of a table of independent rows

    def __post_init__(self) -> None:
        detector = self.detector_class
        if (self.schema.context or self.schema.calendar) and not detector.takes_circumstances:
            raise AmissError(f"the method {detector.method} takes no context and no calendar here; drop --method")
        known = list(inspect.signature(detector.fit).parameters)[1:]
        for option in self.options.keys() - known:
            way_out = suggestion(option, known) if known else "it has none"
            raise AmissError(f"the method {detector.method} has no option {option!r}; {way_out}")

    @property
    def detector_class(self) -> type[Detector[Items]]:
        kind = self.schema.kind
        method = kind.default_method(self.schema) if self.method is None else self.method
        return kind.detector_class(method, self.schema.ordered)

    @cached_property
    def by_key(self) -> dict[Key, GroupModel]:
        return {self.schema.key_of(group.name): group for group in self.groups}

    @cached_property
    def interval(self) -> float:
        """The usual seconds between a group's rows, or 0."""
        steps = (params.interval for each in self.groups if (params := each.detector.stream_params))
        known = sorted(step for step in steps if step > 0)
        return known[len(known) // 2] if known else 0.0

    def fitted(self, items: Items) -> Detector[Items]:
        """A new detector, by this model's method and options."""
        kind = self.schema.kind
        if self.method is None and kind.method_for_large_data and self.detector_class.is_large(items):
            large = kind.detector_class(kind.method_for_large_data)
            shared = self.options.keys() & inspect.signature(large.fit).parameters.keys()
            return large.fit(items, **{name: self.options[name] for name in shared})
        return self.detector_class.fit(items, **self.options)

    def describe(self) -> Iterator[str]:
        """Every decision and what was learnt, a line each."""
        schema = self.schema
        options = "".join(f", {name}={value}" for name, value in self.options.items())
        yield f"learnt from: {'; then '.join(self.history[:1] + self.history[1:][-3:])}"
        yield from schema.describe()
        methods = dict.fromkeys(group.method for group in self.groups)
        large = "" if methods.keys() == {self.detector_class.method} else ", as the data is large"
        yield f"method: {listing(methods)}{large}{options}"
        if schema.by:
            yield f"groups: {len(self.groups):,}, by {listing(schema.by)}"
        if self.pool is not None:
            yield "a small change in most groups together is told too"
        for group in self.groups[:10]:
            facts = "; ".join([counted(group.count, schema.noun), *group.detector.facts(), *group.taught_by()])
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
        return file.build(file.content, cls).with_detectors(file)

    def with_detectors(self, file: archive.Archive) -> Self:
        """These baselines, which were read from a file, with each detector made from its plain data."""
        kind, ordered = self.schema.kind, self.schema.ordered
        groups = [
            group.replace(detector=file.build(group.detector, kind.detector_class(group.method, ordered)))
            for group in self.groups
        ]
        if not all(group.detector.takes(self.schema.columns, self.schema.width) for group in groups):
            raise file.damaged()
        return self.replace(groups=tuple(groups))
