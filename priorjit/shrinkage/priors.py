"""The two shrinkage priors that are built in. Pickles name this module."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from priorjit.model.shrinkage import PARTS, ash_part
from priorjit.runtime.mixture_kernels import MixtureKernels, mixture_kernels, weight_formulas
from priorjit.shrinkage import checks, parameters
from priorjit.shrinkage.base import MOST_COMPONENTS, BoundedPrior, Prior, frozen
from priorjit.simd.elementary import HUGE, TINY


@functools.cache
def _built_in(name: str, *options: Any) -> MixtureKernels:
    def describe() -> Any:
        from priorjit.derive.convolution import declared

        return getattr(declared, name)(*options)

    return mixture_kernels((name, *options), describe)


class Ash(Prior):
    """Adaptive shrinkage: a mixture of parts on a fixed grid of sizes, with weights to be learnt.

    `sk` holds **standard deviations**; 0 is a point mass, and None lets a fit choose the grid.
    `wk` gives the starting weights; otherwise the first is `sparsity` and the others are equal.
    `smbase` is the base of the softmax from `wmod` to `w`. If `scaled`, a regression reads `sk` in units
    of its residual standard deviation. A fitted prior keeps the unit of its grid as `sigma`.

    Other `parts` than "normal" are uniform, and reach `sk` from the `mode`: both ways ("uniform"), upward
    ("positive"), or each way on its own ("half-uniform", whose grid gains the negative sizes unless it has
    some). `mode` is a number, or "estimate". Only normal parts about 0 are ever `scaled`.
    """

    _stored = ("_sk", "_w", "_w_init", "_sparsity", "smbase", "is_scaled", "sigma", "parts", "mode")
    _defaults = {"parts": "normal", "mode": 0.0}

    def __init__(
        self,
        sk: Any = None,
        wk: Any = None,
        smbase: float = math.e,
        sparsity: float | None = None,
        scaled: bool = True,
        *,
        parts: str = "normal",
        mode: float | str = 0,
    ) -> None:
        if not isinstance(parts, str) or parts not in PARTS:
            raise ValueError(f"`parts` must be one of {PARTS}, not {parts!r}")
        if isinstance(mode, str) and mode != "estimate":
            raise ValueError(f'`mode` must be a number or "estimate", not {mode!r}')
        self.parts = parts
        self.mode: Any = mode if isinstance(mode, str) else checks.number("mode", mode, -HUGE, HUGE, "finite")
        self.smbase = checks.number("smbase", smbase, TINY, HUGE, "positive")
        if self.smbase == 1:
            raise ValueError("`smbase` must not be 1, which would make all weights equal for ever")
        self._sparsity = (
            None if sparsity is None else checks.number("sparsity", sparsity, 0, 1, "from 0 to 1")
        )
        self.is_scaled = bool(scaled) and self._is_centred_normal()
        self.sigma: float | None = None
        self._sk: Any = None
        self._w = self._w_init = None
        if sk is not None:
            self._set_grid(checks.vector("sk", np.atleast_1d(sk)), wk)
        elif wk is not None:
            raise ValueError("`wk` needs the grid `sk` that it gives weights to")

    def _set_grid(self, sk: np.ndarray, wk: Any = None) -> None:
        if self.parts != "half-uniform":
            checks.require(
                "sk",
                sk,
                sk >= 0,
                "a standard deviation, 0 or more" if self.parts == "normal" else "0 or more",
            )
        elif (sk >= 0).all():
            sk = np.append(sk, -sk[sk > 0])
        size = len(sk)
        if not 1 <= size <= MOST_COMPONENTS:
            raise ValueError(f"`sk` must have 1 to {MOST_COMPONENTS} entries, but has {size}")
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

    def _require_mode(self) -> None:
        if self.mode == "estimate":
            raise ValueError(
                "only fit_normal_means can estimate the `mode` of an Ash: use its `.prior`, or give a number"
            )

    def _checked(self, w: Any, name: str) -> np.ndarray:
        checks.require(name, w, w >= -1e-12, "0 or more")
        if abs(w.sum() - 1) > 1e-6:
            raise ValueError(f"`{name}` must sum to 1, but sums to {w.sum():.8g}")
        return np.maximum(w, 0) / np.maximum(w, 0).sum()

    def _family(self) -> MixtureKernels:
        return _built_in("ash", self.parts == "normal", not self._is_centred_normal())

    def _space(self) -> parameters.Space:
        return parameters.simplex(len(self.w), math.log(self.smbase))

    def _sizes(self) -> np.ndarray:
        """The grid in the effect's own units."""
        self._require_grid()
        return self._sk if self.sigma is None else self._sk * self.sigma

    def _fixed(self) -> np.ndarray:
        if self._is_centred_normal():
            return self._sizes()
        self._require_mode()
        return np.concatenate([self._sizes(), [self.mode, self.parts == "uniform"]])

    def _narrowest(self) -> int:
        return int(np.abs(self._sk).argmin())

    def _log_null_mass(self) -> tuple[float, np.ndarray] | None:
        if self._sk[first := self._narrowest()] != 0:
            return None
        formulas, slopes = weight_formulas(), np.zeros(len(self._sk))
        slopes[first] = formulas.log_mass_slope(self._w[first])
        return float(formulas.log_mass(self._w[first])), slopes

    def _null_place(self) -> float:
        return self.mode

    def _has_mass_at_zero(self) -> bool:
        return self.mode == 0 and (self._sk is None or not self._sk.all())

    def _has_location(self) -> bool:
        return self.mode == "estimate"

    def _is_linear(self) -> bool:
        return True

    def _is_centred_normal(self) -> bool:
        return self.parts == "normal" and self.mode == 0

    @property
    def sk(self) -> np.ndarray | None:
        """The grid of sizes, in units of `sigma` if that is set; None until a fit has chosen one."""
        return None if self._sk is None else frozen(self._sk)

    @property
    def w(self) -> np.ndarray:
        """The weights; change them with `update_w`."""
        self._require_grid()
        return super().w

    @property
    def w_init(self) -> np.ndarray:
        """The weights as they were first given."""
        self._require_grid()
        return super().w_init

    @property
    def prior_type(self) -> str:  # type: ignore[override]
        """GradVI's name for this kind of prior."""
        return "ash_scaled" if self.is_scaled else "ash"

    def normal_components(self) -> tuple[np.ndarray, np.ndarray]:
        """The weights and standard deviations, in the effect's own units. One of 0 is the point mass."""
        if not self._is_centred_normal():
            raise ValueError("only an Ash with normal parts and a mode of 0 has zero-mean normal components")
        return self.w.copy(), self._sizes().copy()

    def mixture_parts(self) -> list[tuple[float, str, tuple[float, ...]]]:
        """Each part's weight, family and arguments. The point mass has no family, and its place."""
        self._require_mode()
        return [
            (w, *ash_part(self.parts, self.mode, min(size, 0.0), max(size, 0.0)))
            if size
            else (w, "", (self.mode,))
            for w, size in zip(self.w.tolist(), self._sizes().tolist(), strict=True)
        ]

    def sample(self, size: Any, scale: float | None = None, seed: Any = None) -> np.ndarray:
        """Draw effects. `scale` is σ² for a scaled prior, in place of the one that it carries."""
        if self._is_centred_normal():
            return super().sample(size, scale, seed)
        self._require_mode()
        rng = np.random.default_rng(seed)
        sizes = rng.choice(self._sizes(), size, p=self.w)
        family, arguments = ash_part(self.parts, self.mode, np.minimum(sizes, 0), np.maximum(sizes, 0))
        return getattr(rng, family.lower())(*arguments)

    def __repr__(self) -> str:
        if self._sk is None or self.mode == "estimate":
            options = f"parts={self.parts!r}, mode={self.mode!r}"
            return f"Ash(scaled={self.is_scaled})" if self._is_centred_normal() else f"Ash({options})"
        texts = {"": "at {:.3g}", "Normal": "N({:.3g}, {:.3g}²)", "Uniform": "U({:.3g}, {:.3g})"}
        used = [
            f"{w:.3g} {texts[family].format(*arguments)}"
            for w, family, arguments in self.mixture_parts()
            if w >= 5e-5
        ]
        return f"<Ash on {self.k} components: {' + '.join(used[:6])}{' + …' * (len(used) > 6)}>"


class PointNormal(BoundedPrior):
    """Spike and slab: mass `sparsity` at zero, and the rest on N(0, `s2`). `s2` is a variance.

    As in GradVI, `w` is [1 - sparsity, s2], and None stands for a default.
    """

    prior_type = "point_normal"
    _stored = ("_w", "_w_init")
    _names = ("1 - sparsity", "s2")
    _limits = np.array([[0.0, 0.0], [1.0, np.inf]])
    _box = parameters.Space(_limits)

    def __init__(self, sparsity: float | None = 0.5, s2: float | None = 1.0) -> None:
        sparsity = checks.number("sparsity", 0.5 if sparsity is None else sparsity, 0, 1, "from 0 to 1")
        s2 = checks.number("s2", 1.0 if s2 is None else s2, TINY, HUGE, "a positive variance")
        self._w = self._w_init = np.array([1 - sparsity, s2])

    def _family(self) -> MixtureKernels:
        return _built_in("point_normal")

    def _is_centred_normal(self) -> bool:
        return True

    def _check_limit(self, s: np.ndarray) -> None:
        """Its formulas keep their digits."""

    @property
    def sparsity(self) -> float:
        """The probability that an effect is exactly 0."""
        # 1 - (1 - 0.1) is not 0.1, so prefer the short number that gives the same slab.
        exact = 1 - float(self._w[0])
        return round(exact, 15) if 1 - round(exact, 15) == self._w[0] else exact

    @property
    def s2(self) -> float:
        """The variance of the effects that are not 0."""
        return float(self._w[1])

    def normal_components(self) -> tuple[np.ndarray, np.ndarray]:
        """The weights and standard deviations, in the effect's own units. One of 0 is the point mass."""
        return np.array([self.sparsity, self._w[0]]), np.array([0.0, math.sqrt(self.s2)])

    def __repr__(self) -> str:
        return f"PointNormal(sparsity={self.sparsity:.6g}, s2={self.s2:.6g})"


def as_shrinkage_prior(g: Any) -> Prior:
    if isinstance(g, Prior):
        return g
    from priorjit.shrinkage.declared import DeclaredPrior

    return DeclaredPrior(g)


def checked_prior(g: Any) -> Prior:
    """A private copy of the argument `g`, which defaults to an Ash with no grid."""
    return Ash() if g is None else as_shrinkage_prior(g).copy()
