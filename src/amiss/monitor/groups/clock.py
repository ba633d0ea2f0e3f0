"""The clock of a piped source, by which its groups' silences are timed."""

import time

from amiss.monitor.groups.fleet import Fleet
from amiss.schema.batch import Batch


class PipedClock:
    """Standard input has no clock but its lines' times, and any line may be dated wrongly.

    So time passes by the steps that each group takes from its own last row, and no step counts for more than
    half of `silent_after`. A wrong date, a host with a wrong clock, or a pause of the whole input then makes
    no other group seem long gone. While every line is on time, this clock equals the latest time.
    """

    def __init__(self) -> None:
        self.seconds: float | None = None  # None until the first line

    def advance(self, fleet: Fleet, batch: Batch, arrival: list[int]) -> None:
        """Take a batch's rows in the order in which they came, and note when each group was heard.

        `arrival` holds each row's place in that order.
        """
        seconds = batch.rows.seconds
        longest_step = max(fleet.config.step, fleet.config.silence / 2)
        last_stamps = {key: fleet.groups[key].last for key in batch.groups if key in fleet.groups}
        lines = [(arrival[row], row, key) for key in last_stamps for row in batch.groups[key].rows.tolist()]
        clock = self.seconds
        if clock is None:
            clock = min(float(seconds.min()), time.time())
        for _, row, key in sorted(lines):
            group = fleet.groups[key]
            stamp = float(seconds[row])
            step = min(stamp - last_stamps[key], longest_step)
            clock = max(clock, min(group.heard + step, stamp))
            group.heard = clock
            last_stamps[key] = stamp
        self.seconds = clock
