"""Draw the von Mises-Fisher density for several concentrations: python benchmarks/vmf_density.py"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from amiss.directions.distribution import VonMisesFisher

PICTURE = Path(__file__).parents[1] / "docs/images/vmf-density.png"


def main() -> None:
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    curves, rings = figure.subplots(1, 2, width_ratios=(2, 1))
    angles = np.linspace(-np.pi, np.pi, 721)
    circle = np.c_[np.cos(angles), np.sin(angles)]
    for ring, kappa in enumerate((0, 1, 4, 16)):
        distribution = VonMisesFisher([1, 0], kappa)
        curves.plot(np.degrees(angles), np.exp(distribution.logpdf(circle)), label=f"κ = {kappa}")
        rings.scatter(*(2 + ring) * distribution.sample(100, seed=0).T, s=12, alpha=0.5, linewidths=0)
    curves.set(title="Density on the circle", xlabel="angle from μ, degrees", ylabel="density per radian")
    curves.set_xticks(range(-180, 181, 90))
    curves.spines[["top", "right"]].set_visible(False)
    curves.legend(frameon=False)
    rings.annotate("μ", (1.3, 0), (-0.5, 0), va="center", arrowprops={"arrowstyle": "->"})
    rings.set(title="100 samples of each", aspect="equal")
    rings.set_axis_off()
    figure.savefig(PICTURE, dpi=100)


if __name__ == "__main__":
    main()
