"""Exponentials, and the functions that are a step away from one."""

from math import sqrt

from etlpy.codegen.maths import coefficients
from etlpy.codegen.maths.floats import (
    LN2,
    Format,
    clamp,
    copysign,
    nearest_integer,
    polynomial,
    power_of_two,
    quotient,
    scale,
)
from etlpy.codegen.value import Value, lesser, multiply_add


def reduce(x: Value) -> tuple[Value, Value]:
    """The whole n and the r within ln(2) / 2 for which x = n ln(2) + r."""
    n = nearest_integer(x, 1 / LN2)
    high, low = coefficients.LN2_SHORT[x.dtype]
    return n, multiply_add(n, -low, multiply_add(n, -high, x))


def _exp_near_zero(r: Value) -> Value:
    return multiply_add(multiply_add(polynomial(r, coefficients.EXP), r, 1), r, 1)


def _expm1_near_zero(r: Value) -> Value:
    return multiply_add(polynomial(r, coefficients.EXP), r * r, r)


def exp(x: Value) -> Value:
    """2**n times a polynomial in the reduced argument. 1.2 ULP."""
    if (own := x.code.special("exp", x)) is not None:
        return own
    limit = Format.of(x).vanishing * LN2
    n, r = reduce(clamp(x, -limit, limit))
    return scale(_exp_near_zero(r), n)


def exp2(x: Value) -> Value:
    """As `exp`, with an exact reduction. 1.3 ULP."""
    limit = Format.of(x).vanishing
    x = clamp(x, -limit, limit)
    n = nearest_integer(x, 1)
    return scale(_exp_near_zero((x - n) * LN2), n)


def expm1(x: Value) -> Value:
    """2**n (expm1(r) + 1 - 2**-n). 2.1 ULP."""
    form = Format.of(x)
    n, r = reduce(clamp(x, -form.saturating * LN2, form.vanishing * LN2))
    one = power_of_two(-lesser(n, form.saturating))
    return copysign(scale(_expm1_near_zero(r) + (1 - one), n), x)


def erf(x: Value) -> Value:
    """-expm1(log(erfc|x|)), since one polynomial gives that logarithm everywhere. 2.1 ULP."""
    saturated = sqrt((Format.of(x).fraction_bits + 1) * LN2)
    magnitude = lesser(x.constant(saturated), abs(x))
    n, r = reduce(multiply_add(polynomial(magnitude, coefficients.ERF), magnitude, -magnitude))
    factor = power_of_two(n)
    return copysign(multiply_add(_expm1_near_zero(r), factor, factor - 1), x)


def sigmoid(x: Value) -> Value:
    """exp(x) / (exp(x) + 1), which cancels in neither tail. 2.5 ULP.

    exp(r) is (c + r) / (c - r) for c = r coth(r / 2). That even series converges much faster than
    the exponential's, and its division merges with the one that is needed anyway.
    """
    form = Format.of(x)
    n, r = reduce(clamp(x, -form.vanishing * LN2, form.saturating * LN2))
    square = r * r
    even = multiply_add(polynomial(square, coefficients.HALF_COTH), square, 2)
    rising = scale(even + r, n)
    return quotient(rising, rising + (even - r))
