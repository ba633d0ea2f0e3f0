"""The one engine: check batch after batch against a model, and hold all the state of the run."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from amiss.alerting import examples, outages, policy
from amiss.alerting.tracker import Incident, IncidentTracker
from amiss.core import parallel
from amiss.core.arrays import Ints
from amiss.core.formatting import counted
from amiss.core.storage.records import Record
from amiss.detector import Detector, Items
from amiss.engine import dedup
from amiss.engine.baselines import Baselines, GroupModel
from amiss.engine.dedup import DedupCache
from amiss.engine.group import GroupChecker, GroupState, Judged
from amiss.engine.ordering import arrivals, in_time_order
from amiss.engine.params import CheckParams
from amiss.engine.pool import Moments, Pool, Pooled, PoolState
from amiss.engine.result import UNREADABLE, Result, Verdicts
from amiss.engine.scorer import GroupScorer, Scorer, Track, make_scorer
from amiss.engine.taught import TaughtScorer
from amiss.errors import log
from amiss.schema.batch import Batch, Key, title_of

# So many items, and so many of a stream's values, are scored at a time. That bounds the memory that scoring takes.
MAX_SCORED, MAX_CELLS = 16384, 2**17

Pending = tuple[Key, Ints, Judged]  # some rows of a group, whose incidents are still to be numbered


class CheckerState(Record):
    """What a state file holds."""

    model: str  # its identity
    incidents: int  # how many there have been
    groups: list[tuple[Key, GroupState]]
    pool: PoolState | None = None


class Checker:
    """`baselines` may be replaced between batches, by an update of the same model."""

    no_baseline = "no baseline; run amiss update"

    def __init__(self, baselines: Baselines, params: CheckParams, saved: CheckerState | None = None) -> None:
        self.baselines, self.params = baselines, params
        self.states: dict[Key, GroupState] = {}
        self._groups: dict[Key, GroupChecker] = {}
        self.pool_state: PoolState | None = None
        self._pool: Pool | None = None
        self.incident_count = 0
        self._horizons: dict[Key, float] = {}  # up to which earlier checks covered each group, and have forgotten it
        self._heard: dict[Key, float] = {}  # the time of each group's last row in those checks
        if saved is not None:
            self.resume(saved)

    def resume(self, saved: CheckerState) -> None:
        self.incident_count = saved.incidents
        if saved.pool is not None and self.baselines.pool is not None and saved.pool.suits(self.baselines.pool):
            saved.pool.tracker.begin_input(saved.pool.tracker.group)
            self.pool_state = saved.pool
            self._pool = None
        for key, state in saved.groups:
            self._resume(key, state)

    def process(self, batch: Batch) -> Result:
        """Judge every item of the next batch. A stream's rows may come in any order within it."""
        schema = self.baselines.schema
        batch = self.in_time_order(batch) if schema.ordered else batch
        result = Result(batch, self.baselines, self.params, Verdicts.of(batch), self.judge, self._heard)
        known = [key for key in batch.groups if key in self.baselines.by_key]
        for key in batch.groups.keys() - known:
            result.verdicts.refuse(batch.groups[key].rows, "".join(schema.by[:1]), self.no_baseline)
        pending = self._follow(result, known) if schema.ordered else self._score_alone(result, known)
        pool = self.pool()
        carriers, moments = self._pooled(pool, batch, pending) if pool else (np.empty(0, np.int64), [])
        self._number_incidents(batch, pending, [(carriers[each.carrier], each.found) for each in moments])
        for key, rows, judged in pending:
            self._conclude(key, rows, judged, result)
        if pool is not None:
            self._conclude_pool(pool, carriers, moments, result)
        for row, cell in batch.bad_cells.items():
            result.verdicts.flag(row, cell)
        for key in result.previous:
            self._groups[key].compact(if_large=True)
        if aside := int(np.sum((result.verdicts.late | result.verdicts.future) & ~result.verdicts.repeated)):
            log.info(f"{counted(aside, 'row')} came late or from the future, and got the baseline's verdict alone.")
        return result

    def in_time_order(self, batch: Batch) -> Batch:
        return in_time_order(batch, {key: self.states[key].cache for key in batch.groups.keys() & self.states.keys()})

    def group(self, key: Key) -> GroupChecker:
        """What follows the stream of a group that has a baseline."""
        model, group = self.baselines.by_key[key], self._groups.get(key)
        if group is None or group.model is not model:
            if (state := self.states.get(key)) is None:
                fresh = Track.start(model.stream_detector), None, DedupCache.empty(), IncidentTracker(model.name)
                state = self.states[key] = GroupState(model.identity, *fresh)
            known = [*model.examples, *self.params.paging.examples_of(model.name)]
            alert = model.replace(detector=model.stream_detector.knowing(examples.faults_of(known)))
            scorer = self.scorer(key, alert, state.track)
            group = self._groups[key] = GroupChecker(model, scorer, state, self.params, known)
        return group

    def reconsider(self, key: Key) -> None:
        """Have a group ask `paging` for its examples again."""
        if key in self._groups:
            self._groups.pop(key).compact()

    def scorer(self, key: Key, model: GroupModel, track: Track | None) -> GroupScorer:
        return self._taught(model) or make_scorer(model.detector, self.scoring_params, track)

    def _taught(self, model: GroupModel) -> Scorer | None:
        if model.faults is None or not model.is_taught:
            return None
        return TaughtScorer(model.detector, self.params, model.faults, self.baselines.schema.kind)

    @property
    def scoring_params(self) -> CheckParams:
        return self.params if self.baselines.pool is None else replace(self.params, with_changes=True)

    def pool(self) -> Pool | None:
        """What follows all the groups together, if the model has that."""
        model = self.baselines.pool
        if model is None:
            return None
        if self._pool is None or self._pool.model is not model:
            by = self.baselines.schema.by
            if self.pool_state is None or not self.pool_state.suits(model):
                self.pool_state = PoolState.start(model, by)
            self._pool = Pool(model, self.pool_state, self.params, outages.plural_of(by))
        return self._pool

    def judge(self, key: Key, position: int) -> Detector[Items]:
        """The detector that scores a group's item at this position of the input."""
        return self.baselines.by_key[key].detector

    def next_incident(self) -> int:
        self.incident_count += 1
        return self.params.first_incident + self.params.incident_step * (self.incident_count - 1)

    def restart(self, key: Key, state: GroupState | None = None) -> None:
        """Let a group's stream go on from another state, or else start afresh."""
        for known in (self.states, self._groups, self._horizons):
            known.pop(key, None)
        if state is not None:
            self.states[key] = state

    def saved(self, keys: Collection[Key] | None = None) -> CheckerState:
        """The state of these groups, or of all."""
        chosen = [key for key in self.states if keys is None or key in keys]
        for key in self._groups.keys() & chosen:
            self._groups[key].compact()
        states = [(key, self.states[key]) for key in chosen]
        return CheckerState(self.baselines.identity, self.incident_count, states, self.pool_state)

    def explain(self, batch: Batch) -> pd.DataFrame:
        """Every part of every item, in the input's order, each item's largest share first."""
        schema, alone = self.baselines.schema, {"expected": None, "share": 1.0}
        pieces = [pd.DataFrame({"row": [row], "part": UNREADABLE, "value": None, **alone}) for row in batch.unreadable]
        for key, (name, rows) in (in_time_order(batch) if schema.ordered else batch).groups.items():
            if (model := self.baselines.by_key.get(key)) is None:
                pieces.append(pd.DataFrame({"row": rows, "part": schema.by[0], "value": name[0], **alone}))
                continue
            track = Track.start(model.stream_detector) if schema.ordered else None
            scorer = self._taught(model) or Scorer(model.detector, self.params, track)
            for some in slices(rows):
                parts = scorer.explain(batch.items[some]).parts._asdict()
                pieces.append(pd.DataFrame({"row": some[parts.pop("item")], **parts}))
        if batch.bad_cells:
            pieces = [piece[~piece["row"].isin(list(batch.bad_cells))] for piece in pieces]
            bad = [
                {"row": row, "part": cell.column, "value": cell.text, **alone} for row, cell in batch.bad_cells.items()
            ]
            pieces.append(pd.DataFrame(bad))
        return pd.concat(pieces).sort_values(["row", "share"], ascending=[True, False], ignore_index=True)

    def _score_alone(self, result: Result, keys: list[Key]) -> list[Pending]:
        """Fill in the verdicts of independent items. Nothing is left pending."""
        batch, positions = result.batch, result.batch.table.positions()
        scorers = {key: self.scorer(key, self.baselines.by_key[key], None) for key in keys}
        tasks = [(key, some) for key in keys for some in slices(batch.groups[key].rows)]
        found = parallel.each(
            lambda task: scorers[task[0]](batch.items[task[1]], positions[task[1]]), tasks, batch.size, "Checking"
        )
        for (_, some), findings in zip(tasks, found, strict=True):
            result.verdicts.fill(some, findings)
        return []

    def _follow(self, result: Result, keys: list[Key]) -> list[Pending]:
        """Carry each group's stream on. Their incidents are still to be numbered and assembled."""
        batch, positions, groups = result.batch, result.batch.table.positions(), {key: self.group(key) for key in keys}
        is_timed = batch.times is not None and not batch.table.is_recording
        levels, width = dedup.level_hashes(batch.rows.columns) if is_timed else None, len(batch.rows.columns)
        for key in keys if is_timed else ():
            result.previous[key] = groups[key].state.cache.latest
            groups[key].expect(len(batch.groups[key].rows))

        def follow(key: Key) -> list[Pending]:
            rows = batch.groups[key].rows
            parts = zip(slices(rows, width), slices(arrivals(rows, batch.rows.seconds), width), strict=True)
            return [
                (key, some, groups[key].judge(batch.rows[some], positions[some], levels, own)) for some, own in parts
            ]

        return [each for own in parallel.each(follow, keys, batch.size, "Checking") for each in own]

    def _resume(self, key: Key, state: GroupState) -> None:
        """A group starts afresh if its baseline is gone, or was fitted anew: its track is in the old one's units."""
        if (model := self.baselines.by_key.get(key)) is None:
            return
        tracks = filter(None, [state.track, state.side_track])
        if state.identity != model.identity or not all(track.suits(model.stream_detector) for track in tracks):
            log.warning(f"The state followed another baseline of {title_of(model.name)}, which starts afresh.")
            return
        state.tracker.begin_input(model.name)
        state.cache.expect_overlap()
        self.states[key], self._horizons[key] = state, state.cache.state[dedup.HORIZON]
        self._heard[key] = state.cache.latest

    def _pooled(self, pool: Pool, batch: Batch, pending: list[Pending]) -> tuple[Ints, list[Pooled]]:
        """The new rows in time order, and the moments among them at which the groups together are amiss."""
        parts = [(batch.groups[key].name, rows, *judged.for_pool()) for key, rows, judged in pending]
        known = [(name, rows[new], changes) for name, rows, new, changes in parts if changes is not None]
        if not known:
            return np.empty(0, np.int64), []
        rows = np.concatenate([own for _, own, _ in known])
        order = np.lexsort((rows, batch.rows.seconds[rows]))
        rows = rows[order]
        owners = np.repeat(np.arange(len(known)), [len(own) for _, own, _ in known])[order]
        changes = np.concatenate([own for _, _, own in known])[order]
        new = Moments(
            batch.rows.seconds[rows], batch.rows.clock[rows], changes, [known[at][0] for at in owners.tolist()]
        )
        return rows, pool.judge(new, tuple(each.name for each in batch.rows.columns), len(self.baselines.groups))

    def _conclude_pool(self, pool: Pool, carriers: Ints, moments: list[Pooled], result: Result) -> None:
        verdicts = result.verdicts
        positions = result.batch.table.positions()

        def show(moment: Pooled, incident: Incident) -> None:
            row = carriers[moment.carrier]
            if not verdicts.incidents[row]:
                verdicts.carry(row, moment.deviations[0], incident)

        events = pool.conclude(moments, lambda carrier: int(positions[carriers[carrier]]), show)
        result.take(events, pool.state.tracker)

    def _number_incidents(self, batch: Batch, pending: list[Pending], pooled: list[tuple[int, np.record]]) -> None:
        """As they opened in all groups: in the input's order if that is each group's, and else by time."""
        openings = [
            (rows[at], judged.seconds[at], judged.findings.rows[at])
            for _, rows, judged in pending
            if judged.findings.blame
            for at in np.flatnonzero(judged.findings.rows["mark"] == policy.OPENS)
        ]
        openings += [(row, batch.rows.seconds[row], found) for row, found in pooled if found["mark"] == policy.OPENS]
        is_in_order = len(openings) < 2 or all((np.diff(rows) > 0).all() for _, rows in batch.groups.values())
        for _, _, found in sorted(openings, key=lambda each: (0 if is_in_order else each[1], each[0])):
            found["incident"] = self.next_incident()

    def _conclude(self, key: Key, rows: Ints, judged: Judged, result: Result) -> None:
        group, verdicts = self._groups[key], result.verdicts
        events = group.conclude(judged, is_last=rows[-1] == result.batch.groups[key].rows[-1])
        verdicts.fill(rows, judged.findings)
        result.take(events, group.state.tracker)
        if judged.findings.ranges is not None:
            result.ranges.append((key, rows, judged.findings.ranges))
        if (arrived := judged.arrivals) is not None:
            verdicts.late[rows], verdicts.future[rows] = arrived == dedup.LATE, arrived == dedup.FUTURE
            is_covered = verdicts.late[rows] & (judged.seconds <= self._horizons.get(key, -np.inf))
            verdicts.repeated[rows] = (arrived >= 0) | is_covered


def slices(rows: Ints, width: int = 1) -> Iterator[Ints]:
    """The rows in pieces that are small enough to score at once, if each has `width` values."""
    step = min(MAX_SCORED, max(256, MAX_CELLS // width))
    return (rows[start : start + step] for start in range(0, len(rows), step))
