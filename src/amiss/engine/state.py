"""What streams carry from one check to the next, and the file that holds it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from amiss.base import Detector
from amiss.engine.baselines import Baselines
from amiss.engine.dedup import DedupCache
from amiss.engine.scorer import Scorer, Track
from amiss.errors import AmissError, log
from amiss.schema.schema import Key, title_of
from amiss.storage import archive, atomic
from amiss.storage.records import Record

FORMAT = archive.Format("state", "delete it to start afresh from the model's baseline")
LEDGER_ROWS = 2000


class Saved(Record):
    """A state as its file holds it: JSON has no tuples for keys."""

    model: str  # its identity
    baselines: list[tuple[Key, str]]  # the identity of the baseline that each track followed
    incidents: int
    tracks: list[tuple[Key, Track]]
    ledgers: list[tuple[Key, DedupCache]]
    last_incidents: list[tuple[Key, int]]


@dataclass
class State:
    ledger_rows: int = 0  # how many of each group's rows to know again, at least
    incidents: int = 0  # how many there have been
    stride: int = 1  # between their numbers: workers that share an input each take their own
    tracks: dict[Key, Track] = field(default_factory=dict)
    ledgers: dict[Key, DedupCache] = field(default_factory=dict)
    last_incidents: dict[Key, int] = field(default_factory=dict)
    _judges: dict[Key, Scorer] = field(default_factory=dict)

    def judge(self, key: Key, detector: Detector[Any], rate: float, frozen: bool) -> Scorer:
        """The judge that carries a group's stream on. It is kept, since a monitor asks at every tick."""
        judge = self._judges.get(key)
        if judge is None or judge.detector is not detector or (judge.rate, judge.frozen) != (rate, frozen):
            judge = self._judges[key] = Scorer(detector, rate, frozen, self.tracks.get(key))
            if judge.track is not None:
                self.tracks[key] = judge.track
        return judge

    def forget(self, key: Key) -> None:
        """Let a group's stream start afresh."""
        for known in (self.tracks, self.ledgers, self.last_incidents, self._judges):
            known.pop(key, None)

    def saved(self, baselines: Baselines) -> Saved:
        identities = [(key, baselines.by_key[key].identity) for key in self.tracks]
        known = [*self.tracks.items()], [*self.ledgers.items()], [*self.last_incidents.items()]
        return Saved(baselines.identity, identities, self.incidents, *known)

    @classmethod
    def restored(cls, saved: Saved, baselines: Baselines, ledger_rows: int) -> Self:
        """A group starts afresh if its baseline is gone, or was fitted anew: its track is in the old one's units."""
        state = cls(
            ledger_rows, saved.incidents, 1, dict(saved.tracks), dict(saved.ledgers), dict(saved.last_incidents)
        )
        identities = dict(saved.baselines)
        for key, track in saved.tracks:
            if (group := baselines.by_key.get(key)) is None:
                state.forget(key)
            elif identities.get(key) != group.identity or not track.suits(group.detector):
                log.warning(f"The state followed another baseline of {title_of(group.name)}, which starts afresh.")
                state.forget(key)
        return state


@contextmanager
def kept_in(path: atomic.PathLike | None, baselines: Baselines) -> Iterator[State]:
    """Hold a state file for one check. It is written only if the block ends well."""
    if path is None:
        yield State()
        return
    if not baselines.schema.ordered:
        raise AmissError(f"this model judges each {baselines.schema.noun} alone, so it has no state; drop --state")
    atomic.check_destination(path, FORMAT.file_type)
    with atomic.locked(path, "another check; wait for that one, or give each its own state file"):
        state = State(LEDGER_ROWS)
        if Path(path).expanduser().exists():
            file = archive.read(path, FORMAT)
            saved = file.build(file.content, Saved)
            if saved.model != baselines.identity:
                raise AmissError(f"{path} belongs to another model; {FORMAT.remedy}, or name another state file")
            state = State.restored(saved, baselines, LEDGER_ROWS)
        yield state
        archive.write(path, FORMAT, state.saved(baselines))
