"""Quotients and remainders, with the same bits as NumPy's."""

from math import inf

from etlpy.codegen.emitter import Variable
from etlpy.codegen.maths.floats import Format, copysign, fma, unsigned
from etlpy.codegen.value import Value, greater, intrinsic, matched, where
from etlpy.graph.dtypes import FLOAT32, FLOAT64, UINT64

# More than the four roundings of an estimate can make up.
_SHORTFALL = 1 - 2.0**-50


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
    if (own := x.code.special("remainder", x, y)) is not None:
        return own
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
    """Through a float reciprocal, which is vectorised, never traps, and for a scalar is hoisted.

    Unspecified where `y` is 0.
    """
    if x.dtype.itemsize == 8:
        return _long_quotient(x, y, rounding)
    real = FLOAT32 if x.dtype.itemsize <= 2 else FLOAT64
    dividend, divisor = x.astype(real), y.astype(real)
    # Half a unit keeps a whole quotient clear of the reciprocal's rounding error.
    nudge = copysign(dividend.constant(0.5), divisor if rounding == "floor" else dividend)
    whole = intrinsic(rounding, (dividend + nudge) * (1 / divisor))
    # Unlike a conversion, this wraps the one quotient that overflows.
    rounder = whole.constant(Format.of(whole).rounder)
    return ((whole + rounder).bits - rounder.bits).astype(x.dtype)


def _long_quotient(x: Value, y: Value, rounding: str) -> Value:
    """Two estimates that fall short leave a remainder of less than twice the divisor."""
    rest, divisor = unsigned(abs(x)), greater(unsigned(abs(y)), 1)
    reciprocal = _SHORTFALL / divisor.astype(FLOAT64)
    quotient = rest.constant(0)
    for _ in range(2):
        estimate = (rest.astype(FLOAT64) * reciprocal).astype(UINT64)
        quotient, rest = quotient + estimate, rest - estimate * divisor
    quotient = where(rest >= divisor, quotient + 1, quotient)
    if x.dtype.kind == "u":
        return quotient
    negative = -quotient
    if rounding == "floor":
        negative = where((rest == 0) | (rest == divisor), negative, ~quotient)
    return where((x ^ y) < 0, negative, quotient).view(x.dtype)
