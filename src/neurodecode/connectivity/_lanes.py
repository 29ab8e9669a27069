"""Sixteen numbers that a kernel treats as one.

numba vectorises innermost loops only, and a Fourier transform has none that suit. `Lanes` is
LLVM's own vector type, which becomes whatever registers the processor has. Everything here can
be called inside kernels only, and nothing checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 16


class Lanes(types.Type):
    """The numba type of `WIDTH` floats."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"Lanes({dtype})")


class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, WIDTH))


register_model(Lanes)(_LanesModel)


def _primitive(typer: Callable[..., Any]) -> Callable[..., Any]:
    """Declare a function of kernels from one that gives its signature and emits its code."""
    return intrinsic(typer)


def _address(context: Any, builder: Any, array: Any, values: Any) -> Any:
    """Point at the lanes that start at element ``values[1]`` of the array ``values[0]``."""
    data = context.make_array(array)(context, builder, values[0]).data
    vector = context.get_value_type(Lanes(array.dtype))
    return builder.bitcast(builder.gep(data, [values[1]]), vector.as_pointer())


@_primitive
def load(_: Any, array: Any, start: Any) -> Any:
    """Return ``array.flat[start : start + WIDTH]`` of a C-contiguous array."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values), align=1)

    return Lanes(array.dtype)(array, types.intp), emit


@_primitive
def store(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    """Set ``array.flat[start : start + WIDTH]`` of a C-contiguous array."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, array, values), align=1)

    return types.void(array, types.intp, Lanes(array.dtype)), emit


@_primitive
def spread(_: Any, number: Any) -> Any:
    """Return a float in every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        empty = context.get_value_type(signature.return_type)(None)
        first = builder.insert_element(empty, values[0], cgutils.int32_t(0))
        return builder.shuffle_vector(first, empty, ir.VectorType(cgutils.int32_t, WIDTH)(None))

    return Lanes(number)(number), emit


@_primitive
def total(_: Any, lanes: Any) -> Any:
    """Return the sum of the lanes, added pairwise."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        sums, half = values[0], WIDTH // 2
        while half:
            order = ir.VectorType(cgutils.int32_t, half)
            low = builder.shuffle_vector(sums, sums, order(list(range(half))))
            high = builder.shuffle_vector(sums, sums, order(list(range(half, 2 * half))))
            sums, half = builder.fadd(low, high), half // 2
        return builder.extract_element(sums, cgutils.int32_t(0))

    return lanes.dtype(lanes), emit


@_primitive
def where_greater(_: Any, a: Any, b: Any, chosen: Any, other: Any) -> Any:
    """Return `chosen` in the lanes where ``a > b``, and `other` in the rest."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *values[:2]), *values[2:])

    return a(a, a, a, a), emit


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    @_primitive
    def apply(_: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            return getattr(builder, instruction)(*values, flags=["contract"])

        return a(a, a), emit

    def select(a: Any, b: Any) -> Any:
        def implementation(a: Any, b: Any) -> Any:
            return apply(a, b)

        return implementation if isinstance(a, Lanes) and a == b else None

    overload(symbol)(select)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
