"""Each prior of the gallery, against its transform by hand and the density that this implies."""

import runpy

import gallery_by_hand
import numpy as np
import pytest
from conftest import ROOT
from gallery_by_hand import GALLERY
from scipy import special, stats


@pytest.mark.parametrize("name", GALLERY["NAMES"])
def test_prior(name):
    prior, by_hand = GALLERY["prior"](name), getattr(gallery_by_hand, name)
    u = np.random.default_rng(0).uniform(0.02, 0.98, (9, prior.ndim))
    x, is_rough = by_hand(np, special, u), name == "redshift"  # whose table by hand is straight lines
    assert np.allclose(prior.transform(u), x, rtol=1e-6 if is_rough else 1e-9, atol=1e-9)
    free, steps = [prior.names.index(column) for column in prior.free], 1e-6 * np.eye(prior.ndim)
    jacobian = (by_hand(np, special, u[0] + steps) - by_hand(np, special, u[0] - steps))[:, free] / 2e-6
    assert prior.logpdf(x)[0] == pytest.approx(
        -np.linalg.slogdet(jacobian)[1], abs=1e-3 if is_rough else 1e-5
    )


def test_the_catalogue():
    names = runpy.run_path(str(ROOT / "examples" / "catalogue.py"))
    measured, error = names["catalogue"].values()
    parallax = stats.truncnorm((0.01 - measured) / error, np.inf, measured, error)
    assert np.allclose(names["median"], 1000 / parallax.median(), rtol=1e-10)
    assert names["covered"] == pytest.approx(0.9, abs=0.01)
