"""Powers and roots."""

from math import inf, nan

from etlpy.codegen.emitter import Variable
from etlpy.codegen.maths import coefficients
from etlpy.codegen.maths.exponential import LN2, vanishing
from etlpy.codegen.maths.floats import (
    amend,
    copysign,
    decompose,
    fma,
    nearest_integer,
    polynomial,
    scale,
    unsigned,
)
from etlpy.codegen.value import Value, intrinsic, matched, multiply_add, where


def integer_power(x: Value, y: Value) -> Value:
    """By squaring, for as many rounds as the largest exponent has bits. It wraps."""
    x, y = matched(x, y)
    result, square, bits = Variable(x.constant(1)), Variable(x), Variable(unsigned(y))
    with x.code.repeat(lambda: x.code.any(bits.value != 0)):
        result.value = where(bits.value & 1 != 0, result.value * square.value, result.value)
        square.value *= square.value
        bits.value >>= 1
    return result.value


def power(x: Value, y: Value) -> Value:
    """exp(y log|x|), with the logarithm and the product carried in two floats each. 1.5 ULP."""
    x, y = matched(x, y)
    log_high, log_low = _precise_log(abs(x))
    high = y * log_high
    low = multiply_add(y, log_low, fma(y, log_high, -high))
    magnitude = _precise_exp(high, low)
    in_range = abs(high) < (vanishing(x) + 1) * LN2

    def with_special_cases() -> Value:
        result = where(in_range, magnitude, where(high < 0, 0, high * inf))
        whole = intrinsic("rint", y) == y
        odd = whole & (intrinsic("rint", y * 0.5) != y * 0.5)
        result = where(odd, copysign(result, x), result)
        result = where((x < 0) & (x > -inf) & ~whole, nan, result)
        return where((y == 0) | (x == 1) | (x == -1) & (abs(y) == inf), 1, result)

    return amend(magnitude, ~in_range | (x < 0), with_special_cases)


def _precise_log(x: Value) -> tuple[Value, Value]:
    """log(x) as a sum, with as many extra bits as an exponent has, since exp loses that many.

    The series is t + t**3 / 12 + ..., for t = f / (1 + f / 2). Its first two terms are exact.
    """
    significand, exponent = decompose(x)
    f = significand - 1
    half = f * 0.5
    t = f / (half + 1)
    # What the rounding of t lost, times the slope of the series.
    low = fma(-t, half, f - t) / multiply_add(t, 0.5, 1)

    square = t * t
    cube = square * t
    cube_error = multiply_add(fma(t, t, -square), t, fma(square, t, -cube))
    twelfth, twelfth_error = coefficients.TWELFTH[x.dtype]
    rest = multiply_add(polynomial(square, coefficients.PRECISE_ATANH), square, twelfth_error)
    series = fma(cube, twelfth, t)
    low = multiply_add(cube_error, twelfth, low + fma(cube, twelfth, t - series))

    ln2, ln2_error = coefficients.LN2[x.dtype]
    high = fma(exponent, ln2, series)
    low = multiply_add(exponent, ln2_error, low + (fma(exponent, ln2, -high) + series))
    return high, multiply_add(cube, rest, low)


def _precise_exp(high: Value, low: Value) -> Value:
    """exp(high + low), summed from the small end so that exact powers come out exact."""
    ln2, ln2_error = coefficients.LN2[high.dtype]
    n = nearest_integer(high + low, 1 / LN2)
    high, low = fma(n, -ln2, high), multiply_add(n, -ln2_error, low)
    r = high + low
    return scale(multiply_add(polynomial(r, coefficients.EXP), r * r, low) + high + 1, n)
