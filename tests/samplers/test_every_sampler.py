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
    priors = pj.samplers.bilby(prior)
    options = {"nlive": LIVE, "sample": "acceptance-walk", "naccept": 5, "seed": 1, "dlogz": 0.5}
    quiet = {"print_progress": False, "check_point": False, "check_point_plot": False, "outdir": str(folder)}
    result = bilby.run_sampler(
        Likelihood(lambda p: loglike(priors.with_derived(p))),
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
    variance = (1.2 - prior.log_mass * (run is ultranest)) / LIVE
    assert log_evidence is None or abs(log_evidence - problem.log_evidence) < 4 * np.sqrt(variance)
    for function, mean, sd in problem.moments:
        assert abs(np.average(function(columns), weights=weights) - mean) < 4 * sd / np.sqrt(1.5 * LIVE)
