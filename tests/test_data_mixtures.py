"""The mixture fitted to samples, judged by the distributions that they were drawn from."""

import sys

import numpy as np
import pytest

from priorjit.data.mixtures import fit_normal_mixture

pytest.importorskip("sklearn")


def two_modes(n, dimensions=3, apart=12.0):
    rng = np.random.default_rng(0)
    samples = rng.normal(size=(n, dimensions))
    samples[:, 1] += 0.8 * samples[:, 0]
    samples[: n // 4, 0] += apart
    return samples


@pytest.mark.parametrize("n", [4, 30, 1000])
def test_keeps_mean_and_covariance(n):
    rng = np.random.default_rng(n)
    samples, weights = rng.standard_t(2, (n, 3)), rng.lognormal(size=n)
    fractions, means, covariances = fit_normal_mixture(samples, weights)
    mean = fractions @ means
    within = np.tensordot(fractions, covariances, 1)
    assert fractions.sum() == pytest.approx(1) and (np.linalg.eigvalsh(covariances) > 0).all()
    assert mean == pytest.approx(np.average(samples, axis=0, weights=weights))
    between = ((means - mean).T * fractions) @ (means - mean)
    assert within + between == pytest.approx(np.cov(samples.T, aweights=weights, bias=True))


@pytest.mark.parametrize(("dimensions", "apart"), [(2, 12), (10, 12), (3, 1e4)])
def test_finds_separate_modes(dimensions, apart):
    fractions, means, covariances = fit_normal_mixture(two_modes(4000, dimensions, apart))
    assert fractions == pytest.approx([0.75, 0.25], abs=0.01)
    assert means[:, 0] == pytest.approx([0, apart], abs=0.15)
    assert covariances[:, 0, :2] == pytest.approx(np.array([[1, 0.8]] * 2), abs=0.15)


def test_weights_decide_the_modes_masses():
    fractions, means, _ = fit_normal_mixture(two_modes(2000), np.repeat([12, 1], [500, 1500]))
    assert fractions == pytest.approx([0.8, 0.2], abs=0.01) and means[0, 0] == pytest.approx(12, abs=0.2)


def test_repeated_rows_are_not_modes():
    rng = np.random.default_rng(0)
    chain = np.repeat(rng.normal(size=(300, 2)), rng.geometric(0.05, 300), axis=0)
    assert len(fit_normal_mixture(chain)[0]) == 1


def test_is_repeatable_and_free_of_units():
    samples, scale, offset = two_modes(600), np.array([1e-20, 1e9, 0.1]), np.array([0, 0, 1126259462.3])
    plain, moved = fit_normal_mixture(samples), fit_normal_mixture(offset + scale * samples)
    assert all(map(np.array_equal, plain, fit_normal_mixture(samples)))
    assert (moved[1] - offset) / scale == pytest.approx(plain[1], abs=1e-4)
    assert moved[2] / np.outer(scale, scale) == pytest.approx(plain[2], abs=1e-4)


def test_bad_input():
    a, b, _ = two_modes(50).T
    with pytest.raises(ValueError, match="column 1 of `samples` are equal"):
        fit_normal_mixture(np.c_[a, 0 * a + 0.1])
    with pytest.raises(ValueError, match="column 2 of `samples` is collinear"):
        fit_normal_mixture(np.c_[a, b, 3 * a - b + 7])
    with pytest.raises(ValueError, match="more rows than columns"):
        fit_normal_mixture([a, b])


def test_names_the_missing_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.mixture", None)
    with pytest.raises(ValueError, match="pip install scikit-learn"):
        fit_normal_mixture(two_modes(50))
