"""Hyperbolic functions, and the circular ones, which are the same with the parts swapped."""

from math import inf

from etlpy.codegen.complex import Complex
from etlpy.codegen.maths import hyperbolic, trigonometric
from etlpy.codegen.maths.floats import (
    LN2,
    Format,
    amend,
    copysign,
    flip_sign,
    fma,
    power_of_two,
    scale,
    scale_normal,
)
from etlpy.codegen.value import Value, greater, intrinsic, lesser, multiply_add, where


def sinh(z: Complex) -> Complex:
    """sinh x cos y + i cosh x sin y."""
    x, y = z.real, z.imag
    sine, cosine = trigonometric.sincos(y)
    odd, even = _times_sinh_and_cosh(x, cosine, sine)

    def with_special_cases() -> Complex:
        real = where(x == 0, x, where(abs(x) == inf, inf, odd))
        return Complex(real, where(y == 0, y, even))

    return amend(Complex(odd, even), odd != odd, with_special_cases)


def cosh(z: Complex) -> Complex:
    """cosh x cos y + i sinh x sin y."""
    x, y = z.real, z.imag
    odd, even = _times_sinh_and_cosh(x, *trigonometric.sincos(y))

    def with_special_cases() -> Complex:
        return Complex(where(abs(x) == inf, inf, even), where(x == 0, 0, where(y == 0, y, odd)))

    return amend(Complex(even, odd), odd != odd, with_special_cases)


def tanh(z: Complex) -> Complex:
    """Kahan's (b sinh x cosh x + i tan y) / (1 + b sinh(x)**2), for b = 1 + tan(y)**2.

    Above and below are divided by the power of two in sinh(x)**2, so that nothing overflows.
    """
    x, y, form = z.real, z.imag, Format.of(z.real)
    magnitude = lesser(x.constant((form.vanishing + 4) * LN2 / 2), abs(x))
    doubled, exponent = hyperbolic.sum_of_exponentials(magnitude, -1)
    odd, one = doubled * 0.5, power_of_two(greater(exponent * -2, 1 - form.bias))
    even, tangent = intrinsic("sqrt", multiply_add(odd, odd, one)), trigonometric.tan(y)
    weighted = multiply_add(tangent * tangent, odd, odd)
    divisor = multiply_add(weighted, odd, one)
    # The residual takes back the roundings of the product, the divisor and the quotient.
    rough = weighted * even / divisor
    residual = fma(weighted, fma(-rough, odd, even), -rough * one)
    real, imag = copysign(rough + residual / divisor, x), scale(tangent / divisor, exponent * -2)

    def with_special_cases() -> Complex:
        is_far = abs(x) == inf
        known = where(is_far, copysign(1, x), where(x == 0, x, real))
        return Complex(known, where(is_far | (y == 0), copysign(0, y), imag))

    return amend(Complex(real, imag), divisor != divisor, with_special_cases)


def sin(z: Complex) -> Complex:
    return sinh(z.swapped()).swapped()


def cos(z: Complex) -> Complex:
    return cosh(z.conjugate().swapped())


def tan(z: Complex) -> Complex:
    return tanh(z.swapped()).swapped()


def _times_sinh_and_cosh(x: Value, first: Value, second: Value) -> tuple[Value, Value]:
    """`first * sinh(x)` and `second * cosh(x)`, which may be finite where the functions are not."""
    form = Format.of(x)
    # From here on even the smallest factor overflows.
    magnitude = lesser(x.constant(2 * form.vanishing * LN2), abs(x))

    def product(factor: Value, sign: int) -> Value:
        significand, exponent = hyperbolic.sum_of_exponentials(magnitude, sign)
        early = lesser(exponent - 1, form.bias - 1)
        return scale(scale_normal(significand, early) * factor, exponent - 1 - early)

    return product(flip_sign(first, x), -1), product(second, 1)
