"""Which incidents are told, and when. A monitor has settings and answers; a plain check tells every one at once."""

from collections.abc import Sequence

from amiss.alerting.examples import Example
from amiss.detector import Deviation

Group = tuple[str, ...]

CRITICAL_SEVERITY = 15.0  # From this severity an incident may be critical: about 15 rows of a clear fault.


class Paging:
    """The default, which tells every incident at once. The monitor overrides these methods with its settings."""

    critical_severity: float = CRITICAL_SEVERITY

    def admits(self, deviation: Deviation) -> bool:
        """Whether a change of that direction and size is worth telling."""
        return True

    def wait(self, part: str) -> float:
        """The seconds that a change in a part must last, before it is told."""
        return 0.0

    def is_held(self, group: Group, part: str, seconds: float) -> bool:
        """Whether nothing new is told of a part at that time."""
        return False

    def examples_of(self, group: Group) -> Sequence[Example]:
        """The user's verdicts on a group, beside those in its model, oldest first."""
        return ()
