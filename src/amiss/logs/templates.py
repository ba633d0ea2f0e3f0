"""The method for logs: an event is known by its templates, and by the numbers in them."""

import re
import zlib
from collections import Counter
from collections.abc import Mapping
from functools import cached_property, partial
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

MAX_TEMPLATES = MAX_REMEMBERED = 100_000
MAX_SHAPES = 20_000  # from which parameters are learnt
OF_HTTP = re.compile(r"\b(?:GET|POST|PUT|PATCH|DELETE|HEAD|GIN)\b|(?i:http|status|respon|request|upstream|\bcode\b)")


class Rarity(Record):
    """A score is −log10 of its p-value. Whatever training showed scores 0, so a log's rate is an upper bound."""

    def p_values(self, scores: Floats) -> Floats:
        return np.asarray(10.0 ** -np.minimum(scores, 300))

    def threshold(self, rate: float) -> float:
        return float(-np.log10(rate))


class Sketch(NamedTuple):
    firsts: dict[str, float]  # the time at which each template first came, or NaN
    places: Places
    counts: Counts | None


class Templates(Mergeable[Events, Sketch], SelfScoring[Events]):
    method: ClassVar[str] = "templates"
    describes_items: ClassVar[bool] = True
    allowed_lateness: ClassVar[float] = LATENESS
    ordered: bool
    parameters: Parameters
    templates: tuple[str, ...]
    places: Places
    buckets: Buckets | None = None
    volume: Volume | None = None  # of the counts in the buckets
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
            draft = draft._with_channels(events)
        return draft.fit_sketch(draft.sketch(events, {}), events, {})

    def _with_channels(self, events: Events) -> Self:
        """With its buckets of time, and what is counted and timed in them. Debugging events are neither."""
        parts = events.parts
        found = self.matched(parts)
        is_wanted = found.traits["severity"][parts.codes[parts.starts[parts.events]]] != levels.DEBUG
        common: Counter[str] = Counter()
        for code, count in enumerate(np.bincount(parts.codes[is_wanted]).tolist()):
            common[found.templates[code]] += count
        places = Places.of(found.numbers["key"], parts.values)
        buckets = Buckets.chosen(events.seconds, common)
        if buckets is not None:
            least_events = np.ptp(events.seconds[np.isfinite(events.seconds)]) / buckets.width
            buckets = buckets.with_durations(durations.commonest(parts, found, places, least_events))
        return self.replace(buckets=buckets, places=places)

    def is_consistent(self) -> bool:
        return self.volume is None or (self.buckets is not None and len(self.volume.names) == len(self.buckets.columns))

    def sketch(self, events: Events, options: Mapping[str, object]) -> Sketch:
        parts = events.parts
        found = self.matched(parts)
        codes, firsts = np.unique(parts.codes, return_index=True)
        seconds = events.seconds[parts.events[firsts]]
        times: dict[str, float] = {}
        for at in np.argsort(firsts).tolist():
            times.setdefault(found.templates[codes[at]], float(seconds[at]))
        counts = None
        if self.buckets is not None and events.has_times:
            counts = Counts.of(self.tallies(parts, found, None), events.seconds, events.clock, self.buckets.width)
        return Sketch(times, Places.of(found.numbers["key"], parts.values), counts)

    def merge(self, first: Sketch, second: Sketch, options: Mapping[str, object]) -> Sketch:
        firsts = first.firsts | {each: min(at, first.firsts.get(each, at)) for each, at in second.firsts.items()}
        counts = first.counts.merged(second.counts) if first.counts and second.counts else first.counts or second.counts
        return Sketch(dict(list(firsts.items())[:MAX_TEMPLATES]), first.places.merged(second.places), counts)

    def fit_sketch(self, sketch: Sketch, sample: Events, options: Mapping[str, object]) -> Self:
        new = self.replace(templates=tuple(sketch.firsts)[:MAX_TEMPLATES], places=sketch.places, volume=None)
        if self.buckets is None or sketch.counts is None:
            return new
        buckets = self.buckets.with_common_pools(sketch.counts)
        if len(rows := buckets.to_learn(sketch.counts, with_pauses=True)) < MIN_SAMPLES:
            return new
        # At first every template is new. Only the later ones say how often new ones come.
        start, span = rows.seconds[0], rows.seconds[-1] - rows.seconds[0]
        late = {each: at for each, at in sketch.firsts.items() if at > start + span / 4}
        fresh = np.bincount(np.searchsorted(rows.seconds, list(late.values()), "right") - 1, minlength=len(rows))
        rows.values[:, tallies.NEW] = fresh * (fresh >= MIN_FLOOD)
        return new.replace(buckets=buckets, volume=Volume.fit(rows))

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
        return Scores(found.scores, partial(blame.explain, self._index, self.places, parts, found))

    def matched(self, parts: Parts) -> Matched:
        templates, traits = self._looked_up(parts.shapes)
        return Matched.of(parts, templates, np.frombuffer(bytearray().join(traits), TEMPLATE), self.places)

    def tallies(self, parts: Parts, found: Matched, marks: Ints | None) -> Records:
        """As `tallies.tallies_of` gives them."""
        assert self.buckets is not None
        numbers = parts.number_starts, parts.values, found.traits, found.numbers, self.places.roles
        channels = *self.buckets.timing, self.buckets.counts_debug
        return tallies.tallies_of(parts.codes, parts.starts, *numbers, *channels, marks)

    def item_columns(self, events: Events) -> Mapping[str, Objects]:
        parts = events.parts
        return {"template": np.array(self._looked_up(parts.shapes)[0], object)[parts.codes[parts.starts[:-1]]]}

    @property
    def stream_params(self) -> StreamParams | None:
        if self.volume is not None:
            return self.volume.stream_params
        return (
            StreamParams(columns=len(self.buckets.columns) if self.buckets else tallies.COUNTS)
            if self.ordered
            else None
        )

    def scorer(self, params: CheckParams, track: Track) -> GroupScorer:
        return cast(GroupScorer, LogScorer(self, params, track))

    def start(self) -> State:
        """Its memory holds a `counting.MEMORY`, and then that of its metrics."""
        own = np.zeros(MEMORY_SIZE)
        own.view(MEMORY)["bucket"] = np.nan
        return State(np.append(own, self.volume.start().memory if self.volume else []))

    def suits(self, state: State) -> bool:
        of_volume = state.replace(memory=state.memory[MEMORY_SIZE:])
        has_notes = state.notes is None or state.notes.shape == (NOTES_SIZE,)
        return super().suits(state) and has_notes and (not self.volume or self.volume.suits(of_volume))

    @property
    def outlier_cutoff(self) -> float:
        return tallies.ODD_SCORE

    def facts(self) -> list[str]:
        facts = [counted(sum(not each.startswith(FIELD) for each in self.templates), "template")]
        facts += [counted(steady, "steady number")] if (steady := int(self.places.roles["is_steady"].sum())) else []
        facts += [f"too various to judge: {listing(self.parameters.fields)}"] if self.parameters.fields else []
        if self.volume is not None and self.buckets is not None:
            timed = len(self.buckets.timing.keys)
            return [
                *facts,
                *[counted(timed, "duration")] * bool(timed),
                f"counted every {duration(self.buckets.width)}",
            ]
        return [*facts, "too short a time, or too few events, to judge how often they come"] if self.ordered else facts

    def _looked_up(self, shapes: list[str]) -> tuple[list[str], list[bytes]]:
        """Each shape's template, and its `TEMPLATE`."""
        remembered = self._remembered
        if len(remembered) > MAX_REMEMBERED:
            remembered.clear()
        found = [remembered.get(shape) or remembered.setdefault(shape, self._match(shape)) for shape in shapes]
        return [each[0] for each in found], [each[1] for each in found]

    def _match(self, shape: str) -> tuple[str, bytes]:
        template = self.parameters.template_of(shape)
        if self.templates and template not in self._known:
            template = self.parameters.widened(template)
        if (found := self._remembered.get((template,))) is not None:
            return found
        is_known = template in self._known
        field = trouble.field_of(template)
        severity = trouble.severity_of(template, is_known or not self.templates)
        pool = max(severity, 0) if field is None else -1
        traits = np.zeros(1, TEMPLATE)
        traits["key"] = zlib.crc32(data := template.encode()) << 30 ^ zlib.adler32(data)
        traits["severity"] = severity
        traits["column"] = self.buckets.column_of.get(template, pool) if self.buckets else pool
        traits["is_known"] = is_known
        traits["is_of_http"] = bool(OF_HTTP.search(template))
        traits["may_be_error"] = trouble.may_be_error(template)
        traits["may_flood"] = traits["may_be_error"] | (field in self._fields)
        return self._remembered.setdefault((template,), (template, traits.tobytes()))

    @cached_property
    def _known(self) -> set[str]:
        return set(self.templates)

    @cached_property
    def _fields(self) -> set[str | None]:
        return set(map(trouble.field_of, self.templates))

    @cached_property
    def _index(self) -> blame.Index:
        return blame.Index(self.templates)

    @cached_property
    def _remembered(self) -> dict[str | tuple[str], tuple[str, bytes]]:
        """By shape, and by template in a tuple."""
        return {}
