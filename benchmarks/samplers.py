"""Whole runs on a cheap likelihood, and the cost of one call through each adapter."""

import logging
import pickle
import runpy
import time
from functools import partial
from pathlib import Path

import numpy as np
from harness import Result, compare, report
from scipy import special, stats

import priorjit as pj

EXAMPLES = Path(__file__).parent.parent / "examples"
DECLARATION = """
offset = Uniform(-5, 5)
scale  = LogUniform(0.01, 100)
slope  = Normal(2, 1)
share  = Beta(2, 5)
"""
CONSTRAINED = DECLARATION + "reach = offset + slope\nrequire reach > 0"
FROZEN = [stats.uniform(-5, 10), stats.loguniform(0.01, 100), stats.norm(2, 1), stats.beta(2, 5)]
PEAK, WIDTH = np.array([1, 3, 2.5, 0.3]), np.array([0.2, 0.3, 0.1, 0.03])
LOG_SPAN, LOG_CONSTANT = np.log(1e4), np.log(30 / 10 / np.log(1e4) / np.sqrt(2 * np.pi))


def loglike(x):
    return -0.5 * (((x[..., :4] - PEAK) / WIDTH) ** 2).sum(axis=-1)


def first(x):
    """A likelihood that costs next to nothing, to leave the cost of the prior and its adapter."""
    return x.T[0]


def tutorial_transform(u):
    """As UltraNest's tutorial does it: plain formulas where they are simple, and scipy.stats elsewhere."""
    x = u.copy()
    x[..., 0] = 10 * u[..., 0] - 5
    x[..., 1] = 10 ** (4 * u[..., 1] - 2)
    x[..., 2] = FROZEN[2].ppf(u[..., 2])
    x[..., 3] = FROZEN[3].ppf(u[..., 3])
    return x


def careful_transform(u):
    a, b, c, d = u.T
    return np.array(
        [10 * a - 5, 0.01 * np.exp(LOG_SPAN * b), 2 + special.ndtri(c), special.betaincinv(2, 5, d)]
    ).T


def careful_posterior(x):
    offset, scale, slope, share = x.T
    inside = (np.abs(offset) < 5) & (scale > 0.01) & (scale < 100) & (share > 0) & (share < 1)
    density = LOG_CONSTANT - 0.5 * (slope - 2) ** 2 + np.log(share / scale) + 4 * np.log1p(-share)
    return np.where(inside, density + first(x), -np.inf)


def careful_constrained(u):
    x = careful_transform(u)
    x = np.append(x, x[0] + x[2])
    return first(x) if x[4] > 0 else -np.inf


def seconds(function, seed=1):
    """The CPU time of a run. With the same seed and the same map, both sides take the same steps."""
    start = time.process_time()
    function(seed)
    return time.process_time() - start


def run_dynesty(make, dlogz=None):
    return lambda seed: make(rstate=np.random.default_rng(seed)).run_nested(print_progress=False, dlogz=dlogz)


def run_ultranest(make):
    def run(seed):
        np.random.seed(seed)  # noqa: NPY002
        make().run(show_status=False, viz_callback=False)

    return run


def whole_runs(prior):
    from dynesty import NestedSampler
    from ultranest import ReactiveNestedSampler

    logging.getLogger("ultranest").addHandler(logging.NullHandler())
    logging.getLogger("ultranest").setLevel(logging.WARNING)
    for sample in "unif", "rwalk":
        ours = run_dynesty(partial(pj.samplers.dynesty, prior, loglike, sample=sample))
        peer = run_dynesty(partial(NestedSampler, loglike, tutorial_transform, 4, sample=sample))
        yield Result(f"dynesty ({sample}), whole run, 4-d", seconds(ours), seconds(peer), "scipy.stats")
    for vectorized in False, True:
        ours = run_ultranest(partial(pj.samplers.ultranest, prior, loglike, vectorized=vectorized))
        peer = run_ultranest(
            partial(
                ReactiveNestedSampler, list(prior.names), loglike, tutorial_transform, vectorized=vectorized
            )
        )
        job = f"UltraNest ({'vectorised' if vectorized else 'one point'}), whole run, 4-d"
        yield Result(job, seconds(ours), seconds(peer), "scipy.stats")


def calls(prior):
    """The transform and the likelihood as each sampler calls them."""
    rng = np.random.default_rng(0)
    point, ten, hundred = np.array([0.6, 0.4, 0.7, 0.2]), rng.random((10, 4)), rng.random((100, 4))
    one_point = pj.samplers.cube_functions(prior, first)
    batches = pj.samplers.cube_functions(prior, first, vectorized=True)
    sampler = pj.samplers.ultranest(prior, first, vectorized=True)
    for job, (transform, likelihood), u in [
        ("dynesty adapter, one call", one_point, point),
        ("UltraNest adapter, 10 rows", (sampler.transform, sampler.loglike), ten),
        ("nautilus adapter, 100 rows", batches, hundred),
    ]:
        np.testing.assert_allclose(transform(u), tutorial_transform(u), rtol=1e-9)
        peers = {
            "scipy.stats": lambda u=u: first(tutorial_transform(u)),
            "NumPy by hand": lambda u=u: first(careful_transform(u)),
        }
        yield compare(job, lambda f=likelihood, t=transform, u=u: f(t(u)), peers)

    functions = pj.samplers.cube_functions(pj.compile(CONSTRAINED), first, derived=False)
    yield compare(
        "dynesty adapter, one call, constrained and derived",
        lambda: functions[1](functions[0](point)),
        {"NumPy by hand": lambda: careful_constrained(point)},
    )

    posterior, walkers = pj.samplers.emcee(prior, first, vectorized=True).log_prob_fn.f, prior.sample(16, 0)
    np.testing.assert_allclose(posterior(walkers), careful_posterior(walkers), rtol=1e-9)
    peers = {"NumPy by hand": lambda: careful_posterior(walkers)}
    yield compare("emcee adapter, 16 walkers", lambda: posterior(walkers), peers)

    stored, frozen = pickle.dumps(functions), pickle.dumps(FROZEN)
    peers = {"scipy.stats": lambda: pickle.loads(frozen)}
    yield compare("unpickle a prior and its adapter again", lambda: pickle.loads(stored), peers)


def bilby_calls(prior):
    import bilby

    p = bilby.prior
    entries = [p.Uniform(-5, 5), p.LogUniform(0.01, 100), p.Normal(2, 1), p.Beta(2, 5)]
    theirs, ours = p.PriorDict(dict(zip(prior.names, entries, strict=True))), pj.samplers.bilby(prior)
    keys, u = list(prior.names), np.array([0.6, 0.4, 0.7, 0.2])

    def step(priors):
        sample = dict(zip(keys, priors.rescale(keys, u), strict=True))
        return priors.evaluate_constraints(sample) and priors.ln_prob(sample)

    np.testing.assert_allclose(step(ours), step(theirs))
    job = "bilby adapter: rescale, constraints and ln_prob, one point"
    yield compare(job, lambda: step(ours), {"bilby": lambda: step(theirs)})


def numba_nested():
    """With the same live points, steps, stopping rule, prior and jitted likelihood.

    dynesty's uniform sampler is left out: on this problem it stalls for minutes.
    """
    example = runpy.run_path(str(EXAMPLES / "numba_nested.py"))
    compiling, ours = seconds(example["run"], seed=0), seconds(example["run"])
    options = {"nlive": 500, "sample": "rwalk", "walks": 25}
    make = partial(pj.samplers.dynesty, example["prior"], example["loglike"], **options)
    peer = seconds(run_dynesty(make, dlogz=0.001))
    yield Result("nested sampler in Numba, whole run, 5-d", ours, peer, "dynesty")
    yield Result("nested sampler in Numba, first run, with compiling", compiling, peer, "dynesty", goal=1)


def run():
    prior = pj.compile(DECLARATION)
    yield from calls(prior)
    yield from bilby_calls(prior)
    yield from whole_runs(prior)
    yield from numba_nested()


if __name__ == "__main__":
    report(run())
