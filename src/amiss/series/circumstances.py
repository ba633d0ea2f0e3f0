"""What is known of some rows beforehand, beside their times: which days are holidays, and their context."""

import warnings
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from amiss.core.arrays import Floats, Ints
from amiss.core.storage.records import Record

LANGUAGE = "en_US"  # of holidays' names, which would otherwise follow the machine's


class Holidays(Record):
    """The days off of a place, as the holidays package knows them; or the user's own dates."""

    place: str = ""  # such as "US" or "DE-BY"
    days: tuple[int, ...] = ()  # since 1970
    names: tuple[str, ...] = ()  # of those

    def is_consistent(self) -> bool:
        return len(self.days) == len(self.names)

    def around(self, days: Ints) -> dict[int, str]:
        """The holidays' names by their days since 1970: at least those of these days, and of the days beside them."""
        if not self.place:
            return self._own
        years = np.unique(np.r_[days - 1, days + 1].astype("datetime64[D]").astype("datetime64[Y]").astype(int) + 1970)
        return {day: name for year in years.tolist() for day, name in of_year(self.place, year).items()}

    def as_given(self) -> str | dict[str, str]:
        """As `calendar=` takes it."""
        return self.place or {str(np.datetime64(day, "D")): name for day, name in self._own.items()}

    def describe(self) -> str:
        return self.place or f"{len(self.days):,} dates of your own"

    @cached_property
    def _own(self) -> dict[int, str]:
        return dict(zip(self.days, self.names, strict=True))


@cache
def of_year(place: str, year: int) -> dict[int, str]:
    """By days since 1970: the public holidays, and the days on which the government closes year after year.

    Raises `NotImplementedError` for a place that is not known.
    """
    closed = _of_category(place, year, "government")
    yearly = set.intersection(*(set(_of_category(place, year - back, "government").values()) for back in (1, 2, 3)))
    return {day: name for day, name in closed.items() if name in yearly} | _of_category(place, year, "public")


@cache
def _of_category(place: str, year: int, category: str) -> dict[int, str]:
    """A day that is observed in place of a holiday has that one's name."""
    import holidays  # slow, and seldom needed

    country, _, region = place.partition("-")
    plain: Any = holidays.country_holidays(country, subdiv=region or None)
    if category not in plain.supported_categories:
        return {}
    language = LANGUAGE if LANGUAGE in plain.supported_languages else plain.default_language
    with warnings.catch_warnings(action="ignore"):  # that it knows few holidays of a year long past
        found = holidays.country_holidays(country, region or None, year, language=language, categories=category)
    return {int(np.datetime64(day, "D").astype(int)): name.partition(" (")[0] for day, name in found.items()}


class Context(NamedTuple):
    """Columns that explain the metrics, and are never judged themselves."""

    values: Floats  # (rows, columns). A category's are the codes of its levels.
    names: tuple[str, ...]
    is_category: tuple[bool, ...]

    def taken(self, rows: Ints | slice) -> "Context":
        return self._replace(values=self.values[rows])


class Circumstances(NamedTuple):
    holidays: Holidays | None = None
    context: Context | None = None

    def taken(self, rows: Ints | slice) -> "Circumstances":
        return self if self.context is None else self._replace(context=self.context.taken(rows))


ORDINARY = Circumstances()
