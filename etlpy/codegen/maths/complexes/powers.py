"""A complex power, by the same steps as NumPy's."""

from math import inf, nan

from etlpy.codegen.complex import Complex
from etlpy.codegen.maths.complexes.exponential import exp
from etlpy.codegen.maths.complexes.polar import log
from etlpy.codegen.maths.floats import amend, copysign
from etlpy.codegen.maths.powers import integer_power
from etlpy.codegen.value import Value, intrinsic, where
from etlpy.graph.dtypes import FLOAT64, INT32

# Whole exponents below this are products, so that `1j ** 6` is exact.
_MULTIPLIED = 100


def power(z: Complex, w: Complex) -> Value:
    """exp(w log z) in double precision, which loses as many bits as that product has."""
    z, w = z.splat(lanes := max(z.lanes, w.lanes)), w.splat(lanes)
    is_whole = (w.imag == 0) & (abs(w.real) < _MULTIPLIED) & (intrinsic("rint", w.real) == w.real)

    def multiplied() -> Value:
        product = integer_power(z, where(is_whole, abs(w.real), 0).astype(INT32))
        # A first factor of 1 would make NaN of an infinity.
        for exponent, short in ((1, z), (2, z * z), (3, z * (z * z))):
            product = where(w.real == exponent, short, product)
        return where(w.real < 0, z.constant(1) / product, product)

    def exponentiated() -> Value:
        base, exponent = (each.partwise(lambda part: part.astype(FLOAT64)) for each in (z, w))
        return exp(_product(exponent, log(base))).astype(z.dtype)

    result = amend(amend(z, ~is_whole, exponentiated), is_whole, multiplied)
    of_zero = where(w.real > 0, w.real.constant(0), nan)
    return where((z == 0) & (w != 0), Complex(of_zero, of_zero), result)


def _product(x: Complex, y: Complex) -> Complex:
    """As in C, it is infinite if a factor is, even where that has a part that is NaN."""
    plain = x * y
    is_lost = (plain.real != plain.real) & (plain.imag != plain.imag)
    is_infinite = x.is_infinite() | y.is_infinite()
    return amend(plain, is_lost & is_infinite, lambda: (_direction(x) * _direction(y)).scaled(inf))


def _direction(z: Complex) -> Complex:
    def of(part: Value) -> Value:
        unit = where(abs(part) == inf, copysign(1, part), 0)
        return where(z.is_infinite() | (part != part), unit, part)

    return z.partwise(of)
