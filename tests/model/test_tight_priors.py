"""Factors, and constraints too tight for trial, against masses and marginals that are known."""

import math
import pickle

import numpy as np
import pytest
from scipy import special, stats

import priorjit as pj

FRACTIONS = "f = Dirichlet(ones(10))\nrequire f[i] > {} for i in range(10)"
SMOOTH = "T[i] = U(300, 3000) for i in range(20)\nfactor -0.5 * sum(diff(T)^2) / 30^2"


def check_mass(prior, expected, most_error=0.25):
    assert abs(prior.log_mass - expected) < 3 * prior.log_mass_error < 3 * most_error


def check_draws(values, cdf):
    assert stats.kstest(values, cdf).pvalue > 1e-3 and len(np.unique(values)) == len(values)


@pytest.mark.parametrize("width", [3, 0.001])
def test_a_factor_on_a_sum(width):

    prior = pj.compile(f"a = N(0, 1)\nother = U(0, 1)\nb = N(0, 1)\nfactor a + b ~ N(1, {width})")
    check_mass(prior, stats.norm.logpdf(1, 0, math.hypot(2**0.5, width)), 1e-3 if width > 1 else 0.05)
    x, variance = prior.sample(4000, rng=0), 1 / (1 / 2 + 1 / width**2)
    check_draws(x[:, 0] + x[:, 2], stats.norm(variance / width**2, variance**0.5).cdf)
    check_draws(x[:, 0] - x[:, 2], stats.norm(0, 2**0.5).cdf)
    check_draws(x[:, 1], "uniform")
    assert (prior.sample(5, rng=1) == prior.sample(5, rng=1)).all()
    assert (prior.sample(5, rng=1) != prior.sample(5, rng=2)).all()


def test_a_factor_with_no_upper_bound():
    prior = pj.compile("x = N(0, 1)\nfactor 4 * x")
    check_mass(prior, 8)
    check_draws(prior.sample(4000, rng=0)[:, 0], stats.norm(4).cdf)


def test_a_factor_with_a_pole_of_finite_mass():
    check_mass(pj.compile("a = U(0, 1)\nfactor -0.8 * log(a)"), math.log(5))


def test_ten_fractions_that_each_exceed_a_bound():
    prior = pj.compile(FRACTIONS.format(0.09))
    check_mass(prior, 9 * math.log(0.1), 0.1)
    x = prior.sample(2000, rng=0)
    assert (x > 0.09).all()
    for k in 0, 9:
        check_draws(x[:, k], stats.beta(1, 9, 0.09, 0.1).cdf)


def test_a_smoothness_prior_of_twenty_knots():
    """Each term ties two neighbours, so the integral is a product of matrices."""
    grid, step = np.linspace(300, 3000, 1351, retstep=True)
    middles, inner = grid[:-1] + step / 2, np.ones(1350)
    for _ in range(19):
        inner = np.exp(-0.5 * (middles - middles[:, None]) ** 2 / 30**2) @ inner / 1350
    prior = pj.compile(SMOOTH)
    check_mass(prior, math.log(inner.mean()), 0.1)
    assert prior.log_mass < math.log(1e-29)
    shares = np.r_[0, np.cumsum(inner)] / inner.sum()
    check_draws(prior.sample(2000, rng=0)[:, 0], lambda x: np.interp(x, grid, shares))


def test_a_tail_of_1e_30():
    prior = pj.compile("x = N(0, 1)\nrequire not x < 11.4")
    check_mass(prior, special.log_ndtr(-11.4))
    check_draws(prior.sample(2000, rng=stats.qmc.Sobol(1, rng=0))[:, 0], stats.truncnorm(11.4, np.inf).cdf)
    assert (
        prior.log_mass == pickle.loads(pickle.dumps(pj.compile("x = N(0, 1)\nrequire not x < 11.4"))).log_mass
    )


def test_either_side_of_an_or_whatever_its_units():
    prior = pj.compile("x = N(0, 1e-9)\ny = N(0, 1e6)\nrequire x > 6e-9 or y < -6e6")
    check_mass(prior, math.log(2) + special.log_ndtr(-6))
    assert (prior.sample(2000, rng=0)[:, 0] > 6e-9).mean() == pytest.approx(0.5, abs=0.05)


def test_a_tight_constraint_that_is_undefined_elsewhere_with_a_factor_and_a_count():
    prior = pj.compile("k = Poisson(2)\ns = N(0, 1)\nrequire k == 14 and log(s) > 0\nfactor -s")
    check_mass(prior, stats.poisson.logpmf(14, 2) + 0.5 + special.log_ndtr(-2))
    x = prior.sample(2000, rng=0)
    assert (x[:, 0] == 14).all() and stats.kstest(x[:, 1], stats.truncnorm(2, np.inf, -1).cdf).pvalue > 1e-3


def test_the_mass_follows_a_hyper_parameter():
    prior = pj.compile("low = Hyper(0)\nx = N(0, 1)\nrequire x > low")
    check_mass(prior.at(low=6), special.log_ndtr(-6))
    assert prior.at(low=6).sample(10, rng=0).min() > 6 and prior.log_mass == pytest.approx(math.log(0.5))


def test_a_constant_factor_changes_only_the_mass():
    prior = pj.compile("x = N(0, 1)\nfactor 2.5")
    assert prior.log_mass == pytest.approx(2.5) and prior.logpdf([1]) == pytest.approx(stats.norm.logpdf(1))
    check_draws(prior.sample(500, rng=0)[:, 0], "norm")


@pytest.mark.parametrize(
    "line, message",
    [
        ("factor x^2", "cannot be normalised"),
        ("a = U(0, 1)\nfactor -log(a)", "floating-point numbers end"),
        ("a = HalfNormal(1)\nfactor -log(a)", "floating-point numbers end"),
        ("factor log(x)", "a factor is undefined"),
        ("require x^2 < -1 + x", "allow none"),
        ("require x == 0.3", "allow none"),
        ("y = N(0, 1)\nrequire x + y == 1", "allow none"),
    ],
)
def test_a_prior_with_no_mass_to_find(line, message):
    with pytest.raises(pj.PriorError, match=message):
        _ = pj.compile(f"x = N(0, 1)\n{line}").log_mass
