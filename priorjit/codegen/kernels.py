"""The source of a job's module: one body, run on a float for a point and on lanes of eight rows for a batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from priorjit.codegen.blocks import Block, block
from priorjit.codegen.jobs import BAD_INPUT, HEADER, WRONG_SHAPE, Job
from priorjit.codegen.lowering import Helpers
from priorjit.codegen.printer import imports, indented
from priorjit.numerics.tracing import WIDTH

_OPTIONS = 'nogil=True, error_model="numpy"'


def _sweeps(blocks: Sequence[Block], backward: bool) -> list[str]:
    lines = [f"for sweep in {'range(sweeps - 1, -1, -1)' if backward else 'range(sweeps)'}:"]
    lines.append(f"    bounds = advanced(index, blocks + sweep * {2 * len(blocks)})")
    for number, one in list(enumerate(blocks))[:: -1 if backward else 1]:
        start, end = f"bounds[{2 * number}]", f"bounds[{2 * number + 1}]"
        if backward:
            loop, body = [f"at = {end}", f"while at > {start}:"], [f"at -= {one.stride}", *one.reverse]
        else:
            loop, body = [f"at = {start}", f"while at < {end}:"], [*one.forward, f"at += {one.stride}"]
        if len(body) > 1:
            lines += indented([f"# step {number}", *loop, *indented(body)])
    return lines


def _reading(job: Job) -> list[str]:
    lines = ["load_rows(values, advanced(given, row * width), width, rows - row)", "fault = zero + inf"]
    if job.reads == "columns":
        lines += [
            "if width != inputs:",
            "    for k in range(inputs):",
            "        values[k] = values[index[free + k]]",
        ]
        return lines + ["total = zero + table[7]"] * job.has_density
    inside = "(values[k] >= 0.0) & (values[k] <= 1.0)" if job.reads == "from_cube" else "values[k] <= inf"
    return [*lines, "for k in range(inputs):", f"    fault = where({inside}, fault, {BAD_INPUT}.0)"]


def _writing(job: Job, blocks: Sequence[Block]) -> list[str]:
    lines = []
    if job.screened:
        lines.append(
            f"fault = where((values[inputs + outputs - 1] == 0.0) & (fault != {BAD_INPUT}.0), inf, fault)"
        )
    if job.has_density:
        lines.append("total = where((fault < inf) | (total != total), -inf, total)")
    if job.has_reverse:
        lines += ["for k in range(slots):", "    adjoints[k] = zero"]
        if job.gives == "pullback":
            lines.append(
                "load_rows(advanced(adjoints, inputs), advanced(weights, row * outputs), outputs, rows - row)"
            )
        lines += _sweeps(blocks, backward=True)
    if job.gives == "density":
        lines.append("result[0] = total")
    elif job.gives == "gradient":
        lines += [
            "for k in range(inputs):",
            "    result[k] = where((total > -inf) & (result[k] <= inf), result[k], 0.0)",
        ]
    else:
        lines += [
            "if any_lane(fault < inf):",
            "    status = min(status, lane_least(fault))",
            "    for k in range(results):",
            "        result[k] = where(fault < inf, nan, result[k])",
        ]
    return [*lines, "if writes:", "    store_rows(result, advanced(out, row * results), results, rows - row)"]


def _run(job: Job, blocks: Sequence[Block]) -> str:
    result = (
        "adjoints" if job.has_reverse else "values" if job.gives == "density" else "advanced(values, inputs)"
    )
    lines = [
        "index = as_integers(table)",
        *(f"{name} = index[{position}]" for position, name in enumerate(HEADER) if name != "columns"),
        f"values, memory = scratch(zero, max({'2 * ' * job.has_reverse}slots, width))",
        *["adjoints = advanced(values, slots)"] * job.has_reverse,
        f"result, status, total = {result}, inf, zero",
        "for row in range(0, rows, lanes):",
        *indented([*_reading(job), *_sweeps(blocks, backward=False), *_writing(job, blocks)]),
        "release(memory)",
        "return int(status) if status < inf else 0, total",
    ]
    parameters = f"table, {', '.join(job.arrays)}, rows, width, results, zero, lanes, writes"
    return "\n".join(['@njit(inline="always")', f"def run({parameters}):", *indented(lines)])


def _entry_points(job: Job) -> list[str]:
    def header(name: str) -> str:
        return f"index[{HEADER.index(name)}]"

    arrays, names = job.arrays, ", ".join(job.arrays)
    results = "1" if job.gives == "density" else header("inputs" if job.has_reverse else "outputs")
    opening = ["index = as_integers(pointer(table))", f"width, results = given.shape[-1], {results}"]
    fits = [f"width == {header('inputs')}"]
    if job.reads == "columns":
        fits = [f"({fits[0]} or width == {header('columns')})"]
    fits += [f"weights.shape[-1] == {header('outputs')}"] * ("weights" in arrays)
    same_rows = [f"len({name}) == len(given)" for name in arrays[1:]]
    pointers = ", ".join(f"pointer({name})" for name in ["table", *arrays])
    if job.gives == "density":
        point = [names.removesuffix(", out"), fits, pointers.replace("pointer(out)", "pointer(given)")]
        batch_fits = fits + same_rows
    else:
        point = [names, [*fits, "len(out) == results"], pointers]
        batch_fits = [*fits, "out.shape[1] == results", *same_rows]

    def function(
        name: str, parameters: Any, conditions: Any, failure: Any, body: list[str], options: str
    ) -> str:
        lines = [*opening, f"if not ({' and '.join(conditions)}):", f"    return {failure}", *body]
        return "\n".join([f"@njit({options})", f"def {name}(table, {parameters}):", *indented(lines)])

    one_row = (
        f"return run({point[2]}, 1, width, results, 0.0, 1, {job.gives != 'density'})[{int(job.has_density)}]"
    )
    all_rows = f"return run({pointers}, len(given), width, results, zero_lanes(), {WIDTH}, True)[0]"
    on_threads = [
        "status, share = 0, max(len(given) // 64 // 8 * 8, 8)",
        "for part in prange((len(given) + share - 1) // share):",
        "    rows = slice(part * share, (part + 1) * share)",
        f"    status = max(status, batch(table, {', '.join(f'{name}[rows]' for name in arrays)}))",
        "return status",
    ]

    def signature(rank: int) -> str:
        inputs = [f'Array(float64, {rank}, "C", readonly=True)'] * (len(arrays) - 1)
        out_rank = rank - (job.gives == "density")
        return f"(float64[::1], {', '.join(inputs + [f'Array(float64, {out_rank}, {chr(34)}C{chr(34)})'] * (out_rank > 0))})"

    return [
        function(
            "point",
            point[0],
            point[1],
            "nan" if job.has_density else WRONG_SHAPE,
            [one_row],
            'error_model="numpy", _nrt=False',
        ),
        function("batch", names, batch_fits, WRONG_SHAPE, [all_rows], _OPTIONS + ", _nrt=False"),
        function("parallel", names, batch_fits, WRONG_SHAPE, on_threads, "parallel=True, " + _OPTIONS),
        f'SIGNATURES = {{\n    "point": {signature(1)},\n    "batch": {signature(2)},\n    "parallel": {signature(2)},\n}}',
    ]


def module_source(job: Job, shapes: Sequence[Any]) -> str:
    helpers = Helpers()
    blocks = [block(shape, job, helpers) for shape in shapes]
    prepare = [
        "\n".join([f"def prepare{number}(table, operands):", f"    # step {number}", *indented(one.prepare)])
        for number, one in enumerate(blocks)
    ]
    costs = f"COSTS = {[one.cost for one in blocks]}"
    body = "\n\n\n".join([*helpers.source(), *prepare, _run(job, blocks), *_entry_points(job)])
    opening = [
        '"""Generated by priorjit. Each `prepare` works out, once, the numbers that its steps read from the table."""',
        "",
        "from numba import float64, njit, prange",
        "from numba.types import Array",
        *imports(body),
    ]
    return "\n".join(opening) + f"\n\n\n{body}\n{costs}\n"
