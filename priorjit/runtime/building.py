"""A declaration's model and tables, with every plate whole that can be."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from priorjit.language.errors import MOST_UNROLLED, PriorError
from priorjit.language.units import refuse_mixed_units
from priorjit.model.arrays import Arrays
from priorjit.model.calls import Context
from priorjit.model.graph import Graph, Node, Uneven
from priorjit.model.laws import Law
from priorjit.model.model import Model, build
from priorjit.runtime.storage import Declaration
from priorjit.runtime.tabulation import Tabulator, tabulated_laws

_MOST_ATTEMPTS = 4  # before all is unrolled; unrolling one statement can make another uneven
Built = tuple[Model, Mapping[Node, Law]]


class _Attempts:
    def __init__(self, declaration: Declaration) -> None:
        self._declaration, self._trees = declaration, declaration.trees()
        self.everything = frozenset(range(len(self._trees)))
        self._graph = Graph()
        refuse_mixed_units(self._trees, declaration.data)

    def _once(self, unroll: frozenset[int], lenient: bool) -> Built:
        declaration, self._graph = self._declaration, Graph()
        arrays, tabulator = Arrays(self._graph), Tabulator()
        given = declaration.folder, declaration.stored, declaration.strict, declaration.functions
        context = Context(arrays, *given, tabulator)
        model = build(self._trees, declaration.data, context, unroll, lenient)
        return model, tabulated_laws(model, tabulator, lenient)

    def built(self, unroll: frozenset[int], lenient: bool = False, attempt: int = 0) -> Built:
        try:
            return self._once(unroll, lenient)
        except Uneven as uneven:
            is_stuck = uneven.statements <= unroll or attempt >= _MOST_ATTEMPTS
            more, is_optional = self.everything if is_stuck else unroll | uneven.statements, uneven.optional
        except PriorError as error:
            # The range of a whole plate is wider than an element's, so what it refuses may yet be sound.
            if unroll == self.everything or not 0 < self._graph.elements <= MOST_UNROLLED:
                raise
            try:
                return self._once(self.everything, lenient)
            except PriorError:
                raise error from None
        if not is_optional:
            return self.built(more, lenient, attempt + 1)
        if self._graph.elements <= 10 * MOST_UNROLLED:
            try:
                return self.built(more, lenient, attempt + 1)
            except PriorError:
                pass
        return self.built(unroll, True, attempt)


def built(declaration: Declaration, unrolled: bool = False) -> Built:
    """Files that are read and fits that are made go into `declaration.stored`, or come from there."""
    with np.errstate(all="ignore"):
        attempts = _Attempts(declaration)
        return attempts.built(attempts.everything if unrolled else frozenset())
