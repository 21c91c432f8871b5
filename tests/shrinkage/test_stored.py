"""Fits that an earlier release pickled open whole, and newer members work on them or say why not.

`stored/fits-format-N.pickle` maps a name to a fit and to what its members gave then. Never rewrite it.
"""

import pickle
from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot
from scipy import stats
from sklearn.base import clone

from priorjit.shrinkage import fit_regression
from priorjit.shrinkage.storage import FORMAT

FOLDER = Path(__file__).parents[1] / "stored"
X = np.random.default_rng(0).normal(size=(40, 6))


def stored(version):
    return pickle.loads((FOLDER / f"fits-format-{version}.pickle").read_bytes())


@pytest.mark.parametrize("version", [*range(1, FORMAT + 1), "3-hypers"])
def test_members_give_what_they_gave(version):
    for fit, members in stored(version).values():
        for each in (fit, pickle.loads(pickle.dumps(fit))):
            for name, (arguments, expected) in members.items():
                value = getattr(each, name)
                np.testing.assert_allclose(value(*arguments) if arguments else value, expected, 1e-8, 1e-10)


def test_newer_members_on_the_first_format():
    fits = {name: fit for name, (fit, _) in stored(1).items()}
    means, regression, trend, model = map(fits.get, ("normal means", "regression", "trend", "estimator"))
    assert list(means.table().lfsr) == list(means.lfsr)
    assert np.mean(means.sample(2000, seed=0) <= 0, axis=0) == pytest.approx(means.cdf(0), abs=0.05)
    assert list(regression.table().pip) == list(1 - regression.posterior.lfdr)
    with pytest.raises(ValueError, match="fit again"):
        _ = regression.credible_sets
    assert fit_regression(X, 3 * X[:, 0] + X[::-1, 1], start=regression).pip[0] > 0.99
    assert np.mean(trend.interval(), axis=0) == pytest.approx(trend.table().fitted.to_numpy())
    assert clone(model).get_params()["unshrunk"] is None and model.pip_[0] > 0.99
    for fit in (means, regression, trend):
        pyplot.close(fit.plot())


def test_a_fit_of_a_users_own_prior():
    x, fit = pickle.loads((FOLDER / "fit-own-prior.pickle").read_bytes())
    null, wide = fit.prior.parameters["null"], fit.prior.parameters["wide"]
    spike, slab = null * stats.norm.pdf(x), (1 - null) * stats.norm.pdf(x, 0, np.sqrt(1 + wide))
    assert fit.loglik == pytest.approx(np.log(spike + slab).sum())
    assert fit.lfdr == pytest.approx(spike / (spike + slab))
    assert fit.mean == pytest.approx(slab / (spike + slab) * x * wide / (1 + wide))
