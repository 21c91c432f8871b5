"""What is known of single columns: exactly where one draw decides the column, and otherwise from samples."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from priorjit.functions.intervals import opened
from priorjit.language.errors import nearest
from priorjit.model.columns import Column
from priorjit.model.elements import Elements
from priorjit.model.graph import Node, ancestors
from priorjit.model.model import Model
from priorjit.model.ownership import Owner
from priorjit.runtime.compiled import Compiled

if TYPE_CHECKING:
    from priorjit.prior import Prior

_TAIL = np.geomspace(1e-7, 1e-2, 150, endpoint=False)
LEVELS = np.concatenate([_TAIL, np.arange(20, 1981) / 2000, 1 - _TAIL[::-1]])
_VALUES_AT_ONCE = 2**20
_MOST_COMPUTED, _MOST_KEPT = 2**26, 2**23  # values, in a sample of the default size
_LEAST_ROWS, _LEAST_SHARE = 500, 1e-5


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


def _lone_draws(model: Model, columns: Mapping[int, Column], elements: Elements) -> dict[int, Node]:
    """The draw of each column that has just one, which no constraint touches."""
    draws: dict[Node, set[Node]] = {}
    for node in ancestors(column.node for column in columns.values()):
        found = {node} if node.draw else set()
        found.update(*(draws[parent] for parent in node.parents))
        draws[node] = set(itertools.islice(found, 2))
    constrained = set(ancestors(model.constraints))
    lone = {k: next(iter(found)) for k, column in columns.items() if len(found := draws[column.node]) == 1}
    plates = {k: elements.origins.get(draw, (draw,))[0] for k, draw in lone.items()}
    return {k: draw for k, draw in lone.items() if not draw.size and plates[k] not in constrained}


def _alone(
    compiled: Compiled, chosen: Mapping[int, Column], draws: dict[int, Node], elements: Elements
) -> Compiled:
    """These columns and then their draws. The rest may be undefined at points that are forbidden."""
    columns = {chosen[k].node: chosen[k] for k in draws}
    for k, draw in draws.items():
        columns.setdefault(draw, replace(chosen[k], node=draw))
    free = [columns[draw] for draw in dict.fromkeys(draws.values())]
    owners = [Owner(column.node, [], column.node) for column in free]
    part = replace(
        compiled.model, columns=list(columns.values()), free=free, owners=owners, requirements=[], factors=[]
    )
    return Compiled(part, elements.laws, compiled.hyper)


def _stated_bounds(model: Model) -> Iterator[tuple[Node, float, float]]:
    """The constraints that compare one value with a number."""
    pending = list(model.requirements)
    while pending:
        node = pending.pop()
        if node.operation in ("and", "copy"):
            pending += [operand for operand in node.operands if isinstance(operand, Node)]
        elif node.operation in ("lt", "le", "gt", "ge"):
            less, more = node.values_in[:: 1 if node.operation[0] == "l" else -1]
            if isinstance(less, Node) and not isinstance(more, Node):
                yield less, -math.inf, more
            elif isinstance(more, Node) and not isinstance(less, Node):
                yield more, less, math.inf


class Marginals:
    """Columns are given by their positions in `prior.names`."""

    def __init__(
        self, prior: Prior, columns: Sequence[int], rows: int, rng: Any = 0, capped: bool = True
    ) -> None:
        """A `capped` sample has fewer than `rows` where that many would take long."""
        self.prior, self.columns, self._rng, model = prior, list(columns), rng, prior.compiled.model
        width, kept = max(1, model.row.width), max(1, len(columns))  # a prior may be all constants
        share = 1.0 if model.factors else max(math.exp(prior.log_mass), _LEAST_SHARE)  # that is kept
        affordable = min(_MOST_COMPUTED * share / width, _MOST_KEPT / kept)
        self.rows = min(rows, max(_LEAST_ROWS, int(affordable))) if capped else rows
        self._at_once = max(1, _VALUES_AT_ONCE // width)

        elements, places = (
            Elements(prior.compiled.laws),
            dict(zip(columns, model.row.all_at(columns), strict=True)),
        )
        self.chosen = chosen = {k: elements.column(*place) for k, place in places.items()}
        stated = list(_stated_bounds(model))
        self.supports: dict[int, tuple[float, ...]] = {}
        for k, (column, element) in places.items():
            low, high = chosen[k].node.range
            for node, least, most in stated:
                if node is column.node or (
                    node.operation == "take" and node.operands == (column.node, element)
                ):
                    low, high = max(low, least), min(high, most)
            self.supports[k] = opened((float(low), float(high)))

        self.curves: dict[int, np.ndarray] = {}  # the exact quantiles at LEVELS
        self._falling: set[int] = set()
        self._lone = _lone_draws(model, chosen, elements)
        self._alone = _alone(prior.compiled, chosen, self._lone, elements)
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
