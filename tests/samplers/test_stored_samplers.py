"""What checkpoints and saved results hold of priorjit still opens, and gives the right numbers.

`stored/samplers.pickle` maps a name to a pickle. Never rewrite it. It leaves out the samplers' own state,
which does not outlive their releases. The likelihood is exp(a + b), and the prior is

    a = N(0, 1); b = N(0, 1); factor a + b; require a < b

So a + b has the prior N(2, 2) and the posterior N(4, 2), the mass is e / 2, and the log evidence is 3.
"""

import pickle
from pathlib import Path

import dynesty
import emcee
import numpy as np
import pytest
import ultranest
from scipy import stats

STORED = pickle.loads((Path(__file__).parents[1] / "stored/samplers.pickle").read_bytes())
ALLOWED, FORBIDDEN = np.array([0.25, 0.5]), np.array([0.5, 0.25])


def test_the_functions_that_nautilus_and_pools_hold():
    transform, likelihood = pickle.loads(STORED["cube"])
    assert transform(stats.norm.cdf(ALLOWED)) == pytest.approx(ALLOWED)
    assert likelihood(ALLOWED) == pytest.approx(1.5 - np.log(np.e / 2), abs=0.02)
    assert likelihood(FORBIDDEN) == -np.inf


def test_dynestys_checkpoint():
    transform, likelihood, rng, kind = pickle.loads(STORED["dynesty"])
    points = transform(rng.random((50, 2)))
    assert (points[:, 0] < points[:, 1]).all()
    assert transform(stats.norm.cdf(ALLOWED)) == pytest.approx(ALLOWED)
    assert likelihood(ALLOWED) == pytest.approx(1.5 - 1, abs=0.02)
    assert issubclass(kind, dynesty.DynamicNestedSampler)


def test_emcees_sampler():
    log_posterior, circular, phased, kind = pickle.loads(STORED["emcee"])
    assert log_posterior(ALLOWED) == pytest.approx(stats.norm.logpdf(ALLOWED).sum() + 1.5)
    assert issubclass(kind, emcee.EnsembleSampler)
    # A walker and its partner are 0.2 apart across the seam, so a stretch stays within 0.4 of the seam.
    for move, axis, seam in (circular, 0, 0.0), (phased, 1, np.pi):
        walkers, partners = np.zeros((2, 20, 2))
        walkers[:, axis], partners[:, axis] = (0.1, 2 * np.pi - 0.1) - np.array(seam)
        proposal = move.get_proposal(walkers, [partners], np.random.RandomState(0))[0]
        assert (np.cos(proposal[:, axis] - seam) > np.cos(0.4)).all()


def test_ultranests_sampler():
    assert issubclass(pickle.loads(STORED["ultranest"]), ultranest.ReactiveNestedSampler)


def test_the_priors_of_a_bilby_result():
    priors = pickle.loads(STORED["bilby"])
    expected = stats.norm.logpdf(ALLOWED).sum() + np.log(2)
    assert priors.ln_prob({"a": 0.25, "b": 0.5}) == pytest.approx(expected, abs=0.02)
    assert priors.ln_prob({"a": 0.5, "b": 0.25}) == -np.inf


def test_the_result_of_smc():
    result = pickle.loads(STORED["smc"])
    assert result.converged and abs(result.logz - 3) < 4 * result.logz_error < 0.5
    total = result.frame().eval("a + b")
    assert (total.mean(), total.var()) == pytest.approx((4, 2), abs=0.3)
    assert result.loglike == pytest.approx(total.to_numpy())
