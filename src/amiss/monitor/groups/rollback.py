"""Take back an answer that changed a baseline: return to the one from before it, and accept the later answers again."""

import numpy as np

from amiss.engine.baselines import GroupModel
from amiss.metrics import reshaping
from amiss.metrics.stream import MetricStream
from amiss.monitor.answers import Answer
from amiss.monitor.groups.accepting import acceptable_rows, with_accepted
from amiss.monitor.groups.answer_log import AnswerLog
from amiss.monitor.groups.fleet import Fleet
from amiss.monitor.groups.undo_files import BeforeAnswer, UndoFiles
from amiss.monitor.notifier import Notifier
from amiss.monitor.sources.feeds import unpacked
from amiss.monitor.sources.history import History
from amiss.monitor.state import AT_ONCE, WHOLE_BASELINE, WatchedGroup
from amiss.schema.batch import Key


class Rollback:
    """The reverse of an `Acceptor`, from the files that that one wrote."""

    def __init__(
        self, fleet: Fleet, source: History, notifier: Notifier, answer_log: AnswerLog, undo_files: UndoFiles
    ) -> None:
        self._fleet = fleet
        self._source = source
        self._notifier = notifier
        self._answer_log = answer_log
        self._undo_files = undo_files

    def take_back(self, answer: Answer) -> None:
        """Undo an answer in its group, and in the siblings that have begun from that group's baseline since."""
        fleet = self._fleet
        before = self._undo_files.read(answer.number)
        was_accepted_as_gone = not len(unpacked(before.rows))
        if was_accepted_as_gone:
            self._bring_back(before)
            return

        later_numbers = self._later_acceptances(answer)
        # Read every file first, so that a missing one changes nothing.
        files = {number: self._undo_files.read(number) for numbers in later_numbers.values() for number in numbers}
        has_moved_level = self._has_moved_level(before, answer)
        for key, numbers in later_numbers.items():
            group = fleet.groups[key]
            if has_moved_level:  # the new level opened no incident meanwhile, and a refit must not take it for normal
                fleet.keep_fault(group.name, answer.start, group.latest)
            group.accepted = [accepted for accepted in group.accepted if accepted.answer != answer.number]
            self._return_to(key, before, {number: files[number] for number in numbers})

    def _bring_back(self, before: BeforeAnswer) -> None:
        """Watch a forgotten group again, unless it has come back by itself."""
        key = self._fleet.key_of(before.group.name)
        if key not in self._fleet.groups:
            self._fleet.groups[key] = before.group.replace(silence=None)
            self._return_to(key, before, {})

    def _later_acceptances(self, answer: Answer) -> dict[Key, list[int]]:
        """For each group whose baseline holds an answer, the numbers of the answers that it has taken in since."""
        later_numbers = {}
        for key, group in self._fleet.groups.items():
            numbers = [accepted.answer for accepted in group.accepted]
            if answer.number in numbers:
                later_numbers[key] = numbers[numbers.index(answer.number) + 1 :]
        return later_numbers

    def _has_moved_level(self, before: BeforeAnswer, answer: Answer) -> bool:
        """Whether an answer made a new level normal, as against a passing event."""
        if not before.baselines.groups or not isinstance(before.baselines.groups[0].detector, MetricStream):
            return False
        model = self._with_todays_columns(before.group.replace(), before)
        batch = acceptable_rows(self._fleet, self._answer_log, self._fleet.key_of(model.name), unpacked(before.rows))
        if batch is None:
            return False
        old = model.detector
        new = with_accepted(self._fleet, model, batch, answer.metrics).detector
        assert isinstance(old, MetricStream) and isinstance(new, MetricStream)
        return not np.array_equal(old.forecaster.traits["levels"], new.forecaster.traits["levels"])

    def _return_to(self, key: Key, before: BeforeAnswer, later: dict[int, BeforeAnswer]) -> None:
        """Give a group the baseline from `before` an answer, with the `later` answers accepted again in order."""
        fleet = self._fleet
        if not before.baselines.groups:
            fleet.forget({key: "its baseline was taken back"}, self._notifier)
            return
        group = fleet.groups[key]
        current = fleet.baselines.by_key.get(key)
        group.refits = dict(before.group.refits)
        model = self._with_todays_columns(group, before).replace(name=group.name)
        metrics_of = {accepted.answer: accepted.metrics for accepted in group.accepted}
        for number, file in later.items():
            model = self._accept_again(key, model, number, file, metrics_of[number])
        fleet.put_baselines([model])

        # Its stream can go on only if the old baseline is in the same units as the one that it replaces.
        state = fleet.checker.states.get(key)
        is_same_fit = current and current.identity == model.identity and before.baselines.schema == fleet.schema
        if state is None or not is_same_fit:
            for incident in fleet.incidents_of(key):
                self._notifier.tell("resolved", incident, "its baseline has changed")
            fleet.checker.restart(key)
        elif isinstance(model.detector, MetricStream) and state.track.detector.forecast is not None:
            model.detector.forecaster.leave_lost_levels(state.track.detector.forecast)

    def _accept_again(
        self, key: Key, model: GroupModel, number: int, file: BeforeAnswer, metrics: tuple[str, ...]
    ) -> GroupModel:
        """A baseline with the rows of a later answer, which may have been given for a sibling."""
        fleet = self._fleet
        frame = unpacked(file.rows)
        answered_key = fleet.key_of(file.group.name)
        if answered_key == key:  # its file still holds the baseline with the answer that is being taken back
            self._undo_files.write(number, key, model, frame)
        batch = acceptable_rows(fleet, self._answer_log, answered_key, frame)
        if batch is None:
            return model
        unchanged = self._unchanged_metrics(file)
        if not metrics and len(unchanged) != len(fleet.schema.columns):
            metrics = unchanged
        return with_accepted(fleet, model, batch, metrics)

    def _with_todays_columns(self, group: WatchedGroup, before: BeforeAnswer) -> GroupModel:
        """An earlier baseline, without the metrics that have been dropped or edited since.

        The group is given a refit for each metric that this leaves unlearnt.
        """
        (model,) = before.baselines.groups
        names = self._fleet.column_names
        unchanged = self._unchanged_metrics(before)
        if not isinstance(model.detector, MetricStream) or model.detector.names == unchanged == tuple(names):
            return model
        still_valid = (WHOLE_BASELINE, *unchanged)
        group.refits = {subject: refit for subject, refit in group.refits.items() if subject in still_valid}
        group.refits |= {name: AT_ONCE for name in names if name not in unchanged}
        # An edited metric loses its name, so that what was learnt of it is not carried over to its namesake.
        old_names = tuple(name if name in unchanged else "" for name in model.detector.names)
        detector, _ = reshaping.reshaped(model.detector.replace(names=old_names), None, names, {})
        return model.replace(detector=detector)

    def _unchanged_metrics(self, before: BeforeAnswer) -> tuple[str, ...]:
        """The metrics of that time which mean the same today."""
        watched = set(self._fleet.column_names)
        columns = before.baselines.schema.columns
        return tuple(column.name for column in columns if column.name in watched and self._source.still_gives(column))
