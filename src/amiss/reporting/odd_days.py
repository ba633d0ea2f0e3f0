"""Notice when a stream's odd days are the public holidays of one country, and suggest its calendar."""

import math
from collections import Counter

import numpy as np

from amiss.engine.result import Result
from amiss.schema.schema import Schema
from amiss.series.circumstances import Holidays
from amiss.series.time import DAY, HOUR

LEAST_DAYS = 3  # odd days that are holidays, for a calendar to be suggested
LONGEST_INTERVAL = 1.5 * DAY  # between rows. Sparser ones do not show single days.
MARGIN_DAYS = 30  # added to the span of a country's holidays, so that a few close ones do not seem common
OUTDATED_DAYS = 120  # after the last of the user's own dates
LEAST_HOURS = 3  # of a day, in which a group is amiss, for that day to be odd
CHANCE = 1e-4  # for so many of the odd days to be one country's holidays
COUNTRIES = (
    *("US", "GB", "CA", "AU", "NZ", "IE", "DE", "FR", "IT", "ES", "PT", "NL", "BE", "CH", "AT", "PL", "CZ", "SE", "NO"),
    *("DK", "FI", "RU", "UA", "TR", "IL", "SA", "IN", "CN", "JP", "KR", "ID", "SG", "BR", "MX", "AR", "ZA", "NG"),
)


class OddDays:
    """Gathers how long each group was in an incident on each day."""

    def __init__(self, schema: Schema) -> None:
        self._is_wanted = schema.ordered and schema.calendar is None and schema.kind.takes_circumstances
        self._listed_until = max(schema.calendar.days, default=math.inf) if schema.calendar else math.inf  # a day
        self._is_outdated = False
        self._seconds: Counter[tuple[tuple[str, ...], int]] = Counter()  # amiss, by group and by day since 1970

    def add(self, result: Result) -> None:
        if result.incidents and math.isfinite(self._listed_until):
            self._is_outdated |= bool(result.batch.rows.clock.max() / DAY > self._listed_until + OUTDATED_DAYS)
        if not self._is_wanted or not result.incidents or result.baselines.interval > LONGEST_INTERVAL:
            return
        clock = result.batch.rows.clock
        for key, (_, rows) in result.batch.groups.items():
            amiss = clock[rows[result.verdicts.incidents[rows] > 0]]
            days, counts = np.unique(amiss[np.isfinite(amiss)] // DAY, return_counts=True)
            for day, count in zip(days.tolist(), counts.tolist(), strict=True):
                self._seconds[key, int(day)] += round(count * result.baselines.interval)

    def merge(self, other: "OddDays") -> None:
        self._seconds += other._seconds
        self._is_outdated |= other._is_outdated

    def advice(self) -> list[str]:
        """Return a line that suggests a calendar or says that the user's has run out; or no line."""
        if self._is_outdated:
            last = np.datetime64(int(self._listed_until), "D")
            return [f"The calendar's last date is {last}. If holidays have come since, add them and fit again."]
        odd_days = {day for (_, day), seconds in self._seconds.items() if seconds >= LEAST_HOURS * HOUR}
        odd = np.array(sorted(odd_days))
        if len(odd) < LEAST_DAYS or np.ptp(odd) < 2 * len(odd):  # a run of days is one fault
            return []
        log_chance, country, names = min(_match(odd, country) for country in COUNTRIES)
        if len(names) < LEAST_DAYS or log_chance > math.log(CHANCE):
            return []
        found = f"{len(names)} of the odd days are public holidays in {country}, such as {names[0]}"
        return [f"{found}. To expect those, fit with --calendar {country}."]


def _match(odd: np.ndarray, country: str) -> tuple[float, str, list[str]]:
    """The log of a bound on the chance that so many days are its holidays; the country; and those holidays."""
    holidays = Holidays(country).around(odd)
    names = [holidays[day] for day in odd.tolist() if day in holidays]
    share_of_days = len(holidays) / (np.ptp(list(holidays) or [0]) + MARGIN_DAYS)
    log_chance = math.log(math.comb(len(odd), len(names))) + len(names) * math.log(share_of_days or 1)
    return log_chance, country, names
