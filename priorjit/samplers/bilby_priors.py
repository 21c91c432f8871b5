"""A prior as bilby's `PriorDict`.

bilby's likelihoods add, replace and delete entries, so the entries are the truth: each `Column` knows its
prior, and the dict joins those that it still holds. Any other entry behaves as it does in bilby.
"""

from __future__ import annotations

import base64
import functools
import operator
import pickle
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from bilby.core import prior as theirs
from bilby.core.utils import random

from priorjit.model.graph import ancestors
from priorjit.prior import Prior
from priorjit.runtime import sampling
from priorjit.runtime.compiled import Compiled
from priorjit.samplers.functions import UNDEFINED, all_columns, completer, finite, positions, transformer

_STORED = "__priorjit__"


class _Part:
    """Some of a prior's free columns, as a prior of their own. Values go in and out by column."""

    def __init__(self, prior: Prior, names: frozenset[str], constrained: bool) -> None:
        self.compiled, model = prior.compiled, prior.compiled.model
        self.constrained = constrained and prior.constrained
        self.names = [name for name in prior.free if name in names]
        if len(self.names) < prior.ndim or self.constrained != prior.constrained:
            free, requirements = [c for c in model.free if c.name in names], model.requirements * constrained
            nodes = {column.node for column in free}
            needed = set(ancestors([*nodes, *requirements]))
            for link in model.links:
                if link.draw in needed and link.column not in nodes:
                    absent = next(column.name for column in model.free if column.node is link.column)
                    raise ValueError(
                        f"`{absent}` cannot be left out or replaced here, since a constraint or one of "
                        f"{', '.join(self.names):.80} depends on it. Change the declaration instead."
                    )
            links = [link for link in model.links if link.column in nodes]
            part = replace(model, columns=free, free=free, links=links, requirements=requirements)
            self.compiled = Compiled(part, prior.compiled.laws)
        self._kept = np.array(positions(self.names, [c.name for c in self.compiled.model.columns]))

    def _run(self, job: Any, values: list[Any]) -> np.ndarray:
        """The job's results along the first axis, for values of any one shape."""
        try:
            given = np.array(values, float)
        except ValueError:
            given = np.array(np.broadcast_arrays(*values), float)
        if given.ndim == 1:
            return job(self.compiled).quick(given)
        result = job(self.compiled).quick(given.reshape(len(values), -1).T).T
        return result.reshape(result.shape[:-1] + given.shape[1:])

    def rescale(self, values: list[Any]) -> np.ndarray:
        columns = self._run(transformer, values)[self._kept]
        return finite(columns) if self.constrained else columns

    def ln_prob(self, values: list[Any]) -> Any:
        return self._run(_density, values)

    def allowed(self, values: list[Any]) -> Any:
        return self._run(completer, values)[-1] * (np.array(np.broadcast_arrays(*values)) != UNDEFINED).all(0)

    def cdf(self, values: list[Any]) -> np.ndarray:
        return self._run(_inverse, values)

    def sample(self, size: Any) -> np.ndarray:
        shape = () if size is None else np.atleast_1d(size)
        width = len(self.names)
        rows = sampling.sample(
            self.compiled, int(np.prod(shape)), lambda count: random.rng.random((count, width))
        )
        return rows[:, self._kept].T.reshape(width, *shape)


def _density(compiled: Compiled) -> Any:
    return compiled.caller("logpdf")


def _inverse(compiled: Compiled) -> Any:
    return compiled.caller("inverse")


_part = functools.lru_cache(256)(_Part)


class Column(theirs.Prior):
    """A free column. If it depends on no other, it has a distribution of its own: an unconstrained one."""

    joint: Prior | None = None

    def __init__(
        self,
        name: str,
        latex_label: str | None = None,
        unit: str | None = None,
        minimum: float = -np.inf,
        maximum: float = np.inf,
        boundary: str | None = None,
    ) -> None:
        super().__init__(name, latex_label, unit, minimum, maximum, False, boundary)

    def prior(self) -> Prior:
        if self.joint is None:
            raise ValueError(f"`{self.name}` has lost its declaration. Use pj.samplers.bilby(prior) again.")
        return self.joint

    @property
    def _alone(self) -> _Part:
        return _part(self.prior(), frozenset([self.name]), False)

    def rescale(self, val: Any) -> Any:
        return self._alone.rescale([val])[0]

    def ln_prob(self, val: Any) -> Any:
        return self._alone.ln_prob([val])

    def prob(self, val: Any) -> Any:
        return np.exp(self.ln_prob(val))

    def cdf(self, val: Any) -> Any:
        return self._alone.cdf([np.clip(val, self.minimum, self.maximum)])[0]


class JointPriorDict(theirs.PriorDict):
    @classmethod
    def of(cls, prior: Prior) -> JointPriorDict:
        entries: dict[str, Any] = {}
        for name, node, _ in prior.compiled.model.free:
            low, high = (end if abs(end) < 1e300 else np.sign(end) * np.inf for end in node.range)
            boundary = "periodic" if name in prior.periodic else None
            entries[name] = Column(
                name, prior.labels.get(name), prior.units.get(name), float(low), float(high), boundary
            )
            entries[name].joint = prior
        for name, value in prior.constants.items():
            if np.ndim(value) == 0:
                entries[name] = theirs.DeltaFunction(float(value), name)
        return cls(entries)

    @cached_property
    def _splits(self) -> dict[tuple[str, ...], Any]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_splits"}

    def _split(self, keys: Iterable[str]) -> tuple[list[tuple[_Part, list[str]]], list[str]]:
        """Our parts, each with its keys, and the keys of other entries."""
        keys = tuple(keys)
        entries, known = [self[key] for key in keys], self._splits.get(keys)
        if known is None or not all(map(operator.is_, known[0], entries)):
            groups: dict[Prior, dict[str, str]] = {}
            for key, entry in zip(keys, entries, strict=True):
                if isinstance(entry, Column):
                    groups.setdefault(entry.prior(), {})[entry.name] = key
            parts = [(_part(prior, frozenset(group), True), group) for prior, group in groups.items()]
            ours = [(part, [group[name] for name in part.names]) for part, group in parts]
            known = self._splits[keys] = entries, ours, [k for k in keys if not isinstance(self[k], Column)]
        return known[1:]

    def rescale(self, keys: Iterable[str], theta: Any) -> list[Any]:
        values = dict(zip(keys, theta, strict=True))
        parts, others = self._split(values)
        for part, own in parts:
            values.update(zip(own, part.rescale([values[key] for key in own]), strict=True))
        for key in others:
            values[key] = self[key].rescale(values[key])
        return list(values.values())

    def evaluate_constraints(self, sample: Mapping[str, Any]) -> Any:
        allowed = super().evaluate_constraints(sample) if self.constraint_keys else np.float64(1)
        for part, own in self._split(key for key in sample if key in self)[0]:
            if part.constrained:
                allowed = allowed * part.allowed([sample[key] for key in own])
        return allowed

    def ln_prob(self, sample: Mapping[str, Any], axis: int | None = None, normalized: bool = True) -> Any:
        parts, others = self._split(sample)
        terms = [self[key].ln_prob(sample[key]) for key in others]
        for part, own in parts:
            density = part.ln_prob([sample[key] for key in own])
            terms.append(density if normalized else density + part.compiled.mass.log)
        total = sum(terms)
        if np.ndim(total) and axis is None:  # as in bilby
            total = np.sum(total)
        return self.check_ln_prob(sample, total, normalized) if self.constraint_keys else total

    def prob(self, sample: Mapping[str, Any], **options: Any) -> Any:
        return np.exp(self.ln_prob(sample, **options))

    def sample_subset(self, keys: Iterable[str] = (), size: Any = None) -> dict[str, Any]:
        keys, (parts, others) = list(keys), self._split(self)
        values = super().sample_subset([key for key in others if key in keys], size)
        for part, own in parts:
            values.update(zip(own, part.sample(size), strict=True))
        return {key: values[key] for key in keys if key in values}

    def with_derived(self, sample: Any, likelihood: Any = None, priors: Any = None) -> Any:
        """A copy of a dict or DataFrame of parameters, with the derived columns: a `conversion_function`."""
        sample = sample.copy()
        for prior in {entry.prior() for entry in self.values() if isinstance(entry, Column)}:
            free = np.stack(np.broadcast_arrays(*(sample[name] for name in prior.free)), axis=-1)
            for name, values in zip(prior.names, np.moveaxis(all_columns(prior, free), -1, 0), strict=True):
                sample[name] = values
        return sample

    def _get_json_dict(self) -> dict[str, Any]:
        joints = {key: entry.joint for key, entry in self.items() if isinstance(entry, Column)}
        return super()._get_json_dict() | {_STORED: base64.b64encode(pickle.dumps(joints, 4)).decode()}

    @classmethod
    def _get_from_json_dict(cls, prior_dict: dict[str, Any]) -> JointPriorDict:
        for key, joint in pickle.loads(base64.b64decode(prior_dict.pop(_STORED))).items():
            prior_dict[key].joint = joint
        return super()._get_from_json_dict(prior_dict)

    def __missing__(self, key: str) -> str:
        """Reading an HDF5 result, bilby builds the dict twice, as the class that these keys name."""
        return {"__module__": __name__, "__name__": type(self).__name__}[key]
