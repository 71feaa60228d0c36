"""The typed value that formulas compute with. Each operator emits one LLVM instruction."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from llvmlite import ir

from etlpy import thresholds
from etlpy.graph.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, INT32, DType, arithmetic, part_of

if TYPE_CHECKING:
    from etlpy.codegen.emitter import Emitter

Operand: TypeAlias = "Value | float"


@cache
def llvm_type(dtype: DType, lanes: int = 1) -> ir.Type:
    """Truth values are single bits, and a 16-bit float is kept as its bits."""
    if dtype.kind == "c":
        return ir.LiteralStructType([llvm_type(part_of(dtype), lanes)] * 2)
    if lanes > 1:
        return ir.VectorType(llvm_type(dtype), lanes)
    if dtype in (FLOAT32, FLOAT64):
        return ir.FloatType() if dtype == FLOAT32 else ir.DoubleType()
    return ir.IntType(1 if dtype == BOOL else 8 * dtype.itemsize)


def llvm_constant(number: float, dtype: DType, lanes: int = 1) -> ir.Constant:
    # The text tells 0.0 from -0.0, which compare equal.
    return _constant(repr(number), number, dtype, lanes)


@lru_cache(thresholds.CACHE_ENTRIES)
def _constant(text: str, number: float, dtype: DType, lanes: int) -> ir.Constant:
    if dtype != arithmetic(dtype):
        number = int(np.array(number, dtype).view(np.uint16))
    element = llvm_type(dtype)(float(number) if dtype in (FLOAT32, FLOAT64) else int(number))
    return element if lanes == 1 else llvm_type(dtype, lanes)([element] * lanes)


def _instruction(reflected: bool = False, **by_kind: str) -> Callable[[Value, Operand], Value]:
    def method(self: Value, other: Operand) -> Value:
        left, right = matched(other, self) if reflected else matched(self, other)
        emit = getattr(self.code.builder, by_kind[self.dtype.kind])
        return left.like(emit(left.ir, right.ir))

    return method


def _comparison(symbol: str) -> Callable[[Value, Any], Value]:
    def method(self: Value, other: Operand) -> Value:
        left, right = matched(self, other)
        builder = self.code.builder
        if self.dtype.kind == "f":
            compare = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
        else:
            compare = builder.icmp_signed if self.dtype.kind == "i" else builder.icmp_unsigned
        return left.like(compare(symbol, left.ir, right.ir), BOOL)

    return method


class Value:
    """One element, or a vector of `lanes` of them, in the function being emitted.

    A Python number takes the dtype of the value that it meets, and a single element is repeated to
    meet a vector; two values must agree in dtype. Integers wrap, and their `//` and `%` truncate
    and trap like the machine's. Nothing is reordered or contracted into an FMA.
    """

    __slots__ = ("code", "ir", "dtype", "lanes")

    def __init__(self, code: Emitter, instruction: ir.Value, dtype: DType, lanes: int = 1) -> None:
        self.code = code
        self.ir = instruction
        self.dtype = dtype
        self.lanes = lanes

    __add__ = __radd__ = _instruction(f="fadd", i="add", u="add", b="or_")
    __mul__ = __rmul__ = _instruction(f="fmul", i="mul", u="mul", b="and_")
    __sub__ = _instruction(f="fsub", i="sub", u="sub")
    __rsub__ = _instruction(reflected=True, f="fsub", i="sub", u="sub")
    __truediv__ = _instruction(f="fdiv")
    __rtruediv__ = _instruction(reflected=True, f="fdiv")
    __floordiv__ = _instruction(i="sdiv", u="udiv")
    __mod__ = _instruction(i="srem", u="urem")
    __and__ = __rand__ = _instruction(i="and_", u="and_", b="and_")
    __or__ = __ror__ = _instruction(i="or_", u="or_", b="or_")
    __xor__ = __rxor__ = _instruction(i="xor", u="xor", b="xor")
    __lshift__ = _instruction(i="shl", u="shl")
    __rshift__ = _instruction(i="ashr", u="lshr")
    __lt__, __le__, __gt__, __ge__ = (_comparison(symbol) for symbol in ("<", "<=", ">", ">="))
    __eq__ = _comparison("==")  # type: ignore[assignment]
    __ne__ = _comparison("!=")  # type: ignore[assignment]

    def __invert__(self) -> Value:
        return self ^ (1 if self.dtype == BOOL else -1)

    def __neg__(self) -> Value:
        # NVVM has no fneg; LLVM reads this subtraction as one.
        return -0.0 - self if self.dtype.kind == "f" else 0 - self

    def __abs__(self) -> Value:
        if self.dtype.kind == "f":
            return self.code.intrinsic("fabs", self)
        return where(self < 0, -self, self) if self.dtype.kind == "i" else self

    def __bool__(self) -> bool:
        raise TypeError("a kernel's value is unknown while it is emitted: use where() or when()")

    def like(self, instruction: ir.Value, dtype: DType | None = None) -> Value:
        return Value(self.code, instruction, self.dtype if dtype is None else dtype, self.lanes)

    def constant(self, number: float) -> Value:
        """`number` with this value's dtype and lanes."""
        return self.code.constant(number, self.dtype, self.lanes)

    def partwise(self, function: Callable[..., Value], *others: Value) -> Value:
        """`function` of it and the others; for complex values, once for each of their parts."""
        return function(self, *others)

    def multiply_add(self, factor: Value, addend: Value) -> Value:
        if self.dtype.kind == "f":
            return self.code.intrinsic("fmuladd", self, factor, addend)
        return self * factor + addend

    def view(self, dtype: DType) -> Value:
        """The same bits, read as another dtype of the same size."""
        return self.like(self.code.builder.bitcast(self.ir, llvm_type(dtype, self.lanes)), dtype)

    @property
    def bits(self) -> Value:
        """The same bits as a signed integer."""
        return self.view(np.dtype(f"i{self.dtype.itemsize}"))

    def astype(self, dtype: DType) -> Value:
        source = self.dtype
        if source == dtype:
            return self
        if dtype.kind == "c":
            return self.code.as_complex(self.astype(part_of(dtype)))
        if source != arithmetic(source):
            return self.code.widen(self).astype(dtype)
        if dtype != arithmetic(dtype):
            return self.code.narrow(_single_for(self, dtype), dtype)
        if dtype == BOOL:
            return self != 0
        grows = source == BOOL or dtype.itemsize > source.itemsize
        if source.kind == "f":
            name = {"i": "fptosi", "u": "fptoui", "f": "fpext" if grows else "fptrunc"}[dtype.kind]
        elif dtype.kind == "f":
            name = "sitofp" if source.kind == "i" else "uitofp"
        else:
            name = ("sext" if source.kind == "i" else "zext") if grows else "trunc"
        convert = getattr(self.code.builder, name)
        return self.like(convert(self.ir, llvm_type(dtype, self.lanes)), dtype)

    def lane(self, index: int) -> Value:
        if self.lanes == 1:
            return self
        element = self.code.builder.extract_element(self.ir, llvm_constant(index, INT32))
        return Value(self.code, element, self.dtype)

    def splat(self, lanes: int) -> Value:
        if self.lanes == lanes:
            return self
        vector = llvm_type(self.dtype, lanes)(ir.Undefined)
        first = self.code.builder.insert_element(vector, self.ir, llvm_constant(0, INT32))
        return Value(self.code, first, self.dtype, lanes).shuffle([0] * lanes)

    def shuffle(self, indices: Sequence[int], other: Value | None = None) -> Value:
        """The lanes at `indices` of this vector followed by `other`."""
        if len(indices) == 1 and other is None:
            return self.lane(indices[0])
        second = self.ir if other is None else other.ir
        picks = llvm_type(INT32, len(indices))(list(indices))
        result = self.code.builder.shuffle_vector(self.ir, second, picks)
        return Value(self.code, result, self.dtype, len(indices))


def vector(elements: Sequence[Value]) -> Value:
    first, *others = elements
    return first.partwise(_vector, *others) if others else first


def _vector(*elements: Value) -> Value:
    first = elements[0]
    result = llvm_type(first.dtype, len(elements))(ir.Undefined)
    for index, element in enumerate(elements):
        result = first.code.builder.insert_element(result, element.ir, llvm_constant(index, INT32))
    return Value(first.code, result, first.dtype, len(elements))


def matched(*operands: Operand, lanes: int = 1) -> list[Value]:
    """The operands as values of one dtype and one number of lanes."""
    values = [operand for operand in operands if isinstance(operand, Value)]
    first = values[0]
    assert all(value.dtype == first.dtype for value in values), [value.dtype for value in values]
    lanes = max(lanes, *(value.lanes for value in values))
    return [
        operand.splat(lanes)
        if isinstance(operand, Value)
        else first.code.constant(operand, first.dtype, lanes)
        for operand in operands
    ]


def where(condition: Value, chosen: Operand, otherwise: Operand) -> Value:
    first, second = matched(chosen, otherwise, lanes=condition.lanes)
    select = condition.code.builder.select
    return first.partwise(lambda x, y: x.like(select(condition.ir, x.ir, y.ir)), second)


def lesser(first: Value, second: Operand) -> Value:
    """The smaller operand, or `second` if either is NaN: one instruction on x86."""
    return where(first < second, first, second)


def greater(first: Value, second: Operand) -> Value:
    """The larger operand, or `second` if either is NaN."""
    return where(first > second, first, second)


def unless_nan(value: Value, otherwise: Value) -> Value:
    """`value` if that is NaN. Kept apart from this choice, a maximum stays one instruction."""
    if value.dtype.kind not in "fc":
        return otherwise
    return where(value != value, value, otherwise.partwise(value.code.merged))


def intrinsic(name: str, *operands: Operand) -> Value:
    """One of `sqrt floor ceil trunc rint fabs fma fmuladd`, which every target has."""
    values = matched(*operands)
    return values[0].code.intrinsic(name, *values)


def multiply_add(first: Operand, second: Operand, addend: Operand) -> Value:
    """`first * second + addend`, rounded once where the machine has an FMA."""
    left, right, total = matched(first, second, addend)
    return left.multiply_add(right, total)


def _single_for(value: Value, dtype: DType) -> Value:
    """A float32 that rounds to the same 16-bit float as `value` does."""
    # An integer that float32 would round is infinite in float16.
    if value.dtype.kind in "iu" and value.dtype.itemsize >= 4 and dtype != FLOAT16:
        if value.dtype.itemsize == 8:
            value = where(abs(value) >> 53 == 0, value, _round_to_odd(value, 11))
        value = value.astype(FLOAT64)
    if value.dtype == FLOAT64:
        # The 13 bits that stay are two more than float16 has, and fit a subnormal float32 too.
        value = _round_to_odd(value.bits, 40).view(FLOAT64)
    return value.astype(FLOAT32)


def _round_to_odd(bits: Value, count: int) -> Value:
    """Clears the last `count` bits, and sets the one before them if any of those was set."""
    dropped = (1 << count) - 1
    return (bits | ((bits & dropped) + dropped)) & ~dropped
