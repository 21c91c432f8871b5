"""The density from samples, judged by the samples' own statistics and by SciPy."""

import numpy as np
import pytest
from scipy import stats
from scipy.interpolate import PPoly

from priorjit.data.smoothing import checked_samples, sample_density

SHAPES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "uniform": lambda rng, n: rng.random(n),
    "exponential": lambda rng, n: rng.exponential(size=n),
    "cauchy": lambda rng, n: rng.standard_cauchy(n),
    "lognormal": lambda rng, n: rng.lognormal(0, 3, n),
    "decades": lambda rng, n: 10 ** rng.uniform(-20, 10, n),
    "tutorial": lambda rng, n: np.r_[rng.uniform(0, 3, n // 2), rng.normal(3, 0.2, n - n // 2)],
    "far modes": lambda rng, n: rng.normal(size=n) + 1e4 * (np.arange(n) % 2),
    "outlier": lambda rng, n: np.r_[rng.normal(size=n - 1), 1e6],
}


def cdf_of(x, density):
    wide = np.diff(x) > 0
    slopes = np.diff(density)[wide] / np.diff(x)[wide]
    integral = PPoly([slopes, density[:-1][wide]], np.r_[x[:-1][wide], x[-1]]).antiderivative()
    return lambda at: integral(np.clip(at, x[0], x[-1])) / integral(x[-1])


def mean_and_sd(x, density):
    nodes, weights = np.polynomial.legendre.leggauss(2)
    along = (nodes[:, None] + 1) / 2
    points = x[:-1] + along * np.diff(x)
    mass = weights[:, None] * np.diff(x) * (density[:-1] + along * np.diff(density))
    mean = np.average(points, weights=mass)
    return mean, np.sqrt(np.average((points - mean) ** 2, weights=mass))


def assert_faithful(samples, weights=None, **bounds):
    x, density = sample_density(samples, weights, **bounds)
    assert (np.diff(x) >= 0).all() and (density > 0).all() and len(x) < 500
    order = np.argsort(samples)
    shares = np.full(len(samples), 1 / len(samples)) if weights is None else weights[order] / weights.sum()
    excess = cdf_of(x, density)(samples[order]) - np.cumsum(shares)
    assert max(-excess.min(), (excess + shares).max()) <= np.sqrt(shares @ shares)
    mean = np.average(samples, weights=weights)
    sd = np.sqrt(np.average((samples - mean) ** 2, weights=weights))
    assert mean_and_sd(x, density) == pytest.approx(
        (mean, sd), abs=sd * (0.01 if shares @ shares < 0.03 else 0.05)
    )
    return x, density


@pytest.mark.parametrize("n", [2, 3, 10, 50, 400, 4000])
@pytest.mark.parametrize("shape", SHAPES)
def test_keeps_cdf_mean_and_width(shape, n):
    rng = np.random.default_rng(n)
    for _ in range(3):
        assert_faithful(SHAPES[shape](rng, n))


@pytest.mark.parametrize("shape", SHAPES)
def test_weights_and_repeats(shape):
    rng = np.random.default_rng(0)
    samples = SHAPES[shape](rng, 2000)
    assert_faithful(samples, rng.lognormal(0, 2, 2000))
    assert_faithful(np.repeat(samples, rng.geometric(0.3, 2000)))


def test_nested_sampling_weights_do_not_stretch_the_range():
    rng = np.random.default_rng(0)
    radius = 1e4 * np.exp(-np.cumsum(rng.exponential(1 / 400, 8000)))
    x, _ = assert_faithful(radius * rng.choice([-1, 1], 8000), radius * np.exp(-(radius**2) / 2))
    assert -8 < x[0] < -4 and 4 < x[-1] < 8


@pytest.mark.parametrize("seed", range(5))
def test_density_is_near_the_true_one(seed):
    x, density = sample_density(SHAPES["tutorial"](np.random.default_rng(seed), 4000))
    at = np.r_[np.linspace(0.01, 2.4, 500), np.linspace(2.75, 3.25, 500)]
    truth = (stats.uniform(0, 3).pdf(at) + stats.norm(3, 0.2).pdf(at)) / 2
    assert np.interp(at, x, density) / np.trapezoid(density, x) == pytest.approx(truth, rel=0.3)


@pytest.mark.parametrize(("offset", "scale"), [(0, 1e-200), (0, 3e200), (1126259462.3, 1e-2), (-5, 0.3)])
def test_units_and_offset_do_not_matter(offset, scale):
    samples = SHAPES["tutorial"](np.random.default_rng(0), 4000)
    x, density = sample_density(offset + scale * samples)
    moved = cdf_of((x - offset) / scale, density)(samples)
    assert moved == pytest.approx(cdf_of(*sample_density(samples))(samples), abs=1e-3)


def test_range():
    samples = np.random.default_rng(0).exponential(size=1000)
    assert sample_density(samples)[0][[0, -1]] == pytest.approx([samples.min(), samples.max()], rel=1e-15)
    assert assert_faithful(samples, low=0, high=1e9)[0][[0, -1]].tolist() == [0, 1e9]
    x, density = sample_density(samples, high=1)
    assert x[-1] == 1 and mean_and_sd(x, density)[0] == pytest.approx(samples[samples <= 1].mean(), rel=1e-3)


@pytest.mark.parametrize("bins", [1, 20, [-5, -1, 0, 0.5, 1]])
def test_bins_give_numpys_histogram(bins):
    rng = np.random.default_rng(0)
    samples, weights = rng.normal(size=500), rng.random(500)
    heights, edges = np.histogram(samples, bins, weights=weights, density=True)
    x, density = sample_density(samples, weights, bins)
    assert x == pytest.approx(np.repeat(edges, 2)[1:-1])
    assert density / np.trapezoid(density, x) == pytest.approx(np.repeat(heights, 2))


def test_weights_are_normalised_without_overflow():
    samples, weights = checked_samples([1, 2, 3], [1.5e308, 0, 0.5e308])
    assert samples.tolist() == [1, 3] and weights == pytest.approx([0.75, 0.25])


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        ([1, np.nan, 2], {}, "`samples`.*row 1 has NaN"),
        (np.ma.array([1, 2, 3], mask=[0, 0, 1]), {}, "row 2 has NaN"),
        ([1, 2], {"weights": [1, np.inf]}, "`weights`.*row 1 has inf"),
        ([1, 2], {"weights": [1, -1]}, "negative.*row 1"),
        ([1, 2], {"weights": [0, 0]}, "all zero"),
        ([1, 2], {"weights": [0, 1]}, "one sample"),
        ([1, 2], {"weights": [1, 1, 1]}, "each of 2 samples"),
        ([3, 3, 3], {}, "equal to 3"),
        ([1], {}, "at least 2"),
        (["a", "b"], {}, "real numbers"),
        ([1j, 2], {}, "real numbers"),
        ([[1, 2], [3, 4]], {}, "one column"),
        ([1, 2], {"low": 3, "high": 1}, "`low` must be below"),
        ([1, 2], {"low": 5}, "between `low`"),
        ([1, 2], {"bins": 2.5}, "whole number"),
        ([1, 2], {"bins": [2, 1]}, "each above"),
        ([1, 2], {"bins": [5, 6]}, "no sample lies"),
    ],
)
def test_bad_input(samples, options, message):
    with pytest.raises(ValueError, match=message):
        sample_density(samples, **options)
