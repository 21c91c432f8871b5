"""What all shrinkage priors share."""

from __future__ import annotations

import functools
import math
from typing import Any, Self

import numpy as np

from priorjit.kernel.mixture.jobs import UNINFORMATIVE, Role
from priorjit.runtime.mixture_kernels import NO_EXTRA, MixtureKernels, NotFiniteError, Outcome
from priorjit.shrinkage import checks, parameters
from priorjit.shrinkage.storage import Stored
from priorjit.shrinkage.updates import UpdateKernels
from priorjit.simd.elementary import HUGE

MOST_COMPONENTS = 2000


def frozen(values: Any) -> np.ndarray:
    array = np.array(values, dtype=np.float64)
    array.flags.writeable = False
    return array


class Prior(Stored):
    """A prior g for effects that are observed with normal noise."""

    prior_type: str
    is_scaled = False
    _w: Any
    _w_init: Any
    _wmod: np.ndarray | None = None  # as last given, since the map to `w` may not be one to one

    def _family(self) -> MixtureKernels:
        raise NotImplementedError

    def _space(self) -> parameters.Space:
        raise NotImplementedError

    def _checked(self, w: Any, name: str) -> np.ndarray:
        raise NotImplementedError

    def _fixed(self) -> np.ndarray:
        """The numbers that the table needs besides `w`."""
        return NO_EXTRA

    def normal_components(self) -> tuple[np.ndarray, np.ndarray]:
        """The weights and standard deviations of the zero-mean normals that make up the prior.

        They are in the effect's own units, so a fitted scaled prior's σ is multiplied in.
        A standard deviation of 0 is the point mass.
        """
        raise ValueError("a prior that is known only by its marginal has no normal components to draw from")

    def mixture_parts(self) -> list[tuple[float, str, tuple[float, ...]]]:
        """Each part's weight, family and arguments. The point mass has no family, and its place."""
        weights, sds = (values.tolist() for values in self.normal_components())
        return [
            (w, "Normal", (0.0, sd)) if sd else (w, "", (0.0,)) for w, sd in zip(weights, sds, strict=True)
        ]

    @property
    def w(self) -> np.ndarray:
        """The parameters; change them with `update_w`."""
        return frozen(self._w)

    @property
    def w_init(self) -> np.ndarray:
        """The parameters as they were first given."""
        return frozen(self._w_init)

    @property
    def wmod(self) -> np.ndarray:
        """The parameters without their constraints; change them with `update_wmod`."""
        return frozen(self._space().free(self.w) if self._wmod is None else self._wmod)

    @property
    def wmod_init(self) -> np.ndarray:
        """`w_init` without its constraints."""
        return frozen(self._space().free(self.w_init))

    @property
    def k(self) -> int:
        """The number of parameters."""
        return len(self.w)

    @property
    def bounds(self) -> list[tuple[None, None]]:
        """The bounds on `wmod`, for SciPy's optimisers: all are open."""
        return [(None, None)] * self.k

    def _sized(self, name: str, values: Any) -> np.ndarray:
        values = checks.vector(name, values)
        if len(values) != self.k:
            raise ValueError(f"`{name}` must have {self.k} entries, but has {len(values)}")
        return values

    def update_w(self, w: Any) -> None:
        """Set the parameters, in place. They are checked against their constraints."""
        self._w, self._wmod = self._checked(self._sized("w", w), "w"), None

    def update_wmod(self, wmod: Any) -> None:
        """Set the parameters, in place, from their values without constraints."""
        space, wmod = self._space(), self._sized("wmod", wmod).copy()
        self._w, self._wmod = space.natural(wmod), wmod

    def wmod_grad(self, grad_w: Any) -> np.ndarray:
        """A gradient in `w`, as a gradient in `wmod`."""
        return self._space().pullback(self.w, self._sized("grad_w", grad_w))

    def copy(self) -> Self:
        """A prior that later updates of this one leave alone."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))  # its arrays are replaced, and never written to
        return other

    def sample(self, size: Any, scale: float | None = None, seed: Any = None) -> np.ndarray:
        """Draw effects. `scale` is σ² for a scaled prior, in place of the one that it carries."""
        prior = self
        if scale is not None and self.is_scaled:
            prior = self._replaced(sigma=math.sqrt(checks.number("scale", scale, 0, HUGE, "a variance")))
        weights, sds = prior.normal_components()
        rng = np.random.default_rng(seed)
        return rng.normal(0.0, rng.choice(sds, size, p=weights))  # type: ignore[return-value]

    def log_marginal(self, x: Any, s: Any) -> np.ndarray:
        """The log density of each estimate; 0 for a row whose `s` is 0 or inf."""
        x, s, shape = checks.estimates(x, s)
        return self._each_row("log_marginal", x, s)[0][0].reshape(shape)

    def shrink(self, x: Any, s: Any) -> np.ndarray:
        """The posterior means alone, which is quicker than `posterior`."""
        x, s, shape = checks.estimates(x, s)
        self._check_limit(s)
        return self._each_row("mean", x, s)[0][0].reshape(shape)

    def gradient(self, x: Any, s: Any) -> tuple[float, np.ndarray]:
        """The log-likelihood, and its gradient in `w`."""
        outcome = self._run_known("gradient", *checks.estimates(x, s)[:2])[0]
        return outcome.loglik, self._chain(outcome)

    @property
    def kernels(self) -> UpdateKernels:
        """The update kernels, for `@njit` code."""
        fixed = self._fixed()
        if "_kernels" not in vars(self) or not np.array_equal(fixed, self._kernels[0]):
            kernels = UpdateKernels(self._family(), fixed, self._space())
            self._kernels: tuple[np.ndarray, UpdateKernels] = fixed, kernels
        return self._kernels[1]

    @property
    def source(self) -> str:
        """The generated Python."""
        return self._family().module.source

    def _check_limit(self, s: np.ndarray) -> None:
        """Refuse rows with s = inf if the formulas lose their digits there."""

    def _is_centred_normal(self) -> bool:
        """Whether it has `normal_components`."""
        return False

    def _require_mode(self) -> None:
        """Refuse a prior whose mode is still to be estimated."""

    def _is_linear(self) -> bool:
        """Whether `w` holds weights that sum to 1 and nothing else, which makes the likelihood concave."""
        return False

    def _public(self) -> Any:
        """The prior as its user knows it."""
        return self

    def _replaced(self, **attributes: Any) -> Self:
        """A copy with some attributes changed, unchecked."""
        changed = object.__new__(type(self))
        vars(changed).update(vars(self), _wmod=None, **attributes)
        return changed

    def _at(self, wmod: np.ndarray) -> Self:
        return self._replaced(_w=self._space().natural(wmod))

    def _table(self) -> np.ndarray:
        return self._family().table(self._w, self._fixed())

    def _run(self, job: str, x: np.ndarray, s: np.ndarray, extra: np.ndarray = NO_EXTRA) -> Outcome:
        try:
            return self._family().run(job, x, s, self._table(), extra)
        except NotFiniteError:
            checks.estimates_are_valid(x, s)
            raise

    def _run_known(self, job: str, x: np.ndarray, s: np.ndarray) -> tuple[Outcome, np.ndarray | None]:
        """A job on users' rows, and which of them are missing. Only a refusal costs a search for those."""
        try:
            return self._run(job, x, s), None
        except ValueError:
            x, s, missing = checks.without_missing(x, s)
            if missing is None:
                raise
        return self._run(job, x, s), missing

    def _each_row(self, job: str, x: np.ndarray, s: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        outcome, missing = self._run_known(job, x, s)
        if missing is not None:
            outcome.rows[0, missing] = np.nan
        return outcome.rows, missing

    def _log_null_mass(self) -> tuple[float, np.ndarray] | None:
        """The log probability of the point mass and its gradient in `w`, if there is one."""
        raise NotImplementedError

    def _has_mass_at_zero(self) -> bool:
        raise NotImplementedError

    def _null_place(self) -> float:
        """Where the point mass is, if there is one."""
        raise NotImplementedError

    def _has_location(self) -> bool:
        """Whether a fit shifts the prior, or a part of it."""
        raise NotImplementedError

    def _pseudocounts(self, null_weight: float) -> np.ndarray:
        """The penalty on weights as a Dirichlet prior: rows that are added to each one's count."""
        null = self._log_null_mass()
        return np.zeros(len(self._w)) if null is None else (null_weight - 1) * (null[1] != 0)

    def _reach(self, s: float) -> tuple[float, float]:
        """The least and the greatest effect, if the prior is all on one side of its point mass."""
        place, sides = self._null_place(), np.array([-s, s])
        step = np.copysign(max(1e-9 * s, 4 * np.spacing(abs(place))), sides)
        below, above = self._run("tails", place + sides, np.full(2, s), place + step).rows
        if below[0] + above[1] == 0:  # a point mass alone says nothing of sides
            return -np.inf, np.inf
        least = -np.inf if below[0] > 0 else place
        greatest = np.inf if above[1] > 0 else place
        return least, greatest

    def _penalty(self, null_weight: float) -> tuple[float, np.ndarray]:
        """ashr's penalty, (null_weight - 1) log(point mass), and its gradient in `w`."""
        null = self._log_null_mass() if null_weight > 1 else None
        if null is None:
            return 0.0, np.zeros(len(self._w))
        return (null_weight - 1) * null[0], (null_weight - 1) * null[1]

    def _chain(self, outcome: Outcome) -> np.ndarray:
        """The gradient in `w`."""
        slopes = np.empty(len(self._w))
        self._family().kernel("chain_rule")(self._w, self._fixed(), outcome.scores, slopes)
        return slopes

    def _free_gradient(self, outcome: Outcome, added: Any = 0.0) -> np.ndarray:
        """The gradient in `wmod`, with a penalty's gradient in `w` added."""
        with np.errstate(all="ignore"):
            return self._space().pullback(self._w, self._chain(outcome) + added)


class BoundedPrior(Prior):
    """A prior with a few named parameters, each between its own limits."""

    _names: tuple[str, ...]
    _limits: np.ndarray

    @functools.cached_property
    def _box(self) -> parameters.Space:
        return parameters.Space(self._limits)

    def _space(self) -> parameters.Space:
        return self._box

    def _features(self) -> np.ndarray:
        """The log point mass, its place, that log's slopes, and the length that each parameter sets."""
        features = np.empty(2 + 2 * len(self._w))
        self._family().kernel("features")(self._w, self._fixed(), features)
        return features

    def _log_null_mass(self) -> tuple[float, np.ndarray] | None:
        if not self._family().functions.HAS_POINT:
            return None
        features = self._features()
        return float(features[0]), features[2 : 2 + len(self._w)]

    def _null_place(self) -> float:
        return float(self._features()[1])

    def _has_mass_at_zero(self) -> bool:
        return self._family().functions.HAS_ZERO

    def _roles(self) -> np.ndarray:
        return np.array(self._family().functions.ROLES, np.intp)

    def _has_location(self) -> bool:
        return Role.LOCATION in self._family().functions.ROLES

    def _check_limit(self, s: np.ndarray) -> None:
        if (is_infinite := s == np.inf).any():
            try:
                huge_errors = np.array([1e-5, 1.0]) * UNINFORMATIVE * self._table()[0]
                mean, sd = self._run("moments", np.zeros(2), huge_errors).rows
            except NotFiniteError:
                mean = sd = np.full(2, np.nan)
            if not abs(mean[0] - mean[1]) + abs(sd[0] - sd[1]) <= 1e-9 * (sd[0] + abs(mean[0])):
                raise NotFiniteError(
                    f"`s` is inf in row {is_infinite.argmax()}, but this prior's formula gives no mean "
                    "and variance in that limit; leave such rows out"
                )

    def _checked(self, w: Any, name: str) -> np.ndarray:
        for parameter, value, low, high in zip(self._names, w, *self._limits, strict=True):
            # A proportion may sit on a limit; a scale on its only limit is degenerate.
            if not (low <= value <= high if np.isfinite([low, high]).all() else low < value < high):
                raise ValueError(
                    f"`{parameter}` in `{name}` must be between {low:g} and {high:g}, but is {value:g}"
                )
        return np.array(w, dtype=np.float64)
