"""A call of a distribution, with its arguments as they stood at the call."""

from __future__ import annotations

import copy
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from priorjit.data.files import Choice, sample_width
from priorjit.data.formats import named_columns
from priorjit.data.tables import ArrayTable
from priorjit.language.errors import MOST_COLUMNS, MOST_NESTING, MOST_UNROLLED, TOO_DEEP, PriorError
from priorjit.language.python.expression import Data, Expression, Operand, Text, Variable, is_scalar, shape_of
from priorjit.language.python.values import ExpressionArray, as_numbers, require_shallow, whole, wrapped
from priorjit.model.distributions import CALLABLE, PANELS
from priorjit.model.indexing import checked_shape
from priorjit.model.law_functions import LAW_FUNCTIONS
from priorjit.tables.black_box import panels_of

_SCIPY_VECTORS: dict[str, Callable[[Any], tuple[Any, ...]]] = {
    "multivariate_normal_frozen": lambda d: ("MultivariateNormal", d.mean, d.cov),
    "multivariate_t_frozen": lambda d: ("MultivariateStudentT", d.df, d.loc, d.shape),
    "dirichlet_frozen": lambda d: ("Dirichlet", d.alpha),
}


class CapturedLambda(Expression):
    """`v -> body`. Its operands are the variable and the body."""

    __slots__ = ()

    def __init__(self, function: Callable[[Variable], Any]) -> None:
        variable = Variable()
        try:
            body = function(variable)
        except (TypeError, AttributeError) as error:
            hint = "write it with arithmetic, pj.where, and pj.exp or np.exp and so on."
            raise PriorError(f"the function must work on a symbol, but: {error}", hint=hint) from error
        super().__init__("function", (variable, captured(body)))
        self.variables -= variable.variables


def _signature(family: str) -> list[str]:
    return ["dist", LAW_FUNCTIONS[family]] if family in LAW_FUNCTIONS else [*CALLABLE[family].signature]


class DrawCall(Expression):
    """A call of a distribution, or of a function of one. Its last operands have the `keywords`."""

    __slots__ = ("family", "keywords", "depth", "count")

    def __init__(self, family: str, /, *arguments: Any, **keywords: Any) -> None:
        keywords = {name: value for name, value in keywords.items() if value is not None}
        self.family, self.keywords = family, tuple(keywords)
        named = zip(self._names(len(arguments)), [*arguments, *keywords.values()], strict=True)
        super().__init__("draw", [_argument(name, value) for name, value in named])
        self.depth: int = 1 + max((part.depth for part in self.parts()), default=0)
        if self.depth > MOST_NESTING // 2:
            raise PriorError(TOO_DEEP)
        self.count: int = 1 + sum(part.count for part in self.parts())  # a shared part counts each time
        if self.count > MOST_UNROLLED:
            raise PriorError(
                f"this distribution has over {MOST_UNROLLED:,} parts, which is far past the limit."
            )

    @property
    def is_correlations(self) -> bool:
        return self.family == "LKJ"

    def _names(self, positional: int) -> list[str]:
        return [*[*_signature(self.family), *[""] * positional][:positional], *self.keywords]

    def arguments(self) -> list[tuple[str, Operand]]:
        return list(zip(self._names(len(self.operands) - len(self.keywords)), self.operands, strict=True))

    def parts(self) -> Iterator[DrawCall]:
        """The calls that stand where a distribution is expected."""
        for name, value in self.arguments():
            yield from (item for item in distribution_slots(name, value) if isinstance(item, DrawCall))

    def shown(self, depth: int) -> str:
        return self.family + super().shown(depth).removeprefix(self.operation)


class ScipyDraw(DrawCall):
    """It is tabulated with the rest of its declaration, so that draws of one shape share a table."""

    __slots__ = ("source",)

    def __init__(self, source: Any) -> None:
        Expression.__init__(self, "draw")
        self.family, self.keywords, self.source = "N", (), source
        self.depth = self.count = 1

    def shown(self, depth: int) -> str:
        return f"draw({type(self.source).__name__})"


def distribution_slots(name: str, value: Operand) -> Sequence[Operand]:
    """What this argument holds in the places for a distribution."""
    if name == "dists" and isinstance(value, Expression) and value.operation == "list":
        return value.operands
    return [value] if name == "dist" else []


def is_foreign(value: Any) -> bool:
    return (
        hasattr(value, "normal_components")
        or hasattr(value, "support")
        or type(value).__name__ in _SCIPY_VECTORS
    )


def _foreign_draw(distribution: Any) -> DrawCall:
    if hasattr(distribution, "normal_components"):
        try:
            parts = distribution.mixture_parts()
        except ValueError as error:
            raise PriorError(f"this distribution cannot be compiled: {error}") from None
        laws = [DrawCall(family, *arguments) if family else arguments[0] for _, family, arguments in parts]
        return DrawCall("Mixture", laws, np.array([weight for weight, _, _ in parts]))
    if type(distribution).__name__ in _SCIPY_VECTORS:
        return DrawCall(*_SCIPY_VECTORS[type(distribution).__name__](distribution))
    return ScipyDraw(distribution)


def _is_table(value: Any) -> bool:
    has_fields = getattr(getattr(value, "dtype", None), "names", None)
    if hasattr(value, "iloc"):  # a Series is one if it carries weights
        return named_columns(value) is not None
    return bool(has_fields) or hasattr(value, "columns") or isinstance(value, Mapping)


def captured(value: Any) -> Operand:
    """As `whole`, but that other libraries' distributions may stand for draws."""
    if is_scalar(value) or isinstance(value, ExpressionArray):
        return whole(value)
    if is_foreign(value):
        return _shaped(_foreign_draw(value))
    if isinstance(value, list | tuple) and not all(map(is_scalar, value)):
        require_shallow(value)
        return whole([captured(item) for item in value])
    return whole(value)


def _argument(name: str, value: Any) -> Operand:
    if name in ("pdf", "cdf") and callable(value):
        return CapturedLambda(value)
    if isinstance(value, str | os.PathLike):
        return Text("string", os.fspath(value))
    if _is_table(value):
        return Data(copy.deepcopy(value))
    if _holds_text(value):
        return Expression("list", [_argument("", item) for item in value], (len(value),))
    if name == "dists" and np.iterable(value):
        return Expression("list", [captured(item) for item in value])
    value = captured(value)
    # Empirical of a table has one column or several, as the name that it defines will decide.
    call = whole_draw(value) if name == "dist" else None
    return value if call is None else call


def _holds_text(value: Any) -> bool:
    is_numeric = getattr(getattr(value, "dtype", None), "kind", "O") in "fiub"
    is_list = hasattr(value, "__len__") and np.iterable(value) and not isinstance(value, ExpressionArray)
    return is_list and not is_numeric and any(isinstance(item, str | os.PathLike) for item in value)


def _samples_shape(given: dict[str, Any]) -> tuple[int, ...]:
    """That of one sample. A table's weights are no part of it."""
    samples = given["samples"]
    if "column" in given:
        return shape_of(given["column"])
    if not isinstance(samples, Data) or (columns := named_columns(samples.value)) is None:
        return shape_of(samples)[1:]

    def column(name: str, for_array: str | None) -> Any:
        value = given.get(name)
        if isinstance(value, Expression):
            return value.text if isinstance(value, Text) else for_array
        return None if value is None else int(value)

    choice = Choice(
        None, column("weights", "equal"), column("log_weights", None), (), bool(given.get("burn"))
    )
    return (sample_width(ArrayTable("", [name for name, _ in columns], [v for _, v in columns]), choice),)


def _shape(call: DrawCall) -> tuple[int, ...]:
    given: dict[str, Any] = dict(call.arguments())
    if isinstance(call, ScipyDraw):
        return ()
    if "size" in given:
        return checked_shape(np.asarray(as_numbers(given["size"]), float), "`size`")
    if call.family == "Hyper":
        return shape_of(given["value"])
    if call.family in LAW_FUNCTIONS or CALLABLE[call.family].broadcasts:
        return np.broadcast_shapes(*map(shape_of, given.values()))
    if call.family in ("Ordered", "ZeroSumNormal", "LKJ"):
        k = int(given["k"])
        return (k * (k - 1) // 2 if call.family == "LKJ" else k,)
    if call.family == "Empirical":
        shape = _samples_shape(given)
        return () if shape == (1,) else shape
    return shape_of(given.get("mean", given.get("alpha", 0.0)))[:1]


def _shaped(call: DrawCall) -> DrawCall:
    try:
        shape = _shape(call)
    except PriorError:
        raise
    except (KeyError, TypeError, ValueError, OverflowError, StopIteration):
        return call  # compiling names the argument at fault
    if math.prod(shape) > MOST_COLUMNS:
        raise PriorError(f"a prior is limited to {MOST_COLUMNS:,} columns.")
    call.shape = shape if min(shape, default=1) > 0 else ()
    return call


def drawn(call: DrawCall) -> Any:
    """The call's value, which is an array if it has several."""
    return wrapped(_shaped(call))


def of_function(
    x: Callable[..., Any], *, low: Any = -math.inf, high: Any = math.inf, points: Any = (), **options: Any
) -> Any:
    """Tabulated from a function, which is called now, as every argument is read now."""
    ends = [as_numbers(whole(getattr(end, "value", end))) for end in (low, high)]
    if not (isinstance(ends[0], float) and isinstance(ends[1], float) and ends[0] < ends[1]):
        raise PriorError("`low` and `high` of Tabulated must be constant numbers, with `low` below `high`.")
    try:
        knots, coefficients, _ = panels_of(x, ends[0], ends[1], np.ravel(points).tolist())
    except ValueError as error:
        raise PriorError(f"in Tabulated: {error}") from error
    return drawn(DrawCall(PANELS, knots, coefficients, low, high, 0, 0, 1, **options))


def draw(distribution: Any) -> Any:
    """A draw from a frozen `scipy.stats` distribution or a shrinkage prior, to use in an expression."""
    return drawn(_foreign_draw(distribution))


def whole_draw(value: Operand) -> DrawCall | None:
    """The call that this is, or that it lists all the elements of, in their order."""
    if isinstance(value, DrawCall):
        return value
    if not isinstance(value, Expression) or value.operation != "list" or not value.operands:
        return None
    indexed = [v.operands for v in value.operands if isinstance(v, Expression) and v.operation == "index"]
    if len(indexed) < len(value.operands) or not isinstance(call := indexed[0][0], DrawCall):
        return None
    positions = [
        index for source, *index in indexed if source is call and all(type(k) is float for k in index)
    ]
    is_in_order = positions == [[k] for k in range(len(indexed))]
    return call if is_in_order and call.shape == (len(indexed),) else None
