"""The default for signals on generated faults that one window cannot see, and on clean recordings of the same signals.

Each row is the mean of 10 draws: 4,000 samples to fit, a fault of 1,000, and 20,000 clean samples.
"""

import numpy as np
from common import one_thread, print_table
from scipy.signal import lfilter

import amiss

DRAWS, FAULT = 10, slice(1000, 2000)


def noise(rng, count, pole=0.0):
    return lfilter([np.sqrt(1 - pole**2)], [1, -pole], rng.normal(size=count + 200))[200:]


def beats(period):
    def draw(rng, count, fault):
        gaps = (period * rng.normal(1, 0.08, 2 * count // period)).astype(int)
        values = np.concatenate([np.exp(-(((np.arange(gap) - 20) / 3) ** 2)) for gap in gaps])[:count]
        values[fault] = 0
        return values + 0.02 * noise(rng, count)

    return draw


def step(size, pole=0.0, amplitude=0.0):
    def draw(rng, count, fault):
        values = noise(rng, count, pole) + amplitude * np.sin(np.arange(count) / 8)
        values[fault] += size
        return values

    return draw


def unlinked(channels, own_noise, lag=0):
    def draw(rng, count, fault):
        source = noise(rng, count + lag, 0.8)
        values = np.column_stack([source[lag:]] * (channels - 1) + [source[:count]])
        values[fault, -1] = noise(rng, count, 0.8)[fault]
        return values + rng.normal(0, own_noise, values.shape)

    return draw


CASES = {
    "Uneven beats 150 apart stop": beats(150),
    "Uneven beats 250 apart stop": beats(250),
    "A step of 2 deviations in white noise": step(2),
    "A step of 1 deviation in white noise": step(1),
    "A step of 2 deviations in AR(0.9)": step(2, pole=0.9),
    "A step of 2 deviations of the noise on a wave": step(2, amplitude=5),
    "Two channels part, correlated 0.96": unlinked(2, 0.2),
    "Two channels part, correlated 0.8": unlinked(2, 0.5),
    "Two channels part, one 10 samples late": unlinked(2, 0.2, lag=10),
    "One channel of five parts": unlinked(5, 0.2),
}


def measured(rng, draw):
    model = amiss.fit(draw(rng, 4000, slice(0)), kind="signal")
    faulty, clean = model.check(draw(rng, 3000, FAULT))[FAULT], model.check(draw(rng, 20_000, slice(0)))
    opened = faulty["incident"].notna().to_numpy()
    delay = opened.argmax() if opened.any() else np.inf
    return opened.any(), delay, faulty["amiss"].mean(), clean["amiss"].mean(), clean["incident"].nunique()


def row(name, draw):
    rng = np.random.default_rng(0)
    opened, delays, amiss_share, false_share, incidents = np.array([measured(rng, draw) for _ in range(DRAWS)]).T
    delay = f"{np.median(delays):.0f}" if np.isfinite(np.median(delays)) else ""
    return (
        name,
        int(opened.sum()),
        delay,
        f"{amiss_share.mean():.0%}",
        f"{false_share.mean():.1%}",
        int(incidents.sum()),
    )


if __name__ == "__main__":
    one_thread()
    header = ["Fault", "Incidents, of 10", "Median delay", "Amiss", "Clean: amiss", "Clean: incidents"]
    print_table(header, (row(*case) for case in CASES.items()))
