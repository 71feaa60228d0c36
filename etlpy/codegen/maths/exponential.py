"""Exponentials, and the functions that are ratios of them."""

from math import log

from etlpy.codegen.maths import coefficients
from etlpy.codegen.maths.floats import (
    Format,
    clamp,
    copysign,
    nearest_integer,
    polynomial,
    power_of_two,
    scale,
)
from etlpy.codegen.value import Value, lesser, multiply_add

LN2 = log(2)


def vanishing(x: Value) -> float:
    """Two to the minus this rounds to zero, and two to this overflows."""
    form = Format.of(x)
    return form.bias + form.fraction_bits + 2


def saturating(x: Value) -> float:
    """Two to this is so large that adding 1 or 2 leaves it unchanged."""
    return Format.of(x).fraction_bits + 4


def reduce(x: Value) -> tuple[Value, Value]:
    """The whole n and the r within ln(2) / 2 for which x = n ln(2) + r."""
    n = nearest_integer(x, 1 / LN2)
    high, low = coefficients.LN2_SHORT[x.dtype]
    return n, multiply_add(n, -low, multiply_add(n, -high, x))


def exp_near_zero(r: Value) -> Value:
    return multiply_add(multiply_add(polynomial(r, coefficients.EXP), r, 1), r, 1)


def exp(x: Value) -> Value:
    """2**n times a polynomial in the reduced argument. 1.1 ULP."""
    limit = vanishing(x) * LN2
    n, r = reduce(clamp(x, -limit, limit))
    return scale(exp_near_zero(r), n)


def sigmoid(x: Value) -> Value:
    """exp(x) / (exp(x) + 1), which cancels in neither tail. 2.5 ULP.

    exp(r) is (c + r) / (c - r) for c = r coth(r / 2). That even series converges much faster than
    the exponential's, and its division merges with the one that is needed anyway.
    """
    n, r = reduce(clamp(x, -vanishing(x) * LN2, saturating(x) * LN2))
    square = r * r
    even = multiply_add(polynomial(square, coefficients.HALF_COTH), square, 2)
    rising = scale(even + r, n)
    return rising / (rising + (even - r))


def tanh(x: Value) -> Value:
    """(exp(2x) - 1) / (exp(2x) + 1), with the exponential as a ratio, as in `sigmoid`. 2.6 ULP."""
    magnitude = lesser(x.constant(saturating(x) * LN2 / 2), abs(x))
    n = nearest_integer(magnitude, 2 / LN2)
    # The function flattens faster than the error of this one-step reduction grows.
    r = multiply_add(n, -LN2 / 2, magnitude)
    square = r * r
    rising = multiply_add(polynomial(square, coefficients.COTH), square, r) + 1
    numerator = multiply_add(power_of_two(n, -1) - 0.5, rising, r)
    # A denominator built on the numerator shares its errors, and is never the smaller.
    return copysign(numerator / (numerator + multiply_add(r, -2, rising)), x)
