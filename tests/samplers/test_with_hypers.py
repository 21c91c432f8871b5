"""Hyper-parameters in kernels for `@njit` code and in the adapters, and a plate too large to take apart."""

import pickle

import numpy as np
import pytest
from numba import njit, typeof
from scipy import stats

import priorjit as pj

H, X = np.array([1.5, 0.3, 0.25, 0.75]), np.array([1.2, 0.4])


@pytest.fixture(scope="module")
def prior():
    return pj.compile("""
        centre = Hyper(0)
        width  = Hyper(1, low=0)
        w      = Hyper([0.5, 0.5], low=0, total=1)
        x      = N(centre, width)
        y      = Mixture([U(0, 1), U(1, 2)], weights=w)
    """)


def test_kernels_take_the_hyper_parameters_first(prior):
    kernels = prior.kernels.with_hyper

    @njit
    def run(transform, logpdf, grad_hyper, h):
        x, slopes = np.empty((1, 2)), np.empty(4)
        status = transform(h, np.array([[0.5, 0.625]]), x) | grad_hyper(h, X, slopes)
        return status, x[0], logpdf(h, X), slopes

    status, x, value, slopes = run(kernels.transform_batch, kernels.logpdf, kernels.grad_hyper, H)
    assert status == 0 and x == pytest.approx([1.5, 1.5])
    assert value == pytest.approx(stats.norm.logpdf(1.2, 1.5, 0.3) + np.log(0.25))
    assert slopes[:2] == pytest.approx([-0.3 / 0.09, 0], abs=1e-9) and slopes[2] - slopes[3] == pytest.approx(
        4
    )
    assert pickle.loads(pickle.dumps(kernels.logpdf))(H, X) == value and kernels.allowed(H, X)


@pytest.mark.parametrize("h", [H[:3], [1.5, -1, 0.25, 0.75], [1.5, 1, 0.5, 0.75], [np.nan, 1, 0.25, 0.75]])
def test_a_vector_out_of_range_is_a_fault(prior, h):
    kernels, out, h = prior.kernels.with_hyper, np.zeros(2), np.array(h)
    assert kernels.transform(h, np.full(2, 0.5), out) != 0 and np.isnan(out).all()
    assert np.isnan(kernels.logpdf(h, X)) and not kernels.allowed(h, X)


def test_under_constraints_and_with_no_hyper_parameters(prior):
    fixed = pj.compile("m = Hyper(0)\nx = N(m, 1)\ny = N(0, 1)\nrequire y > 0").kernels.with_hyper.logpdf
    assert fixed(np.ones(1), X) == pytest.approx(stats.norm.logpdf([0.2, 0.4]).sum() + np.log(2), abs=1e-3)
    plain = pj.compile("x = N(0, 1)\ny = N(0, 1)").kernels.with_hyper.logpdf
    assert plain(np.empty(0), X) == pytest.approx(stats.norm.logpdf(X).sum()) and typeof(plain) == typeof(
        fixed
    )
    moving = pj.compile("m = Hyper(0)\nx = N(0, 1)\nrequire x > m").kernels.with_hyper
    assert moving.allowed(np.ones(1), X[:1]) and not moving.allowed(np.ones(1), X[1:])
    with pytest.raises(pj.PriorError, match="depends on `m`"):
        _ = moving.logpdf


def test_adapters_follow_the_current_values(prior):
    other, seen = prior.at(centre=7.0), {}
    transform, likelihood = pj.samplers.cube_functions(other, lambda p: seen.update(p) or 0.0, as_dict=True)
    pickle.loads(pickle.dumps(other.kernels.transform))(np.full(2, 0.5), out := np.empty(2))
    likelihood(transform(np.full(2, 0.5)))
    assert seen["x"] == seen["centre"] == out[0] == 7 and seen["w"].tolist() == [0.5, 0.5]
    run = pj.samplers.smc(other, njit(lambda x: -0.5 * (x[0] - 7) ** 2), particles=1024, rng=1)
    assert run.logz == pytest.approx(-0.5 * np.log(2), abs=3 * run.logz_error)

    priors = pj.samplers.bilby(other)
    assert (
        priors.sample()["centre"] == 7
        and priors["x"].rescale(0.5) == 7
        and priors != pj.samplers.bilby(prior)
    )
    priors["centre"] = 3.0
    with pytest.raises(ValueError, match="`centre` cannot be replaced"):
        priors.sample()


def test_bilby_takes_a_gaussian_process_that_is_too_large_to_unroll():
    t = np.linspace(0, 30, 300)
    text = "length = U(1, 2)\nf = MultivariateNormal(zeros(300), exp(-distances / length))"
    priors = pj.samplers.bilby(pj.compile(text, data={"distances": np.abs(t - t[:, None])}))
    length, *f = priors.rescale(list(priors), np.random.default_rng(0).random(301))
    expected = stats.multivariate_normal(np.zeros(300), np.exp(-np.abs(t - t[:, None]) / length)).logpdf(f)
    assert priors.ln_prob(dict(zip(priors, [length, *f], strict=True))) == pytest.approx(expected)
    with pytest.raises(ValueError, match="tied to other columns"):
        priors["f[3]"].sample()
