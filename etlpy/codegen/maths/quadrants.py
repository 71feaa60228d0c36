"""Reduces an angle of any size to the nearest quarter turn, and the rest."""

from itertools import pairwise
from math import pi

from etlpy.codegen.emitter import Variable
from etlpy.codegen.maths import coefficients
from etlpy.codegen.maths.floats import Format, fma, high_product, unsigned
from etlpy.codegen.value import Value, multiply_add
from etlpy.graph.dtypes import FLOAT32, FLOAT64, INT64, UINT64

# Up to here the count of quarter turns is near enough, and three floats hold enough of pi.
_LARGE = {FLOAT32: 2.0**17, FLOAT64: 2.0**40}


def reduce(angle: Value) -> tuple[Value, Value]:
    """For a positive angle, an integer n and an r within 0.8 for which angle = n pi / 2 + r.

    Only the last two bits of n are meaningful.
    """
    code, rounder = angle.code, Format.of(angle).rounder
    rounded = multiply_add(angle, 2 / pi, rounder)
    n, r = rounded - rounder, angle
    for part in coefficients.HALF_PI[angle.dtype]:
        r = fma(n, -part, r)

    angles, quadrants, rests = Variable(angle), Variable(rounded.bits), Variable(r)
    large = _LARGE[angle.dtype]
    # The lanes rotate past one copy of the long method, which keeps the kernel quick to compile.
    with code.rarely(angle >= large), code.loop(0, code.constant(angle.lanes)):
        first, quadrant, rest = (Variable(v.value.lane(0)) for v in (angles, quadrants, rests))
        with code.when(first.value >= large):
            turns, remainder = _reduce_large(first.value.astype(FLOAT64))
            quadrant.value, rest.value = turns.astype(rounded.bits.dtype), remainder.astype(r.dtype)
        for lanes, last in ((angles, first), (quadrants, quadrant), (rests, rest)):
            lanes.value = _rotated(lanes.value, last.value)
    return quadrants.value, rests.value


def _rotated(lanes: Value, last: Value) -> Value:
    if lanes.lanes == 1:
        return last
    return lanes.shuffle(range(1, lanes.lanes + 1), last.splat(lanes.lanes))


def _reduce_large(angle: Value) -> tuple[Value, Value]:
    """Payne and Hanek's method: multiply by just those bits of 2 / pi that affect the result."""
    form = Format.of(angle)
    unit = 1 << form.fraction_bits
    significand = unsigned(angle) & unit - 1 | unit
    exponent = (angle.bits >> form.fraction_bits) - (form.bias + form.fraction_bits)
    # Earlier bits only add whole turns. The product has two bits before its point, and 126 after.
    first, second, third = _bits_of_two_over_pi(exponent + 62)
    middle = significand * second
    low = middle + high_product(significand, third)
    high = significand * first + high_product(significand, second) + (low < middle).astype(UINT64)

    quadrant = high + (1 << 61) >> 62
    fraction = (high - (quadrant << 62)).bits
    leading = fraction.astype(FLOAT64)
    trailing = (fraction - leading.astype(INT64)).astype(FLOAT64) + low.astype(FLOAT64) * 2.0**-64
    half_pi, half_pi_error, _ = coefficients.HALF_PI[FLOAT64]
    rest = fma(leading, half_pi, multiply_add(leading, half_pi_error, trailing * half_pi))
    # The difference makes NaN of an infinite angle.
    return quadrant.bits, rest * 2.0**-62 + (angle - angle)


def _bits_of_two_over_pi(start: Value) -> list[Value]:
    """Three words of the table, from bit `start` on."""
    code = start.code
    table = code.table("two_over_pi", coefficients.TWO_OVER_PI)
    words = [code.load(table, ((start >> 6) + index) * 8, UINT64, 1, 8) for index in range(4)]
    shift = unsigned(start & 63)
    # In two steps, since a shift by a whole word is undefined.
    return [word << shift | later >> 1 >> 63 - shift for word, later in pairwise(words)]
