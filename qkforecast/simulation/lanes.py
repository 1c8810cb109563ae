"""Eight numbers that Numba keeps in vector registers.

A loop that turns several rows of one array is not vectorised on its own, because the compiler
cannot rule out that the rows overlap. LLVM splits these vectors to fit any processor.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from qkforecast.arrays import Floats
from qkforecast.compiled import compiled
from qkforecast.traced import LANES as LANES
from qkforecast.traced import VECTOR

# Numba supplies an intrinsic's first argument, which a type checker cannot know.
_intrinsic: Any = intrinsic


class _LanesType(types.Type):
    pass


_lanes = _LanesType("lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: _LanesType) -> None:
        super().__init__(manager, lanes_type, VECTOR)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, arguments[0])
    parts = zip(cgutils.unpack_tuple(builder, arguments[1]), index_type, strict=True)
    index = [context.cast(builder, part, kind, types.intp) for part, kind in parts]
    index.append(context.get_constant(types.intp, 0))
    first = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(first, VECTOR.as_pointer())


@_intrinsic
def load(typing_context: Any, array: Any, index: Any) -> Any:
    """`array[index]`, for a float64 array whose last axis is contiguous and `LANES` long."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _lanes(array, index), generate


@_intrinsic
def store(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
    """`array[index] = value`, for arrays as in `load`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.none(array, index, value), generate


@_intrinsic
def splat(typing_context: Any, number: Any) -> Any:
    """One number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.Constant(VECTOR, ir.Undefined)
        for lane in range(LANES):
            vector = builder.insert_element(vector, arguments[0], cgutils.int32_t(lane))
        return vector

    return _lanes(types.float64), generate


@compiled
def aligned(vectors: int) -> Floats:
    """Room for so many vectors, none of which straddles two cache lines."""
    room = np.empty((vectors + 1) * LANES)
    start = -(np.int64(room.ctypes.data) // room.itemsize) % LANES
    return room[start : start + vectors * LANES]


def _define(function: Callable[[Any, Any], Any], instruction: str) -> None:
    """An operator as one instruction. An `overload` would compile a function for it."""

    @type_callable(function)
    def result_type(context: Any) -> Any:
        return lambda left, right: _lanes if left == right == _lanes else None

    @lower_builtin(function, _LanesType, _LanesType)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=["contract"])


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.isub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
