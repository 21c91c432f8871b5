"""Mixtures of many parts that are alike, which a kernel loops over."""

import numpy as np
import pytest
from scipy import special, stats

import priorjit as pj


@pytest.mark.parametrize("count", [20, 1000])
def test_a_comb_of_narrow_normals(count):
    prior = pj.compile(f"p = Mixture([N(700 / n, 0.001) for n in range(1, {count + 1})])")
    u = np.r_[1e-100, np.random.default_rng(0).random(100), 0.5 + 1e-9, 1 - 1e-12][:, None]
    x, parts = prior.transform(u), stats.norm(700 / np.arange(1, count + 1), 0.001)
    below, above = (parts.cdf(x * (1 + slack)).mean(axis=1) for slack in (-1e-12, 1e-12))
    assert (below[:-1] <= u[:-1, 0]).all() and (u[:-1, 0] <= above[:-1]).all()
    assert parts.sf(x[-1]).mean() == pytest.approx(1 - u[-1, 0], rel=1e-7, abs=0)
    assert prior.logpdf(x) == pytest.approx(special.logsumexp(parts.logpdf(x), axis=1) - np.log(count))


def test_a_comb_of_tiny_boxes():
    prior = pj.compile("x = Mixture([U(n * 1e-30, (n + 0.01) * 1e-30) for n in range(30)])")
    box, within = np.divmod(30 * (u := np.random.default_rng(0).random((100, 1))), 1)
    assert prior.transform(u) / 1e-30 == pytest.approx(box + 0.01 * within, rel=1e-12)


def test_groups_of_several_families_beside_other_parts():
    lines = (
        [f"N({k}, 0.3)" for k in range(6)] + [f"Gamma({k}, scale=1)" for k in range(1, 7)] + ["Laplace(m, 1)"]
    )
    parts = (
        [stats.norm(k, 0.3) for k in range(6)] + [stats.gamma(k) for k in range(1, 7)] + [stats.laplace(0.5)]
    )
    weights = np.arange(1, 14) / 91
    prior = pj.compile(f"m = U(0, 1)\nx = Mixture([{', '.join(lines)}], weights=w)", data={"w": weights})
    u = np.c_[np.full(9, 0.5), np.linspace(0.01, 0.99, 9)]
    x = prior.transform(u)

    def log_density(x):
        return np.log(weights @ [part.pdf(x) for part in parts])

    assert weights @ [part.cdf(x[:, 1]) for part in parts] == pytest.approx(u[:, 1], rel=1e-10)
    slopes = (log_density(x[:, 1] + 1e-6) - log_density(x[:, 1] - 1e-6)) / 2e-6
    assert prior.grad_logpdf(x)[:, 1] == pytest.approx(slopes, rel=1e-6)


def test_a_mixture_of_many_counts():
    means = np.linspace(0, 30, 150)
    prior, parts = (
        pj.compile("k = Mixture([Poisson(m[i]) for i in range(150)])", {"m": means}),
        stats.poisson(means),
    )
    k = prior.transform(u := np.random.default_rng(0).random((50, 1)))
    assert (parts.cdf(k - 1).mean(axis=1) < u[:, 0]).all() and (u[:, 0] <= parts.cdf(k).mean(axis=1)).all()
    assert prior.logpdf(k) == pytest.approx(np.log(parts.pmf(k).mean(axis=1)))


def test_parts_that_differ_are_limited():
    with pytest.raises(pj.PriorError, match="(?s)limited to 100 parts.*1,000"):
        pj.compile("m = U(0, 1)\nx = Mixture([N(m + k, 1) for k in range(101)])")
