"""`pj.samplers.smc`, against known evidences. `benchmarks/evidences.py` runs the hard ones on many seeds."""

import collections
import functools

import numba
import numpy as np
import pandas
import pytest
import sampler_problem
from known_evidences import PROBLEMS, SPIKES, box, log_ball
from numba import njit
from scipy import special, stats

import priorjit as pj
from priorjit.samplers import workers

smc, compiled = pj.samplers.smc, functools.cache(pj.compile)
Data = collections.namedtuple("Data", "values noise")


def check(run, log_evidence):
    assert run.converged and abs(run.logz - log_evidence) < 3 * run.logz_error < 0.75


@njit
def normal(x, data):
    return log_ball(data.values, x[0], data.noise)


@pytest.mark.parametrize("name", [*PROBLEMS, "spike on a plateau, 4-d"])
def test_known_evidences(name):
    problem = (PROBLEMS | SPIKES)[name]
    check(smc(compiled(problem.declaration), problem.loglike, particles=2048, rng=1), problem.log_evidence)


def test_the_error_matches_the_scatter_of_many_runs():
    problem = PROBLEMS["Rosenbrock, 2-d"]
    runs = [
        smc(compiled(problem.declaration), problem.loglike, particles=1024, rng=seed) for seed in range(30)
    ]
    scores = np.array([(run.logz - problem.log_evidence) / run.logz_error for run in runs])
    assert abs(scores.mean()) < 3 / np.sqrt(30) and 0.55 < scores.std() < 1.3


def test_each_peak_gets_its_weight():
    problem = PROBLEMS["unequal peaks, 8-d"]
    run = smc(compiled(problem.declaration), problem.loglike, rng=2)
    shares = np.histogram(run.samples[:, 0], [-5, -1, 1.8, 5])[0] / len(run.samples)
    assert shares == pytest.approx([0.6, 0.3, 0.1], abs=0.03)
    assert run.loglike[:5] == pytest.approx([problem.loglike(x) for x in run.samples[:5]])


def test_a_narrow_peak_that_tempering_loses_is_found_again():
    problem = PROBLEMS["broad and narrow peak, 8-d"]
    for seed in range(3):
        run = smc(compiled(problem.declaration), problem.loglike, rng=seed)
        check(run, problem.log_evidence)
        assert (run.samples[:, 0] > 0).mean() == pytest.approx(0.5, abs=0.04)


def test_a_spike_that_no_power_feels_is_weighed():
    problem = SPIKES["spike on a hill, 12-d"]
    run = smc(compiled(problem.declaration), problem.loglike, particles=2048, rng=1)
    check(run, problem.log_evidence)
    assert np.median(run.samples.std(axis=1)) < 0.012


def test_a_spike_that_cannot_be_seen_is_not_missed_in_silence():
    spike = njit(lambda x: 50.0 if np.abs(x).max() < 1e-4 else 0.0)
    with pytest.warns(RuntimeWarning, match="flat at its highest"):
        run = smc(compiled(box(4, -0.5, 0.5)), spike, particles=16384, rng=1)
    assert not run.converged and "FAILED" in repr(run)


def test_it_runs_again_for_a_smaller_error_and_says_if_that_is_not_enough():
    prior, data = compiled("m = N(0, 1)"), Data(np.array([1.0]), 0.01)
    run = smc(prior, normal, data, particles=512, max_error=0.04, rng=1)
    assert run.converged and run.logz_error < 0.04 and len(run.samples) > 512
    with pytest.warns(RuntimeWarning, match="above the 0.001 asked for"):
        assert not smc(prior, normal, data, particles=512, max_error=0.001, rng=1).converged


@pytest.mark.parametrize("mean, noise", [(0.3, 1e-8), (40.0, 0.1)])
def test_data_that_are_precise_or_far_in_the_tail(mean, noise):
    run = smc(compiled("m = N(0, 1)"), normal, Data(pandas.Series([mean]), noise), rng=1)
    check(run, stats.norm.logpdf(mean, 0, np.hypot(1, noise)))
    assert run.frame()["m"].std() == pytest.approx(noise / np.hypot(1, noise), rel=0.06)


def test_a_constraint_a_derived_column_and_a_peak_across_a_seam():
    constant = float(sampler_problem.loglike(np.array([0, 0, 1, 1, 0.3]))) - 4

    @njit
    def loglike(x):
        if not x[2] > 0:
            raise ValueError("called on a forbidden point")
        return 2 * np.log(x[2]) - 2 * (x[3] - 1) ** 2 + 4 * np.cos(x[4] - 0.3) + constant

    run = smc(sampler_problem.corner(1e-3), loglike, rng=1)
    check(run, sampler_problem.LOG_EVIDENCE)
    sampler_problem.check_posterior(run.samples, effective=2000)


def test_the_evidence_is_that_of_the_normalised_prior_under_a_tight_constraint_and_factor():
    prior = pj.compile("m = N(0, 1)\nfar = N(0, 1)\nrequire far > 7\nfactor 40 - (m - 5)^2 / (2 * 0.01^2)")
    run, variance = smc(prior, normal, Data(np.array([5.01]), 0.005), rng=1), 1 / (1 + 1e4)
    check(run, stats.norm.logpdf(5.01, 5e4 * variance, np.sqrt(variance + 0.005**2)))
    assert run.samples[:, 1].mean() == pytest.approx(stats.truncnorm.mean(7, np.inf), abs=0.02)


def test_a_discrete_column_and_a_point_mass():
    prior = pj.compile("k = Poisson(3)\nb = Mixture([0, N(0, 1)], weights=[0.5, 0.5])")
    run = smc(prior, njit(lambda x: log_ball(x[:1], 6.0, 1.0) + log_ball(x[1:], 0.4, 0.2)), rng=1)
    counts = stats.poisson.pmf(range(30), 3) * stats.norm.pdf(range(30), 6)
    parts = stats.norm.pdf(0.4, 0, [0.2, np.hypot(1, 0.2)]) / 2
    check(run, np.log(counts.sum() * parts.sum()))
    assert (run.samples[:, 0] == 5).mean() == pytest.approx(counts[5] / counts.sum(), abs=0.03)
    assert (run.samples[:, 1] == 0).mean() == pytest.approx(parts[0] / parts.sum(), abs=0.03)


@njit
def awkward(x, kind):
    if x[0] > 3.3:
        return -x[0]
    if kind == 3:
        raise IndexError("of the user's own")
    return (-np.inf, 1 / (kind - 1) if kind == 1 else np.nan, np.nan, 0.0, -1e300)[kind]


@pytest.mark.parametrize("kind", [0, 1, 4], ids=["minus infinity", "division by zero", "-1e300"])
def test_a_likelihood_that_rules_out_nearly_all(kind):
    check(smc(compiled("m = N(0, 1)"), awkward, kind, rng=1), 0.5 + special.log_ndtr(-4.3))


def test_faults_are_named():
    prior = compiled("m = N(0, 1)")
    for error, message, arguments, options in [
        (ValueError, "returned nan at {'m'", (prior, awkward, 2), {}),
        (IndexError, "user's own", (prior, awkward, 3), {}),
        (ValueError, "none of 4,194,304 points", (compiled(box(2, -5, 3)), awkward, 0), {}),
        (ValueError, "for `x`", (pj.compile("s = N(1, 1)\nx = N(0, s)"), awkward, 0), {}),
        (TypeError, "numba.njit", (prior, awkward.py_func, 0), {}),
        (TypeError, "takes other arguments", (prior, awkward), {}),
        (TypeError, "returns one number", (prior, njit(lambda x: x)), {}),
        (TypeError, "namedtuple", (prior, awkward, {"kind": 0}), {}),
        (ValueError, "at least 512", (prior, awkward, 0), {"particles": 10}),
    ]:
        with pytest.raises(error, match=message):
            smc(*arguments, **options, rng=1)


def test_a_seed_gives_the_same_run_on_any_threads(monkeypatch):
    def run(threads):
        monkeypatch.setattr(numba, "get_num_threads", lambda: threads)
        return smc(compiled("m = N(0, 1)"), normal, Data(np.array([1, 2], ">f8"), 0.1), particles=1e3, rng=3)

    monkeypatch.setattr(workers, "threads_allowed", lambda: True)
    monkeypatch.setattr(workers, "_WORTH_SHARING", 0)
    first, second = run(1), run(3)
    assert (first.logz, first.calls) == (second.logz, second.calls) and (
        first.samples == second.samples
    ).all()


@njit
def one_estimate(x, data):
    return -0.5 * ((x[0] - data[0]) / data[1]) ** 2 - 0.5 * (x[1] - 1) ** 2


@pytest.mark.parametrize(
    "spike, w, y, s",
    [(0, 1e-3, 0.055, 0.01), (0, 1e-4, -0.1, 0.01), (0, 1e-5, 6, 1), (1e-3, 1e-3, 0.06, 0.01)],
)
def test_a_rare_slab_is_found(spike, w, y, s):
    first = f"N(0, {spike})" if spike else "0"
    prior = compiled(f"w = Hyper(0.5)\nb = Mixture([{first}, N(0, 10)], weights=[1 - w, w])\nc = N(0, 1)")
    mass = np.dot([1 - w, w], stats.norm.pdf(y, 0, np.hypot([spike, 10], s))) * stats.norm.pdf(1, 0, 2**0.5)
    check(smc(prior.at(w=w), one_estimate, np.array([y, s]), rng=1), np.log(2 * np.pi * s * mass))


@pytest.mark.parametrize("w, y, s", [(1e-4, 0.1, 0.01), (1e-3, 0.055, 0.01), (1e-6, 8, 1)])
def test_a_factor_finds_a_rare_slab(w, y, s):
    prior = pj.compile(f"b = Mixture([0, N(0, 10)], weights=[{1 - w}, {w}])\nfactor b ~ N({y}, {s})")
    masses = [1 - w, w] * stats.norm.pdf(y, 0, np.hypot([0, 10], s))
    assert prior.log_mass == pytest.approx(np.log(masses.sum()), abs=0.3)
    assert np.mean(prior.sample(2000, rng=0) == 0) == pytest.approx(masses[0] / masses.sum(), abs=0.08)
