"""How a kernel's rows come in from the caller's arrays and go back out, a tile of up to eight at a time."""

from __future__ import annotations

from priorjit.kernel.code import Body, Expression, For, If, Name, Number, operation
from priorjit.kernel.forward import INPUT_NAMES
from priorjit.kernel.jobs import WRONG_SHAPE
from priorjit.kernel.quotes import Hole, formula, quoted
from priorjit.kernel.structure import Structure

_SCRATCH = """
    values, memory = scratch(zero, size)
    adjoints = advanced(values, slots)
    bound_adjoints = advanced(adjoints, slots)
"""
_COPIED_TILE = """
    tile = room
    load_rows(tile, advanced(pointer(array), row * length), length, rows - row)
"""
_FREE_COLUMNS = """
    for place in range(inputs):
        point[place] = point[integer(table, free + place)]
"""
_STORE = "store_rows(result, advanced(pointer(out), row * results), results, rows - row)"


class Tiling:
    """Its templates may use the widths by name, which are numbers in a small model's kernel."""

    def __init__(self, structure: Structure) -> None:
        self._job, self._widths = job, widths = structure.job, structure.widths
        # A row that has a plate is read and written where it lies, if it is alone in its tile.
        self._may_stay = structure.groups is not None and widths is None
        self._holes: dict[str, Expression] = {"point": INPUT_NAMES[job.reads]}
        for name in ("inputs", "outputs", "columns", "by_row") if widths else ():
            self._holes[name] = Number(getattr(widths, name))
        if job.is_by_inputs:
            self._result, self.results = self.formula("adjoints"), self.formula("inputs")
        else:
            self._result = self.formula("advanced(values, inputs)")
            self.results = self.formula("1" if job.gives == "density" else "outputs")
        self._holes["results"] = self.results

    def formula(self, template: str) -> Expression:
        return formula(template, **self._holes)

    def quoted(self, template: str, **holes: Hole) -> Body:
        return quoted(template, **self._holes, **holes)

    def for_each_result(self, template: str, **holes: Hole) -> Body:
        if isinstance(self.results, Number):
            places = range(int(self.results.value))
            return tuple(one for place in places for one in self.quoted(template, place=place, **holes))
        return (For(Name("place"), self.formula("range(results)"), self.quoted(template, **holes)),)

    def shape_check(self) -> Body:
        job = self._job
        fits = ["width == inputs or width == columns" if job.reads == "columns" else "width == inputs"]
        if job.gives == "pullback":
            fits += ["weights.shape[-1] == outputs", "weights.size == rows * outputs"]
        if job.by_row:
            fits += ["hypers.shape[-1] == by_row", "hypers.size == rows * by_row"]
        if job.gives == "density":  # a point's density is returned, and its `out` ignored
            fits += ["given.ndim == 1 or len(out) == rows"]
        else:
            fits += ["out.shape[-1] == results", "out.size == rows * results"]
        refusal = "return outcome(status, zero + nan, given)" if job.has_density else "return status"
        condition = operation("not", operation("and", *map(self.formula, fits)))
        return (If(condition, quoted(refusal, status=WRONG_SHAPE)),)

    def scratch(self) -> Body:
        job, widths = self._job, self._widths
        if widths:
            slots = widths.inputs + max(widths.outputs, 1) + widths.by_row
            size = max(2 * slots if job.has_reverse else slots, widths.columns)
            return quoted(_SCRATCH, size=size, slots=slots)
        needed = formula("2 * slots" if job.has_reverse else "slots + 1")
        if job.gives == "hyper_gradient":
            needed = formula("needed + bound_slots", needed=needed)
        body = quoted(_SCRATCH, size=formula("max(needed, width)", needed=needed))
        if not self._may_stay:
            return body
        stays = formula("lanes == 1")
        for array in [] if job.gives == "density" else job.arrays[:-1]:
            stays = formula("stays and apart(array, out)", stays=stays, array=Name(array))
        return *body, *quoted("in_place = stays", stays=stays)

    def _loaded(self, tile: str, room: str, array: str, length: str, may_stay: bool = True) -> Body:
        stays = may_stay and self._may_stay
        template = "tile = loaded_tile(room, array, row, rows, in_place)" if stays else _COPIED_TILE
        holes = {"tile": tile, "room": room, "array": array, "length": length}
        return quoted(template, **{name: self.formula(text) for name, text in holes.items()})

    def _free_columns(self) -> Body:
        """From rows that hold all columns."""
        body = self._loaded("point", "values", "given", "columns", may_stay=False)
        if not self._widths:
            return body + self.quoted(_FREE_COLUMNS)
        for place, column in enumerate(self._widths.free):
            if place != column:
                body += self.quoted("point[place] = point[column]", place=place, column=column)
        return body

    def opening(self) -> Body:
        job, widths = self._job, self._widths
        body = self._loaded("point", "values", "given", "inputs")
        if job.reads == "columns" and not (widths and widths.columns == widths.inputs):
            body = (If(self.formula("width == inputs"), body, self._free_columns()),)
        if job.by_row:
            body += self._loaded("hyper", "advanced(values, inputs + outputs)", "hypers", "by_row")
        stays = self._may_stay and job.gives != "density"
        return body + quoted(
            "result = tile_at(room, out, row, in_place)" if stays else "result = room", room=self._result
        )

    def seeds(self) -> Body:
        return self._loaded("seeds", "advanced(adjoints, inputs)", "weights", "outputs")

    def closing(self) -> Body:
        store = self.quoted(_STORE)
        if self._job.gives == "density":
            return (If(formula("given.ndim == 2"), quoted("result[0] = total") + store),)
        return (If(formula("not in_place"), store),) if self._may_stay else store
