"""What is known of single columns: exactly where one draw decides the column, and otherwise from samples."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from priorjit.language.errors import nearest
from priorjit.model.graph import Node, ancestors
from priorjit.model.model import Model
from priorjit.model.ownership import Link
from priorjit.runtime.compiled import Compiled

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


def _lone_draws(model: Model, columns: Sequence[int]) -> dict[int, Node]:
    """The draw of each column that has just one, which no constraint touches."""
    draws: dict[Node, set[Node]] = {}
    for node in ancestors([model.columns[k].node for k in columns]):
        found = {node} if node.draw else set()
        found.update(*(draws[operand] for operand in node.operands if isinstance(operand, Node)))
        draws[node] = set(itertools.islice(found, 2))
    constrained = set(ancestors(model.requirements))
    own = {k: draws[model.columns[k].node] for k in columns}
    return {k: next(iter(found)) for k, found in own.items() if len(found) == 1 and not found & constrained}


def _alone(compiled: Compiled, draws: dict[int, Node]) -> Compiled:
    """These columns and then their draws. The rest may be undefined at points that are forbidden."""
    model = compiled.model
    columns = {model.columns[k].node: model.columns[k] for k in draws}
    for k, draw in draws.items():
        columns.setdefault(draw, model.columns[k]._replace(node=draw))
    free = [columns[draw] for draw in dict.fromkeys(draws.values())]
    links = [Link(column.node, [], column.node) for column in free]
    part = replace(model, columns=list(columns.values()), free=free, links=links, requirements=[])
    return Compiled(part, compiled.laws)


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

        self.curves: dict[int, np.ndarray] = {}  # the exact quantiles at LEVELS
        self._falling: set[int] = set()
        self._lone = _lone_draws(model, columns)
        self._alone = _alone(prior.compiled, self._lone)
        if self._lone:
            values = np.vstack([self._alone.caller("transform")(u, strict=False) for u in self._sweep()])
            for k, curve in zip(self._lone, values.T, strict=False):
                rises, falls = (curve[1:] >= curve[:-1]).all(), (curve[1:] <= curve[:-1]).all()
                if np.isfinite(curve).all() and (rises or falls):
                    self.curves[k] = curve if rises else curve[::-1]
                    self._falling.update([] if rises else [k])

    def _sweep(self) -> Iterator[np.ndarray]:
        """Points of the lone draws' cube, in which every coordinate runs through LEVELS."""
        for start in range(0, len(LEVELS), self._at_once):
            yield np.repeat(LEVELS[start : start + self._at_once, None], len(self._alone.model.free), axis=1)

    def density(self, k: int) -> np.ndarray:
        """The exact density along the column's curve. At a point mass it is infinite."""
        pullback = self._alone.caller("pullback")
        g = 1.0 * (np.arange(len(self._alone.model.columns)) == list(self._lone).index(k))
        slopes = np.hstack([pullback(u, g, strict=False).sum(axis=1) for u in self._sweep()])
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
