"""Users' own shrinkage priors, from a log marginal in SymPy."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from priorjit.runtime.mixture_kernels import MixtureKernels, mixture_kernels
from priorjit.shrinkage import checks
from priorjit.shrinkage.base import MOST_COMPONENTS, BoundedPrior


def _start_and_limits(symbol: Any, given: Any) -> tuple[float, float, float]:
    if not isinstance(given, tuple | list):  # a start alone
        given = (given, 0 if symbol.is_nonnegative else None, None)
    if len(given) != 3:
        raise ValueError(
            f"parameter `{symbol}` needs (start, low, high), with None for no bound, not {given}"
        )
    start, low, high = given
    low, high = -np.inf if low is None else low, np.inf if high is None else high
    start, low, high = (
        checks.number(str(symbol), v, -np.inf, np.inf, "a number") for v in (start, low, high)
    )
    if not low < high:
        raise ValueError(f"the bounds of `{symbol}` must be in order, but are {low:g} and {high:g}")
    return start, low, high


class ShrinkagePrior(BoundedPrior):
    """A prior given by the log density of x = effect + N(0, v); everything else is derived.

    `log_marginal` is a SymPy expression in the symbols `x`, `v` and the parameters, or a list of
    (weight, expression) components. `parameters` maps each symbol to (start, low, high), with None for
    no bound. The lfsr and intervals are derived too where a component's posterior is a point, a normal
    or a truncated normal. For any other, give P(effect <= b | x) in the symbol `b`, as the
    component's third item or, for a single expression, as `cdf`.
    """

    prior_type = "custom"
    _stored = ("_components", "_names", "_limits", "_w", "_w_init")

    def __init__(
        self,
        log_marginal: Any,
        x: Any,
        v: Any,
        parameters: Mapping[Any, Any] | None = None,
        *,
        cdf: Any = None,
        b: Any = None,
    ) -> None:
        import sympy as sp

        from priorjit.derive.convolution import marginals

        if not isinstance(log_marginal, list | tuple):
            log_marginal = [(1, log_marginal) if cdf is None else (1, log_marginal, cdf)]
        elif cdf is not None:
            raise ValueError("with a list of components, give each one's CDF as its third item, not as `cdf`")
        if not 1 <= len(log_marginal) <= MOST_COMPONENTS:
            raise ValueError(f"`log_marginal` must have 1 to {MOST_COMPONENTS} components")
        components = []
        for index, parts in enumerate(log_marginal):
            is_sequence = isinstance(parts, tuple | list) and len(parts) in (2, 3)
            if not is_sequence or not all(
                isinstance(part, sp.Expr | int | float | np.number) for part in parts
            ):
                raise TypeError(f"component {index} must be (weight, SymPy expression), not {parts!r}")
            components.append([sp.sympify(part, strict=True) for part in parts])

        by_name = {
            str(symbol): symbol for parts in components for part in parts for symbol in part.free_symbols
        }
        given = {by_name.get(key, key): value for key, value in (parameters or {}).items()}
        for symbol in given:
            if symbol not in by_name.values():
                raise ValueError(f"parameter `{symbol}` appears in no formula")
        symbols = [x, v, *given, *([] if b is None else [b])]
        if not all(isinstance(symbol, sp.Symbol) for symbol in symbols) or len(set(symbols)) < len(symbols):
            raise ValueError("`x`, `v`, `b` and the parameters must be different SymPy symbols")

        names = {x: "x", v: "v"} | {symbol: f"parameter{index}" for index, symbol in enumerate(given)}
        self._components = tuple(
            (
                marginals.encode(weight, names),
                marginals.encode(formula, names),
                *(marginals.encode(part, names | {b: "b"}, corners=True) for part in rest),
            )
            for weight, formula, *rest in components
        )
        settings = np.array([_start_and_limits(*item) for item in given.items()]).reshape(-1, 3)
        self._names, self._limits = tuple(map(str, given)), settings[:, 1:].T.copy()
        self._w = self._w_init = self._checked(settings[:, 0], "parameters")
        marginals.check(self._components, self._limits, self._w)

    def _family(self) -> MixtureKernels:
        def describe() -> Any:
            from priorjit.derive.convolution import marginals

            corners = [self._space().natural(np.full(len(self._w), free)) for free in (-3.0, 0.0, 3.0)]
            return marginals.mixture(self._components, self._limits, corners)

        if "_key" not in vars(self):
            self._key = repr((self._components, self._limits.tolist()))
        return mixture_kernels(self._key, describe)

    @property
    def parameters(self) -> dict[str, float]:
        """The parameters' values by name, in the order of `w`."""
        return dict(zip(self._names, self._w.tolist(), strict=True))

    def __repr__(self) -> str:
        values = ", ".join(f"{name}={value:.6g}" for name, value in self.parameters.items())
        return f"<ShrinkagePrior {values}>"
