"""Find a scan's `baseline`: the first rows of its input, or its first duration, which the user knows to be normal."""

import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Self

import numpy as np

from amiss.core.formatting import seconds_in
from amiss.errors import AmissError
from amiss.io.source import Source
from amiss.schema.batch import Batch
from amiss.schema.schema import Schema


@dataclass(frozen=True)
class TrustedStart:
    """The rows before an `end`, in the order of `_sort_keys`."""

    end: complex

    @classmethod
    def find(cls, source: Source, schema: Schema, baseline: int | str | timedelta) -> Self:
        """Read the source once, in any order, to find where so many rows or so long a time ends."""
        is_count = isinstance(baseline, int | np.integer) or re.fullmatch(r"\d+", str(baseline))
        if not is_count and schema.time is None:
            raise AmissError(f"{source.name} has no time column, so the baseline must be a number of rows")
        count = max(0, int(str(baseline))) if is_count else 0
        earliest = np.empty(0, complex)  # the keys of the first `count` rows, and of the one after them
        last_time = -np.inf
        for batch in map(schema.apply, source.chunks()):
            keys = _sort_keys(batch)
            earliest = np.sort(np.r_[earliest, keys])[: count + 1]
            last_time = max(last_time, keys.real.max())
        end = earliest[-1]
        if not is_count:
            end = complex(earliest[0].real + seconds_in(baseline), -1)  # before every row of that time
        if len(earliest) <= count or end.real > last_time:
            raise AmissError(f"a baseline of {baseline} is all of {source.name}; make it shorter, or leave it out")
        return cls(end)

    def part_of(self, batch: Batch) -> Batch:
        """Return the batch with only its trusted rows, and the groups that have any."""
        is_trusted = _sort_keys(batch) < self.end
        trusted = {key: rows[is_trusted[rows]] for key, (_, rows) in batch.groups.items()}
        return batch.with_rows({key: rows for key, rows in trusted.items() if len(rows)})


def _sort_keys(batch: Batch) -> np.ndarray:
    """Return each row's time and position as a complex number, since those sort by the first and then the second."""
    seconds = 0 if batch.times is None else batch.times.seconds
    return np.asarray(seconds + 1j * batch.table.positions())
