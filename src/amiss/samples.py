"""Generated data with known faults, for `amiss demo` and for trying things out."""

import numpy as np
import pandas as pd

from amiss.series.circumstances import Holidays

DAY = 288  # rows, at five minutes each


def service(rng: np.random.Generator, days: float, size: float = 1.0, start: str = "2026-03-02") -> pd.DataFrame:
    """A healthy web service whose load follows the day."""
    count = round(days * DAY)
    stamps = pd.date_range(start, periods=count, freq="5min")
    drift = np.convolve(rng.normal(size=count + 11), np.full(12, 12**-0.5), mode="valid")
    requests = size * (900 + 500 * np.sin(2 * np.pi * ((stamps.hour + stamps.minute / 60) - 8) / 24) + 30 * drift)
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


def cascade(seed: int = 2) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Three healthy days of eight services, a day on which a slow database slows its callers, and who calls whom."""
    rng, stamps = np.random.default_rng(seed), pd.date_range("2026-03-06", periods=4 * 1440, freq="min")
    callees = {
        "web": "checkout search",
        "checkout": "cart billing",
        "cart": "db",
        "billing": "db mail",
        "search": "index",
    }
    delays = {"db": 0, "cart": 1, "billing": 1, "checkout": 2, "web": 3, "search": None, "index": None, "mail": None}
    frames, start = [], 3 * 1440 + 14 * 60
    for name, delay in delays.items():
        latency, requests = rng.normal(50, 2, len(stamps)), rng.poisson(600, len(stamps))
        if delay is not None:
            latency[start + delay : start + 30] += 60 + 45 * delay
        frames.append(
            pd.DataFrame({"timestamp": stamps, "service": name, "latency_ms": latency.round(1), "requests": requests})
        )
    both, cut = pd.concat(frames).sort_values("timestamp", kind="stable", ignore_index=True), 3 * 1440 * len(delays)
    calls = [(caller, callee) for caller, own in callees.items() for callee in own.split()]
    return both[:cut], both[cut:].reset_index(drop=True), pd.DataFrame(calls, columns=["caller", "callee"])


def business(seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Three years of a shop's daily orders, with holidays and promotions; and a quarter with two bad days."""
    rng = np.random.default_rng(seed)
    dates = pd.date_range("2022-10-01", "2025-12-31")
    days = dates.to_numpy("datetime64[D]").astype(np.int64)
    is_day_off = (dates.day_of_week > 4) | np.isin(days, list(Holidays("US").around(days)))
    promotion = ((rng.random(len(dates)) < 0.05) | (dates == "2025-10-21")) & (dates != "2025-12-10")
    orders = 2000 * 1.06 ** (np.arange(len(dates)) / 365) * (1 + 0.2 * np.cos(2 * np.pi * (days - 330) / 365.25))
    orders *= np.where(is_day_off, 0.4, 1) * np.where(promotion & (dates != "2025-10-21"), 1.6, 1)
    orders *= np.where(dates == "2025-12-10", 0.6, 1) * rng.lognormal(0, 0.04, len(dates))
    frame = pd.DataFrame({"date": dates, "orders": orders.round(), "promotion": promotion.astype(int)})
    return frame[dates < "2025-10-01"], frame[dates >= "2025-10-01"].reset_index(drop=True)


USUAL_LINES = (
    "INFO GET /api/orders/{id} from {address} status 200 in {small} ms",
    "INFO cache hit for key {id}",
    "INFO user u{count} signed in from {address}",
    "DEBUG pool has {small} idle connections",
    "INFO payment {id} settled after {small} ms",
    "INFO GET /api/orders/{id} from {address} status 404 in {small} ms",
    "WARN retrying delivery {count} to {address}",
)
ODD_LINES = (
    "ERROR disk quota exceeded while writing segment {id}",
    "INFO GET /api/orders/{id} from {address} status 500 in {small} ms",
    "WARN certificate of {address} expires in {small} hours",
)


def log(
    rng: np.random.Generator, count: int, lines: tuple[str, ...] = USUAL_LINES, start: str = "2026-03-02"
) -> list[str]:
    """Log lines, each with its own time, ids and addresses."""
    shares = 1 / np.arange(1, len(lines) + 1)
    return [
        f"{stamp:%Y-%m-%dT%H:%M:%S} "
        + str(line).format(
            id=rng.bytes(8).hex(),
            count=rng.integers(10_000, 99_999),
            small=int(rng.lognormal(4, 1)),
            address=f"10.{rng.integers(256)}.{rng.integers(256)}.{rng.integers(256)}",
        )
        for stamp, line in zip(
            pd.date_range(start, periods=count, freq="17s"),
            rng.choice(lines, count, p=shares / shares.sum()),
            strict=True,
        )
    ]


def text(seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A healthy log, and a later one with three kinds of odd line."""
    rng = np.random.default_rng(seed)
    normal, today = log(rng, 3000), pd.DataFrame({"text": log(rng, 1000, start="2027-01-12"), "label": 0})
    odd = np.sort(rng.choice(len(today), 24, replace=False))
    today.loc[odd, "text"], today.loc[odd, "label"] = np.array(log(rng, len(today), ODD_LINES, "2027-01-12"))[odd], 1
    return pd.DataFrame({"text": normal}), today


REQUESTS = (
    ("Hello, ", "Hi, ", "Good morning, ", "Sorry to bother you, but ", ""),
    ("my order ", "the parcel ", "my refund ", "the invoice ", "the gift that I sent "),
    ("has not arrived", "is late again", "went to my old address", "shows the wrong amount", "was cancelled"),
    (". Can you help?", ". Please check.", ". What should I do?", ", thank you.", "."),
)
SPAM = (
    ("WINNER!! ", "URGENT: ", "Exclusive jackpot! "),
    ("Claim your FREE bitcoin voucher", "Double your crypto overnight", "Cheap luxury watches"),
    (" at www.prizz.example", " $$$", ", text STOP to quit"),
)


def messages(seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """What customers write to a shop, and a later inbox with six pieces of spam, marked by `label`."""
    rng, is_spam = np.random.default_rng(seed), np.arange(900) % 50 == 7
    is_spam[:600] = False
    texts = ["".join(map(rng.choice, SPAM if each else REQUESTS)) for each in is_spam]
    frame = pd.DataFrame({"text": texts, "label": is_spam * 1})
    return frame[:600].drop(columns="label"), frame[600:].reset_index(drop=True)


def orders(seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Ordinary orders, and later ones of which three are odd, marked by `label`."""
    rng, currencies = np.random.default_rng(seed), {"DE": "EUR", "FR": "EUR", "UK": "GBP"}
    country, items = rng.choice(list(currencies), 3200), 1 + rng.poisson(3, 3200)
    frame = pd.DataFrame({
        "order_id": np.arange(3200) + 50_000,
        "country": country,
        "currency": list(map(currencies.get, country)),
        "items": items,
        "amount": (items * rng.normal(20, 2, 3200)).round(2),
        "label": 0,
    })  # fmt: skip
    frame.loc[3040, ["items", "amount", "label"]] = 2, 180.0, 1
    frame.loc[3090, ["country", "currency", "label"]] = "DE", "GBP", 1
    frame.loc[3150, ["country", "label"]] = "US", 1
    return frame[:3000].drop(columns="label"), frame[3000:].reset_index(drop=True)


def vectors(seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Unit vectors around one direction, and later ones of which six point elsewhere, marked by `label`."""
    rng = np.random.default_rng(seed)
    points = rng.normal([1.0, 1.0, 1.5], 0.25, (2000, 3))
    strays = np.arange(1550, 2000, 75)
    points[strays] = rng.normal([1.0, -0.6, 0.6], 0.3, (len(strays), 3))
    frame = pd.DataFrame(points / np.linalg.norm(points, axis=1, keepdims=True), columns=["x", "y", "z"])
    return frame[:1500], frame.assign(label=frame.index.isin(strays) * 1)[1500:].reset_index(drop=True)


def heartbeat(rng: np.random.Generator, cycles: np.ndarray) -> np.ndarray:
    """A noisy pulse with an echo, read at these phases."""
    phase = cycles % 1
    pulse = np.exp(-(((phase - 0.3) / 0.05) ** 2)) + 0.4 * np.exp(-(((phase - 0.6) / 0.1) ** 2))
    return np.asarray(pulse + rng.normal(0, 0.03, len(cycles)))


def signal(seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A steady pulse, and a later recording that skips a beat and then speeds up, marked by `label`."""
    rng, rows = np.random.default_rng(seed), np.arange(14_000)
    skipped, fast = (rows >= 9600) & (rows < 9660), rows >= 12_000
    pulse = heartbeat(rng, np.cumsum(np.where(fast, 1 / 42, 1 / 60)) * ~skipped)
    frame = pd.DataFrame({"time": rows / 50, "pulse": pulse.round(3), "label": (skipped | fast) * 1})
    return frame[:8000].drop(columns="label"), frame[8000:].reset_index(drop=True)


def call_graph(rng: np.random.Generator, fault: str | None = None) -> list[tuple[str, str, str, str]]:
    """One request's calls, as (source, target, source's role, target's role)."""
    calls = []
    for number in range(rng.integers(2, 7)):
        api = f"api{number}"
        calls.append(("gateway", api, "gateway", "api"))
        for role, most in (("cache", 2), ("db", 3), ("queue", 2)):
            calls += [(api, f"{role}{number}.{k}", "api", role) for k in range(rng.integers(most))]
    if fault == "bypass":  # straight to the databases
        calls = [("gateway", f"db{k}", "gateway", "db") for k in range(rng.integers(2, 5))] + calls[:1]
    if fault == "stranger":  # everything calls out
        calls += [(target, "outside", role, "external") for _, target, _, role in calls]
    return calls


def graphs(seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The call graphs of healthy requests, and later ones of which four take odd paths, marked by `label`."""
    rng, faults = (np.random.default_rng(seed), {420: "bypass", 455: "stranger", 510: "bypass", 580: "stranger"})
    rows = [(f"request{k}", *call, int(k in faults)) for k in range(600) for call in call_graph(rng, faults.get(k))]
    frame = pd.DataFrame(rows, columns=["graph", "source", "target", "source_label", "target_label", "label"])
    cut = int(np.argmax(frame["graph"] == "request400"))
    return frame[:cut].drop(columns="label"), frame[cut:].reset_index(drop=True)
