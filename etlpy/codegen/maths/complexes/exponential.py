"""Exponentials: the real part gives the size, and the imaginary part the direction."""

from collections.abc import Callable
from math import inf

from etlpy.codegen.complex import Complex
from etlpy.codegen.maths import coefficients, exponential, trigonometric
from etlpy.codegen.maths.floats import amend, clamp, copysign, fma
from etlpy.codegen.value import Value, multiply_add, where

# The polynomials for the sine and the cosine reach this far past an eighth of a turn.
_LARGEST_NUDGE = 2.0**-7


def exp(z: Complex) -> Complex:
    """exp(x) (cos y + i sin y)."""
    return _grown(z, exponential.exp, *trigonometric.sincos(z.imag))


def exp2(z: Complex) -> Complex:
    """As `exp`. The angle y ln(2) is carried in two floats, which is enough until y is huge."""
    ln2, ln2_error = coefficients.LN2[z.imag.dtype]
    angle = z.imag * ln2
    lost = multiply_add(z.imag, ln2_error, fma(z.imag, ln2, -angle))
    nudge = clamp(lost, -_LARGEST_NUDGE, _LARGEST_NUDGE)
    return _grown(z, exponential.exp2, *trigonometric.sincos(angle, nudge))


def expm1(z: Complex) -> Complex:
    """expm1(x) cos y - (1 - cos y) + i exp(x) sin y. Its special values are this formula's."""
    sine, cosine = trigonometric.sincos(z.imag)
    versine = where(cosine > 0.5, sine * sine / (1 + cosine), 1 - cosine)
    growth = exponential.exp(z.real)
    usual = Complex(multiply_add(exponential.expm1(z.real), cosine, -versine), growth * sine)
    overflows = (growth == inf) & (z.real < inf) & (sine == sine)
    return amend(usual, overflows, lambda: _grown_in_halves(z, exponential.exp, sine, cosine))


def _grown(z: Complex, grow: Callable[[Value], Value], sine: Value, cosine: Value) -> Complex:
    growth = grow(z.real)
    is_usual = (growth < inf) & (z.real > -inf)
    usual = Complex(cosine, sine).scaled(growth)
    return amend(usual, ~is_usual, lambda: _grown_in_halves(z, grow, sine, cosine))


def _grown_in_halves(
    z: Complex, grow: Callable[[Value], Value], sine: Value, cosine: Value
) -> Complex:
    """The product may be finite where `grow(x)` is not."""
    root = grow(z.real * 0.5)
    result = Complex(cosine, sine).scaled(root).scaled(root)
    is_aimless = (abs(z.real) == inf) & (sine != sine)
    real = where(is_aimless, root, result.real)
    imag = where(is_aimless & (root == 0), copysign(0, z.imag), result.imag)
    return Complex(real, where(z.imag == 0, z.imag, imag))
