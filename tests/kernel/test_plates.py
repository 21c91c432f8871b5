"""Whole plates, reductions and dense algebra, against NumPy and SciPy."""

import numpy as np
import pytest
from scipy import special, stats

import priorjit as pj

rng = np.random.default_rng(0)


def sizes(prior):
    return {column.title: column.node.size for column in prior.compiled.model.columns}


def differences(function, point, step=1e-6):
    steps = step * np.eye(len(point))
    return (function(point + steps) - function(point - steps)) / (2 * step)


def check_all_jobs(prior, transform, logpdf):
    """For a point and for a batch that does not fill its lanes."""
    u = rng.uniform(0.05, 0.95, (11, prior.ndim))
    x, g = np.array([transform(row) for row in u]), rng.normal(size=(11, len(prior.names)))
    free = x[:, [prior.names.index(name) for name in prior.free]]
    assert np.allclose(prior.transform(u), x, rtol=1e-10, atol=1e-12)
    assert (prior.transform(u[10]) == prior.transform(u)[10]).all()
    assert np.allclose(prior.inverse(x), u, rtol=1e-8)
    densities = [logpdf(row) for row in free]
    assert np.allclose(prior.logpdf(x), densities, rtol=1e-9)
    assert prior.logpdf(free[0]) == pytest.approx(densities[0], rel=1e-9)
    pulled = differences(lambda rows: np.array([transform(row) @ g[10] for row in rows]), u[10])
    for found in prior.pullback(u[10], g[10]), prior.pullback(u, g)[10]:
        assert np.allclose(found, pulled, rtol=1e-5, atol=1e-5)
    slopes = differences(lambda rows: np.array([logpdf(row) for row in rows]), free[10])
    for found in prior.grad_logpdf(free[10]), prior.grad_logpdf(x)[10]:
        assert np.allclose(found, slopes, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("count", [9, 16, 21])
def test_groups_picks_and_reductions(count):
    group, w = rng.permutation(count) % 5, rng.normal(size=count)
    prior = pj.compile(
        """
        tau = HalfNormal(1)
        b[j] = N(1, tau) for j in range(5)
        y[i] = b[group[i]] + w[i] + tau * N(0, 1) for i in range(len(w))
        z = N(sum(y), 1)
        m = max(y) + prod(b) + logsumexp(y)
        path = cumsum(y)[3:]
        steps = diff(y)
        """,
        {"group": group, "w": w},
    )
    assert sizes(prior)["y"] == count and len(sizes(prior)) == 7

    def transform(u):
        tau, z = stats.halfnorm.ppf(u[0]), special.ndtri(u)
        b = 1 + tau * z[1:6]
        y = b[group] + w + tau * z[6:-1]
        m = y.max() + b.prod() + special.logsumexp(y)
        return np.r_[tau, b, y, y.sum() + z[-1], m, y.cumsum()[3:], np.diff(y)]

    def logpdf(x):
        tau, b, y, z = x[0], x[1:6], x[6:-1], x[-1]
        terms = stats.norm.logpdf(
            np.r_[b, y, z], np.r_[[1] * 5, b[group] + w, y.sum()], [tau] * (5 + count) + [1]
        )
        return stats.halfnorm.logpdf(tau) + terms.sum()

    check_all_jobs(prior, transform, logpdf)


def test_constant_matrices_beside_a_recurrence():
    matrix, mean, cov = rng.normal(size=(37, 9)), rng.normal(size=35), np.eye(35) + 0.5
    prior = pj.compile(
        """
        walk[0] = N(0, 1)
        walk[i] = N(walk[i - 1], 1) for i in range(1, 3)
        r = N(walk[2], 0.3, size=9)
        f = MultivariateNormal(mean, cov)
        mu = X @ r
        """,
        {"X": matrix, "mean": mean, "cov": cov},
    )
    assert [sizes(prior)[name] for name in ("r", "f", "mu")] == [9, 35, 37]

    def transform(u):
        z = special.ndtri(u)
        r = z[:3].sum() + 0.3 * z[3:12]
        return np.r_[z[:3].cumsum(), r, mean + np.linalg.cholesky(cov) @ z[12:], matrix @ r]

    def logpdf(x):
        plain = stats.norm.logpdf(x[:12], np.r_[0, x[:2], [x[2]] * 9], [1] * 3 + [0.3] * 9).sum()
        return plain + stats.multivariate_normal(mean, cov).logpdf(x[12:])

    check_all_jobs(prior, transform, logpdf)


GAUSSIAN_PROCESS = """
    amp = HalfNormal(1)
    length = U(1, 2)
    K = amp^2 * exp(-0.5 * d^2 / length^2) + jitter * eye(len(d))
    f = MultivariateNormal(zeros(len(d)), K)
"""


def test_a_gaussian_process():
    t = np.sort(rng.uniform(0, 20, 27))
    d = abs(t[:, None] - t)
    prior = pj.compile(GAUSSIAN_PROCESS + "v = K @ f", {"d": d, "jitter": 0.1})

    def covariance(amp, length):
        return amp**2 * np.exp(-0.5 * d**2 / length**2) + 0.1 * np.eye(27)

    def transform(u):
        amp, length = stats.halfnorm.ppf(u[0]), 1 + u[1]
        cov = covariance(amp, length)
        f = np.linalg.cholesky(cov) @ special.ndtri(u[2:])
        return np.r_[amp, length, cov.ravel(), f, cov @ f]

    def logpdf(x):
        return stats.halfnorm.logpdf(x[0]) + stats.multivariate_normal(cov=covariance(*x[:2])).logpdf(x[2:])

    check_all_jobs(prior, transform, logpdf)
    for distances, jitter in [(d, -1), (0 * d, 0), (np.triu(d), 1)]:
        prior = pj.compile(GAUSSIAN_PROCESS + "v = K @ f", {"d": distances, "jitter": jitter})
        with pytest.raises(
            ValueError, match="`f`: `cov` of MultivariateNormal must be symmetric and positive"
        ):
            prior.transform(np.full(29, 0.5))
        assert prior.logpdf(np.r_[0.6, 1.5, np.zeros(27)]) == -np.inf


def test_a_fault_names_its_element_and_its_row():
    prior = pj.compile("s[i] = N(1, 1) for i in range(20)\ny[i] = N(0, s[i]) for i in range(20)")
    u = np.full((3, 40), 0.5)
    u[2, 17] = 0.01
    with pytest.raises(ValueError, match=r"`y\[17\]` in row 2: `sigma` of Normal"):
        prior.transform(u)
    with pytest.raises(ValueError, match=r"`y\[17\]`: `sigma` of Normal"):
        prior.transform(u[2])
    u[0, 39] = 1.5
    with pytest.raises(ValueError, match=r"from 0 to 1, but for `y\[19\]` it is 1.5"):
        prior.transform(u[0])


def test_a_kernel_may_write_over_its_input():
    prior = pj.compile("total = sum(x)\nx[i] = U(0, 2) for i in range(20)")
    row = np.r_[rng.random(20), 0]
    wanted = np.r_[2 * row[:20].sum(), 2 * row[:20]]
    assert prior.kernels.transform(row[:20], row) == 0
    assert np.allclose(row, wanted)


def test_a_million_columns():
    prior = pj.compile("s = U(1, 2)\nx[i] = N(i, s) for i in range(1_000_000)")
    u = rng.random((2, 1_000_001))
    x = prior.transform(u)
    assert np.allclose(x[:, 1:], np.arange(1e6) + (1 + u[:, :1]) * special.ndtri(u[:, 1:]), rtol=1e-12)
    assert prior.logpdf(x[0]) == pytest.approx(stats.norm.logpdf(x[0, 1:], np.arange(1e6), x[0, 0]).sum())
    assert prior.slices["x"] == slice(1, 1_000_001) and "x[6]" in repr(prior)


def test_factors():
    prior = pj.compile("t = N(0, 1, size=9)\nfactor -0.5 * sum(diff(t)^2)\nfactor -t[0]^4 for i in range(3)")
    x = rng.normal(size=(4, 9))
    wanted = -0.5 * (np.diff(x) ** 2).sum(axis=1) - 3 * x[:, 0] ** 4
    assert np.allclose(prior.log_factor(x), wanted) and prior.constrained
    assert np.allclose(prior.without_factors().logpdf(x), stats.norm.logpdf(x).sum(axis=1))
    with pytest.raises(pj.PriorError, match="has factors"):
        prior.transform(np.full(9, 0.5))
