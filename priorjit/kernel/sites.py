"""A step in its place in a kernel: how it reaches its record, its operands and their adjoints."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from priorjit.kernel import code
from priorjit.kernel.code import Assign, Body, Expression, Name, Number
from priorjit.kernel.quotes import formula, quoted
from priorjit.kernel.recipes import Recipe
from priorjit.kernel.structure import Form, Wired, stride
from priorjit.model.graph import Stage

_VALUES = {Stage.FIXED: Name("table"), Stage.BINDING: Name("bound"), Stage.ROW: Name("values")}
_ADJOINTS = {Stage.BINDING: Name("bound_adjoints"), Stage.ROW: Name("adjoints")}


@dataclass(frozen=True)
class Site:
    wired: Wired
    form: Form
    recipe: Recipe
    record: int | None  # where it starts in the table; or else `at` says, and every value is in memory
    neighbours: Collection[int] = ()  # the steps of its own loop

    def own(self, text: str = "") -> Name:
        return Name(text, self.wired.number)

    def position(self, field: int = 0) -> Expression:
        if self.record is not None:
            return Number(self.record + field)
        return formula("at + field", field=field) if field else Name("at")

    def integer(self, field: int) -> Expression:
        return formula("integer(table, position)", position=self.position(field))

    @property
    def count(self) -> Expression:
        return self.integer(1)

    def listed(self, k: int) -> Expression:
        """An operand's slot, its position in the table, or the whole number that it is."""
        return self.integer(1 + self.form.is_loop + self.form.listed.index(k))

    def operand(self, k: int) -> Name:
        source = self.wired.sources[k]
        return self.own(f"x{k}") if source is None else Name("", source)

    def is_in_memory(self, k: int) -> bool:
        source = self.wired.sources[k]
        return source is None or (self.form.inputs[k].is_plate and source not in self.neighbours)

    def plate(self, k: int | None = None, adjoints: bool = False) -> Expression:
        """A pointer to an operand's elements, or by default to the step's own."""
        stage = self.form.stage if k is None else self.form.inputs[k].stage
        memory, slot = (
            (_ADJOINTS if adjoints else _VALUES)[stage],
            self.integer(0) if k is None else self.listed(k),
        )
        return formula("advanced(memory, slot)", memory=memory, slot=slot)

    def _loaded(self, memory: Name, slot: Expression, is_plate: bool) -> Expression:
        return formula("load(memory, slot, i)" if is_plate else "memory[slot]", memory=memory, slot=slot)

    def load_operands(self, plates: bool) -> Body:
        """Of a formula: those that are plates, or else those that are not."""
        loads = []
        for k in self.form.listed:
            one = self.form.inputs[k]
            if one.is_plate == plates and one.stage is not Stage.FIXED and self.is_in_memory(k):
                loads.append(
                    Assign(self.operand(k), self._loaded(_VALUES[one.stage], self.listed(k), plates))
                )
        return tuple(loads)

    def load_constants(self, plates: bool) -> Body:
        loads = []
        for k, (name, is_array) in enumerate(
            zip(self.recipe.constants, self.recipe.layout.constants, strict=True)
        ):
            if is_array == plates:
                template = (
                    "load(table, integer(table, position), i)" if plates else "constant(table, position)"
                )
                loads.append(
                    Assign(
                        self.own(name.text), formula(template, position=self.position(self.form.integers + k))
                    )
                )
        return tuple(loads)

    def bound_slot(self, k: int) -> Expression:
        """Of the k-th number that the recipe computes for a binding."""
        first = self.integer(stride(self.form, self.recipe.layout) - 1)
        return formula("first + k", first=first, k=k) if k else first

    def table_pointers(self) -> Body:
        places = [(self.own(name.text), self.bound_slot(place)) for name, place in self.recipe.tables]
        return tuple(Assign(name, formula("advanced(bound, slot)", slot=slot)) for name, slot in places)

    def load_value(self) -> Body:
        return (
            Assign(self.own(), self._loaded(_VALUES[self.form.stage], self.integer(0), self.form.is_plate)),
        )

    def load_adjoint(self) -> Body:
        loaded = self._loaded(_ADJOINTS[self.form.stage], self.integer(0), self.form.is_plate)
        return (Assign(self.own("adjoint"), loaded),)

    def store_value(self) -> Body:
        template = "store(memory, slot, value, i)" if self.form.is_plate else "memory[slot] = value"
        return quoted(template, memory=_VALUES[self.form.stage], slot=self.integer(0), value=self.own())

    def add_in_memory(self, k: int, change: Expression) -> Body:
        one = self.form.inputs[k]
        template = (
            "store(memory, slot, load(memory, slot, i) + change, i)"
            if one.is_plate
            else "memory[slot] += change"
        )
        return quoted(template, memory=_ADJOINTS[one.stage], slot=self.listed(k), change=change)

    def placed(self, body: Body) -> Body:
        """A recipe's statements under this step's names."""
        recipe = self.recipe
        statements = *recipe.bind, *recipe.before, *recipe.forward, *recipe.reverse
        local = [one.target for one in statements if isinstance(one, Assign) and isinstance(one.target, Name)]
        names = {
            name: self.own(name.text)
            for name in (*local, *recipe.constants, *dict(recipe.tables), Name("adjoint"))
        }
        is_scan = not self.form.is_derived  # whose formula is of two elements, and not of its operands
        names |= {
            Name(f"x{k}"): self.own(f"x{k}") if is_scan else self.operand(k)
            for k in range(len(self.form.inputs))
        }
        return code.substituted(body, names | {Name("value"): self.own()})
