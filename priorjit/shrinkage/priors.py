"""The shrinkage priors: what they share, and the two that are built in."""

from __future__ import annotations

import copy
import math
import sys
from typing import Any, Self

import numpy as np

from priorjit.shrinkage import checks, parameters
from priorjit.shrinkage.kernels import NO_EXTRA, FamilyKernels, Kernels, Outcome, family_kernels
from priorjit.shrinkage.storage import Stored

MOST_COMPONENTS = 2000
_TINY, _HUGE = sys.float_info.min, sys.float_info.max


def _frozen(values: Any) -> np.ndarray:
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

    def _family(self) -> FamilyKernels:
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

    @property
    def w(self) -> np.ndarray:
        """The parameters; change them with `update_w`."""
        return _frozen(self._w)

    @property
    def w_init(self) -> np.ndarray:
        return _frozen(self._w_init)

    @property
    def wmod(self) -> np.ndarray:
        """The parameters without their constraints; change them with `update_wmod`."""
        space = self._space()
        return _frozen(space.free(space.setting, self.w) if self._wmod is None else self._wmod)

    @property
    def wmod_init(self) -> np.ndarray:
        space = self._space()
        return _frozen(space.free(space.setting, self.w_init))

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
        self._w, self._wmod = self._checked(self._sized("w", w), "w"), None

    def update_wmod(self, wmod: Any) -> None:
        space, wmod = self._space(), self._sized("wmod", wmod).copy()
        self._w, self._wmod = space.natural(space.setting, wmod), wmod

    def wmod_grad(self, grad_w: Any) -> np.ndarray:
        """A gradient in `w`, as a gradient in `wmod`."""
        space = self._space()
        return space.pullback(space.setting, self.w, self._sized("grad_w", grad_w))

    def copy(self) -> Self:
        return copy.deepcopy(self)

    def sample(self, size: Any, scale: float | None = None, seed: Any = None) -> np.ndarray:
        """Draw effects. `scale` is σ² for a scaled prior, in place of the one that it carries."""
        prior = self
        if scale is not None and self.is_scaled:
            prior = self._replaced(sigma=math.sqrt(checks.number("scale", scale, 0, _HUGE, "a variance")))
        weights, sds = prior.normal_components()
        rng = np.random.default_rng(seed)
        return rng.normal(0.0, rng.choice(sds, size, p=weights))  # type: ignore[return-value]

    def log_marginal(self, x: Any, s: Any) -> np.ndarray:
        """The log density of each estimate; 0 for a row whose `s` is 0 or inf."""
        x, s, shape = checks.estimates(x, s)
        return self._run("log_marginal", x, s).rows[0].reshape(shape)

    def shrink(self, x: Any, s: Any) -> np.ndarray:
        """The posterior means alone, which is quicker than `posterior`."""
        x, s, shape = checks.estimates(x, s)
        self._check_limit(s)
        return self._run("mean", x, s).rows[0].reshape(shape)

    def gradient(self, x: Any, s: Any) -> tuple[float, np.ndarray]:
        """The log-likelihood, and its gradient in `w`."""
        outcome = self._run("gradient", *checks.estimates(x, s)[:2])
        return outcome.loglik, self._chain(outcome)

    @property
    def kernels(self) -> Kernels:
        """The update kernels, for `@njit` code."""
        fixed = self._fixed()
        if "_kernels" not in vars(self) or not np.array_equal(fixed, self._kernels[0]):
            self._kernels: tuple[np.ndarray, Kernels] = (
                fixed,
                Kernels(self._family(), fixed, self._space(), self.k),
            )
        return self._kernels[1]

    @property
    def source(self) -> str:
        """The generated Python."""
        return self._family().module.source

    def _check_limit(self, s: np.ndarray) -> None:
        """Refuse rows with s = inf if the formulas lose their digits there."""

    def _replaced(self, **attributes: Any) -> Self:
        """A copy with some attributes changed, unchecked."""
        changed = object.__new__(type(self))
        vars(changed).update(vars(self), _wmod=None, **attributes)
        return changed

    def _at(self, wmod: np.ndarray) -> Self:
        space = self._space()
        return self._replaced(_w=space.natural(space.setting, wmod))

    def _table(self) -> np.ndarray:
        with np.errstate(all="ignore"):  # the kernels report what is not finite
            return self._family().functions.make_table(self._w, self._fixed())

    def _run(self, job: str, x: np.ndarray, s: np.ndarray, extra: np.ndarray = NO_EXTRA) -> Outcome:
        return self._family().run(job, x, s, self._table(), extra)

    def _chain(self, outcome: Outcome) -> np.ndarray:
        """The gradient in `w`."""
        with np.errstate(all="ignore"):
            return self._family().functions.chain(self._w, outcome.scores)

    def _free_gradient(self, outcome: Outcome) -> np.ndarray:
        space = self._space()
        with np.errstate(all="ignore"):
            return space.pullback(space.setting, self._w, self._chain(outcome))


def _built_in(name: str) -> FamilyKernels:
    def describe() -> Any:
        from priorjit.shrinkage import families

        return getattr(families, name)()

    return family_kernels(name, describe)


class Ash(Prior):
    """Adaptive shrinkage: a mixture of zero-mean normals on a fixed grid, with weights to be learnt.

    `sk` holds **standard deviations**; 0 is a point mass, and None lets a fit choose the grid.
    `wk` gives the starting weights; otherwise the first is `sparsity` and the others are equal.
    `smbase` is the base of the softmax from `wmod` to `w`. If `scaled`, a regression reads `sk` in units
    of its residual standard deviation. A fitted prior keeps the unit of its grid as `sigma`.
    """

    _stored = ("_sk", "_w", "_w_init", "_sparsity", "smbase", "is_scaled", "sigma")

    def __init__(
        self,
        sk: Any = None,
        wk: Any = None,
        smbase: float = math.e,
        sparsity: float | None = None,
        scaled: bool = True,
    ) -> None:
        self.smbase = checks.number("smbase", smbase, _TINY, _HUGE, "positive")
        if self.smbase == 1:
            raise ValueError("`smbase` must not be 1, which would make all weights equal for ever")
        self._sparsity = (
            None if sparsity is None else checks.number("sparsity", sparsity, 0, 1, "from 0 to 1")
        )
        self.is_scaled = bool(scaled)
        self.sigma: float | None = None
        self._sk: Any = None
        self._w = self._w_init = None
        if sk is not None:
            self._set_grid(checks.vector("sk", np.atleast_1d(sk)), wk)
        elif wk is not None:
            raise ValueError("`wk` needs the grid `sk` that it gives weights to")

    def _set_grid(self, sk: np.ndarray, wk: Any = None) -> None:
        size = len(sk)
        if not 1 <= size <= MOST_COMPONENTS:
            raise ValueError(f"`sk` must have 1 to {MOST_COMPONENTS} entries, but has {size}")
        checks.require("sk", sk, sk >= 0, "a standard deviation, 0 or more")
        self._sk, self._w = sk.copy(), np.full(size, 1 / size)
        if wk is not None:
            self._w = self._checked(self._sized("wk", np.atleast_1d(wk)), "wk")
        elif self._sparsity is not None and size > 1:
            self._w = np.append(self._sparsity, np.full(size - 1, (1 - self._sparsity) / (size - 1)))
        self._w_init = self._w

    def _on_grid(self, sk: np.ndarray) -> Ash:
        prior = self._replaced()
        prior._set_grid(sk)
        return prior

    def _require_grid(self) -> None:
        if self._sk is None:
            raise ValueError("this Ash has no grid yet: give it `sk`, or use the `.prior` of a fit")

    def _checked(self, w: Any, name: str) -> np.ndarray:
        checks.require(name, w, w >= -1e-12, "0 or more")
        if abs(w.sum() - 1) > 1e-6:
            raise ValueError(f"`{name}` must sum to 1, but sums to {w.sum():.8g}")
        return np.maximum(w, 0) / np.maximum(w, 0).sum()

    def _family(self) -> FamilyKernels:
        return _built_in("ash")

    def _space(self) -> parameters.Space:
        return parameters.simplex(math.log(self.smbase))

    def _fixed(self) -> np.ndarray:
        self._require_grid()
        return self._sk * (1.0 if self.sigma is None else self.sigma)

    @property
    def sk(self) -> np.ndarray | None:
        return None if self._sk is None else _frozen(self._sk)

    @property
    def w(self) -> np.ndarray:
        """The weights; change them with `update_w`."""
        self._require_grid()
        return super().w

    @property
    def w_init(self) -> np.ndarray:
        self._require_grid()
        return super().w_init

    @property
    def prior_type(self) -> str:  # type: ignore[override]
        return "ash_scaled" if self.is_scaled else "ash"

    def normal_components(self) -> tuple[np.ndarray, np.ndarray]:
        return self.w.copy(), self._fixed()

    normal_components.__doc__ = Prior.normal_components.__doc__

    def __repr__(self) -> str:
        if self._sk is None:
            return f"Ash(scaled={self.is_scaled})"
        used = [
            f"{w:.3g} N(0, {sd:.3g}²)" for w, sd in zip(*self.normal_components(), strict=True) if w >= 5e-5
        ]
        return f"<Ash on {self.k} components: {' + '.join(used[:6])}{' + …' * (len(used) > 6)}>"


class BoundedPrior(Prior):
    """A prior with a few named parameters, each between its own limits."""

    _names: tuple[str, ...]
    _limits: np.ndarray

    def _space(self) -> parameters.Space:
        return parameters.box(self._limits)

    def _checked(self, w: Any, name: str) -> np.ndarray:
        for parameter, value, low, high in zip(self._names, w, *self._limits, strict=True):
            # A proportion may sit on a limit; a scale on its only limit is degenerate.
            if not (low <= value <= high if np.isfinite([low, high]).all() else low < value < high):
                raise ValueError(
                    f"`{parameter}` in `{name}` must be between {low:g} and {high:g}, but is {value:g}"
                )
        return np.array(w, dtype=np.float64)


class PointNormal(BoundedPrior):
    """Spike and slab: mass `sparsity` at zero, and the rest on N(0, `s2`). `s2` is a variance.

    As in GradVI, `w` is [1 - sparsity, s2].
    """

    prior_type = "point_normal"
    _stored = ("_w", "_w_init")
    _names = ("1 - sparsity", "s2")
    _limits = np.array([[0.0, 0.0], [1.0, np.inf]])

    def __init__(self, sparsity: float = 0.5, s2: float = 1.0) -> None:
        sparsity = checks.number("sparsity", sparsity, 0, 1, "from 0 to 1")
        s2 = checks.number("s2", s2, _TINY, _HUGE, "a positive variance")
        self._w = self._w_init = np.array([1 - sparsity, s2])

    def _family(self) -> FamilyKernels:
        return _built_in("point_normal")

    @property
    def sparsity(self) -> float:
        # 1 - (1 - 0.1) is not 0.1, so prefer the short number that gives the same slab.
        exact = 1 - float(self._w[0])
        return round(exact, 15) if 1 - round(exact, 15) == self._w[0] else exact

    @property
    def s2(self) -> float:
        return float(self._w[1])

    def normal_components(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array([self.sparsity, self._w[0]]), np.array([0.0, math.sqrt(self.s2)])

    normal_components.__doc__ = Prior.normal_components.__doc__

    def __repr__(self) -> str:
        return f"PointNormal(sparsity={self.sparsity:.6g}, s2={self.s2:.6g})"


def checked_prior(g: Any) -> Prior:
    """A private copy of the argument `g`, which defaults to an Ash with no grid."""
    if g is not None and not isinstance(g, Prior):
        raise TypeError(f"`g` must be an Ash(...), PointNormal(...) or ShrinkagePrior(...), not {g!r}")
    return Ash() if g is None else g.copy()
