"""Shrink 5,000 noisy estimates, most of whose effects are zero. Run: python normal_means.py [folder]"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import priorjit as pj


def main(folder="."):
    rng = np.random.default_rng(1)
    effects = 2 * rng.standard_t(5, 5000) * (rng.random(5000) < 0.2)
    s = rng.uniform(0.3, 3, 5000)
    x = effects + s * rng.normal(size=5000)

    fit = pj.fit_normal_means(x, s)

    errors = [np.sqrt(np.mean((values - effects) ** 2)) for values in (x, fit.mean)]
    found = fit.lfsr < 0.05
    print(fit.prior)
    wrong = found & (fit.mean * effects <= 0)
    print(f"{found.sum()} effects have lfsr < 0.05; {wrong.sum()} signs are wrong")

    figure, axes = plt.subplots(1, 3, figsize=(10, 3.2), layout="constrained", sharex=True, sharey=True)
    panels = [
        (effects, x, "true effect", "estimate", f"Before: RMSE {errors[0]:.2f}"),
        (effects, fit.mean, "true effect", "posterior mean", f"After: RMSE {errors[1]:.2f}"),
        (x, fit.mean, "estimate", "posterior mean", "Noisy estimates shrink most"),
    ]
    for axis, (across, up, xlabel, ylabel, title) in zip(axes, panels, strict=True):
        axis.axline((0, 0), slope=1, color="0.7", linewidth=1, zorder=0)
        points = axis.scatter(across, up, c=s, s=5, linewidths=0)
        axis.set(xlabel=xlabel, ylabel=ylabel, title=title, xlim=(-12, 12), ylim=(-12, 12))
    figure.colorbar(points, ax=axes, label="standard error")
    figure.savefig(Path(folder) / "normal_means.png", dpi=80)
    plt.close(figure)
    return errors


if __name__ == "__main__":
    main(*sys.argv[1:])
