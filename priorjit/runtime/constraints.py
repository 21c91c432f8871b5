"""A prior's constraints and factors: counted where that works, and else reached by particles."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from priorjit.runtime.counting import Mass, Survey, Tally
from priorjit.runtime.violations import Violations

if TYPE_CHECKING:
    from priorjit.runtime.compiled import Compiled
    from priorjit.runtime.restricted import Restricted


class Constraints:
    """What is known of a prior's constraints and factors, each part found when it is first needed."""

    def __init__(self, compiled: Compiled) -> None:
        self._compiled, self._has_factors = compiled, bool(compiled.model.factors)
        self.exist = bool(compiled.model.constraints)

    def _tally(self) -> Tally:
        return Tally(self._compiled.caller("screen"), self._has_factors)

    @cached_property
    def survey(self) -> Survey:
        return self._tally().survey() if self.exist else Survey(True, True, 0.0)

    @cached_property
    def mass(self) -> Mass:
        if not self.exist:
            return Mass(0.0, 0.0, 0.0)
        if self.survey.is_counted:
            return self._tally().mass()
        from priorjit.runtime.restricted import Restricted

        return Restricted(self._compiled, precise=True).mass

    @cached_property
    def violations(self) -> Violations:
        return Violations(self._compiled)

    @cached_property
    def restricted(self) -> Restricted:
        """Particles to draw from, where trial would take too long."""
        from priorjit.runtime.restricted import Restricted

        return Restricted(self._compiled, precise=False)
