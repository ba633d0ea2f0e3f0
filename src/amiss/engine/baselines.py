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
from amiss.detector import MIN_SAMPLES, Calibration, Detector, Items, StreamDetector
from amiss.drift.profile import Profile
from amiss.engine.faults.doubled import Doubled
from amiss.engine.faults.known import KnownFaults
from amiss.engine.pool import PoolModel
from amiss.errors import AmissError
from amiss.schema.batch import Key, title_of
from amiss.schema.schema import Schema
from amiss.schema.uniqueness import Uniqueness

FORMAT = archive.Format("model", "restore it from a copy, or fit it again")
DESCRIBED_GROUPS = 10  # that a description gives a line each
DESCRIBED_UPDATES = 3  # the latest, which it names after the first fit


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

    @property
    def calibration(self) -> Calibration:
        """What turns its items' scores into p-values. With known faults, a score is the higher of two."""
        if self.is_taught:
            return Doubled(self.detector.calibration)
        return self.detector.calibration

    def facts(self, noun: str) -> list[str]:
        """Return phrases on what it has learnt. `noun` is what one of its items is called."""
        facts = [counted(self.count, noun), *self.detector.facts()]
        if self.faults is not None and len(self.faults.faults):
            faults = counted(len(self.faults.faults), "known fault")
            if self.is_taught:
                facts.append(f"finds the like of {faults}")
            else:
                facts.append(f"{faults}, with too few examples to teach yet")
        return facts

    @property
    def stream_detector(self) -> StreamDetector[Items]:
        """The detector, of a group that is a stream."""
        assert isinstance(self.detector, StreamDetector)
        return self.detector


class Baselines(Record):
    """What a model file holds: how to read the input, and a `GroupModel` for each group."""

    schema: Schema
    method: str | None  # as the user chose it
    options: dict[str, object]  # of the method
    groups: tuple[GroupModel, ...] = ()
    too_small: tuple[Key, ...] = ()  # groups that had too few items for a baseline
    history: tuple[str, ...] = ()  # what was learnt, from where
    identity: str = field(default_factory=new_identity)  # ties states to this model
    pool: PoolModel | None = None  # of a stream's groups together, if they are many
    uniqueness: Uniqueness | None = None  # of a table of independent rows

    def __post_init__(self) -> None:
        detector = self.detector_class
        if (self.schema.context or self.schema.calendar) and not detector.takes_circumstances:
            raise AmissError(f"the method {detector.method} takes no context and no calendar here; drop --method")
        allowed = list(inspect.signature(detector.fit).parameters)[1:]  # all but the items
        for option in self.options.keys() - allowed:
            way_out = suggestion(option, allowed) if allowed else "it has none"
            raise AmissError(f"the method {detector.method} has no option {option!r}; {way_out}")

    @property
    def detector_class(self) -> type[Detector[Items]]:
        """The class of the method that the user chose, or else of the kind's default."""
        kind = self.schema.kind
        method = kind.default_method(self.schema) if self.method is None else self.method
        return kind.detector_class(method, self.schema.ordered)

    @cached_property
    def by_key(self) -> dict[Key, GroupModel]:
        return {self.schema.key_of(group.name): group for group in self.groups}

    @cached_property
    def interval(self) -> float:
        """The median over the groups of the usual seconds between rows; 0 if none has an interval."""
        all_params = (group.detector.stream_params for group in self.groups)
        intervals = sorted(params.interval for params in all_params if params and params.interval > 0)
        return intervals[len(intervals) // 2] if intervals else 0.0

    def fitted(self, items: Items) -> Detector[Items]:
        """Fit a new detector with this model's method and options. A default method may give way on large data."""
        kind = self.schema.kind
        if self.method is None and kind.method_for_large_data and self.detector_class.is_large(items):
            large = kind.detector_class(kind.method_for_large_data)
            shared = self.options.keys() & inspect.signature(large.fit).parameters.keys()
            return large.fit(items, **{name: self.options[name] for name in shared})
        return self.detector_class.fit(items, **self.options)

    def describe(self) -> Iterator[str]:
        """Yield a line for every decision, and for what was learnt."""
        schema = self.schema
        options = "".join(f", {name}={value}" for name, value in self.options.items())
        history = self.history[:1] + self.history[1:][-DESCRIBED_UPDATES:]
        yield f"learnt from: {'; then '.join(history)}"
        yield from schema.describe()
        methods = dict.fromkeys(group.method for group in self.groups)
        large = "" if methods.keys() == {self.detector_class.method} else ", as the data is large"
        yield f"method: {listing(methods)}{large}{options}"
        if schema.by:
            yield f"groups: {len(self.groups):,}, by {listing(schema.by)}"
        if self.pool is not None:
            yield "a small change in most groups together is told too"
        for group in self.groups[:DESCRIBED_GROUPS]:
            title = f"  {title_of(group.name)}" if schema.by else "baseline"
            yield f"{title}: {'; '.join(group.facts(schema.noun))}"
        if len(self.groups) > DESCRIBED_GROUPS:
            yield f"  and {len(self.groups) - DESCRIBED_GROUPS:,} more"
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
        """Finish reading these baselines from a file: build each detector from its plain data, and check it."""
        groups = []
        for group in self.groups:
            detector_class = self.schema.kind.detector_class(group.method, self.schema.ordered)
            groups.append(group.replace(detector=file.build(group.detector, detector_class)))
        if not all(group.detector.takes(self.schema.columns, self.schema.width) for group in groups):
            raise file.damaged()
        return self.replace(groups=tuple(groups))
