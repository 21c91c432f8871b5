"""What is known of single columns: exactly where one draw decides the column, and otherwise from samples."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from priorjit.language.errors import nearest
from priorjit.model.graph import Node, ancestors
from priorjit.model.model import Model

if TYPE_CHECKING:
    from priorjit.prior import Prior

_TAIL = np.geomspace(1e-7, 1e-2, 150, endpoint=False)
LEVELS = np.concatenate([_TAIL, np.arange(20, 1981) / 2000, 1 - _TAIL[::-1]])
_VALUES_AT_ONCE = 2**20
_MOST_COMPUTED, _MOST_KEPT = 2**26, 2**23  # values, in a sample of the default size
_LEAST_ROWS = 500
_UNBOUNDED = 1e300


def chosen_columns(prior: Prior, names: str | Iterable[str] | None) -> list[int]:
    """The positions of columns or of whole plates. By default, a long plate gives only its ends."""
    plates: dict[str, list[int]] = {}
    for position, name in enumerate(prior.names):
        plates.setdefault(name.partition("[")[0], []).append(position)
    if names is None:
        groups = [group if len(group) <= 12 else [*group[:2], group[-1]] for group in plates.values()]
        return sorted(itertools.chain(*groups))
    known = plates | {name: [position] for position, name in enumerate(prior.names)}
    names = [names] if isinstance(names, str) else list(names)
    for name in [name for name in names if name not in known]:
        raise ValueError(f"the prior has no column `{name}`; {nearest(str(name), known) or 'see its names.'}")
    if not names:
        raise ValueError("`names` is empty.")
    return list(dict.fromkeys(position for name in names for position in known[name]))


def _lone_coordinates(model: Model, columns: Sequence[int]) -> dict[int, int]:
    """The cube's coordinate for each column that has one draw, which no constraint touches."""
    draws: dict[Node, set[Node]] = {}
    for node in ancestors([model.columns[k].node for k in columns]):
        found = {node} if node.draw else set()
        found.update(*(draws[operand] for operand in node.operands if isinstance(operand, Node)))
        draws[node] = set(itertools.islice(found, 2))
    positions = {column.node: position for position, column in enumerate(model.free)}
    constrained = set(ancestors(model.requirements))
    coordinates = {link.draw: positions[link.column] for link in model.links if link.draw not in constrained}
    lone = {k: next(iter(own)) for k in columns if len(own := draws[model.columns[k].node]) == 1}
    return {k: coordinates[draw] for k, draw in lone.items() if draw in coordinates}


def _stated_bounds(model: Model) -> Iterator[tuple[Node, float, float]]:
    """The constraints that compare one value with a number."""
    pending = list(model.requirements)
    while pending:
        node = pending.pop()
        if node.operation in ("and", "copy"):
            pending += [operand for operand in node.operands if isinstance(operand, Node)]
        elif node.operation in ("lt", "le", "gt", "ge"):
            less, more = node.operands[:: 1 if node.operation[0] == "l" else -1]
            if not isinstance(more, Node):
                yield less, -math.inf, more
            elif not isinstance(less, Node):
                yield more, less, math.inf


class Marginals:
    """Columns are given by their positions in `prior.names`."""

    def __init__(
        self, prior: Prior, columns: Sequence[int], rows: int, rng: Any = 0, capped: bool = True
    ) -> None:
        """A `capped` sample has fewer than `rows` where that many would take long."""
        self.prior, self.columns, self._rng, model = prior, list(columns), rng, prior.compiled.model
        width, kept = max(1, len(prior.names)), max(1, len(columns))  # a prior may be all constants
        affordable = min(_MOST_COMPUTED * math.exp(prior.log_mass) / width, _MOST_KEPT / kept)
        self.rows = min(rows, max(_LEAST_ROWS, int(affordable))) if capped else rows
        self._at_once = max(1, _VALUES_AT_ONCE // width)

        ranges = {model.columns[k].node: model.columns[k].node.range for k in columns}
        for node, low, high in _stated_bounds(model):
            if node in ranges:
                ranges[node] = max(ranges[node][0], low), min(ranges[node][1], high)
        self.supports = {
            k: tuple(end if abs(end) < _UNBOUNDED else end * math.inf for end in map(float, ends))
            for k, ends in zip(columns, ranges.values(), strict=True)
        }

        self._coordinates = _lone_coordinates(model, columns)
        # Each coordinate starts at another level, since ties between them can be outside a domain.
        self._starts = np.random.default_rng(0).integers(len(LEVELS), size=prior.ndim)
        self.curves: dict[int, np.ndarray] = {}  # the exact quantiles at LEVELS
        self._falling: set[int] = set()
        if self._coordinates:
            transform = prior.without_constraints().transform
            values = np.vstack([transform(u)[:, list(self._coordinates)] for u in self._sweep()])
            for k, column in zip(self._coordinates, values.T, strict=True):
                curve = self._by_level(k, column)
                if (
                    np.isfinite(curve).all()
                    and (rises := (np.diff(curve) >= 0).all()) | (np.diff(curve) <= 0).all()
                ):
                    self.curves[k] = curve if rises else curve[::-1]
                    self._falling.update([] if rises else [k])

    def _sweep(self) -> Iterator[np.ndarray]:
        """Points of the cube, in which every coordinate runs through LEVELS."""
        for start in range(0, len(LEVELS), self._at_once):
            rows = np.arange(start, min(start + self._at_once, len(LEVELS)))
            yield LEVELS[(rows[:, None] + self._starts) % len(LEVELS)]

    def _by_level(self, k: int, values: np.ndarray) -> np.ndarray:
        return np.roll(values, self._starts[self._coordinates[k]])

    def density(self, k: int) -> np.ndarray:
        """The exact density along the column's curve. At a point mass it is infinite."""
        pullback, g = self.prior.without_constraints().pullback, 1.0 * (np.arange(len(self.prior.names)) == k)
        slopes = self._by_level(
            k, np.hstack([pullback(u, g)[:, self._coordinates[k]].copy() for u in self._sweep()])
        )
        with np.errstate(divide="ignore", over="ignore"):
            return 1 / np.abs(slopes[::-1] if k in self._falling else slopes)

    @cached_property
    def samples(self) -> dict[int, np.ndarray]:
        rng, kept = np.random.default_rng(self._rng), np.empty((len(self.columns), self.rows))
        for start in range(0, self.rows, self._at_once):
            piece = self.prior.sample(min(self._at_once, self.rows - start), rng)
            kept[:, start : start + len(piece)] = piece[:, self.columns].T
        return dict(zip(self.columns, kept, strict=True))

    def defined_samples(self, k: int) -> np.ndarray:
        return self.samples[k][np.isfinite(self.samples[k])]

    def quantiles(self, k: int, levels: Any) -> np.ndarray:
        if k in self.curves:
            return self.curves[k][np.searchsorted(LEVELS, np.asarray(levels) - 1e-12)]
        values = self.defined_samples(k)
        return (
            np.quantile(values, levels, method="inverted_cdf")
            if len(values)
            else np.full(len(levels), np.nan)
        )
