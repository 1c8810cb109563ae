"""Numerical loops on eight lanes, written in Python and turned straight into Numba's instructions.

A `traced` function runs once, while its caller is compiled, on stand-ins that record what is done
to them. So Python's own loops, lists and helper functions unroll and cost nothing later, and such
code compiles several times as fast as Numba's own. What must wait for the data is written with
`span`, `subsets` and `when`, and a sum that is carried through such a loop with `registers`.

Arrays are C-contiguous, of float64 or int64, and take no negative index. A float array that is
indexed on all axes but the last gives lanes, so that axis must be `LANES` long.

Numba's cache watches only the file of the compiled caller. Touch that after editing traced code
elsewhere.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from math import prod
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from qkforecast.arrays import Floats

LANES = 8
VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INTEGER, _NUMBER = ir.IntType(64), ir.DoubleType()

Operand: TypeAlias = "Value | float"
_builder: ContextVar[Any] = ContextVar("builder")


def _operator(on_integers: str, on_numbers: str = "") -> Callable[["Value", Operand], "Value"]:
    def apply(left: "Value", right: Operand) -> "Value":
        kinds = {left.code.type, _code(right, left.code.type).type}
        kind = next(kind for kind in (VECTOR, _NUMBER, _INTEGER) if kind in kinds)
        sides = _code(left, kind), _code(right, kind)
        if kind == _INTEGER:
            return Value(getattr(_builder.get(), on_integers)(*sides))
        return Value(getattr(_builder.get(), on_numbers)(*sides, flags=["contract"]))

    return apply


class Value:
    """An integer, a number or lanes of numbers. A number stands for itself in every lane."""

    def __init__(self, code: Any) -> None:
        self.code = code

    __add__ = __radd__ = _operator("add", "fadd")
    __mul__ = __rmul__ = _operator("mul", "fmul")
    __sub__ = _operator("sub", "fsub")
    __truediv__ = _operator("", "fdiv")
    __floordiv__, __mod__ = _operator("udiv"), _operator("urem")
    __and__, __or__, __xor__ = _operator("and_"), _operator("or_"), _operator("xor")
    __lshift__, __rshift__ = _operator("shl"), _operator("ashr")

    def __bool__(self) -> bool:
        raise TypeError("A traced value is not known yet. Use `when`.")

    def lane(self, index: "Value | int") -> "Value":
        return Value(_builder.get().extract_element(self.code, _code(index, _INTEGER)))

    def as_number(self) -> "Value":
        """An integer's value."""
        return Value(_builder.get().sitofp(self.code, _NUMBER))

    def sum(self) -> "Value":
        """Of its lanes."""
        a, b, c, d = (self.lane(k) + self.lane(k + 4) for k in range(4))
        return (a + c) + (b + d)

    def inverse_root(self) -> "Value":
        kind = self.code.type
        name = "llvm.sqrt." + (f"v{LANES}f64" if kind == VECTOR else "f64")
        builder = _builder.get()
        root = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind]), name)
        return Value(_code(1.0, kind)) / Value(builder.call(root, [self.code]))

    def at_most(self, limit: Operand) -> "Value":
        return self._chosen("<", limit)

    def at_least(self, limit: Operand) -> "Value":
        """NaN becomes the limit too."""
        return self._chosen(">", limit)

    def _chosen(self, relation: str, limit: Operand) -> "Value":
        builder, other = _builder.get(), _code(limit, self.code.type)
        compare = builder.icmp_signed if other.type == _INTEGER else builder.fcmp_ordered
        return Value(builder.select(compare(relation, self.code, other), self.code, other))


class Array:
    def __init__(self, data: Any, shape: Sequence[Value]) -> None:
        self._data, self.shape = data, shape

    def __getitem__(self, index: Any) -> Value:
        return Value(_builder.get().load(self._address(index), align=8))

    def __setitem__(self, index: Any, value: Operand) -> None:
        address = self._address(index)
        _builder.get().store(_code(value, address.type.pointee), address, align=8)

    def part(self, *index: Any) -> "Array":
        """The array that is left of it at these first indices."""
        rest = self.shape[len(index) :]
        return Array(self._address((*index, *[0] * len(rest))), rest)

    def offset(self, first: Value) -> "Array":
        """Its lanes from the `first` on."""
        return Array(_builder.get().bitcast(self._address(first), self._data.type), self.shape)

    def in_lanes(self) -> "Array":
        """Itself, with a last axis known to be `LANES` long, which is quicker to index."""
        return Array(self._data, [*self.shape[:-1], integer(LANES)])

    def _address(self, index: Any) -> Any:
        builder, data = _builder.get(), self._data
        first, *others = index if isinstance(index, tuple) else (index,)
        if len(others) + 1 < len(self.shape):
            data = builder.bitcast(data, VECTOR.as_pointer())
        flat = integer(first)
        for own, length in zip(others, self.shape[1:], strict=False):
            flat = flat * length + own
        return builder.gep(data, [flat.code], inbounds=True)


def _code(operand: Operand, kind: Any) -> Any:
    """As a `kind`, if it is a constant or one number that is wanted in every lane."""
    if not isinstance(operand, Value):
        constant = operand if kind == _INTEGER else float(operand)
        return ir.Constant(kind, [constant] * LANES if kind == VECTOR else constant)
    if kind != VECTOR or operand.code.type == VECTOR:
        return operand.code
    builder, lanes = _builder.get(), ir.VectorType(ir.IntType(32), LANES)
    first = builder.insert_element(ir.Constant(VECTOR, None), operand.code, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.Constant(lanes, None))


def integer(number: "Value | int") -> Value:
    return Value(_code(number, _INTEGER))


def lanes(numbers: Sequence[Operand]) -> Value:
    code = ir.Constant(VECTOR, None)
    for lane, number in enumerate(numbers):
        code = _builder.get().insert_element(code, _code(number, _NUMBER), cgutils.int32_t(lane))
    return Value(code)


def registers(count: int) -> Array:
    """So many lanes of zeros. Indexed by constants alone, they never reach memory."""
    room = cgutils.alloca_once(_builder.get(), ir.ArrayType(VECTOR, count))
    data = _builder.get().bitcast(room, _NUMBER.as_pointer())
    zeros = Array(data, [integer(count), integer(LANES)])
    for index in range(count):
        zeros[index] = 0.0
    return zeros


def span(start: "Value | int", stop: "Value | int") -> Iterator[Value]:
    """`range`, as a loop of the compiled code."""
    with cgutils.for_range(_builder.get(), integer(stop).code, integer(start).code) as loop:
        yield Value(loop.index)


def subsets(mask: Value) -> Iterator[Value]:
    """A loop over the integers that have no bits but those of `mask`, from 0 upward."""
    builder = _builder.get()
    before, body = builder.block, builder.append_basic_block()
    builder.branch(body)
    builder.position_at_end(body)
    index = builder.phi(_INTEGER)
    yield Value(index)
    following, after = (Value(index) - mask & mask).code, builder.append_basic_block()
    index.add_incoming(_INTEGER(0), before)
    index.add_incoming(following, builder.block)
    builder.cbranch(cgutils.is_not_null(builder, following), body, after)
    builder.position_at_end(after)


def when(nonzero: Value) -> AbstractContextManager[object]:
    """`if`, for a `with` block."""
    return _builder.get().if_then(cgutils.is_not_null(_builder.get(), nonzero.code))


def traced(function: Callable[..., None]) -> Callable[..., None]:
    """`function` for compiled code to call, with arrays, numbers and named tuples of them."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def stand_in(kind: Any, code: Any) -> Any:
            if isinstance(kind, types.Array):
                assert kind.layout == "C" and kind.dtype in (types.float64, types.int64)
                array = context.make_array(kind)(context, builder, code)
                return Array(array.data, [*map(Value, cgutils.unpack_tuple(builder, array.shape))])
            if isinstance(kind, types.NamedTuple | types.NamedUniTuple):
                return kind.instance_class(*stand_ins(kind, code))
            return Value(code)

        def stand_ins(kinds: Any, codes: Any) -> Iterator[Any]:
            return map(stand_in, kinds, cgutils.unpack_tuple(builder, codes))

        token = _builder.set(builder)
        try:
            function(*stand_ins(signature.args[0], arguments[0]))
        finally:
            _builder.reset(token)

    def definition(typing_context: Any, *arguments: Any) -> Any:
        return types.none(types.StarArgTuple.from_types(arguments)), generate

    return intrinsic(definition)


def room(*shapes: tuple[int, ...]) -> list[Floats]:
    """Arrays of zeros with these shapes and then `LANES`. No lanes straddle two cache lines."""
    ends = [0]
    for shape in shapes:
        ends.append(ends[-1] + prod(shape) * LANES)
    whole = np.zeros(ends[-1] + LANES)
    whole = whole[-(whole.ctypes.data // whole.itemsize) % LANES :]
    return [
        whole[start:end].reshape(*shape, LANES)
        for shape, start, end in zip(shapes, ends, ends[1:], strict=False)
    ]
