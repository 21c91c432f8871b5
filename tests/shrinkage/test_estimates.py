"""Normal means as users bring them: estimated errors, labels, gaps, shifted data and their own grids."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from matplotlib import pyplot
from scipy import stats

from priorjit.shrinkage import Ash, GridWarning, PointNormal, ShrinkagePrior, fit_normal_means, posterior

SLAB = PointNormal(0.6, 4.0)


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    s = pd.Series(rng.uniform(0.5, 2, 400), [f"gene {i}" for i in range(400)])
    return rng.normal(0, 4, 400) * (rng.random(400) < 0.3) + s * rng.normal(size=400), s


def test_errors_are_moderated_as_their_true_prior_would():
    rng = np.random.default_rng(0)
    df, x = rng.choice([3, 6], 50_000), rng.normal(0, 5, 50_000)
    s = 2 * np.sqrt(8 / rng.chisquare(8, 50_000) * rng.chisquare(df) / df)
    s[:5] = 0  # replicates that happen to agree
    t = np.abs(x) / np.sqrt((8 * 2**2 + df * s**2) / (8 + df))
    assert np.abs(x) / posterior(x, s, SLAB, df=df).s == pytest.approx(
        stats.norm.isf(stats.t.sf(t, 8 + df)), rel=0.02
    )


def test_one_pooled_error_keeps_its_own_freedom():
    x = np.array([0.0, 0.5, -3.0, 40.0, 1e100])
    z = np.abs(x) / posterior(x, 1, Ash([0, 1e99]), df=4).s
    assert z[:4] == pytest.approx(stats.norm.isf(stats.t.sf(np.abs(x[:4]), 4)))
    assert z[4] == pytest.approx(np.sqrt(2 * 4 * np.log(1e100)), rel=0.01)
    assert list(posterior(x[:4], [1, 2, 3, 4], SLAB, df=np.inf).s) == [1, 2, 3, 4]
    with pytest.raises(ValueError, match="`df` must be positive, but is 0 in row 1"):
        posterior([1, 2], 1, SLAB, df=[3, 0])
    with pytest.raises(ValueError, match="`s` is 0 in row 1"):
        posterior([1, 2], [1, 0], SLAB, df=3)


def test_labels_outrank_order(rows):
    x, s = rows
    df = pd.Series(np.arange(400) % 5 + 3, x.index)
    plain = fit_normal_means(x.to_numpy(), s.to_numpy(), df=df.to_numpy())
    fit = fit_normal_means(x, s[::-1], df=df.sort_values())
    assert list(fit.mean) == list(plain.mean)
    assert list(fit.cdf(x[::-1])) == list(plain.cdf(x.to_numpy()))
    assert list(SLAB.shrink(x[:9], s[::-1])) == list(SLAB.shrink(x[:9].to_numpy(), s[:9].to_numpy()))
    with pytest.raises(ValueError, match="`s` lacks the label 'gene 0'"):
        fit_normal_means(x, s[1:])
    with pytest.raises(ValueError, match="`s` repeats the label 'gene 0'"):
        fit_normal_means(x, pd.concat([s, s]))


def test_frames_are_matched_on_both_axes():
    x = pd.DataFrame([[1.0, 2], [3, 4], [5, 6]], list("abc"), list("uv"))
    assert posterior(x, x.iloc[::-1, ::-1], SLAB).table().sebetahat["c", "u"] == 5
    assert posterior(x, pd.Series({"v": 2, "u": 1}), SLAB).s.tolist() == [[1, 2]] * 3
    assert posterior(x, pd.Series({"c": 3, "a": 1, "b": 2}), SLAB).s.T.tolist() == [[1, 2, 3]] * 2


@pytest.mark.parametrize("df", [None, 5])
@pytest.mark.parametrize("kind", [float, "Float64", object])
def test_a_missing_row_is_carried(rows, kind, df):
    x, s = rows[0].astype(kind), rows[1].copy()
    x.iloc[0], s.iloc[1] = pd.NA if kind is object else np.nan, np.nan
    fit, plain = (
        pickle.loads(pickle.dumps(fit_normal_means(x, s, df=df))),
        fit_normal_means(x[2:], s[2:], df=df),
    )
    assert fit.table()[:2].isna().all(axis=None)
    pd.testing.assert_frame_equal(fit.table()[2:], plain.table())
    assert fit.loglik == pytest.approx(plain.loglik)
    for values in (*fit.interval(), fit.cdf(1), *fit.sample(1), SLAB.shrink(x, s), SLAB.log_marginal(x, s)):
        assert list(np.flatnonzero(np.isnan(values))) == [0, 1]


def test_the_table_the_cdf_and_draws_match_scipy():
    x, s = np.array([0.3, -2.5, 4.0, -2.5]), np.array([1, 1, 2, 1])
    slab = 0.4 * stats.norm.pdf(x, 0, np.hypot(s, 2))
    slab /= slab + 0.6 * stats.norm.pdf(x, 0, s)
    part, post = stats.norm(x * 4 / (4 + s**2), 2 * s / np.hypot(s, 2)), posterior(x, s, SLAB)
    table, draws = post.table(), post.sample(20_000, seed=0)
    assert " ".join(table) == (
        "betahat sebetahat NegativeProb PositiveProb lfsr svalue lfdr qvalue PosteriorMean PosteriorSD"
    )
    assert table.NegativeProb.to_numpy() == pytest.approx(slab * part.cdf(0))
    assert table.PositiveProb.to_numpy() == pytest.approx(slab * part.sf(0))
    for local, running in [(post.lfsr, table.svalue), (1 - slab, table.qvalue)]:
        assert list(running) == pytest.approx([local[local <= each].mean() for each in local])
    for threshold in (-np.inf, -1, 0, 1.5, np.inf):
        expected = slab * part.cdf(threshold) + (1 - slab) * (threshold >= 0)
        assert post.cdf(threshold) == pytest.approx(expected)
        assert np.mean(draws <= threshold, axis=0) == pytest.approx(expected, abs=0.012)
    exact, blind = posterior([7, 7], [0, np.inf], SLAB).sample(5000, seed=0).T
    assert set(exact) == {7} and blind.var() == pytest.approx(0.4 * 4, rel=0.1)


def test_the_plot_names_the_clearest_effects(rows):
    x, s = (each.rename(lambda name: f"${name}_{{$") for each in rows)
    figure = fit_normal_means(x, s).plot()
    figure.canvas.draw()
    assert (x / s).abs().idxmax() in [label.get_text() for label in figure.axes[1].get_yticklabels()]
    pyplot.close(figure)


def test_a_narrow_grid_names_a_width_that_serves(rows):
    with pytest.warns(GridWarning, match="ends at 1, .* extend it to") as caught:
        fit_normal_means(*rows, Ash([0, 0.5, 1]))
    needed = float(str(caught[0].message).split("extend it to ")[1].split(",")[0])
    assert 3 < needed < 12 and caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        fit_normal_means(*rows, Ash([0, *np.geomspace(0.5, needed, 8)]))
        fit_normal_means(np.random.default_rng(0).normal(size=5000), 1, Ash([0, 0.5, 1]))


def test_the_penalty_finds_the_point_mass_anywhere_on_the_grid(rows):
    first, later = (fit_normal_means(*rows, Ash(sk), 100).prior.w for sk in ([0, 1, 5], [1, 5, 0]))
    assert later == pytest.approx(np.roll(first, -1), abs=1e-5)
    with pytest.warns(match="no point mass"):
        assert not fit_normal_means(*rows, Ash([0.1, 5])).lfdr.any()


@pytest.mark.parametrize("bounds", [(None, None), (-1e4, 1e4)])
def test_a_free_location_follows_the_data(rows, bounds):
    z, v, null, mode, wide = sp.symbols("z v null mode wide")
    spike, slab = (-sp.log(2 * sp.pi * each) / 2 - (z - mode) ** 2 / (2 * each) for each in (v, v + wide))
    starts = {null: (0.5, 0, 1), mode: (0, *bounds), wide: (1, 0, None)}
    g, (x, s) = ShrinkagePrior([(null, spike), (1 - null, slab)], z, v, starts), rows
    plain = fit_normal_means(x, s, g)
    for unit, shift in [(1, 100), (1, -5000), (1e-6, 1e3), (100, 7)]:
        moved = fit_normal_means(unit * (x + shift), unit * s, g)
        assert moved.converged
        assert moved.mean / unit - shift == pytest.approx(plain.mean, abs=1e-3)
    assert plain.prior.parameters["null"] > fit_normal_means(x, s, g, null_weight=1).prior.parameters["null"]


@pytest.mark.parametrize("df", [2, 10])
def test_intervals_with_df_match_quadrature_under_students_t(df):
    effects, estimates = np.linspace(-12, 12, 24_001), [0.5, 4.0]
    density = stats.norm.pdf(effects, 0, 2) * stats.t.pdf(np.c_[estimates] - effects, df, scale=0.7)
    expected = [np.interp([0.025, 0.975], row.cumsum() / row.sum(), effects) for row in density]
    found = posterior(estimates, 0.7, PointNormal(0, 4), df=df).interval()
    assert np.transpose(found) == pytest.approx(np.array(expected), abs=0.05)
