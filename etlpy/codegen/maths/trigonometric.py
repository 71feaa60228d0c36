"""Trigonometric functions and their inverses."""

from math import pi

from etlpy.codegen.maths import coefficients, quadrants
from etlpy.codegen.maths.floats import copysign, flip_sign, odd_series, polynomial
from etlpy.codegen.value import Value, greater, intrinsic, lesser, matched, multiply_add, where


def sin(x: Value) -> Value:
    """The sine's or the cosine's polynomial, as the quadrant has it. 1.9 ULP."""
    return flip_sign(_sine(*quadrants.reduce(abs(x))), x)


def cos(x: Value) -> Value:
    """The sine, a quarter turn on. 2 ULP."""
    quadrant, r = quadrants.reduce(abs(x))
    return _sine(quadrant + 1, r)


def sincos(x: Value, nudge: Value | None = None) -> tuple[Value, Value]:
    """The sine and the cosine of `x + nudge`, which share the reduction and both polynomials."""
    quadrant, r = quadrants.reduce(abs(x))
    if nudge is not None:
        r += flip_sign(nudge, x)
    return flip_sign(_sine(quadrant, r), x), _sine(quadrant + 1, r)


def _sine(quadrant: Value, r: Value) -> Value:
    square = r * r
    cosine = multiply_add(polynomial(square, coefficients.COS), square, 1)
    magnitude = where(quadrant & 1 != 0, cosine, odd_series(r, square, coefficients.SIN))
    return flip_sign(magnitude, quadrant << 8 * r.dtype.itemsize - 2)


def tan(x: Value) -> Value:
    """r over a polynomial for r cot(r), or in odd quadrants minus the inverse of that. 2.7 ULP."""
    quadrant, r = quadrants.reduce(abs(x))
    square, odd = r * r, quadrant & 1 != 0
    even = multiply_add(polynomial(square, coefficients.COT), square, 1)
    return flip_sign(where(odd, -even, r) / where(odd, r, even), x)


def arcsin(x: Value) -> Value:
    """A polynomial up to 1/2, and the half-angle formula beyond. 2.4 ULP."""
    outer, angle = _folded_arcsin(x)
    return copysign(where(outer, multiply_add(angle, -2, pi / 2), angle), x)


def arccos(x: Value) -> Value:
    """As `arcsin`. 1.3 ULP."""
    outer, angle = _folded_arcsin(x)
    from_end = where(x < 0, multiply_add(angle, -2, pi), angle + angle)
    return where(outer, from_end, pi / 2 - copysign(angle, x))


def _folded_arcsin(x: Value) -> tuple[Value, Value]:
    """Whether |x| is past 1/2; then arccos|x| / 2 if it is, and otherwise arcsin|x|."""
    magnitude = abs(x)
    outer = magnitude > 0.5
    square = where(outer, multiply_add(magnitude, -0.5, 0.5), x * x)
    sine = where(outer, intrinsic("sqrt", square), magnitude)
    return outer, odd_series(sine, square, coefficients.ASIN)


def arctan(x: Value) -> Value:
    """A polynomial in x or in 1 / x, whichever is within 1. 2.9 ULP."""
    magnitude = abs(x)
    steep = magnitude > 1
    return copysign(_first_quadrant(steep, where(steep, 1 / magnitude, magnitude)), x)


def arctan2(y: Value, x: Value) -> Value:
    """As `arctan`, on the ratio of the shorter side to the longer. 2.9 ULP."""
    y, x = matched(y, x)
    rise, run = abs(y), abs(x)
    # Two zeros or two infinities have an angle, though no ratio.
    ratio = where(rise == run, (rise != 0).astype(x.dtype), lesser(run, rise) / greater(rise, run))
    angle = _first_quadrant(rise > run, ratio)
    return copysign(where(x.bits < 0, pi - angle, angle), y)


def _first_quadrant(steep: Value, ratio: Value) -> Value:
    angle = odd_series(ratio, ratio * ratio, coefficients.ATAN)
    return where(steep, pi / 2 - angle, angle)
