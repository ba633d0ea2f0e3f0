"""An outage with its suspects, which are ranked from what its incidents hold."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from amiss.alerting.outages import joins, together
from amiss.alerting.tracker import Incident
from amiss.causes import calls as call_graph
from amiss.causes import ranking
from amiss.causes.calls import Calls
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

    def headline(self, noun: str, start: str) -> str:
        first = self.suspects[0]
        return f"{len(self.suspects)} {noun} from {start}; look first at {title_of(first.group)}, {first.peak.phrase}"

    def others(self) -> list[str]:
        """The next suspects."""
        return [f"{title_of(each.group)}, {each.peak.phrase}" for each in self.suspects[1:MAX_SUSPECTS]]


def outages_of(incidents: Sequence[Incident], gap: float, calls: Calls, silences: Sequence[Incident]) -> list[Outage]:
    """Numbered in the order of time. A silence makes no outage, but is a suspect in one that it begins with."""
    found = together([each.start for each in incidents], [each.group for each in incidents], gap)
    members = [[incidents[at] for at in own] for own in found]
    return [
        Outage.of(
            number, own + [each for each in silences if joins(each.start, own[0].start, own[-1].start, gap)], calls
        )
        for number, own in enumerate(members, 1)
    ]


def plural_of(by: tuple[str, ...]) -> str:
    """What several groups are called."""
    return f"{by[0]}s" if len(by) == 1 and by[0].isalpha() and by[0].islower() and by[0][-1] not in "sxy" else "groups"
