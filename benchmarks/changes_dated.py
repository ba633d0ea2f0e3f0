"""Change points in generated business series with dates: growth, a year, a week and a day, with 3% noise.

False changes are counted over all the draws with no step. A step counts if it is found within 1% of the length, and
told in the right direction. In brackets are the other changes in those draws.
"""

import numpy as np
import pandas as pd
from common import one_thread, print_table

import amiss

DRAWS = 20
STEPS = -0.1, 0.1, -0.2
WEEK = np.array([1.08, 1.1, 1.1, 1.05, 1.02, 0.85, 0.8])
# The rows' interval and number, the growth in a year, and the size of the yearly cycle.
CASES = {
    "2 years by day, growth": ("D", 730, 0.5, 0.0),
    "2 years by day, a yearly cycle": ("D", 730, 0.0, 0.15),
    "2 years by day, both": ("D", 730, 0.5, 0.15),
    "1 year by day, both": ("D", 365, 0.5, 0.15),
    "5 years by day, doubling each year": ("D", 1826, 0.7, 0.25),
    "4 years by week, both": ("7D", 208, 0.3, 0.15),
    "8 years by month, both": ("MS", 96, 0.15, 0.15),
    "8 weeks by hour, both": ("h", 1344, 1.0, 0.15),
}


def business(rng, interval, count, growth, cycle, step):
    """A frame, and the row of its step."""
    times = pd.date_range("2021-03-01", periods=count, freq=interval)
    years = (times - times[0]).total_seconds().to_numpy() / (365.25 * 86400)
    phase, row = 2 * np.pi * (years + rng.random()), int(count * rng.uniform(0.2, 0.8))
    level = 1000 * np.exp(growth * years) * (1 + cycle * (np.sin(phase) + 0.3 * np.sin(2 * phase + 1)))
    level *= (1 + 0.5 * np.sin(2 * np.pi * times.hour.to_numpy() / 24)) * (1 + step * (np.arange(count) >= row))
    level *= WEEK[times.day_of_week] if interval in ("D", "h") else 1
    return pd.DataFrame({"date": times, "orders": level * rng.normal(1, 0.03, count)}), row


def cell(case, step):
    rng, hits, others = np.random.default_rng(0), 0, 0
    for _ in range(DRAWS):
        frame, row = business(rng, *case, step)
        found = amiss.changes(frame)
        near = found[(found["row"] - row).abs() <= max(1, len(frame) // 100)] if step else found[:0]
        hits += ((near["change"] == "level") & ((near["after"] - near["before"]) * step > 0)).any()
        others += len(found) - len(near)
    return f"{hits} ({others})" if step else others


if __name__ == "__main__":
    one_thread()
    rows = ([name, *(cell(case, step) for step in (0, *STEPS))] for name, case in CASES.items())
    print_table([f"Of {DRAWS} draws", "False changes", *(f"Step of {step:+.0%}" for step in STEPS)], rows)
