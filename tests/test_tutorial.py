"""The examples run."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib import image, pyplot
from scipy import stats

import priorjit as pj

EXAMPLES = Path(__file__).parent.parent / "examples"


def run(name, argument, monkeypatch):
    monkeypatch.setattr(sys, "argv", [name, str(argument)])
    names = runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    pyplot.close("all")
    return names


def test_tutorial(tmp_path, monkeypatch):
    names = run("tutorial.py", tmp_path, monkeypatch)
    assert len([path for path in tmp_path.iterdir() if image.imread(path).std() > 0.05]) == 7
    truth = stats.multivariate_normal([2, 3], [[1, 0.6], [0.6, 0.4]]).pdf(names["grid"])
    np.testing.assert_allclose(names["density"], truth, rtol=1e-9)
    assert stats.ks_2samp(names["empirical"].sample(4000, 0)[:, 0], names["posterior"]).pvalue > 0.01


def test_corner_plot(tmp_path, monkeypatch):
    run("corner_plot.py", tmp_path / "prior.png", monkeypatch)
    assert image.imread(tmp_path / "prior.png").std() > 0.05


@pytest.mark.parametrize(("name", "ndim"), [("binary_black_hole", 15), ("planets", 25), ("galaxy", 15)])
def test_declarations_load(name, ndim):
    assert pj.load(EXAMPLES / f"{name}.pj").ndim == ndim
