"""Four weeks of twenty services in a real Prometheus: deploys, growth, a nightly batch, a changed query, restarts."""

import numpy as np
import pandas as pd
import servers

from amiss import samples

DAY, HISTORY, WEEKS, SERVICES = samples.DAY, 14, 4, 20
NAMES = [f"shop-{letter}" for letter in "abcdefghijklmnopqrst"]
FAULTS = [  # the metric, its factor, and the rows that it lasts
    ("latency_ms", 3, 6), ("requests", 0.3, 12), ("errors", 20, 8), ("memory_mb", 1.5, 400), ("cpu_percent", 2.5, 24),
    ("latency_ms", 2, 150), ("requests", 0, 30), ("memory_mb", 0.5, 3), ("errors", 10, 50), ("cpu_percent", 0.2, 40),
]  # fmt: skip


def fleet(rng):
    """The rows, and each fault's service and first time."""
    frames, planted = [], []
    for number, name in enumerate(NAMES):
        frame = samples.service(rng, HISTORY + 7 * WEEKS).astype({"errors": float})
        rows = np.arange(len(frame))
        frame[["requests", "cpu_percent"]] *= (1 + 0.004 * (number % 3) * rows / DAY)[:, None]
        frame["cpu_percent"] += 40 * np.isin(rows % DAY, range(24, 30)) * (number % 2)
        is_deploy = rng.random(len(rows)) < 1 / (3 * DAY)
        if number % 2 == 0:
            metric, factor, length = FAULTS[number // 2]
            first = (HISTORY + 1) * DAY + number * 370 + rng.integers(DAY)
            frame.loc[first : first + length - 1, metric] = factor * (frame[metric][first : first + length] + 1)
            is_deploy[first - 6 : first + length + 30] = False  # another pod is another alert
            planted.append((name, frame["timestamp"][first]))
        suffixes = np.array(["".join(rng.choice(list("bcdfghjkl2456789"), 15)) for _ in range(is_deploy.sum() + 1)])
        frame["memory_mb"] *= rng.uniform(0.97, 1.03, len(suffixes))[is_deploy.cumsum()]
        frames.append(
            frame.assign(service=name, pod=[f"{name}-{each[:10]}-{each[10:]}" for each in suffixes[is_deploy.cumsum()]])
        )
    return pd.concat(frames), planted


def test_few_false_pages_and_each_fault_pages_once(rng, replay, tmp_path):
    frame, planted = fleet(rng)
    servers.backfill(tmp_path, frame)
    start, week = frame["timestamp"].min() + pd.Timedelta(days=HISTORY), pd.Timedelta(weeks=1)
    with servers.prometheus(tmp_path, port := servers.free_port()):
        settings = f'by = ["service", "pod"]\ninterval = "5m"\n[prometheus]\nurl = "http://127.0.0.1:{port}"\n'
        settings += "".join(
            f"queries.{name} = 'last_over_time({name}[1m])'\n" for name in frame.select_dtypes("number")
        )
        with replay(settings, killed=True) as monitor:
            monitor.until(start).until(start + week, 3600)
        with replay(settings) as monitor:
            monitor.until(start + 2 * week, 3600)
        with replay(settings.replace("(latency_ms[1m])", "(latency_ms[1m]) / 1000")) as monitor:
            monitor.until(start + WEEKS * week, 3600)
            assert len(monitor.registry.fleet.groups) <= SERVICES + 2

    pages = pd.DataFrame([each["group"] | each for each in servers.notices(tmp_path) if each["event"] == "opened"])
    began, is_true = pd.to_datetime(pages["start"]).dt.tz_localize(None), np.zeros(len(pages), bool)
    for (name, first), (_, _, length) in zip(planted, FAULTS, strict=True):
        own = (pages["service"] == name) & began.between(first, first + pd.Timedelta(minutes=5 * length + 180))
        assert own.sum() == 1, (name, first)
        is_true |= own
    print(pages[~is_true][["pod", "start", "reason"]].to_string())
    assert (~is_true).sum() <= SERVICES * WEEKS / 2
    assert "silent" not in set(pages["cause"])
