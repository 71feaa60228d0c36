"""Powers and roots."""

from math import inf, nan

from etlpy.codegen.emitter import Variable
from etlpy.codegen.maths import coefficients
from etlpy.codegen.maths.floats import (
    LN2,
    Format,
    amend,
    copysign,
    decompose,
    fma,
    horner,
    nearest_integer,
    polynomial,
    scale,
    scale_normal,
    unsigned,
)
from etlpy.codegen.value import Value, intrinsic, matched, multiply_add, where


def integer_power(x: Value, y: Value) -> Value:
    """By squaring, for as many rounds as the largest exponent has bits. It wraps."""
    x, y = x.splat(lanes := max(x.lanes, y.lanes)), y.splat(lanes)
    result, square, bits = Variable(x.constant(1)), Variable(x), Variable(unsigned(y))
    with x.code.repeat(lambda: x.code.any(bits.value != 0)):
        result.value = where(bits.value & 1 != 0, result.value * square.value, result.value)
        square.value *= square.value
        bits.value >>= 1
    return result.value


def power(x: Value, y: Value) -> Value:
    """exp(y log|x|), with the logarithm and the product carried in two floats each. 1.7 ULP."""
    x, y = matched(x, y)
    log_high, log_low = _precise_log(abs(x))
    high = y * log_high
    low = multiply_add(y, log_low, fma(y, log_high, -high))
    magnitude = _precise_exp(high, low)
    in_range = abs(high) < (Format.of(x).vanishing + 1) * LN2

    def with_special_cases() -> Value:
        result = where(in_range, magnitude, where(high < 0, 0, high * inf))
        whole = intrinsic("rint", y) == y
        odd = whole & (intrinsic("rint", y * 0.5) != y * 0.5)
        result = where(odd, copysign(result, x), result)
        result = where((x < 0) & (x > -inf) & ~whole, nan, result)
        return where((y == 0) | (x == 1) | (x == -1) & (abs(y) == inf), 1, result)

    return amend(magnitude, ~in_range | (x < 0), with_special_cases)


def cbrt(x: Value) -> Value:
    """A short polynomial, then one step of Halley's method. 1 ULP."""
    significand, exponent = decompose(abs(x))
    third = nearest_integer(exponent, 1 / 3)
    rest = multiply_add(third, -3, exponent)
    cube = scale_normal(significand, rest)
    # The parabola through 2**(rest / 3), since the rest is -1, 0 or 1.
    up, down = 2 ** (1 / 3), 2 ** (-1 / 3)
    factor = horner(rest, (1, (up - down) / 2, (up + down) / 2 - 1))
    root = polynomial(significand, coefficients.CBRT) * factor
    residual = multiply_add(root * root, -root, cube)
    root = multiply_add(root, residual / multiply_add(residual, -2, cube * 3), root)
    # Zeros, infinities and NaN have no finite exponent, and are their own roots.
    return where(rest == rest, copysign(scale_normal(root, third), x), x)


def hypot(x: Value, y: Value) -> Value:
    """The plain formula, rescaled where the squares leave the normal range. 1.2 ULP."""
    x, y = matched(x, y)
    form = Format.of(x)
    total = multiply_add(x, x, y * y)
    tiny = total < form.smallest_normal * 2.0**form.saturating

    def rescaled() -> Value:
        shift = (form.bias + 1) * 3 // 4
        factor = where(tiny, x.constant(2.0**shift), 2.0**-shift)
        first, second = x * factor, y * factor
        length = intrinsic("sqrt", multiply_add(first, first, second * second)) / factor
        return where((abs(x) == inf) | (abs(y) == inf), inf, length)

    return amend(intrinsic("sqrt", total), tiny | ~(total < inf), rescaled)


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
