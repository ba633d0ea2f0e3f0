"""An outage with its suspects, which are ranked from what its incidents hold."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from amiss.alerting import calls as call_graph
from amiss.alerting import ranking
from amiss.alerting.calls import Calls
from amiss.alerting.moves import VANISHED
from amiss.alerting.outages import Fleet, Onset, is_of_all, joins, together
from amiss.alerting.tracker import Cause, Incident
from amiss.schema.batch import title_of

MAX_SUSPECTS = 3
SIZE = 2.6  # standard deviations in a `Deviation.size` of 1, which is the edge of the usual range


class Outage(NamedTuple):
    number: int
    incidents: list[Incident]  # oldest first
    suspects: list[Incident]  # one for each group, the likeliest first

    @classmethod
    def of(cls, number: int, incidents: list[Incident], calls: Calls) -> "Outage":
        """It is ranked by what the incidents hold, so that it needs no rows."""
        own = defaultdict(list)
        for incident in incidents:
            own[incident.group].append(incident)
        places = {group: at for at, group in enumerate(own)}
        metrics = {name: j for j, name in enumerate(dict.fromkeys(name for each in incidents for name in each.causes))}
        effects, onsets = np.zeros((len(own), len(metrics))), np.full((len(own), len(metrics)), np.inf)
        for incident in incidents:
            for name, evidence in incident.causes.items():
                at = places[incident.group], metrics[name]
                effects[at] = max(effects[at], SIZE * evidence.size * (-1 if evidence.is_fall else 1), key=abs)
                onsets[at] = min(onsets[at], incident.start)
        is_gone = np.array([any(each.topic == "silent" for each in own[group]) for group in own])
        scores = ranking.scores(effects, call_graph.positions(calls, own), onsets, is_gone)
        ranked = sorted(own, key=lambda group: -scores[places[group]])
        return cls(number, incidents, [max(own[group], key=lambda each: each.severity) for group in ranked])

    @property
    def severity(self) -> float:
        return sum(each.severity for each in self.incidents)

    def headline(self, noun: str, start: str, time_of: Callable[[float], str]) -> str:
        """It gives the first suspect's own start, if that is not the outage's."""
        first = self.suspects[0]
        since = time_of(first.lead_start)
        own_start = "" if since == start else f", from {since}"
        lead = f"{title_of(first.group)}, {first.lead.phrase}{own_start}"
        return f"{len(self.suspects)} {noun} from {start}; look first at {lead}"

    def others(self) -> list[str]:
        """The next suspects."""
        return [f"{title_of(each.group)}, {each.lead.phrase}" for each in self.suspects[1:MAX_SUSPECTS]]


def outages_of(incidents: Sequence[Incident], fleet: Fleet, calls: Calls, silences: Sequence[Incident]) -> list[Outage]:
    """Numbered in the order of time. A silence makes no outage, but is a suspect in one that it begins with."""
    incidents = [each for each in incidents if not is_of_all(each.group)]
    outages = []
    for number, places in enumerate(together(list(map(onset_of, incidents)), fleet), 1):
        own = [incidents[at] for at in places]
        own += [each for each in silences if joins(each.start, own[0].start, own[-1].start, fleet.gap)]
        outages.append(Outage.of(number, own, calls))
    return outages


def onset_of(incident: Incident) -> Onset:
    return Onset(incident.start, incident.group, incident.severity)


def silent(group: tuple[str, ...], start: float, end: float) -> Incident:
    """A group's silence, as a suspect."""
    cause = Cause(1, VANISHED / SIZE, 0, "which went silent")
    return Incident(0, group, start, end, causes={"silent": cause}, topic="silent")
