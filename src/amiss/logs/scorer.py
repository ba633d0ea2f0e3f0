"""Follow a log: judge each event alone, open incidents for its new errors, and judge its counts and durations."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np

from amiss.alerting import policy
from amiss.core.arrays import Ints
from amiss.detector import Detector, Items
from amiss.engine.findings import Findings
from amiss.engine.params import CheckParams
from amiss.engine.scorer import Scorer, Track
from amiss.logs import clock, counting, new_errors
from amiss.logs.channels import Channels
from amiss.logs.counting import MEMORY, MEMORY_SIZE, NOTES, NOTES_SIZE
from amiss.logs.events import Events
from amiss.logs.matching import Matched

if TYPE_CHECKING:
    from amiss.logs.templates import Templates

MAX_STEP = 300.0  # seconds by which a few events alone may move the log's clock


class LogScorer:
    """Follows one log's stream, and advances its `track`."""

    def __init__(self, detector: "Templates", params: CheckParams, track: Track) -> None:
        self._detector = detector
        self._event_scorer = Scorer(cast(Detector[Items], detector), params)
        self._max_step = min(detector.buckets.width, MAX_STEP) if detector.buckets else MAX_STEP

        state = track.detector
        if state.notes is None:
            state.notes = np.zeros(NOTES_SIZE)
        self._flat_memory, metrics_memory = np.split(state.memory, [MEMORY_SIZE])
        self._flat_notes = state.notes
        self._memory = self._flat_memory.view(MEMORY)[0]
        self._notes = self._flat_notes.view(NOTES)[0]
        self._clock = self._memory.clock

        self._channels = None
        if detector.volume is not None and detector.buckets is not None:
            forecaster = detector.volume.forecaster
            state.forecast = forecaster.resumed(state.forecast)
            metrics_track = track.replace(detector=state.replace(memory=metrics_memory, notes=None))
            self._channels = Channels(
                detector.volume, detector.buckets, params, metrics_track, self._memory, self._notes
            )
            self._usual = np.where(forecaster.covers, forecaster.learnt.metrics["level"].clip(min=0), 0.0)

    def __call__(self, events: Events, positions: Sequence[int] | Ints = ()) -> Findings:
        matched = self._detector.matched(events.parts)
        findings = self._event_scorer.judge_alone(self._detector.score_matched(events.parts, matched))
        if not events.has_times:
            return findings
        on_clock = self._without_jumps(events)
        if findings.blame and matched.new_errors.max() >= 0:
            new_errors.mark_incidents(events, matched, findings, self._detector.parameters, self._memory, self._notes)
        if self._memory["last_error"]:
            new_errors.end_if_quiet(on_clock.seconds[-1], events.seconds[-1], self._memory)
        if self._channels is not None and not events.is_counted:
            self._count(self._channels, on_clock, matched, findings)
        return findings

    def is_open(self, slot: int) -> bool:
        """Whether the incident in this slot goes on."""
        if slot == policy.OWN_SLOT:
            return bool(self._memory.last_error)
        return self._channels is not None and self._channels.is_open(slot)

    def _without_jumps(self, events: Events) -> Events:
        """A few events that jump ahead may be dated wrongly, so they count at the time of the one before them."""
        jumps = clock.leads(events.seconds, self._max_step, self._detector.allowed_lateness, self._clock)
        if not np.count_nonzero(jumps):
            return events
        return replace(events, seconds=events.seconds - jumps, clock=events.clock - jumps)

    def _count(self, channels: Channels, events: Events, matched: Matched, findings: Findings) -> None:
        """Add the events to their buckets, and judge the buckets that end and the counts that surge."""
        buckets = self._detector.buckets
        assert buckets is not None
        tallies = self._detector.tallies(events.parts, matched, findings.rows["mark"])
        closed, surges = counting.count_events(
            events.seconds, tallies, buckets.width, self._usual, self._flat_memory, self._flat_notes
        )
        if len(closed) or len(surges):
            channels.follow(events, closed, surges, findings)
