"""The inverses of the circular and hyperbolic functions."""

from math import inf, pi

from etlpy.codegen.complex import Complex
from etlpy.codegen.maths import logarithm, powers, trigonometric
from etlpy.codegen.maths.floats import LN2, Format, amend, clamp, copysign, decompose, power_of_two
from etlpy.codegen.value import Value, greater, intrinsic, multiply_add, where


def arcsin(z: Complex) -> Complex:
    opposite, adjacent, height = _triangle(z)
    return Complex(trigonometric.arctan2(opposite, adjacent), copysign(height, z.imag))


def arccos(z: Complex) -> Complex:
    turned = arccosh(z)
    return Complex(abs(turned.imag), -copysign(turned.real, z.imag))


def arcsinh(z: Complex) -> Complex:
    return arcsin(z.swapped()).swapped()


def arccosh(z: Complex) -> Complex:
    adjacent, opposite, height = _triangle(z)
    return Complex(height, copysign(trigonometric.arctan2(opposite, adjacent), z.imag))


def arctan(z: Complex) -> Complex:
    return arctanh(z.swapped()).swapped()


def arctanh(z: Complex) -> Complex:
    """log((1 + z) / (1 - z)) / 2, with the size of the quotient rearranged for log1p."""
    x, y = abs(z.real), abs(z.imag)
    gap, square = 1 - x, y * y
    real = logarithm.log1p(x * 4 / multiply_add(gap, gap, square)) * 0.25
    imag = trigonometric.arctan2(y + y, multiply_add(gap, 1 + x, -square)) * 0.5
    limit = 2.0 ** Format.of(x).saturating
    is_far, is_at_pole = (x > limit) | (y > limit), (x == 1) & (y < 1 / limit)

    def with_special_cases() -> Complex:
        half = powers.hypot(x * 0.5, y * 0.5)
        near = where(is_at_pole, (LN2 - logarithm.log(y)) * 0.5, real)
        size = where((half == inf) | (x == 0), 0, where(is_far, x * 0.25 / half / half, near))
        angle = where(is_at_pole & (y > 0), multiply_add(y, 0.25, pi / 4), imag)
        return Complex(size, where(is_far & (half == half) & (y == y), pi / 2, angle))

    result = amend(Complex(real, imag), is_far | is_at_pole | (y != y), with_special_cases)
    return Complex(copysign(result.real, z.real), copysign(result.imag, z.imag))


def _triangle(z: Complex) -> tuple[Value, Value, Value]:
    """For z = sin(u + iv): sin u and cos u, both times one positive number, and |v|.

    As Hull, Fairgrieve and Tang have it, cosh v is the mean of the distances from z to -1 and 1,
    and sin u is x / cosh v. Its excesses over 1 and over x are written so that nothing cancels.
    """
    near, shift = _brought_near(z.partwise(abs))
    x, y = near.real, near.imag
    left, right, square = x + 1, abs(x - 1), y * y
    to_left, to_right = (_root(multiply_add(leg, leg, square)) + leg for leg in (left, right))
    slack = square / to_left
    small, large = (slack + square / to_right) * 0.5, (slack + to_right) * 0.5
    over_one, over_x = where(x < 1, small, large), where(x < 1, large, small)
    cosine = _root(over_x * multiply_add(x, 2, over_x))
    excess = over_one + _root(multiply_add(over_one, over_one, over_one + over_one))

    def beside_the_axis() -> Complex:
        # The square of y has underflowed, but the first term of each series in y is enough.
        slight = where(x == 1, _root(y), y * greater(x, 1) / _root(left * right))
        return Complex(where(x < 1, cosine, slight), where(x > 1, excess, slight))

    pair = amend(Complex(cosine, excess), y < 2.0 ** -(Format.of(y).bias // 3), beside_the_axis)
    height = where(shift == inf, inf, multiply_add(shift, LN2, logarithm.log1p(pair.imag)))
    # On the imaginary axis the angle is known even if y is NaN.
    return copysign(x, z.real), where(z.real == 0, 1, pair.real), height


def _brought_near(z: Complex) -> tuple[Complex, Value]:
    """`z * 2**-shift` and the shift, for positive parts. Far out, only the direction matters."""
    form = Format.of(z.real)
    is_far = (z.real > 2.0**form.saturating) | (z.imag > 2.0**form.saturating)
    is_infinite = z.is_infinite()

    def far_shift() -> Value:
        exponent = decompose(greater(z.real, z.imag))[1]
        return where(is_infinite, inf, exponent - form.saturating)

    def scaled() -> Complex:
        factor = where(is_infinite, 0, power_of_two(-clamp(shift, 0, form.bias)))
        return z.partwise(lambda part: where(part == inf, 2.0**form.saturating, part * factor))

    shift = amend(z.real.constant(0), is_far, far_shift)
    return amend(z, is_far, scaled), shift


def _root(x: Value) -> Value:
    return intrinsic("sqrt", x)
