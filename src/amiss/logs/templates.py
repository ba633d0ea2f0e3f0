"""The method for logs: an event is known by its templates, and by the numbers in them."""

import zlib
from collections.abc import Mapping
from functools import cached_property, partial
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from amiss._utils.arrays import Bools, Floats, Ints, Objects
from amiss._utils.formatting import counted, duration, listing
from amiss.base import MIN_SAMPLES, Mergeable, Scores, State, StreamDetector, StreamParams
from amiss.items import levels
from amiss.logs import blame, volume
from amiss.logs.events import CRASH, FIELD, Events, Parts
from amiss.logs.numbers import Places
from amiss.logs.parameters import Parameters, Seen
from amiss.logs.volume import Buckets, Counts
from amiss.metrics.stream import MetricStream
from amiss.storage.records import Record

NEW_TEMPLATE = 5.0  # its score, and 1 more for each step of severity
ODD_SCORE = 3.0
MAX_TEMPLATES = MAX_REMEMBERED = 100_000
ERROR_QUIET = 1800.0  # seconds without a new error end that incident
MAX_SHAPES = 20_000  # from which parameters are learnt
SCORER_MEMORY = 8  # what `LogScorer` keeps at the start of a stream's memory


class Rarity(Record):
    """A score is −log10 of its p-value. Whatever training showed scores 0, so a log's rate is an upper bound."""

    def p_values(self, scores: Floats) -> Floats:
        return np.asarray(10.0 ** -scores.clip(0, 300))

    def threshold(self, rate: float) -> float:
        return float(-np.log10(rate))


class Sketch(NamedTuple):
    firsts: dict[str, float]  # the time at which each template first came, or NaN
    places: Places
    counts: Counts | None


class Matched(NamedTuple):
    """What a model makes of some events' parts, and of the numbers in them."""

    templates: Objects  # of each part,
    keys: Ints  # a hash of that template,
    is_known: Bools
    severities: Ints
    columns: Ints  # and the column in which it is counted, if it is known; or −1
    place_keys: Ints  # of each number: a hash of its template and its slot,
    places: Ints  # the known place whose key is nearest to that,
    number_scores: Floats  # and its score

    def with_message(self, parts: Parts) -> Ints:
        """Each part's severity, or its event's if that is higher."""
        return np.maximum(self.severities, self.severities[parts.starts[parts.events]])


class Templates(Mergeable[Events, Sketch], StreamDetector[Events]):
    method: ClassVar[str] = "templates"
    own_scorer: ClassVar[str] = "amiss.logs.scorer:LogScorer"
    allowed_lateness: ClassVar[float] = 60.0  # threads write their lines a little out of order
    ordered: bool
    parameters: Parameters
    templates: tuple[str, ...]
    places: Places
    buckets: Buckets | None = None
    volume: MetricStream | None = None  # of the counts in the buckets
    new_errors: float = 0.0  # a second: how often training brought one that its first quarter lacked
    calibration: Rarity = Rarity()

    @classmethod
    def fit(cls, events: Events) -> Self:
        parts = events.parts
        codes, firsts, counts = np.unique(parts.codes, return_index=True, return_counts=True)
        lasts = len(parts.codes) - 1 - np.unique(parts.codes[::-1], return_index=True)[1]
        chosen = np.argsort(-counts, kind="stable")[:MAX_SHAPES].tolist()
        shapes = {parts.shapes[codes[at]]: Seen(int(counts[at]), int(firsts[at]), int(lasts[at])) for at in chosen}
        draft = cls(events.ordered, Parameters.fit(shapes), (), Places.of(np.empty(0, np.int64), np.empty(0)))
        if events.ordered:
            common = pd.Series((found := draft.matched(parts)).templates).value_counts(sort=False).to_dict()
            places = Places.of(found.place_keys, parts.values)
            draft = draft.replace(buckets=Buckets.chosen(events.seconds, common), places=places)
        return draft.fit_sketch(draft.sketch(events, {}), events, {})

    def is_consistent(self) -> bool:
        return self.volume is None or (self.buckets is not None and len(self.volume.names) == volume.COLUMNS)

    def sketch(self, events: Events, options: Mapping[str, object]) -> Sketch:
        parts, found = events.parts, self.matched(events.parts)
        firsts = np.sort(np.unique(found.keys, return_index=True)[1])
        times = dict(zip(found.templates[firsts], events.seconds[parts.events[firsts]].tolist(), strict=True))
        return Sketch(times, Places.of(found.place_keys, parts.values), self.counts(events, found, found.columns))

    def merge(self, first: Sketch, second: Sketch, options: Mapping[str, object]) -> Sketch:
        firsts = first.firsts | {each: min(at, first.firsts.get(each, at)) for each, at in second.firsts.items()}
        counts = first.counts.merged(second.counts) if first.counts and second.counts else first.counts or second.counts
        return Sketch(dict(list(firsts.items())[:MAX_TEMPLATES]), first.places.merged(second.places), counts)

    def fit_sketch(self, sketch: Sketch, sample: Events, options: Mapping[str, object]) -> Self:
        new = self.replace(templates=tuple(sketch.firsts)[:MAX_TEMPLATES], places=sketch.places, volume=None)
        if self.buckets is None or sketch.counts is None:
            return new
        if len(rows := self.buckets.to_learn(sketch.counts, with_pauses=True)) < MIN_SAMPLES:
            return new
        # At first every template is new. Only the later ones say how often new ones come.
        start, span = rows.seconds[0], rows.seconds[-1] - rows.seconds[0]
        late = {each: at for each, at in sketch.firsts.items() if at > start + span / 4}
        fresh = np.bincount(np.searchsorted(rows.seconds, list(late.values()), "right") - 1, minlength=len(rows))
        rows.values[:, volume.NEW] = fresh * (fresh >= volume.MIN_FLOOD)
        errors = {at // ERROR_QUIET for each, at in late.items() if levels.severity_of(each) == levels.ERROR}
        return new.replace(volume=MetricStream.fit(rows), new_errors=max(0, len(errors) - 1) / float(0.75 * span))

    def update(self, events: Events) -> Self:
        sketch = self.sketch(events, {})
        new = self.update_sketch(sketch)
        if self.volume is None or self.buckets is None or sketch.counts is None:
            return new
        rows = self.buckets.to_learn(sketch.counts, with_pauses=False)
        return new.replace(volume=self.volume.update(rows)) if len(rows) else new

    def update_sketch(self, sketch: Sketch) -> Self:
        templates = tuple(dict.fromkeys([*self.templates, *sketch.firsts]))
        return self.replace(templates=templates, places=self.places.merged(sketch.places))

    def step(self, events: Events, state: State, learn: bool) -> Scores:
        """An event's score is its own. `LogScorer` follows what depends on the others."""
        return self.score(events)

    def score(self, events: Events) -> Scores:
        return self.score_matched(events.parts, self.matched(events.parts))

    def score_matched(self, parts: Parts, found: Matched) -> Scores:
        """An event scores as its strangest part does: a new template, or an odd number."""
        by_part, by_number = (
            np.where(found.is_known, 0.0, NEW_TEMPLATE + found.with_message(parts)),
            found.number_scores,
        )
        np.maximum.at(by_part, parts.owners[by_number > 0], by_number[by_number > 0])
        evidence = blame.Evidence(parts, found.templates, found.is_known, by_part, by_number, found.places)
        explain = partial(blame.explain, self._index, self.places, evidence)
        return Scores(np.maximum.reduceat(by_part, parts.starts[:-1]), explain)

    def matched(self, parts: Parts) -> Matched:
        codes, own = np.unique(parts.codes, return_inverse=True)
        if len(remembered := self._remembered) > MAX_REMEMBERED:
            remembered.clear()
        shapes = map(parts.shapes.__getitem__, codes.tolist())
        found = [remembered.get(shape) or remembered.setdefault(shape, self._match(shape)) for shape in shapes]
        templates, numbers = np.array([each[0] for each in found], object), np.array([each[1:] for each in found])
        keys, is_known, severities, columns = numbers.reshape(-1, 4).astype(np.int64)[own].T
        place_keys = keys[parts.owners] * 0x3779B97F4A7C15 + parts.slots
        scores, places = self.places.scores(place_keys, parts.values)
        return Matched(templates[own], keys, is_known == 1, severities, columns, place_keys, places, scores)

    def counts(self, events: Events, found: Matched, columns: Ints, with_odd: bool = False) -> Counts | None:
        """Of the parts, each in its column; and of the statuses of failure. None without times."""
        if self.buckets is None or np.isnan(events.seconds).any():
            return None
        parts, buckets = events.parts, (events.seconds // self.buckets.width).astype(np.int64)
        of_numbers = np.where(with_odd & (found.number_scores > ODD_SCORE), volume.ODD, -1)
        if len(self.places.keys):
            is_status = (self.places.keys[found.places] == found.place_keys) & self.places.is_steady[found.places]
            is_failure = is_status & (parts.values >= 400) & (parts.values < 600)
            of_numbers[is_failure] = volume.STATUS_4XX + (parts.values[is_failure] >= 500)
        owners = np.r_[parts.events, parts.events[parts.owners[of_numbers >= 0]]]
        offsets = (events.clock - events.seconds)[owners]
        return Counts.of(buckets[owners], np.r_[columns, of_numbers[of_numbers >= 0]], offsets)

    def item_columns(self, events: Events) -> Mapping[str, Objects]:
        return {"template": self.matched(events.parts).templates[events.parts.starts[:-1]]}

    @property
    def stream_params(self) -> StreamParams | None:
        if self.volume is not None:
            return self.volume.stream_params
        return StreamParams(columns=volume.COLUMNS) if self.ordered else None

    def start(self) -> State:
        """Its memory holds the scorer's, the bucket that is filling, and then the volume's own."""
        own = np.zeros(SCORER_MEMORY + volume.MEMORY)
        own[SCORER_MEMORY + volume.BUCKET] = np.nan
        return State(np.append(own, self.volume.start().memory if self.volume else []))

    def suits(self, state: State) -> bool:
        of_volume = state.replace(memory=state.memory[SCORER_MEMORY + volume.MEMORY :])
        return super().suits(state) and (not self.volume or self.volume.suits(of_volume))

    @property
    def outlier_cutoff(self) -> float:
        return ODD_SCORE

    def facts(self) -> list[str]:
        facts = [counted(sum(not each.startswith(FIELD) for each in self.templates), "template")]
        facts += [counted(steady, "steady number")] if (steady := int(self.places.is_steady.sum())) else []
        facts += [f"too various to judge: {listing(self.parameters.fields)}"] if self.parameters.fields else []
        if self.volume is not None and self.buckets is not None:
            return [*facts, f"counted every {duration(self.buckets.width)}"]
        return [*facts, "too short a time, or too few events, to judge how often they come"] if self.ordered else facts

    def _match(self, shape: str) -> tuple[str, int, bool, int, int]:
        template = self.parameters.template_of(shape)
        template = template if template in self._known or not self.templates else self.parameters.widened(template)
        is_field = template.startswith(FIELD)
        severity = levels.ERROR * bool(CRASH.match(template)) if is_field else levels.severity_of(template)
        column = (self.buckets.column_of if self.buckets else {}).get(template, -1 if is_field else severity)
        key = zlib.crc32(data := template.encode()) << 30 ^ zlib.adler32(data)
        return template, key, template in self._known, severity, column

    @cached_property
    def _known(self) -> set[str]:
        return set(self.templates)

    @cached_property
    def _index(self) -> blame.Index:
        return blame.Index(self.templates)

    @cached_property
    def _remembered(self) -> dict[str, tuple[str, int, bool, int, int]]:
        return {}
