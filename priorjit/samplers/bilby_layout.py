"""The entries of a dict of bilby's, sorted into our columns and the rest, with the edits that cannot hold."""

from __future__ import annotations

import graphlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from bilby.core import prior as theirs

from priorjit.prior import Prior
from priorjit.samplers.bilby_columns import Column
from priorjit.samplers.bilby_parts import PriorPart, part
from priorjit.samplers.structure import dependencies


def _conditions(entry: Any) -> list[str]:
    """The keys that one of bilby's conditional priors reads."""
    return getattr(entry, "required_variables", [])


def _is_fixed(entry: Any) -> bool:
    return isinstance(entry, theirs.DeltaFunction) and not _conditions(entry)


def _indispensable(name: str, dependent: str) -> ValueError:
    return ValueError(
        f"`{name}` cannot be left out or replaced here, since {dependent} depends on it. "
        "Change the declaration instead."
    )


class EntryLayout:
    """What a dict's entries amount to. It holds for as long as the keys and the entries are the same."""

    def __init__(self, entries: dict[str, Any]) -> None:
        self.entries, self.keys = entries, list(entries)
        self.constraints = {k: e for k, e in entries.items() if isinstance(e, theirs.Constraint)}
        self.checked: list[Any] = []  # what the constraints amounted to, when they were last checked
        self.fixed = {key: entry for key, entry in entries.items() if _is_fixed(entry)}
        self.varying = entries.keys() - self.constraints.keys() - self.fixed.keys()
        self.columns: dict[Prior, dict[str, str]] = {}  # for each prior, the key of each column
        for key, entry in entries.items():
            if isinstance(entry, Column):
                first = self.columns.setdefault(entry.prior(), {}).setdefault(entry.name, key)
                if first != key and entry.is_tied():
                    raise ValueError(f"`{key}` and `{first}` are one column, which is tied to others.")
        self.constants: dict[str, Any] = {}
        for prior in self.columns:
            used = dependencies(prior).used_constants
            for key in entries:
                if (name := key if key in used else key.partition("[")[0]) in used:
                    self.constants[key] = used[name]
            if derived := (entries.keys() & prior.names) - set(prior.free) - self.constraints.keys():
                name = min(derived)
                raise ValueError(f"`{name}` is derived from other columns, so it can only take a Constraint.")
        self._splits: dict[tuple[str, ...], tuple[list[tuple[PriorPart, list[str]]], list[str]]] = {}

    def check_constants(self) -> None:
        for name, value in self.constants.items():
            if name not in self.fixed or not np.isscalar(value) or self.fixed[name].peak != value:
                raise ValueError(
                    f"`{name}` cannot be replaced here, since the declaration is built on its value. "
                    "Change the declaration instead."
                )

    def check_constrained_columns(self, earlier: Iterable[Prior]) -> None:
        """A `require` must not vanish with its columns, even with the last of a prior that was here."""
        for prior in (*earlier, *self.columns):
            if lost := dependencies(prior).constrained.difference(self.columns.get(prior, ())):
                raise _indispensable(min(lost), "a constraint")

    def check_columns_under_factors(self, names: Iterable[str]) -> None:
        for name in names:
            if not isinstance(self.entries.get(name), Column):
                raise _indispensable(name, "a factor")

    def check_constraints(self) -> None:
        for prior in self.columns:
            for name, (low, high) in dependencies(prior).windows.items():
                if (entry := self.constraints.get(name)) and (entry.minimum < low or entry.maximum > high):
                    raise ValueError(
                        f"the declaration requires {low:g} < {name} < {high:g}, which a Constraint can "
                        "narrow but not widen. Keep it within those limits, or change the declaration."
                    )

    def split(self, keys: tuple[str, ...]) -> tuple[list[tuple[PriorPart, list[str]]], list[str]]:
        """Our parts, each with its keys, and the other keys, each after those that it reads."""
        if keys not in self._splits:
            others, parts = {key: _conditions(self.entries[key]) for key in keys}, []
            for prior, columns in self.columns.items():
                if names := frozenset(name for name, key in columns.items() if key in others):
                    own = part(prior, names, not names.isdisjoint(dependencies(prior).constrained))
                    parts.append((own, [columns[name] for name in own.names]))
            ours = {key for _, own_keys in parts for key in own_keys}
            order = graphlib.TopologicalSorter(others).static_order()
            self._splits[keys] = parts, [key for key in order if key in others and key not in ours]
        return self._splits[keys]

    def given(self, key: str, values: Mapping[str, Any]) -> dict[str, Any]:
        names = _conditions(self.entries[key])
        return {name: values[name] if name in values else self.fixed[name].peak for name in names}
