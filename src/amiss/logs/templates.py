"""The method for logs: an event is known by its templates, and by the numbers in them."""

import re
import zlib
from collections import Counter
from collections.abc import Mapping
from functools import cached_property, partial
from itertools import islice
from typing import ClassVar, NamedTuple, Self, cast

import numpy as np

from amiss.core.arrays import Floats, Ints, Objects, Records
from amiss.core.formatting import counted, duration, listing
from amiss.core.storage.records import Record
from amiss.detector import MIN_SAMPLES, Mergeable, Scores, State, StreamParams
from amiss.engine.params import CheckParams
from amiss.engine.scorer import GroupScorer, SelfScoring, Track
from amiss.items import levels
from amiss.logs import blame, durations, tallies, trouble
from amiss.logs.counting import MEMORY, MEMORY_SIZE, MIN_FLOOD, NOTES_SIZE
from amiss.logs.events import Events, Parts
from amiss.logs.matching import TEMPLATE, Matched
from amiss.logs.new_errors import LATENESS
from amiss.logs.numbers import Places
from amiss.logs.parameters import Parameters
from amiss.logs.scorer import LogScorer
from amiss.logs.shapes import FIELD
from amiss.logs.volume import Buckets, Counts, Volume
from amiss.logs.words import Seen

MAX_TEMPLATES = 100_000  # bounds a model's size
MAX_CACHED = 100_000  # shapes whose templates are cached
MAX_SHAPES = 20_000  # parameters are learnt from the commonest so many, which bounds the time of a fit
WARM_UP = 1 / 4  # of training. At first every template is new, so only later ones say how often new ones come.
MAX_SCORE = 300  # a higher score's p-value would round to 0
OF_HTTP = re.compile(r"\b(?:GET|POST|PUT|PATCH|DELETE|HEAD|GIN)\b|(?i:http|status|respon|request|upstream|\bcode\b)")


class Rarity(Record):
    """A score is −log10 of its p-value. Whatever training showed scores 0, so a log's rate is an upper bound."""

    def p_values(self, scores: Floats) -> Floats:
        return np.asarray(10.0 ** -np.minimum(scores, MAX_SCORE))

    def threshold(self, rate: float) -> float:
        return float(-np.log10(rate))


class Sketch(NamedTuple):
    """What a fit needs of one chunk. The sketches of a large file's chunks are merged."""

    firsts: dict[str, float]  # the time at which each template first came, or NaN
    places: Places
    counts: Counts | None


class Templates(Mergeable[Events, Sketch], SelfScoring[Events]):
    """Knows the templates of a log, the numbers in each, and how often they come.

    An event is scored alone, by its templates and numbers. `LogScorer` adds what depends on the other events.
    """

    method: ClassVar[str] = "templates"
    describes_items: ClassVar[bool] = True
    allowed_lateness: ClassVar[float] = LATENESS
    ordered: bool
    parameters: Parameters
    templates: tuple[str, ...]
    places: Places
    buckets: Buckets | None = None  # None if the log has no times, or too few events to count
    volume: Volume | None = None  # judges the buckets. None if training had too few of them.
    calibration: Rarity = Rarity()

    @classmethod
    def fit(cls, events: Events) -> Self:
        no_places = Places.of(np.empty(0, np.int64), np.empty(0))
        draft = cls(events.ordered, Parameters.fit(_commonest_shapes(events.parts)), (), no_places)
        if events.ordered:
            draft = draft._with_channels(events)
        return draft.fit_sketch(draft.sketch(events, {}), events, {})

    def _with_channels(self, events: Events) -> Self:
        """Choose the buckets of time, and what is counted and timed in them. Debugging events are neither."""
        parts = events.parts
        matched = self.matched(parts)
        message_shapes = parts.codes[parts.starts[parts.events]]  # for each part, that of its event's message
        is_counted = matched.traits["severity"][message_shapes] != levels.DEBUG
        template_counts: Counter[str] = Counter()
        for code, count in enumerate(np.bincount(parts.codes[is_counted]).tolist()):
            template_counts[matched.templates[code]] += count

        places = Places.of(matched.numbers["key"], parts.values)
        buckets = Buckets.choose(events.seconds, template_counts)
        if buckets is not None:
            bucket_count = np.ptp(events.seconds[np.isfinite(events.seconds)]) / buckets.width
            timed = durations.choose_durations(parts, matched, places, min_events=bucket_count)
            buckets = buckets.with_durations(timed)
        return self.replace(buckets=buckets, places=places)

    def is_consistent(self) -> bool:
        return self.volume is None or (self.buckets is not None and len(self.volume.names) == len(self.buckets.columns))

    def sketch(self, events: Events, options: Mapping[str, object]) -> Sketch:
        parts = events.parts
        matched = self.matched(parts)
        codes, firsts = np.unique(parts.codes, return_index=True)
        seconds = events.seconds[parts.events[firsts]]
        times: dict[str, float] = {}
        for at in np.argsort(firsts).tolist():
            times.setdefault(matched.templates[codes[at]], float(seconds[at]))
        counts = None
        if self.buckets is not None and events.has_times:
            counts = Counts.of(self.tallies(parts, matched, None), events.seconds, events.clock, self.buckets.width)
        return Sketch(times, Places.of(matched.numbers["key"], parts.values), counts)

    def merge(self, first: Sketch, second: Sketch, options: Mapping[str, object]) -> Sketch:
        firsts = dict(first.firsts)
        for template, time in second.firsts.items():
            firsts[template] = min(time, firsts.get(template, time))
        counts = first.counts or second.counts
        if first.counts and second.counts:
            counts = first.counts.merged(second.counts)
        return Sketch(dict(islice(firsts.items(), MAX_TEMPLATES)), first.places.merged(second.places), counts)

    def fit_sketch(self, sketch: Sketch, sample: Events, options: Mapping[str, object]) -> Self:
        fitted = self.replace(templates=tuple(sketch.firsts)[:MAX_TEMPLATES], places=sketch.places, volume=None)
        if self.buckets is None or sketch.counts is None:
            return fitted
        buckets = self.buckets.with_common_pools(sketch.counts)
        rows = buckets.training_rows(sketch.counts, with_pauses=True)
        if len(rows) < MIN_SAMPLES:
            return fitted
        rows.values[:, tallies.NEW] = _new_template_counts(sketch.firsts, rows.seconds)
        return fitted.replace(buckets=buckets, volume=Volume.fit(rows))

    def update(self, events: Events) -> Self:
        sketch = self.sketch(events, {})
        new = self.update_sketch(sketch)
        if self.volume is None or self.buckets is None or sketch.counts is None:
            return new
        rows = self.buckets.training_rows(sketch.counts, with_pauses=False)
        return new.replace(volume=self.volume.update(rows)) if len(rows) else new

    def update_sketch(self, sketch: Sketch) -> Self:
        templates = tuple(dict.fromkeys([*self.templates, *sketch.firsts]))
        return self.replace(templates=templates, places=self.places.merged(sketch.places))

    def step(self, events: Events, state: State, learn: bool) -> Scores:
        """An event's score is its own. `LogScorer` follows what depends on the others."""
        return self.score(events)

    def score(self, events: Events) -> Scores:
        return self.score_matched(events.parts, self.matched(events.parts))

    def score_matched(self, parts: Parts, matched: Matched) -> Scores:
        """An event scores as its strangest part does: a new template, or an odd number."""
        return Scores(matched.scores, partial(blame.explain, self._index, self.places, parts, matched))

    def matched(self, parts: Parts) -> Matched:
        """Find the template of each part, and score it."""
        templates, packed_traits = self._look_up(parts.shapes)
        traits = np.frombuffer(bytearray().join(packed_traits), TEMPLATE)
        return Matched.of(parts, templates, traits, self.places)

    def tallies(self, parts: Parts, matched: Matched, marks: Ints | None) -> Records:
        """What these events add to their buckets, as `tallies.tallies_of` gives it."""
        assert self.buckets is not None
        timing = self.buckets.timing
        return tallies.tallies_of(
            parts.codes, parts.starts, parts.number_starts, parts.values, matched.traits, matched.numbers,
            self.places.roles, timing.keys, timing.floors, self.buckets.counts_debug, marks,
        )  # fmt: skip

    def item_columns(self, events: Events) -> Mapping[str, Objects]:
        parts = events.parts
        templates, _ = self._look_up(parts.shapes)
        message_shapes = parts.codes[parts.starts[:-1]]
        return {"template": np.array(templates, object)[message_shapes]}

    @property
    def stream_params(self) -> StreamParams | None:
        if self.volume is not None:
            return self.volume.stream_params
        if not self.ordered:
            return None
        return StreamParams(columns=len(self.buckets.columns) if self.buckets else tallies.COUNTS)

    def scorer(self, params: CheckParams, track: Track) -> GroupScorer:
        return cast(GroupScorer, LogScorer(self, params, track))

    def start(self) -> State:
        """Its memory holds a `counting.MEMORY`, and then that of its metrics."""
        memory = np.zeros(MEMORY_SIZE)
        memory.view(MEMORY)["bucket"] = np.nan
        return State(np.append(memory, self.volume.start().memory if self.volume else []))

    def suits(self, state: State) -> bool:
        metrics_state = state.replace(memory=state.memory[MEMORY_SIZE:])
        has_notes = state.notes is None or state.notes.shape == (NOTES_SIZE,)
        return super().suits(state) and has_notes and (not self.volume or self.volume.suits(metrics_state))

    @property
    def outlier_cutoff(self) -> float:
        return tallies.ODD_SCORE

    def facts(self) -> list[str]:
        message_count = sum(not template.startswith(FIELD) for template in self.templates)
        facts = [counted(message_count, "template")]
        steady_count = int(self.places.roles["is_steady"].sum())
        if steady_count:
            facts.append(counted(steady_count, "steady number"))
        if self.parameters.fields:
            facts.append(f"too various to judge: {listing(self.parameters.fields)}")
        if self.volume is not None and self.buckets is not None:
            duration_count = len(self.buckets.timing.keys)
            if duration_count:
                facts.append(counted(duration_count, "duration"))
            facts.append(f"counted every {duration(self.buckets.width)}")
        elif self.ordered:
            facts.append("too short a time, or too few events, to judge how often they come")
        return facts

    def _look_up(self, shapes: list[str]) -> tuple[list[str], list[bytes]]:
        """Each shape's template, and the bytes of that template's `TEMPLATE`."""
        cache = self._cache
        if len(cache) > MAX_CACHED:
            cache.clear()
        entries = [cache.get(shape) or cache.setdefault(shape, self._match(shape)) for shape in shapes]
        return [template for template, _ in entries], [traits for _, traits in entries]

    def _match(self, shape: str) -> tuple[str, bytes]:
        """`_look_up` for a shape that is not cached."""
        template = self.parameters.template_of(shape)
        if self.templates and template not in self._known:
            template = self.parameters.widened(template)
        key = (template,)
        return self._cache.get(key) or self._cache.setdefault(key, (template, self._traits_of(template).tobytes()))

    def _traits_of(self, template: str) -> Records:
        """One `TEMPLATE`. A draft has no templates yet, and there nothing is taken for a new crash."""
        is_known = template in self._known
        field = trouble.field_of(template)
        severity = trouble.severity_of(template, is_known or not self.templates)
        pool = max(severity, 0) if field is None else -1  # a message is pooled by its severity, and a field is not
        encoded = template.encode()
        may_be_error = trouble.may_be_error(template)

        traits = np.zeros(1, TEMPLATE)
        traits["key"] = zlib.crc32(encoded) << 30 ^ zlib.adler32(encoded)
        traits["severity"] = severity
        traits["column"] = self.buckets.column_of.get(template, pool) if self.buckets else pool
        traits["is_known"] = is_known
        traits["is_of_http"] = bool(OF_HTTP.search(template))
        traits["may_be_error"] = may_be_error
        traits["may_flood"] = may_be_error or field in self._fields
        return traits

    @cached_property
    def _known(self) -> set[str]:
        return set(self.templates)

    @cached_property
    def _fields(self) -> set[str | None]:
        return set(map(trouble.field_of, self.templates))

    @cached_property
    def _index(self) -> blame.TemplateIndex:
        return blame.TemplateIndex(self.templates)

    @cached_property
    def _cache(self) -> dict[str | tuple[str], tuple[str, bytes]]:
        """The results of `_match` by shape; and, since many shapes may share a template, by `(template,)`."""
        return {}


def _commonest_shapes(parts: Parts) -> dict[str, Seen]:
    """How often and when each shape came, the commonest first."""
    codes, firsts, counts = np.unique(parts.codes, return_index=True, return_counts=True)
    _, from_end = np.unique(parts.codes[::-1], return_index=True)
    lasts = len(parts.codes) - 1 - from_end
    commonest = np.argsort(-counts, kind="stable")[:MAX_SHAPES].tolist()
    return {parts.shapes[codes[at]]: Seen(int(counts[at]), int(firsts[at]), int(lasts[at])) for at in commonest}


def _new_template_counts(firsts: dict[str, float], bucket_starts: Floats) -> Ints:
    """Training's pool of new events: how many templates first came in each bucket, if they were enough for a flood."""
    warmed_up = bucket_starts[0] + WARM_UP * (bucket_starts[-1] - bucket_starts[0])
    times = [time for time in firsts.values() if time > warmed_up]
    buckets = np.searchsorted(bucket_starts, times, "right") - 1
    counts = np.bincount(buckets, minlength=len(bucket_starts))
    return counts * (counts >= MIN_FLOOD)
