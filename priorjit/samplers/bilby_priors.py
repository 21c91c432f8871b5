"""A prior as bilby's `PriorDict`. Stored results name this module, for the dict and for `Column`.

bilby's likelihoods add, replace and delete entries, so the entries are the truth: each `Column` knows its
prior, and the dict joins those that it still holds. Any other entry behaves as it does in bilby.
"""

from __future__ import annotations

import json
import operator
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from bilby.core import prior as theirs
from bilby.gw.conversion import fill_from_fixed_priors
from bilby.gw.prior import BBHPriorDict, BNSPriorDict, CBCPriorDict

from priorjit.prior import Prior
from priorjit.samplers import bilby_hooks
from priorjit.samplers.bilby_columns import Column, decoded, encoded, torn_apart
from priorjit.samplers.bilby_layout import EntryLayout
from priorjit.samplers.bilby_parts import derived
from priorjit.samplers.structure import by_column, dependencies

_STORED = "__priorjit__"
_MASSES = {"mass_1", "mass_2", "total_mass", "chirp_mass", "mass_ratio", "symmetric_mass_ratio"}


def _columns(priors: Mapping[str, Any]) -> dict[str, Column]:
    return {
        key: entry for key, entry in priors.items() if isinstance(entry, Column) and entry.joint is not None
    }


class JointPriorDict(CBCPriorDict):
    """It is a `CBCPriorDict` because bilby's gravitational-wave likelihoods and proposals ask for one."""

    _known: EntryLayout | None = None
    _origins: tuple[Prior, ...] = ()
    _under_factors: tuple[str, ...] = ()  # the columns on which a likelihood's factors were normalised

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._origins = tuple({column.prior() for column in _columns(self).values()})

    @classmethod
    def of(cls, prior: Prior) -> JointPriorDict:
        entries: dict[str, Any] = {}
        columns = by_column(prior).model.free_row.all_at(range(prior.ndim))
        for name, (column, _) in zip(prior.free, columns, strict=True):
            low, high = (
                float(end if abs(end) < 1e300 else np.sign(end) * np.inf) for end in column.node.range
            )
            boundary = "periodic" if name in prior.periodic else None
            label, unit = prior.labels.get(name), prior.units.get(name)
            entries[name] = Column(name, label, unit, low, high, boundary, joint=prior)
        for name, value in (prior.constants | prior.hyper).items():
            if np.ndim(value) == 0:
                entries[name] = theirs.DeltaFunction(float(value), name)
        return cls(entries)

    @classmethod
    def without_factors_of(cls, prior: Prior) -> JointPriorDict:
        """To go with a likelihood that holds the prior's factors."""
        priors = cls.of(prior.without_factors())
        priors._under_factors = tuple(sorted(dependencies(prior).constrained))
        return priors

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_known"}

    def copy(self) -> JointPriorDict:
        """Unlike bilby's, it keeps a conversion function of the user's, which the constraints go through."""
        is_default = self.conversion_function == self.default_conversion_function
        other = type(self)(dict(self), conversion_function=None if is_default else self.conversion_function)
        other._origins, other._under_factors = self._origins, self._under_factors
        return other

    def _layout(self) -> EntryLayout:
        """Entries change by too many routes to watch, so every use looks for edits."""
        layout = self._known
        if not (
            layout
            and layout.keys == list(self)
            and all(map(operator.is_, layout.entries.values(), self.values()))
        ):
            self.convert_floats_to_delta_functions()
            layout = EntryLayout(dict(self))
            layout.check_constrained_columns(self._origins)
            layout.check_columns_under_factors(self._under_factors)
            self._known = layout
            self._cached_normalizations: dict[Any, float] = {}
        layout.check_constants()
        if layout.constraints:
            state = [self.conversion_function, *((e.minimum, e.maximum) for e in layout.constraints.values())]
            state += [entry.peak for entry in layout.fixed.values()]
            if state != layout.checked:
                layout.check_constraints()
                layout.checked, self._cached_normalizations = state, {}
        return layout

    def rescale(self, keys: Iterable[str], theta: Any, **options: Any) -> list[Any]:
        values, layout = dict(zip(keys, theta, strict=True)), self._layout()
        parts, others = layout.split(tuple(values))
        for own, own_keys in parts:
            values.update(zip(own_keys, own.rescale([values[key] for key in own_keys]), strict=True))
        for key in others:
            entry = self[key]
            values[key] = entry.rescale(values[key], **layout.given(key, values), **options)
            if isinstance(entry, theirs.JointPrior) and np.size(values[key]):  # the last one gives them all
                values.update(zip(entry.dist.names, np.transpose(np.atleast_1d(values[key])), strict=True))
        return list(values.values())

    def sample_subset(self, keys: Iterable[str] = (), size: Any = None, **options: Any) -> dict[str, Any]:
        layout, values = self._layout(), dict[str, Any]()
        parts, others = layout.split(tuple(self))
        for own, own_keys in parts:
            values.update(zip(own_keys, own.sample(size, **options), strict=True))
        for key in others:
            if key not in layout.constraints:
                values[key] = self[key].sample(size=size, **layout.given(key, values), **options)
        return {key: values[key] for key in keys if key not in layout.constraints}

    def sample_subset_constrained(self, keys: Iterable[str] = (), *arguments: Any, **options: Any) -> Any:
        """All entries are drawn, since bilby skips a `Constraint` that the subset does not determine."""
        values = super().sample_subset_constrained(list(self), *arguments, **options)
        return {key: values[key] for key in keys if not isinstance(self[key], theirs.Constraint)}

    def ln_prob(
        self, sample: Mapping[str, Any], axis: int | None = None, normalized: bool = True, **options: Any
    ) -> Any:
        """A whole sample may be a row of a posterior, with other columns. A fixed entry has the mass 1."""
        layout, keys = self._layout(), tuple(sample.keys())
        if len(keys) > len(layout.varying) and layout.varying.issubset(keys):
            keys = tuple(key for key in keys if key in self and key not in layout.constraints)
        parts, others = layout.split(keys)
        total: Any = 0.0
        for key in others:
            if key in layout.fixed:
                total = total + np.where(sample[key] == layout.fixed[key].peak, 0, -np.inf)
            else:
                total = total + self[key].ln_prob(sample[key], **layout.given(key, sample), **options)
        for own, own_keys in parts:
            density = own.ln_prob([sample[key] for key in own_keys])
            total = total + (density if normalized else density + own.compiled.mass.log)
        if layout.constraints:
            factor = self.normalize_constraint_factor(keys) if normalized else 1
            meets = self._meets_constraint_entries(layout, {key: sample[key] for key in keys})
            total = np.where(meets, total + np.log(factor), -np.inf)[()]
        return np.sum(total) if axis is None and np.ndim(total) else total  # as in bilby

    def prob(self, sample: Mapping[str, Any], **options: Any) -> Any:
        return np.exp(self.ln_prob(sample, **options))

    def cdf(self, sample: Mapping[str, Any], **options: Any) -> Any:
        """The inverse of `rescale`."""
        layout, levels = self._layout(), dict(sample)
        parts, others = layout.split(tuple(levels))
        for own, own_keys in parts:
            values = [np.clip(sample[key], self[key].minimum, self[key].maximum) for key in own_keys]
            levels.update(zip(own_keys, own.inverse(values), strict=True))
        for key in others:
            levels[key] = self[key].cdf(sample[key], **layout.given(key, sample), **options)
        return type(sample)(levels)  # type: ignore[call-arg]

    def evaluate_constraints(self, sample: Mapping[str, Any], **options: Any) -> Any:
        layout = self._layout()
        allowed = self._meets_constraint_entries(layout, sample) if layout.constraints else np.True_
        if any(prior.constrained for prior in layout.columns):
            for own, own_keys in layout.split(tuple(filter(self.__contains__, sample.keys())))[0]:
                if own.constrained:
                    allowed = allowed & own.allowed([sample[key] for key in own_keys])
        return allowed

    def _meets_constraint_entries(self, layout: EntryLayout, sample: Mapping[str, Any]) -> Any:
        with np.errstate(all="ignore"):  # as at a point outside the prior
            converted = self.conversion_function(self.with_derived(dict(sample)))
        allowed = np.True_
        for key, constraint in layout.constraints.items():
            if key in converted:
                allowed = allowed & np.asarray(constraint.prob(converted[key]), bool)
            elif layout.varying.issubset(sample.keys()):
                raise ValueError(
                    f"there is a Constraint on `{key}`, which is not a derived column, and which the dict's "
                    "`conversion_function` does not supply."
                )
        return allowed

    def default_conversion_function(self, sample: Any) -> Any:
        """The constants, and for a compact binary what bilby's dict for one would add."""
        sample = fill_from_fixed_priors(sample, self)
        names = set(sample.keys())
        is_binary = len(_MASSES & {name.removesuffix("_source") for name in names}) > 1
        if not is_binary or names.issuperset(self._layout().constraints):
            return sample
        kind = BNSPriorDict if names & {"lambda_1", "lambda_tilde"} else BBHPriorDict
        return kind.default_conversion_function(self, sample)

    def with_derived(self, sample: Any, likelihood: Any = None, priors: Any = None) -> Any:
        """A copy of a dict or DataFrame, with the derived columns it determines: a `conversion_function`."""
        sample, layout = sample.copy(), self._layout()
        for prior, keys in layout.columns.items():
            given = {name: layout.fixed[name].peak for name in layout.fixed.keys() & prior.free}
            given |= {name: sample[key] for name in prior.free if (key := keys.get(name, name)) in sample}
            for name, values in derived(prior, frozenset(given))(given).items():
                sample[name] = values
        return sample

    @property
    def minimum_component_mass(self) -> float | None:
        """bilby reads it from a `Constraint` on `mass_2`, which here is part of the declaration."""
        layout = self._layout()
        for prior in layout.columns if "mass_2" not in self else ():
            if window := dependencies(prior).windows.get("mass_2"):
                return window[0]
        return super().minimum_component_mass

    def to_file(self, *arguments: Any, **options: Any) -> None:
        if self._layout().columns:
            raise ValueError(
                "bilby's `.prior` format cannot hold a declaration. Use to_json, which PriorDict.from_json "
                "reads back, or keep the declaration itself."
            )
        super().to_file(*arguments, **options)

    def _get_json_dict(self) -> dict[str, Any]:
        """Each declaration is stored once, for all its columns."""
        self.convert_floats_to_delta_functions()
        joints = {key: column.joint for key, column in _columns(self).items()}
        texts = {k: theirs.Prior.to_json(e) if k in joints else e.to_json() for k, e in self.items()}
        header = {"__prior_dict__": True, "__module__": __name__, "__name__": "JointPriorDict"}
        return {key: json.loads(text) for key, text in texts.items()} | header | {_STORED: encoded(joints)}

    @classmethod
    def _get_from_json_dict(cls, prior_dict: dict[str, Any]) -> JointPriorDict:
        for key, joint in decoded(prior_dict.pop(_STORED)).items():
            prior_dict[key].joint = joint
        return super()._get_from_json_dict(prior_dict)

    def __missing__(self, key: str) -> str:
        """Reading an HDF5 result, bilby builds the dict twice, as the class that these keys name."""
        return {"__module__": __name__, "__name__": type(self).__name__}[key]


def _refuse_what_would_be_lost(priors: theirs.PriorDict) -> None:
    """One of bilby's own dicts knows no dependence, no `require` and no derived column."""
    if isinstance(priors, JointPriorDict) or bilby_hooks.marginals_serve.get():
        return
    if not (columns := _columns(priors)):
        return
    for key, column in columns.items():
        if column.is_tied():
            raise torn_apart(key)
    layout = EntryLayout({key: e for key, e in priors.items() if key in columns or not isinstance(e, Column)})
    layout.check_constants()
    for prior in layout.columns:
        if derived_keys := layout.constraints.keys() & prior.names:
            raise torn_apart(min(derived_keys))


bilby_hooks.install(_refuse_what_would_be_lost)
