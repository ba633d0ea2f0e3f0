"""Score a model on labelled data. Every row counts as it is: there is no point adjustment."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from amiss.alerting import budget, policy
from amiss.alerting.outages import is_of_all
from amiss.alerting.tracker import Incident
from amiss.core.arrays import Bools, Floats, Ints, runs
from amiss.core.formatting import counted, duration, figure, percent
from amiss.engine.baselines import Baselines
from amiss.engine.checker import Checker
from amiss.engine.follower import MIN_RATE
from amiss.engine.params import CheckParams
from amiss.engine.result import Result
from amiss.errors import AmissError
from amiss.io.table import Table
from amiss.reporting.curves import edges_of
from amiss.reporting.lone_alarms import episode_of
from amiss.schema import labels
from amiss.schema.batch import Key
from amiss.series.time import row_seconds

RATES = (0.001, 0.003, 0.01, 0.03, 0.1)  # at which a report shows whether the rate holds
LEAD_ROWS = 5  # an incident that opens within so many rows of an abnormal one is not false
MAX_MISSED = 200  # that a report lists
FAULT = "fault"  # the `Incident.topic` of a labelled episode
MAX_RANKED = 2_000_000  # normal items, and abnormal ones. Of more, an even sample gives the areas under the curves.


@dataclass(frozen=True)
class Evaluation:
    """Shares are between 0 and 1. A figure that the data cannot give is NaN."""

    rate: float
    normal: int  # how many items are labelled so
    abnormal: int
    auroc: float  # of the baseline score, which adapts to nothing
    average_precision: float
    false_alarms: float  # the share of normal items that alarm
    normal_shifted: float
    normal_amiss: float  # either
    caught: float  # the share of abnormal items that alarm
    abnormal_amiss: float
    is_stream: bool  # the rest is for streams alone
    episodes: int  # runs of abnormal rows
    episodes_caught: int  # with an alarm inside
    delay_rows: float  # the median, to the first alarm of an episode that was caught
    delay_seconds: float
    false_incidents: int  # that touch no abnormal row
    false_incidents_a_day: float
    episodes_told: int  # with a row of an incident inside
    budget: str
    allowed_incidents: float  # by the budget, for all the groups and their time
    unjudged: int = 0  # items that could not be judged, which no other figure counts

    def keeps_its_promises(self) -> bool:
        """Whether the false alarms and incidents are within twice what was asked, and what chance adds to that."""
        counts = (
            (self.false_alarms * self.normal, self.rate * self.normal),
            (self.false_incidents, self.allowed_incidents),
        )
        return not any(found > 2 * asked + 2 * asked**0.5 + 1 for found, asked in counts)

    def describe(self) -> Iterator[str]:
        yield f"labelled: {self.normal:,} normal, {self.abnormal:,} abnormal"
        if self.unjudged:
            yield f"left out, since they could not be judged: {self.unjudged:,}"
        if self.episodes > 0:
            yield f"episodes caught by an incident: {self.episodes_told:,} of {self.episodes:,}"
        if self.is_stream:
            allowed = figure(self.allowed_incidents, digits=2)
            yield f"false incidents: {self.false_incidents:,}, where a budget of {self.budget} allows about {allowed}"
        if self.normal and self.is_stream:
            yield (
                f"healthy rows amiss: {percent(self.normal_amiss)}, where a rate of {percent(self.rate)} was asked "
                f"({percent(self.false_alarms)} alarm, and {percent(self.normal_shifted)} are shifted)"
            )
        elif self.normal:
            yield f"false alarms: {percent(self.false_alarms)} of the normal, for a rate of {percent(self.rate)}"
        if self.abnormal:
            yield f"caught: {percent(self.caught)} of the abnormal alarm, and {percent(self.abnormal_amiss)} are amiss"
        if self.episodes_caught > 0:
            span = "" if np.isnan(self.delay_seconds) else f" ({duration(self.delay_seconds)})"
            delay = f"after a median of {counted(round(self.delay_rows), 'row')}{span}"
            yield f"episodes with an alarm: {self.episodes_caught:,} of {self.episodes:,}, {delay}"
        if self.normal and self.abnormal:
            chance = self.abnormal / (self.normal + self.abnormal)
            yield f"AUROC: {self.auroc:.3f} (chance gives 0.5)"
            yield f"average precision: {self.average_precision:.3f} (chance gives {chance:.3f})"

    def __repr__(self) -> str:
        return "\n".join(self.describe())


@dataclass
class Episode:
    """A run of abnormal rows. Rows are counted within their group."""

    start: int
    stop: int
    fault: Incident  # its times, and its positions in the input
    delay: tuple[int, float] | None = None  # to its first alarm, in rows and in seconds
    is_told: bool = False  # whether it holds a row of an incident


@dataclass
class ClassSample:
    """Every `stride`-th item of one class: its place in the input, its baseline p-value and its score."""

    items: Floats = field(default_factory=lambda: np.empty((0, 3)))
    stride: int = 1

    def add(self, items: Floats) -> None:
        self.items = np.r_[self.items, items]
        while len(kept := self.items[pd.util.hash_array(self.items[:, 0]) % self.stride == 0]) > MAX_RANKED:
            self.stride *= 2
        self.items = kept


class Evaluator:
    """Gathers the figures from one result, or from those of a long input's chunks."""

    def __init__(self, baselines: Baselines, label: str | None, params: CheckParams, for_report: bool = False) -> None:
        self._schema, self._label, self._rate, self._budget = baselines.schema, label, params.rate, params.budget
        self._watched = 0.0  # seconds, of all the groups together
        self._normal: str | None = None  # the label's value for a normal item
        # A stream adapts, and steers towards its rate. So its baseline score and other rates take checks of their own.
        adapts = baselines.schema.ordered and not params.frozen
        self._frozen = Checker(baselines, replace(params, frozen=True, with_ranges=False)) if adapts else None
        others = [rate for rate in RATES if adapts and for_report and max(rate, MIN_RATE) != max(params.rate, MIN_RATE)]
        self._at_rates = {rate: Checker(baselines, replace(params, rate=rate, with_ranges=False)) for rate in others}
        self._counts = Counter[tuple[bool, str | float]]()  # by whether they are abnormal, and by what was found
        self._ranked = {False: ClassSample(), True: ClassSample()}
        self._episodes, self._rows = defaultdict[Key, list[Episode]](list), Counter[Key]()
        self._incidents, self._true_incidents = set[int](), set[int]()
        self._start, self._end = np.inf, -np.inf
        self._episode_count = 0
        self._unjudged = 0
        self._missed_items: list[Incident] = []

    def add(self, result: Result) -> None:
        verdicts, batch = result.verdicts, result.batch
        abnormal, alarms = self._abnormal(batch.table), verdicts.p_values <= self._rate
        baseline = self._frozen.process(batch).verdicts if self._frozen else verdicts
        found: dict[str | float, Bools] = {
            "alarm": alarms,
            "shifted": verdicts.shifted,
            "amiss": alarms | verdicts.shifted,
        }
        for rate in RATES:
            found[rate] = (
                self._at_rates[rate].process(batch) if rate in self._at_rates else result
            ).verdicts.p_values <= rate
        is_counted = ~verdicts.repeated & ~verdicts.unjudged
        self._unjudged += int(verdicts.unjudged.sum())
        for is_abnormal, ranked in self._ranked.items():
            own = (abnormal == is_abnormal) & is_counted
            self._counts.update(
                {(is_abnormal, name): int(mask[own].sum()) for name, mask in (found | {"all": own}).items()}
            )
            ranked.add(np.c_[batch.table.positions(), baseline.p_values, baseline.scores][own])
        seconds = np.full(len(alarms), np.nan)
        if batch.times is not None and not np.isnan(batch.times.clock[0]):
            seconds = batch.times.seconds
            self._start, self._end = seconds.min(initial=self._start), seconds.max(initial=self._end)
        if not self._schema.ordered:
            self._add_missed_items(result, abnormal & ~alarms & is_counted)
        is_told = verdicts.incidents > 0
        for incident in result.incidents.values():
            if is_of_all(incident.group):  # it shows on one row of each moment, and is of them all
                is_during = (incident.start <= seconds) & (seconds <= incident.end)
                is_told |= is_during
                self._true_incidents |= {incident.number} if abnormal[is_during].any() else set()
        for key, (_, rows) in batch.groups.items() if self._schema.ordered else ():
            rows = rows[is_counted[rows]]
            self._add_incidents(key, abnormal[rows], verdicts.incidents[rows], verdicts.marks[rows])
            self._add_episodes(key, result, rows, abnormal[rows], is_told[rows])
            if (model := result.baselines.by_key.get(key)) and (params := model.detector.stream_params):
                self._watched += len(rows) * row_seconds(params.interval)
            self._rows[key] += len(rows)

    def figures(self) -> Evaluation:
        from sklearn.metrics import average_precision_score, roc_auc_score

        normal, abnormal, areas = self._counts[False, "all"], self._counts[True, "all"], [np.nan, np.nan]
        if normal and abnormal:
            truth, ranks, weights = self.ranking()
            areas = [
                float(area(truth, ranks, sample_weight=weights)) for area in (roc_auc_score, average_precision_score)
            ]
        episodes = [episode for each in self._episodes.values() for episode in each]
        delays = [episode.delay for episode in episodes if episode.delay]
        delay_rows, delay_seconds = np.median(delays, axis=0).tolist() if delays else (np.nan, np.nan)
        false, days = len(self.false_incidents), (self._end - self._start) / 86400
        return Evaluation(
            self._rate, normal, abnormal, areas[0], areas[1],
            self.share(False, "alarm"), self.share(False, "shifted"), self.share(False, "amiss"),
            self.share(True, "alarm"), self.share(True, "amiss"), self._schema.ordered,
            len(episodes), len(delays), delay_rows, delay_seconds, false, false / days if days > 0 else np.nan,
            sum(episode.is_told for episode in episodes), self._budget, self._watched * budget.per_second(self._budget),
            self._unjudged,
        )  # fmt: skip

    @property
    def missed(self) -> list[Incident]:
        """The first labelled faults that no incident has met; or of independent items, that did not alarm."""
        untold = [each.fault for own in self._episodes.values() for each in own if not each.is_told]
        return self._missed_items or sorted(untold, key=edges_of)[:MAX_MISSED]

    @property
    def missed_count(self) -> int:
        if not self._schema.ordered:
            return self._counts[True, "all"] - self._counts[True, "alarm"]
        return sum(not each.is_told for own in self._episodes.values() for each in own)

    @property
    def false_incidents(self) -> set[int]:
        return self._incidents - self._true_incidents

    def share(self, abnormal: bool, finding: str | float) -> float:
        """Of the abnormal items or the normal ones: those with a finding, or that alarm at one of the `RATES`."""
        return self._counts[abnormal, finding] / (self._counts[abnormal, "all"] or np.nan)

    def ranking(self) -> tuple[Bools, Ints, Ints]:
        """Which items are abnormal, their ranks, and how many each stands for."""
        items = [each.items for each in self._ranked.values()]
        sizes = list(map(len, items))
        _, p_values, scores = np.concatenate(items).T  # scores of different groups do not compare, but p-values do
        # Complex numbers sort by their real part first: so by falling p-value, and then by score.
        ranks = np.unique(1j * scores - p_values, return_inverse=True)[1]
        return np.repeat([False, True], sizes), ranks, np.repeat([each.stride for each in self._ranked.values()], sizes)

    def _abnormal(self, table: Table) -> Bools:
        schema = self._schema
        name = labels.column_of(table.frame, schema) if self._label is None else table.find(self._label)
        if name is None:
            raise AmissError(f"{table.name} has no label column; name the one that marks abnormal rows with --label")
        if name in {column.name for column in schema.columns}:
            raise AmissError(
                f"the model learnt from {name!r}, so that cannot be the label; fit again with --label {name}"
            )
        self._normal = self._normal or (schema.normal_label if name == schema.label else None)
        self._label, column = name, table.frame[name]
        if self._normal is None and column.nunique(dropna=False) > 1:  # a later chunk may be mostly abnormal
            self._normal = labels.normal_value(column)
        return labels.marked(column, self._normal)

    def _add_incidents(self, key: Key, abnormal: Bools, numbers: Ints, marks: Ints) -> None:
        """An incident is true if it holds an abnormal row, or opens just after one."""
        rows, earlier = self._rows[key] + np.arange(len(abnormal)), self._episodes[key]
        last_abnormal = np.maximum.accumulate(np.where(abnormal, rows, earlier[-1].stop - 1 if earlier else -np.inf))
        is_true = abnormal | ((marks == policy.OPENS) & (rows - last_abnormal < LEAD_ROWS))
        self._incidents |= set(numbers[numbers > 0].tolist())
        self._true_incidents |= set(numbers[is_true].tolist())

    def _add_episodes(self, key: Key, result: Result, rows: Ints, abnormal: Bools, is_told: Bools) -> None:
        """Of a group's next `rows`. The two masks are of those alone."""
        batch = result.batch
        episodes = self._episodes[key]
        offset = self._rows[key]
        alarms = result.verdicts.p_values[rows] <= self._rate
        seconds = np.full(len(rows), np.nan) if batch.times is None else batch.times.seconds[rows]
        positions = batch.table.positions()[rows]
        for start, stop in runs(abnormal):
            if not episodes or episodes[-1].stop < offset + start:
                self._episode_count += 1
                fault = Incident(self._episode_count, batch.groups[key].name, float(seconds[start]), topic=FAULT)
                fault.first = int(positions[start])
                episodes.append(Episode(offset + start, offset + stop, fault))
            episode = episodes[-1]
            episode.stop = offset + stop
            episode.fault.end = float(seconds[stop - 1])
            episode.fault.last = int(positions[stop - 1])
            episode.fault.rows = episode.stop - episode.start
            episode.fault.p_value = min(episode.fault.p_value, float(result.verdicts.p_values[rows[start:stop]].min()))
            episode.is_told |= bool(is_told[start:stop].any())
            if episode.delay is None and alarms[start:stop].any():
                first = start + int(alarms[start:stop].argmax())
                waited = seconds[first] - episode.fault.start if self._schema.dated else np.nan
                episode.delay = offset + first - episode.start, waited

    def _add_missed_items(self, result: Result, is_missed: Bools) -> None:
        positions = result.batch.table.positions()
        for name, rows in result.batch.groups.values():
            for row in rows[is_missed[rows]][: MAX_MISSED - len(self._missed_items)].tolist():
                self._missed_items.append(episode_of(result, name, row, int(positions[row])))
