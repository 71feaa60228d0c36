"""What the functions are built from: the fields of a float, polynomials and rare corrections."""

from collections.abc import Callable, Mapping, Sequence
from math import inf, log, nan
from typing import NamedTuple, TypeVar, cast

import numpy as np

from etlpy.codegen.emitter import Variable
from etlpy.codegen.value import (
    Operand,
    Value,
    greater,
    intrinsic,
    lesser,
    matched,
    multiply_add,
    where,
)
from etlpy.graph.dtypes import DType

Table = Mapping[DType, Sequence[float]]
Amended = TypeVar("Amended", bound=Value)

LN2 = log(2)
# Past this many terms, two interleaved chains of multiply-adds beat one that is twice as long.
_LONGEST_CHAIN = 6


class Format(NamedTuple):
    fraction_bits: int
    bias: int

    @classmethod
    def of(cls, x: Value) -> "Format":
        limits = np.finfo(x.dtype)
        return cls(limits.nmant, limits.maxexp - 1)

    @property
    def smallest_normal(self) -> float:
        return 2.0 ** (1 - self.bias)

    @property
    def vanishing(self) -> int:
        """Two to the minus this rounds to zero, and two to this overflows."""
        return self.bias + self.fraction_bits + 2

    @property
    def saturating(self) -> int:
        """Two to this is so large that adding 1 or 2 leaves it unchanged."""
        return self.fraction_bits + 4

    @property
    def rounder(self) -> float:
        """Adding this rounds a small number to an integer, and leaves that in the low bits."""
        return 1.5 * 2.0**self.fraction_bits


def unsigned(x: Value) -> Value:
    """The same bits as an unsigned integer."""
    return x.view(np.dtype(f"u{x.dtype.itemsize}"))


def copysign(magnitude: Operand, sign: Value) -> Value:
    magnitude, sign = matched(magnitude, sign)
    top = sign.constant(-0.0).bits
    return sign.code.merged((magnitude.bits & ~top | sign.bits & top).view(sign.dtype))


def flip_sign(x: Value, sign: Value) -> Value:
    """`x`, negated where the top bit of `sign` is set."""
    return (x.bits ^ sign.bits & x.constant(-0.0).bits).view(x.dtype)


def clamp(x: Value, low: float, high: float) -> Value:
    """NaN passes through."""
    return lesser(x.constant(high), greater(x.constant(low), x))


def fma(first: Operand, second: Operand, addend: Operand) -> Value:
    """Rounded once on every machine, for where the method depends on it."""
    return intrinsic("fma", first, second, addend)


def quotient(x: Value, y: Value) -> Value:
    """`x / y` within about half a ULP, for a finite `x` from 0 up and a `y` far from the limits."""
    if (inverse := x.code.special("reciprocal", y)) is None:
        return x / y
    estimate = x * inverse
    return fma(fma(-y, estimate, x), inverse, estimate)


def amend(usual: Amended, rare: Value, correct: Callable[[], Value]) -> Amended:
    """`where(rare, correct(), usual)`, at the cost of a branch when no lane is rare."""
    result = Variable(usual.splat(max(usual.lanes, rare.lanes)))
    with usual.code.rarely(rare):
        result.value = where(rare, correct(), usual)
    return cast(Amended, result.value)


def polynomial(x: Value, table: Table) -> Value:
    """The table's coefficients start with the constant term."""
    terms = table[x.dtype]
    if len(terms) <= _LONGEST_CHAIN:
        return horner(x, terms)
    # The constant term comes last and alone, so that only one rounding is at its magnitude.
    square = x * x
    rest = multiply_add(horner(square, terms[2::2]), x, horner(square, terms[1::2]))
    return multiply_add(rest, x, terms[0])


def odd_series(x: Value, square: Value, table: Table) -> Value:
    """`x + x**3 P(x**2)`."""
    return multiply_add(polynomial(square, table), square * x, x)


def horner(x: Value, terms: Sequence[float]) -> Value:
    total = x.constant(terms[-1])
    for term in reversed(terms[:-1]):
        total = multiply_add(total, x, term)
    return total


def nearest_integer(x: Value, factor: float) -> Value:
    """The integer nearest to `x * factor`, which must be far below the last odd float."""
    rounder = Format.of(x).rounder
    return multiply_add(x, factor, rounder) - rounder


def power_of_two(exponent: Value, offset: int = 0) -> Value:
    """`2**(exponent + offset)`, for a whole `exponent` that makes it a normal number."""
    form = Format.of(exponent)
    biased = exponent + (form.rounder + form.bias + offset)
    return (biased.bits << form.fraction_bits).view(exponent.dtype)


def scale_normal(x: Value, exponent: Value) -> Value:
    """`x * 2**exponent`, for a whole `exponent` within the normal range."""
    scaled = x.code.special("scale", x, exponent)
    return x * power_of_two(exponent) if scaled is None else scaled


def scale(x: Value, exponent: Value) -> Value:
    """`x * 2**exponent`, for `x` near 1 and a whole `exponent` within twice the normal range."""
    if (scaled := x.code.special("scale", x, exponent)) is not None:
        return scaled
    # Two factors reach subnormals and infinity, and only the second can round.
    form = Format.of(x)
    both = unsigned(exponent + (form.rounder + 2 * form.bias))
    for biased in (both >> 1, both - (both >> 1)):
        x *= (biased << form.fraction_bits).view(x.dtype)
    return x


def ldexp(x: Value, exponent: Value) -> Value:
    """`x * 2**exponent` rounded once, for any `x` and any whole `exponent`."""
    x, exponent = matched(x, exponent)
    if (scaled := x.code.special("scale", x, exponent)) is not None:
        return scaled
    significand, own_exponent = decompose(abs(x))
    limit = Format.of(x).vanishing
    scaled = scale(significand, clamp(own_exponent + exponent, -limit, limit))
    return where(x != x, x, copysign(scaled, x))


def decompose(x: Value) -> tuple[Value, Value]:
    """The significand in [0.75, 1.5) and the exponent, as a float, of a positive `x`.

    Zero and infinity have significand 1 and an infinite exponent. A negative number or a NaN has
    a NaN exponent.
    """
    code, form = x.code, Format.of(x)
    if (significand := code.special("significand", x)) is not None:
        outer, inner = code.special("exponent", x), code.special("exponent", significand)
        assert outer is not None and inner is not None
        return significand, outer - inner

    normal, bias = Variable(x), Variable(x.constant(form.bias))
    is_normal = (x >= form.smallest_normal) & (x < inf)
    with code.rarely(~is_normal):
        subnormal = (x > 0) & (x < inf)
        special = where(x == 0, inf, where(x > 0, -x, nan))
        lifted = where(subnormal, x * 2.0**form.fraction_bits, 1)
        normal.value = where(is_normal, x, lifted)
        lifted_bias = where(subnormal, form.bias + form.fraction_bits, special)
        bias.value = where(is_normal, form.bias, lifted_bias)
    # This carries into the exponent just where the significand reaches 1.5.
    lowest = unsigned(x.constant(0.75))
    shifted = unsigned(normal.value) + (unsigned(x.constant(1)) - lowest)
    significand = ((shifted & (1 << form.fraction_bits) - 1) + lowest).view(x.dtype)
    biased = (shifted >> form.fraction_bits | unsigned(x.constant(form.rounder))).view(x.dtype)
    return significand, biased - form.rounder - bias.value


def high_product(x: Value, y: Value) -> Value:
    """The upper word of `x * y`."""
    half, mask = 32, (1 << 32) - 1
    (x_high, x_low), (y_high, y_low) = ((each >> half, each & mask) for each in (x, y))
    first = x_high * y_low + (x_low * y_low >> half)
    second = x_low * y_high + (first & mask)
    return x_high * y_high + (first >> half) + (second >> half)
