import copy
import pickle

import bilby
import numpy as np
import pytest
from sampler_problem import LOG_EVIDENCE, NAMES, check_posterior, corner, named_loglike
from scipy import stats

import priorjit as pj

FREE = ["a", "b", "c", "phase"]
POINT = {"a": 0.9, "b": 0.8, "c": 0.5, "phase": 1.0}
LOG_DENSITY = stats.norm.logpdf(0.5) - np.log(2 * np.pi * 0.1)


class Likelihood(bilby.Likelihood):
    def __init__(self, priors):
        super().__init__()
        self.with_derived = priors.with_derived

    def log_likelihood(self, parameters):
        return named_loglike(self.with_derived(parameters))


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
        Likelihood(priors), priors, conversion_function=priors.with_derived, **options, **quiet
    )


def test_run_sampler(result):
    assert abs(result.log_evidence - LOG_EVIDENCE) < 0.5  # four times the scatter
    assert result.sampler_kwargs["periodic"] == [3] and result.parameter_labels_with_unit[3].endswith("[rad]")
    check_posterior(result.posterior[NAMES].to_numpy(), effective=100)
    expected = stats.norm.logpdf(result.posterior["c"]) - np.log(np.pi * result.posterior["side"] ** 2)
    np.testing.assert_allclose(result.posterior["log_prior"], expected, atol=0.005)


@pytest.mark.parametrize("extension", ["json", "hdf5", "pkl"])
def test_a_saved_result_keeps_the_joint_prior(result, extension, tmp_path):
    result.save_to_file(str(tmp_path / f"saved.{extension}"))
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
