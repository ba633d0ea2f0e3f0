"""Generated data with known faults, for `amiss demo` and for trying things out."""

import numpy as np
import pandas as pd

DAY = 288  # rows, at five minutes each


def service(
    rng: np.random.Generator, days: float, size: float = 1.0, start: str = "2026-03-02"
) -> pd.DataFrame:
    """A healthy web service whose load follows the day."""
    count = round(days * DAY)
    stamps = pd.date_range(start, periods=count, freq="5min")
    drift = np.convolve(rng.normal(size=count + 11), np.full(12, 12**-0.5), mode="valid")
    requests = size * (
        900 + 500 * np.sin(2 * np.pi * ((stamps.hour + stamps.minute / 60) - 8) / 24) + 30 * drift
    )
    return pd.DataFrame({
        "timestamp": stamps,
        "requests": np.round(requests),
        "cpu_percent": np.round(8 + requests / size / 25 + rng.normal(0, 1.2, count), 1),
        "latency_ms": np.round(95 + requests / size / 60 + rng.normal(0, 4, count), 1),
        "memory_mb": np.round(size * rng.normal(1500, 12, count)),
        "errors": rng.poisson(2, count),
    })  # fmt: skip


def metrics(seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A healthy week of three services, and a day on which each goes wrong once, marked by `label`."""
    rng = np.random.default_rng(seed)
    faults = {  # service: size, column, first row, rise
        "checkout": (1.0, "latency_ms", 170, np.full(14, 290.0)),
        "search": (2.5, "cpu_percent", 40, np.full(8, 35.0)),
        "cart": (0.6, "memory_mb", 228, np.arange(60) * 6.0 + 40),
    }
    frames = []
    for name, (size, column, first, rise) in faults.items():
        frame = service(rng, 8, size).assign(label=0)
        frame.insert(1, "service", name)
        rows = 7 * DAY + first + np.arange(len(rise))
        frame.loc[rows, column] += rise
        frame.loc[rows, "label"] = 1
        frames.append(frame)
    both = pd.concat(frames).sort_values("timestamp", kind="stable", ignore_index=True)
    cut = 7 * DAY * len(faults)
    return both[:cut].drop(columns="label"), both[cut:].reset_index(drop=True)
