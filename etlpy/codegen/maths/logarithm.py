"""Logarithms."""

from math import log as scalar_log

from etlpy.codegen.maths import coefficients
from etlpy.codegen.maths.floats import decompose, polynomial
from etlpy.codegen.value import Value, multiply_add

LN2 = scalar_log(2)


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
    """The exponent times ln(2), plus a series in the significand. 1.5 ULP."""
    significand, exponent = decompose(x)
    return multiply_add(exponent, LN2, log1p_near_zero(significand - 1))
