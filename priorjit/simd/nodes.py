"""A loop over the nodes of a rule that fills the lanes either way.

In a batch the lanes are rows, and a turn takes one node. For one row they are eight nodes. `row` is any value
of the row's own, whose type tells which. On NumPy arrays a turn takes one node.
"""

from __future__ import annotations

import functools
import operator

from llvmlite import ir
from numba import types

from priorjit.simd.lanes import LANES, Function, Real, maximum, primitive
from priorjit.simd.tracing import FLOAT, WIDTH


@primitive(lambda row: 0.0, lambda row: types.float64 if row == LANES else LANES)
def first_nodes(row: Real) -> Real:
    """The numbers of the nodes of the first turn."""
    return row.wrap(FLOAT(0.0) if row.is_vector else ir.VectorType(FLOAT, WIDTH)([*map(float, range(WIDTH))]))


@primitive(lambda row: 1.0, lambda row: types.float64)
def nodes_a_turn(row: Real) -> Real:
    return row.wrap(FLOAT(1.0 if row.is_vector else float(WIDTH)))


@primitive(lambda x: x, lambda x: LANES)
def in_lanes(x: Real) -> Real:
    """The same value for each node of a turn."""
    return x


def _over_nodes(join: Function) -> Function:
    @primitive(lambda x, row: x, lambda x, row: row)
    def joined(x: Real, row: Real) -> Real:
        return x if row.is_vector else functools.reduce(join, x.lanes())

    return joined


sum_of_nodes, greatest_of_nodes = _over_nodes(operator.add), _over_nodes(maximum)
