"""Hyperbolic functions and their inverses."""

from math import nan

from etlpy.codegen.maths import coefficients
from etlpy.codegen.maths.exponential import reduce
from etlpy.codegen.maths.floats import (
    LN2,
    Format,
    copysign,
    horner,
    nearest_integer,
    polynomial,
    power_of_two,
    quotient,
    scale,
)
from etlpy.codegen.maths.logarithm import log1p
from etlpy.codegen.value import Value, intrinsic, lesser, multiply_add, where


def sinh(x: Value) -> Value:
    """By the addition theorem, from the even and odd halves of exp's polynomial. 2.2 ULP."""
    return copysign(_half_sum_of_exponentials(x, -1), x)


def cosh(x: Value) -> Value:
    """As `sinh`. 2.1 ULP."""
    return _half_sum_of_exponentials(x, 1)


def _half_sum_of_exponentials(x: Value, sign: int) -> Value:
    magnitude = lesser(x.constant(Format.of(x).vanishing * LN2), abs(x))
    significand, exponent = sum_of_exponentials(magnitude, sign)
    return scale(significand, exponent - 1)


def sum_of_exponentials(x: Value, sign: int) -> tuple[Value, Value]:
    """exp(x) + sign exp(-x) for a positive x, as a number below 3 and an exponent of two."""
    form = Format.of(x)
    n, r = reduce(x)
    square, terms = r * r, coefficients.EXP[x.dtype]
    cosh_less_one = horner(square, terms[::2]) * square
    sinh = multiply_add(horner(square, terms[1::2]), square * r, r)
    falling = power_of_two(lesser(n, form.saturating) * -2)
    even, odd = multiply_add(falling, sign, 1), multiply_add(falling, -sign, 1)
    return multiply_add(odd, sinh, even * cosh_less_one) + even, n


def tanh(x: Value) -> Value:
    """(exp(2x) - 1) / (exp(2x) + 1), with the exponential as a ratio, as in `sigmoid`. 2.8 ULP."""
    magnitude = lesser(x.constant(Format.of(x).saturating * LN2 / 2), abs(x))
    n = nearest_integer(magnitude, 2 / LN2)
    # The function flattens faster than the error of this one-step reduction grows.
    r = multiply_add(n, -LN2 / 2, magnitude)
    square = r * r
    rising = multiply_add(polynomial(square, coefficients.COTH), square, r) + 1
    numerator = multiply_add(power_of_two(n, -1) - 0.5, rising, r)
    # A denominator built on the numerator shares its errors, and is never the smaller.
    return copysign(quotient(numerator, numerator + multiply_add(r, -2, rising)), x)


def arcsinh(x: Value) -> Value:
    """log(x + sqrt(x**2 + 1)), rearranged for log1p so that nothing cancels. 2.1 ULP."""
    magnitude, square = abs(x), x * x
    excess = magnitude + square / (intrinsic("sqrt", square + 1) + 1)
    return copysign(_log1p_near_double(magnitude, excess), x)


def arccosh(x: Value) -> Value:
    """log(x + sqrt(x**2 - 1)), rearranged likewise. 2.7 ULP."""
    above = x - 1
    excess = above + intrinsic("sqrt", multiply_add(above, above, above + above))
    return where(x < 1, nan, _log1p_near_double(x, excess))


def _log1p_near_double(x: Value, excess: Value) -> Value:
    """log1p(excess), which tends to log(2x). Far out, `excess` may have overflowed."""
    far = x > 2.0 ** Format.of(x).saturating
    logarithm = log1p(where(far, x, excess))
    return where(far, logarithm + LN2, logarithm)


def arctanh(x: Value) -> Value:
    """log1p(2x / (1 - x)) / 2. 2.7 ULP."""
    magnitude = abs(x)
    return copysign(log1p((magnitude + magnitude) / (1 - magnitude)) * 0.5, x)
