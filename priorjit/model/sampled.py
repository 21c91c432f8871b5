"""Distributions that come from numbers: samples, a tabulated density, or a table made in Python."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np

from priorjit.data import files, formats, smoothing
from priorjit.data.tables import SampleTable
from priorjit.families.family import BOUND
from priorjit.language.errors import PriorError
from priorjit.model import joint, laws, multivariate
from priorjit.model.calls import Call
from priorjit.model.graph import ELEMENTS_PER_OPERATION, Node, Value
from priorjit.tables import layout

OPTIONS = ("weights", "column", "bins", "low", "high")  # of Empirical, after its samples
KEYWORDS = ("log_weights", "burn", "periodic")
TAKE_TEXT = ("samples", "x", "column", "weights", "log_weights", "periodic", "parts")
_MOST_TURNS = 2  # off a periodic column's circle, as a sum of three angles may be


def _digest(*inputs: Any) -> str:
    parts = [
        (v.shape, hashlib.sha256(v.ravel().data).hexdigest()) if isinstance(v, np.ndarray) else v
        for v in inputs
    ]
    return repr(parts)


def _reported(call: Call, compute: Callable[..., Any], *inputs: Any) -> Any:
    try:
        return compute(*inputs)
    except ValueError as error:
        raise PriorError(f"in {call.title}: {error}", call.place(next(iter(call.values)))) from None


def stored(call: Call, kind: str, compute: Callable[..., Any], *inputs: Any) -> Any:
    """A result that the prior keeps, so that its pickle needs neither the file nor the fit again."""
    key, stored = _digest(kind, *inputs), call.context.stored
    if key not in stored:
        stored[key] = _reported(call, compute, *inputs)
    return stored[key]


def column_choice(call: Call, name: str) -> Any:
    def one(value: Any) -> str | int:
        if not isinstance(value, str) and not (isinstance(value, float) and value % 1 == 0):
            raise call.error(name, "must be a column's name, or its index from 0.")
        return value if isinstance(value, str) else int(value)

    value = call.values[name]
    value = value.tolist() if isinstance(value, np.ndarray) else value
    if isinstance(value, list) and not value:
        raise call.error(name, "is an empty list.")
    return value if value is None else [*map(one, value)] if isinstance(value, list) else one(value)


def linear(call: Call, x: np.ndarray, density: np.ndarray) -> laws.Law:
    key = _digest(x, density)
    if key not in call.context.laws:
        call.graph.spend(len(x) / ELEMENTS_PER_OPERATION)
        masses = (density[1:] / 2 + density[:-1] / 2) / density.max() * np.diff(x)
        if not 0 < masses.sum() < np.inf:
            raise PriorError(f"in {call.title}: the density must have a positive, finite area.", call.span)
        first, last = np.flatnonzero(masses)[[0, -1]]
        x, density, masses = x[first : last + 2], density[first : last + 2], masses[first : last + 1]
        table = layout.linear(x, density)
        call.context.laws[key] = laws.tabled("Linear", table, x[[0, -1]], layout.bulk_of(x, masses), False)
    return call.context.laws[key]


def _from_files(call: Call, names: list[str], choice: files.Choice) -> tuple[Any, ...]:
    def read(*_: Any) -> tuple[Any, ...]:
        folder = call.context.folder
        paths = [path for name in names for path in formats.chain_files(folder.file(name))]
        folder.inputs += [*paths, *(other for path in paths for other in formats.companions(path))]
        return tuple(files.read_samples(paths, choice))

    # The first stored format chose columns by other rules, and its pickles keep what it read.
    if first := call.context.stored.get(_digest("samples", names[0], choice.column, choice.weights)):
        return *first, None
    return stored(call, "chains", read, names, *choice)


def _from_array(call: Call, choice: files.Choice) -> tuple[Any, ...]:
    for name in ("weights", "log_weights"):
        if getattr(choice, name) not in (None, "equal"):
            raise call.error(name, "must be an array with a weight for each sample.")
    samples = call.array("samples", None, *[None] * (2 if np.ndim(call.values["samples"]) > 1 else 1))
    if choice.column is not None:
        indices = np.ravel(choice.column).tolist()
        if samples.ndim == 1 or not all(isinstance(k, int) and 0 <= k < samples.shape[1] for k in indices):
            raise call.error("column", "must be the index of a column of the samples.")
        samples = samples[:, choice.column]  # type: ignore[index]
    return samples, None, None


def _past_burn_in(chains: np.ndarray, share: float) -> np.ndarray:
    """Which rows are left when each chain loses its first share."""
    order, lengths = np.argsort(chains, kind="stable"), np.bincount(chains)
    first_kept = np.cumsum(lengths) - lengths + np.round(share * lengths)
    kept = np.empty(len(chains), bool)
    kept[order] = np.arange(len(chains)) >= np.repeat(first_kept, lengths)
    return kept


def _samples(call: Call) -> tuple[np.ndarray, np.ndarray | None]:
    source, burn = call.values["samples"], call.values["burn"]
    if burn is not None and not (isinstance(burn, float) and 0 <= burn < 1):
        raise call.error("burn", "must be a share of each chain, from 0 to below 1.", "write, say, burn=0.3.")
    arrays = {
        name: call.array(name, None, None)
        for name in ("weights", "log_weights")
        if isinstance(call.values[name], np.ndarray)
    }
    column = column_choice(call, "column")
    choice = files.Choice(
        column,
        "equal" if "weights" in arrays else column_choice(call, "weights"),
        None if "log_weights" in arrays else column_choice(call, "log_weights"),
        call.targets if column is None else [],
        by_chain=bool(burn),
    )
    if isinstance(source, str | list):
        names = [source] if isinstance(source, str) else source
        if not all(isinstance(name, str) for name in names):
            raise call.error("samples", "must be a list of files or of numbers, not of both.")
        samples, weights, chains = _from_files(call, names, choice)
    elif isinstance(source, SampleTable):
        samples, weights, chains = _reported(call, files.samples_in, [source], choice)
    else:
        samples, weights, chains = _from_array(call, choice)

    for name, given in arrays.items():
        if len(given) != len(samples):
            raise call.error(name, f"needs one value for each of {len(samples)} samples, not {len(given)}.")
        factors = given if name == "weights" else _reported(call, files.from_logs, given)
        weights = factors if weights is None else weights * factors
    if not burn:
        return samples, weights
    kept = _past_burn_in(np.zeros(len(samples), int) if chains is None else chains, burn)
    return samples[kept], None if weights is None else weights[kept]


def _bound(call: Call, name: str, count: int, absent: float) -> np.ndarray:
    """One for each column."""
    value = call.values[name]
    if isinstance(value, Node) or getattr(value, "dtype", None) == "O":
        hint = "use Truncated(Empirical(...), ...)." if count == 1 else "use `require`."
        raise call.error(name, "cannot depend on other parameters.", hint)
    if isinstance(value, np.ndarray):
        return call.array(name, BOUND, count)
    return np.full(count, absent if value is None else call.number(name, BOUND))


def _periodic(call: Call, count: int) -> np.ndarray:
    """Whether each column is periodic, from their names or a flag for each."""
    value = call.values["periodic"]
    if not isinstance(value, str | list):
        flags = np.zeros(count) if value is None else np.atleast_1d(value)  # a lone number may mean an index
        if flags.shape != (count,) or flags.dtype == object or not np.isin(flags, (0, 1)).all():
            raise call.error("periodic", f"must be names, or a 1 or a 0 for each of {count} column(s).")
        return flags == 1
    column = call.values["column"]
    elements = [f"{name}[{k}]" for name in call.targets[:1] for k in range(count)]
    places: dict[Any, int] = {}
    for names in (elements, [column] if isinstance(column, str) else column, call.targets):
        if isinstance(names, list) and len(names) == count:
            places |= {name: place for place, name in enumerate(names)}
    listed = [value] if isinstance(value, str) else value
    for name in listed:
        if not isinstance(name, str) or name not in places:
            hint = "give a name that is declared here or is in `column=`, or else a 1 or a 0 for each column."
            raise call.error("periodic", f"has {name!r}, which names none of its columns.", hint)
    return np.isin(np.arange(count), [places[name] for name in listed])


def _check_turns(call: Call, angles: np.ndarray, low: float, high: float) -> None:
    """Wrapped, angles in another unit would pass for ones that are spread evenly round the circle."""
    reach = _MOST_TURNS * (high - low)
    for angle in angles[np.isfinite(angles) & ((angles < low - reach) | (angles > high + reach))][:1]:
        raise call.error(
            "periodic",
            f"has a sample of {angle:g}, more than {_MOST_TURNS} turns outside [{low:g}, {high:g}].",
            "if these are degrees, convert them or give high=360. Otherwise wrap the samples first.",
        )


def _one_column(
    call: Call, samples: np.ndarray, weights: np.ndarray | None, low: float, high: float, is_periodic: bool
) -> laws.Law:
    bins = call.values["bins"]
    if bins is not None:
        bins = call.array("bins", None, None) if np.ndim(bins) else call.count("bins", 1, smoothing.MAX_BINS)
    if is_periodic and bins is None:
        x, density = stored(call, "circle", smoothing.periodic_density, samples, weights, low, high)
    else:
        samples = smoothing.wrapped(samples, low, high - low) if is_periodic else samples
        ends = [None if call.values[name] is None else end for name, end in [("low", low), ("high", high)]]
        x, density = stored(call, "density", smoothing.sample_density, samples, weights, bins, *ends)
    law = linear(call, x, density)
    if is_periodic:
        call.context.circles.add(law)
    return law


def _fit_joint(*arguments: Any) -> dict[str, Any]:
    from priorjit.data.copula import fit_joint  # SciPy's special functions take time to import

    return fit_joint(*arguments)


def empirical(call: Call) -> laws.Law | list[Value]:
    samples, weights = _samples(call)
    count = samples.shape[1] if samples.ndim == 2 else 1
    low, high = _bound(call, "low", count, -np.inf), _bound(call, "high", count, np.inf)
    periodic = _periodic(call, count)
    if not (low < high).all():
        raise call.error(
            "low", f"must be below `high`, but they are {low[~(low < high)][0]} and {high[~(low < high)][0]}."
        )
    if np.isinf(high - low)[periodic].any():
        raise call.error(
            "periodic", "needs `low` and `high`, where the circle meets.", "write, say, low=0, high=2*pi."
        )
    for k in np.flatnonzero(periodic):
        _check_turns(call, samples.reshape(-1, count)[:, k], low[k], high[k])
    if count == 1:
        return _one_column(call, samples.ravel(), weights, float(low[0]), float(high[0]), periodic[0])
    if call.values["bins"] is not None:
        raise call.error("bins", "is for samples of one dimension.")
    if first := call.context.stored.get(_digest("mixture", samples, weights)):
        return multivariate.normal_mixture(call, *first)  # from a pickle of the first stored format
    if call.span.line and len(call.targets) not in (0, 1, count):  # Python may leave some unused
        raise call.error(
            "samples",
            f"has {count} columns, but there are {len(call.targets)} names.",
            "choose them with `column=`.",
        )
    if count > joint.MOST_COLUMNS:
        hint = "each row is a sample; choose the columns with `column=`."
        raise call.error(
            "samples", f"is limited to {joint.MOST_COLUMNS} columns, but its shape is {samples.shape}.", hint
        )
    fit = stored(call, "joint", _fit_joint, samples, weights, low, high, periodic)
    return joint.draws(call, fit, low, high, periodic)
