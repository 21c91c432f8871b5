"""A free column as one of bilby's priors."""

from __future__ import annotations

import base64
import functools
import json
import pickle
from typing import Any

import numpy as np
from bilby.core import prior as theirs

from priorjit.prior import Prior
from priorjit.samplers.bilby_hooks import marginals_serve
from priorjit.samplers.bilby_parts import marginal, part
from priorjit.samplers.structure import dependencies

_DECLARED = ("name", "minimum", "maximum")


def encoded(value: Any) -> str:
    return base64.b64encode(pickle.dumps(value, 4)).decode()


def decoded(text: str) -> Any:
    return pickle.loads(base64.b64decode(text))


def _content(prior: Prior) -> tuple[Any, ...]:
    """The draws tell apart what an older release read otherwise from the same statements."""
    declared = prior.declaration
    return declared.statements, dict(declared.data), declared.stored, prior.constrained, prior.sample(4, 0)


@functools.lru_cache(64)
def _are_declared_alike(first: Prior, second: Prior) -> bool:
    """By content: equal declarations need not pickle to the same bytes."""
    try:
        np.testing.assert_equal(_content(first), _content(second))
    except AssertionError:
        return False
    return True


def torn_apart(name: str) -> ValueError:
    return ValueError(
        f"`{name}` is tied to other columns by a dependence or a constraint (`require`), which it would lose "
        "alone, in bilby's own dicts or in a Grid. Keep the dict from pj.samplers.bilby: add your entries to "
        "it, and use its methods, as in priors.sample(n) or bilby.core.result.reweight."
    )


class Column(theirs.Prior):
    """Alone, it has its own distribution. See `bilby_hooks` for one that is tied to others."""

    joint: Prior | None = None

    def __init__(
        self,
        name: str,
        latex_label: str | None = None,
        unit: str | None = None,
        minimum: float = -np.inf,
        maximum: float = np.inf,
        boundary: str | None = None,
        *,
        joint: Prior | str | None = None,
    ) -> None:
        super().__init__(name, latex_label, unit, minimum, maximum, False, boundary)
        self.joint = decoded(joint) if isinstance(joint, str) else joint

    def __setattr__(self, attribute: str, value: Any) -> None:
        is_declared = attribute in _DECLARED or not hasattr(self, attribute)  # such as `sigma`
        if is_declared and self.joint is not None and value != getattr(self, attribute, None):
            raise ValueError(
                f"the {attribute} of `{self.name}` comes from its declaration, so it cannot be set. Change "
                "the declaration, or replace the entry with one of bilby's priors."
            )
        super().__setattr__(attribute, value)

    def __eq__(self, other: Any) -> bool:
        if not super().__eq__(other):
            return False
        mine, others = self.joint, other.joint
        return mine is others or (None not in (mine, others) and _are_declared_alike(mine, others))

    def to_json(self) -> str:
        """With the declaration, for a result whose priors are in one of bilby's own dicts."""
        description = json.loads(super().to_json())
        description["kwargs"]["joint"] = encoded(self.prior())
        return json.dumps(description)

    def prior(self) -> Prior:
        if self.joint is None:
            raise ValueError(f"`{self.name}` has lost its declaration. Use pj.samplers.bilby(prior) again.")
        return self.joint

    def is_tied(self) -> bool:
        ties = dependencies(self.prior())
        return self.name in ties.dependent or self.name in ties.constrained

    def _alone(self, ignoring_constraints: bool = False) -> Any:
        prior = self.prior()
        is_dependent = self.name in dependencies(prior).dependent
        refuses = is_dependent if ignoring_constraints else self.is_tied()
        if refuses and not marginals_serve.get():
            raise torn_apart(self.name)
        return marginal(prior, self.name) if is_dependent else part(prior, frozenset([self.name]), False)

    # Our kernels give NumPy arrays, whichever array library (`xp`) bilby names.
    def sample(self, size: Any = None, **options: Any) -> Any:
        self.least_recently_sampled = self._alone().sample(size, **options)[0]
        return self.least_recently_sampled

    def rescale(self, val: Any, *, xp: Any = None) -> Any:
        return self._alone(ignoring_constraints=True).rescale([val])[0]

    def ln_prob(self, val: Any, *, xp: Any = None) -> Any:
        return self._alone().ln_prob([val])

    def prob(self, val: Any, *, xp: Any = None) -> Any:
        return self._alone(ignoring_constraints=True).prob([val])

    def cdf(self, val: Any, *, xp: Any = None) -> Any:
        return self._alone(ignoring_constraints=True).cdf(val)
