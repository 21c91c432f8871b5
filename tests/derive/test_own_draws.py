"""A prior's density and inverse work on its own samples, whatever rounding did to those."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import priorjit as pj


@pytest.mark.parametrize("start", ["2459000.5 + 0.7365", "1126259462.4 + 0.001"])
def test_whole_steps_from_a_large_offset(start):
    prior = pj.compile(f"t = {start} * DiscreteUniform(0, 20)")
    x = prior.sample(200, 0)
    assert prior.logpdf(x) == pytest.approx(-np.log(21))
    assert (prior.transform(prior.inverse(x)) == x).all()
    assert prior.logpdf(x[0] + 3e-4) == -np.inf


def test_listed_values_from_a_large_offset():
    prior = pj.compile("t = 1126259462.4 + Categorical([0.2, 0.3, 0.5], values=[0.001, 0.0025, 0.007])")
    assert prior.logpdf(prior.transform([[0.1], [0.4], [0.9]])) == pytest.approx(np.log([0.2, 0.3, 0.5]))


def test_a_point_mass_under_a_change_of_variables():
    prior = pj.compile("m = N(0, 1)\nf = exp(m + Mixture([0, N(0, 0.1)], weights=[0.9, 0.1]))")
    x = prior.transform(np.c_[np.linspace(0.01, 0.99, 200), np.full(200, 0.5)])
    assert prior.logpdf(x) == pytest.approx(stats.norm.logpdf(x[:, 0]) + np.log(0.9))


def test_a_sparse_dirichlet_with_all_its_columns():
    x = np.array([0.5, 0.25, 0.125, 0.125, 1e-30])
    prior = pj.compile("w = Dirichlet([0.1, 0.1, 0.1, 0.1, 0.1])")
    true = -0.9 * np.log(x).sum() + special.gammaln(0.5) - 5 * special.gammaln(0.1)
    assert prior.logpdf(x) == pytest.approx(true)
    assert prior.logpdf(pd.DataFrame([x[::-1]], columns=prior.names[::-1])) == pytest.approx([true])
    assert prior.grad_logpdf(x) == pytest.approx(-0.9 / x[:4] + 0.9 / x[4])
    stale = [0.1, 0.2, 0.3, 0.15, 1e-30]
    assert prior.logpdf(stale) == pytest.approx(stats.dirichlet([0.1] * 5).logpdf([*stale[:4], 0.25]))


def test_a_scaled_sparse_dirichlet_comes_back():
    prior = pj.compile("total = U(1, 9)\nmass = total * Dirichlet([0.03, 0.05, 0.03, 0.04])")
    u = np.random.default_rng(0).uniform(0.01, 0.99, (203, prior.ndim))
    assert prior.inverse(prior.transform(u)) == pytest.approx(u, rel=1e-9)


def test_a_vague_precision():
    prior = pj.compile("tau = Gamma(0.001, rate=0.001)\nx = N(0, 1/sqrt(tau))")
    assert np.isfinite(prior.logpdf(prior.sample(4000, 0))).all()
    assert prior.grad_logpdf([1e-250, 2e125]) == pytest.approx(
        [-(0.499 + 2) * 1e250, -2e-125], rel=1e-12, abs=0
    )


@pytest.mark.parametrize("sigma", [1e-200, 1e200])
def test_a_normal_of_any_width(sigma):
    assert pj.compile(f"x = N(0, {sigma})").logpdf([2 * sigma]) == pytest.approx(
        stats.norm.logpdf(2) - np.log(sigma)
    )


def test_draws_that_round_onto_a_bound():
    laws = [
        "Beta(2, 0.01)",
        "tanh(N(0, 30))",
        "1 / (1 + exp(-N(0, 50)))",
        "1e9 + LogNormal(-17, 3)",
        "1e9 + U(0, 1e-6 * s)",
        "s - Gamma(0.02, scale=1)",
        "exp(Cauchy(0, 30))",
        "Gamma(0.001, scale=1e50)",
        "InverseGamma(0.001, 1e-30)",
    ]
    prior = pj.compile("\n".join(["s = U(1, 2)", *(f"x{k} = {law}" for k, law in enumerate(laws))]))
    x = prior.sample(2000, 0)
    assert np.isfinite(prior.logpdf(x)).all()
    u = prior.inverse(x)
    assert ((u >= 0) & (u <= 1)).all()
