"""Quotients and remainders, with the same bits as NumPy's."""

from math import inf

from etlpy.codegen.emitter import Variable
from etlpy.codegen.maths.floats import Format, amend, copysign, fma, unsigned
from etlpy.codegen.value import Value, intrinsic, matched, where
from etlpy.graph.dtypes import FLOAT32, FLOAT64

# Below this, a quotient of integers in float64 never rounds up to a whole number.
_EXACT_DIVIDEND = 2**51


def floor_divide(x: Value, y: Value) -> Value:
    x, y = matched(x, y)
    if x.dtype.kind != "f":
        return where(y == 0, 0, _integer_quotient(x, y, "floor"))
    rest = fmod(x, y)
    multiple = (x - rest) / y
    multiple = where(_opposes(rest, y), multiple - 1, multiple)
    # That is a whole number but for its rounding errors.
    below = intrinsic("floor", multiple)
    nearest = where(multiple - below > 0.5, below + 1, below)
    ratio = x / y
    return where(y == 0, ratio, copysign(nearest, ratio))


def remainder(x: Value, y: Value) -> Value:
    """The remainder with the sign of `y`."""
    x, y = matched(x, y)
    if x.dtype.kind != "f":
        return where(y == 0, 0, x - _integer_quotient(x, y, "floor") * y)
    rest = fmod(x, y)
    return copysign(where(_opposes(rest, y), rest + y, rest), y)


def fmod(x: Value, y: Value) -> Value:
    """The remainder with the sign of `x`, which is exact."""
    x, y = matched(x, y)
    if x.dtype.kind != "f":
        return where(y == 0, 0, x - _integer_quotient(x, y, "trunc") * y)
    code, reach = x.code, 2.0 ** Format.of(x).fraction_bits
    rest, divisor = Variable(abs(x)), abs(y)
    regular = (abs(x) < inf) & (divisor > 0)

    def out_of_reach(multiple: Value) -> Value:
        return regular & (rest.value >= multiple * reach)

    # A quotient too large for a float is taken in parts, by multiples of the divisor.
    with code.repeat(lambda: code.any(out_of_reach(divisor))):
        multiple = Variable(divisor)
        with code.repeat(lambda: code.any(out_of_reach(multiple.value))):
            multiple.value *= where(out_of_reach(multiple.value), x.constant(reach), 1)
        rest.value = _short_remainder(rest.value, multiple.value)
    return copysign(_short_remainder(rest.value, divisor), x)


def gcd(x: Value, y: Value) -> Value:
    """Unsigned, by Euclid's algorithm."""
    first, second = (Variable(unsigned(abs(each))) for each in matched(x, y))
    with x.code.repeat(lambda: x.code.any(second.value != 0)):
        dividend, divisor = first.value, second.value
        first.value, second.value = where(divisor == 0, dividend, divisor), fmod(dividend, divisor)
    return first.value


def _short_remainder(x: Value, y: Value) -> Value:
    """For positive operands whose whole quotient is a float. The division may round up to it."""
    rest = fma(-intrinsic("trunc", x / y), y, x)
    return where(x < y, x, where(rest < 0, rest + y, rest))


def _opposes(rest: Value, divisor: Value) -> Value:
    return (rest != 0) & ((rest < 0) ^ (divisor < 0))


def _integer_quotient(x: Value, y: Value, rounding: str) -> Value:
    """Through floats, which have a vector division and never trap. Unspecified where `y` is 0."""
    real = FLOAT32 if x.dtype.itemsize <= 2 else FLOAT64
    whole = intrinsic(rounding, x.astype(real) / y.astype(real))
    # Unlike a conversion, this wraps the one quotient that overflows.
    rounder = whole.constant(Format.of(whole).rounder)
    quotient = ((whole + rounder).bits - rounder.bits).astype(x.dtype)
    if x.dtype.itemsize < 8:
        return quotient
    large = x >= _EXACT_DIVIDEND
    if x.dtype.kind == "i":
        large |= x <= -_EXACT_DIVIDEND
    return amend(quotient, large, lambda: _machine_quotient(x, y, rounding))


def _machine_quotient(x: Value, y: Value, rounding: str) -> Value:
    if x.dtype.kind == "u":
        return x // where(y == 0, 1, y)
    quotient = where(y == -1, -x, x // where((y == 0) | (y == -1), 1, y))
    if rounding == "floor":
        quotient -= _opposes(x - quotient * y, y).astype(x.dtype)
    return quotient
