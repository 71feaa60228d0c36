"""A complex value: its real and imaginary parts lie in separate vectors, so no lane is wasted."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import inf
from operator import add, neg, sub
from typing import TYPE_CHECKING, cast

from llvmlite import ir

from etlpy.codegen.value import Operand, Value, llvm_type, matched, multiply_add, where
from etlpy.graph.dtypes import BOOL, DType, complex_of, part_of

if TYPE_CHECKING:
    from etlpy.codegen.emitter import Emitter


class Complex(Value):
    """It goes wherever a `Value` does, but has no bits. Its order is by real parts, as in NumPy."""

    __slots__ = ("real", "imag")

    def __init__(self, real: Operand, imag: Operand) -> None:
        self.real, self.imag = matched(real, imag)
        code, dtype, lanes = self.real.code, complex_of(self.real.dtype), self.real.lanes
        pair = llvm_type(dtype, lanes)(ir.Undefined)
        for number, part in enumerate((self.real, self.imag)):
            pair = code.builder.insert_value(pair, part.ir, number)
        super().__init__(code, pair, dtype, lanes)

    @classmethod
    def of(cls, code: Emitter, number: complex, dtype: DType, lanes: int) -> Complex:
        return cls(code.constant(number.real, part_of(dtype), lanes), number.imag)

    @classmethod
    def from_interleaved(cls, parts: Value) -> Complex:
        """From the order of memory: a real part, its imaginary part, the next real part, ..."""
        return cls(*(parts.shuffle(range(first, parts.lanes, 2)) for first in (0, 1)))

    def interleaved(self) -> Value:
        real, imag = (part.splat(max(self.lanes, 2)) for part in (self.real, self.imag))
        picks = [first + lane for lane in range(self.lanes) for first in (0, real.lanes)]
        return real.shuffle(picks, imag)

    def partwise(self, function: Callable[..., Value], *others: Operand) -> Complex:
        operands = _matched(self, *others)
        real = function(*(each.real for each in operands))
        return Complex(real, function(*(each.imag for each in operands)))

    def __add__(self, other: Operand) -> Complex:
        return self.partwise(add, other)

    def __sub__(self, other: Operand) -> Complex:
        return self.partwise(sub, other)

    def __neg__(self) -> Complex:
        return self.partwise(neg)

    def __mul__(self, other: Operand) -> Complex:
        x, y = _matched(self, other)
        return Complex(x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real)

    def __truediv__(self, other: Operand) -> Value:
        """Smith's method, rounded as in NumPy."""
        x, y = _matched(self, other)
        direction, divisor = y._inverse()
        return where(y == 0, x.scaled(inf), (x * direction).scaled(1 / divisor))

    def __eq__(self, other: Operand) -> Value:  # type: ignore[override]
        x, y = _matched(self, other)
        return (x.real == y.real) & (x.imag == y.imag)

    def __ne__(self, other: Operand) -> Value:  # type: ignore[override]
        return ~(self == other)

    def __lt__(self, other: Operand) -> Value:
        x, y = _matched(self, other)
        has_no_nan = (x.imag == x.imag) & (y.imag == y.imag)
        return (x.real < y.real) & has_no_nan | (x.real == y.real) & (x.imag < y.imag)

    def __gt__(self, other: Operand) -> Value:
        return _matched(self, other)[1] < self

    def __le__(self, other: Operand) -> Value:
        return (self < other) | (self == other)

    def __ge__(self, other: Operand) -> Value:
        return (self > other) | (self == other)

    def is_infinite(self) -> Value:
        return (abs(self.real) == inf) | (abs(self.imag) == inf)

    def conjugate(self) -> Complex:
        return Complex(self.real, -self.imag)

    def swapped(self) -> Complex:
        """Mirrored in the diagonal, which is `1j * conjugate` without a product."""
        return Complex(self.imag, self.real)

    def scaled(self, factor: Operand) -> Complex:
        """Times a real number. Unlike `*`, this never multiplies an infinity by a zero part."""
        return Complex(self.real * factor, self.imag * factor)

    def reciprocal(self) -> Complex:
        direction, divisor = self._inverse()
        return direction.partwise(lambda part: part / divisor)

    def _inverse(self) -> tuple[Complex, Value]:
        """A number with parts within 1, and a real divisor, whose quotient is `1 / self`."""
        is_flat = abs(self.real) >= abs(self.imag)
        larger, smaller = where(is_flat, self.real, self.imag), where(is_flat, self.imag, self.real)
        ratio = smaller / larger
        direction = Complex(where(is_flat, 1, ratio), -where(is_flat, ratio, 1))
        return direction, larger + smaller * ratio

    def multiply_add(self, factor: Value, addend: Value) -> Complex:
        x, y, total = _matched(self, factor, addend)
        real = multiply_add(x.real, y.real, multiply_add(-x.imag, y.imag, total.real))
        return Complex(real, multiply_add(x.real, y.imag, multiply_add(x.imag, y.real, total.imag)))

    def like(self, instruction: ir.Value, dtype: DType | None = None) -> Complex:
        parts = (self.code.builder.extract_value(instruction, number) for number in (0, 1))
        return Complex(*map(self.real.like, parts))

    def astype(self, dtype: DType) -> Value:
        if dtype == self.dtype:
            return self
        if dtype.kind == "c":
            return self.partwise(lambda part: part.astype(part_of(dtype)))
        return self != 0 if dtype == BOOL else self.real.astype(dtype)

    def lane(self, index: int) -> Complex:
        return self.partwise(lambda part: part.lane(index))

    def splat(self, lanes: int) -> Complex:
        return self if lanes == self.lanes else self.partwise(lambda part: part.splat(lanes))

    def shuffle(self, indices: Sequence[int], other: Value | None = None) -> Complex:
        others = () if other is None else (other,)
        return self.partwise(lambda part, *rest: part.shuffle(indices, *rest), *others)


def _matched(*operands: Operand) -> list[Complex]:
    return cast(list[Complex], matched(*operands))
