"""Simulations that count how often the shrinkage fits' claims are wrong.

`shrinkage/test_calibration.py` runs them briefly. `python tests/calibration.py` runs them at length, in about
five minutes, and prints the manual's tables; name `normal_means`, `regression` or `trend` for one of them.
"""

import sys
from collections import Counter

import numpy as np
import sympy as sp

import priorjit as pj

RATE = 0.05
# The share of effects that are not 0, and their standard deviation.
NORMAL_MEANS = {"null": (0, 0), "sparse": (0.1, 3), "dense": (1, 1.5), "dense and weak": (1, 0.3)}
REGRESSION = {"null": (0, 0), "sparse": (0.05, 0.6), "dense": (1, 0.15), "dense and weak": (1, 0.05)}


def point_laplace():
    """A user's own prior."""
    x, v, p, a = sp.symbols("x v p a")
    halves = sum(sp.exp(-a * z) * (1 + sp.erf((z - a * v) / sp.sqrt(2 * v))) / 2 for z in (x, -x))
    spike, slab = -sp.log(2 * sp.pi * v) / 2 - x**2 / (2 * v), sp.log(a / 2) + a**2 * v / 2 + sp.log(halves)
    return pj.ShrinkagePrior([(p, spike), (1 - p, slab)], x, v, {p: (0.6, 0, 1), a: (1.5, 0, None)})


def effects(rng, size, share, sd):
    return sd * rng.normal(size=size) * (rng.random(size) < share)


def counted_intervals(low, high, truth):
    wrong = ((truth < low) | (truth > high)).sum()
    return Counter(fits=1, intervals=len(truth), wrong_intervals=wrong, squares=(wrong / len(truth)) ** 2)


def counted(posterior, truth):
    signed, real = posterior.lfsr < RATE, posterior.lfdr < RATE
    return counted_intervals(*posterior.interval(1 - RATE), truth) + Counter(
        fits_with_calls=int(real.any()),
        signs=signed.sum(),
        wrong_signs=(signed & (posterior.mean * truth <= 0)).sum(),
        calls=real.sum(),
        wrong_calls=(real & (truth == 0)).sum(),
    )


def normal_means(truth, fits, g=None, df=None, size=2000):
    rng, total = np.random.default_rng(0), Counter()
    for _ in range(fits):
        b, sd = effects(rng, size, *NORMAL_MEANS[truth]), np.sqrt(8 / rng.chisquare(10, size))
        s = sd if df is None else sd * np.sqrt(rng.chisquare(df, size) / df)
        total += counted(pj.fit_normal_means(b + sd * rng.normal(size=size), s, g, df=df), b)
    return total


def columns(rng, shape, correlation):
    """Neighbours are correlated, in blocks of 20."""
    X = rng.normal(size=shape)
    for j in range(shape[1]):
        if j % 20:
            X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    return X


def counted_regression(X, y, b, g=None):
    fit = pj.fit_regression(X, y, g)
    wrong = sum(not b[each.columns].any() for each in fit.credible_sets)
    return counted(fit.posterior, b) + Counter(sets=len(fit.credible_sets), wrong_sets=wrong)


def regression(truth, correlation, fits, g=None, shape=(200, 100)):
    rng, total = np.random.default_rng(0), Counter()
    for _ in range(fits):
        X, b = columns(rng, shape, correlation), effects(rng, shape[1], *REGRESSION[truth])
        total += counted_regression(X, X @ b + rng.normal(size=len(X)), b, g)
    return total


def genotypes(X, fits, g=None):
    """Three causal variants, which explain a fifth of the variance."""
    rng, total = np.random.default_rng(0), Counter()
    for _ in range(fits):
        b, causal = np.zeros(X.shape[1]), rng.choice(X.shape[1], 3, replace=False)
        b[causal] = rng.normal(size=3) / X[:, causal].std(0)
        total += counted_regression(X, X @ b + 2 * (X @ b).std() * rng.normal(size=len(X)), b, g)
    return total


# The degree; and the share and standard deviation of the changes, with noise of 1.
TRENDS = {
    "flat": (0, 0, 0),
    "steps": (0, 0.012, 2),
    "random walk, steps of 3": (0, 1, 3),
    "random walk, steps of 1": (0, 1, 1),
    "random walk, steps of 0.1": (0, 1, 0.1),
    "kinks": (1, 0.012, 0.06),
    "smooth": (1, 1, 0.03),
    "arcs": (2, 0.012, 0.001),
}


def trend(truth, fits, gaps=False, size=500):
    """With `gaps`, a random third of the values are missing, and the band must cover those too."""
    rng, total, (degree, *changes) = np.random.default_rng(0), Counter(), TRENDS[truth]
    for _ in range(fits):
        curve = effects(rng, size, *changes)
        for _ in range(degree + 1):
            curve = curve.cumsum()
        y = np.where(rng.random(size) < gaps / 3, np.nan, curve + rng.normal(size=size))
        total += counted_intervals(*pj.fit_trend(y, degree).interval(1 - RATE), curve)
    return total


def covered(total):
    return 1 - total["wrong_intervals"] / total["intervals"]


def coverage_error(total):
    """The standard error of `covered`. One fit's intervals share its errors, so it is the fits that count."""
    variance = max(total["squares"] / total["fits"] - (1 - covered(total)) ** 2, 0)
    return np.sqrt(variance / (total["fits"] - 1))


def coverage_cell(total):
    return f"{100 * covered(total):.1f} ± {100 * coverage_error(total):.1f}%"


def print_row(title, total, *claims):
    cells = [f"{total['wrong_' + claim]:,} of {total[claim]:,}" for claim in claims]
    print("|", " | ".join([title, *cells, coverage_cell(total)]), "|", flush=True)


def normal_means_table():
    kinds = {
        "Ash": {},
        "PointNormal": {"g": pj.PointNormal()},
        "point-Laplace": {"g": point_laplace()},
        "Ash, `df=4`": {"df": 4},
    }
    for truth in NORMAL_MEANS:
        for name, options in kinds.items():
            print_row(f"{truth} | {name}", normal_means(truth, 100, **options), "signs", "calls")


def regression_table():
    for name, g, fits in [("Ash", None, 60), ("point-Laplace", point_laplace(), 30)]:
        for truth in REGRESSION:
            for correlation in (0, 0.95):
                total = regression(truth, correlation, fits, g)
                print_row(f"{name} | {truth} | {correlation}", total, "signs", "calls", "sets")


def trend_table():
    for truth, (degree, *_) in TRENDS.items():
        print_row(f"{truth} | {degree} | {coverage_cell(trend(truth, 100))}", trend(truth, 100, gaps=True))


def main():
    tables = {"normal_means": normal_means_table, "regression": regression_table, "trend": trend_table}
    for name in sys.argv[1:] or tables:
        tables[name]()


if __name__ == "__main__":
    main()
