"""Boil a result down to what a person should know: the worst episodes, and alarms against chance."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from amiss.alerting import policy
from amiss.alerting.calls import warn_of_strangers
from amiss.alerting.outages import Fleet, gap_for, plural_of
from amiss.alerting.silence import median_interval
from amiss.alerting.suspects import Outage, outages_of, silent
from amiss.alerting.tracker import Incident
from amiss.core.calibration import chance
from amiss.core.formatting import counted, figure, listing, moment, percent
from amiss.engine.baselines import Baselines
from amiss.engine.params import CheckParams
from amiss.engine.result import Result
from amiss.io.values.times import Display
from amiss.reporting.drifts import Drift, Drifts
from amiss.reporting.highest import Highest
from amiss.reporting.like_alarms import LikeAlarms
from amiss.reporting.lone_alarms import LoneAlarms
from amiss.reporting.odd_days import OddDays
from amiss.reporting.presenters import presenter_of
from amiss.reporting.presenters.base import Presenter
from amiss.reporting.repeats import Repeats
from amiss.reporting.silence import Silence, SilenceTracker
from amiss.schema.batch import Key, title_of
from amiss.schema.schema import Schema

FAR_BEYOND_CHANCE = 0.01  # how often a clean input holds an alarm so strong, or so many alarms
MAX_LISTED = 20  # unreadable records, or silences
MAX_SILENCES = MAX_COLUMNS = 3  # named in the verdict


class Summary:
    """Gathers one result, or those of a long input's chunks. An episode is an incident, or a lone item's alarm."""

    def __init__(self, schema: Schema, params: CheckParams) -> None:
        self.schema, self.rate, self.budget, self.source = schema, params.rate, params.budget, ""
        self.rows = self.alarms = self.strong_alarms = self.shifted = self.repeated = 0
        self._groups: dict[str, tuple[int, int]] = {}  # items judged, and learnt
        self.unjudged: dict[str, Counter[str]] = defaultdict(Counter)  # reason: rows of each group
        self.unreadable: list[str] = []
        self._silences = SilenceTracker()
        self.calls, self._gap = params.calls, 0.0  # seconds between the starts of an outage's incidents
        self._first, self._last = math.inf, -math.inf  # of a stream's times
        self._odd_days = OddDays(schema)
        self._names: dict[str, Key] = {}  # of the model's groups, by their titles
        self._drifts = Drifts(schema)
        self._like_alarms = LikeAlarms()
        self._repeats = Repeats()
        self._highest = Highest(params.rate, schema.ordered)
        self._incidents: dict[int, Incident] = {}
        self._opened: set[int] = set()  # the numbers of those that began in this input
        self._resolved: set[int] = set()  # and of those that ended in it
        self.lone = LoneAlarms(self.presenter.repeat_key)
        self._intervals: dict[Key, float] = {}  # the usual seconds between each group's rows
        self._display: Display | None = None  # of the input's times, if it has any

    def add(self, result: Result) -> "Summary":
        verdicts, batch = result.verdicts, result.batch
        self.source, self._display = batch.table.name, batch.times.display if batch.times else None
        self.unreadable += [f"{batch.table.place(row)} {verdicts.reasons[row]}" for row in batch.unreadable]
        self.repeated += int(verdicts.repeated.sum())
        if not self._names:
            self.expect(result.baselines, result.heard)
            warn_of_strangers(self.calls, self._names.values())
        self._gap = gap_for(result.baselines.interval) if self.schema.dated and self.schema.by else 0.0
        if self._gap and batch.times is not None and len(batch.times.seconds):
            self._first = min(self._first, float(batch.times.seconds.min()))
            self._last = max(self._last, float(batch.times.seconds.max()))
        self._odd_days.add(result)
        self._silences.add(result)
        self._drifts.add(result.baselines, batch)
        self._repeats.add(result)
        self._highest.add(result)
        is_told = self._like_alarms.add(result)
        self._incidents |= result.incidents
        self._opened |= {event.incident.number for event in result.events if event.name == "opened"}
        self._resolved |= {event.incident.number for event in result.events if event.name == "resolved"}
        for key, (name, rows) in batch.groups.items():
            group = title_of(name)
            for reason, count in Counter(verdicts.reasons[rows[verdicts.unjudged[rows]]]).items():
                self.unjudged[reason][group] += count
            again = rows[verdicts.repeated[rows] & (verdicts.marks[rows] != policy.FINE)]
            if not len(rows := rows[~verdicts.unjudged[rows] & ~verdicts.repeated[rows]]):
                continue
            model = result.baselines.by_key[key]
            self._groups[group] = self._groups.get(group, (0, 0))[0] + len(rows), model.count
            if batch.times is not None and not self.schema.tells_items and len(rows) > 1:
                self._intervals.setdefault(model.name, median_interval(batch.times.seconds[rows]))
            self.rows += len(rows)
            self.alarms += int(np.count_nonzero(verdicts.p_values[rows] <= self.rate))
            self.strong_alarms += int(np.count_nonzero(verdicts.p_values[rows] <= self.rate / 10))
            self.shifted += int(np.count_nonzero(verdicts.shifted[rows]))
            if self.schema.tells_items:
                rows = rows[(verdicts.marks[rows] != policy.FINE) & ~is_told[rows]]
                if self.schema.ordered:  # not an event that only carries an incident
                    rows = rows[model.detector.calibration.p_values(verdicts.scores[rows]) <= self.rate]
                self.lone.add(result, model.name, np.r_[rows, again])
        return self._trimmed()

    def expect(self, baselines: Baselines, heard: Mapping[Key, float] | None = None) -> None:
        """Know all of a model's groups, so that those without rows can be told. `heard` is as in a `Result`."""
        self._names = {title_of(group.name): group.name for group in baselines.groups}
        self._silences.expect(baselines, heard or {})

    def merged(self, other: "Summary") -> "Summary":
        """Take in the summary of another part of the input."""
        for count in ("rows", "alarms", "strong_alarms", "shifted", "repeated"):
            setattr(self, count, getattr(self, count) + getattr(other, count))
        for group, (judged, learnt) in other._groups.items():
            self._groups[group] = self._groups.get(group, (0, 0))[0] + judged, learnt
        for reason, groups in other.unjudged.items():
            self.unjudged[reason] += groups
        self.lone.merge(other.lone)
        self._incidents |= other._incidents
        self._opened |= other._opened
        self._resolved |= other._resolved
        self._intervals |= other._intervals
        self._gap = self._gap or other._gap
        self._first = min(self._first, other._first)
        self._last = max(self._last, other._last)
        self._odd_days.merge(other._odd_days)
        self._silences.merge(other._silences)
        self._drifts.merge(other._drifts)
        self._like_alarms.merge(other._like_alarms)
        self._repeats.merge(other._repeats)
        self._highest.merge(other._highest)
        self.unreadable += other.unreadable
        return self._trimmed()

    def _trimmed(self) -> "Summary":
        for cached in ("outages", "drift", "repeats", "_how_beyond_chance"):
            vars(self).pop(cached, None)
        self.lone.trim()
        return self

    @property
    def incidents(self) -> list[Incident]:
        """The leading outage's first suspect, and then the worst first."""
        suspects = {self.leading_outage.suspects[0].number} if self.leading_outage else set()
        return sorted(self._incidents.values(), key=lambda each: (each.number not in suspects, each.rank))

    @property
    def episodes(self) -> list[Incident]:
        """Worst first."""
        return [*self.incidents, *self.alarmed]

    @property
    def alarmed(self) -> list[Incident]:
        """The items that alarm on their own, worst first. The repeats of a message are one."""
        return self.lone.episodes

    @property
    def presenter(self) -> Presenter:
        return presenter_of(self.schema)

    @cached_property
    def outages(self) -> list[Outage]:
        """The most severe first."""
        if not self._gap or len(self._incidents) < 2:
            return []
        silences = [
            silent(self._names[each.group], each.after, each.after + each.seconds)
            for each in self.silences
            if each.after is not None
        ]
        fleet = Fleet(len(self._groups), self._gap, self._last - self._first)
        found = outages_of(list(self._incidents.values()), fleet, self.calls, silences)
        return sorted(found, key=lambda each: -each.severity)

    @property
    def leading_outage(self) -> Outage | None:
        """The worst outage, unless a lone incident is worse still."""
        worst = max((each.severity for each in self._incidents.values()), default=0.0)
        return next((each for each in self.outages[:1] if each.severity >= worst), None)

    def headline(self, outage: Outage) -> str:
        return outage.headline(plural_of(self.schema.by), self.beginning(outage.incidents[0]), self.time_of)

    def time_of(self, seconds: float) -> str:
        assert self._display is not None
        return moment(self._display(seconds))

    def extent(self, outage: Outage) -> str:
        return f"{len(outage.suspects):,} {plural_of(self.schema.by)}"

    def title(self, incident: Incident) -> str:
        return incident.name + ("" if incident.number in self._opened else " (goes on)")

    def beginning(self, episode: Incident) -> str:
        return f"row {episode.first}" if self._display is None else self.time_of(episode.start)

    def length(self, incident: Incident) -> str:
        """It may be empty."""
        return self.presenter.length(incident, self.schema.noun, self.interval_of(incident))

    def interval_of(self, incident: Incident) -> float | None:
        """The usual seconds between its group's rows; None if they have no dates."""
        if self._display is None or self._display.zone is None:
            return None
        return self._intervals.get(incident.group, next(iter(self._intervals.values()), 0.0))

    @property
    def judged_groups(self) -> list[str]:
        return list(self._groups)

    @property
    def well_groups(self) -> list[str]:
        """Those of a stream that were judged, and had no incident and no silence."""
        troubled = {title_of(each.group) for each in self._incidents.values()} | {each.group for each in self.silences}
        return [title for title in self._groups if title not in troubled]

    def goes_on(self, incident: Incident) -> bool:
        """Whether it is still open at the end of the input."""
        return incident.number not in self._resolved

    def is_shift(self, incident: Incident) -> bool:
        """Whether it is a lasting change. The rows of a spike are marked as shifted too, during another fault."""
        may_last = self.goes_on(incident) and incident.rows > 1
        return incident.shifted and (incident.rows >= policy.PATIENCE or may_last)

    @property
    def silences(self) -> list[Silence]:
        """The stretches in which a group should have had rows, longest first."""
        return self._silences.silences()

    @cached_property
    def drift(self) -> Drift:
        """Of independent items, as `Model.drift` gives it."""
        return self._drifts.concluded(self.source)

    @cached_property
    def repeats(self) -> list[str]:
        """A phrase on the rows that came twice, and one for each such id."""
        return self._repeats.phrases()

    def of_columns(self) -> list[str]:
        """A line for each set of like alarms, and for the repeats."""
        found = self._like_alarms.found
        lines = [each.line() for each in found[:MAX_LISTED]]
        lines += [f"and {len(found) - MAX_LISTED:,} more such findings"] if found[MAX_LISTED:] else []
        return [*lines, *self.repeats]

    def highest(self, listed: list[Incident]) -> list[str]:
        """A line on the alarm with the highest score, unless one of the `listed` episodes shows it."""
        return self._highest.lines(listed)

    @property
    def amiss(self) -> bool:
        """The verdict on the input as a whole."""
        return bool(self.grounds())

    def more_silences(self) -> list[str]:
        """A line for each of the longest silences, if the verdict cannot name them all."""
        silences = self.silences
        return [each.describe() for each in silences[:MAX_LISTED]] if silences[MAX_SILENCES:] else []

    def grounds(self) -> list[str]:
        """Why the input as a whole is amiss. A stream is by its incidents; other items, by their alarms and drift."""
        how = self._how_beyond_chance
        unjudged = len(self.unreadable) + sum(groups.total() for groups in self.unjudged.values())
        silences, drift = self.silences, self.drift
        own = self.presenter.ground(self)
        of_columns = self.column_grounds()
        found = (
            (self._incidents, counted(len(self._incidents), "incident")),
            (own, own),
            (silences, listing((each.describe() for each in silences), MAX_SILENCES)),
            (of_columns, listing(of_columns, MAX_COLUMNS)),
            (how, f"its alarms are {how} than chance gives"),
            (drift.amiss, f"it has drifted ({drift.reason})"),
            (unjudged, f"{counted(unjudged, self.schema.noun)} could not be judged"),
        )
        return [ground for holds, ground in found if holds]

    def column_grounds(self) -> list[str]:
        """The like alarms and the repeats that are among the `grounds`."""
        are_sure = bool(self._how_beyond_chance)
        alike = [each.phrase() for each in self._like_alarms.found if are_sure or each.sort == "unreadable"]
        return [*alike, *self.repeats] if self._repeats.are_faults else alike

    @cached_property
    def _how_beyond_chance(self) -> str:
        if self.schema.ordered or not self.schema.kind.alarms_by_chance:
            return ""
        too_strong = any(map(self.is_beyond_chance, self.episodes))
        too_strong |= self._are_too_many(self.strong_alarms, self.rate / 10)
        ways = {"stronger": too_strong, "more numerous": self._are_too_many(self.alarms, self.rate)}
        return " and ".join(way for way, holds in ways.items() if holds)

    def verdict(self, with_outage: bool = True) -> str:
        if grounds := self.grounds():
            outage = self.leading_outage
            lead = f"{self.headline(outage)}. In all: " if outage and with_outage else ""
            return f"Something is amiss in {self.source}: {lead}{('; ' if grounds[2:] else ', and ').join(grounds)}."
        if not self.rows:
            return f"Nothing new in {self.source}."
        if self.schema.ordered:
            return f"Nothing is amiss in {self.source}: no incident, at a budget of {self.budget}."
        return f"Nothing is amiss in {self.source} as a whole" + (
            ": its alarms are within chance." if self.alarms else "."
        )

    def against_chance(self) -> str:
        rest = f" {counted(self.shifted, self.schema.noun)} shifted." if self.shifted else ""
        if self.repeated:
            rest += f" Not counted: {counted(self.repeated, self.schema.noun)} that had come before."
        if not self.schema.kind.alarms_by_chance:
            return f"{counted(self.alarms, 'alarm')} in {counted(self.rows, self.schema.noun)}.{rest}"
        return (
            f"{counted(self.alarms, 'alarm')} in {counted(self.rows, self.schema.noun)}; chance alone would give "
            f"about {figure(self.rate * self.rows, digits=2)} at a rate of {percent(self.rate)}.{rest}"
        )

    def lines(self) -> list[str]:
        """The verdict and what follows it, without the list of episodes."""
        return [self.verdict(), self.against_chance(), *self.of_columns(), *self.highest([]), *self.advice()]

    def __repr__(self) -> str:
        return "\n".join(self.lines())

    def advice(self) -> list[str]:
        return self._odd_days.advice()

    def not_judged(self) -> list[str]:
        """A line for each reason why groups could not be judged, each unreadable record, and absent groups."""
        lines = [
            f"{counted(groups.total(), self.schema.noun)}{f' of {listing(groups)}' if self.schema.by else ''}: {reason}"
            for reason, groups in self.unjudged.items()
        ]
        more = len(self.unreadable) - MAX_LISTED
        lines += self.unreadable[:MAX_LISTED] + ([f"and {more:,} more that could not be read"] if more > 0 else [])
        absent = self._silences.absent()
        return [*lines, f"No rows at all: {listing(absent)}"] if absent else lines

    def is_beyond_chance(self, episode: Incident) -> bool:
        return episode.p_value * self.rows <= FAR_BEYOND_CHANCE

    def _are_too_many(self, alarms: int, rate: float) -> bool:
        variance = sum(chance.spread(count, rate, learnt) for count, learnt in self._groups.values())
        return chance.of_so_many(alarms, rate * self.rows, variance) <= FAR_BEYOND_CHANCE / 2
