"""A free column as one of bilby's priors.

bilby's own dicts treat their entries as independent, and know constraints only as entries. They have no hook
by which an entry could object. So a column that is tied to others looks at who is calling it, and refuses
those who would take it for independent.
"""

from __future__ import annotations

import base64
import functools
import json
import pickle
import sys
from types import FrameType
from typing import Any

import numpy as np
from bilby.bilby_mcmc.proposals import PriorProposal
from bilby.core import prior as theirs
from bilby.core.likelihood import Likelihood

from priorjit.prior import Prior
from priorjit.samplers.bilby_parts import marginal, part
from priorjit.samplers.structure import Dependencies

dependencies = functools.lru_cache(64)(Dependencies)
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


def _is_for_a_proposal(frame: FrameType | None) -> bool:
    """A Metropolis proposal may have any distribution, as long as its draws and its density agree."""
    while frame and not isinstance(frame.f_locals.get("self"), PriorProposal):
        frame = frame.f_back if frame.f_globals.get("__name__", "").startswith("bilby.") else None
    return frame is not None


def torn_apart(name: str) -> ValueError:
    return ValueError(
        f"`{name}` is tied to other columns by a dependence or a constraint (`require`), which bilby's own "
        "dicts and Grid would lose. Keep the dict from pj.samplers.bilby, and add your entries to that."
    )


class Column(theirs.Prior):
    """Alone, it has its own distribution without the constraints, or if it is dependent, its marginal."""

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
        if attribute in _DECLARED and self.joint is not None and value != getattr(self, attribute):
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

    def _alone(self, describes: bool = False) -> Any:
        """The distribution, for the caller of a public method. One that `describes` it may serve a plot."""
        prior, caller = self.prior(), sys._getframe(2)
        is_dependent = self.name in dependencies(prior).dependent
        if self.is_tied() and not _is_for_a_proposal(caller):
            holder = caller.f_locals.get("self")
            if isinstance(holder, theirs.PriorDict):
                raise torn_apart(self.name)
            weighs = isinstance(holder, Likelihood) or caller.f_code.co_name == "get_weights_by_new_prior"
            if is_dependent and (weighs or not describes):
                raise ValueError(
                    f"`{self.name}` depends on other columns, so it cannot be drawn, weighed or marginalised "
                    "alone. Use the methods of the whole dict, as bilby.core.result.reweight does."
                )
        return marginal(prior, self.name) if is_dependent else part(prior, frozenset([self.name]), False)

    # Our kernels give NumPy arrays, whichever array library (`xp`) bilby names.
    def sample(self, size: Any = None, **options: Any) -> Any:
        self.least_recently_sampled = self._alone().sample(size, **options)[0]
        return self.least_recently_sampled

    def rescale(self, val: Any, *, xp: Any = None) -> Any:
        return self._alone().rescale([val])[0]

    def ln_prob(self, val: Any, *, xp: Any = None) -> Any:
        return self._alone().ln_prob([val])

    def prob(self, val: Any, *, xp: Any = None) -> Any:
        return self._alone(describes=True).prob([val])

    def cdf(self, val: Any, *, xp: Any = None) -> Any:
        return self._alone(describes=True).cdf([np.clip(val, self.minimum, self.maximum)])[0]
