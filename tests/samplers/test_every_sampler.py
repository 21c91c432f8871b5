"""Every adapter, run for real on the same priors, to a closed-form evidence and posterior."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from scipy import special, stats

import priorjit as pj

LIVE = 100
QUIET = {"show_status": False, "viz_callback": False, "max_num_improvement_loops": 0}


class Problem(NamedTuple):
    declaration: str
    loglike: Callable
    log_evidence: float
    moments: list  # a function of the columns, with its posterior mean and standard deviation


def log_normal(x, mean, sd):
    return -0.5 * ((x - mean) / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi))


def mean_cosine(kappa):
    return special.i1(kappa) / special.i0(kappa)


PROBLEMS = {
    "dependent": Problem(
        "p0 = N(2, 1)\np1 = p0 + N(0, 0.1)\nstep = p1 - p0",
        lambda p: log_normal(p["p0"] + p["step"], 1, 0.5),
        stats.norm.logpdf(1, 2, np.sqrt(1.26)),
        [(lambda p: p["p1"], 2 - 1.01 / 1.26, 0.448), (lambda p: p["step"], -0.01 / 1.26, 0.1)],
    ),
    "ordered": Problem(  # the three gaps have the prior Dirichlet(1, 1, 1), and so the posterior (3, 5, 1)
        "t = Ordered(U(0, 1), 2)",
        lambda p: 2 * np.log(p["t[0]"]) + 4 * np.log(p["t[1]"] - p["t[0]"]),
        np.log(2 * 2 * 24 / 40320),
        [(lambda p: p["t[0]"], 3 / 9, 0.149), (lambda p: p["t[1]"], 8 / 9, 0.1)],
    ),
    "multivariate": Problem(
        "x, y = MultivariateNormal([0, 3], [[1, 0.8], [0.8, 1]])",
        lambda p: log_normal(p["y"], 4, 0.5),
        stats.norm.logpdf(4, 3, np.sqrt(1.25)),
        [(lambda p: p["x"], 0.64, 0.7), (lambda p: p["y"], 3.8, 0.448)],
    ),
    "periodic": Problem(  # the second circle moves with the first, and the posterior lies across the seam
        "m = U(0, 2*pi) {periodic}\na = VonMises(m, 2) {periodic}",
        lambda p: 5 * np.cos(p["a"] - 0.5),
        np.log(special.i0(5)),
        [
            (lambda p: np.cos(p["m"] - 0.5), mean_cosine(5) * mean_cosine(2), 0.47),
            (lambda p: np.sin(p["m"] - 0.5), 0, 0.63),
            (lambda p: np.sin(p["a"] - 0.5), 0, 0.43),
        ],
    ),
    "constrained": Problem(  # a fiftieth is allowed; `share` has the prior Beta(2, 1)
        "a = U(0, 1)\nb = U(0, 1)\nshare = (a + b) / side\nside = 0.2\nrequire share < 1",
        lambda p: 5 * np.log1p(-p["share"]),
        np.log(2 * special.beta(2, 6)),
        [(lambda p: p["share"], 0.25, 0.145), (lambda p: p["a"], 0.025, 0.022)],
    ),
    "factor": Problem(  # the sum has the prior N(1.6, 0.4), and the gap is half-normal
        "a = N(0, 1)\nb = N(0, 1)\ntotal = a + b\nfactor 3 - (total - 2)^2\nrequire a > b",
        lambda p: log_normal(p["total"], 1, 0.5),
        stats.norm.logpdf(1, 1.6, np.sqrt(0.65)),
        [(lambda p: p["total"], 1.6 - 0.6 * 0.4 / 0.65, 0.392), (lambda p: p["a"] - p["b"], 1.128, 0.853)],
    ),
}


@functools.cache
def compiled(kind):
    return pj.compile(PROBLEMS[kind].declaration)


def by_name(prior, free):
    return dict(zip(prior.names, pj.samplers.all_columns(prior, free).T, strict=True))


# Each gives the log evidence or None, the columns by name, and their weights or None.
def ultranest(prior, loglike, folder):
    sampler = pj.samplers.ultranest(prior, loglike, as_dict=True, vectorized=True)
    result = sampler.run(min_num_live_points=LIVE, **QUIET)
    return result["logz"], dict(zip(result["paramnames"], result["samples"].T, strict=True)), None


def dynesty(prior, loglike, folder, dynamic=False):
    options = {"nlive": LIVE, "sample": "rwalk", "walks": 10, "rstate": np.random.default_rng(1)}
    sampler = pj.samplers.dynesty(prior, loglike, as_dict=True, dynamic=dynamic, **options)
    batches = {"maxbatch": 1, "nlive_batch": 40, "dlogz_init": 0.5} if dynamic else {"dlogz": 0.5}
    sampler.run_nested(print_progress=False, **batches)
    result = sampler.results
    return result.logz[-1], by_name(prior, result.samples), result.importance_weights()


def dynamic_dynesty(prior, loglike, folder):
    return dynesty(prior, loglike, folder, dynamic=True)


def nautilus(prior, loglike, folder):
    options = {"n_live": 3 * LIVE, "n_networks": 0, "seed": 1}
    sampler = pj.samplers.nautilus(prior, loglike, as_dict=True, vectorized=True, **options)
    sampler.run(n_eff=500, f_live=0.1, discard_exploration=True)
    x, log_weights, _ = sampler.posterior()
    return sampler.log_z, dict(zip(prior.names, x.T, strict=True)), np.exp(log_weights)


def emcee(prior, loglike, folder):
    sampler = pj.samplers.emcee(prior, loglike, as_dict=True, vectorized=True, rng=1)
    sampler.run_mcmc(None, 600)
    return None, by_name(prior, sampler.get_chain(discard=100, flat=True)), None


def pymultinest(prior, loglike, folder):
    module = pytest.importorskip("pymultinest")
    options = {"outputfiles_basename": f"{folder}/", "n_live_points": LIVE, "seed": 1, "verbose": False}
    module.run(**pj.samplers.pymultinest(prior, loglike, as_dict=True, sampling_efficiency=0.3, **options))
    table = np.loadtxt(folder / ".txt")
    log_evidence = float((folder / "stats.dat").read_text().split(":")[1].split()[0])
    return log_evidence, by_name(prior, table[:, 2 : 2 + prior.ndim]), table[:, 0]


def cube_functions(prior, loglike, folder):
    """The plainest nested sampler is an average over the cube."""
    transform, likelihood = pj.samplers.cube_functions(prior, loglike, as_dict=True, vectorized=True)
    x = transform(np.random.default_rng(1).random((100_000, prior.ndim)))
    weights = np.exp(likelihood(x))
    return np.log(weights.mean()), dict(zip(prior.names, x.T, strict=True)), weights


def bilby(prior, loglike, folder):
    import bilby
    from bilby_likelihood import Likelihood

    bilby.core.utils.random.seed(1)
    likelihood, priors = pj.samplers.bilby(prior, Likelihood(lambda p: loglike(priors.with_derived(p))))
    options = {"nlive": LIVE, "sample": "acceptance-walk", "naccept": 5, "seed": 1, "dlogz": 0.5}
    quiet = {"print_progress": False, "check_point": False, "check_point_plot": False, "outdir": str(folder)}
    result = bilby.run_sampler(
        likelihood,
        priors,
        conversion_function=priors.with_derived,
        **options,
        **quiet,
    )
    return result.log_evidence, result.posterior, None


@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning:nautilus")
@pytest.mark.parametrize("kind", PROBLEMS)
@pytest.mark.parametrize(
    "run", [ultranest, dynesty, dynamic_dynesty, nautilus, emcee, pymultinest, cube_functions, bilby]
)
def test_closed_forms(run, kind, tmp_path):
    np.random.seed(1)  # noqa: NPY002 (UltraNest draws from the global generator)
    problem, prior = PROBLEMS[kind], compiled(kind)
    log_evidence, columns, weights = run(prior, problem.loglike, tmp_path)

    # Four standard errors. Each problem gains about a nat, and UltraNest also measures the allowed mass.
    variance = (1.2 - prior.without_factors().log_mass * (run is ultranest)) / LIVE
    assert log_evidence is None or abs(log_evidence - problem.log_evidence) < 4 * np.sqrt(variance)
    for function, mean, sd in problem.moments:
        assert abs(np.average(function(columns), weights=weights) - mean) < 4 * sd / np.sqrt(1.5 * LIVE)


def test_multinest_measures_a_region_that_the_likelihood_rules_out(tmp_path):
    prior = pj.compile("a = U(0, 1)\nb = U(-1, 1)")
    found = pymultinest(prior, lambda p: log_normal(p["b"], 0, 0.1) if p["a"] < 0.1 else -np.inf, tmp_path)[0]
    assert found == pytest.approx(np.log(0.05), abs=0.4)


def test_your_own_log_likelihoods_come_back_from_a_run_under_a_factor():
    prior, loglike = compiled("factor"), PROBLEMS["factor"].loglike
    x = prior.sample(6, rng=0)
    own, factors = loglike(dict(zip(prior.names, x.T, strict=True))), 3 - (x[:, 2] - 2) ** 2
    stored = pj.samplers.cube_functions(prior, loglike, as_dict=True, vectorized=True)[1](x)
    np.testing.assert_allclose(stored - factors + prior.log_mass, own)
    stored = pj.samplers.dynesty(prior, loglike, as_dict=True, nlive=20).loglikelihood.loglikelihood(x[0, :2])
    assert stored - factors[0] + prior.log_mass - np.log(0.5) == pytest.approx(own[0], abs=0.005)
    stored = pj.samplers.emcee(prior, loglike, as_dict=True).compute_log_prob(x[:, :2])[0]
    np.testing.assert_allclose(stored - factors - stats.norm.logpdf(x[:, :2]).sum(axis=1), own)


def test_bilby_does_not_drop_a_factor():
    import bilby

    priors = pj.samplers.bilby(compiled("factor"))
    draws, point = priors.sample(2000), {"a": 1.5, "b": 0.5}
    assert np.mean(draws["a"] + draws["b"]) == pytest.approx(1.6, abs=0.06)
    expected = stats.norm.logpdf(2, 1.6, 0.4**0.5) + stats.halfnorm.logpdf(1, scale=2**0.5) + np.log(2)
    assert priors.ln_prob(point) == pytest.approx(expected, abs=0.005)
    with pytest.raises(ValueError, match=r"bilby\(prior, likelihood\)"):
        priors.rescale(["a", "b"], [0.5, 0.4])
    with pytest.raises(ValueError, match="tied to other columns"):
        bilby.prior.PriorDict(dict(pj.samplers.bilby(pj.compile("x = N(0, 1)\nfactor -x^2"))))


def test_a_constraint_too_tight_for_the_cube_is_refused_there_and_sampled_by_emcee():
    prior = pj.compile("x = N(0, 1)\nrequire x > 6")
    for adapter in pj.samplers.ultranest, pj.samplers.dynesty, pj.samplers.cube_functions:
        with pytest.raises(pj.PriorError, match="pj.samplers.smc"):
            adapter(prior, np.sum)
    sampler = pj.samplers.emcee(prior, lambda x: x[:, 0], vectorized=True, rng=1)
    sampler.run_mcmc(None, 500)
    assert sampler.get_chain().mean() == pytest.approx(stats.truncnorm.mean(5, np.inf, 1), abs=0.04)
    assert "mass" not in vars(prior.compiled.constraints)
