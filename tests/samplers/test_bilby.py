import copy
import functools
import pickle

import bilby
import numpy as np
import pandas as pd
import pytest
from bilby.core.prior import Constraint, DeltaFunction, PriorDict, Uniform
from bilby.gw.prior import DEFAULT_PRIOR_DIR, BBHPriorDict
from bilby_likelihood import Likelihood
from conftest import ROOT
from sampler_problem import LOG_EVIDENCE, NAMES, check_posterior, corner, named_loglike
from scipy import stats

import priorjit as pj

FREE = ["a", "b", "c", "phase"]
POINT = {"a": 0.9, "b": 0.8, "c": 0.5, "phase": 1.0}
LOG_DENSITY = stats.norm.logpdf(0.5) - np.log(2 * np.pi * 0.1)


@pytest.fixture
def priors():
    bilby.core.utils.random.seed(1)
    return pj.samplers.bilby(corner())


@pytest.fixture(scope="module", params=[0.1, 0.001])
def result(request, tmp_path_factory):
    bilby.core.utils.random.seed(1)
    priors = pj.samplers.bilby(corner(request.param))
    options = {"nlive": 150, "sample": "acceptance-walk", "naccept": 5, "seed": 1, "dlogz": 0.5}
    quiet = {"print_progress": False, "check_point": False, "outdir": str(tmp_path_factory.mktemp("bilby"))}
    return bilby.run_sampler(
        Likelihood(lambda p: named_loglike(priors.with_derived(p))),
        priors,
        conversion_function=priors.with_derived,
        **options,
        **quiet,
    )


def test_run_sampler(result):
    assert abs(result.log_evidence - LOG_EVIDENCE) < 0.5  # four times the scatter
    assert result.sampler_kwargs["periodic"] == [3] and result.parameter_labels_with_unit[3].endswith("[rad]")
    check_posterior(result.posterior[NAMES].to_numpy(), effective=100)
    expected = stats.norm.logpdf(result.posterior["c"]) - np.log(np.pi * result.posterior["side"] ** 2)
    np.testing.assert_allclose(result.posterior["log_prior"], expected, atol=0.005)


@pytest.mark.parametrize("extension", ["json", "hdf5", "pkl"])
def test_a_saved_result_keeps_the_joint_prior(result, extension, tmp_path):
    result.save_to_file(str(tmp_path / f"saved.{extension}"), extension=extension)
    priors = bilby.read_in_result(tmp_path / f"saved.{extension}").priors
    assert priors == result.priors
    assert priors.ln_prob(POINT | {"a": 0.1}) == -np.inf
    sample = result.posterior.iloc[0]
    assert priors.ln_prob(dict(sample[FREE])) == pytest.approx(sample["log_prior"])


def test_the_methods_of_a_prior_dict(priors):
    assert priors.non_fixed_keys == FREE and priors["side"].peak == pytest.approx(np.sqrt(0.2))
    assert (priors["c"].minimum, priors["phase"].maximum) == (-np.inf, pytest.approx(2 * np.pi))
    for same in priors, priors.copy(), copy.deepcopy(priors), pickle.loads(pickle.dumps(priors)):
        assert same.rescale(FREE[::-1], [0.5, 0.5, 0.2, 0.1]) == pytest.approx([np.pi, 0, 0.2, 0.1])
        assert same.ln_prob(POINT) == pytest.approx(LOG_DENSITY, abs=0.002)
    assert priors.ln_prob(POINT, normalized=False) == pytest.approx(LOG_DENSITY + np.log(0.1))
    rows = POINT | {"a": np.array([0.9, 0.1, 1.1])}
    np.testing.assert_allclose(priors.prob(rows, axis=0), [np.exp(LOG_DENSITY), 0, 0], rtol=0.002)
    assert list(priors.evaluate_constraints(rows)[:2]) == [1, 0]

    sample = priors.with_derived(priors.sample(2000))
    assert stats.kstest(sample["gap"] ** 2, stats.beta(1, 2).cdf).pvalue > 0.001
    assert np.shape(priors.sample()["a"]) == () and priors.sample((2, 3))["a"].shape == (2, 3)


def test_a_column_has_its_own_distribution(priors):
    x = np.array([-1.0, 0.3])
    np.testing.assert_allclose(priors["c"].prob(x), stats.norm.pdf(x))
    np.testing.assert_allclose(priors["c"].rescale(priors["c"].cdf(x)), x)
    assert priors["c"].rescale(0.975) == pytest.approx(stats.norm.ppf(0.975))


def test_the_cdf_of_a_falling_or_discrete_column():
    priors, x = as_bilby("n = Poisson(2)\ny = 2 - U(0, 4)"), np.array([-3, -1, 0, 1.5, 2, 9])
    np.testing.assert_allclose(priors["n"].cdf(x), stats.poisson.cdf(x, 2), atol=1e-5)
    np.testing.assert_allclose(priors["y"].cdf(x), stats.uniform.cdf(x, -2, 4), atol=1e-5)


def test_entries_can_be_added_and_replaced_as_in_bilby(priors):
    priors.ln_prob(POINT)
    priors["phase"], priors["extra"] = bilby.prior.Uniform(0, 2), bilby.prior.Uniform(0, 4)
    assert priors.rescale([*FREE, "extra"], [0.5] * 5) == pytest.approx([0.5, 0.5, 0, 1, 2])
    assert priors.ln_prob(POINT) == pytest.approx(LOG_DENSITY + np.log(np.pi), abs=0.002)

    priors["twice"] = bilby.prior.Constraint(0, np.inf)
    priors.conversion_function = lambda sample: sample | {"twice": 2 * sample["c"]}
    sample = priors.sample(100)
    assert (sample["c"] > 0).all() and corner().allowed(np.transpose([sample[key] for key in FREE])).all()
    assert priors.ln_prob(POINT) == pytest.approx(LOG_DENSITY + np.log(2 * np.pi), abs=0.02)


@pytest.mark.parametrize("replaced", [["a"], ["a", "b"]])
def test_a_constraint_is_never_lost_with_its_columns(priors, replaced):
    priors.update(dict.fromkeys(replaced, bilby.prior.Uniform(0, 1)))
    for call in lambda: priors.evaluate_constraints(POINT), priors.sample:
        with pytest.raises(ValueError, match="`a` cannot be left out or replaced"):
            call()


DEPENDENT = "p0 = N(2, 1)\np1 = p0 + N(0, 0.1)\nstep = p1 - p0"
ORDERED = "t = Ordered(U(0, 1), 2)"
MULTIVARIATE = "x, y = MultivariateNormal([0, 3], [[1, 0.8], [0.8, 1]])"
CONSTRAINED = "a = U(0, 1)\nb = U(0, 1)\nk = 2\nc = k * a\nrequire a < b"
compiled = functools.cache(pj.compile)


def as_bilby(declaration):
    bilby.core.utils.random.seed(1)
    return pj.samplers.bilby(compiled(declaration))


def near(key, value):
    return Likelihood(lambda p: -2 * (p[key] - value) ** 2)


@pytest.fixture(scope="module")
def dependent_result(tmp_path_factory):
    priors = as_bilby(DEPENDENT + "\nunused = 7")
    options = {"nlive": 200, "sample": "acceptance-walk", "naccept": 5, "seed": 1, "dlogz": 0.5}
    quiet = {"print_progress": False, "check_point": False, "outdir": str(tmp_path_factory.mktemp("bilby"))}
    return bilby.run_sampler(
        near("p1", 1),
        priors,
        conversion_function=priors.with_derived,
        injection_parameters={"p1": 1.0},
        **options,
        **quiet,
    )


@pytest.mark.parametrize("extension", ["json", "hdf5", "pkl"])
def test_a_dependent_result_reloads_and_reweights(dependent_result, extension, tmp_path):
    dependent_result.save_to_file(str(tmp_path / f"saved.{extension}"), extension=extension)
    result = bilby.read_in_result(tmp_path / f"saved.{extension}")
    assert result.priors == dependent_result.priors and "p1" in repr(result.priors)

    moved = as_bilby(DEPENDENT.replace("N(2, 1)", "N(1.5, 0.8)") + "\nunused = 7")
    gain = bilby.core.result.reweight(result, new_prior=moved).log_evidence - result.log_evidence
    exact = stats.norm.logpdf(1, 1.5, np.sqrt(0.9)) - stats.norm.logpdf(1, 2, np.sqrt(1.26))
    assert gain == pytest.approx(exact, abs=0.04)
    with pytest.raises(ValueError, match="`p1` is tied to other columns.*reweight"):
        result.get_weights_by_new_prior(result.priors, moved)


def test_a_plot_shows_the_marginal_of_a_dependent_column(dependent_result):
    figure = dependent_result.plot_corner(priors=True, save=False)
    x, density = figure.axes[3].lines[-1].get_data()
    np.testing.assert_allclose(density, stats.norm.pdf(x, 2, np.sqrt(1.01)), atol=0.02)


def plotted(column, draws, cumulative):
    result = bilby.result.Result(posterior=pd.DataFrame({"x": draws}), search_parameter_keys=["x"])
    figure = result.plot_single_density("x", column, cumulative, title=False, save=False)
    return figure.axes[0].lines[-1].get_data()


def test_a_dependent_column_is_plotted_and_serves_nothing_else_alone():
    last = as_bilby(ORDERED)["t[1]"]
    x, levels = plotted(last, [-1, 2.0], cumulative=True)
    np.testing.assert_allclose(levels, np.clip(x, 0, 1) ** 2, atol=0.005)
    x, density = plotted(last, [0.3, 0.9], cumulative=False)
    np.testing.assert_allclose(density, 2 * x, atol=0.07)
    x, levels = plotted(as_bilby("p = U(0, 1)\nn = Binomial(3, p)")["n"], [0, 3.0], cumulative=True)
    np.testing.assert_allclose(levels, np.clip(np.floor(x + 1) / 4, 0, 1), atol=0.005)
    for alone in last.sample, last.rescale, last.prob, last.ln_prob, last.cdf:
        with pytest.raises(ValueError, match="tied to other columns"):
            alone(1)


def test_a_constrained_column_keeps_its_distribution_but_is_not_drawn_alone():
    column = as_bilby(CONSTRAINED)["a"]
    assert (column.rescale(0.25), column.prob(0.25), column.cdf(0.25)) == (0.25, 1, 0.25)
    for alone in column.sample, column.ln_prob:
        with pytest.raises(ValueError, match="tied to other columns"):
            alone(1)


def test_bilby_mcmc_with_a_proposal_from_the_prior(tmp_path):
    from bilby.bilby_mcmc import proposals

    priors = as_bilby(f"{ORDERED}\n{MULTIVARIATE}")
    cycle = proposals.get_proposal_cycle("default_noNFnoGMnoKDnoFM", priors, warn=False).proposal_list
    cycle += [proposals.PriorProposal(priors, weight=10, subset=keys) for keys in (["t[0]", "t[1]"], ["y"])]
    options = {"nsamples": 200, "proposal_cycle": proposals.ProposalCycle(cycle), "L1steps": 10}
    quiet = {"outdir": str(tmp_path), "check_point_plot": False, "verbose": False, "printdt": 1}
    posterior = bilby.run_sampler(near("y", 4), priors, sampler="bilby_mcmc", **options, **quiet).posterior
    for key, mean, sd in ("t[0]", 1 / 3, 0.24), ("t[1]", 2 / 3, 0.24), ("x", 0.64, 0.7), ("y", 3.8, 0.45):
        assert posterior[key].mean() == pytest.approx(mean, abs=4 * sd / np.sqrt(150))


def test_a_pickled_proposal_draws_a_constrained_column():
    from bilby.bilby_mcmc.chain import Chain, Sample
    from bilby.bilby_mcmc.proposals import PriorProposal

    proposal = pickle.loads(pickle.dumps(PriorProposal(as_bilby(CONSTRAINED), subset=["a"])))
    sample, log_factor = proposal(Chain(Sample({"a": 0.1, "b": 0.9, "logl": 0, "logp": 0})))
    assert sample["a"] != 0.1 and sample["b"] == 0.9 and log_factor == 0


@pytest.mark.parametrize("declaration", [CONSTRAINED, DEPENDENT])
def test_another_dict_never_drops_a_tie(declaration):
    priors = as_bilby(declaration)
    point, updated = dict.fromkeys(priors.non_fixed_keys, 0.5), BBHPriorDict({})
    for entries in priors, {**priors}, {key: priors[key] for key in point}:
        for wrap in PriorDict, BBHPriorDict, lambda p: bilby.core.grid.Grid(None, p, 3):
            with pytest.raises(ValueError, match="tied to other columns"):
                wrap(entries)
    for key in point:
        updated[key] = priors[key]
    for use in updated.prob, updated.ln_prob, updated.evaluate_constraints:
        with pytest.raises(ValueError, match="tied to other columns"):
            use(point)
    with pytest.raises(ValueError, match="tied to other columns"):
        {key: (lambda entry: entry.sample(3))(entry) for key, entry in updated.items()}


def test_independent_columns_work_in_another_dict(tmp_path):
    priors = PriorDict({**as_bilby("a = N(0, 1)\nb = U(0, 4)"), "c": Uniform(0, 2)})
    priors.to_json(tmp_path, "plain")
    for same in priors, PriorDict.from_json(tmp_path / "plain_prior.json"):
        assert same.ln_prob({"a": 1.0, "b": 1.0, "c": 1.0}) == pytest.approx(stats.norm.logpdf(1) - np.log(8))
    grid = bilby.core.grid.Grid(None, as_bilby("b = U(0, 4)"), 101)
    assert grid.sample_points["b"] == pytest.approx(np.linspace(0, 4, 101))
    assert grid.ln_prior == pytest.approx(np.log(1 / 4))
    if np.lib.NumpyVersion(np.__version__) < "2.4.0":  # then bilby 2.8 fails on a likelihood, with any prior
        grid = bilby.core.grid.Grid(near("b", 2), as_bilby("b = U(0, 4)"), 101)
        assert grid.ln_evidence == pytest.approx(np.log(np.sqrt(np.pi / 2) / 4), abs=1e-3)


@pytest.mark.parametrize("attribute", ["minimum", "maximum", "name", "sigma"])
def test_what_a_column_declares_cannot_be_set(attribute):
    column = as_bilby(CONSTRAINED)["a"]
    column.minimum, column.boundary = 0, "reflective"
    with pytest.raises(ValueError, match=f"{attribute} of `a` comes from its declaration"):
        setattr(column, attribute, 0.5)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda p: p.update(k=DeltaFunction(3.0)), "`k` cannot be replaced"),
        (lambda p: p.update(k=3), "`k` cannot be replaced"),
        (lambda p: p.update(k=Uniform(1, 3)), "`k` cannot be replaced"),
        (lambda p: setattr(p["k"], "peak", 3.0), "`k` cannot be replaced"),
        (lambda p: p.update(a=Uniform(0, 1), b=Uniform(0, 1)), "`a` cannot be left out or replaced"),
        (lambda p: p.update(c=Uniform(0, 1)), "`c` is derived"),
        (lambda p: p.update(twin=p["a"]), "`twin` and `a` are one column"),
        (lambda p: p.update(unknown=Constraint(0, 1)), "Constraint on `unknown`"),
    ],
)
def test_an_edit_that_cannot_hold_raises(edit, message):
    priors = as_bilby(CONSTRAINED)
    priors.sample()
    edit(priors)
    point = dict.fromkeys(priors.non_fixed_keys, 0.5)
    for use in priors.sample, priors.copy().sample, lambda: priors.ln_prob(point):
        with pytest.raises(ValueError, match=message):
            use()


@pytest.mark.parametrize("key", ["s", "w", "w[0]"])
def test_data_and_arrays_cannot_be_replaced(key):
    priors = pj.samplers.bilby(pj.compile("w = [1, 2]\na = N(w, s)", {"s": 2.0}))
    priors[key] = 20.0
    with pytest.raises(ValueError, match="cannot be replaced"):
        priors.sample()


SUM = "a = U(0, 1)\nb = U(0, 1)\nk = 2\nc = k * (a + b)"


@pytest.mark.parametrize("edit", [{"c": Constraint(0, 1)}, {"k": 3.0}])
def test_another_dict_never_ignores_an_edit(edit):
    priors = PriorDict(as_bilby(SUM))
    priors.update(edit)
    with pytest.raises(ValueError, match=f"`{next(iter(edit))}`"):
        priors.sample()


def test_a_constraint_follows_a_fixed_column_and_the_conversion_function():
    priors = as_bilby(SUM)
    priors["b"], priors["c"] = 0.5, Constraint(0, 2)
    assert list(priors.evaluate_constraints({"a": np.array([0.4, 0.6])})) == [True, False]
    assert priors.prob({"a": 0.1}) == pytest.approx(2, rel=0.02)
    priors["b"].peak = 0.75
    assert priors.prob({"a": 0.1}) == pytest.approx(4, rel=0.02)
    priors.conversion_function = lambda sample: sample | {"c": 10 * sample["a"]}
    for same in priors, priors.copy():
        assert same.prob({"a": 0.1}) == pytest.approx(5, rel=0.02)


def test_columns_that_no_constraint_reads_can_be_asked_for_alone(priors):
    assert priors.ln_prob({"c": 0.5}) == pytest.approx(stats.norm.logpdf(0.5))
    assert priors.rescale(["c"], [0.5]) == [0] and priors.evaluate_constraints({"c": 0.5})


def test_edits_that_take_effect():
    priors = as_bilby("a = N(0, 1)\nb = U(0, 4)\ntime = 5")
    priors["time"], priors["twin"] = Uniform(4, 6), priors["b"]
    priors["below"] = bilby.prior.ConditionalUniform(
        minimum=0, maximum=1, condition_func=lambda reference, b: {"minimum": 0, "maximum": b}
    )
    keys, u = ["below", "twin", "time", "b", "a"], [0.5, 0.25, 0.75, 0.5, 0.5]
    point = dict(zip(keys, priors.rescale(keys, u), strict=True))
    assert list(point.values()) == pytest.approx([1, 1, 5.5, 2, 0])
    assert priors.ln_prob(point) == pytest.approx(stats.norm.logpdf(0) - np.log(2 * 4 * 2 * 4))
    assert list(priors.cdf(point).values()) == pytest.approx(u)
    sample = priors.sample(500)
    assert stats.kstest(sample["below"] / sample["b"], "uniform").pvalue > 0.001


def test_a_constraint_on_a_derived_column():
    priors = as_bilby(CONSTRAINED)
    priors["c"] = Constraint(0, 1)
    for top, share in (0.5, 0.75), (0.2, 0.36):
        priors["c"].maximum = 2 * top
        assert 0.95 * top < priors.sample_subset_constrained(["a"], 500)["a"].max() < top
        rows = {"a": np.array([0.1, 0.6, 0.15]), "b": np.array([0.9, 0.9, 0.1])}
        np.testing.assert_allclose(priors.prob(rows, axis=0), [2 / share, 0, 0], rtol=0.02)


def test_priors_are_equal_if_their_declarations_are():
    first = pj.samplers.bilby(pj.compile("a = N(0, s)", {"s": np.array([1.0, 2.0])}))
    assert first == pj.samplers.bilby(pj.compile("a = N(0, s)", {"s": np.array([1.0, 2.0])}))
    assert first != pj.samplers.bilby(pj.compile("a = N(0, s)", {"s": np.array([1.0, 3.0])}))
    assert as_bilby(CONSTRAINED)["a"] != as_bilby(CONSTRAINED.replace("<", ">"))["a"]


def test_with_derived_adds_what_a_partial_sample_determines():
    priors = as_bilby("s = LogUniform(1, 2)\nx = s * N(0, 1)\ntwice = 2 * x\nratio = x / s")
    assert priors.with_derived({"x": 3.0, "other": 1}) == {"x": 3, "other": 1, "twice": 6}
    assert priors.with_derived({"x": 3.0, "s": 6.0})["ratio"] == 0.5  # an injection may be outside the prior
    assert priors.with_derived({}) == {}


def test_to_file_refuses_and_writes_nothing(tmp_path):
    with pytest.raises(ValueError, match="Use to_json"):
        as_bilby(DEPENDENT).to_file(tmp_path, "prior")
    assert not list(tmp_path.iterdir())


def test_keywords_that_we_do_not_know_reach_bilbys_entries():
    class Recording(Uniform):
        def rescale(self, val, xp=None):
            return xp

    priors = as_bilby(DEPENDENT)
    priors["other"] = Recording(0, 1)
    assert priors.rescale(["p0", "p1", "other"], [0.5] * 3, xp=np) == [2, 2, np]
    assert priors["p0"].prob(2.0, xp=np) == pytest.approx(stats.norm.pdf(0))


def test_a_column_under_a_moved_factor_cannot_be_replaced():
    prior = pj.compile("a = N(0, 1)\nb = N(0, 1)\nfactor a ~ N(2, 1)")
    likelihood, priors = pj.samplers.bilby(prior, Likelihood(lambda p: 0.0))
    priors["b"] = Uniform(3, 4)
    assert 3 < priors.sample()["b"] < 4
    edited = priors.copy()
    edited["a"] = Uniform(0, 9)
    del priors["a"]
    for each in (edited, priors):
        with pytest.raises(ValueError, match="`a` cannot be left out or replaced here, since a factor"):
            each.sample()
    with pytest.raises(KeyError, match="'a'"):
        likelihood.log_likelihood({"b": 3.5})


@pytest.mark.parametrize("name", ["format-1_prior.json", "format-1-bilby.pickle"])
def test_a_dict_that_the_first_release_stored(name):
    file = ROOT / "tests" / "stored" / name
    priors = PriorDict.from_json(file) if name.endswith("json") else pickle.loads(file.read_bytes())
    assert priors == as_bilby(CONSTRAINED)
    rows = {"a": np.array([0.2, 0.8]), "b": np.array([0.5, 0.5])}
    np.testing.assert_allclose(priors.prob(rows, axis=0), [2, 0], rtol=0.002)
    assert priors.with_derived(priors.sample(3))["c"].shape == (3,)


@pytest.fixture(scope="module")
def black_holes():
    return pj.load(f"{DEFAULT_PRIOR_DIR}/precessing_spins_bbh.prior")


def test_a_black_hole_file_serves_as_bilbys_own_dict(black_holes):
    from bilby.bilby_mcmc.proposals import get_proposal_cycle

    ours, theirs = pj.samplers.bilby(black_holes), BBHPriorDict()
    for name in "minimum_chirp_mass", "maximum_chirp_mass", "minimum_component_mass", "precession", "sky":
        assert getattr(ours, name) == getattr(theirs, name)
    cycles = [get_proposal_cycle("gwA_noNF", priors, warn=False).proposal_list for priors in (ours, theirs)]
    assert [(type(p), p.parameters) for p in cycles[0]] == [(type(p), p.parameters) for p in cycles[1]]

    ours["total_mass"], ours["mass_1"] = Constraint(0, 80), Constraint(5, 45)
    sample = bilby.gw.conversion.generate_mass_parameters(ours.with_derived(ours.sample(300)))
    assert 78 < sample["total_mass"].max() < 80 and 44 < sample["mass_1"].max() < 45
    ours["mass_1"].maximum = 200
    with pytest.raises(ValueError, match="requires 5 < mass_1 < 100"):
        ours.sample()


def test_the_multiband_likelihood(black_holes):
    pytest.importorskip("lalsimulation")
    from bilby import gw

    detectors = gw.detector.InterferometerList(["H1", "L1"])
    detectors.set_strain_data_from_zero_noise(1024, 4, -2)
    waveforms = gw.WaveformGenerator(
        4,
        1024,
        frequency_domain_source_model=gw.source.binary_black_hole_frequency_sequence,
        waveform_arguments={"waveform_approximant": "IMRPhenomD", "reference_frequency": 20},
    )
    bands = []
    for priors in pj.samplers.bilby(black_holes), BBHPriorDict():
        priors["geocent_time"] = Uniform(-0.1, 0.1)
        likelihood = gw.likelihood.MBGravitationalWaveTransient(
            detectors, waveforms, priors=priors, phase_marginalization=True
        )
        assert likelihood.reference_chirp_mass == 25 and priors.sample()["phase"] == 0
        bands.append(likelihood.banded_frequency_points)
    np.testing.assert_array_equal(*bands)
