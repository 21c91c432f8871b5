"""`require`, against masses that are known exactly."""

import math
import pickle

import numpy as np
import pytest
from numba import njit
from scipy import stats

import priorjit as pj

TRIANGLE = "a = U(0, 1)\nb = U(0, 1)\nc = N(0, 1)\ntotal = a + b\nrequire total < {}"


@pytest.fixture(scope="module")
def prior():
    return pj.compile(TRIANGLE.format(0.5))


def test_maps_from_the_cube_refuse(prior):
    for call in (
        prior.transform,
        prior.from_normal,
        prior.jacobian,
        lambda u: prior.pullback(u, u),
        lambda u: prior.kernels.transform,
    ):
        with pytest.raises(pj.PriorError, match=r"pj.samplers.*without_constraints\(\)"):
            call([0.1, 0.1, 0.1])
    free = pickle.loads(pickle.dumps(prior.without_constraints()))
    assert free.transform([0.9, 0.9, 0.5]).tolist() == [0.9, 0.9, 0, 1.8] and free.log_mass == 0


def test_the_density_is_renormalised(prior):
    x = np.array([[0.1, 0.2, 0], [0.4, 0.2, 0]])
    assert prior.logpdf(x) == pytest.approx([np.log(8) + stats.norm.logpdf(0), -np.inf], abs=2e-3)
    assert prior.allowed(x).tolist() == [True, False] and prior.allowed([0.1, 0.2, 0, 0.3])
    allowed = prior.kernels.allowed
    assert njit(lambda x: (allowed(x[0]), allowed(x[1])))(x) == (True, False)


def test_samples_follow_the_restricted_prior(prior):
    x = prior.sample(20_000, rng=0)
    assert x.shape == (20_000, 4) and (x[:, 3] < 0.5).all()
    assert stats.kstest(x[:, 0], stats.triang(0, 0, 0.5).cdf).pvalue > 1e-3


@pytest.mark.parametrize("bound", [0.45, 0.045])
def test_the_mass_is_within_its_stated_error(bound):
    prior = pj.compile(TRIANGLE.format(bound))
    assert abs(prior.log_mass - math.log(bound**2 / 2)) < 4 * prior.log_mass_error < 4e-3
    assert prior.log_mass == pj.compile(TRIANGLE.format(bound)).log_mass


def test_many_dimensions_and_a_loop():
    prior = pj.compile(
        "x[i] = N(0, 1) for i in range(20)\nrequire x[2*i] < x[2*i+1] + 1.2 for i in range(10)"
    )
    assert abs(prior.log_mass - 10 * stats.norm.logcdf(1.2 / math.sqrt(2))) < 4 * prior.log_mass_error < 4e-3


def test_a_constraint_may_rule_out_invalid_arguments():
    prior = pj.compile("s = N(0, 1)\nx = N(0, s)\ny = log(s)\nrequire s > 0")
    assert np.isfinite(prior.sample(100, rng=0)).all() and prior.log_mass == pytest.approx(
        math.log(0.5), abs=1e-3
    )


def test_a_constraint_that_nothing_meets():
    with pytest.raises(pj.PriorError, match="allow none"):
        pj.compile(TRIANGLE.format(-1)).sample(1)


def test_a_comparison_with_an_undefined_value_is_false():
    prior = pj.compile("b = U(-1, 1)\na = U(0, 1, size=9)\nc = not b < sqrt(b)\nrequire a < 1 + sqrt(b)")
    x = prior.without_constraints().transform([[0.25] * 10, [0.75] * 10])
    assert x[:, -1].tolist() == [1, 0] and prior.allowed(x).tolist() == [False, True]
    assert prior.log_mass == pytest.approx(np.log(0.5), abs=2e-3)


def test_no_comparison_is_true_for_its_form_alone():
    prior = pj.compile("""
        b = U(-1, 1)
        same = sqrt(b) == sqrt(b)
        differs = log(b) != log(b)
        either = b < log1p(3 * b) or b >= log1p(3 * b)
    """)
    assert prior.transform([[0.25], [0.75]])[:, 1:].tolist() == [[0, 1, 0], [1, 0, 1]]
