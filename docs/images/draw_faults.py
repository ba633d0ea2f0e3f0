"""Draw the picture of docs/methods/faults.md from real results: .peers/bin/python docs/images/draw_faults.py"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import amiss

BLUE = "#0072B2"
RED = "#D55E00"
ORANGE = "#E69F00"
COLUMNS = ["amount", "minutes"]
CENTRE = np.array([50, 30])
SPREAD = np.array([10, 6])


def rows(rng, count, centre=(0, 0), spread=1.0):
    """Make rows whose centre and spread are given in the normal rows' standard deviations."""
    return pd.DataFrame(CENTRE + SPREAD * rng.normal(centre, spread, (count, 2)), columns=COLUMNS)


def faults(rng, count):
    """Make faults that are unusual, but not enough so to alarm."""
    return rows(rng, count, centre=(1.9, -1.3), spread=0.15)


def draw(axis, title, model, normal, later_normal, later_faults):
    """Shade where a model alarms, and say what it makes of rows that it has not seen."""
    steps = np.linspace(-4.2, 4.2, 140)
    x, y = np.meshgrid(CENTRE[0] + SPREAD[0] * steps, CENTRE[1] + SPREAD[1] * steps)
    grid = pd.DataFrame(np.c_[x.ravel(), y.ravel()], columns=COLUMNS)
    is_alarm = model.check(grid)["alarm"].to_numpy(float).reshape(x.shape)
    axis.contourf(x, y, is_alarm, levels=[0.5, 1.5], colors=[ORANGE], alpha=0.3)
    axis.scatter(*normal[:400].to_numpy().T, s=4, color=BLUE, linewidths=0, label="normal rows")
    axis.scatter(*later_faults[:25].to_numpy().T, s=12, color=RED, marker="x", linewidths=0.8, label="later faults")
    caught = model.check(later_faults)["alarm"].mean()
    false_alarms = model.check(later_normal)["alarm"].mean()
    axis.set_title(f"{title}\n{caught:.0%} of later faults alarm, {false_alarms:.1%} of normal rows", fontsize=10)
    axis.set_xlabel(COLUMNS[0])


def main():
    rng = np.random.default_rng(0)
    normal = rows(rng, 3000)
    history = pd.concat([normal.assign(is_fault=0), faults(rng, 20).assign(is_fault=1)], ignore_index=True)
    later = (rows(rng, 10_000), faults(rng, 500))
    figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3.8), sharey=True, layout="constrained")
    draw(left, "Without a label", amiss.fit(normal, kind="table"), normal, *later)
    draw(right, "With 20 known faults", amiss.fit(history, kind="table", label="is_fault"), normal, *later)
    left.set_ylabel(COLUMNS[1])
    left.legend(loc="upper left", fontsize=9)
    figure.savefig(Path(__file__).with_name("known-faults.png"), dpi=100)


if __name__ == "__main__":
    main()
