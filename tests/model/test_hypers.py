"""Hyper-parameters, against SciPy at the same numbers."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import priorjit as pj
from priorjit.runtime import cache

TEXT = """
    z0    = Hyper(1.2)
    sigma = Hyper(0.1, low=0)
    w     = Hyper([0.8, 0.2], low=0, total=1)
    wide  = 3 * sigma
    z     = TruncatedNormal(z0, sigma, 0, 6)
    b     = Mixture([N(0, sigma), N(1, wide)], weights=w)
    e[i]  = z0 + wide * N(0, 1) for i in range(3)
"""
rng = np.random.default_rng(0)


@pytest.fixture(scope="module")
def prior():
    return pj.compile(TEXT)


def truncated(z0, sigma):
    return stats.truncnorm(-z0 / sigma, (6 - z0) / sigma, z0, sigma)


def logpdf(x, z0=1.2, sigma=0.1, w0=0.8, w1=0.2):
    z, b, *e = np.transpose(x)
    mixed = (w0 * stats.norm.pdf(b, 0, sigma) + w1 * stats.norm.pdf(b, 1, 3 * sigma)) / (w0 + w1)
    return truncated(z0, sigma).logpdf(z) + np.log(mixed) + stats.norm.logpdf(e, z0, 3 * sigma).sum(axis=0)


def test_they_are_no_columns(prior):
    assert prior.names == prior.free == ("z", "b", "e[0]", "e[1]", "e[2]")
    assert list(prior.hyper) == ["z0", "sigma", "w"] and prior.hyper["w"].tolist() == [0.8, 0.2]
    assert prior.at(sigma=2).constants == {"wide": 6}
    assert "sigma = Hyper(0.1)" in prior.explain()


def test_at_compiles_nothing_and_leaves_the_prior_alone(prior):
    u = rng.random((11, 5))
    before = prior.transform(u), prior.transform(u[0]), prior.logpdf(u), prior.logpdf(u[0])
    modules = len(cache._modules)
    other = prior.at(z0=2, sigma=0.5, w=[0.4, 0.6])
    x = other.transform(u)
    assert np.allclose(x[:, 0], truncated(2, 0.5).ppf(u[:, 0]), rtol=1e-12)
    assert np.allclose(x[:, 2:], 2 + 1.5 * special.ndtri(u[:, 2:]), rtol=1e-12)
    assert np.allclose(other.logpdf(x), logpdf(x, 2, 0.5, 0.4, 0.6), rtol=1e-12)
    assert other.logpdf(other.transform(u[0])) == pytest.approx(logpdf(x[0], 2, 0.5, 0.4, 0.6), rel=1e-12)
    assert len(cache._modules) == modules
    assert (prior.transform(u) == before[0]).all() and prior.hyper["z0"] == 1.2


def test_a_value_for_each_row(prior):
    u, sigma, share = rng.random((13, 5)), rng.uniform(0.1, 1, 13), rng.random(13)
    hyper = {"sigma": sigma, "z0": 2.0, "w": np.c_[share, 1 - share]}
    x = prior.transform(u, hyper=hyper)
    assert np.allclose(x[:, 0], truncated(2, sigma).ppf(u[:, 0]), rtol=1e-12)
    assert np.allclose(prior.logpdf(x, hyper=hyper), logpdf(x, 2, sigma, share, 1 - share), rtol=1e-12)
    assert np.allclose(prior.inverse(x, hyper=hyper), u, rtol=1e-9)
    assert np.allclose(prior.logpdf(x, hyper=pd.DataFrame({"sigma": sigma})), logpdf(x, sigma=sigma))


@pytest.mark.parametrize("by_row", [False, True])
def test_the_gradient_by_them(prior, by_row):
    x = prior.sample(11, rng=1)
    sigma = np.linspace(0.1, 0.3, 11) if by_row else 0.15
    at = [1.2, sigma, 0.8, 0.2]
    moved = [[[v + sign * 1e-6 * (j == k) for j, v in enumerate(at)] for sign in (1, -1)] for k in range(4)]
    wanted = np.transpose([(logpdf(x, *up) - logpdf(x, *down)) / 2e-6 for up, down in moved])
    assert np.allclose(prior.grad_hyper(x, {"sigma": sigma}), wanted, rtol=1e-6, atol=1e-6)


def test_in_a_recurrence_and_a_covariance():
    distances = abs(np.arange(9.0)[:, None] - np.arange(9))
    prior = pj.compile(
        """
        length = Hyper(2, low=0)
        step = Hyper(0.5, low=0)
        f = MultivariateNormal(zeros(9), exp(-distances / length))
        walk[0] = N(0, step)
        walk[i] = N(walk[i - 1], step) for i in range(1, 4)
        """,
        {"distances": distances},
    )

    def density(x, length, step):
        steps = stats.norm.logpdf(np.diff(x[:, 9:], prepend=0), 0, step).sum(axis=1)
        return stats.multivariate_normal(np.zeros(9), np.exp(-distances / length)).logpdf(x[:, :9]) + steps

    x = rng.normal(size=(3, 13))
    assert np.allclose(prior.at(length=3).logpdf(x), density(x, 3, 0.5), rtol=1e-12)
    wanted = [(density(x, 2 + a, 0.5 + b) - density(x, 2 - a, 0.5 - b)) / 2e-6 for a, b in 1e-6 * np.eye(2)]
    assert np.allclose(prior.grad_hyper(x), np.transpose(wanted), rtol=1e-6)


def test_tables_by_name(prior):
    x = prior.sample(4, rng=0)
    columns = dict(zip(prior.names, x.T, strict=True))
    records = pd.DataFrame(columns).to_records()
    for table in (
        columns,
        dict(reversed(columns.items())),
        records,
        {"e": x[:, 2:], "b": x[:, 1], "z": x[:, 0]},
    ):
        assert np.allclose(prior.logpdf(table), logpdf(x))
    assert prior.logpdf({"e": x[0, 2:], "b": x[0, 1], "z": x[0, 0]}) == pytest.approx(logpdf(x[0]))
    with pytest.raises(ValueError, match="but not `b`"):
        prior.logpdf({"e": x[:, 2:], "z": x[:, 0]})
    with pytest.raises(ValueError, match="`z` has 4 rows, but `b` has 3"):
        prior.logpdf(columns | {"b": x[:3, 1]})


@pytest.mark.parametrize(
    "hyper, message",
    [
        ({"sigma": -1.0}, "`sigma` must be a finite number from 0 to inf, but it is -1"),
        ({"sigma": [1, np.nan]}, "`sigma` in row 1 must be"),
        ({"z0": np.inf}, "`z0` must be a finite number"),
        ({"sigmas": 1}, "no hyper-parameter `sigmas`; did you mean `sigma`"),
        ({"z0": [1, 2, 3]}, "`z0` has 3 rows, but `u` has 2"),
        ({"z0": [1, 2], "sigma": [1]}, "`z0` has 2 rows, but `sigma` has 1"),
        ({"w": [0.5, 0.6]}, "`w` must sum to 1"),
        ({"w": [1]}, "`w` must be a list of 2 numbers"),
        ({"z0": "1"}, "`z0` must hold real numbers"),
    ],
)
def test_bad_values_are_named(prior, hyper, message):
    with pytest.raises(ValueError, match=message):
        prior.transform(np.full((2, 5), 0.5), hyper=hyper)


@pytest.mark.parametrize(
    "text, message",
    [
        ("x = N(Hyper(0), 1)", "needs a name"),
        ("h = Hyper(-1, low=0)\nx = N(h, 1)", "from 0 to inf"),
        ("a = N(0, 1)\nh = Hyper(a)", "must be a constant"),
        ("h = Hyper(1, total=1)\nx = N(h, 1)", "for a list"),
    ],
)
def test_mistakes_in_declaring_them(text, message):
    with pytest.raises(pj.PriorError, match=message):
        pj.compile(text)


def test_which_names_are_free_follows_from_the_ranges():
    text = "p = Hyper(1{})\nx = (p + U(0, 1))^2"
    assert pj.compile(text.format(", low=0")).free == ("x",)
    assert pj.compile(text.format("")).free == ("x.1",)


def test_the_mass_follows_the_binding():
    prior = pj.compile("cut = Hyper(0)\nother = Hyper(0)\nx = N(0, 1)\ny = N(other, 1)\nrequire x > cut")
    assert prior.log_mass == pytest.approx(np.log(0.5), abs=2e-3)
    assert prior.at(cut=1).log_mass == pytest.approx(stats.norm.logsf(1), abs=2e-3)
    wanted = stats.truncnorm(1, np.inf).logpdf(2) + stats.norm.logpdf(0, [0, 1])
    assert prior.logpdf([[2, 0]] * 2, hyper={"cut": 1, "other": [0, 1]}) == pytest.approx(wanted, abs=2e-3)
    assert prior.allowed([[0.5, 0]] * 2, hyper={"cut": [0, 1]}).tolist() == [True, False]
    with pytest.raises(pj.PriorError, match="depends on `cut`, so a value for each row"):
        prior.logpdf([[2, 0]] * 2, hyper={"cut": [0, 1]})
    with pytest.raises(pj.PriorError, match="depends on `cut`"):
        prior.grad_hyper([2, 0])


def test_a_pickle_keeps_the_values(prior):
    restore, (version, _, payload) = prior.at(z0=3).__reduce__()
    assert restore(version, "not remembered", payload).hyper["z0"] == 3
    assert pickle.loads(pickle.dumps(prior)).hyper["z0"] == 1.2
