"""A call of one of bilby's classes, with its arguments bound to names and checked."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from math import inf
from typing import Any, NamedTuple

import numpy as np

from priorjit.language.bilby.values import Construction, written
from priorjit.language.errors import PriorError, nearest
from priorjit.language.folder import Folder

REQUIRED = object()


class Unsupported(PriorError):
    """An entry that only the user can put into our language."""


class Place(NamedTuple):
    """The entry that is being translated, and what it can refer to."""

    key: str
    folder: Folder
    entries: Mapping[str, Any]
    classes: Mapping[str, BilbyClass]


class Arguments:
    """A construction's arguments by name. Indexing gives a number."""

    def __init__(self, call: Construction, place: Place) -> None:
        self.call, self.place, self.kind = call, place, _class_of(call, place)
        signature = self.kind.signature
        usage = f"it reads {call.name}({', '.join(signature)})."
        if len(call.positional) > len(signature):
            raise PriorError(f"too many arguments for {call.name}.", call.span, usage)
        given = dict(zip(signature, call.positional, strict=False))
        for name, value in call.keywords.items():
            if name in given or name not in signature:
                fault = f"is given `{name}` twice" if name in given else f"has no argument `{name}`"
                raise PriorError(f"{call.name} {fault}.", call.span, usage)
            given[name] = value
        self.values = signature | given
        for name in [name for name, value in self.values.items() if value is REQUIRED]:
            raise PriorError(f"{call.name} needs `{name}`.", call.span, usage)

    def error(self, name: str, problem: str) -> PriorError:
        return PriorError(f"`{name}` of {self.call.name} {problem}.", self.call.span)

    def __getitem__(self, name: str) -> float:
        if not isinstance(value := self.values[name], float) or math.isnan(value):
            raise self.error(name, "must be a number")
        return value

    def optional(self, name: str, default: float) -> float:
        value = self.values.get(name)
        return default if value is None or value != value else self[name]

    def text(self, name: str) -> str | None:
        if not isinstance(value := self.values.get(name), str | None):
            raise self.error(name, "must be text in quotes, or None")
        return value

    def array(self, name: str, *shape: int) -> np.ndarray:
        try:
            array = np.asarray(self.values[name]).astype(float, casting="safe").reshape(shape or -1)
        except (TypeError, ValueError):
            raise self.error(
                name, f"must be a list of {' × '.join(map(str, shape)) or 'some'} numbers"
            ) from None
        if not (array.size and np.isfinite(array).all()):
            raise self.error(name, "must hold finite numbers")
        return array

    def inner(self, name: str) -> Arguments:
        if not isinstance(self.values[name], Construction):
            raise self.error(name, "must be a prior")
        return Arguments(self.values[name], self.place)

    def window(self, low: float = -inf, high: float = inf) -> tuple[float, float]:
        return max(low, self.optional("minimum", low)), min(high, self.optional("maximum", high))

    def filled(self, template: str) -> str:
        return re.sub(r"\{(\w+)\}", lambda match: written(self[match[1]]), template)

    def expression(self) -> str:
        form = self.kind.form
        try:
            return self.filled(form) if isinstance(form, str) else form(self)
        except PriorError as error:
            error.span = error.span or self.call.span
            raise


class BilbyClass(NamedTuple):
    signature: dict[str, Any]
    form: str | Callable[[Arguments], str]
    least: float = -inf  # of its support, where it has no `minimum`


def _class_of(call: Construction, place: Place) -> BilbyClass:
    key, classes = place.key, place.classes
    if call.name in classes:
        return classes[call.name]
    if "condition_func" in call.keywords or call.name.startswith("Conditional"):
        example = f"{key} = Uniform(5, {'mass_1' if key == 'mass_2' else 'other'})"
        raise Unsupported(
            f"`{key}` depends on a Python condition function, which a prior file cannot run.",
            call.span,
            f'any argument may depend on other names: declare it as in extra="{example}", '
            "which takes this line's place.",
        )
    hint = f'declare it as in extra="{key} = FromPdf(v -> 1 / (1 + v), low=0, high=1)".'
    raise Unsupported(
        f"`{call.name}` is not a class of bilby's that priorjit knows.",
        call.span,
        " ".join(filter(None, [nearest(call.name.rpartition(".")[2], classes), hint])),
    )
