"""Logarithms."""

import math

from etlpy.codegen.maths import coefficients
from etlpy.codegen.maths.floats import LN2, copysign, decompose, polynomial
from etlpy.codegen.value import Value, greater, multiply_add


def log1p_near_zero(f: Value) -> Value:
    """log(1 + f) for f from -0.25 to 0.5."""
    if f.dtype in coefficients.LOG:
        return multiply_add(polynomial(f, coefficients.LOG), f * f, f)
    # A longer series would cost more than the division in 2 atanh(t / 2), for t = f / (1 + f / 2).
    # Writing its first term as f - t f / 2 keeps the rounding of t out of the leading bits.
    half = f * 0.5
    t = f / (half + 1)
    square = t * t
    return multiply_add(multiply_add(polynomial(square, coefficients.ATANH), square, -half), t, f)


def log(x: Value) -> Value:
    """The exponent times ln(2), plus a series in the significand. 1.6 ULP."""
    significand, exponent = decompose(x)
    return multiply_add(exponent, LN2, log1p_near_zero(significand - 1))


def log2(x: Value) -> Value:
    """As `log`. 3 ULP, and exact at powers of two."""
    significand, exponent = decompose(x)
    return multiply_add(log1p_near_zero(significand - 1), 1 / LN2, exponent)


def log10(x: Value) -> Value:
    """As `log`, with the exponent's share kept exact so that powers of ten are too. 3.3 ULP."""
    significand, exponent = decompose(x)
    high, low = coefficients.LOG10_2_SHORT[x.dtype]
    rest = multiply_add(log1p_near_zero(significand - 1), math.log10(math.e), exponent * low)
    return multiply_add(exponent, high, rest)


def log1p(x: Value) -> Value:
    """`log(1 + x)`, plus what the rounding of that sum lost. 1.6 ULP."""
    total = x + 1
    # The quotient is NaN just where the logarithm is infinite, and any number will do there.
    lost = greater((x - (total - 1)) / total, -1)
    return copysign(log(total) + lost, x)
