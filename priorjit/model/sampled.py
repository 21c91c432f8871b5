"""Distributions that come from numbers: samples, a tabulated density, or a table made in Python."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np

from priorjit.data import files, mixtures, smoothing
from priorjit.families.family import BOUND, NON_NEGATIVE, REAL
from priorjit.language.errors import PriorError
from priorjit.model import laws, multivariate
from priorjit.model.calls import Call
from priorjit.model.graph import Value
from priorjit.tables import layout

OPTIONS = ("weights", "column", "bins", "low", "high")  # of Empirical, after its samples
KEYWORDS = ("log_weights", "burn", "periodic")
TAKE_TEXT = ("samples", "x", "column", "weights", "log_weights", "periodic")


def _digest(*inputs: Any) -> str:
    parts = [
        (v.shape, hashlib.sha256(v.tobytes()).hexdigest()) if isinstance(v, np.ndarray) else v for v in inputs
    ]
    return repr(parts)


def _stored(call: Call, kind: str, compute: Callable[..., Any], *inputs: Any) -> Any:
    """A result that the prior keeps, so that its pickle needs neither the file nor the fit again."""
    key, stored = _digest(kind, *inputs), call.context.stored
    if key not in stored:
        try:
            stored[key] = compute(*inputs)
        except ValueError as error:
            raise PriorError(f"in {call.title}: {error}", call.place(next(iter(call.values)))) from None
    return stored[key]


def _column_choice(call: Call, name: str) -> Any:
    def one(value: Any) -> str | int:
        if not isinstance(value, str) and not (isinstance(value, float) and value % 1 == 0):
            raise call.error(name, "must be a column's name, or its index from 0.")
        return value if isinstance(value, str) else int(value)

    value = call.values[name]
    value = value.tolist() if isinstance(value, np.ndarray) else value
    return value if value is None else [*map(one, value)] if isinstance(value, list) else one(value)


def _linear(call: Call, x: np.ndarray, density: np.ndarray) -> laws.Law:
    key = _digest(x, density)
    if key not in call.context.laws:
        masses = (density[1:] / 2 + density[:-1] / 2) / density.max() * np.diff(x)
        if not 0 < masses.sum() < np.inf:
            raise PriorError(f"in {call.title}: the density must have a positive, finite area.", call.span)
        first, last = np.flatnonzero(masses)[[0, -1]]
        x, density, masses = x[first : last + 2], density[first : last + 2], masses[first : last + 1]
        table = layout.linear(x, density)
        call.context.laws[key] = laws.tabled("Linear", table, x[[0, -1]], layout.bulk_of(x, masses), False)
    return call.context.laws[key]


def _samples(call: Call) -> tuple[np.ndarray, np.ndarray | None]:
    samples, weights, column = call.values["samples"], call.values["weights"], _column_choice(call, "column")
    given = call.array("weights", None, None) if isinstance(weights, np.ndarray) else None
    if isinstance(samples, str):
        chosen = "equal" if given is not None else _column_choice(call, "weights")
        read = _stored(
            call,
            "samples",
            lambda path, *rest: files.read_samples(call.context.folder.file(path), *rest),
            samples,
            column,
            chosen,
        )
        return read[0], read[1] if given is None else given
    if given is None and weights not in (None, "equal"):
        raise call.error("weights", "must be an array with a weight for each sample.")
    samples = call.array("samples", None, *[None] * (2 if np.ndim(samples) > 1 else 1))
    if column is not None:
        if samples.ndim == 1 or not all(
            isinstance(k, int) and 0 <= k < samples.shape[1] for k in np.ravel(column).tolist()
        ):
            raise call.error("column", "must be the index of a column of the samples.")
        samples = samples[:, column]
    return samples, given


def empirical(call: Call) -> laws.Law | list[Value]:
    samples, weights = _samples(call)
    options = [name for name in ("bins", "low", "high") if call.values[name] is not None]
    if samples.ndim == 2 and samples.shape[1] > 1:
        if options:
            raise call.error(options[0], "is for samples of one dimension.", "use `require` to bound these.")
        return multivariate.normal_mixture(
            call, *_stored(call, "mixture", mixtures.fit_normal_mixture, samples, weights)
        )
    bins, low, high = (call.values[name] for name in ("bins", "low", "high"))
    for name in options:
        if name == "bins":
            bins = call.array(name, None, None) if np.ndim(bins) else call.count(name, 1, 1_000_000)
        elif not isinstance(call.number(name, BOUND), float):
            raise call.error(
                name, "cannot depend on other parameters.", "use Truncated(Empirical(...), ...)."
            )
    return _linear(
        call, *_stored(call, "density", smoothing.sample_density, samples.ravel(), weights, bins, low, high)
    )


def tabulated(call: Call) -> laws.Law:
    if isinstance(path := call.values["x"], str):
        column = _column_choice(call, "column")
        read = _stored(
            call, "table", lambda name, c: files.read_density(call.context.folder.file(name), c), path, column
        )
        call.values["x"], call.values["density"] = read
        call.trees["density"] = call.trees["x"]
    x = call.array("x", None, None)
    density = call.array("density", None, len(x))
    call.array("x", REAL, None), call.array("density", NON_NEGATIVE, None)
    if (np.diff(x) <= 0).all():
        x, density = x[::-1], density[::-1]
    if (falls := np.diff(x) < 0).any():
        raise call.error("x", f"must be in increasing order, but it falls after {x[np.argmax(falls)]:.15g}.")
    return _linear(call, x, density)


def panels(call: Call) -> laws.Law:
    """A SciPy distribution, as `model.foreign` tabulated it."""
    knots, coefficients, low, high, whole, location, scale = call.values.values()
    if id(knots) not in call.context.laws:
        bulk = layout.bulk_of(knots, layout.panel_masses(coefficients))
        table = layout.panels(knots, coefficients)
        call.context.laws[id(knots)] = laws.tabled("Panels", table, (low, high), bulk, bool(whole))
    law = call.context.laws[id(knots)]
    if (location, scale) == (0, 1):
        return law
    return laws.Law("Placed", (location, scale), location + scale * low, location + scale * high, (law,))
