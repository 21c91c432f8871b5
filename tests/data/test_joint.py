"""Joint samples as a prior, judged by the distributions that they were drawn from."""

import math
import pickle
import runpy

import numpy as np
import pytest
from conftest import ROOT
from known_densities import CASES, banana, beside, normal, ring
from scipy import stats

import priorjit as pj


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def joint(samples, options="", **data):
    return pj.compile(f"x = Empirical(samples{options})", {"samples": samples, **data})


def shortfall(prior, known, samples, rng):
    """Held-out samples within the range of the fitted ones, and their loss in nats a dimension."""
    held = known.draw(rng, 2000)
    held = held[((held >= samples.min(axis=0)) & (held <= samples.max(axis=0))).all(axis=1)]
    return held, np.mean(known.logpdf(held) - prior.logpdf(held)) / samples.shape[1]


# benchmarks/joint.py has them all.
@pytest.mark.parametrize(
    "name",
    [
        *["long tails, 2", "peak at a bound, 2", "thin ring, 2", "long thin ridge, 2"],
        *["t, 5", "funnel, 5", "modes, 5", "banana, 15"],
    ],
)
def test_known_densities(name, rng):
    known = CASES[name]
    samples = known.draw(rng, 5000)
    low = np.array(known.low or [-np.inf] * samples.shape[1])
    prior = joint(samples, ", low=low", low=low)
    held, loss = shortfall(prior, known, samples, rng)
    assert loss < 0.05
    assert prior.logpdf(held[:500]).mean() > stats.gaussian_kde(samples.T).logpdf(held[:500].T).mean()
    x = prior.sample(20_000, rng)
    assert (x >= np.where(np.isfinite(low), low, samples.min(axis=0))).all()
    assert (x <= samples.max(axis=0)).all()
    assert np.isfinite(prior.logpdf(x)).all() and np.isfinite(prior.logpdf(samples)).all()
    assert max(stats.ks_2samp(a, b).statistic for a, b in zip(x.T, samples.T, strict=True)) < 0.03


def test_positive_samples_stay_positive(rng):
    x = joint(CASES["long tails, 2"].draw(rng, 5000)).sample(40_000, 0)
    assert x.min() > 0
    assert (x[:, 0] < 0.1).mean() == pytest.approx(stats.norm.cdf(np.log(0.1) / 2), abs=0.02)


def test_a_peak_at_a_bound(rng):
    prior = joint(np.c_[abs(rng.normal(0, 0.05, 5000)), rng.normal(5, 1, 5000)], ", low=[0, -inf]")
    assert (prior.sample(40_000, 0)[:, 0] < 0.005).mean() == pytest.approx(stats.halfnorm.cdf(0.1), rel=0.15)
    peak = stats.halfnorm.logpdf(0, 0, 0.05) + stats.norm.logpdf(0)
    assert prior.logpdf([[0, 5], [1e-4, 5], [-1e-9, 5]]) == pytest.approx([peak, peak, -np.inf], abs=0.2)


def test_a_thin_ring(rng):
    assert np.hypot(*joint(ring(0.01).draw(rng, 5000)).sample(40_000, 0).T).std() < 0.014


def test_marginals_are_those_of_one_column(rng):
    samples = CASES["peak at a bound, 2"].draw(rng, 3000)
    x = joint(samples, ", low=[0, -inf], high=[1, inf]").sample(2**17, stats.qmc.Sobol(2, rng=0))
    for k, options in enumerate([", low=0, high=1", ""]):
        assert stats.kstest(joint(samples[:, k], options).inverse(x[:, [k]]).ravel(), "uniform")[0] < 0.002


def test_separate_modes_do_not_mix(rng):
    known = CASES["modes, 15"]
    samples = known.draw(rng, 5000)
    strays = known.logpdf(joint(samples).sample(20_000, rng)) < known.logpdf(samples).min() - 10
    assert strays.mean() < 0.002


@pytest.mark.parametrize("start", [0, 1860, 1940, 2020])
def test_a_small_mode_that_a_chain_met_once(start, rng):
    known = normal(2, 0.6)
    samples = np.insert(known.draw(rng, 5000), start, rng.normal([30, -30], 0.1, (40, 2)), axis=0)
    prior = joint(samples)
    x = prior.sample(100_000, rng)
    assert ((x[:, 0] > 20) & (x[:, 1] < -20)).mean() == pytest.approx(40 / 5040, rel=0.15)
    assert shortfall(prior, known, samples, rng)[1] < 0.05


def test_unrelated_curves(rng):
    known = beside((banana(2), 2), (ring(0.05), 2), (CASES["funnel, 2"], 2))
    order = [0, 2, 4, 5, 1, 3]
    samples = known.draw(rng, 3000)
    prior = joint(samples[:, order])
    held = known.draw(rng, 2000)
    losses = known.logpdf(held) - prior.logpdf(held[:, order])
    assert np.isfinite(losses).mean() > 0.99 and losses[np.isfinite(losses)].mean() / 6 < 0.05


def test_weights(rng):
    """As nested sampling gives them: in order of likelihood, and most of no weight."""
    known = banana(2)
    samples = np.r_[rng.uniform(-50, 50, (3000, 2)), rng.uniform([-4, -1], [4, 12], (150_000, 2))]
    samples = samples[np.argsort(known.logpdf(samples))]
    prior = joint(samples, ", log_weights=logs", logs=known.logpdf(samples) - 5000)
    held = known.draw(rng, 2000)
    losses = known.logpdf(held) - prior.logpdf(held)
    assert np.isfinite(losses).mean() > 0.995 and losses[np.isfinite(losses)].mean() / 2 < 0.05


def test_a_sticky_chain_makes_no_modes(rng):
    known = normal(2, 0.6)
    chain = np.repeat(known.draw(rng, 600), rng.geometric(0.05, 600), axis=0)
    assert shortfall(joint(chain), known, chain, rng)[1] < 0.05


def test_tails_over_many_decades(rng):
    logs = 12 * normal(2, 0.9).draw(rng, 3000)
    x = joint(np.exp(logs)).sample(20_000, rng)
    assert stats.spearmanr(*x.T)[0] == pytest.approx(stats.spearmanr(*logs.T)[0], abs=0.02)


def test_units_and_offsets(rng):
    samples, u = banana(2).draw(rng, 1500), rng.random((500, 2))
    plain = joint(samples)
    for scale, offset in [([1e-30, 1e50], [0, 0]), ([0.01, 1], [1126259462.3, 0])]:
        moved = joint(offset + scale * samples)
        x = moved.transform(u)
        assert np.median(abs((x - offset) / scale - plain.transform(u))) < 0.02
        assert (
            np.median(abs(moved.logpdf(x) + np.log(scale).sum() - plain.logpdf((x - offset) / scale))) < 0.1
        )


@pytest.mark.parametrize("n", [3, 10, 70])
def test_few_samples_and_ties(n, rng):
    samples = np.c_[rng.normal(size=n), np.arange(n) % 2]
    prior = joint(samples)
    x = prior.sample(20_000, rng)
    assert np.isfinite(prior.logpdf(x)).all()
    assert x.mean(axis=0) == pytest.approx(samples.mean(axis=0), abs=0.05)


@pytest.mark.parametrize(("n", "rho", "seed"), [(40, 0.8, 4), (40, 0.99, 0), (60, 0.8, 0), (100, 0.8, 4)])
def test_few_samples_keep_their_correlation(n, rho, seed):
    samples = np.random.default_rng(seed).multivariate_normal([0, 0], [[1, rho], [rho, 1]], n)
    x = joint(samples).sample(5000, 0)
    assert np.std(x @ [1, -1]) == pytest.approx(np.std(samples @ [1, -1]), rel=0.15)


@pytest.mark.parametrize(("n", "seed"), [(20, 0), (40, 1), (60, 2), (100, 3)])
def test_few_samples_keep_their_best_measured_direction(n, seed):
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.normal(size=(5, 5)))[0]
    samples = rng.normal(0, np.geomspace(0.005, 1, 5), (n, 5)) @ axes
    assert stats.iqr(joint(samples).sample(5000, 0) @ axes[0], scale="normal") < 1.5 * 0.005


@pytest.mark.parametrize("form", ["%.3f", "%.5f", "%.4g"])
def test_a_sum_of_one_is_seen_through_rounding(form, rng):
    fractions = np.char.mod(form, rng.dirichlet([2, 3, 4], 500)).astype(float)
    with pytest.raises(pj.PriorError, match="column 2 of `samples` is collinear"):
        joint(fractions)


def test_a_thin_ridge_is_no_rounding(rng):
    samples = np.cumsum(rng.normal(0, [1, 1e-4], (300, 2)), axis=1).round(5)
    assert np.std(joint(samples).sample(5000, 0) @ [1, -1]) == pytest.approx(1e-4, rel=0.15)


@pytest.fixture(scope="module")
def angles():
    rng = np.random.default_rng(1)
    phase = rng.vonmises(0.2, 3, 4000)  # across the place where 0 meets 2 pi, and not yet wrapped
    samples = np.c_[phase, rng.normal(np.sin(phase), 0.2)]
    text = 'phase, y = Empirical(s, low=[0, -inf], high=[2*pi, inf], periodic="phase")\nz = N(y, 1)'
    return samples, pj.compile(text, {"s": samples})


def test_a_periodic_column(angles, rng):
    prior = angles[1]
    phase = rng.vonmises(0.2, 3, 2000) % (2 * math.pi)
    y = rng.normal(np.sin(phase), 0.2)
    truth = stats.vonmises.logpdf(phase, 3, 0.2) + stats.norm.logpdf(y, np.sin(phase), 0.2)
    losses = truth + stats.norm.logpdf(0) - prior.logpdf(np.c_[phase, y, y])
    assert prior.periodic == ("phase",) and losses[np.isfinite(losses)].mean() / 2 < 0.03
    assert prior.logpdf([1e-9, 0, 0]) == pytest.approx(prior.logpdf([2 * math.pi - 1e-9, 0, 0]), abs=1e-6)
    ends = prior.transform([[1e-12, 0.5, 0.5], [1 - 1e-12, 0.5, 0.5]])[:, 0]
    assert ends[0] == pytest.approx(ends[1], abs=1e-4)
    x = prior.sample(20_000, rng)[:, 0]
    assert 0 <= x.min() < 0.01 and 2 * math.pi - 0.01 < x.max() <= 2 * math.pi


def test_one_periodic_column(angles):
    prior = joint(angles[0][:, 0], ", low=0, high=2*pi, periodic=1")
    x = np.linspace(0, 2 * math.pi, 200)
    density = np.exp(prior.logpdf(x[:, None]))
    assert prior.periodic == ("x",) and density[0] == pytest.approx(density[-1])
    assert density == pytest.approx(stats.vonmises.pdf(x, 3, 0.2), abs=0.07)


def test_every_method(angles, rng):
    prior, u, steps = angles[1], rng.random((40, 3)), 1e-7 * np.eye(3)
    x, jacobians = prior.transform(u), prior.jacobian(u)
    assert prior.inverse(x) == pytest.approx(u, abs=1e-10)
    assert prior.from_normal(stats.norm.ppf(u)) == pytest.approx(x, abs=1e-9)
    assert prior.logpdf(x) == pytest.approx(-np.linalg.slogdet(jacobians)[1], abs=1e-8)
    for k, step in enumerate(steps):
        change = (prior.transform(u + step) - prior.transform(u - step)) / 2e-7
        assert jacobians[:, :, k] == pytest.approx(change, rel=1e-3, abs=1e-5)
        change = (prior.logpdf(x + step) - prior.logpdf(x - step)) / 2e-7
        assert prior.grad_logpdf(x)[:, k] == pytest.approx(change, rel=1e-3, abs=1e-5)
    assert prior.transform(u[0]) == pytest.approx(x[0], abs=1e-12)
    assert prior.logpdf(x[0]) == pytest.approx(prior.logpdf(x)[0], abs=1e-12)
    corners = np.array(list(np.ndindex(2, 2, 2)), float)
    far = np.r_[prior.transform(corners), prior.from_normal(100 * corners - 50)]
    assert np.isfinite(far).all() and np.isfinite(prior.logpdf(far)).all()
    assert "quantile of Empirical" in prior.explain()
    restore, (version, _, payload) = pickle.loads(pickle.dumps(prior)).__reduce__()
    assert np.array_equal(restore(version, "a joint fit", payload).transform(u), x)


def test_the_summary_judges_the_fit(angles, rng):
    assert "Empirical of phase, y" in (text := str(angles[1].summary())) and "no misfit shows" in text
    turn = rng.uniform(0, 60, 1500)  # a spiral of ten turns needs more parts than these samples can pay for
    spiral = np.c_[turn * np.cos(turn), turn * np.sin(turn)] + rng.normal(0, 0.01, (1500, 2))
    assert "wider than the samples" in str(joint(spiral).summary())
    assert "too few samples" in str(joint(spiral[:20]).summary())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("x = Empirical(flat)", "column 1 of `samples` are equal"),
        ("x = Empirical(collinear)", "column 2 of `samples` is collinear"),
        ("x = Empirical([[1, 2, 3], [2, 1, 4]])", "more rows than columns"),
        ("x = Empirical(wide)", "limited to 200 columns"),
        ("x = Empirical(s, low=[0, 0, 0])", "size of 2"),
        ("x = Empirical(s, low=[0, 1], high=1)", "below `high`"),
        ("x = Empirical(s, low=9)", "fewer than 2 samples"),
        ("x = Empirical(s, low=[U(0, 1), 0])", "cannot depend"),
        ("x = Empirical(s, bins=5)", "one dimension"),
        ("a, b = Empirical(s, periodic='a')", "needs `low` and `high`"),
        ("a, b = Empirical(s, periodic='c', low=0, high=1)", "names none"),
        ("a, b = Empirical(s, periodic=[0], low=0, high=1)", "a 1 or a 0 for each"),
        ("a, b = Empirical(s, periodic=0, low=0, high=1)", "a 1 or a 0 for each"),
        ("x = Empirical([57, 61, 49], periodic=1, low=0, high=2*pi)", "if these are degrees"),
        ("a, b, c = Empirical(s)", "2 columns, but there are 3 names"),
        ("x = Empirical(s, burn=100)", "share of each chain"),
        ("x = Empirical(s, log_weights=[1, 2])", "each of 50 samples"),
        ("x = Truncated(Empirical(s), low=0)", "one dimension"),
    ],
)
def test_mistakes_are_named(call, message, rng):
    a, b = rng.normal(size=(2, 50))
    data = {"s": np.c_[a, b], "flat": np.c_[a, 0 * a], "collinear": np.c_[a, b, 3 * a - b + 7]}
    with pytest.raises(pj.PriorError, match=message):
        pj.compile(call, data | {"wide": rng.normal(size=(3, 500))})


def test_far_tails_across_a_thin_ridge(rng):
    """There, 50 standard deviations are still well inside the samples' range."""
    rho = 1 - 1e-6
    prior, z = joint(normal(2, rho).draw(rng, 2000)), np.c_[np.zeros(4), [-50, -20, 20, 50]]
    x = prior.from_normal(z)
    assert (x[:, 1] - x[:, 0]) / math.sqrt(1 - rho**2) == pytest.approx(z[:, 1], rel=0.05)


def test_two_fits_in_turn_match_one_of_both():
    pytest.importorskip("ultranest")
    first, second, both = runpy.run_path(str(ROOT / "examples" / "sequential_fits.py"))["three_fits"]()
    for in_turn, at_once in zip(second["samples"].T, both["samples"].T, strict=True):
        assert stats.ks_2samp(in_turn, at_once).statistic < 0.06
    error = math.hypot(*(run["logzerr"] for run in (first, second, both)))
    assert first["logz"] + second["logz"] == pytest.approx(both["logz"], abs=2 * error)
