"""`log_density` with centred columns and with factors."""

import numpy as np
import pytest
from numba import njit
from sampler_problem import WALNUTPIE
from scipy import special, stats

import priorjit as pj

GROUPS = "mu = N(0, 1e4)\ntau = HalfCauchy(500)\neffect[i] = {} for i in range(12)"
MEANS = np.random.default_rng(0).normal(3000, 400, 12)


@njit
def groups(x, gradient, data):
    means, error = data
    total = 0.0
    for i in range(len(means)):
        residual = (means[i] - x[len(x) - len(means) + i]) / error
        total -= 0.5 * residual**2
        gradient[len(x) - len(means) + i] = residual / error
    return total


def check_value_and_gradient(density, by_hand, z):
    gradient = np.empty(len(z))
    assert density(z, gradient) == pytest.approx(by_hand(z), abs=2e-3 * density.prior.constrained + 1e-8)
    differences = [(by_hand(z + step) - by_hand(z - step)) / 2e-5 for step in 1e-5 * np.eye(len(z))]
    np.testing.assert_allclose(gradient, differences, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("effect", ["N(mu, tau)", "mu + tau * N(0, 1)"])
def test_a_centred_plate(effect):
    def by_hand(z):
        tau = stats.halfcauchy(scale=500).ppf(special.ndtr(z[1]))
        prior = stats.norm.logpdf(z[:2]).sum() + stats.norm.logpdf(z[2:], 1e4 * z[0], tau).sum()
        return prior - 0.5 * ((z[2:] - MEANS) ** 2).sum()

    density = pj.samplers.log_density(
        pj.compile(GROUPS.format(effect)), groups, (MEANS, 1.0), centred=["effect"]
    )
    check_value_and_gradient(density, by_hand, np.r_[0.3, 0.1, MEANS + 0.5])
    starts = density.columns(density.starts(4, rng=0))
    assert (np.abs(starts[:, 2:] - MEANS) < 5).all() and (np.abs(starts[:, 0] - MEANS.mean()) < 700).all()


def test_centring_mends_the_mixing_of_groups_with_much_data():
    from walnutpie import walnuts_pyfunc

    prior = pj.compile(GROUPS.format("N(mu, tau)"))
    density = pj.samplers.log_density(prior, groups, (MEANS, 0.01), centred="effect")
    x = density.columns(walnuts_pyfunc(density.cfunc, inits=density.starts(4, rng=0), seed=1, **WALNUTPIE))
    tau = np.linspace(50, 3000, 3000)  # the effects are all but known, and mu is all but free
    weights = stats.halfcauchy.pdf(tau, scale=500) * tau**-11 * np.exp(-6 * MEANS.var() / tau**2)
    assert x[..., 1].mean(axis=1) == pytest.approx(np.average(tau, weights=weights), rel=0.06)


def test_centred_columns_with_bounds_a_factor_and_a_constraint():
    prior = pj.compile("a = Gamma(3, scale=1)\nb = N(0, 1)\nc = U(0, a)\nfactor -b^2 / 2\nrequire b > 0")

    def by_hand(z):
        a, share = np.exp(z[0]), special.expit(z[2])
        total = stats.gamma.logpdf(a, 3) + z[0] + stats.halfnorm.logpdf(z[1], scale=0.5**0.5)
        return total + np.log(share * (1 - share)) - 0.5 * (a * share - 1) ** 2

    density = pj.samplers.log_density(prior, groups, (np.ones(1), 1.0), centred=["a", "c"])
    check_value_and_gradient(density, by_hand, np.array([0.3, 0.6, -0.4]))
    assert density.normalised and prior.allowed(density.columns(density.starts(rng=0))).all()


@pytest.mark.parametrize("k", [-0.4, 0.5])
def test_a_centred_column_whose_bound_is_infinite_in_some_rows(k):
    prior = pj.compile("""
        k = N(0, 1)
        x = GeneralizedPareto(k)
        y = Truncated(N(0, 1), low=where(k > 0, -inf, -1), high=3 + k)
    """)

    def by_hand(z):
        k, x, y = z[0], np.exp(z[1]), 3 + z[0] - np.exp(z[2])
        total = stats.norm.logpdf(k) + stats.genpareto.logpdf(x, k) + z[1] + z[2]
        return total + stats.truncnorm.logpdf(y, -np.inf if k > 0 else -1, 3 + k) - 0.5 * (y - 1) ** 2

    density = pj.samplers.log_density(prior, groups, (np.ones(1), 1.0), centred=["x", "y"])
    check_value_and_gradient(density, by_hand, np.array([k, 0.6, 0.4]))
    assert density(np.array([-0.4, 1.0, 0.4]), np.empty(3)) == -np.inf


def test_a_tight_prior_is_not_normalised_unless_asked_and_still_gives_starts():
    prior = pj.compile("a = N(0, 1)\nb = N(0, 1)\nrequire a > 6\nfactor -(b - 1)^2 / 2e-8")
    density, gradient = pj.samplers.log_density(prior, groups, (np.ones(1), 1.0)), np.empty(2)
    starts = density.starts(rng=0)
    assert not density.normalised and "mass" not in vars(prior.compiled.constraints)
    assert (starts[:, 0] > 6).all() and (np.abs(starts[:, 1] - 1) < 5e-4).all()
    normalised = pj.samplers.log_density(prior, groups, (np.ones(1), 1.0), normalised=True)
    expected = stats.truncnorm.logpdf(6.1, 6, np.inf) + stats.norm.logpdf(0, 0, 1e-4)
    assert normalised(np.array([6.1, 1]), gradient) == pytest.approx(expected, abs=3 * prior.log_mass_error)


@pytest.mark.parametrize("name, message", [("efect", "no column or plate.*effect"), ("twice", "derived")])
def test_a_wrong_name_is_refused(name, message):
    with pytest.raises(ValueError, match=message):
        pj.samplers.log_density(
            pj.compile("effect = N(0, 1)\ntwice = 2 * effect"), groups, (MEANS, 1.0), centred=[name]
        )


@pytest.mark.parametrize("unit", [1e-21, 1e30])
def test_centred_chains_move_in_any_units(unit):
    prior = pj.compile(f"mu = N(0, {5 * unit})\neffect[i] = N(mu, {2 * unit}) for i in range(4)")
    means = np.array([1.0, 3, -2, 5])
    data = means * unit, 0.05 * unit
    density = pj.samplers.log_density(prior, groups, data, centred="effect")
    starts = density.columns(density.starts(rng=0)) / unit
    assert np.abs(starts[:, 1:] - means).max() < 0.25 and starts.std(axis=0).min() > 1e-3
    pytest.importorskip("nutpie")
    trace = pj.samplers.nutpie(prior, groups, data, centred="effect", chains=2, seed=1, progress_bar=False)
    mu, variance = trace.posterior["mu"].values / unit, 1 / (1 / 25 + 4 / 4.0025)
    assert mu.mean() == pytest.approx(variance * means.sum() / 4.0025, abs=0.15)
    assert mu.std() == pytest.approx(variance**0.5, rel=0.1)


@pytest.mark.parametrize("unit", [1e-21, 1e-3, 1e30])
def test_centred_chains_move_where_a_bound_is_another_centred_column(unit):
    prior = pj.compile(f"x = Ordered(N(0, {unit}), 4)")
    density = pj.samplers.log_density(prior, groups, (np.zeros(1), 1e3 * unit), centred="x")
    assert (density.units[1:] <= 4).all()  # the log of a gap has a spread near 1
    starts = density.columns(density.starts(rng=0)) / unit
    assert np.abs(starts).max() < 5 and np.diff(starts).min() > 1e-6


def test_a_column_is_not_centred_between_bounds_that_swamp_it():
    prior = pj.compile("x = TruncatedNormal(1e-21, 1e-22, -1, 1)")
    with pytest.raises(ValueError, match="`x` cannot be centred: its bounds are so far"):
        pj.samplers.log_density(prior, groups, (np.zeros(1), 1.0), centred="x")
