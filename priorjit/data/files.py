"""Samples and tabulated densities from tables: which columns hold what."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from priorjit.data.formats import open_table
from priorjit.data.tables import SampleTable

Column = str | int

_WEIGHT_NAMES = ("weight", "weights")
_CHAIN_NAMES = ("chain", "chain__", ".chain", "walker")
# Not a capital P, which is more often a period or a pressure.
_DENSITY_NAME = re.compile(r"p|(?i:pdf|prob|probability|(probability[ _])?density|[pnf]\(\w+\))")
_LIKE_LOG_WEIGHTS = re.compile(
    r"(.*[\W_])?(log|ln|l)[\W_]*(w|wg?ts?|weights?|importance)([\W_].*)?", re.IGNORECASE
)
_LIKE_WEIGHTS = re.compile(
    r".*weights?([\W_\d].*)?|(.*[\W_])?wg?ts?|mult|multiplicity|importance", re.IGNORECASE
)
# These count unless another column is plainly named as the weights.
_SOMETIMES_WEIGHTS = re.compile(r"w|(?i:probs?|probability|counts?)")
_COBAYA_TERMS = ("minuslogpost", "minuslogprior", "chi2")


class Choice(NamedTuple):
    """What a declaration says of a table. `declared` are the names that it defines."""

    column: Column | Sequence[Column] | None = None
    weights: Column | None = None
    log_weights: Column | None = None
    declared: Sequence[str] = ()
    by_chain: bool = False


class Samples(NamedTuple):
    values: np.ndarray  # (n,) for one column, and (n, d) for a list or several
    weights: np.ndarray | None
    chains: np.ndarray | None  # the number of each row's chain, if that was asked for


def read_samples(paths: Sequence[Path], choice: Choice) -> Samples:
    """From files that hold a chain each."""
    asked = _as_list(choice.column)
    expects_several = len(asked) > 1 or asked == [1] or int in map(type, (choice.weights, choice.log_weights))
    expected = [*(asked or choice.declared), choice.weights, choice.log_weights, *_WEIGHT_NAMES]
    return samples_in((_open(path, expected, expects_several) for path in paths), choice)


def samples_in(tables: Iterable[SampleTable], choice: Choice) -> Samples:
    parts, first = [], None
    for table in tables:
        first = first or (table.names, table.width, table.contents())
        if (table.names, table.width) != first[:2]:
            raise ValueError(f"the chains differ: {first[2]}, but {table.contents()}")
        parts.append(_one_table(table, choice))
    values, weights, logs, chains = zip(*parts, strict=True)
    shares = None if weights[0] is None else np.concatenate(weights)
    if any(part is not None for part in logs):
        every = [np.zeros(len(v)) if part is None else part for v, part in zip(values, logs, strict=True)]
        shares = from_logs(np.concatenate(every)) * (1 if shares is None else shares)
    numbers = [len(parts) * part + k for k, part in enumerate(chains) if part is not None]
    return Samples(np.concatenate(values), shares, np.concatenate(numbers) if numbers else None)


def sample_width(table: SampleTable, choice: Choice) -> int:
    """The number of columns that hold samples."""
    return len(_chosen_columns(table, choice)[0])


def from_logs(log_weights: np.ndarray) -> np.ndarray:
    for row in np.flatnonzero(~(log_weights < np.inf))[:1]:
        raise ValueError(f"`log_weights` must be finite or -inf, but row {row} is {log_weights[row]}")
    return np.exp(log_weights - np.nan_to_num(log_weights.max()))


def _chosen_columns(
    table: SampleTable, choice: Choice
) -> tuple[list[int], int | None, int | None, int | None]:
    """Those of the samples, the weights, the log weights and the chains."""
    chosen = [column_index(table, entry, "column") for entry in _as_list(choice.column)]
    if len(set(chosen)) < len(chosen):
        raise ValueError(f"`column` lists a column twice: {choice.column}")
    if choice.column is None:
        chosen = _by_name(table, choice.declared)
    log_column = (
        None if choice.log_weights is None else column_index(table, choice.log_weights, "log_weights")
    )
    weight_column = _weight_column(table, choice.weights, log_column, chosen)
    chain_column = _first_named(table, _CHAIN_NAMES) if choice.by_chain else None
    if choice.column is None and not chosen:
        # Beside their logs, the same weights need not be read, but they are still no samples.
        unread = _first_named(table, _WEIGHT_NAMES) if choice.weights is None and table.width > 1 else None
        others = weight_column, log_column, chain_column, unread, *table.index_columns
        chosen = [index for index in table.parameters or _named_columns(table) if index not in others]
        _check_order(table, choice.declared, chosen)
    if not chosen:
        raise ValueError(f"`column` and `weights` leave no column of samples in {table.source}")
    return chosen, weight_column, log_column, chain_column


def _one_table(table: SampleTable, choice: Choice) -> tuple[Any, ...]:
    """The samples, their weights, the logs of more weights, and their chains."""
    chosen, weight_column, log_column, chain_column = _chosen_columns(table, choice)
    terms = [_first_named(table, [name]) for name in _COBAYA_TERMS]
    is_cobaya = None not in terms and weight_column is not None
    extra = [weight_column, log_column, chain_column, *terms[: 3 if is_cobaya else table.temperature != 1]]
    wanted = [index for index in dict.fromkeys([*chosen, *extra]) if index is not None]
    values = table.read(wanted, [] if log_column is None else [log_column])
    read: dict[int | None, np.ndarray] = dict(zip(wanted, values.T, strict=True))

    logs = read.get(log_column)
    temperature = (
        _cobaya_temperature(table, *(read[term] for term in terms)) if is_cobaya else table.temperature
    )
    if temperature != 1:  # the chain followed the posterior to the power 1 / temperature, and saved that
        logs = (1 - temperature) * read[terms[0]] + (0 if logs is None else logs)
    chains = None
    if choice.by_chain:
        chains = (
            table.chains() if chain_column is None else np.unique(read[chain_column], return_inverse=True)[1]
        )
        chains = np.zeros(len(values), int) if chains is None else chains
    is_one_column = len(chosen) == 1 and (choice.column is None or np.ndim(choice.column) == 0)
    return values[:, 0] if is_one_column else values[:, : len(chosen)], read.get(weight_column), logs, chains


def _cobaya_temperature(
    table: SampleTable, posterior: np.ndarray, prior: np.ndarray, chi2: np.ndarray
) -> float:
    """cobaya divides `minuslogpost` by the temperature, and leaves the terms of that sum as they are."""
    whole, rounding = prior + chi2 / 2, 1e-3 + 1e-6 * np.abs([prior, chi2]).max()
    if np.ptp(whole - posterior) < rounding:
        return 1.0
    temperature = float(whole @ posterior / (posterior @ posterior))
    if not np.abs(whole - temperature * posterior).max() < 10 * rounding:
        raise ValueError(
            f"in {table.source}, 'minuslogpost' is not 'minuslogprior' + 'chi2' / 2 at any one temperature: "
            "reweight the chain with cobaya, or leave out those columns"
        )
    return temperature


def read_array(path: Path) -> np.ndarray:
    """Every named column, as a structured array if they have names."""
    table = _open(path, _WEIGHT_NAMES, expects_several=False)
    columns = _named_columns(table)
    values, names = table.read(columns), [table.names[k] for k in columns] if table.names else []
    if len(set(names)) == len(columns) > 1:
        return np.ascontiguousarray(values).view([(name, float) for name in names])[:, 0]
    return values[:, 0] if len(columns) == 1 else values


def read_density(
    path: Path, column: Column | Sequence[Column] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The columns x and density. `column` is both, or the density alone where x is the first other."""
    asked = _as_list(column)
    table = _open(path, asked, expects_several=True)
    available = _named_columns(table)
    chosen = available if column is None else [column_index(table, entry, "column") for entry in asked]
    if column is None and table.names:
        names = table.names
        chosen = sorted(chosen, key=lambda index: bool(_DENSITY_NAME.fullmatch(names[index])))
    elif column is not None and len(chosen) == 1:
        chosen = [*[index for index in available if index != chosen[0]][:1], *chosen]
    if len(chosen) != 2 or chosen[0] == chosen[1]:
        raise ValueError(
            f"a density needs two different columns, and {table.contents()}: "
            "choose them with `column=[x, density]`"
        )
    x, density = table.read(chosen).T.copy()
    if column is None and chosen != available:
        # "density" or "p" may also be the quantity, such as a star's density. Only x need be in order.
        if _is_ordered(x) and _is_ordered(density):
            raise ValueError(f"{table.contents()}, and either could be x: give `column=[x, density]`")
        x, density = (x, density) if _is_ordered(x) else (density, x)
    return x, density


def _is_ordered(x: np.ndarray) -> bool:
    return bool((np.diff(x) >= 0).all() or (np.diff(x) <= 0).all())


def _open(path: Path, expected: Sequence[Column | None], expects_several: bool) -> SampleTable:
    names = {name.casefold() for name in expected if isinstance(name, str)}
    return open_table(Path(path), names, expects_several)


def _as_list(column: Column | Sequence[Column] | None) -> list[Column]:
    if column is None:
        return []
    return [column] if isinstance(column, str) or not np.iterable(column) else list(column)  # type: ignore


def _named_columns(table: SampleTable) -> list[int]:
    """Every column, but for the row numbers that pandas and R write under an empty name."""
    return [index for index in range(table.width) if not table.names or table.names[index]]


def column_index(table: SampleTable, column: Column, argument: str) -> int:
    if isinstance(column, bool) or not isinstance(column, str | int | np.integer):
        raise ValueError(f"`{argument}` must be a name or an index from 0, but it is {column!r}")
    if not isinstance(column, str):
        if not 0 <= column < table.width:
            raise ValueError(f"`{argument}` is {column}, but indices start at 0 and {table.contents()}")
        return int(column)

    names, matches = table.names or [], _matches(table, column)
    if len(matches) > 1:
        raise ValueError(f"`{argument}` {column!r} fits columns {matches} of {table.source}: give an index")
    if not matches:
        hint = "".join(f"; did you mean {name!r}?" for name in get_close_matches(column, names, n=1))
        raise ValueError(f"`{argument}` is {column!r}, but {table.contents()}{hint}")
    return matches[0]


def _matches(table: SampleTable, wanted: str) -> list[int]:
    names = table.names or []
    exact = [index for index, name in enumerate(names) if name == wanted]
    return exact or [
        index for index, name in enumerate(names) if name.casefold() == wanted.strip().casefold()
    ]


def _first_named(table: SampleTable, names: Sequence[str]) -> int | None:
    return next((index for name in names for index in _matches(table, name)), None)


def _elements(table: SampleTable, name: str) -> list[int]:
    """The columns b.1 or b[0] and so on of a vector, or b.1.1 and so on of a matrix."""
    element = re.compile(re.escape(name) + r"(?:[.\[](\d+)\]?|(?:\.\d+)+|\[[\d, ]+\])")
    found = {k: match for k, title in enumerate(table.names or []) if (match := element.fullmatch(title))}
    # Sorted as text, b[10] stands before b[2]. A matrix has no one order, so it keeps the table's.
    return sorted(found, key=lambda k: int(found[k][1] or 0))


def _by_name(table: SampleTable, declared: Sequence[str]) -> list[int]:
    """The declared names' columns, if the table has them all. A lone name may stand for its elements."""
    # These outrank a column in another letter case: Stan models often have both `Z` and `z`.
    is_lone = len(declared) == 1 and declared[0] not in (table.names or [])
    if is_lone and (elements := _elements(table, declared[0])):
        return elements
    if not all(_matches(table, name) for name in declared):
        return []
    chosen = [column_index(table, name, "the name") for name in declared]
    return chosen if len(set(chosen)) == len(chosen) else []


def _check_order(table: SampleTable, declared: Sequence[str], chosen: list[int]) -> None:
    """Columns that are taken in order must not contradict the names that do match."""
    for name, index in zip(declared, chosen, strict=False):
        if (matches := _matches(table, name)) and index not in matches:
            absent = [other for other in declared if not _matches(table, other)]
            raise ValueError(
                f"{table.contents()}, which has {name!r} in another place but lacks {absent}: "
                "list the columns with `column=`"
            )


def _could_weigh(
    table: SampleTable, column: int, is_log: bool, weight_column: int | None, log_column: int | None
) -> bool:
    """Whether its values could be weights, and other ones than those in use."""
    in_use = [index for index in (weight_column, log_column) if index is not None][:1]
    try:
        values, *used = table.read([column, *in_use], [column, *in_use]).T
    except ValueError:
        return True
    if values.min() < 0 and not is_log:
        return False
    weights = from_logs(values) if is_log else values
    others = np.ones(1) if not used else used[0] if weight_column is not None else from_logs(used[0])
    return np.ptp(weights) > 0 and not np.allclose(
        weights * others.max(), others * weights.max(), 0, 1e-4 * weights.max() * others.max()
    )


def _weight_column(
    table: SampleTable, weights: Column | None, log_column: int | None, chosen: list[int]
) -> int | None:
    if isinstance(weights, str) and weights.casefold() == "equal":
        return None
    if weights is not None:
        return column_index(table, weights, "weights")
    if table.width == 1 or (not table.names and log_column is not None):
        return None
    if not table.names:
        raise ValueError(
            f"{table.contents()}, so one could hold weights: "
            'give `weights=` its index, or `weights="equal"` if there is none'
        )
    # A column that is asked for as the samples is a quantity, such as a body's weight.
    others = {index: name for index, name in enumerate(table.names) if index not in (*chosen, log_column)}
    certain = [index for index, name in others.items() if name.casefold() in _WEIGHT_NAMES]
    found = certain[0] if certain and log_column is None else None
    is_settled = bool(certain) or log_column is not None or table.parameters is not None
    doubtful = []
    for index, name in others.items():
        is_log = bool(_LIKE_LOG_WEIGHTS.fullmatch(name))
        is_like = (
            is_log or _LIKE_WEIGHTS.fullmatch(name) or (_SOMETIMES_WEIGHTS.fullmatch(name) and not is_settled)
        )
        is_free = index != found and index not in (table.parameters or ())
        if is_like and is_free and _could_weigh(table, index, is_log, found, log_column):
            doubtful.append(name)
    if doubtful:
        names = doubtful if found is None else [others[found], *doubtful]
        raise ValueError(
            f"{names} in {table.source} could hold weights: give their column as `weights=`, that of their "
            'logarithms as `log_weights=`, or `weights="equal"` if there is none'
        )
    return found
