"""Posterior summaries and fits on small and large inputs, and priors built from files."""

import tempfile
from pathlib import Path

import numpy as np
import pandas
from harness import compare, report
from jax_peer import called, jax, jnp
from scipy import optimize, sparse, special, stats
from shrinkage import SK, estimates
from sklearn.linear_model import LassoCV

import priorjit as pj


def by_hand(xp, sp, x, s):
    """The mean, sd and lfsr under an Ash with equal weights."""
    x, noise = x[:, None], s[:, None] ** 2
    logs, kept = -0.5 * (xp.log(noise + SK**2) + x**2 / (noise + SK**2)), SK**2 / (noise + SK**2)
    shares = xp.exp(logs - logs.max(axis=1, keepdims=True))
    shares /= shares.sum(axis=1, keepdims=True)
    mean = (shares * kept * x).sum(axis=1)
    square = (shares * kept * (noise + kept * x**2)).sum(axis=1)
    lfsr = (shares * sp.ndtr(-abs(x) * xp.sqrt(kept / noise))).sum(axis=1) + shares[:, 0] / 2
    return mean, xp.sqrt(square - mean**2), lfsr


def posteriors():
    g = pj.Ash(SK)

    def ours(x, s):
        posterior = pj.posterior(x, s, g)
        return posterior.mean, posterior.sd, posterior.lfsr

    for rows in (100, 300_000):
        x, s = estimates(rows)
        assert np.allclose(ours(x, s), by_hand(np, special, x, s))
        jitted = called(jax.jit(lambda x, s: jnp.stack(by_hand(jnp, jax.scipy.special, x, s))), x, s)
        peers = {"NumPy by hand": lambda x=x, s=s: by_hand(np, special, x, s), "JAX": jitted}
        yield compare(f"Ash, K = 20: mean, sd and lfsr, {rows:,} rows", lambda x=x, s=s: ours(x, s), peers)


def point_normal_fit(x, s):
    def loss(free):
        slab, variance = special.expit(free[0]), s**2 + np.exp(free[1])
        wide = slab * np.exp(-0.5 * x**2 / variance) / np.sqrt(variance)
        total = wide + (1 - slab) * np.exp(-0.5 * (x / s) ** 2) / s
        share = wide / total
        slopes = (share - slab).sum(), np.exp(free[1]) * (share * (x**2 / variance - 1) / variance).sum() / 2
        return -np.log(total).sum() + len(x) * np.log(2 * np.pi) / 2, -np.array(slopes)

    return optimize.minimize(loss, [0.0, 0.0], jac=True, method="L-BFGS-B")


def fits():
    for rows in (500, 1_000_000):
        x, s = estimates(rows)
        plain = pj.fit_normal_means(x, s, pj.PointNormal(), null_weight=1)
        assert plain.loglik > -point_normal_fit(x, s).fun - 1e-6
        yield compare(
            f"fit_normal_means, PointNormal, {rows:,} rows",
            lambda x=x, s=s: pj.fit_normal_means(x, s, pj.PointNormal(), null_weight=1),
            {"L-BFGS-B by hand": lambda x=x, s=s: point_normal_fit(x, s)},
            rounds=2,
        )
    rng = np.random.default_rng(1)
    for title, X in [
        ("100 × 20", rng.normal(size=(100, 20))),
        ("200 × 1,000", rng.normal(size=(200, 1000))),
        ("sparse, 2,000 × 2,000", sparse.random_array((2000, 2000), density=0.02, format="csc", rng=rng)),
    ]:
        signal = X[:, :5] @ rng.normal(size=5)
        y = signal + 0.7 * signal.std() * rng.normal(size=len(signal))
        peers = {"LassoCV": lambda X=X, y=y: LassoCV(cv=5).fit(X, y)}
        yield compare(f"fit_regression, {title}", lambda X=X, y=y: pj.fit_regression(X, y), peers, rounds=1)


def from_files():
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        for rows in (2000, 500_000):
            path = Path(folder) / "samples.csv"
            pandas.DataFrame(rng.gamma(3, size=(rows, 4)), columns=list("abcd")).to_csv(path, index=False)

            def peer(path=path):
                return stats.rv_histogram(
                    np.histogram(pandas.read_csv(path)["c"], "auto"), density=False
                ).ppf(0.3)

            yield compare(
                f"Empirical from a file of {rows:,} rows, to its first value",
                lambda path=path: pj.compile(f'x = Empirical("{path}", column="c")').transform([0.3]),
                {"pandas and rv_histogram": peer},
                goal=0.5,  # the peer smooths nothing
                rounds=2,
            )


def run():
    yield from posteriors()
    yield from fits()
    yield from from_files()


if __name__ == "__main__":
    report(run())
