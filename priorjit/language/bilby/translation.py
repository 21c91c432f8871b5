"""A bilby prior's entries, as statements of our language."""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Collection
from typing import Any, NamedTuple

from priorjit.language.bilby.arguments import Arguments, Place, Unsupported
from priorjit.language.bilby.classes import CLASSES, JOINT_DISTRIBUTIONS, JOINT_PRIORS
from priorjit.language.bilby.entries import Entries
from priorjit.language.bilby.quantities import derivations
from priorjit.language.bilby.values import Construction, Reference, written
from priorjit.language.errors import PriorError, Span
from priorjit.language.folder import Folder
from priorjit.language.mentions import names_in
from priorjit.language.parser import parse

_STANDARD_CONVERSIONS = ("bilby.", "bilby_pipe.", "gwpopulation.", "gwpopulation_pipe.")
_WIDTH = 110


class Translation(NamedTuple):
    text: str
    origins: list[Span]  # for each line of the text that the file gave rise to. The extra statements follow.

    def located(self, error: PriorError) -> PriorError:
        """A mistake found in the text, as a mistake in the file."""
        if error.span is None:
            return error
        if error.span.line > len(self.origins):
            return _in_extra(error, len(self.origins))
        message = error.message.replace("`low`", "`minimum`").replace("`high`", "`maximum`")
        message = re.sub(r"\bhigh =", "maximum =", re.sub(r"\blow =", "minimum =", message))
        return PriorError(message, self.origins[error.span.line - 1], error.hint)


def _in_extra(error: PriorError, lines_above: int) -> PriorError:
    span = error.span and error.span._replace(line=error.span.line - lines_above)
    return PriorError(f"in `extra`: {error.message}", span, error.hint)


def _quoted(text: str) -> str:
    text = " ".join(text.splitlines())  # JSON may hold line breaks, which would end the statement
    return f'"{text}"' if '"' not in text else "'" + text.replace("'", "′") + "'"


def _annotations(arguments: Arguments) -> str:
    boundary = arguments.text("boundary")
    if boundary not in (None, "periodic", "reflective"):
        raise arguments.error("boundary", "must be 'periodic', 'reflective' or None")
    # A sampler can wrap only a bounded column, and with `equal_mass` the ends that meet are of a folded cube.
    has_ends = "minimum" in arguments.kind.signature and not arguments.values.get("equal_mass")
    is_unbounded = math.inf in (arguments.values.get("maximum"), -arguments.optional("minimum", 0))
    notes = ["periodic"] if boundary == "periodic" and has_ends and not is_unbounded else []
    for ours, theirs in [("label", "latex_label"), ("unit", "unit")]:
        if text := arguments.text(theirs):
            notes.append(f"{ours}={_quoted(text)}")
    return f"  {{{', '.join(notes)}}}" if notes else ""


def _wrapped(statement: str) -> str:
    """Long lists and formulas over several lines, which the brackets around them allow."""
    if len(statement) <= 2 * _WIDTH:
        return statement
    key, _, expression = statement.partition(" = ")
    lines = textwrap.wrap(expression, _WIDTH - 4, break_long_words=False, break_on_hyphens=False)
    return "\n".join([f"{key} = (", *(f"    {line}" for line in lines), ")"])


def _translated(value: Any, place: Place, span: Span) -> tuple[str | None, str | None]:
    """The entry's definition and its constraint."""
    key = place.key
    if isinstance(value, float) and not math.isnan(value):
        return f"{key} = {written(value)}", None
    if not isinstance(value, Construction):
        raise PriorError(f"`{key}` must be a number or a prior, such as Uniform(minimum=0, maximum=1).", span)
    if value.name in JOINT_DISTRIBUTIONS:
        return None, None
    arguments, definition = Arguments(value, place), None
    if value.name != "Constraint":
        definition = _wrapped(f"{key} = {arguments.expression()}") + _annotations(arguments)
        if value.name not in JOINT_PRIORS or arguments.window() == (-math.inf, math.inf):
            return definition, None
    low, high = arguments.window()
    if not low < high:
        raise arguments.error("minimum", "must be below `maximum`")
    return definition, f"require {written(low)} < {key} < {written(high)}"


def translate(entries: Entries, folder: Folder, extra: str, data: Collection[str]) -> Translation:
    """`extra` is in our language. It defines what constraints need, or replaces unsupported entries."""
    values, spans = dict(entries.values), entries.spans
    try:
        extra_trees = parse(extra)
    except PriorError as error:
        raise _in_extra(error, 0) from None
    defined = set(names_in(extra_trees, "target"))
    conversion = values.pop("conversion_function", None)
    # The user's own function may give the standard names another meaning.
    is_standard = conversion is None or (
        isinstance(conversion, Reference) and conversion.name.startswith(_STANDARD_CONVERSIONS)
    )

    definitions, constraints = {}, {}
    for key, value in values.items():
        try:
            definition, constraint = _translated(value, Place(key, folder, values, CLASSES), spans[key])
        except Unsupported:
            if key in defined:
                continue
            raise
        definitions.update({key: definition} if definition else {})
        constraints.update({key: constraint} if constraint else {})
    defined |= set(definitions)
    wanted = {*constraints, *names_in(extra_trees, "name")}.difference(data)
    derived = derivations(wanted, defined) if is_standard else {}
    for key in constraints:
        if key not in defined and key not in derived:
            hint = f'define it from the other parameters with extra="{key} = ...", or remove the line.'
            raise PriorError(
                f"there is a constraint on `{key}`, which the file does not define.", spans[key], hint
            )

    anywhere = next(iter(spans.values()), Span(1, 1, ""))
    statements = [
        *((definition, spans[key]) for key, definition in definitions.items()),
        *((_wrapped(f"{key} = {formula}"), spans.get(key, anywhere)) for key, formula in derived.items()),
        *((constraint, spans[key]) for key, constraint in constraints.items()),
    ]
    origins = [span for statement, span in statements for _ in statement.split("\n")]
    return Translation("".join(f"{statement}\n" for statement, _ in statements) + extra, origins)
