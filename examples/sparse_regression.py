"""Find the predictors of diabetes among columns of noise. Run: python sparse_regression.py [folder]"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes

import priorjit as pj


def main(folder="."):
    data, rng = load_diabetes(), np.random.default_rng(0)
    X, y = np.c_[data.data / data.data.std(axis=0), rng.normal(size=(442, 990))], data.target
    train, test = np.split(rng.permutation(442), [342])

    fit = pj.fit_regression(X[train], y[train])

    predicted = fit.predict(X[test])
    errors = [np.sqrt(np.mean((values - y[test]) ** 2)) for values in (y[train].mean(), predicted)]
    names = [*data.feature_names, *(f"noise {index}" for index in range(990))]
    for column in np.flatnonzero(fit.lfsr < 0.05):
        print(f"{names[column]:>5}: {fit.coef[column]:6.1f} ± {fit.coef_sd[column]:.1f}")

    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained", width_ratios=[3, 2])
    shown = [*range(10), *(10 + np.argsort(-np.abs(fit.coef[10:]))[:5])]
    low, high = fit.posterior.interval(0.95)
    colours = ["C0"] * 10 + ["0.5"] * 5
    left.axhline(0, color="0.8", linewidth=1, zorder=0)
    left.vlines(range(15), low[shown], high[shown], colors=colours)
    left.scatter(range(15), fit.coef[shown], c=colours)
    left.set_xticks(range(15), [names[column] for column in shown], rotation=60)
    left.set(
        ylabel="coefficient, with 95% interval", title="The ten predictors, and the five largest of noise"
    )
    right.axline((150, 150), slope=1, color="0.7", linewidth=1, zorder=0)
    right.scatter(predicted, y[test], s=12)
    right.set(xlabel="predicted", ylabel="observed", title=f"Held-out patients: RMSE {errors[1]:.0f}")
    figure.savefig(Path(folder) / "sparse_regression.png", dpi=80)
    plt.close(figure)
    return errors


if __name__ == "__main__":
    main(*sys.argv[1:])
