"""A table of each column's support, median and 90% range, as text and as HTML."""

from __future__ import annotations

import html
import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from priorjit.display.marginals import Marginals, chosen_columns
from priorjit.model.joint import JointTable

if TYPE_CHECKING:
    from priorjit.prior import Prior

_LEVELS = np.array([0.05, 0.5, 0.95])
_ROWS = 2**18
_HEADINGS = ("name", "kind", "support", "5%", "median", "95%", "unit")
_NUMBERS = range(3, 6)  # the cells that are aligned on the right


class SummaryRow(NamedTuple):
    name: str
    kind: str
    support: tuple[float, ...]
    quantiles: tuple[float, ...]  # at 5%, 50% and 95%
    errors: tuple[float, ...] | None  # their standard errors, unless they are exact


def _exact(value: float, spread: float) -> str:
    """Four digits, and more where the column is narrow beside its size."""
    ratio = abs(value) / spread if spread > 0 else 1e8
    digits = 4 + max(0, math.floor(math.log10(ratio))) if 0 < ratio < math.inf else 4
    return (
        f"{value + 0.0:.{min(digits, 16)}g}" if not 1e4 <= abs(value) < 1e6 or digits > 5 else f"{value:.0f}"
    )


def _estimate(value: float, error: float, spread: float) -> str:
    """Rounded to the first digit that is in doubt."""
    return "~" + _exact(
        round(value, -math.ceil(math.log10(error))) if 0 < error < math.inf else value, spread
    )


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text)


class Summary:
    def __init__(self, prior: Prior, rows: list[SummaryRow], notes: list[str]) -> None:
        self._prior, self.rows, self.notes = prior, rows, notes

    def _cells(self, row: SummaryRow) -> list[str]:
        (low, high), spread = row.support, row.quantiles[2] - row.quantiles[0]
        ends = ", ".join(_exact(end, high - low if high - low < math.inf else spread) for end in row.support)
        support = f"{'(' if math.isinf(low) else '['}{ends}{')' if math.isinf(high) else ']'}"
        if row.errors is None:
            noise = 1e-15 * spread * (low < 0)  # all that is left of a median of 0
            numbers = [_exact(value * (abs(value) > noise), spread) for value in row.quantiles]
        else:
            numbers = [_estimate(*pair, spread) for pair in zip(row.quantiles, row.errors, strict=True)]
        return [row.name, row.kind, support, *numbers, self._prior.units.get(row.name, "")]

    def __str__(self) -> str:
        table = [list(_HEADINGS), *([*map(_printable, self._cells(row))] for row in self.rows)]
        table = table if self._prior.units else [cells[:-1] for cells in table]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = [
            "  ".join(
                c.rjust(widths[k]) if k in _NUMBERS else c.ljust(widths[k]) for k, c in enumerate(cells)
            )
            for cells in table
        ]
        return "\n".join([*map(str.rstrip, lines), "", *self.notes])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        def line(tag: str, cells: Iterable[str]) -> str:
            sides = ["right" if k in _NUMBERS else "left" for k in range(len(_HEADINGS) + 1)]
            parts = zip(sides, map(html.escape, cells), strict=True)
            return "<tr>" + "".join(f'<{tag} style="text-align:{s}">{c}</{tag}>' for s, c in parts) + "</tr>"

        body = [line("td", [*self._cells(row), self._prior.labels.get(row.name, "")]) for row in self.rows]
        formulas = html.escape(self._prior.explain()._repr_latex_())  # type: ignore[attr-defined]
        return (
            f"<table><thead>{line('th', [*_HEADINGS, 'label'])}</thead><tbody>{''.join(body)}</tbody></table>"
            f"<p>{'<br>'.join(map(html.escape, self.notes))}</p>"
            f"<details><summary>Formulas</summary><div>{formulas}</div></details>"
        )


def _row(marginals: Marginals, k: int, free: set[str]) -> SummaryRow:
    prior = marginals.prior
    name = prior.names[k]
    kind = "derived" if name not in free else "periodic" if name in prior.periodic else "free"
    if name in prior.discrete:
        draw = marginals.chosen[k].node.draw
        kind = "mixed" if draw and draw.law.has_density else "discrete"
    if k in marginals.curves:
        return SummaryRow(
            name, kind, marginals.supports[k], tuple(marginals.quantiles(k, _LEVELS).tolist()), None
        )
    doubt = np.sqrt(_LEVELS * (1 - _LEVELS) / marginals.rows)
    below, values, above = marginals.quantiles(
        k, np.hstack([_LEVELS - doubt, _LEVELS, _LEVELS + doubt])
    ).reshape(3, 3)
    return SummaryRow(
        name, kind, marginals.supports[k], tuple(values.tolist()), tuple(((above - below) / 2).tolist())
    )


def _fit_notes(prior: Prior) -> Iterator[str]:
    """How well each joint Empirical did on samples that were held out of a trial fit."""
    model, fits = prior.compiled.model, dict[int, tuple[dict[str, Any], list[str]]]()
    laws = {owner.column: owner.law for owner in model.owners}
    for column in model.free:
        if (law := laws[column.node]).name == "Joint" and isinstance(parts := law.table, JointTable):
            fits.setdefault(id(parts.fit), (parts.fit, []))[1].append(column.title)
    for fit, names in fits.values():
        count = sum(len(group["mixture"][0]) for group in fit["groups"])
        title = f"Empirical of {_printable(', '.join(names[:4]))}{', ...' * (len(names) > 4)}"
        if not (quality := fit["quality"]):
            yield f"{title}: too few samples to hold any out, so only their correlations are fitted."
            continue
        farther, error = quality["farther"], quality["error"]
        verdict = "no misfit shows"
        if abs(farther - 0.5) > 3 * error:
            verdict = f"the fit is {'wider' if farther > 0.5 else 'narrower'} than the samples"
        yield (
            f"{title}: {count} normal part(s). On {quality['held_out']:,.0f} held-out samples it gains "
            f"{quality['gain']:.2f} nats over independent columns."
        )
        yield (
            f"  A draw lies farther from the fitted samples than a held-out one in {farther:.0%} "
            f"± {error:.0%} of pairs (50% is ideal): {verdict}."
        )


def _notes(marginals: Marginals, rows: list[SummaryRow]) -> list[str]:
    prior = marginals.prior
    notes = [f"{prior.ndim} free and {len(prior.names) - prior.ndim} derived."]
    if len(rows) < len(prior.names):
        notes[0] += f" {len(rows)} of the {len(prior.names)} columns are shown."
    if fixed := [
        f"{n} = {v:.15g}" if np.ndim(v) == 0 else f"{n} = [...]" for n, v in prior.constants.items()
    ]:
        notes.append(f"Constants: {', '.join(fixed[:20])}{', ...' * (len(fixed) > 20)}.")
    if prior.constrained:
        if prior.compiled.model.factors:
            what = "The factors and any constraints are normalised by"
        else:
            what = f"The constraints allow a mass of {math.exp(prior.log_mass):.4g}:"
        notes.append(f"{what} log_mass = {prior.log_mass:.4f} ± {prior.log_mass_error:.1g}.")
    notes += _fit_notes(prior)
    if estimated := [k for k in marginals.columns if k not in marginals.curves]:
        notes.append(f"~ is from {marginals.rows:,} samples. Such a column may not fill the support shown.")
    for k in estimated:
        if share := 1 - len(marginals.defined_samples(k)) / marginals.rows:
            notes.append(f"`{prior.names[k]}` is NaN or infinite in {100 * share:.3g}% of the samples.")
    return notes


def summary(prior: Prior, names: str | Iterable[str] | None = None) -> Summary:
    """The table for the columns or plates in `names`. By default, long plates are cut short."""
    marginals, free = Marginals(prior, chosen_columns(prior, names), _ROWS), set(prior.free)
    rows = [_row(marginals, k, free) for k in marginals.columns]
    return Summary(prior, rows, _notes(marginals, rows))
