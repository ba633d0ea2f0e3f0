"""The paging policy that a monitor's file sets."""

from amiss.alerting.paging import Paging
from amiss.detector import Deviation
from amiss.monitor.config import Config, Rule
from amiss.monitor.sources.history import History


class FilePaging(Paging):
    """Applies each metric's `direction`, `least_change` and `for`, by its own name or by its query's."""

    def __init__(self, config: Config, source: History) -> None:
        self.critical_severity = config.critical_severity
        self._config = config
        self._source = source

    def admits(self, deviation: Deviation) -> bool:
        return self._rule_for(deviation.part).admits(deviation)

    def wait(self, part: str) -> float:
        return self._rule_for(part).wait or 0.0

    def _rule_for(self, part: str) -> Rule:
        return self._config.rule_for(part, self._source.query_of(part))
