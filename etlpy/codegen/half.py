"""Conversions between float16 and float32, for machines that have no instruction for them."""

from etlpy.codegen.value import Value, where
from etlpy.graph.dtypes import FLOAT16, FLOAT32, INT16, INT32

_EXTRA_BITS = 13
_EXPONENT_GAP = (127 - 15) << 23
_INFINITY = 0x7C00
_SMALLEST_NORMAL = 0x0400
_QUIET_NAN = 0x7E00


def widen(half: Value) -> Value:
    bits = half.bits.astype(INT32)
    magnitude = bits & 0x7FFF
    # Infinities and NaNs cross the gap twice, which fills the exponent.
    gap = where(magnitude >= _INFINITY, bits.constant(2 * _EXPONENT_GAP), _EXPONENT_GAP)
    normal = (magnitude << _EXTRA_BITS) + gap
    subnormal = (magnitude.astype(FLOAT32) * 2.0**-24).bits
    return (where(magnitude < _SMALLEST_NORMAL, subnormal, normal) | bits & -(2**31)).view(FLOAT32)


def narrow(single: Value) -> Value:
    magnitude = abs(single)
    bits = magnitude.bits
    to_even = (1 << _EXTRA_BITS - 1) - 1 + (bits >> _EXTRA_BITS & 1)
    normal = bits - _EXPONENT_GAP + to_even >> _EXTRA_BITS
    # Floats from 0.5 to 1 are spaced as subnormal halves are, so this addition does the rounding.
    subnormal = (magnitude + 0.5).bits & 0x7FF
    result = where(magnitude < 2.0**-14, subnormal, normal)
    result = where(magnitude >= 2.0**16, _INFINITY, result)
    result = where(single != single, _QUIET_NAN, result)
    return (result | single.bits >> 16 & 0x8000).astype(INT16).view(FLOAT16)
