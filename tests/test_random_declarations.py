"""Random declarations keep the relations that need no reference.

PRIORJIT_TEST_DRAWS is the number of structures, and PRIORJIT_TEST_SEED picks others. Compiling takes most of
the time, so each structure is tried with many sets of numbers.
"""

import os
import re
from functools import cached_property, lru_cache

import numba
import numpy as np
import pytest
from differences import disagreements
from random_declarations import declaration
from scipy import special, stats

import priorjit as pj
from priorjit.model.expressions import PYTHON_NAMES

DRAWS, SEED = int(os.environ.get("PRIORJIT_TEST_DRAWS", 2)), int(os.environ.get("PRIORJIT_TEST_SEED", 0))
FIRST = 1000 * SEED + 2  # the two before it are slow to compile
VARIANTS, ROWS = 18, 11  # more rows than a vector has lanes
METHODS = ["transform", "from_normal", "inverse", "logpdf", "grad_logpdf", "pullback"]
EPS = np.finfo(float).eps
NUDGE = 1e-4  # in z
ACCURACY = 1e-7  # ten times the loosest that is promised for a quantile


class Trial:
    """One declaration at some points, and what floats can resolve there."""

    def __init__(self, case, variant):
        self.case, self.variant = case, variant
        self.declared, self.method = declaration(case, variant), METHODS[case % len(METHODS)]
        unit = self.declared.data["unit"]
        self.redeclared = declaration(case, variant, unit=2.0**-20 if unit > 1 else 2.0**20)
        self.rng = np.random.default_rng([case, variant])
        self.whole = self.declared.from_text()
        self.prior = prior = self.whole.without_constraints()
        self.free = [prior.names.index(name) for name in prior.free]
        self.u = special.ndtr(np.clip(self.rng.normal(0, 1.5, (ROWS, prior.ndim)), -5, 5))
        self.z = special.ndtri(self.u)

    def __str__(self):
        return f"Trial({self.case}, {self.variant})\n{self.declared}\ncolumns = {self.prior.names}"

    @cached_property
    def x(self):
        return self.prior.transform(self.u)

    @cached_property
    def other(self):
        return self.redeclared.from_text().without_constraints()

    @cached_property
    def dimensions(self):
        """Of each column: 1 if it is in the declaration's unit. That of an unnamed draw has to be seen."""
        sizes = abs(self.x).max(axis=0) / abs(self.other.transform(self.u)).max(axis=0)
        seen = abs(np.log2(sizes)) > 10
        known = self.declared.dimensions
        return np.array(
            [known.get(re.sub(r"\[\d\]$", "", name), seen[k]) for k, name in enumerate(self.prior.names)]
        )

    @cached_property
    def units(self):
        return self.declared.data["unit"] ** self.dimensions.astype(float)

    @cached_property
    def slopes(self):
        """d columns / d z."""
        return self.prior.jacobian(self.u) * stats.norm.pdf(self.z)[:, None, :]

    @cached_property
    def spread(self):
        """How far each value moves when the draws do, and at least its unit."""
        return self.units + np.nan_to_num(abs(self.slopes), posinf=0).sum(axis=2)

    @cached_property
    def noise(self):
        """The rounding error of each value. An offset costs its digits to all that depends on it."""
        data = self.declared.data
        distance = abs(data["offset"] / data["unit"]) * ("offset" in self.declared.text)
        # What is rounded on the way, as in acos of nearly 1, shows in high differences along a short line.
        line = [self.prior.from_normal(self.z + NUDGE * k) for k in range(-4, 5)]
        measured = abs(np.diff(line, 5, axis=0)).max(axis=0) / 4
        return np.maximum(measured, 16 * EPS * (abs(self.x) + (1 + distance) * self.spread))

    @cached_property
    def slack(self):
        return ACCURACY * self.spread + 100 * self.noise

    @cached_property
    def own_slopes(self):
        return abs(np.diagonal(self.slopes[:, self.free], axis1=1, axis2=2))

    @cached_property
    def atoms(self):
        return (self.own_slopes == 0) & np.isin(self.prior.free, self.prior.discrete)

    @cached_property
    def resolved(self):
        """The rows in which each free value still tells its coordinate, and has not rounded onto a bound."""
        nudged = [self.prior.from_normal(self.z + step) for step in NUDGE * np.eye(self.prior.ndim)]
        moves = np.transpose([x[:, k] != self.x[:, k] for x, k in zip(nudged, self.free, strict=True)])
        return (self.atoms | (moves & (self.own_slopes > 1e3 * self.noise[:, self.free]))).all(axis=1)

    @cached_property
    def logpdf(self):
        return self.prior.logpdf(self.x[:, self.free])

    @cached_property
    def gradient(self):
        return self.prior.grad_logpdf(self.x[:, self.free])

    @cached_property
    def logpdf_noise(self):
        """What the rounding of the values does to their log density."""
        steepness = np.where(self.atoms, 0, np.nan_to_num(abs(self.gradient)) + 1 / self.own_slopes)
        return (steepness * self.noise[:, self.free]).sum(axis=1) + 1e3 * EPS * (1 + abs(self.logpdf))

    @cached_property
    def logpdf_slack(self):
        return np.where(
            self.resolved, 10 * ACCURACY * (1 + abs(self.z).sum(axis=1)) + 100 * self.logpdf_noise, np.inf
        )

    def require(self, holds, what, got, expected=None):
        if not np.all(holds):
            place = tuple(np.argwhere(~holds)[0].tolist())
            right = "" if expected is None else f", not {np.broadcast_to(expected, holds.shape)[place]}"
            raise AssertionError(
                f"{what}{list(place[1:])} is {got[place]}{right}, in {np.count_nonzero(~holds)} place(s)\n"
                f"u = {self.u[place[0]].tolist()}\nx = {self.x[place[0]].tolist()}"
            )

    def require_close(self, what, got, expected, slack):
        got = np.asarray(got)
        self.require(
            (got == expected) | (abs(got - expected) <= slack) | ~np.less(slack, np.inf), what, got, expected
        )


def text_equals_python(trial):
    text, python = trial.whole, trial.declared.from_python()
    assert (python.names, python.free, python.discrete) == (text.names, text.free, text.discrete)
    trial.require_close("x in Python", python.without_constraints().transform(trial.u), trial.x, trial.slack)
    if trial.declared.factors:
        slack = np.where(trial.resolved, 1e-6 + 1e3 * blur(trial).sum(axis=1), np.inf)
        trial.require_close(
            "log_factor in Python", python.log_factor(trial.x), text.log_factor(trial.x), slack
        )
    if trial.declared.requirements:
        trial.require_close("allowed in Python", 1 * python.allowed(trial.x), 1 * text.allowed(trial.x), 0)


def whole_equals_unrolled(trial):
    unrolled, model = trial.prior.unrolled, trial.prior.compiled.model
    assert unrolled.model.row.names() == trial.prior.names
    assert unrolled.model.free_row.names() == model.free_row.names()
    trial.require_close("x, unrolled,", unrolled.caller("transform")(trial.u), trial.x, trial.slack)


def units_change_nothing(trial):
    ratios = (trial.redeclared.data["unit"] / trial.declared.data["unit"]) ** trial.dimensions.astype(float)
    trial.require_close("x in other units", trial.other.transform(trial.u) / ratios, trial.x, trial.slack)
    logpdf = trial.other.logpdf(trial.other.transform(trial.u)[:, trial.free])
    logpdf += ~trial.atoms @ np.log(ratios[trial.free])
    trial.require_close("logpdf in other units", logpdf, trial.logpdf, trial.logpdf_slack)


def own_draws_have_a_density(trial):
    trial.require(np.isfinite(trial.x), "x", trial.x)
    trial.require(
        np.isfinite(trial.logpdf) | (~trial.resolved & ~np.isnan(trial.logpdf)), "logpdf", trial.logpdf
    )
    trial.require_close(
        "logpdf of all columns", trial.prior.logpdf(trial.x), trial.logpdf, trial.logpdf_slack
    )
    if not trial.prior.discrete:
        by_volume = (stats.norm.logpdf(trial.z) - np.log(trial.own_slopes)).sum(axis=1)
        trial.require_close("logpdf, against the Jacobian,", trial.logpdf, by_volume, trial.logpdf_slack)


def own_draws_invert(trial):
    u = trial.u.copy()
    u[trial.resolved] = trial.prior.inverse(trial.x[trial.resolved][:, trial.free])
    slack = trial.slack + (abs(trial.slopes) @ blur(trial)[:, :, None])[..., 0]
    trial.require_close("transform of inverse", trial.prior.transform(u), trial.x, slack)


def blur(trial):
    """How much of each z the rounding of x has lost."""
    return np.where(trial.atoms, 0, 10 * trial.noise[:, trial.free] / trial.own_slopes)


def jacobian_matches_differences(trial, claimed=None):
    trial.require_close("from_normal", trial.prior.from_normal(trial.z), trial.x, trial.slack)
    claimed = trial.slopes if claimed is None else claimed
    floor = 10 * ACCURACY * trial.spread
    wrong, slopes = disagreements(
        trial.prior.from_normal, trial.z, np.ones_like(trial.z), claimed, trial.noise, floor
    )
    trial.require(~wrong, "jacobian by z", claimed, slopes)
    weights = trial.rng.normal(size=trial.x.shape) / trial.units
    terms = weights[:, :, None] * trial.prior.jacobian(trial.u)
    slack = 1e-9 * (abs(terms).sum(axis=1) + 1)
    trial.require_close("pullback", trial.prior.pullback(trial.u, weights), terms.sum(axis=1), slack)


def gradient_matches_differences(trial, claimed=None):
    claimed = trial.gradient if claimed is None else claimed
    is_continuous = ~np.isin(trial.prior.free, trial.prior.discrete)
    scales = np.where(trial.atoms | ~trial.resolved[:, None], trial.units[trial.free], trial.own_slopes)
    wrong, slopes = disagreements(
        lambda x: trial.prior.logpdf(x)[:, None],
        trial.x[:, trial.free],
        scales,
        claimed[:, None],
        trial.logpdf_noise[:, None],
        np.full((ROWS, 1), 10 * ACCURACY),
    )
    checked = trial.resolved[:, None] & is_continuous
    trial.require(~(wrong[:, 0] & checked), "grad_logpdf", claimed, slopes[:, 0])


def hyper_gradient_matches_differences(trial):
    if not trial.prior.hyper:
        return
    free, (knob,) = trial.x[:, trial.free], trial.prior.hyper.values()
    claimed = trial.prior.grad_hyper(free)
    wrong, slopes = disagreements(
        lambda knobs: trial.prior.logpdf(np.tile(free, (len(knobs) // ROWS, 1)), hyper={"knob": knobs[:, 0]})[
            :, None
        ],
        np.full((ROWS, 1), knob),
        np.full((ROWS, 1), 0.1),
        claimed[:, None],
        trial.logpdf_noise[:, None],
        np.full((ROWS, 1), 10 * ACCURACY),
    )
    trial.require(~(wrong[:, 0] & trial.resolved[:, None]), "grad_hyper", claimed, slopes[:, 0])


def batch_outcome(trial):
    """The arguments of the trial's method, its result on them, and the slack in that.

    A point has a kernel of its own to compile, so each structure tries one method.
    """
    free, weights = trial.x[:, trial.free], np.ones_like(trial.x) / trial.units
    blurred = np.where(trial.resolved, 1e-6 + 100 * blur(trial).sum(axis=1), np.inf)[:, None]
    size = (trial.spread / trial.units).sum(axis=1)[:, None] / stats.norm.pdf(trial.z)
    arguments, slack = {
        "transform": ([trial.u], trial.slack),
        "from_normal": ([trial.z], trial.slack),
        "inverse": ([free], blurred * stats.norm.pdf(trial.z)),
        "logpdf": ([free], trial.logpdf_slack),
        "grad_logpdf": ([free], blurred * (abs(trial.gradient) + 1 / trial.own_slopes)),
        "pullback": ([trial.u, weights], blurred * size),
    }[trial.method]
    rows = trial.resolved if trial.method == "inverse" else np.ones(ROWS, bool)
    arguments = [np.ascontiguousarray(argument[rows]) for argument in arguments]
    return arguments, getattr(trial.prior, trial.method)(*arguments), slack[rows]


def points_agree_with_batches(trial):
    arguments, expected, slack = batch_outcome(trial)
    found = [getattr(trial.prior, trial.method)(*row) for row in zip(*arguments, strict=True)]
    trial.require_close(f"{trial.method} of a point", np.reshape(found, expected.shape), expected, slack)


def kernels_agree_with_batches(trial):
    (arguments, expected, slack), kernels, name = batch_outcome(trial), trial.prior.kernels, trial.method
    found = np.empty_like(expected)
    getattr(kernels, f"{name}_batch")(*arguments, found)
    trial.require_close(f"kernels.{name}_batch", found, expected, slack)
    for k, row in enumerate(zip(*arguments, strict=True)):
        if name == "logpdf":
            found[k] = kernels.logpdf(*row)
        else:
            getattr(kernels, name)(*row, found[k])
    trial.require_close(f"kernels.{name}", found, expected, slack)


def log_density_matches_differences(trial):
    if trial.prior.discrete:
        return
    centres, units = np.median(trial.x, axis=0) + 0.3 * trial.units, trial.units

    @numba.njit
    def loglike(x, gradient):
        total = 0.0
        for k in range(len(x)):
            distance = (x[k] - centres[k]) / units[k]
            gradient[k] = 1 / (1 + distance * distance) / units[k]
            total += np.arctan(distance)
        return total

    def expected(z):
        terms = np.arctan((trial.prior.from_normal(z) - centres) / units)
        return (terms.sum(axis=1) + stats.norm.logpdf(z).sum(axis=1))[:, None]

    density, gradients = pj.samplers.log_density(trial.prior, loglike), np.empty_like(trial.z)
    values = [density(z, gradient) for z, gradient in zip(trial.z, gradients, strict=True)]
    weights = 1 / (1 + ((trial.x - centres) / units) ** 2) / units
    noise, slack = (
        (weights * error).sum(axis=1)[:, None] + 1e3 * EPS for error in (trial.noise, trial.slack)
    )
    trial.require_close("log_density", values, expected(trial.z)[:, 0], slack[:, 0])
    wrong, slopes = disagreements(expected, trial.z, np.ones_like(trial.z), gradients[:, None], noise, slack)
    trial.require(~wrong[:, 0], "the gradient of log_density", gradients, slopes[:, 0])


RELATIONS = [
    text_equals_python,
    whole_equals_unrolled,
    units_change_nothing,
    own_draws_have_a_density,
    own_draws_invert,
    jacobian_matches_differences,
    gradient_matches_differences,
    hyper_gradient_matches_differences,
    points_agree_with_batches,
]
ONCE = [kernels_agree_with_batches, log_density_matches_differences]  # these compile for each set of numbers


@lru_cache(1)
def trials_with_one_kernel(case):
    """Some numbers need a check that others do not. Only the largest group is worth its compile time."""
    groups, integrates = {}, re.search("FromPdf|VonMises", declaration(case).text)  # for each row, slowly
    for variant in range(3 if integrates else VARIANTS):
        try:
            trial = Trial(case, variant)
        except ValueError as error:
            pytest.fail(f"Trial({case}, {variant})\n{declaration(case, variant)}\n{error}", pytrace=False)
        groups.setdefault(trial.prior.compiled.executable("transform").module.source, []).append(trial)
    return max(groups.values(), key=len)


@pytest.mark.parametrize("case", range(FIRST, FIRST + DRAWS))
def test_relations(case):
    trials, broken = trials_with_one_kernel(case), []
    for trial in trials:
        failures = {}
        for relation in RELATIONS + ONCE * (trial is trials[0]):
            try:
                with np.errstate(all="ignore"):
                    relation(trial)
            except Exception as error:  # a crash needs its declaration printed too
                if relation.__name__ not in broken:
                    failures.setdefault(str(error), relation.__name__)
                    broken.append(relation.__name__)
        if failures:
            print(f"\n{trial}", *(f"{name}: {error}" for error, name in failures.items()), sep="\n")
    assert not broken


def test_the_whole_language_is_drawn_and_compiles_alike_in_both_forms():
    called = {name for case in range(1000) for name in re.findall(r"(\w+)\(", declaration(case).text)}
    assert not {*PYTHON_NAMES, "bend", "jitted"} - called
    for case in range(FIRST, FIRST + 10 * DRAWS):
        declared = declaration(case)
        text, python = declared.from_text(), declared.from_python()
        assert (python.names, python.free, python.discrete) == (text.names, text.free, text.discrete), (
            declared
        )


@pytest.mark.parametrize("spoil", [lambda g: 1.001 * g, np.zeros_like, lambda g: g * np.nan])
@pytest.mark.parametrize(
    ("relation", "right"),
    [(jacobian_matches_differences, "slopes"), (gradient_matches_differences, "gradient")],
)
def test_a_wrong_gradient_is_caught(relation, right, spoil):
    """All but a few times: the largest offsets leave too few digits to see a small error."""
    trials, caught = trials_with_one_kernel(2), 0
    for trial in trials:
        try:
            with np.errstate(all="ignore"):
                relation(trial, spoil(getattr(trial, right)))
        except AssertionError:
            caught += 1
    assert caught > 0.6 * len(trials)
