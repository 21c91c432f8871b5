"""Recover steps, bends and arcs from noise. Run: python trend_filtering.py [folder]"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import priorjit as pj


def main(folder="."):
    rng, t = np.random.default_rng(2), np.arange(600)
    figure, axes = plt.subplots(3, figsize=(8, 6), layout="constrained", sharex=True)
    errors = np.zeros((2, 3))
    for degree, axis in enumerate(axes):
        changes = {90: 1.0, 200: -2.2, 330: 2.4, 470: -2.0}
        truth = sum(size * (t >= knot) * (t - knot + 1.0) ** degree for knot, size in changes.items())
        truth = (truth - truth.mean()) / truth.std()
        y = truth + 0.4 * rng.normal(size=len(t))

        fit = pj.fit_trend(y, degree)

        errors[:, degree] = [np.sqrt(np.mean((values - truth) ** 2)) for values in (y, fit.fitted)]
        print(f"degree {degree}: knots at {fit.knots}, noise sd {fit.residual_var**0.5:.2f}")
        axis.plot(t, y, ".", color="0.75", markersize=3)
        axis.fill_between(t, *fit.interval(0.95), alpha=0.3, zorder=2, label="95% band")
        axis.plot(t, truth, "k--", linewidth=1, label="truth")
        axis.plot(t, fit.fitted, label="fitted")
        axis.plot(fit.knots, fit.fitted[fit.knots], "o", color="C3", markersize=5, label="knots")
        axis.set_title(f"Degree {degree}: RMSE from {errors[0, degree]:.2f} to {errors[1, degree]:.2f}")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(Path(folder) / "trend_filtering.png", dpi=80)
    plt.close(figure)
    return errors.mean(axis=1)


if __name__ == "__main__":
    main(*sys.argv[1:])
