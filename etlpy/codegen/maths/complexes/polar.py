"""Signs, roots and logarithms, which come from the size of a number and its direction."""

import math
from math import inf, nan

from etlpy.codegen.complex import Complex
from etlpy.codegen.maths import logarithm, powers, trigonometric
from etlpy.codegen.maths.floats import LN2, Format, amend, copysign, fma, power_of_two
from etlpy.codegen.value import Value, greater, intrinsic, lesser, multiply_add, where


def sign(z: Complex) -> Value:
    """z / |z|. A number with one infinite part points along that axis."""
    scaled, _ = _rescaled(z)
    size = powers.hypot(scaled.real, scaled.imag)

    def along_an_axis() -> Value:
        unit = z.partwise(lambda part: where(abs(part) == inf, copysign(1, part), 0))
        return where((unit.real != 0) & (unit.imag != 0), Complex(size.constant(nan), nan), unit)

    usual = scaled.partwise(lambda part: part / size)
    return amend(usual, (size == 0) | (size == inf), along_an_axis)


def sqrt(z: Complex) -> Complex:
    """The larger part is sqrt((|x| + |z|) / 2), in which nothing cancels; the other follows."""
    scaled, shift = _rescaled(z)
    larger = intrinsic("sqrt", (abs(scaled.real) + powers.hypot(scaled.real, scaled.imag)) * 0.5)
    larger *= power_of_two(shift * -0.5)
    smaller = where(larger == 0, 0, abs(z.imag) / (larger + larger))
    is_left, is_vertical = z.real < 0, abs(z.imag) == inf
    real = where(is_vertical, inf, where(is_left, smaller, larger))
    imag = where(is_vertical, inf, where(is_left, larger, smaller))
    return Complex(real, copysign(imag, z.imag))


def log(z: Complex, nudge: Value | None = None) -> Complex:
    """log(x*x + y*y) / 2 + i angle. The sum keeps its rounding errors, which count near |z| = 1.

    `nudge` is what an earlier rounding took from x.
    """
    scaled, shift = _rescaled(z)
    x, y = abs(scaled.real), abs(scaled.imag)
    first, second = x * x, y * y
    total = first + second
    lost = greater(first, second) - total + lesser(first, second)
    lost += fma(x, x, -first) + fma(y, y, -second)
    if nudge is not None:
        lost = multiply_add(where(shift == 0, nudge + nudge, 0), scaled.real, lost)
    # The quotient is NaN just where the logarithm is not finite, and any number will do there.
    real = (logarithm.log(total) + greater(lost / total, -1)) * 0.5 - shift * LN2
    real = where(z.is_infinite(), inf, real)
    return Complex(real, trigonometric.arctan2(z.imag, z.real))


def log2(z: Complex) -> Complex:
    return log(z).scaled(1 / LN2)


def log10(z: Complex) -> Complex:
    return log(z).scaled(math.log10(math.e))


def log1p(z: Complex) -> Complex:
    total = z.real + 1
    return log(Complex(total, z.imag), z.real - (total - 1))


def _rescaled(z: Complex) -> tuple[Complex, Value]:
    """`z * 2**shift`, whose square neither overflows nor underflows, and the even shift."""
    bias = Format.of(z.real).bias
    size, limit, step = abs(z.real) + abs(z.imag), 2.0 ** (bias // 3), (bias + 1) * 3 // 4
    shift = where(size > limit, -step, where(size < 1 / limit, size.constant(step), 0))
    return z.scaled(power_of_two(shift)), shift
