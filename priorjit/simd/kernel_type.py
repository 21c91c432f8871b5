"""A kernel as a value of Numba's: an address and a table. All kernels of one form have the same type."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import njit, types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.core.imputils import lower_builtin, lower_constant
from numba.extending import NativeValue, box, intrinsic, models, register_model, unbox
from numba.np.arrayobj import populate_array

from priorjit import __version__
from priorjit.simd.addresses import call_at
from priorjit.simd.memory import FLOAT_POINTER
from priorjit.simd.tracing import INTEGER

_embedded: list[Kernel] = []  # Numba never unloads the code that points to them


class CallForm(NamedTuple):
    """How a kernel is called. Users' caches hold it, so `wrapper` must keep its module and its name."""

    wrapper: Callable[..., Any]  # takes the kernel and a user's arguments, and calls `run`
    ndims: tuple[int, ...]  # of the arrays after the table
    returns: types.Type
    writes: bool = True  # to the last array
    raises: bool = False
    inner: Callable[..., Any] | None = None  # the wrapper of the kernel that `rebound` makes


class KernelType(types.Callable):
    def __init__(self, form: CallForm) -> None:
        self.form = form
        # With the version, a user's cache never holds the wrapper of another release.
        parts = ", ".join(str(getattr(part, "__name__", part)) for part in form)
        super().__init__(f"priorjit-{__version__}.Kernel({parts})")

    def get_call_type(self, typing: Any, arguments: Any, keywords: Any) -> Any:
        wrapper = types.Dispatcher(_inlined(self.form.wrapper))
        return wrapper.get_call_type(typing, (self, *arguments), keywords).as_method()

    def get_call_signatures(self) -> tuple[tuple[()], bool]:
        return (), True

    def get_impl_key(self, signature: Any) -> type:
        return KernelType


@register_model(KernelType)
class _Model(models.StructModel):
    def __init__(self, manager: Any, kind: KernelType) -> None:
        members = [
            ("address", types.intp),
            ("table", FLOAT_POINTER),
            ("size", types.intp),
            ("parent", types.pyobject),
            ("meminfo", types.MemInfoPointer(types.voidptr)),  # keeps the parent, and so the table, alive
        ]
        super().__init__(manager, kind, members)


@functools.cache
def _jitted(wrapper: Callable[..., Any]) -> Any:
    return njit(nogil=True, error_model="numpy")(wrapper)


class Kernel:
    """Machine code with its table of numbers. Call it from Python or from `@njit` code."""

    def __init__(self, form: CallForm, address: int, table: np.ndarray, recipe: tuple[Any, ...]) -> None:
        self._numba_type_, self._table, self._recipe = KernelType(form), table, recipe
        self._fields = np.array([address, table.ctypes.data, len(table)], np.intp)
        self._fields_at, self._call = self._fields.ctypes.data, _jitted(form.wrapper)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self._call(self, *arguments, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._recipe


def _filled(context: Any, builder: Any, kind: KernelType, fields: Any, parent: Any) -> Any:
    kernel = cgutils.create_struct_proxy(kind)(context, builder)
    kernel.address, table, kernel.size = fields
    kernel.table, kernel.parent = builder.inttoptr(table, kernel.table.type), parent
    return kernel


@unbox(KernelType)
def _unbox(kind: KernelType, parent: Any, c: Any) -> NativeValue:
    number = c.pyapi.object_getattr_string(parent, "_fields_at")
    start = c.builder.bitcast(c.pyapi.long_as_voidptr(number), INTEGER.as_pointer())
    c.pyapi.decref(number)
    fields = [c.builder.load(c.builder.gep(start, [INTEGER(k)])) for k in range(3)]
    kernel = _filled(c.context, c.builder, kind, fields, parent)
    kernel.meminfo = c.pyapi.nrt_meminfo_new_from_pyobject(cgutils.voidptr_t(None), parent)
    return NativeValue(kernel._getvalue())


@box(KernelType)
def _box(kind: KernelType, value: Any, c: Any) -> Any:
    parent = cgutils.create_struct_proxy(kind)(c.context, c.builder, value).parent
    c.pyapi.incref(parent)
    c.context.nrt.decref(c.builder, kind, value)
    return parent


@lower_constant(KernelType)
def _embed(context: Any, builder: Any, kind: KernelType, kernel: Kernel) -> Any:
    """The addresses keep a function that names a kernel from being cached, so it cannot go stale."""
    _embedded.append(kernel)
    parent, *fields = (
        context.add_dynamic_addr(builder, int(at), "priorjit") for at in (id(kernel), *kernel._fields)
    )
    return _filled(
        context, builder, kind, [builder.ptrtoint(at, INTEGER) for at in fields], parent
    )._getvalue()


@lower_builtin(KernelType, KernelType, types.VarArg(types.Any))
def _call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    compiled = _inlined(signature.args[0].form.wrapper).overloads[signature.args]
    context.add_linking_libs([compiled.library])
    values = [borrowed(context, builder, *item) for item in zip(signature.args, values, strict=True)]
    return context.call_internal(builder, compiled.fndesc, signature, values)


@functools.cache
def _inlined(wrapper: Callable[..., Any]) -> Any:
    return njit(error_model="numpy", forceinline=True, no_cpython_wrapper=True)(wrapper)


def borrowed(context: Any, builder: Any, kind: types.Type, value: Any) -> Any:
    """The value without the reference counts of its arrays, over which threads would contend."""
    if isinstance(kind, types.BaseTuple):
        items = zip(kind, cgutils.unpack_tuple(builder, value, len(kind)), strict=True)
        return context.make_tuple(builder, kind, [borrowed(context, builder, *item) for item in items])
    if isinstance(kind, types.Array | KernelType):
        fields = cgutils.create_struct_proxy(kind)(context, builder, value)
        fields.meminfo = fields.meminfo.type(None)
        return fields._getvalue()
    return value


@intrinsic
def has_code(typing: Any, kernel: KernelType) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.is_not_null(builder, builder.extract_value(values[0], 0))

    return types.boolean(kernel), emit


@intrinsic
def table_of(typing: Any, kernel: KernelType) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.create_struct_proxy(kernel)(context, builder, values[0]).table

    return FLOAT_POINTER(kernel), emit


@intrinsic
def rebound(typing: Any, kernel: KernelType, table: types.CPointer, size: types.Integer) -> Any:
    """The same code on another table, which the caller keeps alive, behind the form's inner wrapper."""
    assert kernel.form.inner is not None
    inner = KernelType(kernel.form._replace(wrapper=kernel.form.inner, inner=None))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        fields = cgutils.create_struct_proxy(inner)(context, builder)
        fields.address, fields.table, fields.size = builder.extract_value(values[0], 0), values[1], values[2]
        return fields._getvalue()

    return inner(kernel, table, types.intp), emit


@intrinsic
def run(typing: Any, kernel: KernelType, arrays: types.BaseTuple) -> Any:
    """Calls the machine code on its table and on contiguous float64 arrays."""
    form, numbers = kernel.form, types.Array(types.float64, 1, "C", readonly=True)
    if tuple(array.ndim for array in arrays) != form.ndims or (form.writes and not arrays[-1].mutable):
        raise TypingError(
            f"this kernel takes arrays of {list(form.ndims)} dimensions, with `out` writable, not {arrays}."
        )

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        fields = cgutils.create_struct_proxy(kernel)(context, builder, values[0])
        table = context.make_array(numbers)(context, builder)
        populate_array(table, fields.table, [fields.size], [INTEGER(8)], 8, None)
        arguments = [
            table._getvalue(),
            *cgutils.unpack_tuple(builder, borrowed(context, builder, arrays, values[1])),
        ]
        status, result = call_at(
            context, builder, fields.address, form.returns, (numbers, *arrays), arguments
        )
        if form.raises:  # the branch keeps Numba from dropping reference counts, which triples a small call
            with cgutils.if_unlikely(builder, status.is_error):
                context.call_conv.return_status_propagate(builder, status)
        return result

    return form.returns(kernel, arrays), emit
