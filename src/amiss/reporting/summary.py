"""Boil a result down to what a person should know: the worst episodes, and alarms against chance."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from amiss._utils.arrays import Floats, Ints
from amiss._utils.formatting import counted, figure, listing, percent
from amiss.base import StreamParams
from amiss.calibration import chance
from amiss.engine.result import Checked
from amiss.reporting.episodes import Episode, badness, begun, extended, position_of
from amiss.reporting.silence import Attendance, Silence
from amiss.schema.schema import Schema, key_of, title_of
from amiss.streaming import incidents

FAR_BEYOND_CHANCE = 0.01  # how often a clean input holds an alarm so strong, or so many alarms
RUN = 4.0  # a stream's false alarms come in runs, and so vary this many times as much
MAX_LISTED = 20  # unreadable records, or silences
MAX_SILENCES = 3  # named in the verdict
MAX_LONE = 1000  # kept for listing, of the alarms outside any incident


class Summary:
    """Gathers one result, or the pieces of a long one."""

    def __init__(self, schema: Schema, rate: float) -> None:
        self.schema, self.rate, self.source = schema, rate, ""
        self.rows = self.alarms = self.strong_alarms = self.shifted = self.repeated = 0
        self._groups: dict[str, tuple[int, int, float]] = {}  # items judged and learnt, and the length of runs
        self.unjudged: dict[str, Counter[str]] = defaultdict(Counter)  # reason: rows of each group
        self.unreadable: list[str] = []
        self._attendance = Attendance()
        self._incidents: dict[int, Episode] = {}
        self._lone: dict[object, Episode] = {}  # by row, or by message

    def add(self, checked: Checked) -> "Summary":
        sheet, self.source = checked.sheet, checked.data.table.name
        learnt = {
            key_of(group.name): (group.count, _run(group.detector.stream_params)) for group in checked.baselines.groups
        }
        self.unreadable += [f"{checked.data.table.place(row)} {sheet.reasons[row]}" for row in checked.data.unreadable]
        self.repeated += int(sheet.repeated.sum())
        self._attendance.add(checked)
        for key, (name, rows) in checked.data.groups.items():
            group = title_of(name)
            for reason, count in Counter(sheet.reasons[rows[sheet.unjudged[rows]]]).items():
                self.unjudged[reason][group] += count
            rows = rows[~sheet.unjudged[rows] & ~sheet.repeated[rows]]
            if len(rows):
                self._groups[group] = self._groups.get(group, (0, 0))[0] + len(rows), *learnt[key]
            self.rows += len(rows)
            self.alarms += int(np.count_nonzero(sheet.p_values[rows] <= self.rate))
            self.strong_alarms += int(np.count_nonzero(sheet.p_values[rows] <= self.rate / 10))
            self.shifted += int(np.count_nonzero(sheet.shifted[rows]))
            self._add_episodes(checked, group, rows)
        return self._trimmed()

    def merged(self, other: "Summary") -> "Summary":
        """Take in the summary of another part of the input."""
        for count in ("rows", "alarms", "strong_alarms", "shifted", "repeated"):
            setattr(self, count, getattr(self, count) + getattr(other, count))
        for group, (judged, learnt, run) in other._groups.items():
            self._groups[group] = self._groups.get(group, (0, 0))[0] + judged, learnt, run
        for reason, groups in other.unjudged.items():
            self.unjudged[reason] += groups
        for key in self._lone.keys() & other._lone.keys():
            self._lone[key].rows += other._lone[key].rows
        self._lone, self._incidents = other._lone | self._lone, self._incidents | other._incidents
        self._attendance.merge(other._attendance)
        self.source, self.unreadable = self.source or other.source, self.unreadable + other.unreadable
        return self._trimmed()

    def _trimmed(self) -> "Summary":
        self._lone = dict(sorted(self._lone.items(), key=lambda entry: badness(entry[1]))[:MAX_LONE])
        return self

    @property
    def incidents(self) -> list[Episode]:
        """Worst first."""
        return sorted(self._incidents.values(), key=badness)

    @property
    def episodes(self) -> list[Episode]:
        """Worst first: a stream's incidents and lone alarms far beyond chance, or else every alarm."""
        if not self.schema.ordered:
            return list(self._lone.values())
        striking = [episode for episode in self._lone.values() if self.is_striking(episode)]
        return sorted([*self._incidents.values(), *striking], key=badness)

    @property
    def silences(self) -> list[Silence]:
        """The stretches in which a group should have had rows, longest first."""
        return self._attendance.silences()

    def more_silences(self) -> list[str]:
        """A line for each of the longest silences, if the verdict cannot name them all."""
        silences = self.silences
        return [each.describe() for each in silences[:MAX_LISTED]] if silences[MAX_SILENCES:] else []

    def is_striking(self, episode: Episode) -> bool:
        return episode.shifted or bool(self._is_beyond_chance(episode.p_value))

    def grounds(self) -> list[str]:
        """Why the input as a whole is amiss: nothing, for a clean input of any length."""
        episodes = *self._incidents.values(), *self._lone.values()
        too_strong = any(self._is_beyond_chance(episode.p_value) for episode in episodes)
        too_strong |= self._are_too_many(self.strong_alarms, self.rate / 10)
        how = " and ".join(["stronger"] * too_strong + ["more numerous"] * self._are_too_many(self.alarms, self.rate))
        unjudged = len(self.unreadable) + sum(groups.total() for groups in self.unjudged.values())
        silences = self.silences
        found = (
            (silences, listing((each.describe() for each in silences), MAX_SILENCES)),
            (self.shifted, "it has shifted from the baseline"),
            (how, f"its alarms are {how} than chance gives"),
            (unjudged, f"{counted(unjudged, self.schema.noun)} could not be judged"),
        )
        return [ground for holds, ground in found if holds]

    def verdict(self) -> str:
        if grounds := self.grounds():
            return f"Something is amiss in {self.source}: {', and '.join(grounds)}."
        if not self.rows:
            return f"Nothing new in {self.source}."
        return f"Nothing is amiss in {self.source} as a whole" + (
            ": its alarms are within chance." if self.alarms else "."
        )

    def against_chance(self) -> str:
        rest = f" {counted(self.shifted, self.schema.noun)} shifted." if self.shifted else ""
        if self.repeated:
            rest += f" Not counted: {counted(self.repeated, self.schema.noun)} that earlier checks covered."
        return (
            f"{counted(self.alarms, 'alarm')} in {counted(self.rows, self.schema.noun)}; chance alone would give "
            f"about {figure(self.rate * self.rows, digits=2)} at a rate of {percent(self.rate)}.{rest}"
        )

    def __repr__(self) -> str:
        return f"{self.verdict()}\n{self.against_chance()}"

    def not_judged(self) -> list[str]:
        """A line for each reason why groups could not be judged, each unreadable record, and absent groups."""
        lines = [
            f"{counted(groups.total(), self.schema.noun)}{f' of {listing(groups)}' * bool(self.schema.by)}: {reason}"
            for reason, groups in self.unjudged.items()
        ]
        more = len(self.unreadable) - MAX_LISTED
        lines += self.unreadable[:MAX_LISTED] + [f"and {more:,} more that could not be read"] * (more > 0)
        absent = self._attendance.absent()
        return [*lines, f"No rows at all: {listing(absent)}"] if absent else lines

    def _is_beyond_chance(self, p_values: float | Floats) -> Any:
        return p_values * self.rows <= FAR_BEYOND_CHANCE

    def _are_too_many(self, alarms: int, rate: float) -> bool:
        variance = sum(chance.spread(count, rate, learnt, run) for count, learnt, run in self._groups.values())
        return chance.of_so_many(alarms, rate * self.rows, variance) <= FAR_BEYOND_CHANCE / 2

    def _add_episodes(self, checked: Checked, group: str, rows: Ints) -> None:
        sheet = checked.sheet
        marks, numbers = sheet.marks[rows], sheet.incidents[rows]
        for opening in np.flatnonzero(marks == incidents.OPENS):  # the alarms that led up to it belong to it
            before = slice(max(0, opening - incidents.WINDOW + 1), opening)
            numbers[before][marks[before] == incidents.LONE] = numbers[opening]

        inside = np.flatnonzero(numbers)
        for members in np.split(inside, np.flatnonzero(np.diff(numbers[inside])) + 1) if len(inside) else ():
            number = int(numbers[members[0]])
            if number not in self._incidents:
                self._incidents[number] = begun(checked, group, number, int(rows[members[0]]))
                self._incidents[number].is_new = bool((marks[members] == incidents.OPENS).any())
            extended(self._incidents[number], checked, rows[members])

        lone = rows[(marks == incidents.LONE) & (numbers == 0)]
        lone = lone[np.lexsort((-sheet.scores[lone], sheet.p_values[lone]))]
        if self.schema.ordered:  # only those far beyond chance are ever listed
            lone = lone[self._is_beyond_chance(sheet.p_values[lone])]
        elif self.schema.kind != "text":
            is_full = len(self._lone) >= MAX_LONE
            weakest = max(each.p_value for each in self._lone.values()) if is_full else 1
            lone = lone[sheet.p_values[lone] <= weakest][:MAX_LONE]
        for row in lone.tolist():
            key = _message(checked, group, row) if self.schema.kind == "text" else position_of(checked, row)
            if key in self._lone:  # the same message again
                self._lone[key].rows += 1
            elif not sheet.settling[row]:
                self._lone[key] = extended(begun(checked, group, None, row), checked, np.array([row]))
                self._lone[key].subject = _subject(checked, row)


def _run(stream_params: StreamParams | None) -> float:
    return 1 if stream_params is None else max(RUN, stream_params.window)


def _subject(checked: Checked, row: int) -> str:
    schema, frame = checked.baselines.schema, checked.data.table.frame
    if schema.kind == "text":
        return str(checked.data.items.texts[row])
    return next((str(frame[name].iloc[row]) for name in schema.ids if name in frame), "")


def _message(checked: Checked, group: str, row: int) -> tuple[str, str, str]:
    """What repeats of one message share. A masked number may be the reason, so that counts too."""
    from amiss.text.masking import template

    return group, template(_subject(checked, row)), checked.sheet.reasons[row]
