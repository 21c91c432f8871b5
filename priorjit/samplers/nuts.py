"""The adapter for nutpie."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from priorjit.prior import Prior
from priorjit.samplers.gradient import log_density

_CHAINS = 4
_ELEMENT = re.compile(r"(\w+)\[([-\d, \[\]]+)\](.*)")


class _Variable(NamedTuple):
    name: str
    positions: np.ndarray  # among the columns, in the variable's shape
    indices: list[list[int]]  # along each axis


def _variables(names: Sequence[str]) -> Iterable[_Variable]:
    """The elements of a plate make one variable, if they fill a grid."""
    groups: dict[str, dict[tuple[int, ...], int]] = {}
    for position, name in enumerate(names):
        found = _ELEMENT.fullmatch(name)
        index = tuple(map(int, re.findall(r"-?\d+", found[2]))) if found else ()
        groups.setdefault(found[1] + found[3] if found else name, {})[index] = position
    for name, elements in groups.items():
        indices = [sorted(set(along)) for along in zip(*elements, strict=False)]
        shape = [len(along) for along in indices]
        if np.prod(shape) == len(elements) and len(set(map(len, elements))) == 1:
            yield _Variable(
                name, np.reshape([elements[i] for i in itertools.product(*indices)], shape), indices
            )
        else:
            yield from (_Variable(names[k], np.array(k), []) for k in elements.values())


def nutpie(
    prior: Prior,
    loglike_and_grad: Any,
    data: Any = None,
    *,
    centred: Iterable[str] = (),
    chains: int = _CHAINS,
    seed: int | None = None,
    **options: Any,
) -> Any:
    """Runs nutpie's NUTS on `log_density`, and returns its trace. Other options go to `nutpie.sample`.

    The trace holds all columns by name, with each plate as one variable.
    """
    from nutpie import sample
    from nutpie.compiled_pyfunc import from_pyfunc

    density = log_density(prior, loglike_and_grad, data, centred=centred, normalised=False)
    variables, starts = list(_variables(prior.names)), density.starts(2 * chains, seed) / density.units

    def value_and_gradient(z: np.ndarray) -> tuple[float, np.ndarray]:
        gradient = np.empty(len(z))
        return density.in_units(z, gradient), gradient

    def named(z: np.ndarray) -> dict[str, np.ndarray]:
        columns = density.columns(z * density.units)
        return {variable.name: np.asarray(columns[variable.positions]) for variable in variables}

    dims = {v.name: tuple(f"{v.name}_dim_{k}" for k in range(len(v.indices))) for v in variables}
    model = from_pyfunc(
        prior.ndim,
        lambda: value_and_gradient,
        lambda *seeds_and_chain: named,
        [np.dtype(float)] * len(variables),
        [variable.positions.shape for variable in variables],
        [variable.name for variable in variables],
        coords={
            dim: np.array(along)
            for v in variables
            for dim, along in zip(dims[v.name], v.indices, strict=True)
        },
        dims=dims,
        make_initial_point_fn=lambda chain_seed: starts[chain_seed % len(starts)],  # it gives no chain number
    )
    return sample(model, chains=chains, seed=seed, **options)
