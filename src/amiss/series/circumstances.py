"""What is known of some rows beforehand, beside their times: which days are holidays, and their context."""

import warnings
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from amiss.core.arrays import Floats, Ints
from amiss.core.storage.records import Record

LANGUAGE = "en_US"  # Holidays are stored by name, so their names must not follow the machine's language.
YEARS_BACK = 1, 2, 3  # A government's closing counts as a holiday if it also came in each of these years before.


class Holidays(Record):
    """The days off of a place, as the holidays package knows them; or the user's own dates."""

    place: str = ""  # such as "US" or "DE-BY"
    days: tuple[int, ...] = ()  # since 1970
    names: tuple[str, ...] = ()  # one for each of those days

    def is_consistent(self) -> bool:
        return len(self.days) == len(self.names)

    def around(self, days: Ints) -> dict[int, str]:
        """Map days since 1970 to the names of their holidays. It covers at least these days, and those beside them."""
        if not self.place:
            return self._names_by_day
        dates = np.r_[days - 1, days + 1].astype("datetime64[D]")
        years = np.unique(dates.astype("datetime64[Y]").astype(int) + 1970)
        return {day: name for year in years.tolist() for day, name in of_year(self.place, year).items()}

    def as_given(self) -> str | dict[str, str]:
        """Return the holidays in the form that `calendar=` takes."""
        return self.place or {str(np.datetime64(day, "D")): name for day, name in self._names_by_day.items()}

    def describe(self) -> str:
        return self.place or f"{len(self.days):,} dates of your own"

    @cached_property
    def _names_by_day(self) -> dict[int, str]:
        return dict(zip(self.days, self.names, strict=True))


@cache
def of_year(place: str, year: int) -> dict[int, str]:
    """Map days since 1970 to names: of the public holidays, and of the days on which the government closes every year.

    Raises `NotImplementedError` for a place that is not known.
    """
    closed = _of_category(place, year, "government")
    earlier_names = [set(_of_category(place, year - back, "government").values()) for back in YEARS_BACK]
    yearly_names = set.intersection(*earlier_names)
    yearly = {day: name for day, name in closed.items() if name in yearly_names}
    return yearly | _of_category(place, year, "public")


@cache
def _of_category(place: str, year: int, category: str) -> dict[int, str]:
    """Ask the holidays package. A day that is observed in place of a holiday gets that holiday's name."""
    import holidays  # slow, and seldom needed

    country, _, region = place.partition("-")
    country_calendar: Any = holidays.country_holidays(country, subdiv=region or None)
    if category not in country_calendar.supported_categories:
        return {}
    language = country_calendar.default_language
    if LANGUAGE in country_calendar.supported_languages:
        language = LANGUAGE
    with warnings.catch_warnings(action="ignore"):  # It warns that it knows few holidays of a year long past.
        names = holidays.country_holidays(country, region or None, year, language=language, categories=category)
    return {int(np.datetime64(day, "D").astype(int)): name.partition(" (")[0] for day, name in names.items()}


class Context(NamedTuple):
    """Columns that explain the metrics, and are never judged themselves."""

    values: Floats  # (rows, columns). A category's are the codes of its levels.
    names: tuple[str, ...]
    is_category: tuple[bool, ...]

    def taken(self, rows: Ints | slice) -> "Context":
        return self._replace(values=self.values[rows])


class Circumstances(NamedTuple):
    """All that a forecast may know of some rows beside their times. `ORDINARY` is nothing."""

    holidays: Holidays | None = None
    context: Context | None = None

    def taken(self, rows: Ints | slice) -> "Circumstances":
        return self if self.context is None else self._replace(context=self.context.taken(rows))


ORDINARY = Circumstances()
