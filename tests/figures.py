"""Generated business figures, for the tests of calendars, context and groups that move together."""

import holidays
import numpy as np
import pandas as pd

DATES = pd.date_range("2021-01-04", "2024-12-31")
IS_HOLIDAY = DATES.isin(pd.to_datetime(list(holidays.country_holidays("DE", "BY", range(2021, 2025)))))
IS_LATER = DATES >= "2024"


def visits(factor=1.0, seed=0, **columns):
    """Three years in Bavaria, and the fourth. A day off has a third of the visits, and winter has more."""
    noise = np.random.default_rng(seed).lognormal(0, 0.03, len(DATES))
    season = 1 + 0.25 * np.cos(2 * np.pi * DATES.day_of_year.to_numpy() / 365)
    days_off = np.where((DATES.day_of_week > 4) | IS_HOLIDAY, 1 / 3, 1)
    frame = pd.DataFrame({"date": DATES, "visits": (9000 * season * days_off * noise * factor).round(), **columns})
    return frame[~IS_LATER], frame[IS_LATER].reset_index(drop=True)


def on(*dates):
    return DATES.isin(pd.to_datetime(dates))


def amiss_days(result):
    return set(result["date"][result["amiss"]].dt.strftime("%F"))


def shops(factor=1.0, count=30, days=400, seed=0):
    """Each shop's daily sales: all but the last 60 days, and those. `factor` may be (days, shops)."""
    rng = np.random.default_rng(seed)
    dates = pd.date_range("2024-01-01", periods=days)
    rates = rng.uniform(60, 150, count) * np.where(dates.day_of_week > 4, 1.3, 1)[:, None] * factor
    frame = pd.DataFrame({
        "date": np.repeat(dates, count),
        "shop": [f"shop-{n}" for n in range(count)] * days,
        "sales": rng.poisson(rates).ravel(),
    })  # fmt: skip
    return frame[: -60 * count], frame[-60 * count :].reset_index(drop=True)
