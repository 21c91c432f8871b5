"""`log_density`, and the samplers that are written in Numba."""

import ctypes
import runpy

import numpy as np
import pytest
from conftest import ROOT
from numba import njit
from numba.core.runtime import _nrt_python, rtsys
from scipy import stats

import priorjit as pj


@pytest.fixture(scope="module")
def schools():
    return runpy.run_path(str(ROOT / "examples" / "numba_hmc.py"))


def check_schools(x, schools, effective):
    """Given tau, all else is normal, so one integral over tau gives the posterior."""
    y, noise = schools["effects"], schools["errors"] ** 2
    tau = stats.halfcauchy(scale=5).ppf((np.arange(4000) + 0.5) / 4000)[:, None]
    variance = tau**2 + noise
    precision = 1 / 25 + (1 / variance).sum(1, keepdims=True)
    mu = (y / variance).sum(1, keepdims=True) / precision
    weights = np.exp(-0.5 * (np.log(variance) + y**2 / variance).sum(1) + 0.5 * (mu**2 * precision)[:, 0])
    weights /= np.sqrt(precision[:, 0])
    means = np.hstack([mu, tau, (mu * noise + y * tau**2) / variance])
    spread = np.hstack(
        [1 / precision, 0 * tau, (noise / variance) ** 2 / precision + noise * tau**2 / variance]
    )
    mean = np.average(means, 0, weights)
    sd = np.sqrt(np.average(spread + (means - mean) ** 2, 0, weights))
    assert (np.abs(x.mean(0) - mean) < 4 * sd / np.sqrt(effective)).all()
    np.testing.assert_allclose(x.std(0), sd, rtol=5 / np.sqrt(effective))


def test_the_numba_nested_sampler_recovers_the_evidence():
    example = runpy.run_path(str(ROOT / "examples" / "numba_nested.py"))
    found, errors = np.transpose([example["run"](seed) for seed in range(20)])
    assert abs(found.mean() - example["exact_log_evidence"]()) < 3 * errors.mean() / np.sqrt(20) < 0.1
    assert 0.5 < found.std() / errors.mean() < 1.5


def test_the_numba_hmc_recovers_the_eight_schools(schools):
    check_schools(schools["run"](seed=1), schools, effective=4000)


def test_walnutpie_recovers_the_eight_schools(schools):
    from walnutpie import walnuts_pyfunc

    lengths = {"min_warmup_iter": 1000, "min_sampling_iter": 10_000, "max_sampling_iter": 10_000}
    chains = walnuts_pyfunc(schools["density"], num_params=10, num_chains=4, init_radius=1, seed=1, **lengths)
    check_schools(schools["prior"].from_normal(np.concatenate(chains)), schools, effective=4000)


def test_value_and_gradient_match_a_density_written_by_hand(schools):
    def by_hand(z):
        tau = stats.halfcauchy(scale=5).ppf(stats.norm.cdf(z[1]))
        residuals = (schools["effects"] - 5 * z[0] - tau * z[2:]) / schools["errors"]
        return stats.norm.logpdf(z).sum() - 0.5 * residuals @ residuals

    z, gradient = np.random.default_rng(0).normal(size=10), np.empty(10)
    assert schools["density"](z, gradient) == pytest.approx(by_hand(z), rel=1e-12)
    differences = [(by_hand(z + step) - by_hand(z - step)) / 2e-5 for step in 1e-5 * np.eye(10)]
    np.testing.assert_allclose(gradient, differences, atol=1e-8)
    assert np.isnan(schools["density"](z[:9], gradient))


def test_a_call_allocates_nothing(schools):
    @njit
    def calls(density, z, gradient, count):
        for _ in range(count):
            density(z, gradient)

    def allocations(count):
        before = rtsys.get_allocation_stats().alloc
        calls(schools["density"], np.zeros(10), np.empty(10), count)
        return rtsys.get_allocation_stats().alloc - before

    _nrt_python.memsys_enable_stats()
    try:
        allocations(1)
        assert allocations(1000) == allocations(1) > 0  # the arguments are counted
    finally:
        _nrt_python.memsys_disable_stats()


@njit
def tilted(x):
    if x[0] > 20:
        raise ValueError("too far")
    return (np.nan if x[0] > 10 else 0.5 * x[1]), np.array([0.0, 0.5])


@pytest.fixture(scope="module")
def constrained():
    return pj.samplers.log_density(pj.compile("x = N(0, 1)\ntwice = 2 * x\nrequire x > 1"), tilted)


def test_under_a_constraint_the_density_integrates_to_the_evidence(constrained):
    gradient = np.empty(1)
    values = [constrained(np.array([z]), gradient) for z in np.arange(-2, 9, 0.01) + 0.005]
    assert np.exp(values).sum() * 0.01 == pytest.approx(np.exp(0.5) * 0.5 / stats.norm.sf(1), rel=0.002)
    assert gradient[0] == pytest.approx(1 - 8.995)


@pytest.mark.parametrize("z", [0.5, 11, np.inf, np.nan])
def test_a_forbidden_or_undefined_point_is_minus_infinity_with_no_gradient(constrained, z):
    gradient = np.ones(1)
    assert constrained(np.array([-z if z == np.inf else z], float), gradient) == -np.inf
    assert gradient[0] == 0


def test_the_c_function_reports_failure(constrained):
    def call(z, size=1):
        cells = [ctypes.c_double(z), ctypes.c_double(), ctypes.c_double()]
        status = constrained.cfunc.ctypes(size, *map(ctypes.pointer, cells), None)
        return status, cells[1].value, cells[2].value

    assert call(3) == pytest.approx((0, -2, stats.norm.logpdf(3) + 3 - stats.norm.logsf(1)), abs=0.002)
    assert call(0) == (0, 0, -np.inf)
    assert call(21)[0] == call(3, size=2)[0] == -1


@pytest.mark.parametrize("family", ["Poisson(3)", "Mixture([0, N(0, 1)], weights=[0.5, 0.5])"])
def test_a_discrete_prior_is_refused(family):
    with pytest.raises(ValueError, match="`k` is discrete or has a point mass"):
        pj.samplers.log_density(pj.compile(f"x = N(0, 1)\nk = {family}"), tilted)


@pytest.mark.parametrize("function", [tilted.py_func, njit(lambda x: x[0]), njit(lambda x, gradient: x)])
def test_a_likelihood_of_the_wrong_form_is_refused(schools, function):
    with pytest.raises(TypeError, match="fills `gradient`"):
        pj.samplers.log_density(schools["prior"], function)
